"""Penalised margin problems with many samples, by Portnoy and Koenker's preprocessing (1997).

Most samples lie clearly on one side of the kink, where the loss is linear. So estimate θ, keep the samples near the
kink, and merge the others into one sample for each side. The reduced problem is a relaxation: if its solution leaves
every merged sample on its side, it solves the whole problem. If not, keep those samples too and solve again.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.huber import Fit, estimate_fit
from dromodels.solvers.structured.linear_algebra import TINY
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.mehrotra.terms import PerProgram
from dromodels.solvers.structured.penalised import FULL_REDUCTION, solve_cold, solve_warm
from dromodels.sparsity import is_sparse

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
_KEPT_PER_PARAMETER = 5
_KEPT_PER_ROOT = 0.6
_GROWTH = 1.5
# The reduced problem starts at this share of a kept margin's mean size, which is about the estimate's error.
_MU_PER_MARGIN = 0.4
# The margins of all samples along a stretch of a path take at most 16 MB.
_MOST_MARGINS = 2_000_000
# Along a stretch, at most this share of the number to keep cross the kink. One that is too long is cut to the second.
_MOST_CROSSING = 0.4
_AIMED_CROSSING = 0.3


def is_reducible(margins: Margins) -> bool:
    return margins.n_samples >= _LEAST_SHRINKAGE * _number_to_keep(margins) and not is_sparse(margins.features)


def solve_penalised(margins: Margins, penalty: float, deadline: Deadline, start: Array | None = None) -> Saddle:
    """The problem of `penalised`. `start` solves a nearby one, such as that of the last radius or quantile."""
    if not is_reducible(margins):
        return solve_cold(margins, penalty, deadline)
    estimate = estimate_fit(margins, penalty, deadline, start, _number_to_keep(margins))
    is_kept = _nearest_zero(estimate.clearances, _number_to_keep(margins))
    return _solve_near(margins, penalty, estimate, is_kept, deadline, FULL_REDUCTION)


def solve_reduced_path(margins: Margins, penalties: Array, deadline: Deadline, reduction: float) -> Iterator[Saddle]:
    """The solution for each penalty, in their order. Penalties whose fits are close share one reduced problem."""
    n_kept = _number_to_keep(margins)
    first = estimate_fit(margins, penalties[0], deadline, None, n_kept)
    while len(penalties):
        stretch, last, is_kept = _stretch(margins, penalties, first, deadline)
        # Between the ends of a stretch, θ is about linear in the penalty.
        positions = (stretch - stretch[0]) / ((stretch[-1] - stretch[0]) or 1.0)
        starts = first.theta[:, None] + np.outer(last.theta - first.theta, positions)
        yield from _solve_near(margins, stretch, last._replace(theta=starts), is_kept, deadline, reduction).one_by_one()
        penalties = penalties[len(stretch) :]
        if len(penalties):
            first = estimate_fit(margins, penalties[0], deadline, last.theta, n_kept)


def _stretch(margins: Margins, penalties: Array, first: Fit, deadline: Deadline) -> tuple[Array, Fit, Array]:
    """The first penalties, between whose fits few samples cross the kink; the last one's fit; and what to keep."""
    n_kept = _number_to_keep(margins)
    near_first = _nearest_zero(first.clearances, n_kept)
    stretch = penalties[: max(_MOST_MARGINS // margins.n_samples, 1)]
    reach = np.abs(stretch - stretch[0]).max()
    while True:
        is_within = np.abs(stretch - stretch[0]) <= reach
        stretch = stretch[np.logical_and.accumulate(is_within)]
        if len(stretch) == 1:
            return stretch, first, near_first
        last = estimate_fit(margins, stretch[-1], deadline, first.theta, n_kept)
        is_crossing = (first.values > 0) != (last.values > 0)
        n_crossing = np.count_nonzero(is_crossing)
        if n_crossing <= _MOST_CROSSING * n_kept:
            return stretch, last, near_first | is_crossing | _nearest_zero(last.clearances, n_kept)
        reach = abs(stretch[-1] - stretch[0]) * _AIMED_CROSSING * n_kept / n_crossing


def _solve_near(
    margins: Margins, penalty: PerProgram, estimate: Fit, is_kept: Array, deadline: Deadline, reduction: float
) -> Saddle:
    """A batch has a θ for each penalty in its estimate, and one set of margins that tells the sides."""
    theta, estimated, _ = estimate
    is_above = estimated > 0
    n_kept = _number_to_keep(margins)
    while 2 * is_kept.sum() < margins.n_samples:
        rows = np.flatnonzero(is_kept)
        kept_sizes = np.abs(estimated[rows])
        mu = _MU_PER_MARGIN * kept_sizes.mean()
        saddle = solve_warm(_reduced(margins, rows, is_above), penalty, deadline, theta, mu, reduction)
        overshoots = np.atleast_2d(margins.at(saddle.theta).T) * np.where(is_above, -1.0, 1.0)
        overshoot = overshoots.max(axis=0)
        has_crossed = (overshoot > _CROSSING_TOLERANCE * kept_sizes.max()) & ~is_kept
        n_crossed = np.count_nonzero(has_crossed)
        if n_crossed == 0 or deadline.passed:
            return _on_all_samples(saddle, margins, rows, is_above)
        if n_crossed <= len(rows):
            is_kept = is_kept | has_crossed
        else:
            # The reduced problem ran away. The samples that it crossed first would have stopped it.
            is_kept = is_kept | _first_to_cross(np.abs(estimated), overshoot, has_crossed, len(rows) // 2)
            n_kept = int(_GROWTH * n_kept)
            is_kept |= _nearest_zero(estimated, min(n_kept, margins.n_samples - 1))
    return solve_cold(margins, penalty, deadline, reduction)


def _on_all_samples(reduced: Saddle, margins: Margins, rows: Array, is_above: Array) -> Saddle:
    shares = np.empty((*reduced.shares.shape[1:], margins.n_samples))
    shares[...] = is_above
    shares[..., rows] = reduced.shares[: len(rows)].T
    return reduced._replace(mass=np.broadcast_to(margins.weights, shares.shape).T, shares=shares.T)


def _number_to_keep(margins: Margins) -> int:
    """Of the order of √(samples × parameters), as in the paper."""
    root = math.sqrt(margins.n_samples * margins.n_parameters)
    return _LEAST_KEPT + _KEPT_PER_PARAMETER * margins.n_parameters + int(_KEPT_PER_ROOT * root)


def _nearest_zero(values: Array, count: int) -> Array:
    """A mask of about `count` values that are smallest in size, with all their ties."""
    sizes = np.abs(values)
    return sizes <= np.partition(sizes, count)[count]


def _first_to_cross(distances: Array, overshoots: Array, has_crossed: Array, count: int) -> Array:
    """A mask of the `count` margins that reach the kink first, on the way from these distances to these overshoots."""
    times = distances / np.maximum(distances + overshoots, TINY)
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
