"""The default classifier's fits to its folds: two classes and logistic loss, under a ball of order 1 and norm 2.

The worst case is then the mean loss plus radius · ‖β‖₂, with the features in their units. That is smooth unless β is 0,
so Newton's method needs no barrier, and takes about four steps from the fit at the radius before.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import Cholesky, weighted_gram
from dromodels.solvers.structured.newton import NewtonMethod

# The iteration ends when a step promises to lower the objective by less than this share of it.
_SETTLED = 1e-10
# A step must achieve this share of what it promises (Armijo's rule), and is halved at most so often.
_SUFFICIENT = 0.25
_MOST_HALVINGS = 40


def has_logistic_path(problem: Any, radii: Array) -> bool:
    ball = problem.ambiguity
    if getattr(problem, "loss_function", None) != "logistic" or not isinstance(ball, WassersteinBall):
        return False
    is_free = problem.support is None and problem.coef_bound is None and problem.fit_intercept
    moves_all = (ball.order, ball.norm) == (1, 2) and 0 not in (ball.units or ()) and radii.all()
    has_both_classes = len(problem.classes) == 2 and np.ptp(problem.codes[problem.ambiguity_set.rows]) == 1
    return bool(is_free and moves_all and has_both_classes)


def logistic_path(problem: Any, radii: Array, deadline: Deadline) -> Iterator[tuple[Array, float]]:
    """The coefficients with the intercept last, and the worst case, at each radius that time allows."""
    rows = problem.ambiguity_set.rows
    weights = problem.ambiguity_set.weights[rows]
    units = np.array(problem.ambiguity.units or 1.0)
    centre = weights @ problem.x[rows]
    design = np.vstack([((problem.x[rows] - centre) / units).T, np.ones(len(rows))])
    method = _PenalisedLogistic(design, problem.codes[rows], weights, deadline)
    for radius in radii:
        theta = method.at_radius(radius)
        if deadline.passed:
            return
        coef = theta[:-1] / units
        yield np.append(coef, theta[-1] - coef @ centre), method.objective(theta)


class _PenalisedLogistic(NewtonMethod[Array, Array]):
    """`design` has a row for each centred feature, and then one of ones."""

    max_iterations = 100

    def __init__(self, design: Array, codes: Array, weights: Array, deadline: Deadline) -> None:
        super().__init__(deadline)
        self.design = design
        self.codes = codes
        self.weights = weights
        self.radius = 0.0
        self.promised = 0.0
        self.constant_fit = np.append(np.zeros(len(design) - 1), np.log(weights @ codes / (weights @ (1 - codes))))
        self.theta = self.constant_fit

    def objective(self, theta: Array) -> float:
        losses = np.logaddexp(0, (1 - 2 * self.codes) * (theta @ self.design))
        return float(self.weights @ losses + self.radius * np.linalg.norm(theta[:-1]))

    def at_radius(self, radius: float) -> Array:
        self.radius = radius
        slopes = self.design[:-1] @ (self.weights * self.codes)
        excess = np.linalg.norm(slopes) - radius
        if excess <= 0:
            return self.constant_fit
        # The loss's curvature is at most 1/4, so this step beats the constant fit. No descent returns to the kink.
        direction = np.append(slopes / np.linalg.norm(slopes), 0.0)
        off_kink = self.constant_fit + direction * 4 * excess / (self.weights @ (direction @ self.design) ** 2)
        self.theta = min(off_kink, self.theta, key=self.objective)
        return self.run()

    def direction(self) -> Array | None:
        probabilities = (1 + np.tanh(self.theta @ self.design / 2)) / 2
        gradient = self.design @ (self.weights * (probabilities - self.codes))
        hessian = weighted_gram(self.design, self.weights * probabilities * (1 - probabilities))
        length = np.linalg.norm(self.theta[:-1])
        heading = self.theta[:-1] / length
        gradient[:-1] += self.radius * heading
        hessian[:-1, :-1] += self.radius / length * (np.eye(len(heading)) - np.outer(heading, heading))
        direction = -Cholesky(hessian).solve(gradient)
        self.promised = -gradient @ direction
        return direction

    def step(self, direction: Array) -> bool:
        before = self.objective(self.theta)
        for halvings in range(_MOST_HALVINGS):
            length = 0.5**halvings
            if self.objective(self.theta + length * direction) <= before - _SUFFICIENT * length * self.promised:
                self.theta = self.theta + length * direction
                return self.promised > _SETTLED * before
        return False

    def result(self) -> Array:
        return self.theta
