"""The second stage of a ball: where each sample's mass goes.

The stage's part of the dual is the c-transform, which depends on the loss too. See `losses/c_transform.py`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.costs import Arcs
from dromodels.ambiguity.supports import Support
from dromodels.ambiguity.transport import TINY, Transport
from dromodels.ambiguity.transport_plan import VANISHING, Moves, TransportPlan
from dromodels.inputs import Array

# The cap on the moves is sought between the longest move and this share of it.
_LOWEST_CAP = 1e-30
# This many halvings of that range's logarithm find the cap to rounding.
_BISECTIONS = 56
# An atom escapes if it has at most this share of its sample's mass, yet makes at least this share
# of all the travel, by going at least this many times the mean distance.
_ESCAPING_MASS = 1e-6
_ESCAPING_TRAVEL = 1e-5
_ESCAPING_DISTANCE = 1e5
# By how much a vanishing mass may grow to stay within a support. The least factor that fits comes last.
_RAY_FACTORS = (1e4, 1e3, 1e2, 1e1, 1.0)


class TransportStage(ABC):
    """The defaults are those of a stage whose atoms stay on the given points."""

    @property
    @abstractmethod
    def draws_on_budget(self) -> bool:
        """Whether any move has a cost."""

    @property
    def has_endless_moves(self) -> bool:
        """Whether some mass can go any distance in any direction of the norm, at a finite cost."""
        return False

    @abstractmethod
    def cost(self, plan: TransportPlan) -> float:
        """What the plan's moves take from the budget."""

    @abstractmethod
    def distances(self, plan: TransportPlan) -> Array:
        """How far each atom moves."""

    @abstractmethod
    def within_budget(self, plan: TransportPlan, budget: float) -> TransportPlan:
        """The plan, which costs more than `budget`, with just so much less movement that it does not."""

    def allows(self, plan: TransportPlan) -> bool:
        """Whether the atoms end where they may, at any cost."""
        return plan.moves is None

    def with_shorter_rays(self, plan: TransportPlan) -> TransportPlan:
        """A vanishing mass that goes farther than is allowed becomes more mass that goes less far, if that is free."""
        return plan

    def confined(self, plan: TransportPlan) -> TransportPlan:
        """The same masses, with moves near the plan's that the stage allows."""
        return replace(plan, moves=None)

    def escaping_atoms(self, plan: TransportPlan) -> Array:
        """Whether each atom stands for a limit in which ever less mass goes ever farther."""
        return np.zeros(len(plan.mass), bool)


class NoTransport(TransportStage):
    """All mass stays on its sample."""

    @property
    def draws_on_budget(self) -> bool:
        return False

    def cost(self, plan: TransportPlan) -> float:
        return 0.0

    def distances(self, plan: TransportPlan) -> Array:
        return np.zeros(len(plan.mass))

    def within_budget(self, plan: TransportPlan, budget: float) -> TransportPlan:
        return plan


@dataclass(frozen=True, eq=False)
class NormTransport(TransportStage):
    """Mass moves to any point of the support, at a cost that depends on the norm of the move."""

    transport: Transport
    samples: Array
    support: Support | None

    @property
    def draws_on_budget(self) -> bool:
        return not self.transport.is_hard

    @property
    def has_endless_moves(self) -> bool:
        return self.support is None and not self.transport.is_hard

    def cost(self, plan: TransportPlan) -> float:
        return self._mean_cost(plan.mass, self.distances(plan))

    def _mean_cost(self, mass: Array, distances: Array) -> float:
        # An atom without mass costs nothing, even if its move is forbidden.
        return float(mass @ self.transport.cost(np.where(mass > 0, distances, 0.0)))

    def distances(self, plan: TransportPlan) -> Array:
        if plan.moves is None:
            return np.zeros(len(plan.mass))
        return plan.moves.distances(self.transport)

    def allows(self, plan: TransportPlan) -> bool:
        return not self._is_outside(plan).any()

    def _is_outside(self, plan: TransportPlan) -> Array:
        if plan.moves is None or self.support is None:
            return np.zeros(len(plan.mass), bool)
        return np.asarray(self.support.excess(plan.points(self.samples)).any(axis=1))

    def with_shorter_rays(self, plan: TransportPlan) -> TransportPlan:
        if plan.moves is None or not self.transport.is_linear:
            return plan
        rays = np.flatnonzero(plan.shares_of_origins() <= 2 * VANISHING)
        if not len(rays):
            return plan
        factors = np.ones(len(plan.mass))
        for factor in _RAY_FACTORS:
            shorter = replace(plan.take(rays), moves=plan.moves.take(rays).scaled(1 / factor))
            factors[rays[~self._is_outside(shorter)]] = factor
        return replace(plan, mass=plan.mass * factors, moves=plan.moves.scaled(1 / factors))

    def confined(self, plan: TransportPlan) -> TransportPlan:
        if plan.moves is None or self.support is None:
            return plan
        starts = self.samples[plan.destinations]
        vectors = self.support.confine(starts, plan.moves.vectors(), self.transport.norm.units)
        return replace(plan, moves=Moves.dense(vectors))

    def within_budget(self, plan: TransportPlan, budget: float) -> TransportPlan:
        """Shorten the longest moves. That gives up the least total travel."""
        if plan.moves is None:
            return plan
        distances = self.distances(plan)
        cap = self._affordable_cap(plan.mass, distances, budget)
        kept = np.minimum(1, cap / np.maximum(distances, TINY))
        return replace(plan, moves=plan.moves.scaled(kept))

    def _affordable_cap(self, mass: Array, distances: Array, budget: float) -> float:
        """The greatest length to which the moves can be cut to cost at most `budget`."""
        delta = self.transport.delta
        if self.transport.is_hard or not budget:
            return delta
        # SciPy's root finders take longer to import than most fits take, and may stop on the unaffordable side.
        too_long = distances.max() - delta
        affordable = _LOWEST_CAP * too_long
        for _ in range(_BISECTIONS):
            middle = np.sqrt(affordable) * np.sqrt(too_long)
            if self._mean_cost(mass, np.minimum(distances, delta + middle)) <= budget:
                affordable = middle
            else:
                too_long = middle
        return delta + affordable

    def escaping_atoms(self, plan: TransportPlan) -> Array:
        # Under any other cost, going ever farther costs ever more for each unit of travel.
        if not self.transport.is_linear:
            return super().escaping_atoms(plan)
        travel = plan.mass * self.distances(plan)
        is_light = plan.shares_of_origins() < _ESCAPING_MASS
        matters = travel > _ESCAPING_TRAVEL * travel.sum()
        is_far = travel > _ESCAPING_DISTANCE * plan.mass * travel.sum()
        return is_light & matters & is_far


@dataclass(frozen=True, eq=False)
class FiniteTransport(TransportStage):
    """Mass moves along arcs between finitely many points. The distance of a move is its cost."""

    arcs: Arcs
    # The point on which each sample stands, and where it can stay at no cost.
    own_points: Array

    @property
    def draws_on_budget(self) -> bool:
        return bool(self.arcs.costs.any())

    def cost(self, plan: TransportPlan) -> float:
        return float(plan.mass @ self.distances(plan))

    def distances(self, plan: TransportPlan) -> Array:
        return np.zeros(len(plan.mass)) if plan.costs is None else plan.costs

    def within_budget(self, plan: TransportPlan, budget: float) -> TransportPlan:
        """Leave the same share of every atom that pays on its sample's own point instead."""
        cost = self.cost(plan)
        if not 0 < cost < math.inf:
            return plan
        kept = budget / cost
        costs = self.distances(plan)
        paying = np.flatnonzero(costs)
        return replace(
            plan.with_copies_of(paying),
            destinations=np.append(plan.destinations, self.own_points[plan.origins[paying]]),
            mass=np.append(np.where(costs > 0, kept, 1.0) * plan.mass, (1 - kept) * plan.mass[paying]),
            costs=np.append(costs, np.zeros(len(paying))),
        )
