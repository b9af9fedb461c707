"""Bounds on the worst case of a fixed loss: from multipliers above, from a distribution below."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.adversary import Adversary
from dromodels.certify.distribution import Distribution
from dromodels.certify.exposure import Exposure, shifts_mass
from dromodels.certify.plan import Plan
from dromodels.certify.solution import TOLERANCE, relative_gap
from dromodels.certify.transform import Transform
from dromodels.inputs import Array

# A bracket this tight leaves most of the tolerance to the bound on the best decision.
CLOSED = TOLERANCE / 10


class Prices(NamedTuple):
    """The multipliers λ of the budget and ρ = max s + λ · shift of the total mass."""

    budget: float
    shift: float = 0.0


def dual_value(adversary: Adversary, levels: Array, prices: Prices) -> float:
    """λr + ρ + Σ w λ f*((s − ρ) / λ): (4) and (7) of Birrell and Shen. Any prices give an upper bound."""
    weights, price = adversary.weights[adversary.active], prices.budget
    top = float(levels.max())
    if not (price >= 0 and top < math.inf):
        return math.inf
    if adversary.divergence is None:
        return price * adversary.budget + float(weights @ levels)
    if price == 0:
        return top
    with np.errstate(over="ignore"):
        conjugates = adversary.divergence.conjugate((levels - top) / price - prices.shift)
    return top + price * (adversary.budget + prices.shift + float(weights @ conjugates))


def upper_bound(transform: Transform, prices: Prices) -> float:
    return dual_value(transform.adversary, transform.reply(prices.budget).levels, prices)


def checked_distribution(exposure: Exposure, plan: Plan, columns: Sequence[str] | None = None) -> Distribution | None:
    """The plan as a distribution, if it lies in the ball and the support."""
    if not plan.lies_in_ball(exposure.adversary):
        return None
    return Distribution(plan, exposure.adversary, exposure.losses_at(plan), exposure.losses, columns)


@dataclass(frozen=True, eq=False)
class Bracket:
    """What is proved about the worst case of one decision."""

    exposure: Exposure
    upper: float
    distribution: Distribution | None

    @property
    def lower(self) -> float:
        return -math.inf if self.distribution is None else self.distribution.expected_loss

    @cached_property
    def mean_size(self) -> float:
        """The mean size of the loss. A wild sample does not count if the worst case takes its mass away."""
        worst = self.distribution
        if worst is None or not shifts_mass(self.exposure.adversary):
            return self.exposure.mean_size
        return min(self.exposure.mean_size, float(worst.plan.mass @ np.abs(worst.atom_losses)))

    @property
    def size(self) -> float:
        return max(self.mean_size, self.exposure.resolution)

    @property
    def gap(self) -> float:
        return self.gap_from(self.lower, lambda: self.size)

    def gap_from(self, lower: float, size: Callable[[], float]) -> float:
        """The gap from `lower` to the upper bound. `size` takes time, so it is called only if it could matter."""
        gap = gap_between(lower, self.upper, self.mean_size)
        return gap if gap <= CLOSED else gap_between(lower, self.upper, size())


def gap_between(lower: float, upper: float, size: float) -> float:
    """The relative gap; infinite if the bounds cross by more than rounding."""
    gap = relative_gap(lower, upper, size)
    return max(gap, 0.0) if gap >= -TOLERANCE else math.inf
