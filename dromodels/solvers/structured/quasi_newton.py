"""Minimises a convex function of a few variables, kinks and all, from its values and subgradients.

BFGS converges on such functions if its line search asks only for the weak Wolfe conditions (Lewis and Overton), which
SciPy's does not. Its last points surround the kinks at the optimum. So some mixture of their cuts is nearly flat, and
shows how much lower the function can be.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array

# A step must gain this share of what its slope promises, and leave at most this share of that slope.
_ARMIJO = 1e-4
_WOLFE = 0.9
_MOST_TRIALS = 30
# It takes one or two without kinks, and about ten with.
_STEPS_A_VARIABLE = 100
# A first guess often lies on a kink, so the start is moved from it by about this much.
JITTER = 1e-2


def jittered_start(n_variables: int) -> Array:
    """A point near 0, moved by another amount in each variable."""
    return JITTER * np.cos(np.arange(n_variables))


class Cut(NamedTuple):
    point: Array
    value: float
    gradient: Array


class Mixture(NamedTuple):
    """Within a distance of 1 in each variable, the function is at most `gap` below the best point."""

    cuts: list[Cut]
    shares: Array
    gap: float


class QuasiNewton:
    """The variables and the function's changes should be of about size 1."""

    def __init__(self, cut_at: Callable[[Array], Cut], start: Array) -> None:
        self.cut_at = cut_at
        self.best = cut_at(start)
        self.cuts = [self.best]

    def mixtures(self, gap: float, deadline: Deadline) -> Iterator[Mixture]:
        """Descend. Yield a mixture when it shows this gap, and then a tenth of it, and so on; and one at the end."""
        n_variables = len(self.best.point)
        next_try = 0
        for n_steps, gain in enumerate(islice(self._gains(), _STEPS_A_VARIABLE * n_variables)):
            if deadline.passed:
                break
            # Finding a mixture takes as long as several steps.
            if gain < gap / 10 and n_steps >= next_try:
                next_try = n_steps + n_variables // 2
                found = self._flattest_mixture(gap)
                if found is not None and found.gap < gap:
                    yield found
                    gap /= 10
        if (found := self._flattest_mixture(gap)) is not None:
            yield found

    def _gains(self) -> Iterator[float]:
        """Take steps for as long as the line search finds one, and yield how much each lowers the function."""
        inverse_hessian = np.eye(len(self.best.point))
        while (reached := self._line_search(-inverse_hessian @ self.best.gradient)) is not None:
            step = reached.point - self.best.point
            change = reached.gradient - self.best.gradient
            projection = np.eye(len(step)) - np.outer(step, change) / (step @ change)
            inverse_hessian = projection @ inverse_hessian @ projection.T + np.outer(step, step) / (step @ change)
            gain = self.best.value - reached.value
            self.best = reached
            yield gain

    def _line_search(self, direction: Array) -> Cut | None:
        slope = self.best.gradient @ direction
        too_short = 0.0
        too_long = math.inf
        length = 1.0
        for _ in range(_MOST_TRIALS if slope < 0 else 0):
            cut = self.cut_at(self.best.point + length * direction)
            if math.isfinite(cut.value):
                self.cuts.append(cut)
            if not cut.value < self.best.value + _ARMIJO * length * slope:
                too_long = length
            elif cut.gradient @ direction < _WOLFE * slope:
                too_short = length
            else:
                return cut
            length = 2 * length if too_long == math.inf else (too_short + too_long) / 2
        return None

    def _flattest_mixture(self, unit: float) -> Mixture | None:
        """It has the least depth below the best point, plus the 1-norm of its gradient. `unit` is a small gap."""
        # SciPy's optimizers take longer to import than most fits take to run.
        from scipy.optimize import linprog

        if not math.isfinite(self.best.value):
            return None
        points, values, gradients = map(np.array, zip(*self.cuts, strict=True))
        depths = self.best.value - values - np.einsum("kj,kj->k", gradients, self.best.point - points)
        n_variables = points.shape[1]
        # A deeper cut could get only a negligible share.
        offered = np.flatnonzero(depths < 1)
        # The solver's tolerances are absolute, so the gradient's rows are in a unit between 1 and the gap's.
        slopes = gradients[offered].T / math.sqrt(unit)
        equations = np.block(
            [[slopes, np.eye(n_variables), -np.eye(n_variables)], [np.ones(len(offered)), np.zeros(2 * n_variables)]]
        )
        costs = np.append(depths[offered], np.full(2 * n_variables, math.sqrt(unit))) / unit
        found = linprog(costs, A_eq=equations, b_eq=np.append(np.zeros(n_variables), 1.0))
        if not found.success:
            return None
        shares = found.x[: len(offered)]
        used = np.flatnonzero(shares > 0)
        return Mixture([self.cuts[number] for number in offered[used]], shares[used], found.fun * unit)
