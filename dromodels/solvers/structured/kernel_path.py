"""A wide table under the 2-norm, by the primal-dual active-set method (Hintermüller, Ito and Kunisch, 2002).

With the X and F of `wide_design` and the kernel K = XXᵀ, the samples' weighted slopes α are optimal if

    u = t Xᵀα,     Fᵀα = 0,     t · penalty = ‖(u, the target's unit)‖₂,

and each αᵢ is a slope of the loss at its margin. Given the side of the kink that each sample is on, that takes one
factor of K, on only the samples that lie on the kink. Those with a wrong slope or side then change places.
The method needs a good start, so it follows the penalty up from the exact fit. It may cycle, or leave no
sample on the kink, and then gives up.
"""

import math
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import TINY, dot
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.mehrotra.wide_design import WideDesign, kernel_solver

# A step multiplies the penalty by at most this, so that few samples change places.
_MOST_GROWTH = 3.0
# One penalty nearly always takes under half as many steps.
_MOST_STEPS = 30
# Equations hold if they are met to this share. Repeated rows can leave them without a solution.
_TOLERANCE = 1e-9
# A margin this small beside a typical target is rounding, which no method would remove.
_ROUNDING = 1e-13


def solve_kernel_path(margins: Margins, penalties: Array, deadline: Deadline) -> dict[float, Saddle]:
    """The solutions by their penalty, for as far up as the method gets."""
    method = _ActiveSets(margins, deadline)
    found = {}
    for penalty in np.unique(penalties).tolist():
        if not method.reach(penalty):
            break
        found[penalty] = method.saddle()
    return found


class _Line(NamedTuple):
    """The solution for given sides. Each part is its first column plus t times its second.

    `duals` is tα, and `free` is f. The two columns of u are orthogonal, and have the `squared_lengths`.
    """

    duals: Array
    free: Array
    margins: Array
    squared_lengths: Array


class _ActiveSets:
    """`sides` is −1 below the kink, 0 on it and 1 above it. `penalty` and `scale`, which is t, are the latest ones."""

    def __init__(self, margins: Margins, deadline: Deadline) -> None:
        self.margins = margins
        self.design = WideDesign(margins)
        self.deadline = deadline
        self.lowest = margins.slopes.low * margins.weights
        self.highest = margins.slopes.high * margins.weights
        self.sides = np.zeros(margins.n_samples)
        self.line = self._line()
        self.scale = self._least_scale_of_exact_fit()
        self.penalty = math.sqrt(self._squared_gain_at_zero()) / self.scale

    def reach(self, penalty: float) -> bool:
        """Move to the solution at this penalty, and say whether that worked."""
        fewest_wrong = math.inf
        for _ in range(_MOST_STEPS):
            if self.deadline.passed or not self.penalty > 0:
                return False
            self.penalty = min(penalty, _MOST_GROWTH * self.penalty)
            best_scale = self._best_scale()
            self.scale = best_scale if best_scale < math.inf else _MOST_GROWTH * self.scale
            sides = self._better_sides()
            wrong = np.flatnonzero(sides != self.sides)
            if not len(wrong):
                if self.penalty == penalty and self.scale == best_scale:
                    return self._meets_equations()
                continue
            # Moving only half of them breaks nearly every cycle.
            moving = wrong if len(wrong) < fewest_wrong else wrong[::2]
            if self.penalty == penalty:
                fewest_wrong = min(fewest_wrong, len(wrong))
            self.sides[moving] = sides[moving]
            if self.sides.all():
                return False
            self.line = self._line()
        return False

    def _line(self) -> _Line:
        kernel = self.design.plain_kernel
        free = self.design.free
        targets = self.margins.targets
        on_kink = np.flatnonzero(self.sides == 0)
        duals = np.zeros((len(targets), 2), order="F")
        duals[:, 1] = self.lowest * (self.sides < 0) + self.highest * (self.sides > 0)
        rows = kernel[on_kink]
        right_sides = -np.concatenate([rows @ duals, free.T @ duals])
        right_sides[: len(on_kink), 0] = targets[on_kink]
        solution = kernel_solver(rows.take(on_kink, axis=1), free[on_kink])(right_sides)
        duals[on_kink] = solution[: len(on_kink)]
        coefficients = solution[len(on_kink) :]
        fitted = (duals.T @ kernel).T
        margins = -fitted - free @ coefficients
        margins[:, 0] += targets
        return _Line(duals, coefficients, margins, dot(duals, fitted))

    def _least_scale_of_exact_fit(self) -> float:
        """The t below which some α of the exact fit is no slope of the loss."""
        duals = self.line.duals[:, 0]
        return float(np.max(duals / np.where(duals > 0, self.highest, self.lowest))) + TINY

    def _squared_gain_at_zero(self) -> float:
        return max(self.line.squared_lengths[0], 0.0) + self.margins.units[-1] ** 2

    def _best_scale(self) -> float:
        """It is infinite if the penalty cannot balance the slopes of the samples that are off the kink."""
        room = self.penalty**2 - self.line.squared_lengths[1]
        return math.sqrt(self._squared_gain_at_zero() / room) if room > 0 else math.inf

    def _at_scale(self, part: Array) -> Array:
        return part[:, 0] + self.scale * part[:, 1]

    def _better_sides(self) -> Array:
        slopes = self._at_scale(self.line.duals) / self.scale
        leaving = np.sign(slopes - slopes.clip(self.lowest, self.highest))
        staying = self.sides * (self.sides * self._at_scale(self.line.margins) >= 0)
        return np.where(self.sides == 0, leaving, staying)

    def _meets_equations(self) -> bool:
        """The loss on the kink is the duality gap, as long as Fᵀα = 0."""
        losses = self.margins.weights * self.margins.slopes.at(self._at_scale(self.line.margins))
        objective = losses.sum() + self.scale * self.penalty**2
        duals = self._at_scale(self.line.duals)
        is_balanced = np.linalg.norm(duals @ self.design.free) <= _TOLERANCE * np.linalg.norm(duals)
        rounding = _ROUNDING * self.margins.weights @ np.abs(self.margins.targets)
        return bool(is_balanced and losses[self.sides == 0].sum() < _TOLERANCE * objective + rounding)

    def saddle(self) -> Saddle:
        margins = self.margins
        duals = self._at_scale(self.line.duals)
        theta = self.design.parameters(np.append(self.design.transposed @ duals, self._at_scale(self.line.free)))
        shares = (duals / self.scale - self.lowest) / (self.highest - self.lowest)
        direction = margins.units**2 * margins.slopes_at(theta) / (self.scale * self.penalty)
        return Saddle(theta, margins.weights, shares.clip(0, 1), direction)
