"""What the presolve needs to find the outliers of a regression."""

from typing import Any

import numpy as np

from dromodels.inputs import Array
from dromodels.interfaces import Decision
from dromodels.problems.presolve.targets import Targets
from dromodels.sparsity import Matrix, dense, side_by_side


class Responses(Targets):
    """y, less the part of the fit that is held fixed."""

    def __init__(self, problem: Any) -> None:
        # Without an intercept, nothing ties the fit to the quantile of y.
        share = problem.quantile if problem.fit_intercept else 0.5
        super().__init__(problem, (problem.quantile - 1, problem.quantile), share)

    def _held_fit(self, points: Matrix) -> Array | float:
        held = self.problem.fixed_vector
        return 0.0 if held is None else points[:, :-1] @ held[:, None]

    def values(self, points: Matrix) -> Array:
        return dense(points[:, -1:]) - self._held_fit(points)

    def fitted(self, points: Matrix, decision: Decision) -> Array:
        if self.problem.fixed_vector is not None:
            return np.full((len(points), 1), decision["intercept"])
        return points[:, :-1] @ decision["coef"][:, None] + decision["intercept"]

    def with_values(self, points: Matrix, values: Array) -> Matrix:
        return side_by_side(points[:, :-1], values + self._held_fit(points))
