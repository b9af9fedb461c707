"""A newsvendor under a divergence, whose reweighting ties the items together.

The worst case is minimised as a function of the orders. A mixture of its last reweightings lies in the ball, and the
plain newsvendor under that mixture gives the saddle point's plan.
"""

from collections.abc import Iterator

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.scenario import ListedLoss
from dromodels.solvers.structured.multiplier_search import MultiplierSearch
from dromodels.solvers.structured.order_descent import OrderDescent
from dromodels.solvers.structured.quasi_newton import Cut, QuasiNewton, jittered_start


class ReweightedNewsvendor(OrderDescent):
    # Each search for the price starts at the last.
    price: float | None = None

    def saddle_points(self, gap: float, deadline: Deadline) -> Iterator[tuple[Array, TransportPlan]]:
        """Orders and plans, each pair better than the last."""
        descent = QuasiNewton(self._cut_at, jittered_start(len(self.units)))
        for found in descent.mixtures(gap, deadline):
            masses = [self._worst_masses(self.losses(self.orders_at(cut.point))[0]) for cut in found.cuts]
            yield self.orders_at(descent.best.point), self.plain_under(found.shares @ masses)[1]

    def _worst_masses(self, losses: Array) -> Array:
        sampled_loss = ListedLoss(losses).on(self.ambiguity_set)
        search = MultiplierSearch(sampled_loss, sampled_loss.c_transform(), self.price)
        self.price = search.prices.of_budget
        return search.plan().sample_masses(len(losses))

    def _cut_at(self, point: Array) -> Cut:
        losses, slopes = self.losses(self.orders_at(point))
        masses = self._worst_masses(losses)
        return self.penalised_cut(point, float(masses @ losses), masses @ slopes)
