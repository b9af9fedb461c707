"""Moves within a polyhedron. A solver finds those that its bounding box does not get right."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box, Polyhedron, Support
from dromodels.ambiguity.transport import Transport
from dromodels.convex.penalties import HardPenalty
from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.recourse.moves import BestMoves, InBox, Mover, Rays
from dromodels.solvers.recourse.stating import minimum_of, state_net_gains

# What a solver's gain can be off by, beside that of a move that nothing stops.
_SOLVER_ERROR = 2e-8


@dataclass(frozen=True, eq=False)
class InPolyhedron(Mover):
    polyhedron: Polyhedron

    @property
    def support(self) -> Support:
        return self.polyhedron

    @cached_property
    def in_box(self) -> InBox:
        return InBox(self.starts, self.numbers, self.spreads, self.transport, self.lower, self.upper)

    def within(self, lower: Array, upper: Array) -> "InPolyhedron":
        normals, limits = Box(lower, upper).facets(np.arange(len(lower)))
        polyhedron = Polyhedron(np.vstack([self.polyhedron.matrix, normals]), np.append(self.polyhedron.bound, limits))
        return replace(self, lower=lower, upper=upper, polyhedron=polyhedron)

    def best(self, slopes: Array, samples: Array | slice, price: float) -> BestMoves:
        starts = self.starts[samples]
        vectors, net_gains = map(np.array, self.in_box.best(slopes, samples, price))
        is_stopped = self.polyhedron.excess(starts + vectors).any(axis=1) | np.isinf(net_gains)
        vectors[is_stopped] = 0
        if self.has_endless_moves and np.isinf(net_gains).any():
            assert self.transport is not None
            endless = np.flatnonzero(np.isinf(net_gains))
            is_stopped[endless] = self.transport.lowest_price(1.0) * self.rays(slopes[endless]).gains <= price
        stopped = np.flatnonzero(is_stopped)
        if len(stopped) and (found := self._solved(slopes[stopped], starts[stopped], price)) is not None:
            vectors[stopped] = self.confined(starts[stopped], found.vectors)
            net_gains[stopped] = np.minimum(net_gains[stopped], found.net_gains)
        return BestMoves(vectors, net_gains)

    def levels(self, slopes: Array, intercepts: Array, price: float, floors: Array) -> Iterator[tuple[slice, Array]]:
        for block, levels in super().levels(slopes, intercepts, price, floors):
            pieces, places = np.nonzero(levels > floors[block])
            samples = block.start + places
            unmoved = np.einsum("ij,ij->i", slopes[pieces], self.starts[samples]) + intercepts[pieces]
            levels[pieces, places] = unmoved + self.best(slopes[pieces], samples, price).net_gains
            yield block, levels

    def rays(self, slopes: Array) -> Rays:
        """The best move of length 1 within the polyhedron's recession cone."""
        assert self.transport is not None
        norm = self.transport.norm
        cone = Polyhedron(self.polyhedron.matrix, 0 * self.polyhedron.bound)
        in_cone = replace(self, starts=0 * slopes, transport=Transport(norm, 1.0, HardPenalty()), polyhedron=cone)
        found = in_cone._solved(slopes, in_cone.starts, 0.0) if len(slopes) else None
        if found is None:
            return self.in_box.rays(slopes)
        error = _SOLVER_ERROR * norm.dual(slopes)
        directions = in_cone.confined(in_cone.starts, found.vectors) * (found.net_gains > error)[:, None]
        lengths = norm.value(directions)
        return Rays(
            directions / np.where(lengths > 0, lengths, 1.0)[:, None], (found.net_gains + error) * (lengths > 0)
        )

    def _solved(self, slopes: Array, starts: Array, price: float) -> BestMoves | None:
        _, distinct, each = np.unique(np.hstack([slopes, starts]), axis=0, return_index=True, return_inverse=True)
        statement = Statement(1)
        ambiguity_set = self.around(starts[distinct])
        gains = state_net_gains(statement, "move", Forms.of(slopes[distinct].ravel()), ambiguity_set, Forms.of(price))
        found = minimum_of(statement, gains, "move")
        return None if found is None else BestMoves(found.moves[each], gains.at(found.x)[each])


def mover_of(ambiguity_set: AmbiguitySet, columns: Array) -> Mover:
    """Within a polyhedron, the columns must be all."""
    in_box = InBox.of(ambiguity_set, columns)
    support = ambiguity_set.support
    if not isinstance(support, Polyhedron) or in_box.transport is None:
        return in_box
    lower, upper = (
        sign * np.array([_least(support, sign * step) for step in np.eye(len(columns))]) for sign in (1, -1)
    )
    lower = np.minimum(lower, in_box.starts.min(axis=0))
    upper = np.maximum(upper, in_box.starts.max(axis=0))
    return InPolyhedron(in_box.starts, in_box.numbers, in_box.spreads, in_box.transport, lower, upper, support)


def _least(polyhedron: Polyhedron, cost: Array) -> float:
    from scipy.optimize import linprog

    found = linprog(cost, polyhedron.matrix, polyhedron.bound, bounds=(None, None))
    return float(found.fun) if found.success else -np.inf
