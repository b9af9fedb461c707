"""Splits the rows that a model's blocks share, and scores a fit on those that it did not see."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from dromodels.ambiguity.costs import CandidateCost
from dromodels.inputs import Array, InputError, as_weights
from dromodels.losses.tail import conditional_value_at_risk
from dromodels.models.chance.block import ChanceData
from dromodels.models.risk import CVaRData, RiskData
from dromodels.models.uncertain import entries_of
from dromodels.results.solution import Solution
from dromodels.solvers.chance.event import with_rounding
from dromodels.workflow.subject import CANNOT_SPLIT_CANDIDATES, Trial
from dromodels.workflow.user_models.recourse import has_recourse
from dromodels.workflow.user_models.trial_point import ByBlock, TrialPoint, trial_point

# A block's bound, from its losses at the samples and their weights.
Measure = Callable[[RiskData, Array, Array], float]


def shared_weights(blocks: list[RiskData], chosen: list[RiskData], is_proved_convex: bool) -> dict[int, Array]:
    """The weights of the blocks to split, by position: the chosen ones, and all others with as many rows.

    Those are taken for the same observations. Left whole, they would show the test rows to the fit.
    """
    if any(map(_has_candidates, chosen)):
        raise InputError(CANNOT_SPLIT_CANDIDATES)
    n_rows = chosen[0].inputs.rows.size
    for block in chosen:
        if block.inputs.rows.size != n_rows:
            raise InputError(
                f"{chosen[0].name} has {n_rows} samples and {block.name} has {block.inputs.rows.size}, so they cannot "
                "share folds. Choose a radius for each in turn, with blocks=."
            )
    weights = {}
    for position, block in enumerate(blocks):
        if block.inputs.rows.size == n_rows and not _has_candidates(block):
            _require_best_recourse(block, is_proved_convex)
            weights[position] = as_weights(block.inputs.weights, n_rows)
    return weights


def _has_candidates(block: RiskData) -> bool:
    _, cost = block.inputs.ball.stages()
    return isinstance(cost, CandidateCost)


def _require_best_recourse(block: RiskData, is_proved_convex: bool) -> None:
    """A held-out scenario stays in the model with weight 0. A solve minimises its cost only if that is linear."""
    if not has_recourse(block):
        return
    if not (is_proved_convex and all(loss.polynomial_degree() in (0, 1) for loss in entries_of(block.inputs.loss))):
        raise InputError(
            f"The scenarios of {block.name} cannot be held out: their best recourse is found only for linear losses, "
            "in a model that is proved convex. Bound each nonlinear cost by a variable, or compare radii with dm.sweep."
        )


def held_out_trial(model: Any, fit: Solution, test_weights: Mapping[RiskData, Array]) -> Trial:
    """Score the decision that a model holds, which is that of `fit`.

    Blocks without `test_weights` keep their worst cases.
    """
    shares = {
        block: _share_that_holds(block, test_weights[block]) for block in test_weights if isinstance(block, ChanceData)
    }
    with trial_point(model) as point:
        in_sample = {block: block.bound.value for block in point.blocks}
        bounds_by = partial(_held_out_bounds, point, in_sample, test_weights)
        sign = point.model.compiled.sign
        score = point.objective(bounds_by(_plain_risk))
        excesses = {}
        if point.has_limits:
            # What the solve's own tolerance allowed in sample does not count against it.
            allowed = point.excesses(in_sample)
            found = point.excesses(bounds_by(_risk_at_threshold))
            excesses = {name: excess - max(allowed[name], 0.0) for name, excess in found.items()}
    for block, share in shares.items():
        if block.limits_probability:
            excesses[block.holds.name] = 1 - share - with_rounding(1 - block.probability)
    by_name = {block.name: share for block, share in shares.items()}
    return Trial(sign * fit.value, sign * score, fit.status, excesses, by_name)


def _share_that_holds(block: ChanceData, weights: Array) -> float:
    verdict = block.verdict()
    return 0.0 if verdict is None else float(weights @ verdict.holds_at_points)


def _held_out_bounds(
    point: TrialPoint, in_sample: ByBlock, test_weights: Mapping[RiskData, Array], measure: Measure
) -> ByBlock:
    bounds = dict(in_sample)
    for each in point.model.blocks:
        block = each.block
        if block in test_weights:
            # The loss may hold the bounds of earlier blocks.
            x = point.model.compiled.values()
            each.put_nonlinear_losses(x)
            losses = each.term.loss_at(x).on(each.term.ambiguity_set).losses
            rows = np.flatnonzero(test_weights[block])
            bounds[block] = measure(block, losses[rows], test_weights[block][rows])
        point.set_bound(block, bounds[block])
    return bounds


def _plain_risk(block: RiskData, losses: Array, weights: Array) -> float:
    if isinstance(block, CVaRData):
        return conditional_value_at_risk(losses, weights, block.level)
    return float(weights @ losses)


def _risk_at_threshold(block: RiskData, losses: Array, weights: Array) -> float:
    """The CVaR of a few rows is too low on average, and would pass a constraint that fails.

    With the threshold that was fitted in sample it is a mean, so it can be averaged over folds of any size.
    """
    if isinstance(block, CVaRData):
        threshold = block.threshold.value
        losses = threshold + np.maximum(losses - threshold, 0) / (1 - block.level)
    return float(weights @ losses)
