"""A block's worst case at the variables' current values, recomputed apart from the solver."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from dromodels.ambiguity.adversary import Adversary
from dromodels.certify.exposure import Exposure
from dromodels.certify.solution import ROUNDING, TOLERANCE, Solution
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.pieces import Loss
from dromodels.models.risk import CVaRData, evaluated
from dromodels.models.user_model import CompiledBlock
from dromodels.problems.base import Candidate, Labels
from dromodels.problems.fixed_loss import Fixed
from dromodels.problems.solving import solve_problem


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
    compiled: CompiledBlock, at_origin: Loss, hint: Candidate | None, deadline: Deadline, *, find_threshold: bool
) -> WorstCase | None:
    """None if the loss has no value here. `at_origin` is the loss of the decision that does as little as it may."""
    block = compiled.block
    adversary = block.current_adversary()
    loss = evaluated(compiled.statement.loss)
    exposure = Exposure(loss, adversary)
    if not np.isfinite(exposure.losses).all():
        return None

    def solved() -> Solution:
        fixed = Fixed(block.averaged(loss, adversary), adversary, Labels(block.inputs.columns))
        return solve_problem(fixed, "auto", deadline, first=hint)

    def at_threshold(threshold: float) -> float:
        block.threshold.set_value(float(threshold))
        return solved().upper

    if find_threshold and isinstance(block, CVaRData):
        guess = np.quantile(exposure.losses, block.level)
        step = np.ptp(exposure.losses) or abs(guess) or 1.0
        at_threshold(minimize_scalar(at_threshold, (guess, guess + step), tol=1e-10).x)

    solution = solved()
    weights = _point_weights(adversary)
    averaged = Exposure(block.averaged(loss, adversary), adversary)
    premium = solution.upper - float(weights @ averaged.losses)
    changes = exposure.losses - Exposure(at_origin, adversary).losses
    deviations = exposure.losses - np.median(exposure.losses[weights > 0])
    # Medians, since a constant in the loss, or the height of an outlier, is nothing that a decision can change.
    size = max(premium, _typical(changes[weights > 0]), _typical(deviations[weights > 0]))
    whole = max(abs(solution.upper), float(weights @ np.abs(exposure.losses)))
    return WorstCase(solution, min(size, whole) or whole, ROUNDING * _terms_size(averaged, weights))


def _point_weights(adversary: Adversary) -> Array:
    """The samples' weights. With candidate points, each sample's lies on its first candidate of cost 0."""
    if len(adversary.weights) == len(adversary.samples) or adversary.arcs is None:
        return adversary.weights
    free = adversary.arcs.where(adversary.arcs.fares == 0)
    homes = free.sites[np.searchsorted(free.origins, adversary.rows)]
    return np.bincount(homes, adversary.weights[adversary.rows], len(adversary.samples))


def _typical(values: Array) -> float:
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.quantile(magnitudes, 0.5, method="lower")) if len(magnitudes) else 0.0


def _terms_size(exposure: Exposure, weights: Array) -> float:
    """The mean magnitude of the products that the loss adds up, before they cancel."""
    typical_sample = weights @ np.abs(exposure.adversary.samples)
    products = [np.abs(term.slopes_on(term.columns)) @ typical_sample[term.columns] for term in exposure.loss]
    return float(sum(map(np.max, products)) + weights @ np.abs(exposure.losses))
