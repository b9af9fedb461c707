"""Cutting planes for the reweighting, where it gives so many samples different weights that no groups would do.

Any probabilities q, with a piece for each sample, give the cut  λ (r − D_f(q)) + Σᵢ qᵢ pieceᵢ(zᵢ).  It is one row,
whatever the number of samples. Kelley's method would cut at the master's solution, which leaps from corner to corner.
Cutting between that and the last point (Neame's smoothing) takes a fraction of the rounds.

Within a box, each sample's piece also has its best move, so the cuts serve as well where the moves are what differs.
"""

from collections.abc import Callable

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.inputs import Array
from dromodels.losses.c_transform import AlongArcs
from dromodels.losses.scenario import ListedLoss
from dromodels.results.solution import ROUNDING
from dromodels.solvers.blocks.box_moves import BoxMoves
from dromodels.solvers.blocks.forms import Forms, Terms
from dromodels.solvers.blocks.relaxation import DualRelaxation, Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.stated_pieces import StatedPieces
from dromodels.solvers.blocks.statement import Statement

# The shares of the way to the master's solution at which a cut is sought, until one cuts that solution off.
_STEPS = (0.2, 0.5, 1.0)
# A cut has an entry for each piece and coordinate. Beyond this many, cuts are no smaller than groups.
_MOST_ENTRIES = 2000


class ReweightingCuts(DualRelaxation):
    """The first cut is made at the user's columns in `start`, and at this price.

    `fallback` makes the relaxation that takes over if a solver fails on the cuts.
    """

    def __init__(
        self,
        term: RiskTerm,
        n_user_columns: int,
        start: Array,
        price: float,
        fallback: Callable[[], Relaxation] | None = None,
    ) -> None:
        super().__init__(term, n_user_columns)
        self.fallback = fallback
        # The moves at the last cut, of each maximum that a box confines.
        self.moves: dict[StatedPieces, BoxMoves] = {}
        self.maxima = [] if isinstance(term.numbered_loss, ListedLoss) else StatedPieces.of(term)
        self.start = start[:n_user_columns]
        self.start_price = price
        # The point of the last cut. Each cut has the same columns, with its own coefficients and constant.
        self.centre = np.zeros(0)
        self.last_point = np.zeros(0)
        self.columns = np.zeros((1, 0), np.intp)
        self.coefficients: list[Array] = []
        self.constants: list[float] = []

    @classmethod
    def in_place_of(cls, dual: DualRelaxation, x: Array) -> "ReweightingCuts | None":
        """Cuts that start from that relaxation's solution x, if its block is reweighted and suits them."""
        if not (dual.term.ambiguity_set.reweighting_stage.draws_on_budget and cls.takes(dual.term)):
            return None
        return cls(dual.term, dual.n_user_columns, x, float(dual.price.at(x)[0]))

    @staticmethod
    def takes(term: RiskTerm) -> bool:
        if isinstance(term.numbered_loss, ListedLoss):
            return True
        return ReweightingCuts.are_short(term) and not any(pieces.has_own_slacks for pieces in StatedPieces.of(term))

    @staticmethod
    def are_short(term: RiskTerm) -> bool:
        return sum(pieces.slopes.size + len(pieces) for pieces in StatedPieces.of(term)) <= _MOST_ENTRIES

    def state(self, statement: Statement) -> None:
        self.entries = self.term.stated_entries(statement)
        price = self.state_price(statement)
        for pieces in self.maxima:
            if pieces.has_own_slacks:
                pieces.state_slope_sizes(statement, self.entries)
            # Within a box, a shared move serves only to keep the price so high that no move is endless.
            if not pieces.has_own_slacks or pieces.moves.transport.is_linear:
                pieces.state_moves(statement, self.entries, price, np.arange(len(pieces)))
        if not self.coefficients:
            self._start(statement)
        cuts = Forms([Terms(self.columns, np.array(self.coefficients))], np.array(self.constants))
        statement.at_most("cut", cuts, self.bound)

    def _start(self, statement: Statement) -> None:
        self.centre = np.append(self.start, np.zeros(statement.n_columns))
        if "price" in statement.column_families:
            self.centre[self.n_user_columns + statement.column_families["price"].first] = self.start_price
        self._keep(self._cut_at(self.centre)[0])

    def _keep(self, cut: Forms) -> None:
        """Terms that cancel, as a threshold's do at its best, must leave 0. No bound could be checked beside noise."""
        (columns,), (terms,) = cut.packed(1)
        distinct, positions = np.unique(columns, return_inverse=True)
        totals = np.bincount(positions, terms)
        is_noise = np.abs(totals) <= ROUNDING * np.bincount(positions, np.abs(terms))
        self.columns = distinct[None, :]
        self.coefficients.append(np.where(is_noise, 0.0, totals))
        self.constants.append(float(cut.constants[0]))

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        # The solver's tolerance can leave x where it was, in spite of the last cut.
        if np.array_equal(x, self.last_point):
            return None
        self.last_point = x
        for step in _STEPS:
            self.centre = self.centre + step * (x - self.centre)
            cut, size = self._cut_at(self.centre)
            if tolerance * size < cut.at(x)[0] - x[self.term.bound] < np.inf:
                self._keep(cut)
                return self.changed()
        return None

    def sturdier(self, x: Array) -> Relaxation | None:
        return None if self.fallback is None else self.fallback()

    def _cut_at(self, x: Array) -> tuple[Forms, float]:
        """The cut that touches the dual's value at x, and how much of that value a decision can change."""
        term = self.term
        ambiguity_set = term.ambiguity_set
        price = max(float(self.price.at(x)[0]), TINY)
        point_levels, choices = self._at_points(x, price)
        points = ambiguity_set.rows
        levels = point_levels[ambiguity_set.active]
        costs = None
        if isinstance(stage := ambiguity_set.transport_stage, FiniteTransport):
            moved = AlongArcs(ambiguity_set, point_levels, stage.arcs).at(price)
            points = stage.arcs.destinations[moved.choices[0]]
            levels = moved.values
            costs = moved.costs
        is_counted = np.ones(len(levels), bool) if term.threshold is None else levels > x[term.threshold]
        if term.threshold is not None:
            levels = np.maximum(levels, x[term.threshold])
        reweighting = ambiguity_set.reweighting_stage.best(levels, price)
        counted = np.flatnonzero(is_counted)
        mass = reweighting.mass[counted]
        spent = reweighting.cost + (0.0 if costs is None else float(mass @ costs[counted]))
        mean_level = self._total(points[counted], mass, choices) - spent * self.price
        if term.threshold is not None:
            mean_level += (1 - mass.sum()) * self.threshold
        return self.dual_objective(mean_level), term.steepness * self.changeable_size(levels, price)

    def _at_points(self, x: Array, price: float) -> tuple[Array, list[Array]]:
        """The level of every point, and the piece that it takes in each maximum."""
        term = self.term
        entry_values = term.entries.at(x)
        if isinstance(term.numbered_loss, ListedLoss):
            return entry_values[term.numbered_loss.values], []
        by_maximum = [self._at_samples(pieces, x, entry_values, price) for pieces in self.maxima]
        return sum((values for values, _ in by_maximum[1:]), by_maximum[0][0]), [choices for _, choices in by_maximum]

    def _at_samples(self, pieces: StatedPieces, x: Array, entry_values: Array, price: float) -> tuple[Array, Array]:
        samples = self.term.ambiguity_set.samples
        if not pieces.has_own_slacks:
            return pieces.at_samples(x, entry_values, samples)
        moves = self.moves[pieces] = BoxMoves(pieces, samples, entry_values, price)
        return moves.levels, moves.choices

    def _total(self, points: Array, mass: Array, choices: list[Array]) -> Forms:
        """Σ mass · level at these points, with each level's pieces held fixed."""
        samples = self.term.ambiguity_set.samples
        if isinstance(self.term.numbered_loss, ListedLoss):
            return self.entries.take(self.term.numbered_loss.values).mean(np.bincount(points, mass, len(samples)))
        is_every_sample = len(points) == len(samples) and self.term.ambiguity_set.arcs is None
        locations = samples if is_every_sample else samples[points]
        total = Forms.of(0.0)
        for pieces, chosen in zip(self.maxima, choices, strict=True):
            each = np.arange(len(pieces))
            mass_by_piece = mass * (chosen[points] == each[:, None])
            piece_mass = mass_by_piece.sum(axis=1)
            means = mass_by_piece @ locations / np.maximum(piece_mass, TINY)[:, None]
            if pieces.has_own_slacks:
                total += pieces.unmoved(self.entries, each, means).mean(piece_mass)
                total += self._from_moves(self.moves[pieces], points, mass_by_piece)
            else:
                slacks = pieces.moves.slacks_at(means)
                total += pieces.at_points(self.entries, each, means, each, slacks).mean(piece_mass)
        return total

    def _from_moves(self, moves: BoxMoves, points: Array, mass_by_piece: Array) -> Forms:
        """What those moves within a box add that pay."""
        mass = np.zeros(moves.net_gains.shape)
        mass[:, points] = mass_by_piece
        tangents = moves.summed(np.where(moves.net_gains > 0, mass, 0.0))
        return moves.pieces.net_gains(self.entries, self.price, np.arange(len(tangents)), tangents).sums(1)
