"""Samples with a ball around them, in the one form that every model and solver reads.

Every ball is a reweighting stage and then a transport stage, which share a budget r. By Birrell and Shen, (4),

    sup of E_Q L over the ball  =  min over λ ≥ 0 of  λr + (the reweighting stage's dual value at s),

where sᵢ = sup over z of L(z) − λ c(zᵢ, z) is the c-transform. So a plan that the set `contains` bounds the worst
case from below, and any `dual_value` bounds it from above.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import Ball, WassersteinBall, require_ball
from dromodels.ambiguity.costs import Arcs, FiniteCost, SoftBallCost
from dromodels.ambiguity.reweighting_stages import (
    PLAN_ROUNDING,
    DivergenceReweighting,
    NoReweighting,
    Prices,
    ReweightingStage,
)
from dromodels.ambiguity.supports import Box, Support
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import FiniteTransport, NormTransport, NoTransport, TransportStage
from dromodels.convex.divergences import Divergence
from dromodels.convex.norms import Norm
from dromodels.convex.penalties import HardPenalty
from dromodels.inputs import Array, InputError, as_vector, as_weights, require_type

# In a repair each atom keeps this share of its sample's weight, so that every sample has mass to rescale.
_LEAST_SHARE = 1e-200
# A copy of this many numbers fits in the cache.
_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class AmbiguitySet:
    """The distributions that a ball allows around these samples.

    `samples` holds every point that mass can start from or land on. `weights` has an entry for each sample, and may
    hold zeros.

    Code that serves every ball asks `reweighting_stage` and `transport_stage`. They are made from the optional
    fields, which are for code that serves only some balls. A field is None if the ball lacks it or a budget of 0
    rules it out. At most one of `transport` and `arcs` is set, and `support` only with `transport`.
    """

    ball: Ball
    samples: Array
    weights: Array
    divergence: Divergence | None = None
    transport: Transport | None = None
    arcs: Arcs | None = None
    support: Support | None = None
    n_responses: int = 0
    # For results to show: the support even where it plays no part, and each sample's class.
    given_support: Support | None = None
    classes: Array | None = None

    @cached_property
    def reweighting_stage(self) -> ReweightingStage:
        if self.divergence is None:
            return NoReweighting(self.weights, self.active)
        return DivergenceReweighting(self.weights, self.active, self.divergence)

    @cached_property
    def transport_stage(self) -> TransportStage:
        if self.arcs is not None:
            return FiniteTransport(self.arcs, self.own_points)
        if self.transport is not None:
            return NormTransport(self.transport, self.samples, self.support)
        return NoTransport()

    @property
    def budget(self) -> float:
        return self.ball.radius

    @cached_property
    def rows(self) -> Array:
        """The samples of positive weight. The others take no part, except as destinations."""
        return np.flatnonzero(self.weights > 0)

    @property
    def active(self) -> Array | slice:
        """`rows` as an index that copies nothing when every sample takes part."""
        return slice(None) if len(self.rows) == len(self.weights) else self.rows

    @cached_property
    def own_points(self) -> Array:
        """The row of `samples` on which each sample stands. Only among candidate points is that not its own number."""
        _, cost = self.ball.stages()
        return cost.own_points() if isinstance(cost, FiniteCost) else np.arange(len(self.weights))

    @cached_property
    def point_weights(self) -> Array:
        """The samples' own distribution, with an entry for each row of `samples`."""
        if not isinstance(self.transport_stage, FiniteTransport):
            return self.weights
        return np.bincount(self.own_points, self.weights, len(self.samples))

    @cached_property
    def observed_rows(self) -> Array:
        """The rows of `samples` on which the samples of positive weight stand."""
        return self.own_points[self.rows] if isinstance(self.transport_stage, FiniteTransport) else self.rows

    @cached_property
    def destinations(self) -> Array:
        """The points that mass can land on, before any move by a norm."""
        stage = self.transport_stage
        return np.unique(stage.arcs.destinations) if isinstance(stage, FiniteTransport) else self.rows

    @cached_property
    def mean_magnitudes(self) -> Array:
        """The mean absolute value of each coordinate."""
        n_parts = 1 + self.samples.size // _CELLS_AT_ONCE
        parts = zip(np.array_split(self.point_weights, n_parts), np.array_split(self.samples, n_parts), strict=True)
        return np.sum([weights @ np.abs(samples) for weights, samples in parts], axis=0)

    @property
    def is_priced(self) -> bool:
        """Whether anything draws on the budget, so that it has a multiplier λ."""
        return self.reweighting_stage.draws_on_budget or self.transport_stage.draws_on_budget

    @property
    def shifts_mass(self) -> bool:
        """Whether a sample's mass can go to other samples, so that a wild sample may not count."""
        return self.reweighting_stage.draws_on_budget or isinstance(self.transport_stage, FiniteTransport)

    @property
    def units(self) -> Array:
        """How far each coordinate goes in a move of distance 1 along it. It is 0 for one that cannot move."""
        stage = self.transport_stage
        return stage.transport.norm.units if isinstance(stage, NormTransport) else np.zeros(self.samples.shape[1])

    @property
    def common_distance(self) -> float:
        """A distance that the budget lets all the mass move by a norm, within a factor of 2 of the greatest."""
        stage = self.transport_stage
        return stage.transport.delta + stage.transport.reach(self.budget) if isinstance(stage, NormTransport) else 0.0

    @property
    def wasserstein_order(self) -> float | None:
        """The order, if this is a Wasserstein ball in which something can move."""
        if isinstance(self.ball, WassersteinBall) and isinstance(self.transport_stage, NormTransport):
            return self.ball.order
        return None

    def contains(self, plan: TransportPlan) -> bool:
        """Whether the plan is a distribution in the ball and the support."""
        masses = plan.sample_masses(len(self.weights))
        is_distribution = plan.mass.min() >= 0 and abs(masses.sum() - 1) <= PLAN_ROUNDING
        if not (is_distribution and self.reweighting_stage.allows(masses) and self.transport_stage.allows(plan)):
            return False
        cost = self.reweighting_stage.cost(masses) + self.transport_stage.cost(plan)
        return self.reweighting_stage.fits(cost, self.budget)

    def dual_value(self, c_transform_values: Array, prices: Prices) -> float:
        """An upper bound on the worst case, from the c-transform at the price `prices.of_budget`."""
        if not (prices.of_budget >= 0 and c_transform_values.max() < math.inf):
            return math.inf
        return prices.of_budget * self.budget + self.reweighting_stage.dual_value(c_transform_values, prices)

    def repaired(self, plan: TransportPlan) -> TransportPlan:
        """A plan in the set, close to this one if a solver left this one slightly outside."""
        plan = self._with_allowed_masses(plan)
        if not self.transport_stage.allows(plan):
            plan = self._with_allowed_masses(self.transport_stage.with_shorter_rays(plan))
            plan = self.transport_stage.confined(plan)
        reweighting_cost = self.reweighting_stage.cost(plan.sample_masses(len(self.weights)))
        if self.reweighting_stage.fits(reweighting_cost + self.transport_stage.cost(plan), self.budget):
            return plan
        return self.transport_stage.within_budget(plan, max(self.budget - reweighting_cost, 0.0))

    def _with_allowed_masses(self, plan: TransportPlan) -> TransportPlan:
        mass = np.maximum(plan.mass, _LEAST_SHARE * self.weights[plan.origins])
        totals = np.bincount(plan.origins, mass, len(self.weights))
        allowed = self.reweighting_stage.repaired(totals, self.budget)
        return replace(plan, mass=mass / totals[plan.origins] * allowed[plan.origins])

    def without_reweighting(self, weights: Array, budget: float) -> "AmbiguitySet":
        """The set in which the samples keep these weights, and only moves by a norm draw on this budget."""
        transport = self.transport
        if transport is not None and budget == 0:
            transport = replace(transport, penalty=HardPenalty()) if transport.delta else None
        support = None if transport is None else self.support
        ball = self.ball.with_radius(budget)
        return replace(self, ball=ball, weights=weights, divergence=None, transport=transport, support=support)

    def facets_for(self, columns: Array) -> tuple[Array, Array, Array]:
        """C and d of the facets that can stop a move of `columns`, and the columns that C covers.

        Those are `columns` and any others that must move for them to slide along a facet.
        Each facet has dual norm 1, so that its multiplier is a slope and its slack a distance.
        """
        assert self.support is not None and self.transport is not None
        norm = self.transport.norm
        if not isinstance(self.support, Box):
            columns = np.arange(self.samples.shape[1])
        matrix, bound = self.support.facets(columns[norm.units[columns] > 0])
        sizes = norm.dual(matrix)
        return matrix[:, columns] / sizes[:, None], bound / sizes, columns

    @classmethod
    def around(
        cls,
        samples: Array,
        ball: Ball,
        weights: Any = None,
        support: Support | None = None,
        *,
        names: Sequence[str] | None = None,
        n_responses: int = 0,
        frozen: slice = slice(0),
        classes: Array | None = None,
    ) -> "AmbiguitySet":
        """Check that the parts fit each other, and bring the ball to its two stages.

        The last `n_responses` columns lie outside the support. The `frozen` columns do not move,
        and mass never changes its class.
        """
        require_ball(ball)
        ball = ball.evaluated()
        n_points, n_columns = samples.shape
        if support is not None:
            require_type("support", support, Support, "dm.Box(lower=0)")
            support = support.fitted(n_columns - n_responses, n_columns)
            support.require_inside(samples, names)
        shown: dict[str, Any] = {"n_responses": n_responses, "given_support": support, "classes": classes}
        divergence, cost = ball.stages()
        if ball.radius == 0:
            divergence = None
        if isinstance(cost, FiniteCost):
            _require_one_entry_a_point(cost, n_points)
            weights = as_weights(weights, cost.shape[0])
            arcs = _usable_arcs(cost, weights, ball.radius, classes)
            return cls(ball, samples, weights, divergence, arcs=arcs, **shown)
        transport = None if cost is None else _transport(ball, cost, n_columns, n_responses, frozen)
        if transport is None or _is_whole_space(support):
            support = None
        weights = as_weights(weights, n_points)
        return cls(ball, samples, weights, divergence, transport, support=support, **shown)


def _require_one_entry_a_point(cost: FiniteCost, n_points: int) -> None:
    if cost.shape[1] != n_points:
        raise InputError(
            f"The transport cost covers {cost.shape[1]} points, but there are {n_points}. "
            "Give it one row and column, or one candidate, for each point."
        )


def _usable_arcs(cost: FiniteCost, weights: Array, radius: float, classes: Array | None) -> Arcs:
    arcs = cost.arcs()
    is_usable = weights[arcs.origins] > 0
    if radius == 0:
        is_usable &= arcs.costs == 0
    if classes is not None:
        is_usable &= classes[cost.own_points()][arcs.origins] == classes[arcs.destinations]
    return arcs.where(is_usable)


def _is_whole_space(support: Support | None) -> bool:
    return isinstance(support, Box) and bool(np.isinf([support.lower, support.upper]).all())


def _transport(ball: Ball, cost: SoftBallCost, n_columns: int, n_responses: int, frozen: slice) -> Transport | None:
    """None if nothing can move."""
    units = np.ones(n_columns)
    if cost.units is not None:
        each = "feature, then one for y" if n_responses else "column of the samples"
        units = as_vector("units", cost.units, n_columns, each).copy()
    units[frozen] = 0
    # In one dimension all norms agree, and the 1-norm keeps programs linear.
    order = cost.norm if np.count_nonzero(units) > 1 else 1.0
    length = ball.radius if isinstance(ball, WassersteinBall) else 1.0
    penalty = cost.penalty if ball.radius > 0 else HardPenalty()
    transport = Transport(Norm(order, units), cost.delta * length, penalty, length)
    if not units.any() or (transport.is_hard and transport.delta == 0):
        return None
    return transport
