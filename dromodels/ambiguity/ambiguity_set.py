"""Samples with a ball around them, in the one form that every model and solver reads.

Every ball is a reweighting stage and a transport stage that share a budget. A stage that the
ball lacks, or that a budget of 0 rules out, is None, so that linear programs stay linear.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import Ball, WassersteinBall, require_ball
from dromodels.ambiguity.costs import Arcs, FiniteCost, SoftBallCost
from dromodels.ambiguity.supports import Box, Support
from dromodels.convex.divergences import Divergence
from dromodels.convex.norms import Norm
from dromodels.convex.penalties import HardPenalty, Penalty, PowerPenalty
from dromodels.inputs import Array, InputError, as_vector, as_weights, is_symbolic, require_type


@dataclass(frozen=True, eq=False)
class Transport:
    """A move of length t costs ℓ ψ((t − δ)₊ / ℓ).

    ℓ is 1, except that a Wasserstein ball has ℓ = radius and budget = radius. That is the usual
    E tᵖ ≤ radiusᵖ divided by radiusᵖ⁻¹, which cannot overflow and is linear in the radius.
    """

    norm: Norm
    delta: float
    penalty: Penalty
    length: float = 1.0

    @property
    def is_hard(self) -> bool:
        return isinstance(self.penalty, HardPenalty)

    @property
    def splits_by_coordinate(self) -> bool:
        """Whether the cost of a move is the sum of the costs of its coordinates."""
        if self.is_hard:
            return self.norm.order == math.inf
        penalty = self.penalty
        if self.delta > 0 or not isinstance(penalty, PowerPenalty):
            return False
        return (penalty.power == self.norm.order or np.count_nonzero(self.norm.units) == 1) and (
            penalty.slope == 0 or penalty.power == 1
        )

    def cost(self, distance: Array) -> Array:
        # A move of length δ, computed from its coordinates, can come out one rounding longer.
        beyond = np.maximum(distance - self.delta * (1 + 1e-14), 0) if self.delta else distance
        return self.length * self.penalty.value(beyond / self.length)

    def conjugate(self, gain: Array, price: float) -> Array:
        """sup over t of gain · t − price · cost(t)."""
        if self.is_hard:
            return self.delta * gain
        if price == 0:
            return np.where(gain > 0, np.inf, 0.0)
        with np.errstate(over="ignore"):
            return self.delta * gain + self.length * price * self.penalty.conjugate(gain / price)

    def step(self, gain: Array, price: float) -> Array:
        """A distance that attains the boost."""
        if self.is_hard:
            return np.full(np.shape(gain), self.delta)
        with np.errstate(over="ignore"):
            return self.delta + self.length * self.penalty.conjugate_derivative(gain / price)

    def reach(self, budget: float) -> float:
        """Within a factor of 2, how far beyond δ all the mass can go on `budget`."""
        if self.is_hard:
            return 0.0
        beyond = self.length * 2.0 ** np.arange(-200, 201)
        affordable = self.length * self.penalty.value(beyond / self.length) <= budget
        return float(beyond[max(affordable.sum() - 1, 0)])

    def marginal_cost(self, budget: float) -> float:
        """About the slope of the cost at the distance that `budget` buys."""
        if self.is_hard:
            return math.inf
        beyond = self.reach(budget) / self.length * np.array([1, 1 + 1e-6])
        return max(float(np.diff(self.penalty.value(beyond))[0] / np.diff(beyond)[0]), 1e-300)


@dataclass(frozen=True, eq=False)
class AmbiguitySet:
    """Who picks the distribution: the samples, the stages, their budget and the support.

    `samples` holds every point that mass can start from or land on. `weights` may hold zeros.
    At most one of `transport` and `arcs` is set, and a support only with `transport`.
    """

    ball: Ball
    samples: Array
    weights: Array
    divergence: Divergence | None = None
    transport: Transport | None = None
    arcs: Arcs | None = None
    support: Support | None = None
    n_responses: int = 0

    @property
    def budget(self) -> float:
        return self.ball.radius

    @cached_property
    def rows(self) -> Array:
        """The samples of positive weight. The others take no part, except as destinations."""
        return np.flatnonzero(self.weights)

    @property
    def active(self) -> Array | slice:
        """`rows` as an index that copies nothing when every sample takes part."""
        return slice(None) if len(self.rows) == len(self.weights) else self.rows

    def reweighting_cost(self, masses: Array) -> float:
        """D_f(masses ‖ weights), or 0 for a ball that does not reweight."""
        if self.divergence is None:
            return 0.0
        weights = self.weights[self.active]
        return float(weights @ self.divergence.value(masses[self.active] / weights))

    @property
    def is_priced(self) -> bool:
        """Whether anything draws on the budget, so that it has a multiplier λ."""
        if self.divergence is not None:
            return True
        if self.arcs is not None:
            return bool(self.arcs.costs.any())
        return self.transport is not None and not self.transport.is_hard

    @property
    def wasserstein_order(self) -> float | None:
        """The order, if this is a Wasserstein ball in which something can move."""
        return self.ball.order if isinstance(self.ball, WassersteinBall) and self.transport else None

    def without_support(self) -> "AmbiguitySet":
        return self if self.support is None else replace(self, support=None)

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
        if is_symbolic(ball.radius):
            ball = ball.with_radius(ball.radius())
        n_points, n_columns = samples.shape
        if support is not None:
            require_type("support", support, Support, "dm.Box(lower=0)")
            support = support.fitted(n_columns - n_responses, n_columns)
            support.require_inside(samples, names)
        divergence, cost = ball.stages()
        if ball.radius == 0:
            divergence = None
        if isinstance(cost, FiniteCost):
            if cost.shape[1] != n_points:
                raise InputError(
                    f"The transport cost covers {cost.shape[1]} points, but there are {n_points}. "
                    "Give it one row and column, or one candidate, for each point."
                )
            weights = as_weights(weights, cost.shape[0])
            arcs = cost.arcs()
            allowed = (weights[arcs.origins] > 0) & ((arcs.costs == 0) | (ball.radius > 0))
            if classes is not None:
                allowed &= classes[arcs.origins] == classes[arcs.destinations]
            return cls(ball, samples, weights, divergence, arcs=arcs.where(allowed), n_responses=n_responses)
        transport = None if cost is None else _transport(ball, cost, n_columns, n_responses, frozen)
        if transport is None or (isinstance(support, Box) and np.isinf([support.lower, support.upper]).all()):
            support = None
        return cls(ball, samples, as_weights(weights, n_points), divergence, transport, None, support, n_responses)


def _transport(ball: Ball, cost: SoftBallCost, n_columns: int, n_responses: int, frozen: slice) -> Transport | None:
    each = "feature, then one for y" if n_responses else "column of the samples"
    units = np.ones(n_columns) if cost.units is None else as_vector("units", cost.units, n_columns, each).copy()
    units[frozen] = 0
    # In one dimension all norms agree, and the 1-norm keeps programs linear.
    order = cost.norm if np.count_nonzero(units) > 1 else 1.0
    length = ball.radius if isinstance(ball, WassersteinBall) else 1.0
    penalty = cost.penalty if ball.radius > 0 else HardPenalty()
    transport = Transport(Norm(order, units), cost.delta * length, penalty, length)
    return transport if units.any() and (transport.delta > 0 or not transport.is_hard) else None
