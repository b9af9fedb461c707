"""The best move from each of many points, when each has a linear gain of its own."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.enclosing_box import enclosing_box
from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Array
from dromodels.losses.box_paths import Paths
from dromodels.losses.box_transform import rooms_along


@dataclass(frozen=True, eq=False)
class LinearMoves:
    """Maximises slope · Δ − λ cost(‖Δ‖) within the set's support, which is a box or absent."""

    ambiguity_set: AmbiguitySet
    transport: Transport

    @classmethod
    def within_box(cls, ambiguity_set: AmbiguitySet, transport: Transport) -> "LinearMoves":
        """A polyhedron gives way to the box around it, in which moves can only gain more."""
        support = ambiguity_set.support
        return cls(
            ambiguity_set if support is None else replace(ambiguity_set, support=enclosing_box(support)), transport
        )

    def ends(self, starts: Array, slopes: Array, price: float) -> tuple[Array, Array]:
        """The maxima, or values above them, and the lengths of the best moves."""
        if self.ambiguity_set.support is None:
            gains = self.transport.norm.dual(slopes)
            return self.transport.conjugate(gains, price), self.transport.step(gains, price)
        ends = self._paths(starts, slopes, math.inf).ends(price)
        return ends.net_gains, ends.distances

    def vectors(self, starts: Array, slopes: Array, price: float, longest: Array | float = math.inf) -> Array:
        """No coordinate moves more than `longest` units."""
        norm = self.transport.norm
        if self.ambiguity_set.support is None:
            gains = norm.dual(slopes)
            distances = np.where(gains > 0, np.minimum(self.transport.step(gains, price), longest), 0.0)
            return distances[:, None] * norm.steepest(slopes)
        paths = self._paths(starts, slopes, longest)
        return paths.moves(paths.ends(price)) * np.sign(slopes) * norm.units

    def _paths(self, starts: Array, slopes: Array, longest: Array | float) -> Paths:
        rooms = rooms_along(self.ambiguity_set, slopes, starts, np.arange(slopes.shape[1]))
        rooms = np.minimum(rooms, np.reshape(longest, (-1, 1)))
        return Paths(self.transport, np.abs(slopes) * self.transport.norm.units, rooms)
