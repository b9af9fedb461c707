"""The c-transform sᵢ = sup over z of L(z) − λ c(zᵢ, z), and the moves that attain it.

Arrays have one entry for each sample of positive weight, and samples are numbered among those.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.costs import Arcs
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array

# Averaging two moves up a curved loss loses a part of their gain: about the square of this relative difference.
_SAME_MOVE = 1e-5


@dataclass(frozen=True, eq=False)
class CTransformValue:
    """The c-transform at one price: each sample's sᵢ, and the cost of its best move, if it can move.

    `choices` tell best moves of different kinds apart, such as by the piece of each term that a move follows.
    """

    price: float
    values: Array
    costs: Array | None = None
    choices: Sequence[Array] = ()


class Atoms(NamedTuple):
    """Atom j takes mass[j] from samples[j], and makes the move that choices[:, j] and steps[:, j] describe."""

    samples: Array
    mass: Array
    choices: Array
    steps: Array

    @classmethod
    def one_each(cls, mass: Array, value: CTransformValue, transform: "CTransform") -> "Atoms":
        """Each sample makes its best move."""
        choices = np.array(value.choices, dtype=np.intp).reshape(-1, len(mass))
        return cls(np.arange(len(mass)), mass, choices, transform.steps(value))


class CTransform(ABC):
    """The upper bound rests on `at` alone. The other methods propose a plan, which is checked."""

    # Below this price the c-transform is infinite.
    lowest_price = 0.0

    def __init__(self, ambiguity_set: AmbiguitySet) -> None:
        self.ambiguity_set = ambiguity_set

    @abstractmethod
    def at(self, price: float) -> CTransformValue:
        """The c-transform at this price λ, or values above it."""

    @abstractmethod
    def plan(self, atoms: Atoms) -> TransportPlan:
        """The atoms as a plan. Its cuts are not meant for a lower bound."""

    def steps(self, value: CTransformValue) -> Array:
        """Each sample's best move, as a column of numbers that can be averaged if the choices are the same."""
        return np.zeros((0, len(value.values)))

    def typical_price(self) -> float:
        """A price at which moving alone would spend about the budget, or 0 if none is known."""
        return 0.0

    def differ(self, one: CTransformValue, other: CTransformValue) -> Array:
        """The samples whose two moves cannot be averaged into one."""
        differs = np.zeros(len(one.values), bool)
        for first, second in zip(one.choices, other.choices, strict=True):
            differs |= first != second
        return differs

    def plan_at_lowest_price(self, atoms: Atoms, unspent: float) -> TransportPlan:
        """A plan that also spends the rest of the budget, on moves that gain `lowest_price` times their cost."""
        return self.plan(atoms)


class CurvedTransform(CTransform):
    """For a loss that is strictly convex along a move."""

    def differ(self, one: CTransformValue, other: CTransformValue) -> Array:
        first = self.steps(one)
        return np.abs(first - self.steps(other)).max(axis=0) > _SAME_MOVE * np.abs(first).max(axis=0)


class AtSamples(CTransform):
    """Nothing moves, so sᵢ is the loss at sample i."""

    def __init__(self, ambiguity_set: AmbiguitySet, losses: Array) -> None:
        super().__init__(ambiguity_set)
        self.losses = losses[ambiguity_set.active]

    def at(self, price: float) -> CTransformValue:
        return CTransformValue(price, self.losses)

    def plan(self, atoms: Atoms) -> TransportPlan:
        rows = self.ambiguity_set.rows[atoms.samples]
        return TransportPlan(rows, rows, atoms.mass, atoms.choices)


class AlongArcs(CTransform):
    """sᵢ is the maximum of Lⱼ − λ cᵢⱼ over the arcs from sample i. The choice is the best arc."""

    def __init__(self, ambiguity_set: AmbiguitySet, losses: Array, arcs: Arcs) -> None:
        super().__init__(ambiguity_set)
        self.arcs = arcs
        self.losses = losses[arcs.destinations]
        self.first_arcs = np.searchsorted(arcs.origins, ambiguity_set.rows)
        self.arc_counts = np.diff(self.first_arcs, append=len(self.losses))

    def at(self, price: float) -> CTransformValue:
        net_losses = self.losses - price * self.arcs.costs
        values = np.maximum.reduceat(net_losses, self.first_arcs)
        best_arcs = np.flatnonzero(net_losses == np.repeat(values, self.arc_counts))
        chosen = best_arcs[np.searchsorted(best_arcs, self.first_arcs)]
        return CTransformValue(price, values, self.arcs.costs[chosen], [chosen])

    def typical_price(self) -> float:
        paid = self.arcs.costs[self.arcs.costs > 0]
        return float(np.ptp(self.losses) / np.median(paid)) if len(paid) else 0.0

    def plan(self, atoms: Atoms) -> TransportPlan:
        arcs = self.arcs.where(atoms.choices[0])
        slots = np.zeros_like(atoms.choices)
        return TransportPlan(arcs.origins, arcs.destinations, atoms.mass, slots, costs=arcs.costs)
