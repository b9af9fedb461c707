"""A distribution given by what happens to each sample, its check against the ball, and its repair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.adversary import Adversary, Transport
from dromodels.inputs import Array

# How far rounding may take a plan over its budget, relatively.
_ROUNDING = 1e-11
# Where the supremum is only approached, this share of a sample's mass is sent far away.
VANISHING = 1e-9


@dataclass(frozen=True, eq=False)
class Moves:
    """Atom j moves by steps[j] · directions[headings[j]]. Without a support, few directions occur."""

    steps: Array
    headings: Array
    directions: Array

    @classmethod
    def dense(cls, moves: Array) -> "Moves":
        return cls(np.ones(len(moves)), np.arange(len(moves)), moves)

    def take(self, atoms: Array | slice) -> "Moves":
        return Moves(self.steps[atoms], self.headings[atoms], self.directions)

    def vectors(self) -> Array:
        return self.steps[:, None] * self.directions[self.headings]

    def distances(self, transport: Transport) -> Array:
        return np.abs(self.steps) * transport.norm.value(self.directions)[self.headings]


@dataclass(frozen=True, eq=False)
class Plan:
    """Atom j takes mass[j] from sample origins[j] to point sites[j], at cost fares[j], and then moves.

    slots[t, j] names a piece of term t at that atom, or shares[:, j] a mixture of the pieces of a
    smooth term. These give an affine function of the decision that lies below the worst case.
    """

    origins: Array
    sites: Array
    mass: Array
    slots: Array
    moves: Moves | None = None
    fares: Array | None = None
    shares: Array | None = None
    attained: bool = True

    def take(self, atoms: Array | slice) -> "Plan":
        return Plan(
            self.origins[atoms],
            self.sites[atoms],
            self.mass[atoms],
            self.slots[:, atoms],
            self.moves and self.moves.take(atoms),
            None if self.fares is None else self.fares[atoms],
            None if self.shares is None else self.shares[:, atoms],
            self.attained,
        )

    def with_ray(self, atom: int, slot: int, moment: Array) -> "Plan":
        """Send a trace of one atom far along one piece of a smooth term. Mass times move is `moment`."""
        assert self.moves is not None and self.shares is not None
        plan = self.take(np.r_[np.arange(len(self.mass)), atom])
        assert plan.shares is not None
        plan.mass[-1] *= VANISHING
        plan.mass[atom] -= plan.mass[-1]
        plan.shares[:, -1] = np.arange(len(plan.shares)) == slot
        steps, headings, directions = self.moves.steps, self.moves.headings, self.moves.directions
        moves = Moves(np.r_[steps, 1 / plan.mass[-1]], np.r_[headings, len(directions)], np.r_[directions, [moment]])
        return replace(plan, moves=moves, attained=False)

    def points(self, samples: Array) -> Array:
        points = samples[self.sites]
        if self.moves is not None:
            points += self.moves.vectors()
        return points

    def reweighted(self, adversary: Adversary) -> Array:
        """The mass that leaves each sample."""
        return np.bincount(self.origins, self.mass, len(adversary.weights))

    def reweighting_cost(self, adversary: Adversary) -> float:
        return adversary.reweighting_cost(self.reweighted(adversary))

    def transport_cost(self, adversary: Adversary) -> float:
        if self.fares is not None:
            return float(self.mass @ self.fares)
        if self.moves is None:
            return 0.0
        if adversary.transport is None:
            return np.inf
        return _mean_cost(self.mass, self.moves.distances(adversary.transport), adversary.transport)

    def lies_in_ball(self, adversary: Adversary) -> bool:
        """Whether this is a distribution in the ball and the support."""
        totals, weights = self.reweighted(adversary), adversary.weights
        if not (self.mass.min() >= 0 and abs(totals.sum() - 1) <= _ROUNDING) or totals[weights == 0].any():
            return False
        if adversary.divergence is None and (np.abs(totals - weights) > _ROUNDING * weights).any():
            return False
        if adversary.support and adversary.support.excess(self.points(adversary.samples)).any():
            return False
        return _affordable(adversary.reweighting_cost(totals) + self.transport_cost(adversary), adversary)

    def repaired(self, adversary: Adversary) -> "Plan":
        """A plan in the ball, close to this one if a solver left this one slightly outside."""
        plan = self._with_valid_masses(adversary)
        if plan.moves is not None and adversary.support is not None and adversary.transport is not None:
            starts, vectors = adversary.samples[plan.sites], plan.moves.vectors()
            if adversary.support.excess(starts + vectors).any():
                confined = adversary.support.confine(starts, vectors, adversary.transport.norm.units)
                plan = replace(plan, moves=Moves.dense(confined))
        reweighting, moving = plan.reweighting_cost(adversary), plan.transport_cost(adversary)
        if _affordable(reweighting + moving, adversary):
            return plan
        left = max(adversary.budget - reweighting, 0.0)
        if plan.moves is not None and adversary.transport is not None:
            return replace(plan, moves=_capped(plan.moves, plan.mass, adversary.transport, left))
        return plan._with_fewer_fares(adversary, left / moving) if moving else plan

    def _with_valid_masses(self, adversary: Adversary) -> "Plan":
        weights = adversary.weights
        mass = np.maximum(self.mass, 1e-200 * weights[self.origins])
        totals = np.bincount(self.origins, mass, len(weights))
        wanted = weights
        if adversary.divergence is not None:
            wanted = totals / totals.sum()
            # By convexity, going part of the way from the weights costs at most that part.
            for _ in range(3):
                cost = adversary.reweighting_cost(wanted)
                if not _affordable(cost, adversary):
                    wanted = weights + (wanted - weights) * (adversary.budget / cost if cost < np.inf else 0.5)
        return replace(self, mass=mass / totals[self.origins] * wanted[self.origins])

    def _with_fewer_fares(self, adversary: Adversary, kept: float) -> "Plan":
        assert adversary.arcs is not None and self.fares is not None
        free = adversary.arcs.where(adversary.arcs.fares == 0)
        paying = np.flatnonzero(self.fares)
        homes = free.sites[np.searchsorted(free.origins, self.origins[paying])]
        return replace(
            self.take(np.r_[np.arange(len(self.mass)), paying]),
            sites=np.r_[self.sites, homes],
            mass=np.r_[np.where(self.fares > 0, kept, 1.0) * self.mass, (1 - kept) * self.mass[paying]],
            fares=np.r_[self.fares, 0.0 * paying],
        )


def _affordable(cost: float, adversary: Adversary) -> bool:
    # A divergence sums terms of both signs, so its rounding error does not shrink with the budget.
    return cost <= adversary.budget * (1 + _ROUNDING) + (1e-15 if adversary.divergence else 0.0)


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
