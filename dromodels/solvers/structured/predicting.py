"""The barrier method with a predictor: when μ falls, the point follows the tangent of the central path.

Where many alternatives of one maximum nearly tie, a smaller μ at the same point gives nearly all the share to the
highest, and Newton's method takes a dozen steps to spread it again. Along the tangent the gaps shrink with μ, and the
shares stay (Fiacco and McCormick's extrapolation).
"""

import math

from dromodels.solvers.structured.barrier import BarrierMethod, Direction
from dromodels.solvers.structured.barrier_function import LevelsT

# The relative step of the difference quotient in μ.
_DIFFERENCE_STEP = 1e-3
# The predictor starts from a point whose squared Newton decrement is this share of μ.
_CENTRED = 0.1
# μ falls by the first factor. After each centring that took at most so many steps, the factor is squared, down to the
# second one.
_CAUTIOUS_REDUCTION = 0.2
_BOLDEST_REDUCTION = 0.02
_QUICK_CENTRING_STEPS = 1
# A centring that needs more steps than these is not converging.
_MOST_CENTRING_STEPS = 25
# With many alternatives, rounding limits Newton's method sooner than in `barrier.py`, which explains these two.
_FINAL_MU = 5e-9
_NEARLY_CONVERGED = 1e-5
# Only Newton steps update the estimated duals, and each lets them fall by a bounded factor. After a run of predictor
# steps they need this many to catch up.
_LEAST_FINAL_STEPS = 5
_PREDICTOR_LENGTHS = (1.0, 0.8, 0.5)


class PredictingMethod(BarrierMethod[LevelsT]):
    reduction = _CAUTIOUS_REDUCTION
    final_share = _FINAL_MU
    nearly_converged = _NEARLY_CONVERGED
    least_final_steps = _LEAST_FINAL_STEPS

    def step(self, direction: Direction) -> bool:
        is_centred = direction.decrement <= _CENTRED * self.mu
        if self._is_last_centring() or not (is_centred or self.n_centring_steps > _MOST_CENTRING_STEPS):
            has_moved = self._line_search(direction)
            self.n_centring_steps += 1
            self.last_decrement = direction.decrement
            if has_moved or self._is_last_centring():
                return has_moved
        is_quick = self.n_centring_steps <= _QUICK_CENTRING_STEPS
        self.reduction = max(self.reduction**2, _BOLDEST_REDUCTION) if is_quick else _CAUTIOUS_REDUCTION
        self._predict(max(self.reduction * self.mu, self.final_mu))
        return True

    def _has_converged(self, decrement: float) -> bool:
        return self.n_centring_steps >= self.least_final_steps and super()._has_converged(decrement)

    def _predict(self, new_mu: float) -> None:
        """The factor is still that of the Hessian at this point."""
        function = self.function
        point = self.point
        nearby_mu = self.mu * (1 - _DIFFERENCE_STEP)
        gradient = function.gradient(point, self.mu)
        nearby = function.gradient(function.at(point.v, point.state, point.slack, nearby_mu), nearby_mu)
        tangent = self._newton_direction(gradient + (nearby - gradient) * (self.mu - new_mu) / (self.mu - nearby_mu))

        self.complementarity[:] = self.mu = new_mu
        self.point = function.at(point.v, point.state, point.slack, new_mu)
        self.n_centring_steps = 0
        self.last_decrement = math.inf
        longest = self._longest_step(tangent, None)
        for length in _PREDICTOR_LENGTHS:
            trial = self._trial_point(tangent, length * longest, None)
            if trial.value < self.point.value:
                self.point = trial
                break
