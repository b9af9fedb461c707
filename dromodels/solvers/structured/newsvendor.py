"""Newsvendors whose worst case splits by item, by a search over the budget's price.

At one price, a sample's cost for an item is the larger of two lines in the order: over + holding · q and
under − shortage · q. Their mean is piecewise linear, so the best orders within a capacity come from a sort.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Polyhedron
from dromodels.ambiguity.transport_plan import Moves, TransportPlan, coupled
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array
from dromodels.losses.box_transform import best_moves, rooms_along
from dromodels.solvers.structured.price_search import PriceSearch, Probe


def can_stock(ambiguity_set: AmbiguitySet) -> bool:
    transport = ambiguity_set.transport
    splits = transport is None or (transport.splits_by_coordinate and not isinstance(ambiguity_set.support, Polyhedron))
    return splits and ambiguity_set.divergence is None and ambiguity_set.arcs is None


class _Answer(NamedTuple):
    """By side (too much, too little), sample and item: the share of the mass, and how far it moves."""

    quantities: Array
    shares: Array
    steps: Array


@dataclass(frozen=True, eq=False)
class NewsvendorSolver:
    """`slopes` holds −holding and then shortage, for each item."""

    ambiguity_set: AmbiguitySet
    slopes: Array
    capacity: float

    def solve(self, deadline: Deadline = NEVER) -> tuple[Array, TransportPlan, float]:
        """The orders, the saddle point's plan, and the price."""
        ambiguity_set, transport = self.ambiguity_set, self.ambiguity_set.transport
        weights, demand = ambiguity_set.weights[ambiguity_set.active], ambiguity_set.samples[ambiguity_set.active]
        gains, rooms, start, lowest = np.zeros_like(self.slopes), np.zeros((2, *demand.shape)), 0.0, 0.0
        if transport is not None:
            gains = np.abs(self.slopes) * transport.norm.units
            rooms = np.array([rooms_along(ambiguity_set, side, demand, np.arange(len(side))) for side in self.slopes])
            start = max(gains.max() / transport.marginal_cost(ambiguity_set.budget), 1e-300) * ambiguity_set.is_priced
            lowest = (gains * np.isinf(rooms[:, 0])).max() / (transport.penalty.linear_rate or np.inf) * (1 + 1e-15)

        def probe_at(price: float) -> Probe:
            steps, costs, conjugates = (
                best_moves(transport, gains[:, None], rooms, price) if transport else (rooms,) * 3
            )
            lines = self.slopes[:, None] * demand + conjugates
            if not np.isfinite(lines.sum()):
                return Probe(price, np.inf, np.inf, _Answer(0 * demand[0], 0 * rooms + 0.5, 0 * demand))
            quantities, shares = self._orders(lines, weights)
            spent = float(weights @ (shares * costs).sum(axis=(0, 2)))
            value = float(weights @ (lines - (self.slopes * quantities)[:, None]).max(axis=0).sum(axis=1))
            return Probe(price, spent, value + price * spent, _Answer(quantities, shares, steps))

        found = PriceSearch(probe_at, ambiguity_set.budget, start, lowest, deadline)
        within = found.within or found.best
        shares, travel = within.details.shares, within.details.shares * within.details.steps
        if found.over is not None and (part := found.share_over):
            _, far_shares, far_steps = found.over.details
            shares, travel = shares + part * (far_shares - shares), travel + part * (far_shares * far_steps - travel)
        steps = travel / np.maximum(shares, 1e-300)
        if 0 < lowest == within.price:
            # A linear cost spends the rest of the budget on the steepest side that has room.
            steep = (gains * np.isinf(rooms[:, 0]) >= (steepest := (gains * np.isinf(rooms[:, 0])).max()))[:, None]
            if held := weights @ (shares * steep).sum(axis=(0, 2)):
                steps = steps + steep * ((ambiguity_set.budget - within.spent) * lowest / steepest * (1 - 1e-14) / held)
        return found.best.details.quantities, self._plan(shares, steps), found.best.price

    def _orders(self, lines: Array, weights: Array) -> tuple[Array, Array]:
        """The best orders, and the share of each sample's mass on each side that proves them best."""
        shortage, turn = self.slopes[1], np.maximum(self.slopes[1] - self.slopes[0], 1e-300)
        kinks = (lines[1] - lines[0]) / turn
        order = kinks.argsort(axis=0)
        kinks, sorted_weights = np.take_along_axis(kinks, order, 0), weights[order]
        before = sorted_weights.cumsum(axis=0) - sorted_weights
        # Up to each kink, one more unit saves this much. The capacity goes to the units that save most.
        savings, lengths = shortage - turn * before, np.diff(np.maximum(kinks, 0), axis=0, prepend=0)
        lengths, scarcity = lengths * (savings > 0), 0.0
        if lengths.sum() > self.capacity:
            ranked = np.argsort(-savings, axis=None)
            filled = lengths.flat[ranked].cumsum()
            scarcity = savings.flat[ranked[filled[:-1].searchsorted(self.capacity, "right")]]
            lengths.flat[ranked] = np.diff(np.minimum(filled, self.capacity), prepend=0)
        surplus = np.maximum((shortage - scarcity) / turn, (sorted_weights * (kinks < 0)).sum(axis=0))
        shares = np.empty_like(lines)
        np.put_along_axis(shares[0], order, np.clip((surplus - before) / sorted_weights, 0, 1), 0)
        shares[1] = 1 - shares[0]
        return lengths.sum(axis=0), shares

    def _plan(self, shares: Array, steps: Array) -> TransportPlan:
        rows, transport = self.ambiguity_set.rows, self.ambiguity_set.transport
        samples, parts, slots = coupled(list(shares.transpose(2, 0, 1)))
        items, moves = np.arange(len(slots))[:, None], None
        if transport is not None:
            moves = Moves.dense((steps[slots, samples, items] * (2 * slots - 1)).T * transport.norm.units)
        return TransportPlan(
            rows[samples], rows[samples], self.ambiguity_set.weights[rows[samples]] * parts, slots, moves
        )
