"""The barrier method: Newton's method on the function φ of `barrier_function`, for a falling sequence of μ.

The gradient is φ's own, so a line search on φ converges. The Hessian uses running estimates of the duals in place of
μ / slack, as a primal-dual method would, which takes far fewer steps (Chan, Golub and Mulet, 1999).
"""

import math
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured import second_order_cone as soc
from dromodels.solvers.structured.barrier_function import BarrierFunction, LevelsT, Point
from dromodels.solvers.structured.linear_algebra import Cholesky
from dromodels.solvers.structured.newton import NewtonMethod, step_to_boundary

# μ starts at this share of the loss's scale, and ends at this share of the mean level: well within a certificate's gap.
_INITIAL_MU = 0.1
_FINAL_MU = 1e-9
# A loss that tends to 0 counts as this share of its scale, so that μ has an end.
_SMALLEST_LOSS = 1e-4
# A point is centred once its squared Newton decrement is this share of μ, and almost exactly so at the second share.
_CENTRED = 0.3
_WELL_CENTRED = 0.01
# μ falls by the first factor after a centring of more than so many steps. After a quicker one it falls by the second,
# or by the third if the point is well centred. These are tuned on the benchmarks.
_QUICK_CENTRING_STEPS = 2
_CAUTIOUS_REDUCTION = 0.1
_USUAL_REDUCTION = 0.02
_BOLD_REDUCTION = 0.001
# The last centring goes on until the squared decrement is this share of μ, since the lower bound pays for what is left
# of the gradient. Below the second share, a decrement that no longer halves is taken for rounding.
_CONVERGED = 1e-13
_NEARLY_CONVERGED = 1e-7
# A centring that needs more steps than these is not converging.
_MOST_CENTRING_STEPS = 40
_MOST_FINAL_STEPS = 60

# A step goes at most this fraction of the way to the boundary.
_STEP_FRACTION = 0.99
# Armijo's condition: a step must achieve this share of the decrease that the gradient predicts.
_SUFFICIENT_DECREASE = 0.05
_MOST_BACKTRACKS = 30
# A backtrack keeps between these shares of the step, so that a poor parabola neither stalls it nor wastes a trial.
_SHORTEST_BACKTRACK = 0.1
_LONGEST_BACKTRACK = 0.6
# The relative error of φ's computed value.
_ROUNDING = 1e-14
# Where a level may jump, a step may raise φ by this share of μ, or it could never cross the jump.
_JUMP_ALLOWANCE = 0.3
# Beyond this value of ‖s₁‖ / s₀, the boundary of the norm's cone would cut a straight step short.
_NEAR_BOUNDARY = 0.7

# One step leaves an estimated dual at least this share of its value, so that it stays positive.
LEAST_DUAL_SHARE = 0.05
# An estimate of slack times dual stays within this factor of μ, so that the Hessian stays near φ's own.
_COMPLEMENTARITY_RANGE = 1e3


class Direction(NamedTuple):
    """Δv = −H⁻¹∇φ, the changes of state and slack that go with it, and the squared Newton decrement −∇φ·Δv."""

    v: Array
    state: Array
    slack: Array
    decrement: float


class BarrierMethod(NewtonMethod[Direction, Point[LevelsT]]):
    """Follows the central path from v = 0."""

    max_iterations = 400
    final_share = _FINAL_MU
    converged = _CONVERGED
    nearly_converged = _NEARLY_CONVERGED

    def __init__(self, function: BarrierFunction[LevelsT], deadline: Deadline) -> None:
        super().__init__(deadline)
        self.function = function
        self.constraints = function.constraints
        self.mu = _INITIAL_MU * function.scale
        self.point = function.origin(self.mu)
        # Each side constraint's slack times its estimated dual.
        self.complementarity = np.full(self.constraints.count, self.mu)
        self.final_mu = 0.0
        self.n_centring_steps = 0
        self.last_decrement = math.inf

    def direction(self) -> Direction | None:
        point = self.point
        gradient = self.function.gradient(point, self.mu)
        self.factor = Cholesky(self.function.hessian(point, self.mu, self.complementarity))
        direction = self._newton_direction(gradient)
        mean_level = float(point.mass @ np.abs(point.levels.values))
        self.final_mu = self.final_share * max(mean_level, _SMALLEST_LOSS * self.function.scale)
        # Overflow shows as a decrement of NaN.
        return None if not direction.decrement >= 0 or self._has_converged(direction.decrement) else direction

    def _newton_direction(self, gradient: Array) -> Direction:
        dv = self.factor.solve(-gradient)
        state_change = self.function.level_function.state_change(dv)
        return Direction(dv, state_change, self.constraints.matrix @ dv, float(-gradient @ dv))

    def step(self, direction: Direction) -> bool:
        has_moved = self._line_search(direction)
        self.n_centring_steps += 1
        self.last_decrement = direction.decrement
        if self._is_last_centring():
            return has_moved
        is_centred = direction.decrement <= _CENTRED * self.mu
        if is_centred or not has_moved or self.n_centring_steps > _MOST_CENTRING_STEPS:
            self._reduce_mu()
        return True

    def result(self) -> Point[LevelsT]:
        return self.point

    def side_duals(self) -> Array:
        return self.function.side_duals(self.point, self.mu)

    def _is_last_centring(self) -> bool:
        # The final μ moves a little with the point, so μ need not meet it exactly.
        return self.mu <= 2 * self.final_mu

    def _has_converged(self, decrement: float) -> bool:
        if not self._is_last_centring():
            return False
        has_stalled = self.last_decrement / 2 < decrement < self.nearly_converged * self.final_mu
        return decrement <= self.converged * self.final_mu or has_stalled or self.n_centring_steps > _MOST_FINAL_STEPS

    def _reduce_mu(self) -> None:
        """The easier the last centring was, the further μ falls."""
        if self.n_centring_steps > _QUICK_CENTRING_STEPS:
            factor = _CAUTIOUS_REDUCTION
        elif self.last_decrement > _WELL_CENTRED * self.mu:
            factor = _USUAL_REDUCTION
        else:
            factor = _BOLD_REDUCTION
        self.mu = max(factor * self.mu, self.final_mu)
        self.point = self.function.at(self.point.v, self.point.state, self.point.slack, self.mu)
        self.n_centring_steps = 0
        self.last_decrement = math.inf

    def _line_search(self, direction: Direction) -> bool:
        """Backtrack from the longest step that the side constraints allow, and say whether one was taken."""
        normal = self._boundary_normal()
        length = self._longest_step(direction, normal)
        for _ in range(_MOST_BACKTRACKS):
            trial = self._trial_point(direction, length, normal)
            increase = trial.value - self.point.value
            predicted_decrease = length * direction.decrement
            if increase <= self._noise(trial, direction) - _SUFFICIENT_DECREASE * predicted_decrease:
                self._update_duals(direction, length)
                self.point = trial
                return True
            length *= _backtracking_factor(increase, predicted_decrease)
        return False

    def _boundary_normal(self) -> Array | None:
        """The inward normal (1, −s₁ / ‖s₁‖) of the norm's cone, if the point is near its boundary."""
        if self.constraints.raise_norm_bound is None:
            return None
        slack = self.point.slack[self.constraints.cones[0]]
        radius = np.linalg.norm(slack[1:])
        if not radius > _NEAR_BOUNDARY * slack[0]:
            return None
        return np.append(1, -slack[1:] / radius)

    def _longest_step(self, direction: Direction, normal: Array | None) -> float:
        """With a `normal`, the step will follow the norm's cone, which then limits it only by its tangent plane."""
        slack = self.point.slack
        linear = slice(self.constraints.n_linear)
        cones = self.constraints.cones
        lengths = [step_to_boundary(slack[linear], direction.slack[linear], _STEP_FRACTION)]
        if normal is not None:
            norm_cone, *cones = cones
            distance = normal @ slack[norm_cone]
            lengths.append(step_to_boundary(distance, normal @ direction.slack[norm_cone], _STEP_FRACTION))
        lengths += [soc.step_to_boundary(slack[cone], direction.slack[cone], _STEP_FRACTION) for cone in cones]
        return min(lengths)

    def _trial_point(self, direction: Direction, length: float, normal: Array | None) -> Point[LevelsT]:
        v = self.point.v + length * direction.v
        state = self.point.state + length * direction.state
        slack = self.point.slack + length * direction.slack
        if normal is not None:
            # A second-order correction: the norm's bound rises by as much as the norm exceeds its linearisation.
            argument = slack[self.constraints.cones[0]][1:]
            excess = np.linalg.norm(argument) + argument @ normal[1:]
            correction = excess * self.constraints.raise_norm_bound
            v += correction
            slack += self.constraints.matrix @ correction
            # Of the state, that changes only the gain and the price, which are also the last two coordinates.
            state[-2:] += self.function.level_function.coordinates[-2:] @ correction
        return self.function.at(v, state, slack, self.mu)

    def _noise(self, trial: Point[LevelsT], direction: Direction) -> float:
        """How much φ may seem to rise in a step that is in fact good."""
        size = abs(self.point.value)
        if self.function.divergence is not None:
            # λ D_f sums terms of both signs, each about as large as λ.
            size += self.point.price
        may_jump = self.function.level_function.may_jump
        if direction.decrement > self.mu and (may_jump(self.point.levels) or may_jump(trial.levels)):
            return _ROUNDING * size + _JUMP_ALLOWANCE * self.mu
        return _ROUNDING * size

    def _update_duals(self, direction: Direction, length: float) -> None:
        """The duals take a full Newton step on sz = μ, which gives s (z + Δz) = μ − sz · Δs / s."""
        self.function.level_function.update_duals(self.point.levels, direction.state)
        changes = self.constraints.relative_changes(self.point.slack, direction.slack)
        at_old_slack = np.maximum(self.mu - self.complementarity * changes, LEAST_DUAL_SHARE * self.complementarity)
        at_new_slack = at_old_slack * (1 + length * changes)
        self.complementarity = np.clip(at_new_slack, self.mu / _COMPLEMENTARITY_RANGE, self.mu * _COMPLEMENTARITY_RANGE)


def _backtracking_factor(increase: float, predicted_decrease: float) -> float:
    """The minimum of the parabola through φ's value and slope at 0 and its value at 1, within the usual safeguards."""
    minimum = predicted_decrease / (2 * (increase + predicted_decrease)) if math.isfinite(increase) else 0.0
    return min(max(minimum, _SHORTEST_BACKTRACK), _LONGEST_BACKTRACK)
