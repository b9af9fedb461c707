"""Splits the rows that a model's blocks share, and scores a fit on those that it did not see."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dromodels.ambiguity.costs import CandidateCost
from dromodels.inputs import Array, InputError, as_weights
from dromodels.losses.public import ScenarioLoss
from dromodels.models.expressions import nodes_of
from dromodels.models.risk import CVaRData, RiskData
from dromodels.models.uncertain import entries_of
from dromodels.problems.portfolio.problem import conditional_value_at_risk
from dromodels.workflow.subject import CANNOT_SPLIT_CANDIDATES, Trial
from dromodels.workflow.user_models.blocks import BlockLoss
from dromodels.workflow.user_models.trial_point import TrialPoint, trial_point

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
    losses = entries_of(block.inputs.loss) if isinstance(block.inputs.loss, ScenarioLoss) else []
    variables = {frozenset(id(node) for node in nodes_of([loss]) if node.is_variable_type()) for loss in losses}
    has_recourse = len(variables) > 1
    if has_recourse and not (is_proved_convex and all(loss.polynomial_degree() in (0, 1) for loss in losses)):
        raise InputError(
            f"The scenarios of {block.name} cannot be held out: their best recourse is found only for linear losses, "
            "in a model that is proved convex. Bound each nonlinear cost by a variable, or compare radii with dm.sweep."
        )


class Scorer:
    """Scores the decision that a model holds, with `test_weights` on the samples of some blocks.

    The other blocks keep their worst cases.
    """

    def __init__(self, model: Any, test_weights: Mapping[RiskData, Array]) -> None:
        self.model = model
        self.test_weights = test_weights
        self.losses = {block: BlockLoss(block) for block in test_weights}

    def trial(self, value: float) -> Trial:
        """`value` is the objective in sample."""
        with trial_point(self.model) as point:
            in_sample = {block: block.bound.value for block in point.blocks}
            score = point.objective(self._bounds(point, in_sample, _plain_risk))
            sign = point.model.compiled.sign
            return Trial(sign * value, sign * score, self._excesses(point, in_sample) if point.has_limits else {})

    def _excesses(self, point: TrialPoint, in_sample: dict[RiskData, float]) -> dict[str, float]:
        """What the solve's own tolerance allowed in sample does not count against it."""
        allowed = point.excesses(in_sample)
        found = point.excesses(self._bounds(point, in_sample, _risk_at_threshold))
        return {name: excess - max(allowed[name], 0.0) for name, excess in found.items()}

    def _bounds(self, point: TrialPoint, in_sample: dict[RiskData, float], measure: Measure) -> dict[RiskData, float]:
        bounds = dict(in_sample)
        for block in point.blocks:
            if block in self.test_weights:
                weights = self.test_weights[block]
                rows = np.flatnonzero(weights)
                bounds[block] = measure(block, self._losses_at(block, rows), weights[rows])
            point.set_bound(block, bounds[block])
        return bounds

    def _losses_at(self, block: RiskData, rows: Array) -> Array:
        loss = self.losses[block].numbers()
        if isinstance(loss, ScenarioLoss):
            return loss.losses[rows]
        assert block.inputs.samples is not None
        return loss(block.inputs.samples[rows])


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
