"""The worst-case quantile of a loss: the least τ such that loss > τ has a probability of at most ε over the ball."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array
from dromodels.solvers.chance.event import (
    Event,
    highest_kept,
    only_counts,
    paid_distances,
    pays_by_distance,
    tolerated_share,
)
from dromodels.solvers.chance.failure import WorstFailure

# A quantile is found to this share of what the ball can add to it.
_ERROR = 1e-12
# The support plays no part if it lowers the quantile by less than this share of that.
_NEGLIGIBLE = 1e-9
_MOST_STEPS = 200
# A tail that has lost all but this share of its mass is gone.
_LEAST_TAIL = 1e-9


def worst_quantile(event: Event, risk: float) -> float:
    ambiguity_set = event.ambiguity_set
    if ambiguity_set.arcs is not None:
        heights = np.unique(event.heights[ambiguity_set.destinations])
        return float(heights[bisect_left(heights, True, key=lambda height: _excess_risk(event, height, risk) <= 0)])
    if ambiguity_set.support is None:
        return _without_support(event, risk)
    unconfined = _without_support(replace(event, ambiguity_set=replace(ambiguity_set, support=None)), risk)
    unmoved = _unmoved_quantile(event, risk)
    if unconfined <= unmoved or _excess_risk(event, unconfined - _NEGLIGIBLE * (unconfined - unmoved), risk) > 0:
        return unconfined
    return _searched(event, risk, unmoved, unconfined)


def tail_bounds(heights: Array, gain: float, ambiguity_set: AmbiguitySet, risk: float) -> tuple[Array, Array]:
    """The samples of the highest tail of mass ε, falling; and a bound on the quantile for each number given up.

    If those that are given up have the mass m, the bound is the worst-case CVaR of the rest in a tail of mass ε − m.
    Where the ball pays by distance, the least of these bounds is the quantile.
    """
    weights = ambiguity_set.weights
    falling = np.argsort(-heights)
    falling = falling[weights[falling] > 0]
    left = risk - np.append(0, weights[falling].cumsum()[:-1])
    tail = falling[left > _LEAST_TAIL * risk]
    masses = left[: len(tail)]
    sums = (np.minimum(weights[tail], masses) * heights[tail])[::-1].cumsum()[::-1]
    return tail, sums / masses + gain * paid_distances(ambiguity_set, masses)


def _without_support(event: Event, risk: float) -> float:
    ambiguity_set = event.ambiguity_set
    gain = event.gains.max()
    if only_counts(ambiguity_set) or gain == 0:
        return highest_kept(event.heights, ambiguity_set.weights, tolerated_share(ambiguity_set, risk))
    if ambiguity_set.divergence is None and event.gains.min() == gain:
        return _of_one_tail(event.heights, gain, ambiguity_set, risk)
    low = _unmoved_quantile(event, risk)
    # Doubling from below, since the highest sample may be an outlier.
    rise = gain * ambiguity_set.common_distance
    while _excess_risk(event, low + rise, risk) > 0:
        rise *= 2
    return _searched(event, risk, low, low + rise)


def _of_one_tail(heights: Array, gain: float, ambiguity_set: AmbiguitySet, risk: float) -> float:
    """All pieces rise alike, so whatever the quantile, it is the highest samples that move to it."""
    tail, bounds = tail_bounds(heights, gain, ambiguity_set, risk)
    if pays_by_distance(ambiguity_set):
        return float(bounds.min())
    from scipy.optimize import brentq

    transport = ambiguity_set.transport
    assert transport is not None
    weights = ambiguity_set.weights[tail]
    weights[-1] = risk - weights[:-1].sum()
    below_lowest = heights[tail[-1]] - heights[tail]

    def overspending(rise: float) -> float:
        distances = transport.delta + np.maximum(rise + below_lowest, 0) / gain
        return min(float(weights @ transport.cost(distances)) / ambiguity_set.budget, 2.0) - 1

    highest_rise = bounds.min() - heights[tail[-1]]
    if overspending(highest_rise) <= 0:
        return float(bounds.min())
    return float(heights[tail[-1]] + brentq(overspending, 0, highest_rise, xtol=_ERROR * highest_rise))


def _unmoved_quantile(event: Event, risk: float) -> float:
    ambiguity_set = event.ambiguity_set
    return highest_kept(event.values.max(axis=0), ambiguity_set.weights, tolerated_share(ambiguity_set, risk))


def _searched(event: Event, risk: float, low: float, high: float) -> float:
    """The quantile lies between `low` and `high`."""
    from scipy.optimize import brentq

    error = _ERROR * (high - low)
    if _excess_risk(event, low + error, risk) <= 0:
        return low
    if _excess_risk(event, high, risk) > 0:
        return high
    return brentq(lambda limit: _excess_risk(event, limit, risk), low + error, high, xtol=error, maxiter=_MOST_STEPS)


def _excess_risk(event: Event, limit: float, risk: float) -> float:
    return WorstFailure(event.lowered(limit)).excess_over(risk)
