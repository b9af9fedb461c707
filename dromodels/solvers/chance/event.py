"""The event loss ≤ 0 for one decision, and what a ball can do to its probability."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.reweighting_stages import DivergenceReweighting
from dromodels.inputs import Array
from dromodels.losses.sampling import order_statistic, representatives

# 1 − probability and a sum of weights that are meant to be equal differ by this much, relatively and absolutely.
_MASS_ROUNDING = 1e-9
_RISK_ROUNDING = 1e-15
# A smaller share of the samples than this is taken for none.
_LEAST_SHARE = 1e-30
# This many halvings narrow a factor of 2 to rounding.
_BISECTIONS = 52


@dataclass(frozen=True, eq=False)
class Event:
    """It holds where every piece is at most 0. Piece k has `values[k]` at the points, and the slope `slopes[k]`."""

    ambiguity_set: AmbiguitySet
    values: Array
    slopes: Array

    @cached_property
    def gains(self) -> Array:
        """How much each piece can rise in a move of length 1."""
        transport = self.ambiguity_set.transport
        return np.zeros(len(self.values)) if transport is None else transport.norm.dual(self.slopes)

    @cached_property
    def heights(self) -> Array:
        """The highest piece at each point, after any move that is free. The support is left out."""
        return (self.values + free_distance(self.ambiguity_set) * self.gains[:, None]).max(axis=0)

    @cached_property
    def spreads(self) -> Array:
        """How much each piece varies among the samples. A few outliers play no part."""
        some = self.values[:, representatives(self.ambiguity_set.observed_rows)].T
        return order_statistic(np.abs(some - order_statistic(some, 0.5)), 0.75)

    def lowered(self, amounts: Array | float) -> "Event":
        return replace(self, values=self.values - amounts)

    def take(self, pieces: Array) -> "Event":
        return replace(self, values=self.values[pieces], slopes=self.slopes[pieces])

    def scaled(self, factors: Array) -> "Event":
        """The same event, with each piece times its positive factor."""
        return replace(self, values=self.values * factors[:, None], slopes=self.slopes * factors[:, None])


def with_rounding(risk: float) -> float:
    """The largest mass that counts as no more than `risk`."""
    return risk * (1 + _MASS_ROUNDING) + _RISK_ROUNDING


def highest_kept(values: Array, weights: Array, dropped_mass: float) -> float:
    """The highest value that remains when the highest are dropped, up to this mass."""
    falling = np.argsort(-values)
    falling = falling[weights[falling] > 0]
    return float(values[falling[weights[falling].cumsum()[:-1].searchsorted(with_rounding(dropped_mass), "right")]])


def free_distance(ambiguity_set: AmbiguitySet) -> float:
    """δ: how far every sample can move at no cost."""
    return 0.0 if ambiguity_set.transport is None else ambiguity_set.transport.delta


def only_counts(ambiguity_set: AmbiguitySet) -> bool:
    """Whether it matters only which samples fail, and not how near the others come to it."""
    return ambiguity_set.arcs is None and not ambiguity_set.transport_stage.draws_on_budget


def pays_by_distance(ambiguity_set: AmbiguitySet) -> bool:
    """Whether the whole budget goes to moves at a fixed price for each unit of distance, as at order 1."""
    transport = ambiguity_set.transport
    return transport is not None and transport.is_linear and ambiguity_set.divergence is None


def tolerated_share(ambiguity_set: AmbiguitySet, risk: float) -> float:
    """ε′: the share of failing samples that reweighting alone can just raise to the risk ε.

    By Jensen's inequality the cheapest reweighting treats all failing samples alike, and all others.
    """
    divergence = ambiguity_set.divergence
    if divergence is None:
        return risk
    from scipy.optimize import brentq

    def shortfall(log_share: float) -> float:
        share = math.exp(log_share)
        two_points = DivergenceReweighting(np.array([share, 1 - share]), slice(None), divergence)
        return 1 / (1 + two_points.cost(np.array([risk, 1 - risk])) / ambiguity_set.budget) - 0.5

    if shortfall(math.log(_LEAST_SHARE)) >= 0:
        return 0.0
    if shortfall(math.log(risk)) <= 0:
        return risk
    return math.exp(brentq(shortfall, math.log(_LEAST_SHARE), math.log(risk), xtol=_RISK_ROUNDING))


def paid_distances(ambiguity_set: AmbiguitySet, masses: Array) -> Array:
    """How far beyond δ the whole budget moves each of these masses."""
    transport = ambiguity_set.transport
    if transport is None or transport.is_hard:
        return np.zeros(len(masses))
    if (order := ambiguity_set.wasserstein_order) is not None:
        return ambiguity_set.budget / masses ** (1 / order)
    allowances = ambiguity_set.budget / masses
    if (rate := transport.penalty.linear_rate) is not None:
        return allowances / rate
    # The cost is convex, so the distance grows no faster than the allowance.
    low = np.full(len(masses), transport.reach(allowances.min()))
    high = 2 * low * allowances / allowances.min()
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        is_affordable = transport.cost(transport.delta + middle) <= allowances
        low = np.where(is_affordable, middle, low)
        high = np.where(is_affordable, high, middle)
    return low
