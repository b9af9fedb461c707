"""Splits the samples of a ready problem, or of any other subject, into rows to fit on and rows to test on."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from dromodels.inputs import Array, InputError, as_count
from dromodels.workflow.subject import Split
from dromodels.workflow.subjects import subject_of


def folds(
    problem: Any, cv: Any, time_ordered: bool, generator: np.random.Generator, groups: Array | None = None
) -> list[Split]:
    """`cv` is a number of folds, a scikit-learn splitter, or (train, test) pairs.

    `groups` has a number for each row. A splitter is given them, and a number of folds keeps each group whole.

    A number does not go to scikit-learn's `KFold`, whose import takes longer than all of `dromodels fit`.
    """
    samples, weights, y, strata = subject_of(problem).sample_rows()
    if not isinstance(cv, str):
        if hasattr(cv, "split"):
            return _given_folds(weights, _pairs_of(cv, samples, y, groups))
        if np.iterable(cv):
            return _given_folds(weights, cv)
    n_folds = as_count("cv", cv if isinstance(cv, numbers.Real) else repr(cv), 2)
    rows = np.flatnonzero(weights)
    if len(rows) < 2:
        raise InputError("Cross-validation needs at least 2 samples, but there is 1 sample. Give a radius instead.")
    if time_ordered:
        return _folds_in_time(rows, n_folds)
    if groups is not None:
        return _folds_of_groups(rows, groups[rows], n_folds, generator)
    return _shuffled_folds(generator.permutation(rows), n_folds, strata)


def _pairs_of(splitter: Any, samples: Array, y: Array | None, groups: Array | None) -> list[Any]:
    try:
        return list(splitter.split(samples, y) if groups is None else splitter.split(samples, y, groups))
    except ValueError as error:
        raise InputError(f"cv cannot split these samples: {error}") from None


def _given_folds(weights: Array, pairs: Iterable[Any]) -> list[Split]:
    every_row = np.arange(len(weights))
    try:
        splits = [Split(every_row[train], every_row[test]) for train, test in pairs]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"cv must give (train, test) pairs of row numbers of these samples ({error}).") from None
    splits = [split for split in splits if weights[split.train].any() and weights[split.test].any()]
    if not splits:
        raise InputError("cv gives no fold with rows both to fit and to test. Use a number of folds.")
    return splits


def _folds_in_time(rows: Array, n_folds: int) -> list[Split]:
    """Each block of rows but the first is tested on a fit to all the blocks before it."""
    blocks = np.array_split(rows, min(n_folds + 1, len(rows)))
    return [Split(np.concatenate(blocks[:number]), blocks[number]) for number in range(1, len(blocks))]


def _shuffled_folds(shuffled: Array, n_folds: int, strata: Array | None) -> list[Split]:
    if strata is not None:
        # Dealing the rows out stratum by stratum gives each fold its share of every stratum.
        shuffled = shuffled[np.argsort(strata[shuffled], kind="stable")]
    n_folds = min(n_folds, len(shuffled))
    tests = [slice(fold, None, n_folds) for fold in range(n_folds)]
    return [Split(np.delete(shuffled, test), shuffled[test]) for test in tests]


def _folds_of_groups(rows: Array, groups: Array, n_folds: int, generator: np.random.Generator) -> list[Split]:
    """The groups are dealt out from the largest down, so that the folds have about the same size."""
    labels, sizes = np.unique(groups, return_counts=True)
    if len(labels) < 2:
        raise InputError(
            "Cross-validation needs at least 2 groups, but there is 1. Leave groups out, or give a radius."
        )
    dealt = _shuffled_folds(generator.permutation(len(labels)), n_folds, strata=-sizes)
    is_tested = [np.isin(groups, labels[split.test]) for split in dealt]
    return [Split(rows[~each], rows[each]) for each in is_tested]


def resamples(problem: Any, count: int, generator: np.random.Generator) -> list[Split]:
    """Bootstrap resamples, each tested on the rows that it leaves out."""
    rows = np.flatnonzero(subject_of(problem).sample_rows().weights)
    if len(rows) < 2:
        raise InputError("The bootstrap needs at least 2 samples. Give a radius instead.")
    splits: list[Split] = []
    while len(splits) < count:
        train = generator.choice(rows, len(rows))
        test = np.setdiff1d(rows, train)
        if len(test):
            splits.append(Split(train, test))
    return splits


def without_wild_tests(problem: Any, splits: list[Split]) -> list[Split]:
    """The splits without the test rows whose loss alone would choose the radius."""
    return subject_of(problem).usable(splits)
