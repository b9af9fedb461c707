"""The greatest probability, over the ball, that an event fails; and a distribution that has it.

Each sample has a cheapest way to fail. The worst case takes those, the cheapest first, until the budget is spent.
Where samples are reweighted too, it is the worst-case mean of the indicator, whose c-transform is (1 − λ cost)₊.
"""

import math

import numpy as np

from dromodels.ambiguity.reweighting_stages import Prices
from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.solvers.chance.event import Event, with_rounding
from dromodels.solvers.chance.shortest_moves import shortest_moves
from dromodels.solvers.structured.price_search import PriceSearch, Probe

# A budget of which no more than this share is left has been spent.
_BUDGET_ROUNDING = 1e-9


class WorstFailure:
    """Arrays have an entry for each sample of positive weight, which fails with the mass `failing`."""

    def __init__(self, event: Event) -> None:
        self.ambiguity_set = event.ambiguity_set
        self.ways = _ways_to_fail(event)
        while True:
            self.probability, self.failing, self.safe = self._spend(self.ways.costs)
            if not self.ways.heed_support(self.failing > 0):
                break

    def excess_over(self, risk: float) -> float:
        """Above 0 if failure is likelier than the risk by more than rounding.

        Whole samples may fill the risk exactly. Any budget that is then left moves more mass, if only 1e-30 of it.
        """
        excess = self.probability - with_rounding(risk)
        stage = self.ambiguity_set.reweighting_stage
        if excess > 0 or stage.draws_on_budget:
            return excess
        costs = self.ways.costs
        is_whole = self.safe == 0
        fills_risk = with_rounding(float(self.failing[is_whole].sum())) >= risk
        has_budget = self.failing[is_whole] @ costs[is_whole] < (1 - _BUDGET_ROUNDING) * self.ambiguity_set.budget
        return -excess + TINY if fills_risk and has_budget and (costs[~is_whole] < np.inf).any() else excess

    def plan(self) -> tuple[TransportPlan, Array]:
        """The worst case, and which of its atoms fail."""
        masses = np.column_stack([self.safe, self.failing])
        samples, sides = np.nonzero(masses)
        fails = sides == 1
        return self.ways.plan(samples, masses[samples, sides], fails), fails

    def _spend(self, costs: Array) -> tuple[float, Array, Array]:
        """The probability of failure, and the failing and the safe mass of each sample."""
        stage = self.ambiguity_set.reweighting_stage
        weights = stage.positive_weights
        if stage.draws_on_budget and costs.any() and costs.min() < math.inf:
            return self._reweighted(costs)
        order = np.argsort(costs)
        prices = (weights * costs)[order]
        left = self.ambiguity_set.budget - np.append(0, prices.cumsum()[:-1])
        shares = np.empty(len(costs))
        with np.errstate(divide="ignore", invalid="ignore"):
            shares[order] = np.where(prices == 0, 1.0, np.fmin(np.fmax(left / prices, 0), 1))
        return float(weights @ shares), weights * shares, weights * (1 - shares)

    def _reweighted(self, costs: Array) -> tuple[float, Array, Array]:
        """The probability is the dual's value, and so an upper bound."""
        ambiguity_set = self.ambiguity_set

        def probe(price: float) -> Probe:
            values = np.maximum(1 - price * costs, 0)
            reweighting = ambiguity_set.reweighting_stage.best(values, price)
            fails = values > 0
            spent = reweighting.cost + reweighting.mass[fails] @ costs[fails]
            masses = reweighting.mass * np.array([fails, ~fails])
            return Probe(price, spent, masses[0].sum(), (masses, values, reweighting.shift))

        search = PriceSearch(probe, ambiguity_set.budget, 1.0, 0.0, NEVER)
        _, values, shift = search.best.details
        probability = ambiguity_set.dual_value(values, Prices(search.best.price, shift))
        masses = (search.within or search.best).details[0]
        if search.over is not None:
            masses = (1 - search.share_over) * masses + search.share_over * search.over.details[0]
        return min(probability, 1.0), masses[0], masses[1]


def _ways_to_fail(event: Event) -> "_InPlace":
    if event.ambiguity_set.transport is not None:
        return _ByMoves(event)
    return _InPlace(event) if event.ambiguity_set.arcs is None else _AlongArcs(event)


class _InPlace:
    """Nothing moves. `costs` are those of making each sample fail, and are infinite where it cannot."""

    def __init__(self, event: Event) -> None:
        self.event = event
        self.ambiguity_set = event.ambiguity_set
        self.costs = self._first_costs()

    def _first_costs(self) -> Array:
        return np.where(self.event.heights[self.ambiguity_set.active] > 0, 0.0, np.inf)

    def heed_support(self, is_used: Array) -> bool:
        """Raise those costs of the samples in use that left the support out. Returns whether there were any."""
        return False

    def plan(self, samples: Array, mass: Array, fails: Array) -> TransportPlan:
        """Atom j takes mass[j] from samples[j], and takes that sample's way to fail if fails[j]."""
        rows = self.ambiguity_set.rows[samples]
        return TransportPlan(rows, rows, mass, np.zeros((1, len(rows)), np.intp))


class _AlongArcs(_InPlace):
    def _first_costs(self) -> Array:
        arcs = self.ambiguity_set.arcs
        assert arcs is not None
        costs = np.where(self.event.heights[arcs.destinations] > 0, arcs.costs, np.inf)
        cheapest = np.lexsort((costs, arcs.origins))[np.searchsorted(arcs.origins, self.ambiguity_set.rows)]
        self.destinations = arcs.destinations[cheapest]
        return costs[cheapest]

    def plan(self, samples: Array, mass: Array, fails: Array) -> TransportPlan:
        staying = super().plan(samples, mass, fails)
        ends = np.where(fails, self.destinations[samples], self.ambiguity_set.own_points[staying.origins])
        return TransportPlan(staying.origins, ends, mass, staying.slots, costs=np.where(fails, self.costs[samples], 0))


class _ByMoves(_InPlace):
    """`distances` are by piece and sample. They leave the support out until it could matter."""

    def _first_costs(self) -> Array:
        assert self.ambiguity_set.transport is not None
        self.transport = self.ambiguity_set.transport
        self.rises = -self.event.values[:, self.ambiguity_set.active]
        gains = self.event.gains[:, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            self.distances = np.where(self.rises < 0, 0.0, np.where(gains > 0, self.rises / gains, np.inf))
        self.is_checked = (self.distances == np.inf) | (self.distances == 0)
        self.confined_moves: dict[tuple[int, int], Array] = {}
        self.least_batch = 1
        return self._costs()

    def _costs(self) -> Array:
        self.pieces = self.distances.argmin(axis=0)
        distances = self.distances.min(axis=0)
        is_finite = distances < np.inf
        return np.where(is_finite, self.transport.cost(np.where(is_finite, distances, 0.0)), np.inf)

    def heed_support(self, is_used: Array) -> bool:
        support = self.ambiguity_set.support
        is_open = ~self.is_checked[self.pieces, np.arange(len(self.pieces))]
        if support is None or not (is_open & is_used).any():
            return False
        # Others take the place of those that the support stops, so ever more are checked at once.
        self.least_batch = max(2 * self.least_batch, int((is_open & is_used).sum()))
        samples = np.flatnonzero(is_open)
        samples = samples[np.lexsort((self.costs[samples], ~is_used[samples]))[: self.least_batch]]
        self.is_checked[self.pieces[samples], samples] = True
        starts = self.ambiguity_set.samples[self.ambiguity_set.rows[samples]]
        is_stopped = support.excess(starts + self._moves(samples)).any(axis=1)
        if is_stopped.any():
            self._confine(samples[is_stopped], starts[is_stopped])
        return True

    def _confine(self, samples: Array, starts: Array) -> None:
        support = self.ambiguity_set.support
        assert support is not None
        norm = self.transport.norm
        pieces = self.pieces[samples]
        moves = shortest_moves(support, norm, self.event.slopes[pieces], starts, self.rises[pieces, samples])
        is_reachable = ~np.isnan(moves).any(axis=1)
        self.distances[pieces, samples] = np.where(is_reachable, norm.value(np.nan_to_num(moves)), np.inf)
        self.confined_moves.update(zip(zip(pieces.tolist(), samples.tolist(), strict=True), moves, strict=True))
        self.costs = self._costs()

    def _moves(self, samples: Array) -> Array:
        pieces = self.pieces[samples]
        moves = self.distances[pieces, samples, None] * self.transport.norm.steepest(self.event.slopes)[pieces]
        if self.confined_moves:
            for position, pair in enumerate(zip(pieces.tolist(), samples.tolist(), strict=True)):
                moves[position] = self.confined_moves.get(pair, moves[position])
        return moves

    def plan(self, samples: Array, mass: Array, fails: Array) -> TransportPlan:
        staying = super().plan(samples, mass, fails)
        moves = np.zeros((len(samples), self.ambiguity_set.samples.shape[1]))
        moves[fails] = self._moves(samples[fails])
        plan = TransportPlan(staying.origins, staying.destinations, mass, staying.slots, Moves.dense(moves))
        stage = self.ambiguity_set.transport_stage
        return plan if stage.allows(plan) else stage.confined(plan)
