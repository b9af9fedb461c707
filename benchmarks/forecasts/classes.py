"""The default classifier's accuracy beside `LogisticRegressionCV`'s. Wrong labels are only in the training rows."""

import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dromodels as dm
from benchmarks.forecasts.tables import CLASSIFICATIONS
from benchmarks.forecasts.trials import SIZES, print_header, print_row

WRONG_SHARES = (0, 0.2)


def with_wrong_labels(y, share, seed):
    """Each label becomes one of the others with this probability."""
    rng = np.random.default_rng(seed)
    classes, codes = np.unique(y, return_inverse=True)
    steps = np.where(rng.random(len(y)) < share, rng.integers(1, len(classes), len(y)), 0)
    return classes[(codes + steps) % len(classes)]


def trial(wrong_share, x, y, new_x, new_y):
    # Seeded by the labels, each sample gets errors of its own.
    y = with_wrong_labels(y, wrong_share, seed=y.astype(int))
    with warnings.catch_warnings(action="ignore"):
        peer = make_pipeline(StandardScaler(), LogisticRegressionCV()).fit(x, y)
    return dm.RobustClassifier().fit(x, y).score(new_x, new_y), peer.score(new_x, new_y)


def print_results(name, size, accuracies):
    print_row(name, size, *(f"{accuracy:.3f}" for accuracy in np.ravel(accuracies)))


def report(plan):
    print_header("Table", "Size", "Clean: default", "Peer", "20% wrong: default", "Peer")
    for size in SIZES:
        for group, names in plan.groups(CLASSIFICATIONS).items():
            results = []
            for name in names:
                x, y = CLASSIFICATIONS[name]()
                results.append([plan.mean(partial(trial, share), size, x, y) for share in WRONG_SHARES])
                print_results(name, size, results[-1])
            print_results(f"**{len(names)} {group}**", size, np.mean(results, axis=0))
