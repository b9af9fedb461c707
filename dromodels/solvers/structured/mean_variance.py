"""A mean-variance portfolio at radius 0, or at order 2 under the 2-norm, where only the returns' moments matter.

With the variance S of the loss, and G = (radius · ‖x‖_*)², the moves and the risk add to the mean loss

    min over λ > κ of  λ G + 1 / (4λ) + κ λ S / (λ − κ).

The worst case raises the mean loss by 1 / (2λ), and each deviation from it by the share κ / (λ − κ).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import TINY, Cholesky, weighted_gram
from dromodels.solvers.structured.margins import Margins, Saddle, SquaredLink
from dromodels.solvers.structured.smooth_program import LocalModel, minimiser

# Newton's method on λ converges quadratically from below, so a last change this small leaves only rounding.
_ROOT_TOLERANCE = 1e-9
_MOST_ROOT_STEPS = 50
# With too small a unit of v the method creeps, while too large a one costs nothing.
_SHARE_SAFETY = 3


def solve_mean_variance(margins: Margins, radius: float, deadline: Deadline) -> Saddle | None:
    """None if the method fails, as it does if the limits conflict."""
    portfolio = MeanVariance(margins, radius)
    if not portfolio.basis.size:
        return None
    found = minimiser(portfolio.model_at, portfolio.basis.shape[1] + len(portfolio.allocations.traded), deadline)
    return None if found is None else portfolio.saddle_at(portfolio.allocation_at(found.v))


class Quadratic(NamedTuple):
    """xᵀQx and Qx at one allocation, and Q, in the coordinates of v."""

    value: float
    half_gradient: Array
    matrix: Array


class MeanVariance:
    """v holds coordinates that keep the equalities, and then the sizes of the trades. Both are in typical shares."""

    def __init__(self, margins: Margins, radius: float) -> None:
        assert margins.allocations is not None and isinstance(margins.link, SquaredLink)
        self.margins = margins
        self.allocations = allocations = margins.allocations
        self.aversion = margins.link.curvature
        self.radius = radius
        self.means = margins.weights @ margins.features
        self.covariance = weighted_gram((margins.features - self.means).T, margins.weights)
        self.squared_reach = (radius * margins.units[:-1]) ** 2

        self.share = self._typical_share()
        matrix, bound = allocations.equalities
        self.origin = np.linalg.lstsq(matrix, bound)[0]
        self.basis = self.share * null_space(matrix)
        self.head = slice(self.basis.shape[1])
        self.variance_matrix = self.basis.T @ self.covariance @ self.basis
        self.reach_matrix = self.basis.T * self.squared_reach @ self.basis
        self.normals, self.first_limits = self._linear_limits()

        # What a typical change of one share adds to the objective.
        risks = self.aversion * self.covariance.diagonal().mean() + math.sqrt(self.squared_reach.mean())
        self.unit = self.share * (self.means.std() + risks + allocations.costs.mean()) or 1.0
        self.floor_unit = self.share * (self.means.std() + math.sqrt(self.squared_reach.mean())) or 1.0

    def _typical_share(self) -> float:
        """An equal share, plus the positions of a ridge portfolio as far as the bounds allow short ones."""
        equal_share = 1 / len(self.means)
        room = np.maximum(-self.allocations.enclosing_box[0], 0)
        if not room.any():
            return equal_share
        curvature = 2 * self.aversion * (self.covariance + np.diag(self.squared_reach))
        positions = Cholesky(curvature).solve(self.means - self.means.mean())
        return equal_share + _SHARE_SAFETY * float(np.minimum(np.abs(positions), room).mean())

    def _linear_limits(self) -> tuple[Array, Array]:
        """Their normals, and their slacks at v = 0. Each row of the user's has a largest entry of 1."""
        allocations = self.allocations
        traded = allocations.traded
        matrix, bound = allocations.inequalities
        sizes = self.share * np.maximum(np.abs(matrix).max(axis=1), TINY)
        changes = self.basis[traded] / self.share
        first_changes = (self.origin - allocations.previous)[traded] / self.share
        trades = np.eye(len(traded))
        blocks = [
            [matrix @ self.basis / sizes[:, None], np.zeros((len(matrix), len(traded)))],
            [changes, -trades],
            [-changes, -trades],
        ]
        slacks = [(bound - matrix @ self.origin) / sizes, -first_changes, first_changes]
        if allocations.max_turnover < math.inf:
            blocks.append([np.zeros((1, self.basis.shape[1])), np.ones((1, len(traded)))])
            slacks.append(np.array([allocations.max_turnover / self.share]))
        return np.block(blocks).T.copy(), np.concatenate(slacks)

    def allocation_at(self, v: Array) -> Array:
        return self.origin + self.basis @ v[self.head]

    def _quadratics(self, allocation: Array) -> tuple[Quadratic, Quadratic]:
        """S and G."""
        covariances = self.covariance @ allocation
        reaches = self.squared_reach * allocation
        return (
            Quadratic(max(float(allocation @ covariances), TINY), covariances @ self.basis, self.variance_matrix),
            Quadratic(max(float(allocation @ reaches), TINY), reaches @ self.basis, self.reach_matrix),
        )

    def _price_above_aversion(self, variance: float, reach: float) -> float:
        """λ − κ, at which the squares of the changes in the mean and the standard deviation sum to G."""
        aversion = self.aversion
        excess = max(aversion * np.sqrt(variance / reach), 1 / (2 * np.sqrt(reach)) - aversion)
        for _ in range(_MOST_ROOT_STEPS):
            on_mean = 1 / (2 * (aversion + excess)) ** 2
            on_deviation = variance * (aversion / excess) ** 2
            change = (on_mean + on_deviation - reach) / (2 * (on_mean / (aversion + excess) + on_deviation / excess))
            excess += change
            if not change > _ROOT_TOLERANCE * excess:
                break
        return excess

    def risk_derivatives(self, variance: Quadratic, reach: Quadratic) -> tuple[Array, Array]:
        """The gradient follows from the envelope theorem. The Hessian loses what λ's own change saves."""
        aversion = self.aversion
        if not self.radius:
            return 2 * aversion * variance.half_gradient, 2 * aversion * variance.matrix
        excess = self._price_above_aversion(variance.value, reach.value)
        price = aversion + excess
        stretch = aversion / excess
        gradient = 2 * price * (reach.half_gradient + stretch * variance.half_gradient)
        hessian = 2 * price * (reach.matrix + stretch * variance.matrix)
        mixed = 2 * (reach.half_gradient - stretch**2 * variance.half_gradient)
        price_curvature = 2 * stretch**2 * variance.value / excess + 1 / (2 * price**3)
        return gradient, hessian - np.outer(mixed, mixed / price_curvature)

    def model_at(self, v: Array, duals: Array) -> LocalModel:
        """The floor on the mean is the last limit."""
        allocation = self.allocation_at(v)
        variance, reach = self._quadratics(allocation)
        gradient, hessian = self.risk_derivatives(variance, reach)
        mean_gradient = self.means @ self.basis
        trading_costs = self.share * self.allocations.costs[self.allocations.traded]
        gradient = np.append(gradient - mean_gradient, trading_costs) / self.unit
        whole_hessian = np.zeros((len(v), len(v)))
        whole_hessian[self.head, self.head] = hessian / self.unit
        limits = self.first_limits - v @ self.normals
        floor = self.allocations.mean_floor
        if floor is None:
            return LocalModel(gradient, whole_hessian, limits, self.normals)

        normal = np.zeros(len(v))
        normal[self.head] = -mean_gradient
        fall = math.sqrt(reach.value) if floor.reach else 0.0
        if fall:
            fall_gradient = reach.half_gradient / fall
            normal[self.head] += fall_gradient
            fall_hessian = (reach.matrix - np.outer(fall_gradient, fall_gradient)) / fall
            whole_hessian[self.head, self.head] += duals[-1] / self.floor_unit * fall_hessian
        surplus = (self.means @ allocation - fall - floor.floor) / self.floor_unit
        normals = np.column_stack([self.normals, normal / self.floor_unit])
        return LocalModel(gradient, whole_hessian, np.append(limits, surplus), normals)

    def saddle_at(self, allocation: Array) -> Saddle:
        margins = self.margins
        theta = np.append(allocation, -self.means @ allocation)
        shares = np.ones(margins.n_samples)
        if margins.norm is None:
            return Saddle(theta, margins.weights, shares, price=0.0)
        variance, reach = self._quadratics(allocation)
        excess = self._price_above_aversion(variance.value, reach.value)
        price = self.aversion + excess
        gain = margins.gain(theta) or TINY
        steps = (1 / (2 * price) + self.aversion / excess * margins.at(theta)) / gain
        theta[-1] += 1 / (2 * price)
        direction = margins.norm.steepest(margins.slopes_at(theta))
        budget_price = price * gain**2 * self.radius
        return Saddle(theta, margins.weights, shares, direction, steps, price=budget_price, steps_are_signed=True)
