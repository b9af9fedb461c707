"""weight · ‖u‖_q as a term, for any q. Its subgradient z lies in the unit ball of the conjugate order p."""

import math

import numpy as np

from dromodels.convex.norms import conjugate_exponent, lengths
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import TINY, dot
from dromodels.solvers.structured.mehrotra.hinges import Hinges
from dromodels.solvers.structured.mehrotra.terms import (
    Aim,
    Bound,
    Change,
    Linearisation,
    PerProgram,
    Residuals,
    Steps,
    Term,
    both,
)

# A secant between points that are this close, relatively, would be lost in rounding.
_SHORTEST_SECANT = 1e-6
# The curve's slope is 0 or infinite at its middle. A barrier would keep it within a factor of 1 that grows as the spare
# room in the ball shrinks, and so do we. Otherwise the first steps would overshoot, or lose their digits.
_SLOPE_PER_SPARE = 0.01
_LEAST_SLOPE = 1e-8
# The bound t stays above this share of the norm, and the spare room above this share of what z lacks to be optimal.
_LEAST_BOUND = 0.5
_SPARE_PER_INFEASIBILITY = 0.01
# A step adds at most this multiple of t to it. Beyond that, the linearisation of t x says nothing.
_MOST_GROWTH = 2


def norm_term(order: float, values: Array, weight: PerProgram, mu: PerProgram, degree: float) -> Term:
    """The term on its central path, where its gap is `degree` · μ."""
    if order == 1:
        return AbsoluteSum(values, weight, mu, degree)
    if order == math.inf:
        return LargestSize(values, weight, mu, degree)
    return SmoothNorm(order, values, weight, mu, degree)


class AbsoluteSum(Hinges):
    """|u| is twice the hinge with the slopes −½ and ½."""

    def __init__(self, values: Array, weight: PerProgram, mu: PerProgram, degree: float) -> None:
        weights = np.full_like(values, 2 * weight)
        super().__init__(values, weights, -0.5, mu, centrality=degree / (2 * weights.sum(axis=0)))

    @property
    def subgradient(self) -> Array:
        return 2 * self.shares - 1


class LargestSize(Term):
    """The least t with slacks t − u ≥ 0 and t + u ≥ 0. Their duals z⁺ and z⁻ sum to 1, and z = z⁺ − z⁻.

    With k = z / s for each pair, K = k⁺ + k⁻ and κ = 4 k⁺k⁻ / K, a Newton step has

        Δz± = ±k± e + κ ((R⁺ + R⁻) / 2 − Δt) / 2.
    """

    def __init__(self, values: Array, weight: PerProgram, mu: PerProgram, degree: float) -> None:
        self.n_rows = len(values)
        self.weight = weight
        centrality = degree / (2 * self.n_rows * weight)
        bound = np.abs(values).max(axis=0) + degree * mu / weight
        slacks = np.concatenate([bound - values, bound + values])
        super().__init__(slacks, mu * centrality / slacks, np.full_like(slacks, weight), centrality)

    def _sides(self, pairs: Array) -> tuple[Array, Array]:
        return pairs[: self.n_rows], pairs[self.n_rows :]

    @property
    def subgradient(self) -> Array:
        upper, lower = self._sides(self.duals)
        return (upper - lower) / self.duals.sum(axis=0)

    def linearise(self) -> Linearisation:
        self._dual_over_slack = self.duals / self.slacks
        upper, lower = self._sides(self._dual_over_slack)
        self._scaling = upper + lower
        self._coupling = 4 * upper * lower / self._scaling
        bound = Bound((upper - lower) / self._scaling, self.weight * self._coupling.sum(axis=0))
        return Linearisation(self.weight * np.subtract(*self._sides(self.duals)), self.weight * self._scaling, bound)

    def residuals(self, aim: Aim | None) -> Residuals:
        pairs = self.pair_residuals(aim)
        rows = np.subtract(*self._sides(self._dual_over_slack * pairs)) / self._scaling
        missing = 1 - self.duals.sum(axis=0) - dot(self._coupling, np.add(*self._sides(pairs))) / 2
        return Residuals(pairs, rows, self.weight * missing)

    def change(self, residuals: Residuals, excess: Array, bound_change: PerProgram) -> Change:
        shared = self._coupling * (np.add(*self._sides(residuals.pairs)) / 2 - bound_change) / 2
        dual_changes = self._dual_over_slack * np.concatenate([excess, -excess]) + both(shared)
        return Change(residuals.pairs - dual_changes / self._dual_over_slack, dual_changes)


def _signed_power(values: Array, exponent: float) -> Array:
    return values if exponent == 1 else np.copysign(np.abs(values) ** exponent, values)


class SmoothNorm(Term):
    """For 1 < q < ∞, the most of z·u within Σ |zⱼ|ᵖ / p + s = 1 / p. The spare room s ≥ 0 has the multiplier t.

    That is the one pair, and at an optimum t = ‖u‖. The other condition is u = t x, where each (xⱼ, zⱼ) lies on the
    curve z = sign(x) |x|^(q − 1). Its tangents mislead, so the slope h is that of the secant from the point that z
    gives to the one that u / t gives. On the curve s · z = μ, that secant is the usual primal-dual scaling. Then

        Δz = h (u − t x + Δu − x Δt) / t.
    """

    def __init__(self, order: float, values: Array, weight: PerProgram, mu: PerProgram, degree: float) -> None:
        self.order = order
        self.dual_order = conjugate_exponent(order)
        self.n_rows = len(values)
        self.weight = weight
        self.values = np.copy(values)
        centrality = degree / weight
        bound = _lengths(values, order) + self.dual_order * mu * centrality
        self.z = _signed_power(values / bound, order - 1)
        slacks = np.array([bound])
        super().__init__(slacks, mu * centrality / slacks, np.full_like(slacks, weight), centrality)

    @property
    def subgradient(self) -> Array:
        return self.z / np.maximum(_lengths(self.z, self.dual_order), 1)

    def _recentre(self) -> None:
        """Raise t and s if they fell too soon, which would cut all further steps short."""
        length = _lengths(self.values, self.order)
        np.maximum(self.slacks, _LEAST_BOUND * length, out=self.slacks)
        shortfall = np.abs(length - dot(self.values, self.z)) / self.slacks[0]
        excess = np.maximum(_lengths(self.z, self.dual_order) - 1, 0)
        np.maximum(self.duals, _SPARE_PER_INFEASIBILITY * (shortfall + excess), out=self.duals)
        self.infeasibility = self.weight * self.slacks[0] * (shortfall + excess)

    def linearise(self) -> Linearisation:
        bound = self.slacks[0]
        self._x = _signed_power(self.z, self.dual_order - 1)
        self._slopes = np.ones_like(self.z) if self.order == 2 else self._secants()
        curvature = self.weight * self.duals[0] / bound
        return Linearisation(self.weight * self.z, self.weight / bound * self._slopes, Bound(self._x, curvature))

    def _secants(self) -> Array:
        run = np.clip(self.values / self.slacks[0], -1, 1) - self._x
        shortest = _SHORTEST_SECANT * np.abs(self._x) + TINY
        run = np.where(np.abs(run) > shortest, run, shortest)
        rise = _signed_power(self._x + run, self.order - 1) - self.z
        least = _SLOPE_PER_SPARE * self.duals[0]
        return np.clip(rise / run, np.maximum(least, _LEAST_SLOPE), 1 / least)

    def residuals(self, aim: Aim | None) -> Residuals:
        bound = self.slacks[0]
        spare = self.duals[0]
        pairs = self.pair_residuals(aim)
        rows = self.values - bound * self._x
        missing = (1 - dot(self._x, self.z)) / self.dual_order - spare - pairs[0] * spare / bound
        if aim is not None:
            # The second-order terms of t x and of the ball.
            z_change, _ = aim.predictor.rest
            x_change = aim.damping * z_change / self._slopes
            rows -= aim.predictor.slacks[0] * x_change
            missing -= dot(x_change, z_change) / 2
        return Residuals(pairs, rows, self.weight * missing)

    def change(self, residuals: Residuals, excess: Array, bound_change: PerProgram) -> Change:
        slack_changes = np.array([bound_change])
        dual_changes = (residuals.pairs - slack_changes) * self.duals / self.slacks
        z_change = self._slopes * excess / self.slacks[0]
        value_change = excess - residuals.rows + self._x * bound_change
        return Change(slack_changes, dual_changes, (z_change, value_change))

    def longest_steps(self, change: Change, fraction: PerProgram) -> Steps:
        steps = super().longest_steps(change, fraction)
        growth = change.slacks[0] / self.slacks[0]
        return Steps(np.minimum(steps.primal, _MOST_GROWTH / np.maximum(growth, _MOST_GROWTH)), steps.dual)

    def move(self, change: Change, steps: Steps) -> None:
        super().move(change, steps)
        z_change, value_change = change.rest
        self.values += steps.primal * value_change
        # A step may leave the ball. Beyond the cube around it, a high power of z would explode.
        self.z = np.maximum(np.minimum(self.z + steps.dual * z_change, 1), -1)
        self._recentre()


def _lengths(columns: Array, order: float) -> PerProgram:
    return np.sqrt(dot(columns, columns)) if order == 2 else lengths(columns.T, order)
