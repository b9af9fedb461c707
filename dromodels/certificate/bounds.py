"""Bounds on the worst case of a fixed loss: from multipliers above, from a distribution below."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.losses.c_transform import CTransform
from dromodels.losses.sampled_loss import SampledLoss, shifts_mass
from dromodels.results.distribution import Distribution
from dromodels.results.solution import TOLERANCE, relative_gap
from dromodels.solvers.structured.multiplier_search import Prices

# A bracket this tight leaves most of the tolerance to the bound on the best decision.
CLOSED = TOLERANCE / 10


def dual_value(ambiguity_set: AmbiguitySet, levels: Array, prices: Prices) -> float:
    """λr + ρ + Σ w λ f*((s − ρ) / λ): (4) and (7) of Birrell and Shen. Any prices give an upper bound."""
    weights, price = ambiguity_set.weights[ambiguity_set.active], prices.budget
    top = float(levels.max())
    if not (price >= 0 and top < math.inf):
        return math.inf
    if ambiguity_set.divergence is None:
        return price * ambiguity_set.budget + float(weights @ levels)
    if price == 0:
        return top
    with np.errstate(over="ignore"):
        conjugates = ambiguity_set.divergence.conjugate((levels - top) / price - prices.shift)
    return top + price * (ambiguity_set.budget + prices.shift + float(weights @ conjugates))


def upper_bound(transform: CTransform, prices: Prices) -> float:
    return dual_value(transform.ambiguity_set, transform.reply(prices.budget).levels, prices)


def checked_distribution(
    sampled_loss: SampledLoss, plan: TransportPlan, columns: Sequence[str] | None = None
) -> Distribution | None:
    """The plan as a distribution, if it lies in the ball and the support."""
    if not plan.lies_in_ball(sampled_loss.ambiguity_set):
        return None
    return Distribution(plan, sampled_loss.ambiguity_set, sampled_loss.losses_at(plan), sampled_loss.losses, columns)


@dataclass(frozen=True, eq=False)
class WorstCaseBounds:
    """What is proved about the worst case of one decision."""

    sampled_loss: SampledLoss
    upper: float
    distribution: Distribution | None

    @property
    def lower(self) -> float:
        return -math.inf if self.distribution is None else self.distribution.expected_loss

    @cached_property
    def mean_size(self) -> float:
        """The mean size of the loss. A wild sample does not count if the worst case takes its mass away."""
        worst = self.distribution
        if worst is None or not shifts_mass(self.sampled_loss.ambiguity_set):
            return self.sampled_loss.mean_size
        return min(self.sampled_loss.mean_size, float(worst.plan.mass @ np.abs(worst.atom_losses)))

    @property
    def size(self) -> float:
        return max(self.mean_size, self.sampled_loss.resolution)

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
