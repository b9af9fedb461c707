"""Which tables to try, and which of their rows to fit and to test."""

from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import KFold

from benchmarks.forecasts.tables import kept_aside

SMALL = 50
SIZES = (f"{SMALL} rows", "Full size")


class Plan(NamedTuple):
    tables: str
    n_seeds: int
    n_jobs: int

    def groups(self, tables):
        """The names of the tables that the defaults were designed on, and of those that were kept aside."""
        aside = kept_aside(tables)
        groups = {"designed": [name for name in sorted(tables) if name not in aside], "aside": aside}
        return {group: names for group, names in groups.items() if self.tables in (group, "all")}

    def splits(self, size, n_rows):
        """Random small samples, each tested on the other rows; or five folds, which test every row once."""
        if size == SIZES[1]:
            return list(KFold(5, shuffle=True, random_state=0).split(np.arange(n_rows)))
        return [np.split(np.random.default_rng(seed).permutation(n_rows), [SMALL]) for seed in range(self.n_seeds)]

    def mean(self, trial, size, x, y):
        """The mean over the splits of `trial(x, y, new_x, new_y)`."""
        jobs = (delayed(trial)(x[train], y[train], x[test], y[test]) for train, test in self.splits(size, len(y)))
        return np.mean(Parallel(self.n_jobs)(jobs), axis=0)


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|" + "---|" * len(names))
