"""Costs that split by coordinate and lie below the ball's own, one for each cell of a proof.

Under the norm p, the cost of a move Δ is a function of s = Σⱼ |Δⱼ|ᵖ, and any line in s splits. For an order below p
that function is concave, so it lies above its chord over a band of distances. For a higher order it is convex, and
lies above a tangent. Either becomes exact as the cell shrinks.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from dromodels.ambiguity.transport import TINY, Transport
from dromodels.convex.penalties import PowerPenalty
from dromodels.inputs import Array
from dromodels.losses.box_transform import best_moves
from dromodels.solvers.recourse.cells import Cells
from dromodels.solvers.recourse.moves import BestMoves, InBox
from dromodels.solvers.recourse.stage import Stage
from dromodels.solvers.recourse.vertex_slopes import vertex_slopes

# A chord from the distance 0 is never exact for a sample that stays. So such a band shrinks by this much more.
_FIRST_BAND_SHRINKAGE = 4.0
# A step this close to the box, relatively, has met it.
_ROOM_ROUNDING = 1e-9


class Minorant:
    """A cost that splits is its own."""

    def __init__(self, mover: InBox, price: float) -> None:
        assert mover.transport is not None
        self.mover = mover
        self.transport = mover.transport
        self.price = price

    def started(self, cells: Cells) -> Cells:
        return cells

    def best_moves(self, slopes: Array, cells: Cells) -> BestMoves:
        """Each coordinate's move and its own net gain, without the offset."""
        return self.mover.by_coordinate(slopes, cells.samples, self.price)

    def fitted(self, cells: Cells, slopes: Array) -> Cells:
        """The same cells, with minorants that suit these slopes if any others would do."""
        return cells

    def halves(self, cells: Cells, slopes: Array) -> Cells:
        """Halves whose minorants err less at these slopes."""
        return cells


class _Line(Minorant, ABC):
    """No best move is longer than its sample's entry of `longest`. `power` has the cost s."""

    def __init__(self, mover: InBox, price: float, longest: Array) -> None:
        super().__init__(mover, price)
        self.longest = longest
        self.norm = self.transport.norm
        self.power = Transport(self.norm, 0.0, PowerPenalty(power=self.norm.order), float(longest.max()) or 1.0)

    @abstractmethod
    def started(self, cells: Cells) -> Cells: ...

    @np.errstate(over="ignore", invalid="ignore")
    def best_moves(self, slopes: Array, cells: Cells) -> BestMoves:
        gains, rooms = self._gains_and_rooms(slopes, cells)
        prices = cells.prices[:, None]
        steps, costs, _ = best_moves(self.power, gains / np.maximum(prices, TINY), rooms, 1.0)
        return BestMoves(np.sign(slopes) * self.norm.units * steps, gains * steps - prices * costs)

    def _gains_and_rooms(self, slopes: Array, cells: Cells) -> tuple[Array, Array]:
        gains, rooms = self.mover.gains_and_rooms(slopes, cells.samples)
        return gains, np.minimum(rooms, self.longest[cells.samples, None])


class _Chord(_Line):
    """A cell holds only the moves whose lengths lie between its two anchors."""

    def started(self, cells: Cells) -> Cells:
        return self._over(cells, np.zeros(len(cells.samples)), self.longest[cells.samples])

    def halves(self, cells: Cells, slopes: Array) -> Cells:
        near, far = cells.anchors.T
        distances = np.clip(self.norm.value(self.best_moves(slopes, cells).vectors), near, far)
        distances = np.where(near > 0, distances, distances / _FIRST_BAND_SHRINKAGE)
        return Cells.joined(self._over(cells, near, distances), self._over(cells, distances, far))

    def _over(self, cells: Cells, near: Array, far: Array) -> Cells:
        rises = self.price * (self.transport.cost(far) - self.transport.cost(near))
        prices = rises / np.maximum(self.power.cost(far) - self.power.cost(near), TINY)
        offsets = self.price * self.transport.cost(near) - prices * self.power.cost(near)
        return cells._replace(prices=prices, offsets=offsets, anchors=np.column_stack([near, far]))


class _Tangent(_Line):
    """A cell's anchors are slopes. The tangent touches the cost at the best move up those."""

    def started(self, cells: Cells) -> Cells:
        return self.fitted(cells, np.where(cells.upper > -cells.lower, cells.upper, cells.lower))

    def fitted(self, cells: Cells, slopes: Array) -> Cells:
        vectors = self.mover.best(slopes, cells.samples, self.price).vectors
        if self.transport.is_hard:
            distances = np.full(len(vectors), self.transport.delta)
            prices = self._multipliers(cells, slopes, vectors)
        else:
            assert self.transport.order is not None
            distances = self.norm.value(vectors)
            ratios = self.transport.cost(distances) / np.maximum(self.power.cost(distances), TINY)
            prices = self.price * ratios * self.transport.order / self.norm.order
        offsets = self.price * self.transport.cost(distances) - prices * self.power.cost(distances)
        return cells._replace(prices=prices, offsets=offsets, anchors=slopes)

    def halves(self, cells: Cells, slopes: Array) -> Cells:
        """One half keeps the anchors, and the other gets these slopes."""
        anchors = np.clip(cells.anchors, cells.lower, cells.upper)
        each = np.arange(len(slopes))
        coordinates = (np.abs(slopes - anchors) * self.norm.units).argmax(axis=1)
        halves = cells.halves(coordinates, (slopes + anchors)[each, coordinates] / 2)
        is_below = (slopes < anchors)[each, coordinates, None]
        below, above = np.where(is_below, slopes, anchors), np.where(is_below, anchors, slopes)
        return self.fitted(halves, np.concatenate([below, above]))

    @np.errstate(divide="ignore", invalid="ignore")
    def _multipliers(self, cells: Cells, slopes: Array, vectors: Array) -> Array:
        """Those of a hard ball: where the box does not stop a coordinate, its gain equals its marginal cost."""
        gains, rooms = self.mover.gains_and_rooms(slopes, cells.samples)
        steps = np.abs(vectors) / np.where(self.norm.units > 0, self.norm.units, 1.0)
        marginal_costs = self.norm.order * (steps / self.power.length) ** (self.norm.order - 1)
        is_free = (steps < rooms * (1 - _ROOM_ROUNDING)) & (marginal_costs > 0)
        return np.where(is_free, gains / marginal_costs, 0.0).max(axis=1)


def minorant_of(stage: Stage, price: float) -> Minorant | None:
    """None unless the cost splits, or is a power of a finite norm in a box, with bounds on the slopes and the moves."""
    mover = stage.memory.side_mover
    transport = mover.transport
    assert transport is not None
    if stage.mover.is_separable:
        return Minorant(mover.in_box, price)
    if transport.order is None or transport.norm.order == math.inf:
        return None
    if not isinstance(mover, InBox) or stage.term.cost_slopes is not None:
        return None
    lower, upper = vertex_slopes(stage)
    if not np.isfinite([lower, upper]).all():
        return None
    below, above = mover.rooms
    rooms = np.maximum(np.where(lower < 0, below, 0.0), np.where(upper > 0, above, 0.0))
    steepest = transport.norm.dual(np.maximum(-lower, upper))
    longest = np.minimum(np.linalg.norm(rooms, transport.norm.order, axis=1), transport.step(steepest, price))
    if not np.isfinite(longest).all():
        return None
    return (_Chord if transport.order < transport.norm.order else _Tangent)(mover, price, longest)
