"""The best move up an affine piece within a box, under any norm p and any penalty. Its dual norm is q.

The best moves of all lengths lie on a path. Each coordinate moves in proportion to its gain to the power q − 1, until
it has used its room and is stopped. Between two stops lies a leg. On it the stopped coordinates have the length C and
gain G, and the gains of the free ones have the dual norm F. If the free ones move by t, the move has the length
D = ‖(C, t)‖ and gains V = G + F t.

V is concave in D, with the slope m = F (D / t)ᵖ⁻¹. So each point of the path gives the upper bound
V − m D + conjugate(m), which is tight where D = step(m).
"""

import copy
import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY, Transport
from dromodels.convex.norms import Norm
from dromodels.inputs import Array

# This mismatch between log D and log step(m) leaves the bound, relatively, at most as far above the truth.
_MISMATCH = 1e-13
# Regula falsi takes about six steps. If it has not converged after this many, the bound is only less tight.
_MOST_STEPS = 100
# A step can be 0 or overflow, so the mismatch is cut off here.
_LARGEST_MISMATCH = 30.0
# Where log(t / C) is greater than this, C is lost in rounding.
_LARGEST_LOG_RATIO = 100.0


class Ends(NamedTuple):
    """Where each best move ends: F, t and D. `net_gains` are no less than V − price · cost(D)."""

    free_gains: Array
    free_lengths: Array
    distances: Array
    net_gains: Array


class PlaneLegs(NamedTuple):
    """By path and leg, under the norms 1, 2 and ∞: V = G + F x and D = √(C² + x²), for x from `starts` to `ends`.

    Under the 2-norm x is t. Under the others V is linear in D, so x is D and C is 0.
    """

    stopped_lengths: Array
    stopped_gains: Array
    free_gains: Array
    starts: Array
    ends: Array

    def take(self, legs: Array | tuple[Array, ...]) -> "PlaneLegs":
        return PlaneLegs(*(part[legs] for part in self))

    def gains(self, points: Array | float) -> Array:
        return self.stopped_gains + self.free_gains * points

    def distances(self, points: Array) -> Array:
        return np.sqrt(self.stopped_lengths**2 + points**2)


class _Legs(NamedTuple):
    """By path and leg: the coordinate that stops at the leg's end, with its gain and room; and C, G and F.

    On a path's last leg all coordinates have stopped. Legs are numbered on from one path to the next.
    """

    order: Array
    gains: Array
    rooms: Array
    stopped_lengths: Array
    stopped_gains: Array
    free_gains: Array


class Paths:
    """One path for each row of `rooms`, which are 0 where the gain is.

    Paths may share their gains: all one row of `gains`, or each the row that `pieces` names.
    """

    def __init__(self, transport: Transport, gains: Array, rooms: Array, pieces: Array | slice = slice(None)) -> None:
        self.transport = transport
        self.norm = Norm(transport.norm.order, np.ones(rooms.shape[1]))
        self.gains = gains[pieces]
        self.rooms = rooms
        self.first_gains = np.broadcast_to(self.norm.dual(gains)[pieces], len(rooms))
        self.first_directions = self.norm.steepest(gains)[pieces]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            self.first_lengths = np.fmin.reduce(rooms / self.first_directions, axis=1, initial=np.inf)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def scaled(self, numbers: Array, factors: Array) -> "Paths":
        """These paths, each with its gains times a factor. That changes no order of stops, so nothing is sorted."""
        paths = copy.copy(self)
        by_path = factors[:, None]
        paths.gains = self.gains[numbers] * by_path
        paths.rooms = self.rooms[numbers]
        paths.first_gains = self.first_gains[numbers] * factors
        paths.first_directions = self.first_directions[numbers]
        paths.first_lengths = self.first_lengths[numbers]
        legs = _Legs(*(part[numbers] for part in self._legs))
        paths._legs = legs._replace(
            gains=legs.gains * by_path, stopped_gains=legs.stopped_gains * by_path, free_gains=legs.free_gains * by_path
        )
        return paths

    # Rooms of 0 and ∞ are common, and their logarithms and quotients come out as they should.
    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def ends(self, price: float) -> Ends:
        gains = self.first_gains
        steps = np.where(gains > 0, self.transport.step(gains, price), 0.0)
        ends = Ends(gains.copy(), steps, steps.copy(), self.transport.conjugate(gains, price))
        confined = np.flatnonzero(steps > self.first_lengths)
        if len(confined):
            for whole, part in zip(ends, self._confined_ends(confined, price), strict=True):
                whole[confined] = part
        return ends

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def moves(self, ends: Ends) -> Array:
        """How far each coordinate moves."""
        if self.norm.order > 1:
            shares = (self.gains / ends.free_gains[:, None]) ** (self.norm.dual_order - 1)
            moves = np.fmin(ends.free_lengths[:, None] * shares, self.rooms)
            return np.where(ends.free_gains[:, None] > 0, moves, self.rooms)
        moves = ends.distances[:, None] * self.first_directions
        confined = np.flatnonzero(ends.distances > self.first_lengths)
        if len(confined):
            rooms = self._legs.rooms[confined, :-1]
            left = ends.distances[confined, None] - self._legs.stopped_lengths[confined, :-1]
            moves[confined[:, None], self._legs.order[confined]] = np.fmin(np.fmax(left, 0), rooms)
        return moves

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def plane_legs(self) -> PlaneLegs:
        """The last leg is one point. Legs beyond an endless one stand for no move."""
        _, gains, rooms, lengths, stopped_gains, free_gains = self._legs
        if self.norm.order == 2:
            times = np.where(gains > 0, rooms / gains, 0.0)
            starts = free_gains * np.pad(times[:, :-1], ((0, 0), (1, 0)))
            legs = PlaneLegs(lengths, stopped_gains, free_gains, starts, free_gains * times)
        else:
            skipped = lengths if self.norm.order == 1 else 0.0
            ends = np.column_stack([lengths[:, 1:], lengths[:, -1]])
            legs = PlaneLegs(np.zeros(rooms.shape), stopped_gains - free_gains * skipped, free_gains, lengths, ends)
        is_reached = np.isfinite(lengths)
        if is_reached.all():
            return legs
        no_move = PlaneLegs(*np.array([0.0, 0.0, 1.0, 0.0, 0.0]))
        return PlaneLegs(*(np.where(is_reached, *parts) for parts in zip(legs, no_move, strict=True)))

    @cached_property
    def _legs(self) -> _Legs:
        order = self._order_of_stops()
        padding = ((0, 0), (0, 1))
        gains = np.pad(np.take_along_axis(self.gains, order, axis=1), padding)
        rooms = np.pad(np.take_along_axis(self.rooms, order, axis=1), padding, constant_values=np.inf)
        stopped_lengths = np.zeros(rooms.shape)
        stopped_gains = np.zeros(rooms.shape)
        stopped_lengths[:, 1:] = _running_lengths(rooms[:, :-1], self.norm.order)
        stopped_gains[:, 1:] = (gains * rooms)[:, :-1].cumsum(axis=1)
        free_gains = np.ascontiguousarray(_running_lengths(gains[:, ::-1], self.norm.dual_order)[:, ::-1])
        return _Legs(order, gains, rooms, stopped_lengths, stopped_gains, free_gains)

    def _order_of_stops(self) -> Array:
        if self.norm.order == 1:
            times = np.where(self.rooms > 0, -self.gains, -np.inf)
        else:
            times = np.log(self.rooms) - (self.norm.dual_order - 1) * np.log(np.maximum(self.gains, TINY))
        return times.argsort(axis=1)

    def _confined_ends(self, paths: Array, price: float) -> Ends:
        legs = self._last_legs(paths, price)
        stopped = self._legs.stopped_lengths.take(legs)
        gains = self._legs.free_gains.take(legs)

        # V is linear in D on a leg of the norms 1 and ∞, and where C or F is 0. The move may end at the leg's start.
        steps = np.where(gains > 0, self.transport.step(gains, price), 0.0)
        distances = np.maximum(steps, stopped)
        skipped = stopped if self.norm.order == 1 else 0.0
        free_lengths = distances - skipped
        net_gains = self.transport.conjugate(gains, price)
        at_start = np.flatnonzero(steps < stopped)
        paid = price * self.transport.cost(stopped[at_start]) if price else 0.0
        net_gains[at_start] = (gains * stopped)[at_start] - paid
        net_gains -= gains * skipped

        if 1 < self.norm.order < math.inf:
            curved = np.flatnonzero((stopped > 0) & (gains > 0) & (steps < np.inf))
            leg = _CurvedLegs(self.transport, price, stopped[curved], gains[curved])
            first = self._log_free_lengths(legs[curved], legs[curved] - 1)
            last = self._log_free_lengths(legs[curved], legs[curved])
            free_lengths[curved], distances[curved], net_gains[curved] = leg.best(first, last)
        return Ends(gains, free_lengths, distances, net_gains + self._legs.stopped_gains.take(legs))

    def _last_legs(self, paths: Array, price: float) -> Array:
        """By bisection, the first leg at whose end going on does not pay."""
        n_legs = self.rooms.shape[1] + 1
        low = paths * n_legs
        high = low + n_legs - 1
        for _ in range(self.rooms.shape[1].bit_length()):
            middle = (low + high) >> 1
            distances, slopes = self._at_stops(middle)
            goes_on = (distances == 0) | (self.transport.step(slopes, price) > distances)
            low = np.where(goes_on, middle + 1, low)
            high = np.where(goes_on, high, middle)
        return low

    def _at_stops(self, legs: Array) -> tuple[Array, Array]:
        """D and m at the end of these legs."""
        order = self.norm.order
        rooms = self._legs.rooms.take(legs)
        gains = self._legs.free_gains.take(legs)
        if order == math.inf:
            return rooms, gains
        stopped = self._legs.stopped_lengths.take(legs)
        if order == 1:
            return stopped + rooms, gains
        free = rooms * (gains / self._legs.gains.take(legs)) ** (self.norm.dual_order - 1)
        longer = np.maximum(stopped, free)
        distances = longer * (1 + (np.minimum(stopped, free) / longer) ** order) ** (1 / order)
        return np.where(rooms > 0, distances, 0.0), gains * (distances / free) ** (order - 1)

    def _log_free_lengths(self, legs: Array, stops: Array) -> Array:
        """log t on these legs, at the point where the coordinates at the ends of the legs `stops` have no more room."""
        shares = self._legs.gains.take(stops) / self._legs.free_gains.take(legs)
        return np.log(self._legs.rooms.take(stops)) - (self.norm.dual_order - 1) * np.log(shares)


class _CurvedLegs(NamedTuple):
    """Legs with C and F above 0. A point on one is given by log(t / C), with which no norm makes anything overflow."""

    transport: Transport
    price: float
    stopped_lengths: Array
    free_gains: Array

    def best(self, first: Array, last: Array) -> tuple[Array, Array, Array]:
        """t, D and the upper bound less G, at the best point with log t between `first` and `last`."""
        transport = self.transport
        order = transport.norm.order
        log_stopped = np.log(self.stopped_lengths)
        low = first - log_stopped
        high = np.maximum(np.minimum(last - log_stopped, _LARGEST_LOG_RATIO), low)
        if transport.is_hard or transport.is_linear:
            points = np.clip(self._without_curved_cost(), low, high)
        else:
            points = _roots(self._mismatches, low, high)
        distances, slopes = self._at(points, slice(None))
        intercepts = -slopes * self.stopped_lengths * np.exp((1 / order - 1) * _softplus(order * points))
        free_lengths = np.exp(points + log_stopped)
        if transport.is_hard:
            return free_lengths, np.minimum(distances, transport.delta), intercepts + transport.delta * slopes
        if transport.is_linear:
            # No slope is above the price of a unit of distance, but for rounding.
            return free_lengths, distances, intercepts + transport.delta * slopes
        is_far = points >= _LARGEST_LOG_RATIO
        distances = np.where(is_far, transport.step(slopes, self.price), distances)
        return (
            np.where(is_far, distances, free_lengths),
            distances,
            intercepts + transport.conjugate(slopes, self.price),
        )

    def _without_curved_cost(self) -> Array:
        """A move goes on until D is δ, and under a linear cost until m falls to the price of a unit of distance."""
        norm = self.transport.norm
        at_delta = _inverse_softplus(norm.order * np.log(self.transport.delta / self.stopped_lengths)) / norm.order
        rate = self.transport.penalty.linear_rate
        if rate is None:
            return at_delta
        at_price = -_inverse_softplus(norm.dual_order * np.log(self.price * rate / self.free_gains)) / norm.order
        return np.maximum(at_delta, at_price)

    def _at(self, points: Array, legs: Array | slice) -> tuple[Array, Array]:
        """D and m."""
        order = self.transport.norm.order
        distances = self.stopped_lengths[legs] * np.exp(_softplus(order * points) / order)
        return distances, self.free_gains[legs] * np.exp((1 - 1 / order) * _softplus(-order * points))

    def _mismatches(self, points: Array, legs: Array) -> Array:
        distances, slopes = self._at(points, legs)
        mismatches = np.log(distances / self.transport.step(slopes, self.price))
        return np.clip(mismatches, -_LARGEST_MISMATCH, _LARGEST_MISMATCH)


def _roots(rising: Callable[[Array, Array], Array], low: Array, high: Array) -> Array:
    """For each of many rising functions, the point between `low` and `high` at which it is nearest to 0.

    `rising` takes points, and the numbers of their functions. This is the Illinois form of regula falsi. SciPy's
    vectorised root finder takes longer to import than most worst cases take.
    """
    numbers = np.arange(len(low))
    at_low = rising(low, numbers)
    at_high = rising(high, numbers)
    roots = np.where(at_low >= 0, low, high)
    state = np.array([low, at_low, high, at_high])
    is_open = (at_low < 0) & (at_high > 0)
    for _ in range(_MOST_STEPS):
        numbers = numbers[is_open]
        if not len(numbers):
            break
        older, at_older, newer, at_newer = state[:, is_open]
        points = newer - (newer - older) * (at_newer / (at_newer - at_older))
        values = rising(points, numbers)
        roots[numbers] = points
        crosses = values * at_newer < 0
        state = np.array([np.where(crosses, newer, older), np.where(crosses, at_newer, at_older / 2), points, values])
        is_open = (np.abs(values) > _MISMATCH) & (points != newer)
    return roots


def _softplus(values: Array) -> Array:
    """log(1 + eˣ). This takes a fraction of the time of `np.logaddexp`."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


def _inverse_softplus(values: Array) -> Array:
    """log(eˣ − 1), or −∞ where that has no value."""
    positive = np.maximum(values, 0)
    return positive + np.log(-np.expm1(-positive))


def _running_lengths(sizes: Array, order: float) -> Array:
    """The norm of the first entry of each row, of its first two, and so on."""
    if order == 1:
        return sizes.cumsum(axis=1)
    if order == math.inf:
        return np.maximum.accumulate(sizes, axis=1)
    try:
        with np.errstate(over="raise", under="raise"):
            return (sizes**order).cumsum(axis=1) ** (1 / order)
    except FloatingPointError:
        return np.exp(np.logaddexp.accumulate(order * np.log(sizes), axis=1) / order)
