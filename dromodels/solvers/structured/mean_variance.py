"""A mean-variance portfolio at radius 0, or at order 2, where only the returns' moments matter.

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
from dromodels.solvers.structured.gains import Affine, gain_of
from dromodels.solvers.structured.linear_algebra import TINY, Cholesky, weighted_gram
from dromodels.solvers.structured.margins import Margins, Saddle, SquaredLink
from dromodels.solvers.structured.smooth_program import LocalModel, Minimum, minimiser

# Newton's method on λ converges quadratically from below, so a last change this small leaves only rounding.
_ROOT_TOLERANCE = 1e-9
_MOST_ROOT_STEPS = 50
# With too small a unit of v the method creeps, while too large a one costs nothing.
_SHARE_SAFETY = 3


def solve_mean_variance(margins: Margins, radius: float, deadline: Deadline) -> Saddle | None:
    """None if the method fails, as it does if the limits conflict."""
    portfolio = MeanVariance(margins, radius)
    if not portfolio.basis.any():
        return None
    found = minimiser(portfolio.model_at, portfolio.n_variables, deadline)
    return None if found is None else portfolio.saddle_at(found)


class Quadratic(NamedTuple):
    """xᵀQx and Qx at one allocation, and Q, in the coordinates of v."""

    value: float
    half_gradient: Array
    matrix: Array


class MeanVariance:
    """v holds coordinates that keep the equalities, then the sizes of the trades, and then those of the `gain`.

    All are in typical shares. The allocation is origin + basis @ v.
    """

    def __init__(self, margins: Margins, radius: float) -> None:
        assert margins.allocations is not None and isinstance(margins.link, SquaredLink)
        self.margins = margins
        self.allocations = allocations = margins.allocations
        self.aversion = margins.link.curvature
        self.radius = radius
        self.last_excess = 0.0
        self.means = margins.weights @ margins.features
        self.covariance = weighted_gram((margins.features - self.means).T, margins.weights)
        self.squared_reach = (radius * margins.units[:-1]) ** 2

        self.share = self._typical_share()
        self.gain = gain_of(margins, self.share)
        matrix, bound = allocations.equalities
        self.origin = np.linalg.lstsq(matrix, bound)[0]
        tangent = self.share * null_space(matrix)
        self.n_variables = tangent.shape[1] + len(allocations.traded) + self.gain.n_sizes
        self.basis = np.pad(tangent, ((0, 0), (0, self.n_variables - tangent.shape[1])))
        self.trades = np.eye(len(allocations.traded), self.n_variables, tangent.shape[1])
        self.allocation = Affine(self.origin, self.basis)

        self.gain_parts = self.gain.parts(self.allocation)
        self.variance_matrix = self.basis.T @ self.covariance @ self.basis
        self.reach_matrix = radius**2 * (self.gain_parts.matrix.T @ self.gain_parts.matrix)
        self.gain_slacks = self.gain.slacks(self.allocation)
        self.normals, self.first_limits = self._linear_limits()
        self.trading_costs = self.share * allocations.costs[allocations.traded] @ self.trades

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
        # A gain in the 1-norm can be √d times that in the 2-norm, and keeps the positions smaller.
        norm = self.margins.norm
        norm_ratio = 1 if norm is None else len(self.means) ** max(2 / norm.dual_order - 1, 0)
        curvature = 2 * self.aversion * (self.covariance + np.diag(norm_ratio * self.squared_reach))
        positions = Cholesky(curvature).solve(self.means - self.means.mean())
        return equal_share + _SHARE_SAFETY * float(np.minimum(np.abs(positions), room).mean())

    def _linear_limits(self) -> tuple[Array, Array]:
        """Their normals, and their slacks at v = 0. The gain's come first. A user's row has a largest entry of 1."""
        allocations = self.allocations
        traded = allocations.traded
        matrix, bound = allocations.inequalities
        sizes = self.share * np.maximum(np.abs(matrix).max(axis=1), TINY)
        changes = self.basis[traded] / self.share
        first_changes = (self.origin - allocations.previous)[traded] / self.share
        limits = [
            (-self.gain_slacks.matrix, self.gain_slacks.offset),
            (matrix @ self.basis / sizes[:, None], (bound - matrix @ self.origin) / sizes),
            (changes - self.trades, -first_changes),
            (-changes - self.trades, first_changes),
        ]
        if allocations.max_turnover < math.inf:
            limits.append((self.trades.sum(axis=0), np.array([allocations.max_turnover / self.share])))
        normals, slacks = zip(*limits, strict=True)
        return np.vstack(normals).T.copy(), np.concatenate(slacks)

    def _quadratics(self, v: Array) -> tuple[Quadratic, Quadratic]:
        """S and G."""
        allocation = self.allocation.at(v)
        covariances = self.covariance @ allocation
        reaches = self.radius * self.gain_parts.at(v)
        reach_gradient = self.radius * reaches @ self.gain_parts.matrix
        return (
            Quadratic(max(float(allocation @ covariances), TINY), covariances @ self.basis, self.variance_matrix),
            Quadratic(max(float(reaches @ reaches), TINY), reach_gradient, self.reach_matrix),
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
        # Near S = 0 a full step would jump the kink, so the saving counts only as far as λ has settled.
        last_excess = self.last_excess or excess
        self.last_excess = excess
        settled = np.sqrt(min(excess / last_excess, last_excess / excess))
        return gradient, hessian - np.outer(mixed, settled * mixed / price_curvature)

    def model_at(self, v: Array, duals: Array) -> LocalModel:
        """The floor on the mean is the last limit."""
        variance, reach = self._quadratics(v)
        gradient, hessian = self.risk_derivatives(variance, reach)
        mean_gradient = self.means @ self.basis
        gradient = (gradient - mean_gradient + self.trading_costs) / self.unit
        hessian /= self.unit
        limits = self.first_limits - v @ self.normals
        floor = self.allocations.mean_floor
        if floor is None:
            return LocalModel(gradient, hessian, limits, self.normals)

        normal = -mean_gradient
        fall = math.sqrt(reach.value) if floor.reach else 0.0
        if fall:
            fall_gradient = reach.half_gradient / fall
            normal += fall_gradient
            fall_hessian = (reach.matrix - np.outer(fall_gradient, fall_gradient)) / fall
            hessian += duals[-1] / self.floor_unit * fall_hessian
        surplus = (self.means @ self.allocation.at(v) - fall - floor.floor) / self.floor_unit
        normals = np.column_stack([self.normals, normal / self.floor_unit])
        return LocalModel(gradient, hessian, np.append(limits, surplus), normals)

    def direction_at(self, found: Minimum) -> Array:
        """The move of length 1 that raises the loss most, and leaves the allocation no gradient."""
        duals = found.duals[: len(self.gain_slacks.offset)]
        return np.append(-self.gain.subgradient(self.allocation.at(found.v), duals), 0.0)

    def saddle_at(self, found: Minimum) -> Saddle:
        margins = self.margins
        allocation = self.allocation.at(found.v)
        theta = np.append(allocation, -self.means @ allocation)
        shares = np.ones(margins.n_samples)
        if margins.norm is None:
            return Saddle(theta, margins.weights, shares, price=0.0)
        gain = margins.gain(theta) or TINY
        variance, _ = self._quadratics(found.v)
        excess = self._price_above_aversion(variance.value, max((self.radius * gain) ** 2, TINY))
        price = self.aversion + excess
        steps = (1 / (2 * price) + self.aversion / excess * margins.at(theta)) / gain
        theta[-1] += 1 / (2 * price)
        direction = self.direction_at(found)
        budget_price = price * gain**2 * self.radius
        return Saddle(theta, margins.weights, shares, direction, steps, price=budget_price, steps_are_signed=True)
