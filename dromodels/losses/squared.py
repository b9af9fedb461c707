"""Squared loss: a sum of terms score² + affine. Its scores are each term's score and then its affine part.

An atom's cut is the tangent 2u · score − u² + affine. The plan's shares give each term's u, or else it touches.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.convex.penalties import PowerPenalty
from dromodels.inputs import Array
from dromodels.losses.c_transform import CTransform
from dromodels.losses.epigraph import Epigraph
from dromodels.losses.growth import is_subquadratic
from dromodels.losses.linear_moves import LinearMoves
from dromodels.losses.loss import AttackEffort, Loss, SampledLoss
from dromodels.losses.max_affine import MaxAffineLoss, arrange
from dromodels.losses.pieces import Pieces
from dromodels.losses.sampling import representatives
from dromodels.losses.square import Square, as_squares, multiple_of
from dromodels.losses.square_in_box import is_sum_of_squares
from dromodels.losses.square_legs import has_plain_legs
from dromodels.losses.square_moves import AlongScore, AlongTangents, AlongTwoPaths, SquareMoves
from dromodels.losses.square_tangents import Tangents
from dromodels.losses.square_transform import SquaresTransform
from dromodels.sparsity import dense

# Within a box each price takes about a hundred passes over the samples, unless formulas give the best moves. Up to this
# many numbers, that is quick.
_MOST_CELLS_IN_BOX = 20_000
# With a score's two paths at hand, a solve takes about 600 bytes for each number.
_MOST_CELLS_ON_PATHS = 2_000_000
# An exact fit leaves this share of its terms in each score, with a solver that works to nine digits.
_EXACT_FIT = 1e-6
# A square is convex, so full steps succeed, and few are needed.
_EFFORT = AttackEffort(n_starts=3, n_rounds=10, n_steps=3)


def sum_of(parts: Sequence[Pieces], are_squared: Sequence[bool], ambiguity_set: AmbiguitySet) -> Loss:
    """The sum of a user's parts in standard form. Each is a maximum, or else one piece that is squared."""
    if not any(are_squared):
        return arrange(parts, ambiguity_set)
    scores = [part for part, is_squared in zip(parts, are_squared, strict=True) if is_squared]
    others = [part for part, is_squared in zip(parts, are_squared, strict=True) if not is_squared]
    return SquaredLoss(tuple(as_squares(scores, others, ambiguity_set)))


def has_conic_cost(transport: Transport) -> bool:
    """Whether a square's best move has a conic form: under a hard cost, or a pure power of at least 2."""
    penalty = transport.penalty
    return transport.is_hard or (type(penalty) is PowerPenalty and penalty.power >= 2 and not penalty.slope)


@dataclass(frozen=True, eq=False)
class SquaredEpigraph(Epigraph):
    """The terms are each square's two sides, or its affine part if it has no score."""

    squares: tuple[Square, ...] = ()

    def square_of(self, term: Pieces) -> Square | None:
        square = self.squares[self.terms.index(term)]
        return square if square.has_score else None


@dataclass(frozen=True, eq=False)
class SquaredLoss(Loss):
    """Each term has a c-transform of its own, so several terms must come from `sum_of`."""

    squares: tuple[Square, ...]

    def on(self, ambiguity_set: AmbiguitySet) -> "SampledSquared":
        return SampledSquared(self, ambiguity_set)

    def epigraph(self) -> Epigraph:
        return SquaredEpigraph(
            tuple(each.sides() if each.has_score else each.affine for each in self.squares), self.squares
        )

    def approximation(self, ambiguity_set: AmbiguitySet) -> Tangents | None:
        stage = ambiguity_set.transport_stage
        if not isinstance(stage, NormTransport):
            return None
        sampled = self.on(ambiguity_set)
        if (
            stage.support is None
            and has_conic_cost(stage.transport)
            and all(map(sampled.moves_on_a_line, sampled.slopes))
        ):
            return None
        moves = ambiguity_set.common_distance * stage.transport.norm.dual(sampled.slopes[:, 0])
        return Tangents.first(sampled.values[:, 0], moves)

    def is_worth_a_program(self, ambiguity_set: AmbiguitySet) -> bool:
        return ambiguity_set.support is None

    def evaluated(self, values_of: Callable[[Array], Array]) -> "SquaredLoss":
        return SquaredLoss(tuple(each.mapped(lambda piece: piece.evaluated(values_of)) for each in self.squares))

    def without_squares(self) -> MaxAffineLoss:
        return MaxAffineLoss(tuple(square.affine for square in self.squares))

    def shifted(self, offset: Array) -> "SquaredLoss":
        """The same loss as a function of z − offset."""
        return SquaredLoss(tuple(each.mapped(lambda piece: piece.shifted(offset)) for each in self.squares))

    @property
    def n_terms(self) -> int:
        return len(self.squares)

    @property
    def n_pieces(self) -> int:
        return 2 * len(self.squares)


@dataclass(frozen=True, eq=False)
class SampledSquared(SampledLoss):
    loss: SquaredLoss

    @cached_property
    def slopes(self) -> Array:
        """By term: the slopes of the score and of the affine part."""
        return np.array([square.slopes(self.ambiguity_set.samples.shape[1]) for square in self.loss.squares])

    @cached_property
    def values(self) -> Array:
        """By term: the score and the affine part at each sample."""
        return np.array([square.values(self.ambiguity_set.samples) for square in self.loss.squares])

    def values_at(self, plan: TransportPlan) -> Array:
        values = self.values.take(plan.destinations, axis=2)
        if plan.moves is not None:
            values += (self.slopes @ plan.moves.directions.T).take(
                plan.moves.direction_numbers, axis=2
            ) * plan.moves.steps
        return values

    def scores_at(self, plan: TransportPlan) -> Array:
        return self.values_at(plan)[:, 0]

    def evaluate_samples(self) -> Array:
        return _total(self.values)

    def evaluate_moved(self, plan: TransportPlan) -> Array:
        return _total(self.values_at(plan))

    # C-transforms

    def moves_on_a_line(self, slopes: Array) -> bool:
        """Whether a term with these slopes has all its best moves on one line, if there is no support."""
        score_slope, affine_slope = slopes * self.ambiguity_set.units
        return not score_slope.any() or multiple_of(affine_slope, score_slope) is not None

    def c_transform_by_norm(self, transport: Transport) -> CTransform:
        if is_subquadratic(transport) and self.ambiguity_set.support is not None:
            # Only the support keeps it finite.
            return self._transform(LinearMoves.within_box(self.ambiguity_set, transport))
        return self._transform(LinearMoves(replace(self.ambiguity_set, support=None), transport))

    def c_transform_within_support(self) -> CTransform | None:
        match self.ambiguity_set.transport_stage:
            case NormTransport(transport=transport, support=Box()) if self._heeds_box(transport):
                return self._transform(LinearMoves(self.ambiguity_set, transport))
        return None

    def _heeds_box(self, transport: Transport) -> bool:
        if is_sum_of_squares(transport) or is_subquadratic(transport):
            return True
        has_paths = all(self._has_two_paths(transport, slopes) for slopes in self.slopes)
        n_cells = self.ambiguity_set.samples.size * self.loss.n_terms
        return n_cells <= (_MOST_CELLS_ON_PATHS if has_paths else _MOST_CELLS_IN_BOX)

    def _has_two_paths(self, transport: Transport, slopes: Array) -> bool:
        """Whether formulas give the best moves of a term with these slopes within a box."""
        return (transport.is_hard or has_plain_legs(transport)) and self.moves_on_a_line(slopes)

    def _transform(self, linear_moves: LinearMoves) -> CTransform:
        active = self.ambiguity_set.active
        by_term = zip(self.values[:, 0, active], self.slopes, strict=True)
        terms = [self._moves(linear_moves, scores, slopes) for scores, slopes in by_term]
        return SquaresTransform(self.ambiguity_set, linear_moves.transport, self.losses[active], terms)

    def _moves(self, linear_moves: LinearMoves, scores: Array, slopes: Array) -> SquareMoves:
        """The quickest method for one term."""
        transport = linear_moves.transport
        along_line = AlongScore(transport, scores, slopes) if self.moves_on_a_line(slopes) else None
        if along_line is not None and linear_moves.ambiguity_set.support is None:
            return along_line
        score_moves = (slopes[0] * transport.norm.units).any()
        # A sum of squares has a sort of its own, which takes only the samples that meet the box.
        if score_moves and self._has_two_paths(transport, slopes) and not is_sum_of_squares(transport):
            return AlongTwoPaths(linear_moves.ambiguity_set, transport, scores, slopes)
        return AlongTangents(linear_moves, scores, slopes, along_line)

    def why_inexact(self) -> str | None:
        if self.ambiguity_set.support is None or self.c_transform_within_support() is not None:
            return None
        return (
            "A squared loss has no finite program where the support binds. The bounds hold; to close them, drop the "
            "support or use a box and fewer samples."
        )

    # Gradients

    def has_gradients(self) -> bool:
        return True

    @property
    def attack_effort(self) -> AttackEffort:
        return _EFFORT

    def with_gradients(self, points: Array, origins: Array) -> tuple[Array, Array]:
        values = np.array([square.values(points) for square in self.loss.squares])
        return _total(values), 2 * values[:, 0].T @ self.slopes[:, 0] + self.slopes[:, 1].sum(axis=0)

    # Cuts

    def cut_values(self, plan: TransportPlan) -> Array:
        values = self.values_at(plan)
        if plan.shares is None:
            return _total(values)
        return (plan.shares * (2 * values[:, 0] - plan.shares) + values[:, 1]).sum(axis=0)

    def cut_derivatives(self, plan: TransportPlan, score_derivatives: Array) -> Array:
        return 2 * self._touching_scores(plan).T @ score_derivatives[::2] + score_derivatives[1::2].sum(axis=0)

    def cut_rates(self, plan: TransportPlan, changes: SampledLoss) -> Array:
        assert isinstance(changes, SampledSquared)
        rates = changes.values_at(plan)
        return (2 * self._touching_scores(plan) * rates[:, 0] + rates[:, 1]).sum(axis=0)

    def _touching_scores(self, plan: TransportPlan) -> Array:
        return self.scores_at(plan) if plan.shares is None else plan.shares

    def with_tangent_cuts(self, plan: TransportPlan) -> TransportPlan:
        return replace(plan, shares=None)

    def linearised(self, plan: TransportPlan) -> Loss:
        return Tangents.around(self, plan, np.zeros(0)).of(self.loss)

    def cancelled_size(self) -> float:
        rows = representatives(self.ambiguity_set.observed_rows)
        intercepts = np.array([[each.score.intercepts(), each.affine.intercepts()] for each in self.loss.squares])
        sizes = np.abs(self.slopes) @ np.abs(dense(self.ambiguity_set.samples[rows])).T + np.abs(intercepts)
        scores = np.abs(self.values[:, 0, rows]) + _EXACT_FIT * sizes[:, 0]
        weights = self.ambiguity_set.point_weights[rows]
        return float((2 * scores * sizes[:, 0] + sizes[:, 1]).sum(axis=0) @ weights / weights.sum())


def _total(values: Array) -> Array:
    return (values[:, 0] ** 2 + values[:, 1]).sum(axis=0)
