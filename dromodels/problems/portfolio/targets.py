"""What the presolve needs to find the outliers of a portfolio."""

from functools import cached_property
from typing import Any

import numpy as np

from dromodels.inputs import Array
from dromodels.interfaces import Decision
from dromodels.problems.presolve.targets import Targets, pair_distances, spreads_of


class Returns(Targets):
    """The loss that no allocation avoids: that of the asset nearest to a return of 0, or of the held allocation."""

    def __init__(self, problem: Any) -> None:
        tail_slope = 1 + problem.risk_aversion / (1 - problem.cvar_level)
        super().__init__(problem, (1.0, tail_slope), problem.cvar_level)

    def values(self, points: Array) -> Array:
        if self.problem.fixed_vector is not None:
            return -points @ self.problem.fixed_vector[:, None]
        return -np.clip(0, points.min(axis=1), points.max(axis=1))[:, None]

    def fitted(self, points: Array, decision: Decision) -> Array:
        if self.problem.fixed_vector is not None:
            return np.full((len(points), 1), decision["threshold"])
        return (points + self.values(points)) @ decision["allocation"][:, None] + decision["threshold"]

    def with_values(self, points: Array, values: Array) -> Array:
        if self.problem.fixed_vector is None:
            return (points + self.values(points)) - values
        # Wild returns are cleared, not subtracted, since that would leave their rounding errors.
        held = self.problem.fixed_vector
        terms = np.abs(points * held)
        rows = np.arange(len(points))
        largest = terms.argmax(axis=1)
        moved = np.where(terms > np.abs(values), 0.0, points)
        moved[rows, largest] = 0
        moved[rows, largest] = -(values[:, 0] + moved @ held) / held[largest]
        return moved

    @property
    def extents(self) -> Array:
        if self.problem.fixed_vector is not None:
            return super().extents
        # Each target lies between 0 and any one asset's loss.
        return np.atleast_1d(np.ptp(np.append(self.problem.returns[:, 0], 0)))

    @cached_property
    def spreads(self) -> Array:
        return spread_of(self.problem)


def spread_of(problem: Any) -> Array:
    """That of the returns of all assets together."""
    distances = pair_distances(problem.returns, problem.ambiguity_set.observed_rows)
    return spreads_of(distances.reshape(-1, 1))
