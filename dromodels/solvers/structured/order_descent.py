"""What the descents on a newsvendor's orders share: their start, their units and the limits on the orders."""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.solvers.structured.newsvendor import NewsvendorSolver
from dromodels.solvers.structured.quasi_newton import Cut

# An order's unit is at least so long that the dearest cost on it is this share of the loss.
_LEAST_UNIT = 1e-3


class OrderDescent:
    """`slopes` are as for `NewsvendorSolver`. In a point's units, each order's curvature is about 1."""

    def __init__(self, ambiguity_set: AmbiguitySet, slopes: Array, capacity: float) -> None:
        self.ambiguity_set = ambiguity_set
        self.slopes = slopes
        self.capacity = capacity
        self.plain_orders, self.plain_plan = self.plain_under(ambiguity_set.weights)
        premium = ambiguity_set.common_distance * float((np.abs(slopes) * ambiguity_set.units).max())
        self.size = float(ambiguity_set.weights @ self.losses(self.plain_orders)[0]) + premium or 1.0
        spreads = ambiguity_set.weights @ np.abs(ambiguity_set.samples - self.plain_orders)
        spreads += ambiguity_set.common_distance * ambiguity_set.units
        bends = slopes[1] - slopes[0]
        self.units = np.sqrt(self.size * spreads / np.where(bends > 0, bends, np.inf))
        # A demand that is certain has no spread, but its order must vary for the cuts to balance its two sides.
        self.units = np.maximum(self.units, _LEAST_UNIT * self.size / (np.abs(slopes).max() or 1))

    def plain_under(self, weights: Array) -> tuple[Array, TransportPlan]:
        """The saddle point if the samples had these weights for certain."""
        ball = self.ambiguity_set.ball.with_radius(0)
        certain = replace(self.ambiguity_set, ball=ball, weights=weights, divergence=None, transport=None, support=None)
        return NewsvendorSolver(certain, self.slopes, self.capacity).solve()[:2]

    def orders_at(self, point: Array) -> Array:
        return self.plain_orders + self.units * point

    def losses(self, orders: Array) -> tuple[Array, Array]:
        """Each sample's loss, and its slope in each demand."""
        unmet = self.ambiguity_set.samples - orders
        slopes = np.where(unmet > 0, self.slopes[1], self.slopes[0])
        return np.einsum("ij,ij->i", slopes, unmet), slopes

    def penalised_cut(self, point: Array, worst_case: float, demand_slopes: Array) -> Cut:
        """No order gains more than the dearest shortage or saves more than its holding cost, so penalties are exact."""
        orders = self.orders_at(point)
        penalty = 2 * np.abs(self.slopes).max()
        excess = np.maximum(-orders, 0).sum() + max(orders.sum() - self.capacity, 0)
        gradient = penalty * (float(orders.sum() > self.capacity) - (orders < 0)) - demand_slopes
        return Cut(point, (worst_case + penalty * excess) / self.size, gradient * self.units / self.size)
