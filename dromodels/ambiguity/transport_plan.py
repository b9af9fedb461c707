"""A distribution with finitely many atoms, given by what happens to the mass of each sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Array
from dromodels.sparsity import Matrix, dense

# Where the supremum is only approached, this share of a sample's mass is sent far away.
VANISHING = 1e-9
# A share of a sample below this is the rounding error of a cumulative sum.
_SHARE_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Moves:
    """Atom j moves by steps[j] · directions[direction_numbers[j]]. Without a support, few directions occur."""

    steps: Array
    direction_numbers: Array
    directions: Array

    @classmethod
    def dense(cls, moves: Array) -> "Moves":
        """Each atom moves by its own row."""
        return cls(np.ones(len(moves)), np.arange(len(moves)), moves)

    @classmethod
    def joined(cls, parts: Sequence["Moves"]) -> "Moves":
        firsts = np.cumsum([0] + [len(part.directions) for part in parts[:-1]])
        return cls(
            np.concatenate([part.steps for part in parts]),
            np.concatenate([part.direction_numbers + first for part, first in zip(parts, firsts, strict=True)]),
            np.vstack([part.directions for part in parts]),
        )

    def take(self, atoms: Array | slice) -> "Moves":
        return Moves(self.steps[atoms], self.direction_numbers[atoms], self.directions)

    def scaled(self, factors: Array | float) -> "Moves":
        return replace(self, steps=self.steps * factors)

    def with_one_more(self, step: float, direction: Array) -> "Moves":
        return Moves(
            np.append(self.steps, step),
            np.append(self.direction_numbers, len(self.directions)),
            np.vstack([self.directions, direction]),
        )

    def vectors(self) -> Array:
        return self.steps[:, None] * self.directions[self.direction_numbers]

    def distances(self, transport: Transport) -> Array:
        lengths = transport.norm.value(self.directions)
        return np.abs(self.steps) * (lengths if len(lengths) == 1 else lengths[self.direction_numbers])


@dataclass(frozen=True, eq=False)
class TransportPlan:
    """Atom j takes mass[j] from sample origins[j] to point destinations[j] at costs[j], and then makes its move.

    Destinations differ from origins only between finitely many points, and moves occur only under a norm.
    `attained` is false if the plan stands for a limit, in which ever less mass goes ever farther.

    `slots` and `shares` belong to the loss, which notes there the cut that each atom takes: slots[t, j] names
    a piece of term t, and shares[:, j] a mixture of pieces.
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
            None if self.moves is None else self.moves.take(atoms),
            None if self.costs is None else self.costs[atoms],
            None if self.shares is None else self.shares[:, atoms],
            self.attained,
        )

    def with_copies_of(self, atoms: Array | int) -> "TransportPlan":
        """All atoms, and then these once more."""
        return self.take(np.append(np.arange(len(self.mass)), atoms))

    def repeated(self, times: int) -> "TransportPlan":
        """Whole copies of the plan, one after another."""
        return self.take(np.tile(np.arange(len(self.mass)), times))

    def with_ray(self, atom: int, slot: int, moment: Array) -> "TransportPlan":
        """Send a vanishing part of an atom far away, with all its share on one piece. Mass times move is `moment`."""
        plan = self.with_copies_of(atom)
        assert self.moves is not None and plan.shares is not None
        plan.mass[-1] *= VANISHING
        plan.mass[atom] -= plan.mass[-1]
        plan.shares[:, -1] = 0.0
        plan.shares[slot, -1] = 1.0
        return replace(plan, moves=self.moves.with_one_more(1 / plan.mass[-1], moment), attained=False)

    def points(self, samples: Matrix) -> Array:
        """Where each atom ends."""
        points = dense(samples[self.destinations], "For the points of a worst case, x")
        if self.moves is not None:
            points += self.moves.vectors()
        return points

    def sample_masses(self, n_samples: int) -> Array:
        """The mass that leaves each sample."""
        return np.bincount(self.origins, self.mass, n_samples)

    def shares_of_origins(self) -> Array:
        """Each atom's share of the mass that leaves its sample."""
        return self.mass / np.bincount(self.origins, self.mass)[self.origins]


def mixture(plans: Sequence[TransportPlan], shares: Array) -> TransportPlan:
    """All atoms of plans in one ball, each plan with this share of the mass."""
    moves = [plan.moves for plan in plans if plan.moves is not None]
    costs = [plan.costs for plan in plans if plan.costs is not None]
    mixed_pieces = [plan.shares for plan in plans if plan.shares is not None]
    return TransportPlan(
        np.concatenate([plan.origins for plan in plans]),
        np.concatenate([plan.destinations for plan in plans]),
        np.concatenate([share * plan.mass for plan, share in zip(plans, shares, strict=True)]),
        np.hstack([plan.slots for plan in plans]),
        Moves.joined(moves) if moves else None,
        np.concatenate(costs) if costs else None,
        np.hstack(mixed_pieces) if mixed_pieces else None,
        attained=all(plan.attained for plan in plans),
    )


def coupled(shares: Sequence[Array]) -> tuple[Array, Array, Array]:
    """Join the ways in which each term splits each sample into one split, with few atoms.

    shares[t][slot, i] sums to 1 over slots. Returns each atom's sample, share and slots.
    """
    if len(shares) == 1:
        samples, slots = np.nonzero(shares[0].T)
        return samples, shares[0][slots, samples], slots[None, :]
    # Each term divides [0, 1] among its slots. An atom is an interval between the boundaries of all terms.
    boundaries = [np.minimum(np.cumsum(share, axis=0)[:-1], 1) for share in shares]
    one_row = (1, shares[0].shape[1])
    edges = np.sort(np.concatenate([np.zeros(one_row), *boundaries, np.ones(one_row)]), axis=0)
    all_widths = np.diff(edges, axis=0)
    samples, intervals = np.nonzero(all_widths.T > _SHARE_ROUNDING)
    widths = all_widths[intervals, samples]
    middles = edges[intervals, samples] + widths / 2
    slots = np.array([(boundary[:, samples] < middles).sum(axis=0) for boundary in boundaries])
    return samples, widths, slots
