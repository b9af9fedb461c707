"""The first stage of a ball: how much mass each sample has, before any of it moves.

With c-transforms s, the stage's part of the dual is ρ + Σᵢ wᵢ λ f*((sᵢ − ρ) / λ): (7) of Birrell and Shen.
`masses` have an entry for every sample. `values`, the sᵢ, have one for each sample of positive weight.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from dromodels.convex.divergences import Divergence
from dromodels.inputs import Array

# How far rounding may take a plan's masses and costs from what they should be, relatively.
PLAN_ROUNDING = 1e-11
# A score this low has a ratio of 0 under every divergence, and is still finite.
_LOWEST_SCORE = -1e300
# One pass is enough unless the divergence is infinite, or rounding leaves it just over the budget.
_REPAIR_PASSES = 3
# The step of the second difference that estimates f''(1).
_CURVATURE_STEP = 0.1
# Ratios on both sides of 1, at which a divergence is tested for curvature.
_TEST_RATIOS = np.array([0.5, 0.9, 1.1, 2.0])


class Prices(NamedTuple):
    """The multipliers λ of the budget, and ρ = max s + λ · shift of the total mass."""

    of_budget: float
    shift: float = 0.0


class Reweighting(NamedTuple):
    """The masses of the samples of positive weight, what they cost, and the shift that proves them best."""

    mass: Array
    cost: float = 0.0
    shift: float = 0.0


@dataclass(frozen=True, eq=False)
class ReweightingStage(ABC):
    """`active` indexes the samples of positive weight."""

    weights: Array
    active: Array | slice

    draws_on_budget: ClassVar[bool]
    # The rounding error of `cost` that does not shrink with the cost itself.
    cost_rounding: ClassVar[float] = 0.0

    @cached_property
    def positive_weights(self) -> Array:
        return self.weights[self.active]

    @property
    def is_smooth(self) -> bool:
        """Whether the best masses are a differentiable function of the values, as Newton's method needs."""
        return True

    def fits(self, cost: float, budget: float) -> bool:
        """Whether a cost that includes this stage's is within the budget, to rounding."""
        return cost <= budget * (1 + PLAN_ROUNDING) + self.cost_rounding

    @abstractmethod
    def allows(self, masses: Array) -> bool:
        """Whether the stage can give the samples these probabilities, at any cost."""

    @abstractmethod
    def cost(self, masses: Array) -> float:
        """What these probabilities take from the budget."""

    @abstractmethod
    def repaired(self, masses: Array, budget: float) -> Array:
        """Probabilities near these masses that the stage allows within the budget."""

    @abstractmethod
    def best(self, values: Array, price: float) -> Reweighting:
        """The probabilities that maximise the mean of the values, less the price of their cost."""

    @abstractmethod
    def dual_value(self, values: Array, prices: Prices) -> float:
        """An upper bound on that maximum. The values must be finite."""

    @abstractmethod
    def typical_price(self, values: Array, budget: float) -> float:
        """A price at which `best` spends about the budget."""


@dataclass(frozen=True, eq=False)
class NoReweighting(ReweightingStage):
    """Each sample keeps its weight."""

    draws_on_budget = False

    def allows(self, masses: Array) -> bool:
        return not (np.abs(masses - self.weights) > PLAN_ROUNDING * self.weights).any()

    def cost(self, masses: Array) -> float:
        return 0.0

    def repaired(self, masses: Array, budget: float) -> Array:
        return self.weights

    def best(self, values: Array, price: float) -> Reweighting:
        return Reweighting(self.positive_weights)

    def dual_value(self, values: Array, prices: Prices) -> float:
        return float(self.positive_weights @ values)

    def typical_price(self, values: Array, budget: float) -> float:
        return 0.0


@dataclass(frozen=True, eq=False)
class DivergenceReweighting(ReweightingStage):
    """New probabilities q cost D_f(q ‖ w) = Σᵢ wᵢ f(qᵢ / wᵢ)."""

    divergence: Divergence

    draws_on_budget = True
    # A divergence sums terms of both signs.
    cost_rounding = 1e-15

    @property
    def is_smooth(self) -> bool:
        """They are if f*′ inverts f′. Under total variation it does not."""
        slopes = self.divergence.derivative(_TEST_RATIOS)
        return bool(np.allclose(self.divergence.conjugate_derivative(slopes), _TEST_RATIOS))

    def allows(self, masses: Array) -> bool:
        return not masses[self.weights == 0].any()

    def cost(self, masses: Array) -> float:
        return self._cost_of_ratios(masses[self.active] / self.positive_weights)

    def _cost_of_ratios(self, ratios: Array) -> float:
        return float(self.positive_weights @ self.divergence.value(ratios))

    def repaired(self, masses: Array, budget: float) -> Array:
        masses = masses / masses.sum()
        for _ in range(_REPAIR_PASSES):
            cost = self.cost(masses)
            if self.fits(cost, budget):
                break
            # By convexity, going part of the way from the weights costs at most that part.
            part = budget / cost if cost < math.inf else 0.5
            masses = self.weights + (masses - self.weights) * part
        return masses

    def best(self, values: Array, price: float) -> Reweighting:
        scores = np.maximum((values - values.max()) / price, _LOWEST_SCORE)
        ratios, shift = self.divergence.worst_case_ratios(scores, self.positive_weights)
        return Reweighting(self.positive_weights * ratios, self._cost_of_ratios(ratios), shift)

    def dual_value(self, values: Array, prices: Prices) -> float:
        highest = float(values.max())
        if prices.of_budget == 0:
            return highest
        with np.errstate(over="ignore"):
            conjugates = self.divergence.conjugate((values - highest) / prices.of_budget - prices.shift)
        return highest + prices.of_budget * (prices.shift + float(self.positive_weights @ conjugates))

    def typical_price(self, values: Array, budget: float) -> float:
        # To second order, the divergence is f''(1) / 2 times the variance of the ratios.
        around_one = np.array([1 - _CURVATURE_STEP, 1 + _CURVATURE_STEP])
        curvature = self.divergence.value(around_one).sum() / _CURVATURE_STEP**2
        weights = self.positive_weights
        variance = weights @ (values - weights @ values) ** 2
        return math.sqrt(variance / (2 * curvature * budget))
