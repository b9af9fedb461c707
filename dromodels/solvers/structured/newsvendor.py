"""Newsvendors whose worst case splits by item, by a search over the budget's price λ.

    min over q ≥ 0 with Σ q ≤ capacity, and over λ, of  λr + E Σⱼ max(overⱼ + holdingⱼ qⱼ, underⱼ − shortageⱼ qⱼ)

At one price, demand takes its best move down for the first line and up for the second, which fixes `over` and `under`.
The mean is then convex and piecewise linear in each order, so the best orders solve a continuous knapsack problem.

Arrays are by side (too much, too little), sample and item.
"""

from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Polyhedron
from dromodels.ambiguity.transport_plan import Moves, TransportPlan, coupled
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array
from dromodels.losses.box_transform import best_moves, rooms_along
from dromodels.solvers.structured.linear_algebra import TINY
from dromodels.solvers.structured.price_search import PriceSearch, Probe

# The worst case is infinite just below the lowest price, so that price is raised past its rounding error.
_PRICE_ROUNDING = 1e-15
# A ray spends this share less than is left, so that rounding cannot take it over the budget.
_BUDGET_ROUNDING = 1e-14


def splits_by_item(ambiguity_set: AmbiguitySet) -> bool:
    """Whether, at a given price, each item has a worst case of its own."""
    if ambiguity_set.shifts_mass:
        return False
    stage = ambiguity_set.transport_stage
    if isinstance(stage, NormTransport):
        return stage.transport.splits_by_coordinate and not isinstance(stage.support, Polyhedron)
    return True


class _SaddleAtPrice(NamedTuple):
    """The best orders, the share of the mass on each side that proves them best, and how far that mass moves."""

    quantities: Array
    shares: Array
    steps: Array


class NewsvendorSolver:
    """`slopes` holds −holding and then shortage, for each item: the cost's slopes in the demand."""

    def __init__(self, ambiguity_set: AmbiguitySet, slopes: Array, capacity: float) -> None:
        self.ambiguity_set = ambiguity_set
        self.slopes = slopes
        self.capacity = capacity
        self.transport = ambiguity_set.transport
        self.weights = ambiguity_set.weights[ambiguity_set.active]
        self.demand = ambiguity_set.samples[ambiguity_set.active]
        # The cost's rise per unit of distance, by side and item; and how far the support lets each demand move.
        self.gains = np.zeros_like(slopes)
        self.slacks = np.zeros((2, *self.demand.shape))
        if self.transport is not None:
            items = np.arange(slopes.shape[1])
            self.gains = np.abs(slopes) * self.transport.norm.units
            self.slacks = np.array([rooms_along(ambiguity_set, side, self.demand, items) for side in slopes])
        self.unbounded_gains = np.where(np.isinf(self.slacks[:, 0]), self.gains, 0.0)

    def solve(self, deadline: Deadline = NEVER) -> tuple[Array, TransportPlan, float]:
        """The orders, the saddle point's plan, and the price."""
        lowest_price = self._lowest_price()
        search = PriceSearch(self._probe, self.ambiguity_set.budget, self._initial_price(), lowest_price, deadline)
        within = search.within or search.best
        shares, steps = _mixture(within, search.over, search.share_over)
        if 0 < lowest_price == within.price:
            steps = steps + self._ray_steps(shares, within)
        return search.best.details.quantities, self._plan(shares, steps), search.best.price

    def _initial_price(self) -> float:
        if self.transport is None or not self.ambiguity_set.is_priced:
            return 0.0
        return max(self.gains.max() / self.transport.marginal_cost(self.ambiguity_set.budget), TINY)

    def _lowest_price(self) -> float:
        """Below this price, a linear transport cost does not stop a move that the support does not stop either."""
        if self.transport is None or not self.transport.penalty.linear_rate:
            return 0.0
        return self.unbounded_gains.max() / self.transport.penalty.linear_rate * (1 + _PRICE_ROUNDING)

    def _probe(self, price: float) -> Probe:
        if self.transport is None:
            steps = costs = conjugates = np.zeros_like(self.slacks)
        else:
            steps, costs, conjugates = best_moves(self.transport, self.gains[:, None], self.slacks, price)
        intercepts = self.slopes[:, None] * self.demand + conjugates
        if not np.isfinite(intercepts.sum()):
            no_orders = np.zeros(self.demand.shape[1])
            placeholder = _SaddleAtPrice(no_orders, np.full_like(self.slacks, 0.5), np.zeros_like(self.slacks))
            return Probe(price, np.inf, np.inf, placeholder)
        quantities, shares = best_orders(intercepts, self.slopes, self.weights, self.capacity)
        spent = float(self.weights @ (shares * costs).sum(axis=(0, 2)))
        lines = intercepts - (self.slopes * quantities)[:, None]
        mean_level = float(self.weights @ lines.max(axis=0).sum(axis=1))
        return Probe(price, spent, mean_level + price * spent, _SaddleAtPrice(quantities, shares, steps))

    def _ray_steps(self, shares: Array, probe: Probe) -> Array:
        """At the lowest price, the rest of the budget goes to the steepest sides that the support leaves open."""
        steepest = self.unbounded_gains.max()
        is_steepest = (self.unbounded_gains == steepest)[:, None]
        mass = self.weights @ np.where(is_steepest, shares, 0.0).sum(axis=(0, 2))
        if not mass:
            return np.zeros_like(shares)
        mass_times_distance = (self.ambiguity_set.budget - probe.spent) * probe.price / steepest
        return np.where(is_steepest, mass_times_distance * (1 - _BUDGET_ROUNDING) / mass, 0.0)

    def _plan(self, shares: Array, steps: Array) -> TransportPlan:
        samples, fractions, sides = coupled(list(shares.transpose(2, 0, 1)))
        moves = None
        if self.transport is not None:
            items = np.arange(len(sides))[:, None]
            signs = 2 * sides - 1
            moves = Moves.dense((signs * steps[sides, samples, items]).T * self.transport.norm.units)
        rows = self.ambiguity_set.rows[samples]
        return TransportPlan(rows, rows, self.weights[samples] * fractions, sides, moves)


def _mixture(within: Probe, over: Probe | None, share_over: float) -> tuple[Array, Array]:
    """The shares and the mean steps of the mixture of two probes that spends exactly the budget."""
    shares = within.details.shares
    travel = shares * within.details.steps
    if over is not None and share_over:
        shares = shares + share_over * (over.details.shares - shares)
        travel = travel + share_over * (over.details.shares * over.details.steps - travel)
    return shares, travel / np.maximum(shares, TINY)


def best_orders(intercepts: Array, slopes: Array, weights: Array, capacity: float) -> tuple[Array, Array]:
    """The q that minimises E Σⱼ max over sides of (intercept − slope · qⱼ), and the duals: each side's share."""
    shortage = slopes[1]
    slope_jump = np.maximum(shortage - slopes[0], TINY)
    kinks = (intercepts[1] - intercepts[0]) / slope_jump
    order = kinks.argsort(axis=0)
    kinks = np.take_along_axis(kinks, order, axis=0)
    sorted_weights = weights[order]
    mass_before = sorted_weights.cumsum(axis=0) - sorted_weights
    # On the segment that ends at each kink, one more unit saves this much.
    savings = shortage - slope_jump * mass_before
    lengths = np.diff(np.maximum(kinks, 0), axis=0, prepend=0)
    ordered, capacity_price = _continuous_knapsack(savings, np.where(savings > 0, lengths, 0.0), capacity)

    # The mass with too much stock is the critical fractile. At an order of 0 it includes all kinks below 0.
    critical_fractile = (shortage - capacity_price) / slope_jump
    overstocked = np.maximum(critical_fractile, np.where(kinks < 0, sorted_weights, 0.0).sum(axis=0))
    shares = np.empty_like(intercepts)
    np.put_along_axis(shares[0], order, np.clip((overstocked - mass_before) / sorted_weights, 0, 1), axis=0)
    shares[1] = 1 - shares[0]
    return ordered.sum(axis=0), shares


def _continuous_knapsack(savings: Array, lengths: Array, capacity: float) -> tuple[Array, float]:
    """How much of each segment to take, the greatest savings first; and the capacity's multiplier."""
    if not lengths.sum() > capacity:
        return lengths, 0.0
    ranking = np.argsort(-savings, axis=None)
    filled = lengths.flat[ranking].cumsum()
    marginal_segment = ranking[filled[:-1].searchsorted(capacity, "right")]
    taken = np.empty_like(lengths)
    taken.flat[ranking] = np.diff(np.minimum(filled, capacity), prepend=0)
    return taken, savings.flat[marginal_segment]
