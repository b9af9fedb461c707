"""Penalised margin problems with many samples, by Portnoy and Koenker's preprocessing (1997).

Most samples lie clearly on one side of the kink, where the loss is linear. So estimate θ, keep the samples near the
kink, and merge the others into one sample for each side. The reduced problem is a relaxation: if its solution leaves
every merged sample on its side, it solves the whole problem. If not, keep those samples too and solve again.
"""

import math
from dataclasses import replace

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.huber import estimate_fit
from dromodels.solvers.structured.linear_algebra import TINY
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.penalised import solve_cold, solve_warm

# The estimate takes time too, so it pays only if it shrinks the problem by this factor.
_LEAST_SHRINKAGE = 5
# A merged sample may cross the kink by this share of the largest kept margin, which is rounding.
_CROSSING_TOLERANCE = 1e-12
# A merged sample weighs this share of the kept ones. The loss is homogeneous, so any weight is exact, and a small one
# keeps its huge margin from steering the barrier.
_MERGED_WEIGHT = 0.02
# The terms of the number of samples to keep, and its growth after a reduced problem ran away. They are tuned on the
# benchmarks, and affect only speed.
_LEAST_KEPT = 50
_KEPT_PER_PARAMETER = 6
_KEPT_PER_ROOT = 0.6
_GROWTH = 1.5


def solve_penalised(margins: Margins, penalty: float, deadline: Deadline, start: Array | None = None) -> Saddle:
    """The problem of `penalised`. `start` solves a nearby one, such as that of the last radius or quantile."""
    n_samples = margins.n_samples
    n_kept = _number_to_keep(margins)
    if n_samples < _LEAST_SHRINKAGE * n_kept:
        return solve_cold(margins, penalty, deadline)
    theta, estimated = estimate_fit(margins, penalty, deadline, start, n_kept)
    is_above = estimated > 0
    is_kept = _nearest_zero(estimated, n_kept)
    while 2 * is_kept.sum() < n_samples:
        rows = np.flatnonzero(is_kept)
        kept_sizes = np.abs(estimated[rows])
        saddle = solve_warm(_reduced(margins, rows, is_above), penalty, deadline, theta, mu=kept_sizes.mean())
        found = margins.at(saddle.theta)
        overshoot = np.where(is_above, -found, found)
        has_crossed = (overshoot > _CROSSING_TOLERANCE * kept_sizes.max()) & ~is_kept
        n_crossed = np.count_nonzero(has_crossed)
        if n_crossed == 0 or deadline.passed:
            shares = is_above.astype(float)
            shares[rows] = saddle.shares[: len(rows)]
            return saddle._replace(mass=margins.weights, shares=shares)
        if n_crossed <= len(rows):
            is_kept |= has_crossed
        else:
            # The reduced problem ran away. The samples that it crossed first would have stopped it.
            is_kept |= _first_to_cross(estimated, found, has_crossed, len(rows) // 2)
            n_kept = int(_GROWTH * n_kept)
            is_kept |= _nearest_zero(estimated, min(n_kept, n_samples - 1))
    return solve_cold(margins, penalty, deadline)


def _number_to_keep(margins: Margins) -> int:
    """Of the order of √(samples × parameters), as in the paper."""
    root = math.sqrt(margins.n_samples * margins.n_parameters)
    return _LEAST_KEPT + _KEPT_PER_PARAMETER * margins.n_parameters + int(_KEPT_PER_ROOT * root)


def _nearest_zero(values: Array, count: int) -> Array:
    """A mask of about `count` values that are smallest in size, with all their ties."""
    sizes = np.abs(values)
    return sizes <= np.partition(sizes, count)[count]


def _first_to_cross(before: Array, after: Array, has_crossed: Array, count: int) -> Array:
    """A mask of the `count` margins that change sign first on the way from `before` to `after`."""
    times = np.abs(before) / np.maximum(np.abs(before - after), TINY)
    return _nearest_zero(np.where(has_crossed, times, np.inf), count)


def _reduced(margins: Margins, rows: Array, is_above: Array) -> Margins:
    """The samples `rows`, followed by the weighted sums of the others above and below the kink."""
    side_weights = np.empty((2, margins.n_samples))
    np.multiply(margins.weights, is_above, out=side_weights[0])
    np.subtract(margins.weights, side_weights[0], out=side_weights[1])
    side_weights[:, rows] = 0
    is_occupied = side_weights.any(axis=1)

    kept = margins.take(rows)
    weight = _MERGED_WEIGHT * kept.weights.sum()
    merged = margins.weighted_sum(side_weights)[is_occupied] / weight
    merged_targets = (side_weights @ margins.targets)[is_occupied] / weight
    intercept_column = kept.intercept_column
    if intercept_column is not None:
        intercept_column = np.concatenate([intercept_column, merged[:, -1]])
    return replace(
        kept,
        features=np.concatenate([kept.features, merged[:, : margins.n_features]]),
        targets=np.concatenate([kept.targets, merged_targets]),
        intercept_column=intercept_column,
        weights=np.concatenate([kept.weights, np.full(len(merged), weight)]),
    )
