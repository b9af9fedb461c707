"""The pieces of one maximum with what moving adds to them, as `models/dual.py` and `models/dual_moves.py` have them."""

from typing import NamedTuple

import numpy as np

from dromodels.convex.norms import lengths
from dromodels.inputs import Array
from dromodels.losses.piece_transform import best_slots
from dromodels.losses.sampling import blocks
from dromodels.losses.term_moves import TermMoves
from dromodels.solvers.blocks.forms import Forms, Terms
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Epigraphs, Statement


class Gains(NamedTuple):
    """For each move: δ g + λ ψ*(g / λ), the columns of the facets' prices γ, and whether it can move at all."""

    conjugates: Forms
    facet_prices: Array
    is_moving: Array

    def facet_prices_at(self, x: Array) -> Array:
        return x[self.facet_prices] * self.is_moving[:, None]


class StatedPieces:
    """`slopes` and `intercepts` hold numbers of entries. A move is a piece with a gain g and prices γ of its own."""

    def __init__(self, name: str, moves: TermMoves) -> None:
        self.name = name
        self.moves = moves
        self.columns = moves.facets[2]
        self.slopes = np.zeros((len(moves.term.directions), len(self.columns)), np.intp)
        self.slopes[:, np.searchsorted(self.columns, moves.term.columns)] = moves.term.directions
        self.intercepts = moves.term.constants
        self.gains: Gains | None = None

    @classmethod
    def of(cls, term: RiskTerm) -> list["StatedPieces"]:
        maxima = term.numbered_loss.epigraph().terms
        return [cls(f"term {number}", TermMoves(each, term.ambiguity_set)) for number, each in enumerate(maxima)]

    def __len__(self) -> int:
        return len(self.intercepts)

    @property
    def has_own_slacks(self) -> bool:
        """Whether the support affects each sample in a way that a mean does not show."""
        return self.moves.n_facets > 0 and not self.moves.shares_support_prices

    def coordinates(self, points: Array) -> Array:
        return points if len(self.columns) == points.shape[1] else points[:, self.columns]

    def state_moves(self, statement: Statement, entries: Forms, price: Forms, pieces: Array) -> None:
        """State a move up each of these pieces."""
        is_moving = self.moves.is_moving[pieces]
        if is_moving.any():
            conjugates, facet_prices = self._state_gains(statement, entries, price, pieces[is_moving])
            # A piece that cannot move borrows another's move, times 0.
            borrowed = np.maximum(is_moving.cumsum() - 1, 0)
            self.gains = Gains(conjugates.take(borrowed) * is_moving, facet_prices[borrowed], is_moving)

    def _state_gains(self, statement: Statement, entries: Forms, price: Forms, pieces: Array) -> tuple[Forms, Array]:
        """g ≥ ‖a − Cᵀγ‖_*."""
        moves = self.moves
        transport = moves.transport
        count = len(pieces)
        slopes = entries.take(self.slopes[pieces][:, moves.is_movable].ravel()) * np.tile(moves.units, count)
        facet_prices = statement.columns(f"{self.name} facet price", count * moves.n_facets).reshape(count, -1)
        gains = statement.variables(f"{self.name} gain", count)
        if moves.n_facets:
            free_slopes = statement.variables(f"{self.name} slope", len(slopes), signed=True)
            statement.equal(f"{self.name} slope", free_slopes + self._held_back(facet_prices), slopes)
            slopes = free_slopes
        if any(part.coefficients.any() for part in slopes.parts):
            statement.norms_at_most(f"{self.name} norm", slopes, gains, transport.norm.dual_order)
        else:
            known = lengths(slopes.constants.reshape(count, -1), transport.norm.dual_order)
            statement.at_most(f"{self.name} norm", Forms.of(known), gains)
        penalised = transport.penalty.conjugate_epigraph(Epigraphs(statement, self.name, count), gains, price)
        return transport.delta * gains + transport.length * Forms.of(penalised), facet_prices

    def _held_back(self, facet_prices: Array) -> Forms:
        """Cᵀγ for each move and coordinate. Each coordinate lists only its own facets, which in a box are two."""
        normals = self.moves.normals.T
        width = np.count_nonzero(normals, axis=1).max()
        facets = np.argsort(normals == 0, axis=1, kind="stable")[:, :width]
        coefficients = np.tile(np.take_along_axis(normals, facets, axis=1), (len(facet_prices), 1))
        return Forms([Terms(facet_prices[:, facets].reshape(-1, width), coefficients)], np.zeros(len(coefficients)))

    def state_slope_sizes(self, statement: Statement, entries: Forms) -> None:
        """State |a|, which `net_gains` needs."""
        slopes = entries.take(self.slopes.ravel())
        sizes = statement.columns(f"{self.name} slope size", len(slopes))
        statement.norms_at_most(f"{self.name} slope size", slopes, Forms.of_columns(sizes), 1)
        self._size_columns = sizes.reshape(self.slopes.shape)

    def net_gains(self, entries: Forms, price: Forms, pieces: Array, tangents: Array) -> Forms:
        """What moving adds to each of these pieces, given its row of coefficients for a, |a| and λ."""
        of_slopes, of_sizes = np.split(tangents[:, :-1], 2, axis=1)
        slopes = entries.take(self.slopes[pieces].ravel())
        rises = slopes * of_slopes.ravel() + Forms.of_columns(self._size_columns[pieces]) * of_sizes.ravel()
        return rises.sums(len(pieces)) + price * tangents[:, -1]

    def unmoved(self, entries: Forms, pieces: Array, points: Array) -> Forms:
        """a·z + b, for each piece with its point z."""
        slopes = entries.take(self.slopes[pieces].ravel())
        return (slopes * self.coordinates(points).ravel()).sums(len(pieces)) + entries.take(self.intercepts[pieces])

    def at_points(self, entries: Forms, pieces: Array, points: Array, moves: Array, slacks: Array) -> Forms:
        """a·z + b + γ·slack + δ g + λ ψ*(g / λ), for each piece with its point z, its move and its slacks."""
        values = self.unmoved(entries, pieces, points)
        if self.gains is None:
            return values
        priced_slacks = Terms(self.gains.facet_prices[moves], slacks * self.gains.is_moving[moves, None])
        return values + self.gains.conjugates.take(moves) + Forms([priced_slacks], np.zeros(len(pieces)))

    def at_samples(self, x: Array, entry_values: Array, samples: Array) -> tuple[Array, Array]:
        """Each sample's c-transform at the multipliers in x, and the piece that it takes. Each piece has one move."""
        slopes = entry_values[self.slopes]
        intercepts = entry_values[self.intercepts]
        if self.gains is not None:
            normals, limits, _ = self.moves.facets
            facet_prices = self.gains.facet_prices_at(x)
            slopes = slopes - facet_prices @ normals
            intercepts = intercepts + self.gains.conjugates.at(x) + facet_prices @ limits
        values = np.empty(len(samples))
        choices = np.empty(len(samples), np.intp)
        for block in blocks(len(samples), len(self)):
            values[block], choices[block] = best_slots(slopes @ self.coordinates(samples[block]).T, intercepts[:, None])
        return values, choices
