"""The c-transform of a sum of maxima that each have two pieces in a coordinate of their own, as a newsvendor's do.

It is exact without a support, if the cost is any power of any norm. The pieces are never multiplied out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransform, CTransformValue
from dromodels.losses.piece_transform import start_ray
from dromodels.losses.pieces import Pieces
from dromodels.losses.piecewise import SampledPieces
from dromodels.losses.side_choice import best_sides


def has_sides(terms: Sequence[Pieces], ambiguity_set: AmbiguitySet) -> bool:
    """Whether `AlongSides` takes these terms and this cost."""
    transport = ambiguity_set.transport
    if transport is None or transport.order is None or transport.splits_by_coordinate:
        return False
    if any(term.offered.shape != (2, 1) for term in terms):
        return False
    columns = [term.trimmed().columns for term in terms]
    return all(len(each) == 1 for each in columns) and len(np.unique(columns)) == len(terms)


class AlongSides(CTransform):
    """The choices are each term's slot, and the step is the length of the one move.

    `slopes` are by slot and term, `piece_values` by slot, sample and term, and `columns` are the terms' coordinates.
    """

    def __init__(self, ambiguity_set: AmbiguitySet, slopes: Array, piece_values: Array, columns: Array) -> None:
        super().__init__(ambiguity_set)
        assert ambiguity_set.transport is not None
        self.transport = ambiguity_set.transport
        self.norm = self.transport.norm.on(columns)
        self.slopes = slopes
        self.columns = columns
        self.gentle, self.steep = np.sort(np.abs(slopes), axis=0) * self.norm.units
        self.steep_slots = np.abs(slopes[1]) >= np.abs(slopes[0])
        self.regrets = (piece_values[0] - piece_values[1]) * np.where(self.steep_slots, 1.0, -1.0)
        self.losses = np.maximum(*piece_values) @ np.ones(len(columns))
        self.steepest_gain = float(self.norm.dual(np.abs(slopes).max(axis=0)))
        self.lowest_price = self.transport.lowest_price(self.steepest_gain)

    @classmethod
    def of(cls, sampled_loss: SampledPieces) -> "AlongSides":
        ambiguity_set = sampled_loss.ambiguity_set
        terms = [term.trimmed() for term in sampled_loss.loss.terms]
        slopes = np.hstack([term.slopes_on(term.columns)[term.offered[:, 0]] for term in terms])
        piece_values = np.stack(sampled_loss.piece_values, axis=-1)[:, ambiguity_set.active]
        return cls(ambiguity_set, slopes, piece_values, np.concatenate([term.columns for term in terms]))

    def at(self, price: float) -> CTransformValue:
        transport = self.transport
        if not np.isfinite(transport.conjugate(np.array(self.steepest_gain), price)):
            endless = np.full(len(self.losses), np.inf)
            return CTransformValue(price, endless, endless, self._slots(self.regrets <= 0))
        sides = best_sides(transport, self.gentle, self.steep, self.regrets, price)
        is_changed = sides.is_steep != (self.regrets <= 0)
        regretted = np.einsum("ij,ij->i", is_changed, np.abs(self.regrets))
        values = self.losses - regretted + transport.conjugate(sides.gains, price) + sides.margin_of_error
        costs = transport.cost(transport.step(sides.gains, price))
        return CTransformValue(price, values, costs, self._slots(sides.is_steep))

    def _slots(self, is_steep: Array) -> list[Array]:
        return list((is_steep == self.steep_slots).T)

    def _slopes_in(self, slots: Array) -> Array:
        """A row for each column of slots."""
        return np.where(slots.T, self.slopes[1], self.slopes[0])

    def typical_price(self) -> float:
        return self.steepest_gain / self.transport.marginal_cost(self.ambiguity_set.budget)

    def steps(self, value: CTransformValue) -> Array:
        gains = self.norm.dual(self._slopes_in(np.array(value.choices)))
        return self.transport.step(gains, value.price)[None, :]

    def plan(self, atoms: Atoms) -> TransportPlan:
        rows = self.ambiguity_set.rows[atoms.samples]
        directions = np.zeros((len(rows), self.ambiguity_set.samples.shape[1]))
        directions[:, self.columns] = self.norm.steepest(self._slopes_in(atoms.choices))
        moves = Moves(atoms.steps[0], np.arange(len(rows)), directions)
        return TransportPlan(rows, rows, atoms.mass, atoms.choices, moves)

    def plan_at_lowest_price(self, atoms: Atoms, unspent: float) -> TransportPlan:
        is_steeper = self.steep > self.gentle
        shortfalls = np.maximum(self.regrets, 0) @ is_steeper
        premium = self.lowest_price * unspent
        ray = start_ray(atoms, shortfalls == 0, shortfalls, max(atoms.mass @ np.abs(self.losses), premium))
        ray.atoms.choices[np.ix_(is_steeper, ray.travellers)] = self.steep_slots[is_steeper, None]
        ray.atoms.steps[:, ray.travellers] = ray.length(premium / self.steepest_gain)
        return replace(self.plan(ray.atoms), attained=ray.is_attained)
