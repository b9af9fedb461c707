"""The cost of moving a sample by a distance, and the best move against a linear gain."""

import math
from dataclasses import dataclass

import numpy as np

from dromodels.convex.norms import Norm
from dromodels.convex.penalties import HardPenalty, Penalty, PowerPenalty
from dromodels.inputs import Array

# Stands in for 0 as a divisor or under a logarithm.
TINY = 1e-300
# A move of length δ, computed from its coordinates, can come out this much longer, relatively.
_DELTA_ROUNDING = 1e-14
# A gain divided by the lowest price must not come out above the penalty's rate by rounding.
_PRICE_ROUNDING = 1e-15
# The relative step of a difference quotient that needs only a few digits.
_DIFFERENCE_STEP = 1e-6
# Every order of magnitude that a distance can have.
_POWERS_OF_TWO = 2.0 ** np.arange(-200, 201)


@dataclass(frozen=True, eq=False)
class Transport:
    """A move of length t costs ℓ ψ((t − δ)₊ / ℓ).

    ℓ is 1, except that a Wasserstein ball has ℓ = radius and budget = radius. That is the usual
    E tᵖ ≤ radiusᵖ divided by radiusᵖ⁻¹, which cannot overflow and is linear in the radius.

    A gain is how much a loss rises for each unit of distance.
    """

    norm: Norm
    delta: float
    penalty: Penalty
    length: float = 1.0

    @property
    def is_hard(self) -> bool:
        """Whether moves within δ are free, and all others are forbidden."""
        return isinstance(self.penalty, HardPenalty)

    @property
    def is_linear(self) -> bool:
        """Whether the cost beyond δ is proportional to the distance."""
        return self.penalty.linear_rate is not None

    @property
    def order(self) -> float | None:
        """The power of the distance that the cost is a multiple of, if there is one. A hard ball's is infinite."""
        penalty = self.penalty
        if self.is_hard:
            return math.inf
        if self.delta > 0 or not isinstance(penalty, PowerPenalty):
            return None
        return penalty.power if penalty.slope == 0 or penalty.power == 1 else None

    @property
    def splits_by_coordinate(self) -> bool:
        """Whether the cost of a move is the sum of the costs of its coordinates."""
        if self.order is None:
            return False
        return self.order == self.norm.order or (not self.is_hard and np.count_nonzero(self.norm.units) == 1)

    def cost(self, distance: Array) -> Array:
        beyond_delta = distance
        if self.delta:
            beyond_delta = np.maximum(distance - self.delta * (1 + _DELTA_ROUNDING), 0)
        return self.length * self.penalty.value(beyond_delta / self.length)

    def conjugate(self, gain: Array, price: float) -> Array:
        """sup over t of gain · t − price · cost(t)."""
        if self.is_hard:
            return self.delta * gain
        if price == 0:
            return np.where(gain > 0, np.inf, 0.0)
        with np.errstate(over="ignore"):
            return self.delta * gain + self.length * price * self.penalty.conjugate(gain / price)

    def step(self, gain: Array, price: float) -> Array:
        """A distance t that attains the conjugate."""
        if self.is_hard:
            return np.full(np.shape(gain), self.delta)
        with np.errstate(over="ignore"):
            return self.delta + self.length * self.penalty.conjugate_derivative(gain / max(price, TINY))

    def lowest_price(self, gain: float) -> float:
        """The price below which the conjugate of this gain is infinite."""
        rate = self.penalty.linear_rate
        return gain / rate * (1 + _PRICE_ROUNDING) if rate else 0.0

    def reach(self, budget: float) -> float:
        """Within a factor of 2, how far beyond δ all the mass can go on `budget`."""
        if self.is_hard:
            return 0.0
        distances = self.length * _POWERS_OF_TWO
        is_affordable = self.length * self.penalty.value(distances / self.length) <= budget
        return float(distances[max(is_affordable.sum() - 1, 0)])

    def marginal_cost(self, budget: float) -> float:
        """About the slope of the cost at the distance that `budget` buys."""
        if self.is_hard:
            return math.inf
        distances = self.reach(budget) / self.length * np.array([1, 1 + _DIFFERENCE_STEP])
        costs = self.penalty.value(distances)
        return max(float((costs[1] - costs[0]) / (distances[1] - distances[0])), TINY)
