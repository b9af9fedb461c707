"""The numbers in a sample that a decision tries to match: a response, each item's demand, or a return.

These problems' loss is Σⱼ max(lowⱼ rⱼ, highⱼ rⱼ) for the residuals r = target − fitted, plus terms in the decision
alone. So moving a target further from the fit adds the same amount to the loss of every decision on that side of it.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.sampling import representatives, scattered, weighted_quantile
from dromodels.problems.base import Decision, Problem
from dromodels.problems.newsvendor import Newsvendor
from dromodels.problems.portfolio import Portfolio
from dromodels.problems.quantile import FixedDesign, QuantileRegression

# A target is far beyond this many spreads, which for normal data is about 18 standard deviations.
FAR = 100
# The spread is this quantile of the distances between targets, so that it holds even if most of them are wild.
_SPREAD_LEVEL = 0.1
# Less than this share of the targets is a few, which may all be wild.
_RARE = 0.2
# Targets that are nearly all equal have no spread, and then one length is as good as another.
_ANY_SPREAD = 1.0


class Targets(ABC):
    """Arrays have one row a sample and one column a target. `slopes` holds low and then high.

    `shares` is the part of the samples that a good fit leaves below it.
    """

    def __init__(self, problem: Any, slopes: Any, shares: Any) -> None:
        self.problem = problem
        self.slopes: Array = np.reshape(slopes, (2, -1))
        self.shares: Array = np.atleast_1d(shares)

    @abstractmethod
    def values(self, points: Array) -> Array:
        """The targets of these points."""

    @abstractmethod
    def fitted(self, points: Array, decision: Decision) -> Array:
        """What the decision sets against each target."""

    @abstractmethod
    def with_values(self, points: Array, values: Array) -> Array:
        """The points with other targets, and all else the same."""

    def losses(self, residuals: Array) -> Array:
        """What each residual adds to the loss."""
        return np.where(residuals > 0, self.slopes[1], self.slopes[0]) * residuals

    @cached_property
    def observed(self) -> Array:
        """The targets of the problem's own samples."""
        return self.values(self.problem.ambiguity_set.samples)

    @cached_property
    def centres(self) -> Array:
        """About the best constant fit; but the median if that fit lies among a few outliers, which it then follows."""
        rows = self.problem.ambiguity_set.rows
        weights = self.problem.ambiguity_set.weights[rows]
        centres = []
        for values, share, spread in zip(self.observed[rows].T, self.shares, self.spreads, strict=True):
            centre = weighted_quantile(values, weights, share)
            n_near = np.count_nonzero(np.abs(values - centre) <= FAR * spread)
            centres.append(centre if n_near > _RARE * len(values) else weighted_quantile(values, weights, 0.5))
        return np.array(centres)

    @property
    def extents(self) -> Array:
        """A bound on how far any target is from its centre."""
        return np.ptp(self.observed, axis=0)

    @cached_property
    def spreads(self) -> Array:
        """A small, positive distance between targets that no wild one affects."""
        return _spreads(_pair_distances(self.observed, self.problem.ambiguity_set.rows))


def _pair_distances(table: Array, rows: Array) -> Array:
    """The distances, column by column, within pairs of these rows."""
    some = table[scattered(representatives(rows))]
    return np.abs(some[1:] - some[:-1]) if len(some) > 1 else np.zeros(some.shape)


def _spreads(distances: Array) -> Array:
    """A low quantile of each column's distances other than 0."""
    n_pairs, n_columns = distances.shape
    n_ties = (distances == 0).sum(axis=0)
    positions = np.minimum(n_ties + (_SPREAD_LEVEL * (n_pairs - n_ties)).astype(np.intp), n_pairs - 1)
    spreads = np.sort(distances, axis=0)[positions, np.arange(n_columns)]
    is_varied = n_pairs - n_ties > max(_RARE * n_pairs, 2)
    if is_varied.all():
        return spreads
    # A few targets that differ from all the others may all be wild.
    usual = spreads[is_varied].max(initial=0) or _ANY_SPREAD
    return np.where(is_varied | ((spreads > 0) & (spreads < usual)), spreads, usual)


class _Responses(Targets):
    """y, less the part of the fit that is held fixed."""

    def __init__(self, problem: QuantileRegression | FixedDesign) -> None:
        # Without an intercept, nothing ties the fit to the quantile of y.
        share = problem.quantile if problem.fit_intercept else 0.5
        super().__init__(problem, (problem.quantile - 1, problem.quantile), share)

    def _held_fit(self, points: Array) -> Array | float:
        held = self.problem.held
        return 0.0 if held is None else points[:, :-1] @ held[:, None]

    def values(self, points: Array) -> Array:
        return points[:, -1:] - self._held_fit(points)

    def fitted(self, points: Array, decision: Decision) -> Array:
        if self.problem.held is not None:
            return np.full((len(points), 1), decision["intercept"])
        return points[:, :-1] @ decision["coef"][:, None] + decision["intercept"]

    def with_values(self, points: Array, values: Array) -> Array:
        return np.hstack([points[:, :-1], values + self._held_fit(points)])


class _Demands(Targets):
    """Each item's demand, against its order."""

    def __init__(self, problem: Newsvendor) -> None:
        total = problem.holding + problem.shortage
        critical_ratios = problem.shortage / np.where(total > 0, total, 1.0)
        super().__init__(problem, (-problem.holding, problem.shortage), critical_ratios)

    def values(self, points: Array) -> Array:
        return points

    def fitted(self, points: Array, decision: Decision) -> Array:
        return np.broadcast_to(decision["quantities"], points.shape)

    def with_values(self, points: Array, values: Array) -> Array:
        return values

    @cached_property
    def centres(self) -> Array:
        """The capacity goes first to the items whose shortage costs most."""
        orders = np.maximum(super().centres, 0)
        if self.problem.capacity is None:
            return orders
        ranking = np.argsort(-self.problem.shortage)
        used_before = np.append(0, orders[ranking].cumsum()[:-1])
        orders[ranking] = np.clip(self.problem.capacity - used_before, 0, orders[ranking])
        return orders

    @property
    def extents(self) -> Array:
        """A centre lies between 0 and the largest demand."""
        return np.maximum(self.observed.max(axis=0), 0) - np.minimum(self.observed.min(axis=0), 0)

    @cached_property
    def spreads(self) -> Array:
        """No order can change by more than the capacity."""
        return np.minimum(super().spreads, self.problem.capacity or np.inf)


class _Returns(Targets):
    """The loss that no allocation avoids: that of the asset nearest to a return of 0, or of the held allocation."""

    def __init__(self, problem: Portfolio) -> None:
        tail_slope = 1 + problem.risk_aversion / (1 - problem.cvar_level)
        super().__init__(problem, (1.0, tail_slope), problem.cvar_level)

    def values(self, points: Array) -> Array:
        if self.problem.held is not None:
            return -points @ self.problem.held[:, None]
        return -np.clip(0, points.min(axis=1), points.max(axis=1))[:, None]

    def fitted(self, points: Array, decision: Decision) -> Array:
        if self.problem.held is not None:
            return np.full((len(points), 1), decision["threshold"])
        return (points + self.values(points)) @ decision["allocation"][:, None] + decision["threshold"]

    def with_values(self, points: Array, values: Array) -> Array:
        if self.problem.held is None:
            return (points + self.values(points)) - values
        # Wild returns are cleared, not subtracted, since that would leave their rounding errors.
        held = self.problem.held
        terms = np.abs(points * held)
        rows = np.arange(len(points))
        largest = terms.argmax(axis=1)
        moved = np.where(terms > np.abs(values), 0.0, points)
        moved[rows, largest] = 0
        moved[rows, largest] = -(values[:, 0] + moved @ held) / held[largest]
        return moved

    @property
    def extents(self) -> Array:
        if self.problem.held is not None:
            return super().extents
        # Each target lies between 0 and any one asset's loss.
        return np.atleast_1d(np.ptp(np.append(self.problem.returns[:, 0], 0)))

    @cached_property
    def spreads(self) -> Array:
        """That of the returns of all assets together."""
        distances = _pair_distances(self.problem.returns, self.problem.ambiguity_set.rows)
        return _spreads(distances.reshape(-1, 1))


def targets_of(problem: Problem) -> Targets | None:
    """None for a classifier, whose optimal loss is at most 1 whatever the data, and where there is no decision."""
    if isinstance(problem, QuantileRegression | FixedDesign):
        return _Responses(problem)
    if isinstance(problem, Newsvendor):
        return _Demands(problem)
    return _Returns(problem) if isinstance(problem, Portfolio) else None
