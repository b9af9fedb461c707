"""A block's worst case at the variables' current values, recomputed apart from the solver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array
from dromodels.interfaces import Request
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.models.risk import CVaRData, evaluated
from dromodels.models.user_model import CompiledBlock
from dromodels.results.solution import ROUNDING, TOLERANCE, Solution

# Solves for the worst case of a numeric loss, whose columns have these names.
SolveFixed = Callable[[Loss, AmbiguitySet, Sequence[str] | None, Request], Solution]


@dataclass(frozen=True, eq=False)
class WorstCase:
    """`size` is how much of the worst case the decision and the ball can change. `noise` is its rounding error."""

    solution: Solution
    size: float
    noise: float

    @property
    def scale(self) -> float:
        """What an error in the worst case is measured against."""
        return max(self.size, self.noise / TOLERANCE)


def worst_case_of(
    compiled: CompiledBlock, at_origin: Loss, solve: SolveFixed, request: Request, *, find_threshold: bool
) -> WorstCase | None:
    """None if the loss has no value here. `at_origin` is the loss of the decision that does as little as it may."""
    block = compiled.block
    ambiguity_set = block.current_ambiguity_set()
    loss = evaluated(compiled.statement.loss)
    sampled_loss = loss.on(ambiguity_set)
    if not np.isfinite(sampled_loss.losses).all():
        return None

    def solved() -> Solution:
        return solve(block.averaged(loss, ambiguity_set), ambiguity_set, block.inputs.columns, request)

    def at_threshold(threshold: float) -> float:
        block.threshold.set_value(float(threshold))
        return solved().upper

    if find_threshold and isinstance(block, CVaRData):
        guess = np.quantile(sampled_loss.losses, block.level)
        step = np.ptp(sampled_loss.losses) or abs(guess) or 1.0
        at_threshold(minimize_scalar(at_threshold, (guess, guess + step), tol=1e-10).x)

    solution = solved()
    weights = ambiguity_set.point_weights
    averaged = block.averaged(loss, ambiguity_set).on(ambiguity_set)
    premium = solution.upper - float(weights @ averaged.losses)
    changes = sampled_loss.losses - at_origin.on(ambiguity_set).losses
    deviations = sampled_loss.losses - np.median(sampled_loss.losses[weights > 0])
    # Medians, since a constant in the loss, or the height of an outlier, is nothing that a decision can change.
    size = max(premium, _typical(changes[weights > 0]), _typical(deviations[weights > 0]))
    whole = max(abs(solution.upper), float(weights @ np.abs(sampled_loss.losses)))
    return WorstCase(solution, min(size, whole) or whole, ROUNDING * _terms_size(averaged, weights))


def _typical(values: Array) -> float:
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.quantile(magnitudes, 0.5, method="lower")) if len(magnitudes) else 0.0


def _terms_size(sampled_loss: SampledLoss, weights: Array) -> float:
    """The mean magnitude of the products that the loss adds up, before they cancel."""
    typical_sample = weights @ np.abs(sampled_loss.ambiguity_set.samples)
    terms = sampled_loss.loss.epigraph().terms
    products = [np.abs(term.slopes_on(term.columns)) @ typical_sample[term.columns] for term in terms]
    return float(sum(map(np.max, products)) + weights @ np.abs(sampled_loss.losses))
