"""The two bounds on the worst case of a fixed loss. Everything else only proposes what goes into them.

From above: any multipliers, put into the dual objective (weak duality).
From below: any distribution that lies in the ambiguity set, by its expected loss.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dromodels.ambiguity.reweighting_stages import Prices
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.controls import DEFAULT_GAP, current_controls
from dromodels.losses.c_transform import CTransform
from dromodels.losses.loss import SampledLoss
from dromodels.results.distribution import Distribution
from dromodels.results.solution import proved_gap, relative_gap

# Bounds this tight leave most of the gap to the bound on the best decision.
CLOSED = DEFAULT_GAP / 10


def closed_gap() -> float:
    """`CLOSED`, made tighter along with the gap that was asked for."""
    return CLOSED * min(current_controls().gap / DEFAULT_GAP, 1.0)


def upper_bound(transform: CTransform, prices: Prices) -> float:
    """The dual objective at these multipliers."""
    return transform.ambiguity_set.dual_value(transform.at(prices.of_budget).values, prices)


def checked_distribution(
    sampled_loss: SampledLoss, plan: TransportPlan, columns: Sequence[str] | None = None
) -> Distribution | None:
    """The plan as a distribution, if it lies in the ball and the support. Its expected loss is the lower bound."""
    if not sampled_loss.ambiguity_set.contains(plan):
        return None
    return Distribution(plan, sampled_loss.ambiguity_set, sampled_loss.losses_at(plan), sampled_loss.losses, columns)


@dataclass(frozen=True, eq=False)
class WorstCaseBounds:
    """What is proved about the worst case of one decision."""

    sampled_loss: SampledLoss
    upper: float = math.inf
    distribution: Distribution | None = None

    @property
    def lower(self) -> float:
        return -math.inf if self.distribution is None else self.distribution.expected_loss

    def with_upper(self, upper: float) -> "WorstCaseBounds":
        """The bounds with this upper one, if it is better."""
        return replace(self, upper=upper) if upper < self.upper else self

    def with_distribution(self, distribution: Distribution | None) -> "WorstCaseBounds":
        """The bounds with this distribution, if it is better."""
        if distribution is None or (self.distribution is not None and self.lower >= distribution.expected_loss):
            return self
        return replace(self, distribution=distribution)

    @cached_property
    def mean_size(self) -> float:
        """The mean size of the loss. A wild sample does not count if the worst case takes its mass away."""
        worst = self.distribution
        if worst is None or not self.sampled_loss.ambiguity_set.shifts_mass:
            return self.sampled_loss.mean_size
        return min(self.sampled_loss.mean_size, float(worst.plan.mass @ np.abs(worst.atom_losses)))

    @property
    def size(self) -> float:
        return max(self.mean_size, self.sampled_loss.resolution)

    @property
    def gap(self) -> float:
        return self.gap_from(self.lower, lambda: self.size)

    @property
    def is_closed(self) -> bool:
        return self.gap <= closed_gap()

    def gap_from(self, lower: float, size: Callable[[], float]) -> float:
        """The gap from `lower` to the upper bound. `size` takes time, so it is called only if it could matter."""
        gap = gap_between(lower, self.upper, self.mean_size)
        return gap if gap <= closed_gap() else gap_between(lower, self.upper, size())


def gap_between(lower: float, upper: float, size: float) -> float:
    """The relative gap; infinite if the bounds cross by more than rounding."""
    return proved_gap(relative_gap(lower, upper, size))
