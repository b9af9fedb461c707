"""The allocations x that a portfolio may choose from, as a convex set, and what it costs to trade to one.

Σ x = 1,   lower ≤ x ≤ upper,   matrix @ x ≤ bound,   Σ |x − previous| ≤ max_turnover,   a floor on the mean.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.convex.norms import Norm
from dromodels.inputs import Array

# With less slack than this, in shares of the portfolio, an interior-point method has no room to start.
LEAST_SLACK = 1e-7
# A lower bound pays for a solver's error times the width of the box, so a bound beyond this share is of no use to it.
_FAR_SHARE = 1e3
# Two rows whose sum is this small beside their sizes are the two sides of an equality.
_OPPOSITE = 1e-12


class MeanFloor(NamedTuple):
    """means · x − reach · ‖x‖_* ≥ floor. `reach` is how far the ball lets the mean return move, in its `norm`."""

    means: Array
    floor: float
    reach: float = 0.0
    norm: Norm | None = None

    def slack(self, allocation: Array) -> float:
        fall = 0.0 if self.norm is None else self.reach * self.norm.dual(allocation)
        return float(self.means @ allocation - fall - self.floor)

    def tangent(self, allocation: Array) -> "MeanFloor":
        """A linear floor that asks for no more, and for the same at this allocation."""
        if self.norm is None:
            return self
        return MeanFloor(self.means - self.reach * self.norm.steepest(allocation), self.floor)


class Rows(NamedTuple):
    """matrix @ x against `bound`."""

    matrix: Array
    bound: Array


@dataclass(frozen=True, eq=False)
class Allocations:
    """Trading costs `costs` · |x − previous|. `centre` is a point that meets every inequality strictly, if known."""

    lower: Array
    upper: Array
    rows: Rows
    previous: Array
    costs: Array
    max_turnover: float = math.inf
    mean_floor: MeanFloor | None = None
    centre: Array | None = None

    @cached_property
    def traded(self) -> Array:
        """The assets whose trades matter."""
        return np.flatnonzero((self.costs > 0) | (self.max_turnover < math.inf))

    @property
    def is_box(self) -> bool:
        """Whether the bounds and the sum are all there is."""
        return not (len(self.rows.bound) or len(self.traded) or self.mean_floor)

    def turnover(self, allocation: Array) -> float:
        return float(np.abs(allocation - self.previous).sum())

    def trading_cost(self, allocation: Array) -> float:
        return float(self.costs @ np.abs(allocation - self.previous))

    @cached_property
    def enclosing_box(self) -> tuple[Array, Array]:
        """The bounds, narrowed by what the turnover and the sum imply."""
        lower = np.maximum(self.lower, self.previous - self.max_turnover)
        upper = np.minimum(self.upper, self.previous + self.max_turnover)
        return np.maximum(lower, 1 - _sums_of_others(upper)), np.minimum(upper, 1 - _sums_of_others(lower))

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.enclosing_box).all())

    @property
    def has_near_bounds(self) -> bool:
        return bool(np.abs(self.enclosing_box).max() <= _FAR_SHARE)

    def middle_of_box(self) -> Array:
        """The point on the enclosing box's diagonal that sums to 1. The set must be bounded."""
        lower, upper = self.enclosing_box
        widths = upper - lower
        return lower + (1 - lower.sum()) * widths / (widths.sum() or 1.0)

    def least_in_box(self, gradient: Array) -> float:
        """The least gradient · x within the enclosing box, which fills the cheapest assets first."""
        lower, upper = self.enclosing_box
        order = np.argsort(gradient)
        filled = np.minimum((upper - lower)[order].cumsum(), 1 - lower.sum())
        return float(gradient @ lower + gradient[order] @ np.diff(filled, prepend=0))

    @cached_property
    def equalities(self) -> Rows:
        """The sum, each asset whose bounds meet, and each row that has its opposite among the rows."""
        is_fixed = self.lower == self.upper
        matrix, bound = self.rows
        return Rows(
            np.vstack([np.ones(len(is_fixed)), _unit_rows(is_fixed), matrix[self._has_opposite]]),
            np.concatenate([[1.0], self.lower[is_fixed], bound[self._has_opposite]]),
        )

    @cached_property
    def inequalities(self) -> Rows:
        """The other finite bounds, and the other rows."""
        is_free = self.lower != self.upper
        has_lower = is_free & np.isfinite(self.lower)
        has_upper = is_free & np.isfinite(self.upper)
        matrix, bound = self.rows
        return Rows(
            np.vstack([-_unit_rows(has_lower), _unit_rows(has_upper), matrix[~self._has_opposite]]),
            np.concatenate([-self.lower[has_lower], self.upper[has_upper], bound[~self._has_opposite]]),
        )

    @cached_property
    def _has_opposite(self) -> Array:
        rows = np.column_stack(self.rows)
        sizes = np.abs(rows).max(axis=1, keepdims=True)
        rows = rows / np.where(sizes > 0, sizes, 1.0)
        return np.array([np.abs(rows + row).max(axis=1).min() <= _OPPOSITE for row in rows], bool)

    def within(self, lower: Array | float, upper: Array | float) -> "Allocations":
        return replace(self, lower=np.maximum(self.lower, lower), upper=np.minimum(self.upper, upper))

    def linearised(self, allocation: Array) -> "Allocations":
        """A polytope that holds this set, and touches it at the allocation."""
        return self if self.mean_floor is None else replace(self, mean_floor=self.mean_floor.tangent(allocation))

    def least_slack(self, allocation: Array) -> float:
        """It is positive if every inequality holds strictly."""
        matrix, bound = self.inequalities
        slack = min((bound - matrix @ allocation).min(initial=math.inf), self.max_turnover - self.turnover(allocation))
        return slack if self.mean_floor is None else min(slack, self.mean_floor.slack(allocation))


def _sums_of_others(sides: Array) -> Array:
    """For each entry, the sum of all the others. Any infinite entries have one sign."""
    before = np.append(0, sides[:-1].cumsum())
    after = np.append(sides[:0:-1].cumsum()[::-1], 0)
    return before + after


def _unit_rows(is_chosen: Array) -> Array:
    return (np.flatnonzero(is_chosen)[:, None] == np.arange(len(is_chosen))).astype(float)
