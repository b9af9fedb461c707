"""Rough fits of a penalised quantile regression with many columns, by the alternating direction method of multipliers.

The rows of the design have the values x = c − Av: first the margins, and then units · (−β, 1). The objective is a sum
f(z) over a copy z of them. With the scaled duals y, and a weight for each row in W, a step is

    v = the least-squares fit of c − z + y,     s = z + y + relaxation · (x − z),     z = prox(s),     y = s − z.

Each penalty has a step size of its own, which changes only the prox. So one factor of AᵀWA serves all steps and all
penalties, where an interior-point method needs a dozen for each. The objective ends within about 1e-3 of its least
value, which is enough to score a fold, and far from enough for a certificate.
"""

import math

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.sampling import order_statistic, weighted_quantile
from dromodels.solvers.structured.linear_algebra import TINY
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.mehrotra.designs import TallDesign
from dromodels.solvers.structured.penalty_rows import design_with_penalty, is_wide, penalty_values, system_size
from dromodels.solvers.structured.sample_reduction import is_reducible

# Smaller factors take so little time that exact fits are about as quick.
_LEAST_SYSTEM_SIZE = 200
# A fit is finished once x and z differ by this share of its typical margin.
_TOLERANCE = 5e-4
# Most fits take 50 to 300 steps. This many take about as long as the interior-point method does.
_MOST_STEPS = 600
# The next three gave the fewest steps on sparse, dense, heavy-tailed and zero-inflated tables.
_RELAXATION = 1.7
_STEP_SIZE_PER_MARGIN = 1.5
_PENALTY_WEIGHT = 2.0
# Step sizes follow the margins at these steps. They must then stay as they are, for the method to converge.
_ADAPTING_STEPS = range(10, 60, 10)
# In the typical margin, none counts as more than this many times the last typical one.
_WILD_MARGIN = 10


def suits_admm(margins: Margins) -> bool:
    """It takes regressions under the 2-norm. The kinks of other norms take too many steps to find."""
    is_regression = margins.slopes.low < 0
    if not is_regression or margins.norm is None or margins.norm.order != 2:
        return False
    if margins.n_features < _LEAST_SYSTEM_SIZE or is_wide(margins) or is_reducible(margins):
        return False
    return system_size(margins) >= _LEAST_SYSTEM_SIZE


def solve_by_admm(margins: Margins, penalties: Array, deadline: Deadline) -> Array:
    """A row of θ for each penalty, or of NaN if it was not finished. Some penalty must be positive."""
    thetas = np.full((len(penalties), margins.n_parameters), np.nan)
    fits = _Fits(margins, penalties / margins.slopes.jump)
    running = np.arange(len(penalties))
    for n_steps in range(_MOST_STEPS):
        if deadline.passed or not len(running):
            break
        if n_steps in _ADAPTING_STEPS:
            fits.adapt(refactors=n_steps == _ADAPTING_STEPS[0])
        is_finished = fits.step()
        if is_finished.any():
            thetas[running[is_finished]] = fits.thetas()[is_finished]
            running = running[~is_finished]
            fits.keep(~is_finished)
    return thetas


class _Fits:
    """Each fit has a column of every array. As in `penalised`, the hinges have the jump 1 and the norm a distance."""

    def __init__(self, margins: Margins, distances: Array) -> None:
        self.margins = margins
        self.distances = distances
        self.samples = slice(margins.n_samples)
        self.penalty = slice(margins.n_samples, None)
        middle = _middle(distances[distances > 0])
        design = design_with_penalty(margins, middle)
        assert isinstance(design, TallDesign)
        self.design = design

        # A least-squares start could be led far off by a wild target.
        self.origin = np.zeros(margins.n_parameters)
        if margins.forced_share is not None:
            self.origin[-1] = weighted_quantile(margins.targets, margins.weights, 1 - margins.forced_share)
        self.constants = np.append(margins.at(self.origin), penalty_values(margins, self.origin))[:, None]
        self.values = self.constants.repeat(len(distances), axis=1)
        self.v = np.zeros((design.n_coordinates, len(distances)))
        sizes = np.abs(self.values[self.samples])
        self.step_sizes = self._suitable_step_sizes(order_statistic(sizes, 0.9))
        self._factor(penalty_weight=middle**2)
        self.duals = self._nearest_duals(self.values)
        self.copies = self.values - self.duals

    def _factor(self, penalty_weight: float) -> None:
        self.penalty_weight = penalty_weight
        self.weights = np.full(len(self.values), penalty_weight)
        self.weights[self.samples] = self.margins.weights
        self.solve = self.design.normal_solver(self.weights, None)

    def _suitable_step_sizes(self, largest_margins: Array) -> Array:
        sizes = np.minimum(np.abs(self.values[self.samples]), largest_margins)
        return np.maximum(_STEP_SIZE_PER_MARGIN * self.margins.weights @ sizes, TINY)

    def adapt(self, *, refactors: bool) -> None:
        """Match the step sizes to the margins, and the weight of the penalty's rows to its curvature."""
        step_sizes = self._suitable_step_sizes(_WILD_MARGIN * self.step_sizes)
        self.duals *= step_sizes / self.step_sizes
        self.step_sizes = step_sizes
        if not refactors:
            return
        curvatures = self.distances * step_sizes / np.linalg.norm(self.values[self.penalty], axis=0)
        curvatures = curvatures[(curvatures > 0) & np.isfinite(curvatures)]
        if len(curvatures):
            weight = _PENALTY_WEIGHT * _middle(curvatures)
            self.duals[self.penalty] *= self.penalty_weight / weight
            self._factor(weight)

    def step(self) -> Array:
        """Take one, and say which fits are finished."""
        targets = self.weights[:, None] * (self.constants - self.copies + self.duals)
        self.v = self.solve(self.design.transposed_times(targets))
        self.values = self.constants - self.design.times(self.v)
        mismatches = self.values - self.copies
        sums = self.copies + self.duals + _RELAXATION * mismatches
        self.duals = self._nearest_duals(sums)
        self.copies = sums - self.duals

        errors = np.sqrt(self.weights @ mismatches**2)
        is_finished = errors < _TOLERANCE * self.step_sizes
        if is_finished.any():
            # The margins of an exact fit fall far below the step size.
            is_finished &= errors < _TOLERANCE * self._suitable_step_sizes(_WILD_MARGIN * self.step_sizes)
        return is_finished

    def _nearest_duals(self, sums: Array) -> Array:
        """By Moreau's identity, s − prox(s) is the nearest point among f's scaled subgradients."""
        slopes = self.margins.slopes
        scales = self.step_sizes / slopes.jump
        of_samples = np.clip(sums[self.samples], slopes.low * scales, slopes.high * scales)
        radii = self.step_sizes * self.distances / self.penalty_weight
        rows = sums[self.penalty]
        of_penalty = rows * (radii / np.maximum(np.linalg.norm(rows, axis=0), radii + TINY))
        return np.concatenate([of_samples, of_penalty])

    def thetas(self) -> Array:
        return self.origin + self.design.parameters(self.v).T

    def keep(self, is_kept: Array) -> None:
        self.distances = self.distances[is_kept]
        self.step_sizes = self.step_sizes[is_kept]
        self.values = self.values.compress(is_kept, axis=1)
        self.copies = self.copies.compress(is_kept, axis=1)
        self.duals = self.duals.compress(is_kept, axis=1)


def _middle(positives: Array) -> float:
    """Halfway between the least and the greatest, on a logarithmic scale."""
    return math.sqrt(positives.min()) * math.sqrt(positives.max())
