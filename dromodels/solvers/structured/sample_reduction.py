"""Penalised margin problems with many samples, by Portnoy and Koenker's preprocessing (1997).

Most samples lie clearly on one side of the kink, where the loss is linear. So estimate θ, keep the samples near the
kink, and merge the others into one sample for each side. The reduced problem is a relaxation: if its solution leaves
every merged sample on its side, it solves the whole problem. If not, keep those samples too and solve again.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.estimate import estimate_fit
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.mehrotra.terms import PerProgram
from dromodels.solvers.structured.penalised import (
    FULL_REDUCTION,
    MU_PER_MARGIN,
    balanced,
    solve_by_active_sets,
    solve_cold,
    solve_warm,
)
from dromodels.sparsity import is_sparse

# The estimate takes time too, so it pays only if it shrinks the problem by this factor.
_LEAST_SHRINKAGE = 5
# A merged sample may cross the kink by this share of a typical kept margin, which is rounding.
_CROSSING_TOLERANCE = 1e-12
# A merged sample weighs this share of the kept ones. The loss is homogeneous, so any weight is exact, and a small one
# keeps its huge margin from steering the barrier.
_MERGED_WEIGHT = 0.02
# The terms of the number of samples to keep, and its growth after a reduced problem ran away. They are tuned on the
# benchmarks, and affect only speed.
_LEAST_KEPT = 50
_KEPT_PER_PARAMETER = 4
_KEPT_PER_ROOT = 0.3
_GROWTH = 1.5


def is_reducible(margins: Margins) -> bool:
    return margins.n_samples >= _LEAST_SHRINKAGE * number_to_keep(margins) and not is_sparse(margins.features)


def solve_penalised(margins: Margins, penalty: float, deadline: Deadline, start: Array | None = None) -> Saddle:
    """The problem of `penalised`. `start` solves a nearby one, such as that of the last radius or quantile."""
    if not is_reducible(margins):
        found = solve_by_active_sets(margins, np.array([penalty]), deadline)
        return found.get(penalty) or solve_cold(margins, penalty, deadline)
    n_kept = number_to_keep(margins)
    theta, values, clearances = estimate_fit(margins, penalty, deadline, start, n_kept)
    return Reduction(margins, values, nearest_zero(clearances, n_kept), deadline, FULL_REDUCTION).solve(penalty, theta)


@dataclass(frozen=True, eq=False)
class Reduction:
    """The samples that are not kept are merged by the signs of their `estimated` margins.

    The duality gap of the reduced problem falls by `gap_reduction`.
    """

    margins: Margins
    estimated: Array
    is_kept: Array
    deadline: Deadline
    gap_reduction: float

    @cached_property
    def rows(self) -> Array:
        return np.flatnonzero(self.is_kept)

    @cached_property
    def is_above(self) -> Array:
        return self.estimated > 0

    @cached_property
    def kept_size(self) -> float:
        return float(np.abs(self.estimated[self.rows]).mean())

    @cached_property
    def reduced(self) -> Margins:
        return _reduced(self.margins, self.rows, self.is_above)

    @property
    def _keeps_too_many(self) -> bool:
        return 2 * len(self.rows) >= self.margins.n_samples

    def solve(self, penalty: float, start: Array) -> Saddle:
        if self._keeps_too_many:
            return solve_cold(self.margins, penalty, self.deadline, self.gap_reduction)
        reduced = self._solve_reduced(penalty, start)
        missing = self._missing(self.margins.at(reduced.theta))
        return self._keeping(missing).solve(penalty, start) if len(missing) else self._on_all_samples(reduced)

    def solve_batch(self, penalties: Array, starts: Array) -> Iterator[Saddle]:
        """Each penalty has a column of `starts`."""
        if self._keeps_too_many:
            yield from map(self.solve, penalties, starts.T)
            return
        batch = self._solve_reduced(penalties, starts)
        missing = [self._missing(found) for found in self.margins.at(batch.theta).T]
        has_failed = np.array([len(rows) > 0 for rows in missing])
        again = self._keeping(np.concatenate(missing)).solve_batch(penalties[has_failed], starts[:, has_failed])
        for reduced, penalty, is_solved_again in zip(batch.one_by_one(), penalties, has_failed, strict=True):
            # On so few samples it costs little to remove the gradient that rounding leaves, which spares a hard proof.
            yield next(again) if is_solved_again else self._on_all_samples(balanced(reduced, self.reduced, penalty))

    def _solve_reduced(self, penalty: PerProgram, start: Array) -> Saddle:
        mu = MU_PER_MARGIN * self.kept_size
        return solve_warm(self.reduced, penalty, self.deadline, start, mu, self.gap_reduction)

    def _missing(self, found: Array) -> Array:
        """The samples that must be kept too, given all margins at the reduced solution. Not if time is up."""
        crossed = np.flatnonzero(((found > 0) != self.is_above) & ~self.is_kept)
        crossed = crossed[np.abs(found[crossed]) > _CROSSING_TOLERANCE * self.kept_size]
        if self.deadline.passed:
            return crossed[:0]
        if len(crossed) <= len(self.rows):
            return crossed
        # The reduced problem ran away. The samples that it crossed first would have stopped it.
        before = np.abs(self.estimated[crossed])
        first = crossed[nearest_zero(before / (before + np.abs(found[crossed])), len(self.rows) // 2)]
        return np.append(first, np.flatnonzero(nearest_zero(self.estimated, int(_GROWTH * len(self.rows)))))

    def _keeping(self, rows: Array) -> "Reduction":
        is_kept = self.is_kept.copy()
        is_kept[rows] = True
        return replace(self, is_kept=is_kept)

    def _on_all_samples(self, reduced: Saddle) -> Saddle:
        """A merged sample can lie on the kink too, as after an exact fit. Its parts then split as it does."""
        kept, merged = np.split(reduced.shares, [len(self.rows)])
        # If only one side has merged samples, the first and the last are the same.
        shares = np.where(self.is_above, merged[0], merged[-1])
        shares[self.rows] = kept
        return reduced._replace(mass=self.margins.weights, shares=shares)


def number_to_keep(margins: Margins) -> int:
    """Of the order of √(samples × parameters), as in the paper."""
    root = math.sqrt(margins.n_samples * margins.n_parameters)
    return _LEAST_KEPT + _KEPT_PER_PARAMETER * margins.n_parameters + int(_KEPT_PER_ROOT * root)


def nearest_zero(values: Array, count: int) -> Array:
    """A mask of about `count` values that are smallest in size, with all their ties."""
    sizes = np.abs(values)
    return sizes <= np.partition(sizes, count)[count]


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
