"""What the c-transforms of affine pieces have in common: each sample picks a piece of each term, and moves up it.

A piece's gain is its rise for each unit of distance. Under a linear cost, the lowest price is that at which the
steepest gain just pays. Going on along such a piece, a ray, then spends any budget that is left
(Zhang, Mao and Wang, Proposition 1).
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY, Transport
from dromodels.ambiguity.transport_plan import VANISHING, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransform
from dromodels.losses.piecewise import SampledPieces
from dromodels.losses.sampling import blocks

# Gains that differ by this much, relatively, are equally steep.
_GAIN_ROUNDING = 1e-12
# Rays leave this share of the budget unspent, so that rounding does not take them over it.
_BUDGET_ROUNDING = 1e-14
# A solver leaves interpolated rows this far from the kink, beside the size of the loss. They count as on it.
_KINK_ROUNDING = 1e-9
# Reweighting can have emptied every sample with a steepest piece. This much mass then returns.
_LEAST_MASS = 1e-100
# With more slots or fewer samples than these, NumPy's argmax is as fast as a loop over the slots.
_MANY_SLOTS = 100
_FEW_SAMPLES = 500


class PieceTransform(CTransform):
    """The choices are the slots of the pieces."""

    # The greatest gain of any piece that nothing stops.
    steepest_gain: float

    def __init__(self, sampled_loss: SampledPieces, transport: Transport) -> None:
        super().__init__(sampled_loss.ambiguity_set)
        self.sampled_loss = sampled_loss
        self.terms = sampled_loss.loss.terms
        self.transport = transport

    def piece_values(self, term: int, samples: slice) -> Array:
        """The piece in each slot of a term, at these samples."""
        active = self.ambiguity_set.active
        rows = samples if isinstance(active, slice) else active[samples]
        return self.sampled_loss.piece_values[term][:, rows]

    def blocks(self, term: int) -> Iterator[slice]:
        """Slices of the samples, short enough to work on all pieces of the term at once."""
        return blocks(len(self.ambiguity_set.rows), len(self.terms[term].offered))

    @abstractmethod
    def rays(self, term: int, samples: slice) -> tuple[Array, Array]:
        """At the lowest price: each slot's value after its best move, and its gain along its ray."""

    @abstractmethod
    def steps_on_ray(self, term: int, choices: Array, samples: Array, length: float) -> Array:
        """The steps of these samples with these choices, if the one in `term` also goes `length` along its ray."""

    def is_on_piece(self, shortfalls: Array) -> Array:
        """Whether each sample's term equals a piece that lies this far below its highest."""
        return shortfalls <= _KINK_ROUNDING * self.sampled_loss.size

    def plan_at_lowest_price(self, atoms: Atoms, unspent: float) -> TransportPlan:
        by_term = ((term, *self._steepest_pieces(term)) for term in range(len(self.terms)))
        term, slots, shortfalls = min(by_term, key=lambda each: each[2].min())
        premium = self.lowest_price * unspent
        ray = start_ray(atoms, self.is_on_piece(shortfalls), shortfalls, max(self.sampled_loss.size, premium))
        length = ray.length(premium / self.steepest_gain)
        atoms = ray.atoms
        travellers = ray.travellers
        samples = atoms.samples[travellers]
        atoms.choices[term, travellers] = slots[samples]
        atoms.steps[:, travellers] = self.steps_on_ray(term, atoms.choices[:, travellers], samples, length)
        return replace(self.plan(atoms), attained=ray.is_attained)

    def _steepest_pieces(self, term: int) -> tuple[Array, Array]:
        """For each sample, the slot of a term's highest piece among the steepest, and how far it is below the top."""
        n_samples = len(self.ambiguity_set.rows)
        slots = np.empty(n_samples, np.intp)
        shortfalls = np.empty(n_samples)
        for block in self.blocks(term):
            values, gains = self.rays(term, block)
            is_steepest = gains >= self.steepest_gain * (1 - _GAIN_ROUNDING)
            highest, slots[block] = best_slots(values, np.where(is_steepest, 0.0, -np.inf))
            shortfalls[block] = values.max(axis=0) - highest
        return slots, shortfalls


class Ray(NamedTuple):
    """Among the `atoms`, the `travellers` are to go along a steepest piece."""

    atoms: Atoms
    travellers: Array
    is_attained: bool

    def length(self, travel: float) -> float:
        """How far they go, if mass times distance is `travel`."""
        return travel * (1 - _BUDGET_ROUNDING) / self.atoms.mass[self.travellers].sum()


def start_ray(atoms: Atoms, is_on_piece: Array, shortfalls: Array, size: float) -> Ray:
    """At each sample, the steepest piece lies `shortfalls` below the loss. `size` is that of the worst case."""
    atoms = atoms._replace(mass=np.maximum(atoms.mass, _LEAST_MASS))
    if is_on_piece.any():
        return Ray(atoms, np.flatnonzero(is_on_piece), is_attained=True)
    # Mass that changes to the steepest piece loses its shortfall, so only a vanishing mass does.
    sample = int(shortfalls.argmin())
    harmless = size / max(shortfalls[sample], TINY)
    atoms = _split(atoms, sample, VANISHING * min(atoms.mass[sample], harmless))
    return Ray(atoms, np.array([sample + 1]), is_attained=False)


def _split(atoms: Atoms, atom: int, mass: float) -> Atoms:
    """The atoms with this mass of one of them made an atom of its own, which comes next."""
    order = np.insert(np.arange(len(atoms.mass)), atom + 1, atom)
    masses = atoms.mass[order]
    masses[atom] -= mass
    masses[atom + 1] = mass
    return Atoms(atoms.samples[order], masses, atoms.choices[:, order], atoms.steps[:, order])


def empty_slots(n_slots: int, n_samples: int) -> Array:
    """An array for each sample's slot, of the smallest type that holds it."""
    return np.empty(n_samples, np.min_scalar_type(-n_slots))


def best_slots(values: Array, additions: Array) -> tuple[Array, Array]:
    """The maximum of values + additions over slots, and where it is."""
    n_slots, n_samples = values.shape
    if n_slots > _MANY_SLOTS or n_samples < _FEW_SAMPLES:
        totals = values + additions
        return totals.max(axis=0), totals.argmax(axis=0)
    best = values[0] + additions[0]
    slots = np.zeros(n_samples, np.int8)
    total = np.empty_like(best)
    for slot in range(1, n_slots):
        np.add(values[slot], additions[slot], out=total)
        # Slots rise, so the last that was better is the best. Arithmetic is several times faster than a mask.
        slot_if_better = (total > best).view(np.int8) * np.int8(slot)
        np.maximum(slots, slot_if_better, out=slots)
        np.maximum(best, total, out=best)
    return best, slots
