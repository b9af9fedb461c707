"""A distribution given by what happens to each sample, its check against the ball, and its repair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet, Transport
from dromodels.inputs import Array

# How far rounding may take a plan over its budget, relatively.
_ROUNDING = 1e-11
# Where the supremum is only approached, this share of a sample's mass is sent far away.
VANISHING = 1e-9
# By how much such a mass may grow to stay within a support. The least factor that fits comes last.
_RAY_FACTORS = (1e4, 1e3, 1e2, 1e1, 1.0)


@dataclass(frozen=True, eq=False)
class Moves:
    """Atom j moves by steps[j] · directions[headings[j]]. Without a support, few directions occur."""

    steps: Array
    direction_numbers: Array
    directions: Array

    @classmethod
    def dense(cls, moves: Array) -> "Moves":
        return cls(np.ones(len(moves)), np.arange(len(moves)), moves)

    def take(self, atoms: Array | slice) -> "Moves":
        return Moves(self.steps[atoms], self.direction_numbers[atoms], self.directions)

    def vectors(self) -> Array:
        return self.steps[:, None] * self.directions[self.direction_numbers]

    def distances(self, transport: Transport) -> Array:
        return np.abs(self.steps) * transport.norm.value(self.directions)[self.direction_numbers]


@dataclass(frozen=True, eq=False)
class TransportPlan:
    """Atom j takes mass[j] from sample origins[j] to point sites[j], at cost fares[j], and then moves.

    slots[t, j] names a piece of term t at that atom, or shares[:, j] a mixture of the pieces of a
    smooth term. These give an affine function of the decision that lies below the worst case.
    """

    origins: Array
    destinations: Array
    mass: Array
    slots: Array
    moves: Moves | None = None
    costs: Array | None = None
    shares: Array | None = None
    attained: bool = True

    def take(self, atoms: Array | slice) -> "TransportPlan":
        return TransportPlan(
            self.origins[atoms],
            self.destinations[atoms],
            self.mass[atoms],
            self.slots[:, atoms],
            self.moves and self.moves.take(atoms),
            None if self.costs is None else self.costs[atoms],
            None if self.shares is None else self.shares[:, atoms],
            self.attained,
        )

    def with_ray(self, atom: int, slot: int, moment: Array) -> "TransportPlan":
        """Send a trace of one atom far along one piece of a smooth term. Mass times move is `moment`."""
        assert self.moves is not None and self.shares is not None
        plan = self.take(np.r_[np.arange(len(self.mass)), atom])
        assert plan.shares is not None
        plan.mass[-1] *= VANISHING
        plan.mass[atom] -= plan.mass[-1]
        plan.shares[:, -1] = np.arange(len(plan.shares)) == slot
        steps, direction_numbers, directions = self.moves.steps, self.moves.direction_numbers, self.moves.directions
        moves = Moves(
            np.r_[steps, 1 / plan.mass[-1]], np.r_[direction_numbers, len(directions)], np.r_[directions, [moment]]
        )
        return replace(plan, moves=moves, attained=False)

    def points(self, samples: Array) -> Array:
        points = samples[self.destinations]
        if self.moves is not None:
            points += self.moves.vectors()
        return points

    def reweighted(self, ambiguity_set: AmbiguitySet) -> Array:
        """The mass that leaves each sample."""
        return np.bincount(self.origins, self.mass, len(ambiguity_set.weights))

    def reweighting_cost(self, ambiguity_set: AmbiguitySet) -> float:
        return ambiguity_set.reweighting_cost(self.reweighted(ambiguity_set))

    def transport_cost(self, ambiguity_set: AmbiguitySet) -> float:
        if self.costs is not None:
            return float(self.mass @ self.costs)
        if self.moves is None:
            return 0.0
        if ambiguity_set.transport is None:
            return np.inf
        return _mean_cost(self.mass, self.moves.distances(ambiguity_set.transport), ambiguity_set.transport)

    def lies_in_ball(self, ambiguity_set: AmbiguitySet) -> bool:
        """Whether this is a distribution in the ball and the support."""
        totals, weights = self.reweighted(ambiguity_set), ambiguity_set.weights
        if not (self.mass.min() >= 0 and abs(totals.sum() - 1) <= _ROUNDING) or totals[weights == 0].any():
            return False
        if ambiguity_set.divergence is None and (np.abs(totals - weights) > _ROUNDING * weights).any():
            return False
        if self._is_outside(ambiguity_set).any():
            return False
        return _affordable(ambiguity_set.reweighting_cost(totals) + self.transport_cost(ambiguity_set), ambiguity_set)

    def repaired(self, ambiguity_set: AmbiguitySet) -> "TransportPlan":
        """A plan in the ball, close to this one if a solver left this one slightly outside."""
        plan = self._with_valid_masses(ambiguity_set)
        if ambiguity_set.support is not None and plan._is_outside(ambiguity_set).any():
            plan = plan._with_shorter_rays(ambiguity_set)._confined(ambiguity_set)
        reweighting, moving = plan.reweighting_cost(ambiguity_set), plan.transport_cost(ambiguity_set)
        if _affordable(reweighting + moving, ambiguity_set):
            return plan
        left = max(ambiguity_set.budget - reweighting, 0.0)
        if plan.moves is not None and ambiguity_set.transport is not None:
            return replace(plan, moves=_capped(plan.moves, plan.mass, ambiguity_set.transport, left))
        return plan._with_less_cost(ambiguity_set, left / moving) if moving else plan

    def _is_outside(self, ambiguity_set: AmbiguitySet) -> Array:
        """Which atoms have left the support."""
        if self.moves is None or ambiguity_set.support is None:
            return np.zeros(len(self.mass), bool)
        return np.asarray(ambiguity_set.support.excess(self.points(ambiguity_set.samples)).any(axis=1))

    def _with_shorter_rays(self, ambiguity_set: AmbiguitySet) -> "TransportPlan":
        """Under a linear cost, a vanishing mass that overshoots a far facet becomes more mass sent less far."""
        assert self.moves is not None and ambiguity_set.transport is not None
        shares = self.mass / self.reweighted(ambiguity_set)[self.origins]
        rays = np.flatnonzero(shares <= 2 * VANISHING)
        if not (ambiguity_set.transport.penalty.linear_rate and len(rays)):
            return self
        atoms = self.take(rays)
        assert atoms.moves is not None
        factors = np.ones(len(self.mass))
        for factor in _RAY_FACTORS:
            shorter = replace(atoms, moves=replace(atoms.moves, steps=atoms.moves.steps / factor))
            factors[rays[~shorter._is_outside(ambiguity_set)]] = factor
        moves = replace(self.moves, steps=self.moves.steps / factors)
        return replace(self, mass=self.mass * factors, moves=moves)._with_valid_masses(ambiguity_set)

    def _confined(self, ambiguity_set: AmbiguitySet) -> "TransportPlan":
        assert self.moves is not None and ambiguity_set.support is not None and ambiguity_set.transport is not None
        starts = ambiguity_set.samples[self.destinations]
        confined = ambiguity_set.support.confine(starts, self.moves.vectors(), ambiguity_set.transport.norm.units)
        return replace(self, moves=Moves.dense(confined))

    def _with_valid_masses(self, ambiguity_set: AmbiguitySet) -> "TransportPlan":
        weights = ambiguity_set.weights
        mass = np.maximum(self.mass, 1e-200 * weights[self.origins])
        totals = np.bincount(self.origins, mass, len(weights))
        wanted = weights
        if ambiguity_set.divergence is not None:
            wanted = totals / totals.sum()
            # By convexity, going part of the way from the weights costs at most that part.
            for _ in range(3):
                cost = ambiguity_set.reweighting_cost(wanted)
                if not _affordable(cost, ambiguity_set):
                    wanted = weights + (wanted - weights) * (ambiguity_set.budget / cost if cost < np.inf else 0.5)
        return replace(self, mass=mass / totals[self.origins] * wanted[self.origins])

    def _with_less_cost(self, ambiguity_set: AmbiguitySet, kept: float) -> "TransportPlan":
        assert ambiguity_set.arcs is not None and self.costs is not None
        free = ambiguity_set.arcs.where(ambiguity_set.arcs.costs == 0)
        paying = np.flatnonzero(self.costs)
        homes = free.destinations[np.searchsorted(free.origins, self.origins[paying])]
        return replace(
            self.take(np.r_[np.arange(len(self.mass)), paying]),
            destinations=np.r_[self.destinations, homes],
            mass=np.r_[np.where(self.costs > 0, kept, 1.0) * self.mass, (1 - kept) * self.mass[paying]],
            costs=np.r_[self.costs, 0.0 * paying],
        )


def _affordable(cost: float, ambiguity_set: AmbiguitySet) -> bool:
    # A divergence sums terms of both signs, so its rounding error does not shrink with the budget.
    return cost <= ambiguity_set.budget * (1 + _ROUNDING) + (1e-15 if ambiguity_set.divergence else 0.0)


def _mean_cost(mass: Array, distances: Array, transport: Transport) -> float:
    return float(mass @ transport.cost(np.where(mass > 0, distances, 0.0)))


def _capped(moves: Moves, mass: Array, transport: Transport, budget: float) -> Moves:
    """Shorten the longest moves to meet the budget. That gives up the least total travel."""
    distances = moves.distances(transport)
    cap = transport.delta
    if not transport.is_hard:
        low, high = 1e-30 * (distances.max() - cap), distances.max() - cap
        for _ in range(56):
            middle = np.sqrt(low) * np.sqrt(high)
            fits = _mean_cost(mass, np.minimum(distances, cap + middle), transport) <= budget
            low, high = (middle, high) if fits else (low, middle)
        cap += low if budget else 0.0
    return replace(moves, steps=moves.steps * np.minimum(1, cap / np.maximum(distances, 1e-300)))


def coupled(shares: Sequence[Array]) -> tuple[Array, Array, Array]:
    """Join the ways in which each term splits each sample into one split, with few atoms.

    shares[t][slot, i] sums to 1 over slots. Returns each atom's sample, share and slots.
    """
    if len(shares) == 1:
        samples, slots = np.nonzero(shares[0].T)
        return samples, shares[0][slots, samples], slots[None, :]
    cuts = [np.minimum(np.cumsum(share, axis=0)[:-1], 1) for share in shares]
    ends = np.ones((1, shares[0].shape[1]))
    edges = np.sort(np.concatenate([0 * ends, *cuts, ends]), axis=0)
    widths = np.diff(edges, axis=0)
    samples, parts = np.nonzero(widths.T > 1e-14)
    middles = edges[parts, samples] + widths[parts, samples] / 2
    return (
        samples,
        widths[parts, samples],
        np.array([(cut[:, samples] < middles).sum(axis=0) for cut in cuts]),
    )
