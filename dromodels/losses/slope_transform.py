"""The c-transform of affine pieces under any norm: each piece moves a sample along its steepest direction.

With multipliers γ ≥ 0 for the support Cz ≤ d, the pieces become a·z + b + γ·(d − Cz). These lie above the loss
on the support, so the result is still an upper bound.
"""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransformValue
from dromodels.losses.loss import SupportPrices
from dromodels.losses.piece_transform import PieceTransform, best_slots, empty_slots
from dromodels.losses.pieces import Pieces
from dromodels.losses.piecewise import SampledPieces


class AlongSlopes(PieceTransform):
    """The steps are the distances that each term moves each sample."""

    def __init__(self, sampled_loss: SampledPieces, transport: Transport, support_prices: SupportPrices = ()) -> None:
        super().__init__(sampled_loss, transport)
        # For each term, ‖a − Cᵀγ‖_* by slot and sample, in one column if all samples share it.
        self.gains: list[Array] = []
        # For each term with multipliers, γ·(d − Cz) by slot and sample.
        self.priced_slacks: dict[int, Array] = {}
        for number, term in enumerate(self.terms):
            prices = support_prices[number] if support_prices else None
            if prices is None:
                self.gains.append(self._gains_without_support(term))
            else:
                gains, self.priced_slacks[number] = self._within_support(term, np.maximum(prices, 0))
                self.gains.append(gains)
        self.steepest_gain = max(float(gains.max()) for gains in self.gains)
        self.lowest_price = transport.lowest_price(self.steepest_gain)

    def _gains_without_support(self, term: Pieces) -> Array:
        score_gains = self.transport.norm.on(term.columns).dual(term.directions)
        piece_gains = np.abs(term.factors) * score_gains[term.score_of]
        return piece_gains[term.offered_at(self.ambiguity_set.active)]

    def _within_support(self, term: Pieces, prices: Array) -> tuple[Array, Array]:
        """‖a − Cᵀγ‖_* and γ·(d − Cz)."""
        matrix, slacks, columns = self._facets_for(term)
        slopes = term.slopes_on(columns)[term.offered_at(self.ambiguity_set.active)] - prices @ matrix
        return self.transport.norm.on(columns).dual(slopes), (prices * slacks).sum(axis=-1)

    def _facets_for(self, term: Pieces) -> tuple[Array, Array, Array]:
        """C, each sample's d − Cz, and the columns that C covers."""
        matrix, bound, columns = self.ambiguity_set.facets_for(term.columns)
        samples = self.ambiguity_set.samples[self.ambiguity_set.active]
        return matrix, np.maximum(bound - samples[:, columns] @ matrix.T, 0), columns

    def piece_values(self, term: int, samples: slice) -> Array:
        values = super().piece_values(term, samples)
        if term in self.priced_slacks:
            return values + self.priced_slacks[term][:, samples]
        return values

    def at(self, price: float) -> CTransformValue:
        n_samples = len(self.ambiguity_set.rows)
        values = np.zeros(n_samples)
        costs = np.zeros(n_samples)
        choices = []
        for term, gains in enumerate(self.gains):
            conjugates = self.transport.conjugate(gains, price)
            slots = empty_slots(len(gains), n_samples)
            for block in self.blocks(term):
                best, slots[block] = self.best_pieces(term, block, columns_of(conjugates, block))
                values[block] += best
            costs += _chosen(self.transport.cost(self.transport.step(gains, price)), slots)
            choices.append(slots)
        return CTransformValue(price, values, costs, choices)

    def best_pieces(self, term: int, samples: slice, conjugates: Array) -> tuple[Array, Array]:
        """A term's value after the best move, and the slot of the piece that the move follows."""
        return best_slots(self.piece_values(term, samples), conjugates)

    def typical_price(self) -> float:
        return self.steepest_gain / self.transport.marginal_cost(self.ambiguity_set.budget)

    def steps(self, value: CTransformValue) -> Array:
        by_term = zip(self.gains, value.choices, strict=True)
        return np.array([_chosen(self.transport.step(gains, value.price), slots) for gains, slots in by_term])

    def rays(self, term: int, samples: slice) -> tuple[Array, Array]:
        gains = columns_of(self.gains[term], samples)
        return self.piece_values(term, samples) + self.transport.delta * gains, gains

    def steps_on_ray(self, term: int, choices: Array, samples: Array, length: float) -> Array:
        steps = np.full((len(self.terms), 1), self.transport.delta)
        steps[term] += length
        return steps

    def plan(self, atoms: Atoms) -> TransportPlan:
        rows = self.ambiguity_set.rows[atoms.samples]
        n_columns = self.ambiguity_set.samples.shape[1]
        if len(self.terms) == 1:
            # The atoms share the few directions of the term's scores, which saves a row of memory each.
            term = self.terms[0]
            moves = self._moves(term, atoms.choices[0], atoms.steps[0], rows)
            directions = np.zeros((len(moves.directions), n_columns))
            directions[:, term.columns] = moves.directions
            return TransportPlan(rows, rows, atoms.mass, atoms.choices, replace(moves, directions=directions))
        vectors = np.zeros((len(rows), n_columns))
        for term, slots, steps in zip(self.terms, atoms.choices, atoms.steps, strict=True):
            vectors[:, term.columns] += self._moves(term, slots, steps, rows).vectors()
        return TransportPlan(rows, rows, atoms.mass, atoms.choices, Moves.dense(vectors))

    def _moves(self, term: Pieces, slots: Array, steps: Array, rows: Array) -> Moves:
        """The moves up the pieces in these slots, in the term's own columns."""
        pieces = term.piece_in(slots, rows)
        directions = self.transport.norm.on(term.columns).steepest(term.directions)
        return Moves(steps * np.sign(term.factors)[pieces], term.score_of[pieces], directions)


def columns_of(values: Array, samples: slice) -> Array:
    """The columns of these samples, or the one column that all samples share."""
    return values if values.shape[1] == 1 else values[:, samples]


def _chosen(values: Array, slots: Array) -> Array:
    """Each sample's entry in its own slot."""
    return values[:, 0].take(slots) if values.shape[1] == 1 else values[slots, np.arange(len(slots))]
