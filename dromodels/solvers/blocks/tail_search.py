"""The multipliers of a fixed loss's worst case. For a CVaR, each price of the budget has its own best threshold.

With steepness κ = 1 / (1 − level), the CVaR is the least over τ of the mean of τ + κ (L − τ)₊. Staying put is free, so
that loss has the c-transform τ + κ (s − τ)₊, where s is the c-transform of L at the price λ / κ.
"""

import math
from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.reweighting_stages import Prices, ReweightingStage
from dromodels.ambiguity.transport import TINY
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.c_transform import CTransform, CTransformValue
from dromodels.losses.loss import SampledLoss
from dromodels.solvers.structured.multiplier_search import MultiplierSearch
from dromodels.solvers.structured.price_search import PriceSearch, Probe

# The threshold is found to this share of the distance between two samples, and its two sides lie ten times as far.
_THRESHOLD_ERROR = 1e-10


class DualPoint(NamedTuple):
    """Multipliers with the c-transform at their price. For a CVaR, that is the tail loss's at `threshold`.

    `attained` is the value of a distribution in the ball.
    """

    values: Array
    prices: Prices
    attained: float
    threshold: float = 0.0


def best_dual_point(
    loss: SampledLoss, transform: CTransform, cvar_level: float | None, deadline: Deadline
) -> DualPoint:
    """Of the worst-case expectation; or, given a level, of the worst-case CVaR."""
    if cvar_level is not None:
        return _TailSearch(transform, 1 - cvar_level).best(deadline)
    search = MultiplierSearch(loss, transform, _likely_price(transform), deadline)
    return DualPoint(search.c_transform_value.values, search.prices, search.found.attained)


def exact_c_transform(loss: SampledLoss) -> CTransform | None:
    """None if there is a support that only a solver can heed."""
    return loss.c_transform() if loss.ambiguity_set.support is None else loss.c_transform_within_support()


def _likely_price(transform: CTransform) -> float:
    """Under a linear cost and nothing else, the lowest price is usually the best. Otherwise 0, for no guess."""
    return 0.0 if transform.ambiguity_set.reweighting_stage.draws_on_budget else transform.lowest_price


class _TailSearch:
    def __init__(self, transform: CTransform, tail_mass: float) -> None:
        self.transform = transform
        self.tail_mass = tail_mass
        self.ambiguity_set = transform.ambiguity_set
        self.stage = self.ambiguity_set.reweighting_stage

    def best(self, deadline: Deadline) -> DualPoint:
        lowest = self.transform.lowest_price / self.tail_mass
        start = max(self._first_price(), TINY) if self.ambiguity_set.is_priced else 0.0
        search = PriceSearch(self._probe, self.ambiguity_set.budget, start, lowest, deadline)
        found = search.best
        moved, threshold = found.details
        values = _tail_loss(moved.values, threshold, self.tail_mass)
        shift = self.stage.best(values, found.price).shift if values.max() < math.inf else 0.0
        return DualPoint(values, Prices(found.price, shift), search.attained, threshold)

    def _first_price(self) -> float:
        price = (_likely_price(self.transform) or self.transform.typical_price()) / self.tail_mass
        if not self.stage.draws_on_budget:
            return price
        values = self._moved(2 * price).values
        ladder = _Ladder(values, self.stage, self.tail_mass)
        tail = _tail_loss(values, ladder.values[0], self.tail_mass)
        return max(price, self.stage.typical_price(tail, self.ambiguity_set.budget))

    def _moved(self, price: float) -> CTransformValue:
        return self.transform.at(max(price * self.tail_mass, self.transform.lowest_price))

    @np.errstate(over="ignore", invalid="ignore")
    def _probe(self, price: float) -> Probe:
        moved = self._moved(price)
        if not moved.values.max() < math.inf:
            return Probe(price, math.inf, math.inf, (moved, 0.0))
        ladder = _Ladder(moved.values, self.stage, self.tail_mass)
        threshold, step = ladder.threshold(price)
        tail = _tail_loss(ladder.values, threshold, self.tail_mass)
        reweighting = ladder.stage.best(tail, price)
        value = float(reweighting.mass @ tail) - price * reweighting.cost
        spent = 0.0
        if self.stage.draws_on_budget or (moved.costs is not None and moved.costs.any()):
            spent = ladder.spending(threshold, step, price, moved.costs)
        return Probe(
            price, spent, value + price * spent, (moved, threshold), float(ladder.values[-1] - ladder.values[0])
        )


class _Ladder:
    """The samples from the value at risk upwards, in rising order.

    Reweighting only raises the threshold, so the first of them also stands for all that are below it.
    """

    def __init__(self, values: Array, stage: ReweightingStage, tail_mass: float) -> None:
        weights = stage.positive_weights
        # No more samples can be needed than if all were as light as the lightest, and only those need sorting.
        n_candidates = int(min(tail_mass / weights.min() + 2, len(values)))
        highest = values.argpartition(-n_candidates)[-n_candidates:]
        falling = highest[values[highest].argsort()[::-1]]
        self.samples = falling[: weights[falling].cumsum().searchsorted(tail_mass) + 1][::-1]
        self.values = values[self.samples]
        self.tail_mass = tail_mass
        merged_weights = weights[self.samples]
        merged_weights[0] = 1 - merged_weights[1:].sum()
        self.stage = replace(stage, weights=merged_weights, active=slice(None))

    def threshold(self, price: float) -> tuple[float, float]:
        """The τ above which the worst case at this price leaves the tail's mass, and a step that crosses it."""
        values = self.values
        rung = 0
        if self.stage.draws_on_budget:
            rung = bisect_left(values, True, key=lambda threshold: self._surplus(threshold, price) <= 0)
        top = float(values[rung])
        width = top - values[rung - 1] if rung else values[-1] - top
        step = max(10 * _THRESHOLD_ERROR * width, 4 * np.spacing(abs(top)))
        if not rung or top - step <= values[rung - 1] or self._surplus(top - step, price) >= 0:
            return top, step
        from scipy.optimize import brentq

        return brentq(self._surplus, values[rung - 1], top - step, (price,), xtol=step / 10, disp=False), step

    def _tail_masses(self, threshold: float, price: float) -> tuple[Array, float]:
        """The worst case's mass on each sample above the threshold, and its reweighting's cost."""
        reweighting = self.stage.best(_tail_loss(self.values, threshold, self.tail_mass), max(price, TINY))
        return reweighting.mass * (self.values > threshold), reweighting.cost

    def _surplus(self, threshold: float, price: float) -> float:
        return float(self._tail_masses(threshold, price)[0].sum()) - self.tail_mass

    def spending(self, threshold: float, step: float, price: float, costs: Array | None) -> float:
        """The tail's mass can jump at the threshold, so its two sides are mixed to give the right mass."""
        masses = []
        spendings = []
        for side in (threshold - step, threshold + step):
            mass, spent = self._tail_masses(side, price)
            masses.append(mass.sum())
            spendings.append(spent if costs is None else spent + mass[mass > 0] @ costs[self.samples[mass > 0]])
        share = min(max((self.tail_mass - masses[1]) / max(masses[0] - masses[1], TINY), 0.0), 1.0)
        spent = share * spendings[0] + (1 - share) * spendings[1]
        return math.inf if math.isnan(spent) else float(spent)


def tail_values(values: Array, threshold: float, cvar_level: float) -> Array:
    """τ + (L − τ)₊ / (1 − level)."""
    return _tail_loss(values, threshold, 1 - cvar_level)


def _tail_loss(values: Array, threshold: float, tail_mass: float) -> Array:
    return threshold + np.maximum(values - threshold, 0) / tail_mass
