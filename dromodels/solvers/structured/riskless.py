"""A mean-variance portfolio whose optimum has no variance on the samples, as it can with more assets than samples.

The objective of `mean_variance` has a kink at S = 0, where Newton's method fails. But among the allocations with S = 0
the price is κ, and what is left is a quadratic program: the least of mean loss + κ G. The multipliers of S = 0 are the
deviations that the worst case gives the samples. The answer is optimal if they fit in the budget.
"""

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import RANK_TOLERANCE, TINY
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.mean_variance import MeanVariance, Quadratic
from dromodels.solvers.structured.smooth_program import LocalModel, Minimum, minimiser
from dromodels.solvers.structured.square_root import PRICE_ROUNDING, spent_by_splitting


def solve_riskless(margins: Margins, radius: float, deadline: Deadline) -> Saddle | None:
    """None if the optimum has some variance."""
    if not radius or margins.n_samples >= margins.n_features:
        return None
    portfolio = _Riskless(margins, radius)
    if not portfolio.directions.size:
        return None
    found = minimiser(portfolio.restricted_model_at, portfolio.directions.shape[1], deadline)
    return None if found is None else portfolio.riskless_saddle(*found)


class _Riskless(MeanVariance):
    """The allocations without variance have v = start + directions @ w."""

    def __init__(self, margins: Margins, radius: float) -> None:
        super().__init__(margins, radius)
        deviations = np.sqrt(margins.weights)[:, None] * (margins.features - self.means)
        left, singular_values, right = np.linalg.svd(deviations @ self.basis)
        rank = np.count_nonzero(singular_values > RANK_TOLERANCE * singular_values.max(initial=0))
        self.pseudo_inverse = right[:rank].T / singular_values[:rank] @ left[:, :rank].T
        self.start = -self.pseudo_inverse @ (deviations @ self.origin)
        self.directions = right[rank:].T

    def risk_derivatives(self, variance: Quadratic, reach: Quadratic) -> tuple[Array, Array]:
        return 2 * self.aversion * reach.half_gradient, 2 * self.aversion * reach.matrix

    def restricted_model_at(self, w: Array, duals: Array) -> LocalModel:
        directions = self.directions
        gradient, hessian, limits, normals = self.model_at(self.start + directions @ w, duals)
        return LocalModel(gradient @ directions, directions.T @ hessian @ directions, limits, directions.T @ normals)

    def riskless_saddle(self, w: Array, duals: Array) -> Saddle | None:
        margins = self.margins
        v = self.start + self.directions @ w
        model = self.model_at(v, duals)
        unbalanced = self.unit * (model.gradient + model.normals @ duals)
        # The worst case raises the mean loss by 1 / (2κ), and its deviations from that balance the gradient.
        rise = 1 / (2 * self.aversion)
        deviations = rise * (unbalanced @ self.pseudo_inverse) / np.sqrt(margins.weights)

        allocation = self.allocation.at(v)
        theta = np.append(allocation, rise - self.means @ allocation)
        gain = margins.gain(theta) or TINY
        pattern = (rise + deviations) / (self.radius * gain)
        if not margins.weights @ pattern**2 <= 1:
            return None
        direction = self.direction_at(Minimum(v, duals))
        shares, steps = spent_by_splitting(pattern, self.radius, margins.weights)
        price = self.aversion * (1 + PRICE_ROUNDING) * gain**2 * self.radius
        return Saddle(theta, margins.weights, shares, direction, steps, price=price)
