"""A newsvendor whose items one move ties together, because the order of its cost is not that of the norm.

The dual is minimised in the orders and the price. A mixture of the best moves at its last cuts is the saddle point's
plan. The support is ignored.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import VANISHING, TransportPlan
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransformValue
from dromodels.losses.side_transform import AlongSides
from dromodels.solvers.structured.order_descent import OrderDescent
from dromodels.solvers.structured.quasi_newton import Cut, Mixture, QuasiNewton, jittered_start

# The price's unit assumes that moves add at least this share to the loss.
_LEAST_PREMIUM = 1e-6


class CoupledNewsvendor(OrderDescent):
    """A point ends in the price, unless the ball has none."""

    def __init__(self, ambiguity_set: AmbiguitySet, slopes: Array, capacity: float) -> None:
        super().__init__(ambiguity_set, slopes, capacity)
        self.n_items = len(self.units)
        self.weights = ambiguity_set.weights[ambiguity_set.active]
        self.pieces_without_orders = slopes[:, None] * ambiguity_set.samples[ambiguity_set.active]
        self.at_plain_orders = self._transform(self.plain_orders)
        self.first_price = self.at_plain_orders.typical_price()
        premium = max(self.first_price * ambiguity_set.budget, _LEAST_PREMIUM * self.size)
        self.price_unit = self.first_price * math.sqrt(self.size / premium)

    def saddle_points(self, gap: float, deadline: Deadline) -> Iterator[tuple[Array, TransportPlan]]:
        """Orders and plans, each pair better than the last. There are none if the support seems to bind."""
        if self.at_plain_orders.transport.is_linear:
            plan = self._plain_plan_with_ray()
            if self.ambiguity_set.transport_stage.allows(plan):
                yield self.plain_orders, plan
            return
        if self._leaves_support():
            return
        start = jittered_start(self.n_items)
        descent = QuasiNewton(self._cut_at, np.append(start, 0.0) if self.ambiguity_set.is_priced else start)
        for found in descent.mixtures(gap, deadline):
            yield self.orders_at(descent.best.point[: self.n_items]), self._plan_of(found)

    def _transform(self, orders: Array) -> AlongSides:
        piece_values = self.pieces_without_orders - (self.slopes * orders)[:, None]
        return AlongSides(self.ambiguity_set, self.slopes, piece_values, np.arange(len(orders)))

    def _plain_plan_with_ray(self) -> TransportPlan:
        """A linear cost adds the same to every decision: the budget, spent up all the steep sides."""
        transform = self.at_plain_orders
        heaviest = int(self.plain_plan.mass.argmax())
        plan = self.plain_plan.with_copies_of(heaviest)
        plan.mass[-1] *= VANISHING
        plan.mass[heaviest] -= plan.mass[-1]
        plan.slots[:, -1] = transform.steep_slots
        steps = np.zeros((1, len(plan.mass)))
        steps[:, -1] = self.ambiguity_set.budget * transform.lowest_price / transform.steepest_gain / plan.mass[-1]
        samples = np.searchsorted(self.ambiguity_set.rows, plan.origins)
        return replace(transform.plan(Atoms(samples, plan.mass, plan.slots, steps)), attained=False)

    def _leaves_support(self) -> bool:
        if self.ambiguity_set.support is None:
            return False
        transform = self.at_plain_orders
        plan = transform.plan(Atoms.one_each(self.weights, transform.at(self.first_price), transform))
        return not self.ambiguity_set.transport_stage.allows(plan)

    def _best_moves(self, point: Array) -> CTransformValue:
        price = self.first_price + self.price_unit * point[self.n_items :].sum()
        return self._transform(self.orders_at(point[: self.n_items])).at(max(price, 0.0))

    def _cut_at(self, point: Array) -> Cut:
        moved = self._best_moves(point)
        budget = self.ambiguity_set.budget
        short_mass = np.array(moved.choices) @ self.weights
        demand_slopes = self.slopes[0] + short_mass * (self.slopes[1] - self.slopes[0])
        cut = self.penalised_cut(
            point[: self.n_items], moved.price * budget + self.weights @ moved.values, demand_slopes
        )
        if not self.ambiguity_set.is_priced:
            return cut
        unspent = budget - self.weights @ moved.costs
        return Cut(point, cut.value, np.append(cut.gradient, unspent * self.price_unit / self.size))

    def _plan_of(self, found: Mixture) -> TransportPlan:
        """Most samples take the same sides at every cut. Those get one atom, whose mean step costs no more."""
        transform = self.at_plain_orders
        first, *later = (
            Atoms.one_each(share * self.weights, self._best_moves(cut.point), transform)
            for cut, share in zip(found.cuts, found.shares, strict=True)
        )
        mass = first.mass.copy()
        travel = first.mass * first.steps
        others = []
        for atoms in later:
            is_same = (atoms.choices == first.choices).all(axis=0)
            mass += is_same * atoms.mass
            travel += is_same * atoms.mass * atoms.steps
            others.append([field[..., ~is_same] for field in atoms])
        fields = zip(first._replace(mass=mass, steps=travel / mass), *others, strict=True)
        return transform.plan(Atoms(*(np.concatenate(parts, axis=-1) for parts in fields)))
