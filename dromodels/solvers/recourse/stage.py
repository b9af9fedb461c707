"""One term of a recourse at one decision: its values, its pieces, and how steep it can be."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.sampling import order_statistic, representatives
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.recourse.copies import Copies
from dromodels.solvers.recourse.moves import Rays
from dromodels.solvers.recourse.program import Vertices
from dromodels.solvers.recourse.term import Recourse

_Result = TypeVar("_Result")

# A slope below this share of the terms that cancel in it is 0 but for rounding, and for the master's tolerance.
_SLOPE_ROUNDING = 1e-9
# Turns of a direction and its vertex soon stop gaining.
_MOST_TURNS = 8


class Values(NamedTuple):
    """At each point: the best vertex, and a recourse `y` with its cost, which is infinite unless it was checked."""

    points: Array
    vertices: Vertices
    y: Array
    costs: Array
    breaches: Array


class SlopeRange(NamedTuple):
    """The least and the greatest slope of any piece in each coordinate, and the vertices that have the finite ones."""

    lower: Array
    upper: Array
    vertices: Vertices


class Stage:
    """`term` holds numbers."""

    def __init__(self, term: Recourse) -> None:
        self.term = term
        self.memory = term.memory
        self.mover = term.memory.mover
        self.rhs = term.rhs
        self.listing: Any = None
        self.was_listed = False

    @cached_property
    def size(self) -> float:
        """How much the outcomes typically change a right-hand side, in the rows' units."""
        for changes in (np.abs(self.rhs[:-1, :-1]) @ self.mover.spreads, np.abs(self.rhs[:-1, -1])):
            if changes.any():
                return float(order_statistic((changes / self.term.program.units.rows)[changes > 0], 0.5))
        return 1.0

    @property
    def typical_cost(self) -> float:
        """What such a change costs at a typical variable's price. The samples must have been solved."""
        return self.size * self.memory.at_samples.cost_unit

    @property
    def largest_breach(self) -> float:
        """Up to this much, a breach is only the tolerance with which the decision was found."""
        return TOLERANCE * self.size

    def slopes(self, vertices: Vertices) -> Array:
        slopes = vertices.duals @ self.rhs[:, :-1]
        cancelled = np.abs(vertices.duals) @ np.abs(self.rhs[:, :-1])
        return np.where(np.abs(slopes) > _SLOPE_ROUNDING * cancelled, slopes, 0.0)

    def intercepts(self, vertices: Vertices) -> Array:
        return vertices.intercepts + vertices.duals @ self.rhs[:, -1]

    def right_hand_sides(self, points: Array) -> Array:
        return points @ self.rhs[:, :-1].T + self.rhs[:, -1]

    def piece_values(self, vertices: Vertices, points: Array) -> Array:
        """Each vertex's piece at its own point."""
        return vertices.intercepts + np.einsum("ir,ir->i", vertices.duals, self.right_hand_sides(points))

    def solve(self, points: Array, copies: Copies) -> Values:
        sides = self.right_hand_sides(points)
        found = copies.solve(sides[:, :-1], self.size, costs=self.term.variable_costs(points))
        return Values(points, found.vertices, found.y, found.costs + sides[:, -1], found.breaches)

    @cached_property
    def at_samples(self) -> Values:
        """Samples that are likely to have the same vertex follow each other, and so need few pivots."""
        starts = self.mover.starts
        copies = self.memory.at_samples
        likely = self.memory.shared
        if copies.keeps_places or not likely.size:
            return self.solve(starts, copies)
        order = (starts @ self.slopes(likely).T + self.intercepts(likely)).argmax(axis=1).argsort(kind="stable")
        found = self.solve(starts[order], copies)
        back = order.argsort()
        return Values(starts, found.vertices.take(back), found.y[back], found.costs[back], found.breaches[back])

    def along(self, directions: Array) -> Values:
        """How fast the cost rises, far out in each direction. It is infinite where the recourse fails there."""
        lengths = np.abs(directions / self.mover.spreads).max(axis=1, initial=0.0)
        lengths = np.where(lengths > 0, lengths, 1.0)
        sides = directions / lengths[:, None] @ self.rhs[:, :-1].T
        copies = self.memory.along_directions
        found = copies.solve(
            sides[:, :-1], self.size, costs=self.term.variable_costs(self.mover.starts[:1]), are_directions=True
        )
        costs = np.where(np.abs(found.costs) > _SLOPE_ROUNDING * copies.cost_unit * self.size, found.costs, 0.0)
        rises = np.where(found.breaches > 10 * _SLOPE_ROUNDING * self.size, np.inf, lengths * (costs + sides[:, -1]))
        if self.term.cost_slopes is not None:
            rises += lengths * self._dearest(found.y)
        return Values(directions, found.vertices, found.y, rises, found.breaches)

    def _dearest(self, y: Array) -> Array:
        """The most that any outcome adds to the cost of each recourse, beyond what it costs at the first sample."""
        gradients = y @ self.term.cost_slopes
        lowest, highest = self.mover.in_box.reach
        changes = np.where(gradients > 0, highest, lowest) - self.mover.starts[0]
        return (gradients * np.where(gradients == 0, 0.0, changes)).sum(axis=1)

    def remembered(self, name: str, find: Callable[[], _Result]) -> _Result:
        """A result that only the slopes can change. Unless the outcome multiplies a decision, it is found once."""
        slopes = self.rhs[:, :-1]
        known: Any = self.memory.by_slopes.get(name)
        if known is None or not np.array_equal(known[0], slopes):
            known = self.memory.by_slopes[name] = (slopes, find())
        return known[1]

    @property
    def slope_range(self) -> SlopeRange:
        """It is [0, 0] for a coordinate that cannot move."""
        return self.remembered("slope range", self._slope_range)

    def _slope_range(self) -> SlopeRange:
        steps = np.diag(self.memory.side_mover.units > 0).astype(float)
        found = self.along(np.concatenate([-steps, steps]))
        falls, rises = np.split(found.costs, 2)
        return SlopeRange(np.minimum(-falls, rises), rises, found.vertices.take(np.isfinite(found.costs)))

    @property
    def slope_differences(self) -> Array:
        """Entry (j, k) is the most by which any piece's slope in j exceeds that in k, each times its unit."""
        return self.remembered("slope differences", self._slope_differences)

    def _slope_differences(self) -> Array:
        steps = np.diag(self.memory.side_mover.units)
        return self.along((steps[:, None] - steps).reshape(-1, len(steps))).costs.reshape(len(steps), -1)

    @property
    def corner_slopes(self) -> Array:
        """The least slopes, the greatest, and the steeper of the two. An infinite one counts as the steepest other."""
        lower, upper, _ = self.slope_range
        corners = np.array([lower, upper, np.where(upper > -lower, upper, lower)])
        steepest = np.abs(corners[np.isfinite(corners)]).max(initial=0.0) or 1.0
        return np.clip(corners, -steepest, steepest)

    @property
    def may_fail_by_moves(self) -> bool:
        """If every slope is bounded, a move cannot take away the recourse of a sample that has one."""
        return self.memory.side_mover.transport is not None and not np.isfinite(self.slope_range[:2]).all()

    @property
    def has_met_failures(self) -> bool:
        return "of_breaches" in vars(self.memory)

    @property
    def typical_gain(self) -> float:
        """About what a move of length 1 can gain."""
        if self.mover.transport is None:
            return 0.0
        found = self.solve(self.mover.starts[representatives(self.mover.numbers)], self.memory.at_samples)
        slopes = self.slopes(found.vertices)
        if self.term.cost_slopes is not None:
            slopes = slopes + np.nan_to_num(found.y) @ self.term.cost_slopes
        else:
            slopes = np.concatenate([slopes, self.slopes(self.slope_range.vertices)])
        return float(self.mover.transport.norm.dual(slopes).max(initial=0.0))

    @property
    def endless_moves(self) -> tuple[Vertices, Rays]:
        """The known pieces that rise without end. If the cost splits by coordinate, the steepest is among them."""
        if not self.memory.side_mover.has_endless_moves:
            return self.memory.shared.take(slice(0)), Rays(self.mover.starts[:0], np.zeros(0))
        vertices = Vertices.joined([self.steep_vertices, self.memory.listed])
        rays = self.mover.rays(self.slopes(vertices))
        kept = np.flatnonzero(rays.gains > 0)
        return vertices.take(kept), Rays(rays.directions[kept], rays.gains[kept])

    @property
    def steep_vertices(self) -> Vertices:
        """Those that turns of an endless move and its best piece lead to."""
        return self.remembered("steep", self._steep_vertices)

    def _steep_vertices(self) -> Vertices:
        vertices = self.slope_range.vertices
        rays = self.mover.rays(np.concatenate([self.slopes(vertices), self.corner_slopes]))
        for _ in range(_MOST_TURNS):
            vertices = self.along(rays.directions).vertices
            earlier = rays
            rays = self.mover.rays(self.slopes(vertices))
            if np.allclose(rays.directions, earlier.directions):
                break
        return Vertices.joined([vertices, self.slope_range.vertices]).commonest(2 * vertices.size)
