"""A convex condition that is enough for a chance constraint, and is close to it near a given decision.

The CVaR condition pays for how far the worst samples fail, though they might as well fail by any amount. So some are
given up. If they have the mass m, the rest may fail with the mass ε − m, and the CVaR condition is put on those alone.
At order 1, and where samples only count, some choice of them admits any given feasible decision.
"""

from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.balls import Ball
from dromodels.inputs import Array
from dromodels.solvers.chance.event import Event, only_counts, tolerated_share, with_rounding
from dromodels.solvers.chance.quantile import tail_bounds, worst_quantile
from dromodels.solvers.chance.term import ChanceTerm

# A piece whose scale is below this share of the largest is scaled as if it had that.
_LEAST_SCALE = 1e-3
# Factors that agree this well lead to the same decision.
_LIKE_FACTORS = 1e-3
# To err on the safe side, a limit rises by this share of the quantile's slack, and falls by this multiple of an excess.
_ADVANCE = 0.9
_RETREAT = 1.5
# A rise of less than this share of the loss's spread is not worth a solve.
_LEAST_RISE = 1e-3


@dataclass(frozen=True, eq=False)
class Restriction:
    """With these weights and this ball, the worst-case CVaR of the `pieces` times their factors is at most `limit`.

    With a limit of 0 or less, that is enough for those pieces' chance constraint. A higher limit is a guess.
    """

    pieces: Array
    factors: Array
    weights: Array
    ball: Ball
    level: float
    limit: float = 0.0

    @classmethod
    def plain(cls, term: ChanceTerm, pieces: Array) -> "Restriction":
        """The CVaR condition itself."""
        return cls(pieces, np.ones(len(pieces)), term.ambiguity_set.weights, term.ambiguity_set.ball, 1 - term.risk)

    @classmethod
    def near(cls, term: ChanceTerm, pieces: Array, x: Array) -> "Restriction":
        event = term.event_at(x).take(pieces)
        ambiguity_set = term.ambiguity_set
        factors = _factors(event)
        if only_counts(ambiguity_set):
            return cls(pieces, factors, *_all_but_the_worst(event.scaled(factors), term.risk))
        if ambiguity_set.transport is None or ambiguity_set.divergence is not None:
            return replace(cls.plain(term, pieces), factors=factors)
        return cls(pieces, factors, *_tail_without_the_worst(event.scaled(factors), term.risk))

    def is_like(self, other: "Restriction") -> bool:
        return np.array_equal(self.weights, other.weights) and np.allclose(self.factors, other.factors, _LIKE_FACTORS)

    def recalibrated(self, term: ChanceTerm, x: Array, excess: float, *, has_failed: bool) -> "Restriction":
        """With the limit at which the chance constraint would just bind, if its quantile moved with the CVaR.

        At x the CVaR is the limit plus `excess`.
        """
        event = term.event_at(x).take(self.pieces).scaled(self.factors)
        quantile = worst_quantile(event, term.risk)
        if has_failed:
            return replace(self, limit=self.limit + min(excess - _RETREAT * quantile, 0))
        rise = excess - _ADVANCE * quantile
        is_worthwhile = rise > _LEAST_RISE * event.spreads.max()
        return replace(self, limit=self.limit + rise) if is_worthwhile else self


def _factors(event: Event) -> Array:
    """Where moves are paid for, pieces count by their distances. Otherwise by their spreads."""
    ambiguity_set = event.ambiguity_set
    scales = event.gains
    if only_counts(ambiguity_set) or not scales.any():
        scales = event.spreads
    return 1 / np.maximum(scales / scales.max(), _LEAST_SCALE) if scales.any() else np.ones(len(scales))


def _all_but_the_worst(event: Event, risk: float) -> tuple[Array, Ball, float]:
    """The samples that are kept must all hold, so the tail is less than any one of them."""
    ambiguity_set = event.ambiguity_set
    is_kept = ambiguity_set.weights > 0
    falling = np.argsort(-event.heights)
    allowed = with_rounding(tolerated_share(ambiguity_set, risk))
    is_kept[falling[ambiguity_set.weights[falling].cumsum() <= allowed]] = False
    ball = ambiguity_set.ball if ambiguity_set.divergence is None else ambiguity_set.ball.with_radius(0.0)
    return is_kept.astype(float), ball, 1 - 1 / (np.count_nonzero(is_kept) + 1)


def _tail_without_the_worst(event: Event, risk: float) -> tuple[Array, Ball, float]:
    """The samples that are kept get all the budget, and their weights are scaled up to a sum of 1."""
    ambiguity_set = event.ambiguity_set
    tail, bounds = tail_bounds(event.heights, event.gains.max(), ambiguity_set, risk)
    weights = ambiguity_set.weights.copy()
    weights[tail[: bounds.argmin()]] = 0
    kept = weights.sum()
    radius = ambiguity_set.budget / kept ** (1 / (ambiguity_set.wasserstein_order or 1))
    return weights, ambiguity_set.ball.with_radius(radius), (1 - risk) / kept
