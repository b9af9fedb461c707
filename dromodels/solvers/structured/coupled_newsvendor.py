"""A newsvendor whose items are tied together by one move, or by a reweighting of the moved samples.

The dual is minimised in the orders and the price. A mixture of the best responses at its last cuts is the saddle
point's plan. A support is ignored unless it is a box.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.reweighting_stages import Reweighting
from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransformValue
from dromodels.losses.scenario import ListedLoss
from dromodels.losses.side_transform import AlongSides, AlongSidesInBox, has_sides_in_box
from dromodels.solvers.structured.multiplier_search import MultiplierSearch
from dromodels.solvers.structured.order_descent import OrderDescent
from dromodels.solvers.structured.quasi_newton import JITTER, Cut, Mixture, QuasiNewton, jittered_start

# The price's unit assumes that moves add at least this share to the loss.
_LEAST_PREMIUM = 1e-6
# A price this low adds this share to the loss. At the price 0, a divergence has no best reweighting.
_NEGLIGIBLE_PREMIUM = 1e-10
# In a point's units, the dual falls at least this steeply towards the least price.
_SLOPE_BELOW = 4.0


class _Response(NamedTuple):
    """What each stage of the ball does best at a point, and what they leave of the budget."""

    moved: CTransformValue
    reweighting: Reweighting
    unspent: float


class CoupledNewsvendor(OrderDescent):
    """A point ends in the price, unless the ball has none."""

    first_price = 0.0
    price_unit = 0.0

    def __init__(self, ambiguity_set: AmbiguitySet, slopes: Array, capacity: float) -> None:
        super().__init__(ambiguity_set, slopes, capacity)
        self.n_items = len(self.units)
        self.budget = ambiguity_set.budget
        self.pieces_without_orders = slopes[:, None] * ambiguity_set.samples[ambiguity_set.active]
        self.kind = AlongSidesInBox if has_sides_in_box(ambiguity_set) else AlongSides
        self.at_plain_orders = self._transform(self.plain_orders)
        self.least_price = max(self.at_plain_orders.lowest_price, _NEGLIGIBLE_PREMIUM * self.size / (self.budget or 1))

    def saddle_points(self, gap: float, deadline: Deadline) -> Iterator[tuple[Array, TransportPlan, float]]:
        """Orders, plans and prices, each better than the last."""
        if self._adds_a_constant():
            unmoved = replace(self.plain_plan, moves=self._no_moves())
            yield self.plain_orders, self.at_plain_orders.with_ray(unmoved, self.budget), self.least_price
            return
        start = jittered_start(self.n_items)
        if self.ambiguity_set.is_priced:
            self._choose_first_price(deadline)
            start = np.append(start, JITTER)
        descent = QuasiNewton(self._cut_at, start)
        # Where knapsack problems are cut short, a finer descent would prove no more.
        first_gap = max(gap, self.margin_of_error(self.plain_orders, max(self.first_price, self.least_price)))
        for found in descent.mixtures(first_gap, deadline):
            orders = self.orders_at(descent.best.point[: self.n_items])
            price = max(self._price_at(descent.best.point), self.least_price)
            yield orders, self._plan_of(found), price
            if self.margin_of_error(orders, price) > max(found.gap, gap):
                return

    def margin_of_error(self, orders: Array, price: float) -> float:
        """The share of the loss that moves which were not tried could add."""
        _, margins = self._transform(orders).best_found(price)
        return float(self.ambiguity_set.reweighting_stage.positive_weights @ margins) / self.size

    def _adds_a_constant(self) -> bool:
        """A linear cost adds the same to every decision, if the budget can be spent far up all the steep sides."""
        transform = self.at_plain_orders
        is_steepest_endless = transform.lowest_price >= transform.transport.lowest_price(transform.steepest_gain)
        return transform.transport.is_linear and is_steepest_endless and not self.ambiguity_set.shifts_mass

    def _no_moves(self) -> Moves:
        return Moves.dense(np.zeros((1, self.n_items))).take(np.zeros(len(self.plain_plan.mass), np.intp))

    def _choose_first_price(self, deadline: Deadline) -> None:
        losses = ListedLoss(self.losses(self.plain_orders)[0]).on(self.ambiguity_set)
        self.first_price = MultiplierSearch(losses, self.at_plain_orders, deadline=deadline).prices.of_budget
        premium = max(self.first_price * self.budget, _LEAST_PREMIUM * self.size)
        self.price_unit = math.sqrt(premium * self.size) / self.budget

    def _transform(self, orders: Array) -> AlongSides:
        piece_values = self.pieces_without_orders - (self.slopes * orders)[:, None]
        return self.kind(self.ambiguity_set, self.slopes, piece_values, np.arange(len(orders)))

    def _price_at(self, point: Array) -> float:
        return self.first_price + self.price_unit * float(point[self.n_items :].sum())

    def _response(self, point: Array) -> _Response:
        price = max(self._price_at(point), self.least_price)
        moved, _ = self._transform(self.orders_at(point[: self.n_items])).best_found(price)
        reweighting = self.ambiguity_set.reweighting_stage.best(moved.values, price)
        return _Response(moved, reweighting, self.budget - reweighting.cost - reweighting.mass @ moved.costs)

    def _cut_at(self, point: Array) -> Cut:
        moved, reweighting, unspent = self._response(point)
        short_mass = np.array(moved.choices) @ reweighting.mass
        demand_slopes = self.slopes[0] + short_mass * (self.slopes[1] - self.slopes[0])
        worst_case = float(reweighting.mass @ moved.values)
        if not self.ambiguity_set.is_priced:
            return self.penalised_cut(point, worst_case, demand_slopes)
        worst_case += moved.price * (self.budget - reweighting.cost)
        # Below the least price, an endless move overspends the budget, and so leads back.
        if shortfall := moved.price - self._price_at(point):
            unspent = min(unspent, -_SLOPE_BELOW * self.size / self.price_unit)
            worst_case -= shortfall * unspent
        cut = self.penalised_cut(point[:-1], worst_case, demand_slopes)
        return Cut(point, cut.value, np.append(cut.gradient, unspent * self.price_unit / self.size))

    def _plan_of(self, found: Mixture) -> TransportPlan:
        """Most samples take the same sides at every cut. Those get one atom, whose mean step costs no more."""
        transform = self.at_plain_orders
        responses = [self._response(cut.point) for cut in found.cuts]
        first, *later = (
            Atoms.one_each(share * response.reweighting.mass, response.moved, transform)
            for response, share in zip(responses, found.shares, strict=True)
        )
        mass = first.mass.copy()
        travel = first.mass * first.steps
        others = []
        for atoms in later:
            is_same = (atoms.choices == first.choices).all(axis=0)
            mass += is_same * atoms.mass
            travel += is_same * atoms.mass * atoms.steps
            others.append([field[..., ~is_same] for field in atoms])
        fields = zip(first._replace(mass=mass, steps=travel / np.maximum(mass, TINY)), *others, strict=True)
        plan = transform.plan(Atoms(*(np.concatenate(parts, axis=-1) for parts in fields)))
        unspent = float(found.shares @ [response.unspent for response in responses])
        return transform.with_ray(plan, unspent) if transform.lowest_price and unspent > 0 else plan
