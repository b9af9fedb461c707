"""Newton's method on the dual of a ready problem, under any smooth ball without a support.

    min over θ, λ of  λr + min over ρ of [ρ + Σᵢ wᵢ λ f*((sᵢ(θ, λ) − ρ) / λ)]

The inner minimum is solved exactly at each point. Kinks and side constraints get logarithmic
barriers, whose parameter μ falls to about 1e-9 of the loss. Each step is one small Cholesky factor.

The gradient is the barrier function's own, so a line search on it converges. The Hessian uses running
estimates of the multipliers instead, which takes far fewer steps (Chan, Golub and Mulet, 1999).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.convex.divergences import Divergence
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.interior import SIDE_WEIGHT, cone_inverse, cone_shrinkage, reflected
from dromodels.solvers.structured.preconditioner import Limits, cholesky


class Rows(ABC):
    """The samples' levels s as a function of v, whose last entry is the price λ.

    `state` is affine in v, and is updated by increments so that tiny margins keep their precision.
    """

    start: Array
    cost: Array
    lift: Array

    @abstractmethod
    def change(self, step: Array) -> Array:
        """How a step in v changes the state."""

    @abstractmethod
    def levels(self, state: Array, barrier: float) -> Any:
        """An object whose `values` are s."""

    @abstractmethod
    def gradient(self, levels: Any, loads: Array) -> Array:
        """Σᵢ loadᵢ ∇sᵢ, in the coordinates of `lift`."""

    @abstractmethod
    def hessian(self, levels: Any, state: Array, mass: Array, gives: Array | None) -> Array:
        """Σᵢ massᵢ ∇²sᵢ + Σᵢ giveᵢ ∇sᵢ ∇sᵢᵀ, in the coordinates of `lift`."""

    def learn(self, levels: Any, change: Array) -> None:
        """Update any estimates of multipliers, given the full Newton step's change of state."""
        return


@dataclass(frozen=True, eq=False)
class Point:
    v: Array
    state: Array
    slack: Array
    levels: Any
    mass: Array
    slopes: Array
    merit: float


def is_smooth(divergence: Divergence | None) -> bool:
    """Whether f* has curvature where the ratios are near 1."""
    if divergence is None:
        return True
    ratios = divergence.conjugate_derivative(divergence.derivative(np.array([0.5, 0.9, 1.1, 2.0])))
    return bool(np.allclose(ratios, [0.5, 0.9, 1.1, 2.0]))


def with_price(limits: Limits, price: float, gain_per_price: float | None) -> Limits:
    """Add λ ≥ 0 as the last variable; under a linear cost, the bound gain ≤ gain_per_price · λ."""
    gain_row = np.append(limits.gain_row, 0.0)
    row, slack = np.append(0 * limits.gain_row, 1.0), price
    if gain_per_price is not None:
        row, slack = gain_per_price * row - gain_row, gain_per_price * price - limits.gain
    return replace(
        limits,
        matrix=np.insert(np.pad(limits.matrix, ((0, 0), (0, 1))), limits.n_linear, row, axis=0),
        slack=np.insert(limits.slack, limits.n_linear, slack),
        n_linear=limits.n_linear + 1,
        cones=[slice(cone.start + 1, cone.stop + 1) for cone in limits.cones],
        gain_row=gain_row,
        raising=None if limits.raising is None else np.append(limits.raising, 1 / (gain_per_price or math.inf)),
    )


class BarrierMethod:
    """`size` is the size of the loss, and `price` the value of λ at v = 0."""

    def __init__(self, rows: Rows, limits: Limits, ambiguity_set: AmbiguitySet, price: float, size: float) -> None:
        self.rows, self.limits, self.size = rows, limits, size
        self.weights, self.divergence = ambiguity_set.weights[ambiguity_set.active], ambiguity_set.divergence
        # A ball with nothing to price still gets a λ, which its barrier keeps harmless.
        self.budget = ambiguity_set.budget if ambiguity_set.is_priced else size / price
        self.side = SIDE_WEIGHT / limits.count
        # The estimate of slack times multiplier for each side constraint.
        self.products = np.zeros(limits.count)
        # On separable data the barriers alone would push the decision to infinity. This pull fades with μ.
        self.pull = np.append(np.full(len(rows.cost) - 1, 1e-3 / size**2), 0.0)

    def _point(self, v: Array, state: Array, slack: Array, barrier: float) -> Point:
        price, levels = state[-1], self.rows.levels(state, barrier)
        mass, slopes, top = self.weights, levels.values, levels.values.max()
        value = self.weights @ levels.values
        if self.divergence is not None and top < math.inf:
            slopes = (levels.values - top) / price
            ratios, shift = self.divergence.worst_case_ratios(slopes, self.weights)
            mass, slopes = self.weights * ratios, slopes - shift
            value = mass @ levels.values - price * (self.weights @ self.divergence.value(ratios))
        value += price * self.budget + self.rows.cost @ v
        logs = np.log(slack[: self.limits.n_linear]).sum()
        logs += sum(np.log(slack[cone][0] / cone_inverse(slack[cone])[0]) / 2 for cone in self.limits.cones)
        merit = value + barrier * (self.pull @ v**2 / 2 - self.side * logs)
        return Point(v, state, slack, levels, mass, slopes, merit)

    def duals(self, point: Point, barrier: float) -> Array:
        """The multipliers of the side constraints."""
        inverses = [cone_inverse(point.slack[cone]) for cone in self.limits.cones]
        return barrier * self.side * np.concatenate([1 / point.slack[: self.limits.n_linear], *inverses])

    def _derivatives(self, point: Point, barrier: float) -> tuple[Array, Array]:
        limits, price = self.limits, point.state[-1]
        rows, levels = self.rows, point.levels
        gradient = rows.gradient(levels, point.mass)
        gradient[-1] += self.budget
        if self.divergence is None:
            hessian = rows.hessian(levels, point.state, point.mass, None)
        else:
            ratios = point.mass / self.weights
            gradient[-1] -= self.weights @ self.divergence.value(ratios)
            # f*'' is 1 / f'', and a difference of f' stays inside the domain where one of f*' may not.
            ratios = np.maximum(ratios, 1e-100)
            bends = self.divergence.derivative(ratios * (1 + 1e-6)) - self.divergence.derivative(ratios)
            gives = 1e-6 / price * point.mass / np.maximum(bends, 1e-14)
            # Reweighting adds the covariance, under `gives`, of ∇s less the slopes in the direction of λ.
            slopes, total = point.slopes - gives @ point.slopes / gives.sum(), rows.gradient(levels, gives)
            hessian = rows.hessian(levels, point.state, point.mass, gives) - np.outer(total, total / gives.sum())
            mixed = rows.gradient(levels, gives * slopes)
            hessian[-1] -= mixed
            hessian[:, -1] -= mixed
            hessian[-1, -1] += gives @ slopes**2
        lift, linear = self.rows.lift, limits.matrix[: limits.n_linear] / point.slack[: limits.n_linear, None]
        bend = linear.T @ (self.products[: limits.n_linear, None] * linear)
        for cone, product in zip(limits.cones, self.products[limits.n_linear :], strict=True):
            sides, slack = limits.matrix[cone], point.slack[cone]
            inverse = cone_inverse(slack)
            pull = inverse @ sides
            bend += product * (2 * np.outer(pull, pull) - inverse[0] / slack[0] * (sides.T @ reflected(sides)))
        gradient = gradient @ lift + self.rows.cost - self.duals(point, barrier) @ limits.matrix
        hessian = lift.T @ hessian @ lift + self.side * bend + barrier * np.diag(self.pull)
        return gradient + barrier * self.pull * point.v, hessian

    def _growths(self, slack: Array, change: Array) -> Array:
        """The relative change of each side constraint's slack, to first order."""
        cones = [2 * cone_inverse(slack[cone]) @ change[cone] for cone in self.limits.cones]
        return np.append(change[: self.limits.n_linear] / slack[: self.limits.n_linear], cones)

    def _advance(self, point: Point, step: Array, decrease: float, barrier: float) -> Point | None:
        """Backtrack from the longest step that stays well inside the side constraints."""
        limits, state_change, slack_change = self.limits, self.rows.change(step), self.limits.matrix @ step
        growths = self._growths(point.slack, slack_change)
        # Along the wall of the norm's cone a straight step must be tiny. Raising g bends it to the wall.
        norm = point.slack[limits.cones[0]] if limits.raising is not None else np.ones(1)
        bends = np.linalg.norm(norm[1:]) > 0.7 * norm[0]
        shrinkages = [cone_shrinkage(point.slack[cone], slack_change[cone]) for cone in limits.cones]
        if bends:
            wall = reflected(np.append(1, norm[1:] / np.linalg.norm(norm[1:])))
            shrinkages[0] = -(wall @ slack_change[limits.cones[0]]) / (wall @ norm)
        length = 0.99 / max(0.99, -growths[: limits.n_linear].min(), *shrinkages)
        rounding = 1e-14 * (abs(point.merit) + point.state[-1] * (self.divergence is not None))
        for _ in range(30):
            v, state, slack = (
                point.v + length * step,
                point.state + length * state_change,
                point.slack + length * slack_change,
            )
            if bends and limits.raising is not None:
                moved = slack[limits.cones[0]][1:]
                rise = (np.linalg.norm(moved) + moved @ wall[1:]) * limits.raising
                v, slack = v + rise, slack + limits.matrix @ rise
                state[-2:] += self.rows.lift[-2:] @ rise
            trial = self._point(v, state, slack, barrier)
            rise = trial.merit - point.merit
            # A level jumps slightly where a second best move first appears. Steps must be able to cross that.
            jumps = decrease > barrier and any(getattr(each.levels, "rivals", None) for each in (point, trial))
            if rise <= rounding + 0.3 * barrier * jumps - 0.05 * length * decrease:
                self.rows.learn(point.levels, state_change)
                multipliers = np.maximum(barrier - self.products * growths, 0.05 * self.products)
                self.products = np.clip(multipliers * (1 + length * growths), 1e-3 * barrier, 1e3 * barrier)
                return trial
            # The minimum of the parabola through what is known, within safe bounds.
            shrink = length * decrease / (2 * (rise + length * decrease)) if math.isfinite(rise) else 0.0
            length *= min(max(shrink, 0.1), 0.6)
        return None

    def run(self, deadline: Deadline, barrier: float) -> tuple[Point, float]:
        """Follow the path from the barrier parameter `barrier`. Returns the last point and parameter."""
        point = self._point(0 * self.rows.cost, self.rows.start, self.limits.slack, barrier)
        self.products += barrier
        n_steps, last = 0, math.inf
        for _ in range(400):
            gradient, hessian = self._derivatives(point, barrier)
            step = cholesky(hessian)(-gradient)
            decrease = float(-gradient @ step)
            if not decrease >= 0 or deadline.passed:
                break
            floor = 1e-9 * max(abs(point.mass @ np.abs(point.levels.values)), 1e-4 * self.size)
            is_last = barrier <= 2 * floor
            if is_last and (decrease <= 1e-13 * floor or last / 2 < decrease < 1e-7 * floor or n_steps > 60):
                break
            trial = self._advance(point, step, decrease, barrier)
            if trial is None and is_last:
                break
            point, n_steps, last = trial or point, n_steps + 1, decrease
            if not is_last and (decrease <= 0.3 * barrier or n_steps > 40 or trial is None):
                barrier = max(barrier * (0.1 if n_steps > 2 else 0.02 if decrease > 0.01 * barrier else 0.001), floor)
                point, n_steps, last = self._point(point.v, point.state, point.slack, barrier), 0, math.inf
        return point, barrier
