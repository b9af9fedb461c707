"""A newsvendor under a divergence, whose reweighting ties the items together.

The worst case is minimised as a function of the orders. A mixture of its last reweightings lies in the ball, and the
plain newsvendor under that mixture gives the saddle point's plan.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.scenario import ListedLoss
from dromodels.solvers.structured.multiplier_search import MultiplierSearch
from dromodels.solvers.structured.newsvendor import NewsvendorSolver
from dromodels.solvers.structured.quasi_newton import Cut, QuasiNewton, jittered_start


class ReweightedNewsvendor:
    """`slopes` are as for `NewsvendorSolver`. In a point's units, each order's curvature is about 1."""

    def __init__(self, ambiguity_set: AmbiguitySet, slopes: Array, capacity: float) -> None:
        self.ambiguity_set = ambiguity_set
        self.slopes = slopes
        self.capacity = capacity
        self.price: float | None = None
        self.plain_orders = self._under(ambiguity_set.weights)[0]
        self.size = float(ambiguity_set.weights @ self._losses(self.plain_orders)[0]) or 1.0
        spreads = ambiguity_set.weights @ np.abs(ambiguity_set.samples - self.plain_orders)
        bends = slopes[1] - slopes[0]
        self.units = np.sqrt(self.size * spreads / np.where(bends > 0, bends, np.inf))

    def saddle_points(self, gap: float, deadline: Deadline) -> Iterator[tuple[Array, TransportPlan]]:
        """Orders and plans, each pair better than the last."""
        descent = QuasiNewton(self._cut_at, jittered_start(len(self.units)))
        for found in descent.mixtures(gap, deadline):
            masses = [self._worst_masses(self._losses(self._orders_at(cut.point))[0]) for cut in found.cuts]
            yield self._orders_at(descent.best.point), self._under(found.shares @ masses)[1]

    def _under(self, weights: Array) -> tuple[Array, TransportPlan, float]:
        certain = replace(self.ambiguity_set, ball=self.ambiguity_set.ball.with_radius(0), divergence=None)
        return NewsvendorSolver(replace(certain, weights=weights), self.slopes, self.capacity).solve()

    def _orders_at(self, point: Array) -> Array:
        return self.plain_orders + self.units * point

    def _losses(self, orders: Array) -> tuple[Array, Array]:
        """Each sample's loss, and its slope in each demand."""
        unmet = self.ambiguity_set.samples - orders
        slopes = np.where(unmet > 0, self.slopes[1], self.slopes[0])
        return np.einsum("ij,ij->i", slopes, unmet), slopes

    def _worst_masses(self, losses: Array) -> Array:
        sampled_loss = ListedLoss(losses).on(self.ambiguity_set)
        search = MultiplierSearch(sampled_loss, sampled_loss.c_transform(), self.price)
        self.price = search.prices.of_budget
        return search.plan().sample_masses(len(losses))

    def _cut_at(self, point: Array) -> Cut:
        """No order gains more than the dearest shortage or saves more than its holding cost, so penalties are exact."""
        orders = self._orders_at(point)
        losses, slopes = self._losses(orders)
        masses = self._worst_masses(losses)
        penalty = 2 * np.abs(self.slopes).max()
        excess = np.maximum(-orders, 0).sum() + max(orders.sum() - self.capacity, 0)
        gradient = penalty * (float(orders.sum() > self.capacity) - (orders < 0)) - masses @ slopes
        return Cut(point, (masses @ losses + penalty * excess) / self.size, gradient * self.units / self.size)
