"""Fits a user's loss to the samples and the ball, and brings it into standard form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, require_ball
from dromodels.ambiguity.costs import CandidateCost, SoftBallCost
from dromodels.ambiguity.supports import Support
from dromodels.inputs import Array, InputError, require_type
from dromodels.losses.differentiable import DifferentiableLoss
from dromodels.losses.loss import Loss
from dromodels.losses.pieces import Pieces
from dromodels.losses.public import (
    MaxAffine,
    Maximum,
    ScenarioLoss,
    Summand,
    require_one_slope_a_column,
    require_samples,
)
from dromodels.losses.scenario import CANNOT_MOVE, ListedLoss
from dromodels.losses.squared import sum_of


def bind(
    loss: Any,
    samples: Array | None,
    ambiguity: Ball,
    weights: Any,
    support: Support | None,
    names: Sequence[str] | None,
) -> tuple[Loss, AmbiguitySet]:
    """Check that a user's loss, samples and ball fit each other, and bring them to standard form.

    They must be aligned already.
    """
    require_type("loss", loss, Summand | ScenarioLoss | DifferentiableLoss, "dm.MaxAffine(slopes, intercepts)")
    require_ball(ambiguity)
    require_samples(loss, samples)
    ambiguity_set = AmbiguitySet.around(points_of(loss, samples, ambiguity), ambiguity, weights, support, names=names)
    return standard_form(loss, ambiguity_set), ambiguity_set


def points_of(loss: Any, samples: Array | None, ball: Ball) -> Array:
    """The samples. A ScenarioLoss needs none, but then its points cannot move."""
    if isinstance(loss, ScenarioLoss):
        _require_no_moves(ball)
    return np.zeros((len(loss.losses), 0)) if samples is None else samples


def require_fit(loss: Any, ambiguity_set: AmbiguitySet) -> None:
    """The loss must have a value for each point, or a slope for each column."""
    if isinstance(loss, ScenarioLoss):
        _require_one_loss_a_point(loss, ambiguity_set)
    for part in loss.parts if isinstance(loss, Summand) else ():
        if isinstance(part, MaxAffine):
            require_one_slope_a_column(part, ambiguity_set.samples.shape[1])


def standard_form(loss: Summand | ScenarioLoss | DifferentiableLoss, ambiguity_set: AmbiguitySet) -> Loss:
    if isinstance(loss, DifferentiableLoss):
        return loss
    require_fit(loss, ambiguity_set)
    if isinstance(loss, ScenarioLoss):
        return ListedLoss(loss.losses)
    return sum_of([_term(part) for part in loss.parts], loss.are_squared, ambiguity_set)


def _require_no_moves(ball: Ball) -> None:
    _, cost = ball.stages()
    if isinstance(cost, SoftBallCost):
        raise InputError(CANNOT_MOVE)


def _require_one_loss_a_point(loss: ScenarioLoss, ambiguity_set: AmbiguitySet) -> None:
    n_points = len(ambiguity_set.samples)
    if len(loss.losses) != n_points:
        _, cost = ambiguity_set.ball.stages()
        each = "candidate" if isinstance(cost, CandidateCost) else "sample"
        raise InputError(f"There are {len(loss.losses)} losses for {n_points} rows. Give one a {each}.")


def _term(part: MaxAffine | Maximum) -> Pieces:
    if isinstance(part, Maximum):
        return Pieces.affine(np.zeros((len(part.expressions), 0)), part.expressions)
    return Pieces.affine(part.slopes, part.intercepts)
