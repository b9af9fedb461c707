"""One term score² + affine of a squared loss in a master. Its mean under a distribution needs only two moments.

Where all best moves lie on one line, only their lengths count. The line turns with the decision, so a move of length t
adds t ‖a‖_* to the score, and the master knows that norm, the gain, exactly.
"""

from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.convex.cones import POWER, SECOND_ORDER
from dromodels.inputs import Array
from dromodels.losses.pieces import Pieces
from dromodels.losses.square import Square, multiple_of
from dromodels.losses.square_moments import root_mean_square_rows
from dromodels.losses.squared import SquaredLoss
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement


class Moments(NamedTuple):
    """Of one term under one distribution, in the score's arguments y: its slopes, its gain, and its intercept.

    The square's mean is ‖factor @ y‖². The affine part's is `means` times its slopes and intercept, plus `travel`
    times the gain.
    """

    factor: Array
    means: Array
    travel: float

    def root_mean_square(self, square: Square, gain: float) -> float:
        return float(np.linalg.norm(self.factor @ np.insert(numbers_of(square.score), -1, gain)))

    def mean_of(self, square: Square, gain: float) -> float:
        affine_mean = self.means @ numbers_of(square.affine) + self.travel * gain
        return float(self.root_mean_square(square, gain) ** 2 + affine_mean)


class StatedSquare:
    """If its moves lie on a line, the affine part's slope is `multiple` times the score's at every decision."""

    def __init__(self, term: RiskTerm, square: Square, n_user_columns: int) -> None:
        self.term = term
        self.square = square
        self.multiple = self._multiple(n_user_columns)

    @classmethod
    def of(cls, term: RiskTerm, n_user_columns: int) -> list["StatedSquare"]:
        assert isinstance(term.numbered_loss, SquaredLoss)
        return [cls(term, square, n_user_columns) for square in term.numbered_loss.squares]

    @property
    def is_on_line(self) -> bool:
        return self.multiple is not None

    @property
    def can_move(self) -> bool:
        units = self.term.ambiguity_set.units
        return bool(units[self.square.score.columns].any() or units[self.square.affine.columns].any())

    def _multiple(self, n_user_columns: int) -> float | None:
        ambiguity_set = self.term.ambiguity_set
        can_move = ambiguity_set.units > 0
        if ambiguity_set.support is not None or not can_move[self.square.score.columns].any():
            return None
        entries = self.term.entries
        numbers = self.square.slopes(len(can_move)).astype(np.intp)[:, can_move]
        combinations = entries.matrix(n_user_columns)[entries.combination_of[numbers.ravel()]]
        linear_parts = combinations[:, np.unique(combinations.indices)].toarray()
        score_slope, affine_slope = np.column_stack([linear_parts, entries.constants[numbers.ravel()]]).reshape(2, -1)
        return multiple_of(affine_slope, score_slope)

    def as_observed(self) -> Moments:
        ambiguity_set = self.term.ambiguity_set
        rows = np.flatnonzero(ambiguity_set.point_weights)
        return self._moments(ambiguity_set.samples[rows], ambiguity_set.point_weights[rows], np.zeros(len(rows)))

    def under(self, plan: TransportPlan, changes: Array, gain: float) -> Moments:
        """The plan's moves make these `changes` in the score, at a decision with this gain."""
        samples = self.term.ambiguity_set.samples
        if not self.is_on_line:
            return self._moments(plan.points(samples), plan.mass, np.zeros(len(changes)))
        return self._moments(samples[plan.destinations], plan.mass, changes / (gain or np.inf))

    def _moments(self, points: Array, mass: Array, distances: Array) -> Moments:
        """`distances` are those along the line, forwards or backwards."""
        factor = root_mean_square_rows(np.column_stack([points[:, self.square.score.columns], distances]), mass)
        means = np.append((mass @ points)[self.square.affine.columns], 1.0)
        return Moments(factor, means, (self.multiple or 0.0) * (mass @ distances))

    def state_gain(self, statement: Statement, name: str, entries: Forms) -> Forms:
        stage = self.term.ambiguity_set.transport_stage
        if not self.is_on_line or not isinstance(stage, NormTransport):
            return Forms.of(0.0)
        score = self.square.score
        norm = stage.transport.norm.on(score.columns)
        slopes = entries.take(score.directions[0, norm.units > 0]) * norm.units[norm.units > 0]
        gain = statement.variables(f"gain of {name}")
        statement.norms_at_most(f"slope of {name}", slopes, gain, norm.dual_order)
        return gain

    def affine_mean(self, entries: Forms, moments: Moments, gain: Forms) -> Forms:
        return entries.take(numbers_of(self.square.affine)).mean(moments.means) + gain * moments.travel

    def scores(self, entries: Forms, moments: Moments, gain: Forms) -> Forms:
        """Their squares sum to the square's mean. The last is the mean score."""
        scores = _products(np.delete(moments.factor, -2, axis=1), entries.take(numbers_of(self.square.score)))
        return scores + gain.take(np.zeros(len(scores), np.intp)) * moments.factor[:, -2]


def numbers_of(piece: Pieces) -> Array:
    """Its slopes and then its intercept."""
    return np.append(piece.directions[0], piece.constants)


def _products(matrix: Array, forms: Forms) -> Forms:
    return (forms.take(np.tile(np.arange(len(forms)), len(matrix))) * matrix.ravel()).sums(len(matrix))


def state_sum_of_squares(statement: Statement, name: str, forms: Forms, divisor: Forms | float = 1.0) -> Forms:
    """A column that is at least ‖forms‖² / divisor."""
    root = statement.variables(f"root of {name}")
    value = statement.variables(name)
    statement.add_cones(SECOND_ORDER, 0.0, 1, [root, forms])
    statement.add_cones(POWER, 0.5, 1, [value, Forms.of(divisor), root], mixes_units=True)
    return value


def state_balanced_squares(statement: Statement, name: str, forms: Forms, length: float) -> Forms:
    """At least ‖forms‖². Where ‖forms‖ is about `length`, all arguments of the cone are, which solvers need."""
    value = statement.variables(name)
    statement.add_cones(SECOND_ORDER, 0.0, 1, [value + length, value - length, 2 * forms])
    return length * value
