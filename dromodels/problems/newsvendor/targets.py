"""What the presolve needs to find the outliers of a newsvendor."""

from functools import cached_property
from typing import Any

import numpy as np

from dromodels.inputs import Array
from dromodels.interfaces import Decision
from dromodels.problems.presolve.targets import Targets


class Demands(Targets):
    """Each item's demand, against its order."""

    def __init__(self, problem: Any) -> None:
        total = problem.holding + problem.shortage
        critical_ratios = problem.shortage / np.where(total > 0, total, 1.0)
        super().__init__(problem, (-problem.holding, problem.shortage), critical_ratios)

    def values(self, points: Array) -> Array:
        return points

    def fitted(self, points: Array, decision: Decision) -> Array:
        return np.broadcast_to(decision["quantities"], points.shape)

    def with_values(self, points: Array, values: Array) -> Array:
        return values

    @cached_property
    def centres(self) -> Array:
        """The capacity goes first to the items whose shortage costs most."""
        orders = np.maximum(super().centres, 0)
        if self.problem.capacity is None:
            return orders
        ranking = np.argsort(-self.problem.shortage)
        used_before = np.append(0, orders[ranking].cumsum()[:-1])
        orders[ranking] = np.clip(self.problem.capacity - used_before, 0, orders[ranking])
        return orders

    @property
    def extents(self) -> Array:
        """A centre lies between 0 and the largest demand."""
        return np.maximum(self.observed.max(axis=0), 0) - np.minimum(self.observed.min(axis=0), 0)

    @cached_property
    def spreads(self) -> Array:
        """No order can change by more than the capacity."""
        return np.minimum(super().spreads, self.problem.capacity or np.inf)
