"""A sample's best move up one affine piece: the Δ that maximises slope·Δ − λ c(Δ) within the support."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import WassersteinBall
from dromodels.ambiguity.supports import Box, Support
from dromodels.ambiguity.transport import Transport
from dromodels.convex.norms import Norm
from dromodels.convex.penalties import PowerPenalty
from dromodels.inputs import Array
from dromodels.losses.box_paths import Paths
from dromodels.losses.box_transform import best_moves
from dromodels.losses.sampling import blocks, order_statistic, representatives

# Outcomes that vary far less than their level are still rounded at that level.
_LEVEL_SHARE = 1e-4


class BestMoves(NamedTuple):
    """`net_gains` are upper bounds. They are infinite where a move would be endless, and `vectors` leave that out."""

    vectors: Array
    net_gains: Array


class Rays(NamedTuple):
    """For each slope: a direction of length 1 that the support never stops, and the most that such a move gains."""

    directions: Array
    gains: Array


@dataclass(frozen=True, eq=False)
class Mover(ABC):
    """Moves the `starts`, which are some coordinates of the samples of positive weight.

    `spreads` say how much each coordinate varies among the outcomes. `numbers` are the starts' among those samples.
    """

    starts: Array
    numbers: Array
    spreads: Array
    transport: Transport | None
    # The least box around the support.
    lower: Array
    upper: Array

    @abstractmethod
    def best(self, slopes: Array, samples: Array | slice, price: float) -> BestMoves:
        """The slopes' last axis goes with the coordinates, and the one before it with these samples."""

    @abstractmethod
    def rays(self, slopes: Array) -> Rays: ...

    @property
    @abstractmethod
    def in_box(self) -> "InBox":
        """The same moves within the least box around the support."""

    @property
    @abstractmethod
    def support(self) -> Support: ...

    @abstractmethod
    def within(self, lower: Array, upper: Array) -> "Mover":
        """The moves that also stay in this box, which lies in the present one."""

    def around(self, starts: Array) -> AmbiguitySet:
        """An ambiguity set that has these moves, for stating them. Its ball and weights mean nothing."""
        return AmbiguitySet(
            WassersteinBall(1.0), starts, np.ones(len(starts)), None, self.transport, None, self.support
        )

    def confined(self, starts: Array, vectors: Array) -> Array:
        """A solver's moves, brought into the support and into a hard ball."""
        assert self.transport is not None
        vectors = self.support.confine(starts, np.where(self.units > 0, vectors, 0.0), self.units)
        if self.transport.is_hard:
            delta = self.transport.delta
            vectors = vectors * (delta / np.maximum(self.transport.norm.value(vectors), delta))[:, None]
        return vectors

    def only(self, is_moved: Array, share: float = 1.0) -> "Mover":
        """The moves of the masked coordinates. A hard ball keeps this share of its radius."""
        transport = self.transport
        if transport is None or not self.units[is_moved].any():
            return replace(self.in_box, transport=None)
        delta = transport.delta * (share if transport.is_hard else 1.0)
        return replace(
            self, transport=replace(transport, norm=Norm(transport.norm.order, self.units * is_moved), delta=delta)
        )

    @property
    def units(self) -> Array:
        return np.zeros(self.starts.shape[1]) if self.transport is None else self.transport.norm.units

    @property
    def has_endless_moves(self) -> bool:
        """Whether some move may go on for ever, at a cost that is proportional to its length."""
        is_unbounded = (np.isinf(self.lower) | np.isinf(self.upper))[self.units > 0].any()
        return self.transport is not None and self.transport.is_linear and bool(is_unbounded)

    @property
    def is_separable(self) -> bool:
        """Whether each coordinate can move by itself."""
        return False

    def levels(self, slopes: Array, intercepts: Array, price: float, floors: Array) -> Iterator[tuple[slice, Array]]:
        """The c-transform of each piece at each block of samples. Below its sample's floor, one may be too high."""
        for block in blocks(len(self.starts), slopes.size):
            levels = slopes @ self.starts[block].T + intercepts[:, None]
            if self.transport is not None:
                levels += self.in_box.best(slopes[:, None], block, price).net_gains
            yield block, levels

    def costs(self, vectors: Array) -> Array:
        if self.transport is None:
            return np.zeros(len(vectors))
        distances = self.transport.norm.value(vectors)
        # Moves are made to fit a hard ball, and only rounding says otherwise.
        return np.zeros(len(vectors)) if self.transport.is_hard else self.transport.cost(distances)

    @property
    def reach_numbers(self) -> Array:
        """Starts with the same number reach the same outcomes. It is their place among those of `anywhere`."""
        if self.transport is None or self.transport.is_hard:
            return np.arange(len(self.starts))
        return np.unique(self.starts[:, self.units == 0], axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def anywhere(self) -> "Mover":
        """The moves to any outcome that the ball can reach, at price 0. A little mass can go to any point."""
        if self.transport is None or self.transport.is_hard:
            return self
        _, distinct = np.unique(self.reach_numbers, return_index=True)
        free = Transport(Norm(1.0, self.units), 0.0, PowerPenalty(power=1))
        return replace(self, starts=self.starts[distinct], numbers=distinct, transport=free)


@dataclass(frozen=True, eq=False)
class InBox(Mover):
    """The box may be the whole space. Without a transport, nothing moves."""

    @classmethod
    def of(cls, ambiguity_set: AmbiguitySet, columns: Array) -> "InBox":
        """A support that is no box is ignored."""
        transport = ambiguity_set.transport
        if transport is not None:
            units = transport.norm.units[columns]
            # In one dimension all norms agree.
            order = transport.norm.order if np.count_nonzero(units) > 1 else math.inf if transport.is_hard else 1.0
            transport = replace(transport, norm=Norm(order, units)) if units.any() else None
        whole = np.full(len(columns), np.inf)
        box = ambiguity_set.support
        limits = (box.lower[columns], box.upper[columns]) if isinstance(box, Box) else (-whole, whole)
        starts = ambiguity_set.samples[ambiguity_set.active][:, columns]
        typical_moves = ambiguity_set.common_distance * ambiguity_set.units[columns]
        spreads = _spreads(starts, np.minimum(typical_moves, limits[1] - limits[0]))
        return cls(starts, np.arange(len(starts)), spreads, transport, *limits)

    @property
    def in_box(self) -> "InBox":
        return self

    @property
    def support(self) -> Support:
        return Box(self.lower, self.upper)

    def within(self, lower: Array, upper: Array) -> "InBox":
        return replace(self, lower=lower, upper=upper)

    @property
    def is_separable(self) -> bool:
        return self.transport is None or self.transport.splits_by_coordinate or np.count_nonzero(self.units) == 1

    @cached_property
    def rooms(self) -> tuple[Array, Array]:
        """How far each start can go down and up, in units."""
        lengths = np.where(self.units > 0, self.units, 1.0)
        below, above = (
            np.maximum(slack, 0) / lengths for slack in (self.starts - self.lower, self.upper - self.starts)
        )
        return np.where(self.units > 0, below, 0.0), np.where(self.units > 0, above, 0.0)

    @property
    def reach(self) -> tuple[Array, Array]:
        """The least and the greatest value of each coordinate in any outcome."""
        is_soft = self.transport is not None and not self.transport.is_hard
        steps = np.where(self.units > 0, np.inf, 0.0) if is_soft else self.units * getattr(self.transport, "delta", 0.0)
        return np.maximum(self.starts.min(axis=0) - steps, self.lower), np.minimum(
            self.starts.max(axis=0) + steps, self.upper
        )

    @np.errstate(invalid="ignore", over="ignore")
    def by_coordinate(self, slopes: Array, samples: Array | slice, price: float) -> BestMoves:
        """For a separable cost: each coordinate's move, and its own net gain."""
        assert self.transport is not None
        gains, rooms = self.gains_and_rooms(slopes, samples)
        steps, _, net_gains = best_moves(self.transport, gains, rooms, price)
        return BestMoves(np.sign(slopes) * self.units * steps, np.where(np.isnan(net_gains), np.inf, net_gains))

    def best(self, slopes: Array, samples: Array | slice, price: float) -> BestMoves:
        if self.transport is None:
            shape = np.broadcast_shapes(slopes.shape, self.starts[samples].shape)
            return BestMoves(np.zeros(shape), np.zeros(shape[:-1]))
        if self.is_separable:
            vectors, net_gains = self.by_coordinate(slopes, samples, price)
            net_gains = net_gains.sum(axis=-1)
        elif self._is_whole_space:
            return self._unstopped(slopes, samples, price)
        else:
            gains, rooms = np.broadcast_arrays(*self.gains_and_rooms(slopes, samples))
            paths = Paths(self.transport, gains.reshape(-1, len(self.units)), rooms.reshape(-1, len(self.units)))
            ends = paths.ends(price)
            vectors = np.sign(slopes) * self.units * paths.moves(ends).reshape(rooms.shape)
            net_gains = ends.net_gains.reshape(rooms.shape[:-1])
        return BestMoves(np.where(np.isfinite(vectors), vectors, 0.0), net_gains)

    @cached_property
    def _is_whole_space(self) -> bool:
        return bool((np.isinf(self.lower) & np.isinf(self.upper))[self.units > 0].all())

    @np.errstate(invalid="ignore")
    def _unstopped(self, slopes: Array, samples: Array | slice, price: float) -> BestMoves:
        """All samples then move alike up a piece."""
        assert self.transport is not None
        gains = self.transport.norm.dual(slopes)
        steps = self.transport.step(gains, price)
        vectors = np.where(np.isfinite(steps), steps, 0.0)[..., None] * self.transport.norm.steepest(slopes)
        shape = np.broadcast_shapes(slopes.shape, self.starts[samples].shape)
        net_gains = self.transport.conjugate(gains, price)
        return BestMoves(np.broadcast_to(vectors, shape), net_gains + np.zeros(shape[:-1]))

    def gains_and_rooms(self, slopes: Array, samples: Array | slice) -> tuple[Array, Array]:
        below, above = self.rooms
        rooms = np.where(slopes > 0, above[samples], np.where(slopes < 0, below[samples], 0.0))
        return np.abs(slopes) * self.units, rooms

    def rays(self, slopes: Array) -> Rays:
        assert self.transport is not None
        unstopped = np.where(np.isinf(np.where(slopes > 0, self.upper, self.lower)), slopes, 0.0)
        directions = self.transport.norm.steepest(unstopped)
        return Rays(directions, (directions * slopes).sum(axis=-1))


def _spreads(starts: Array, typical_moves: Array) -> Array:
    starts = starts[representatives(np.arange(len(starts)))]
    centre = order_statistic(starts, 0.5)
    spreads = order_statistic(np.abs(starts - centre), 0.5)
    spreads = np.where(spreads > 0, spreads, np.maximum(np.abs(starts).mean(axis=0), typical_moves))
    return np.where(spreads > 0, spreads + _LEVEL_SHARE * np.abs(centre), 1.0)
