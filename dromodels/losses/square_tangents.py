"""Squares as maxima of tangents, for the balls and supports under which they have no finite program.

Knots are the scores at which tangents touch. Each sample has a column of them, in order, and padded with its last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.losses.loss import Approximation, SampledLoss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces, is_nonzero
from dromodels.losses.sampling import by_sample
from dromodels.losses.square import Square

# The first knots, as multiples of the largest score.
_FIRST_KNOTS = np.array([-1, -0.3, -0.1, 0, 0.1, 0.3, 1])
# Knots lie these shares of a typical score from an atom's own: for a guess, and for the worst case itself.
_FIRST_GAPS = np.array([0.03])
_FINAL_GAPS = np.array([3e-4, 1e-2, 0.3])
# An atom with less than this share of its sample is what a solver left over, unless it adds this share of the loss.
_NEGLIGIBLE_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class Tangents(Approximation):
    """A maximum of lines below each square. An atom's slot is the number of its tangent."""

    knots: Sequence[Array]

    is_below = True
    note = (
        "This squared loss has no finite program under this ball and support. The primal and the dual hold tangents "
        "below it, refined where the worst case lies, so their values are lower bounds that approach the optimum."
    )

    @classmethod
    def first(cls, scores: Array, moves: Array) -> "Tangents":
        """Given each term's scores at the samples, and how much a common move changes them."""
        sizes = np.abs(scores).max(axis=1) + moves
        return cls([np.outer(_FIRST_KNOTS * (size or 1.0), np.ones(scores.shape[1])) for size in sizes])

    @classmethod
    def around(cls, sampled_loss: Any, plan: TransportPlan, gaps: Array) -> "Tangents":
        """Knots at each atom's score and at its mirror image, and at these gaps on either side of it."""
        scores = sampled_loss.scores_at(plan)
        squares = plan.mass * (scores**2).sum(axis=0)
        matters = (plan.shares_of_origins() > _NEGLIGIBLE_SHARE) | (squares > _NEGLIGIBLE_SHARE * squares.sum())
        all_knots = []
        for term_scores in scores:
            typical = np.sqrt(plan.mass @ term_scores**2) or 1.0
            centres = term_scores[matters, None]
            knots = np.hstack([-centres, centres + typical * np.concatenate([-gaps, [0], gaps])])
            samples = np.repeat(plan.destinations[matters], knots.shape[1])
            all_knots.append(by_sample(samples, knots.ravel(), len(sampled_loss.losses)))
        return cls(all_knots)

    def of(self, loss: Any) -> MaxAffineLoss:
        return MaxAffineLoss(tuple(map(_tangents, loss.squares, self.knots)))

    def near(self, sampled_loss: SampledLoss, plan: TransportPlan, *, is_final: bool) -> "Tangents":
        """The old knots stay, since they bound the loss at other decisions."""
        added = self.around(sampled_loss, plan, _FINAL_GAPS if is_final else _FIRST_GAPS).knots
        return Tangents([_distinct(np.vstack(both)) for both in zip(self.knots, added, strict=True)])

    def _touching(self, plan: TransportPlan) -> Array:
        return np.array([knots[slots, plan.destinations] for knots, slots in zip(self.knots, plan.slots, strict=True)])

    def true_cuts(self, sampled_loss: Any, plan: TransportPlan) -> tuple[TransportPlan, Array]:
        """A tangent is a cut of the square as it is."""
        touching = self._touching(plan)
        errors = ((sampled_loss.scores_at(plan) - touching) ** 2).sum(axis=0)
        return replace(plan, shares=touching), plan.mass * errors

    def refined(self, sampled_loss: SampledLoss, plan: TransportPlan, errors: Array) -> "Tangents":
        return self.near(sampled_loss, plan, is_final=False)


def _distinct(knots: Array) -> Array:
    n_samples = knots.shape[1]
    return by_sample(np.tile(np.arange(n_samples), len(knots)), knots.ravel(), n_samples)


def _tangents(square: Square, knots: Array) -> Pieces:
    """The pieces 2u · score − u² + affine."""
    if not square.has_score:
        knots = np.zeros((1, knots.shape[1]))
    numbers = np.arange(knots.size).reshape(knots.shape)
    # Padding is offered as a repeat of the tangent before it.
    numbers[1:][knots[1:] == knots[:-1]] = 0
    offered = np.maximum.accumulate(numbers, axis=0)
    factors = 2 * knots.ravel()
    score = square.score
    constants = square.affine.intercepts() - knots.ravel() ** 2
    if not is_nonzero(square.affine.directions).any():
        score_of = np.zeros(knots.size, int)
        return Pieces(
            score.directions, score.intercepts(), score.columns, score_of, factors, constants, offered, None, "score"
        )
    columns = np.union1d(score.columns, square.affine.columns)
    slopes = factors[:, None] * score.slopes_on(columns) + square.affine.slopes_on(columns)
    return replace(Pieces.affine(slopes, factors * score.intercepts() + constants, columns), offered=offered)
