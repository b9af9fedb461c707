"""A squared loss, as its means under a few distributions in the ball.

Under one distribution the mean of a square is a convex quadratic in the decision. Its size does not depend on the
samples'. Each round adds the worst case at the master's solution.

Where all best moves lie on one line, a cut keeps only their lengths. The line turns with the decision, so a move of
length t adds t ‖a‖_* to the score, and the master knows the norm exactly.
"""

from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.convex.cones import POWER, SECOND_ORDER
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.pieces import Pieces
from dromodels.losses.square import Square, multiple_of
from dromodels.losses.square_moments import root_mean_square_rows
from dromodels.losses.squared import SampledSquared, SquaredLoss
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.structured.attack import worst_plan

# Cuts converge in about ten rounds where the loss is smooth. Beyond this many, the explicit dual is the better way.
_MOST_CUTS = 150


class _Moments(NamedTuple):
    """Of one term under one distribution, in the score's arguments y: its slopes, its gain ‖a‖_*, and its intercept.

    The square's mean is ‖factor @ y‖². The affine part's is `means` times its slopes and intercept, plus `travel`
    times the gain.
    """

    factor: Array
    means: Array
    travel: float


class SquareCuts(Relaxation):
    def __init__(self, term: RiskTerm, n_user_columns: int, deadline: Deadline) -> None:
        super().__init__(term, n_user_columns)
        self.deadline = deadline
        assert isinstance(term.numbered_loss, SquaredLoss)
        self.squares = term.numbered_loss.squares
        self.multiples = [self._multiple(square) for square in self.squares]
        ambiguity_set = term.ambiguity_set
        rows = np.flatnonzero(ambiguity_set.point_weights)
        as_observed = TransportPlan(rows, rows, ambiguity_set.point_weights[rows], np.zeros((1, len(rows)), np.intp))
        self.cuts = [self._cut(as_observed, np.zeros((len(self.squares), len(rows))))]

    def _multiple(self, square: Square) -> float | None:
        """The k for which the affine part's slope is k times the score's at every decision, if moves lie on a line."""
        ambiguity_set = self.term.ambiguity_set
        can_move = ambiguity_set.units > 0
        if ambiguity_set.support is not None or not can_move[square.score.columns].any():
            return None
        entries = self.term.entries
        numbers = square.slopes(len(can_move)).astype(np.intp)[:, can_move]
        combinations = entries.matrix(self.n_user_columns)[entries.combination_of[numbers.ravel()]]
        linear_parts = combinations[:, np.unique(combinations.indices)].toarray()
        score_slope, affine_slope = np.column_stack([linear_parts, entries.constants[numbers.ravel()]]).reshape(2, -1)
        return multiple_of(affine_slope, score_slope)

    def _cut(self, plan: TransportPlan, distances: Array) -> list[_Moments]:
        """`distances` are those along each term's line, forwards or backwards."""
        samples = self.term.ambiguity_set.samples
        moved = plan.points(samples)
        cut = []
        for square, multiple, along in zip(self.squares, self.multiples, distances, strict=True):
            points = moved if multiple is None else samples[plan.destinations]
            arguments = np.column_stack([points[:, square.score.columns], along])
            factor = root_mean_square_rows(arguments, plan.mass)
            means = np.append(plan.mass @ points[:, square.affine.columns], 1.0)
            cut.append(_Moments(factor, means, (multiple or 0.0) * (plan.mass @ along)))
        return cut

    def state(self, statement: Statement) -> None:
        entries = self.term.stated_entries(statement)
        gains = [self._state_gain(statement, entries, number) for number in range(len(self.squares))]
        for count, cut in enumerate(self.cuts):
            total = Forms.of(0.0)
            for number, (square, gain, moments) in enumerate(zip(self.squares, gains, cut, strict=True)):
                total += entries.take(_numbers(square.affine)).mean(moments.means) + gain * moments.travel
                if square.has_score:
                    scores = _products(np.delete(moments.factor, -2, axis=1), entries.take(_numbers(square.score)))
                    scores += gain.take(np.zeros(len(scores), np.intp)) * moments.factor[:, -2]
                    total += _state_sum_of_squares(statement, f"square {number} in cut {count}", scores)
            statement.at_most(f"cut {count}", total, self.bound)

    def _state_gain(self, statement: Statement, entries: Forms, number: int) -> Forms:
        stage = self.term.ambiguity_set.transport_stage
        if self.multiples[number] is None or not isinstance(stage, NormTransport):
            return Forms.of(0.0)
        score = self.squares[number].score
        norm = stage.transport.norm.on(score.columns)
        slopes = entries.take(score.directions[0, norm.units > 0]) * norm.units[norm.units > 0]
        gain = statement.variables(f"gain {number}")
        statement.norms_at_most(f"slope {number}", slopes, gain, norm.dual_order)
        return gain

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        ambiguity_set = self.term.ambiguity_set
        sampled_loss = self.term.loss_at(x).on(ambiguity_set)
        assert isinstance(sampled_loss, SampledSquared)
        plan = worst_plan(sampled_loss, self.deadline)
        losses = sampled_loss.losses_at(plan)
        self.last_worst_case = worst = float(plan.mass @ losses)
        gains = np.zeros(len(self.squares))
        if ambiguity_set.transport is not None:
            gains = ambiguity_set.transport.norm.dual(sampled_loss.slopes[:, 0])
        # The solver's tolerance can leave a cut slightly violated, so only the gain over the known ones counts.
        known = max(_mean_under(cut, sampled_loss.loss, gains) for cut in self.cuts)
        size = (
            float(plan.mass @ np.abs(losses - worst)) + worst - float(ambiguity_set.point_weights @ sampled_loss.losses)
        )
        if not worst - max(known, x[self.term.bound]) > tolerance * size or len(self.cuts) > _MOST_CUTS:
            return None
        changes = sampled_loss.scores_at(plan) - sampled_loss.values[:, 0, plan.destinations]
        is_on_line = np.array([multiple is not None for multiple in self.multiples]) & (gains > 0)
        self.cuts.append(self._cut(plan, changes / np.where(is_on_line, gains, np.inf)[:, None]))
        return self.changed()


def _numbers(piece: Pieces) -> Array:
    """Its slopes and then its intercept."""
    return np.append(piece.directions[0], piece.constants)


def _mean_under(cut: list[_Moments], loss: SquaredLoss, gains: Array) -> float:
    total = 0.0
    for square, gain, moments in zip(loss.squares, gains, cut, strict=True):
        scores = moments.factor @ np.insert(_numbers(square.score), -1, gain)
        total += scores @ scores + moments.means @ _numbers(square.affine) + moments.travel * gain
    return float(total)


def _products(matrix: Array, forms: Forms) -> Forms:
    return (forms.take(np.tile(np.arange(len(forms)), len(matrix))) * matrix.ravel()).sums(len(matrix))


def _state_sum_of_squares(statement: Statement, name: str, forms: Forms) -> Forms:
    root = statement.variables(f"root of {name}")
    value = statement.variables(name)
    statement.add_cones(SECOND_ORDER, 0.0, 1, [root, forms])
    statement.add_cones(POWER, 0.5, 1, [value, Forms.of(1.0), root])
    return value
