"""Each sample's best move against one term r² + c·z + e, whose score r has the slope a.

A square is the maximum of its tangents, r² = max over u of 2ur − u², and each tangent is an affine loss. So

    c-transform = c·zᵢ + e + max over u of [2u rᵢ + H(2u a + c) − u²],

where H(v) is the most that a move gains against the slope v, less its price. The best u is the score after the move.
H is convex, so `global_maxima` finds it. Under a hard or a quadratic cost, and with c along a, there is a formula,
and within a box the best move lies on one of two paths.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box, Support
from dromodels.ambiguity.transport import TINY, Transport
from dromodels.ambiguity.transport_plan import Moves
from dromodels.inputs import Array
from dromodels.losses.box_paths import Ends, Paths
from dromodels.losses.box_transform import rooms_along
from dromodels.losses.global_maximum import ConvexCost, global_maxima
from dromodels.losses.growth import (
    LEAST_NET_CURVATURE,
    as_quadratic,
    best_distances_under_power,
    is_power_above_2,
    longest_paying_move,
)
from dromodels.losses.linear_moves import LinearMoves
from dromodels.losses.square import multiple_of
from dromodels.losses.square_in_box import SquareInBox, is_sum_of_squares
from dromodels.losses.square_legs import SquareOnLegs

# Under a quadratic cost, moves are endless at one price. The lowest price lies this share above it.
_ABOVE_ENDLESS = 1e-13
# Beside the square's own curvature. At a lower price the knots crowd together, and rounding blurs their distances.
_LEAST_PRICE_FOR_SORTING = 1e-5
# A bound within this share of the term is as good as the move's own gain.
_ATTAINED = 1e-8
_SQUARE = ConvexCost(np.square, lambda slopes: slopes / 2)


class BestMoves(NamedTuple):
    """What each sample's best move adds to the term, less its price; its cost; and a column that describes it."""

    net_gains: Array
    costs: Array
    steps: Array


class SquareMoves(ABC):
    """`scores` are those at the samples of positive weight, and `slopes` holds a and c."""

    box: Support | None = None

    def __init__(self, transport: Transport, scores: Array, slopes: Array) -> None:
        self.transport = transport
        self.scores = scores
        self.slopes = slopes
        self.score_gain, self.affine_gain = transport.norm.dual(slopes).tolist()

    @property
    def lowest_price(self) -> float:
        quadratic = as_quadratic(self.transport)
        if quadratic is None:
            # Within a box, `best` tells which prices are too low.
            return self.transport.lowest_price(self.affine_gain) if self.box is None else 0.0
        (open_gain,) = self.transport.norm.dual(self.open_slope).tolist()
        margin = _ABOVE_ENDLESS if self.box is None else 2 * LEAST_NET_CURVATURE
        return open_gain**2 / quadratic.curvature * (1 + margin)

    @property
    def open_slope(self) -> Array:
        """One row: a or −a in the coordinates that then meet no side, whichever is steeper."""
        if not isinstance(self.box, Box):
            return self.slopes[:1]
        both = np.array([self.slopes[0], -self.slopes[0]])
        both *= np.isinf(np.where(both > 0, self.box.upper, self.box.lower))
        return both[[self.transport.norm.dual(both).argmax()]]

    def gains_at_samples(self) -> Array:
        """At most how fast the term rises as each sample starts to move."""
        return 2 * np.abs(self.scores) * self.score_gain + self.affine_gain

    @abstractmethod
    def best(self, price: float) -> BestMoves | None:
        """None if some move gains without limit."""

    @abstractmethod
    def moves(self, steps: Array) -> Moves: ...

    def _score_changes(self, price: float) -> Array:
        """The least and the greatest change of the score that a best move can make."""
        steepest = float(self.gains_at_samples().max())
        distance = longest_paying_move(self.transport, price, steepest, self.score_gain**2)
        change = distance * self.score_gain if self.score_gain else 0.0
        return np.array([[-change], [change]])


class AlongScore(SquareMoves):
    """Without a support, and with c = multiple · a or a = 0, every best move lies on one line.

    A step is a signed distance along it.
    """

    def __init__(self, transport: Transport, scores: Array, slopes: Array) -> None:
        super().__init__(transport, scores, slopes)
        self.direction = transport.norm.steepest(slopes[:1] if self.score_gain else slopes[1:])
        self.affine_rate = float(self.direction[0] @ slopes[1])

    def _rates(self, scores: Array) -> Array:
        """How fast the term rises along the line where the score has these values."""
        return 2 * self.score_gain * scores + self.affine_rate

    def best(self, price: float) -> BestMoves | None:
        transport = self.transport
        rates = self._rates(self.scores)
        if not self.score_gain:
            gains = np.abs(rates)
            distances = np.where(gains > 0, transport.step(gains, price), 0.0)
            return self._at(rates, distances, transport.conjugate(gains, price))
        if transport.is_hard:
            distances = np.full(len(rates), transport.delta)
            return self._at(rates, distances, self._rises(rates, transport.delta))
        if as_quadratic(transport) is not None:
            return self._under_quadratic_cost(rates, price)
        return self._by_search(price)

    def _rises(self, rates: Array, distance: Array | float) -> Array:
        return np.abs(rates) * distance + (self.score_gain * distance) ** 2

    def _at(self, rates: Array, distances: Array, net_gains: Array) -> BestMoves:
        return BestMoves(net_gains, self.transport.cost(distances), np.copysign(distances, rates)[None, :])

    def _under_quadratic_cost(self, rates: Array, price: float) -> BestMoves | None:
        transport = self.transport
        quadratic = as_quadratic(transport)
        assert quadratic is not None
        net_curvature = price * quadratic.curvature - self.score_gain**2
        if not net_curvature > 0:
            return None
        if not (transport.delta or quadratic.slope):
            steps = rates / (2 * net_curvature)
            squares = np.square(steps)
            return BestMoves(net_curvature * squares, quadratic.curvature * squares, steps[None, :])
        at_delta = np.abs(rates) + 2 * self.score_gain**2 * transport.delta
        net_rates = np.maximum(at_delta - price * quadratic.slope, 0)
        beyond = net_rates / (2 * net_curvature)
        return self._at(rates, transport.delta + beyond, self._rises(rates, transport.delta) + net_rates * beyond / 2)

    def _by_search(self, price: float) -> BestMoves | None:
        """The search is over the change of the score, which keeps a large score from hiding a small gain."""
        transport = self.transport
        longest = float(self._score_changes(price).max())
        if longest == math.inf:
            return None
        gains = np.abs(self._rates(self.scores))
        if is_power_above_2(transport):
            distances = best_distances_under_power(transport, price, gains, self.score_gain**2)
            net_gains = self._rises(gains, distances) - price * transport.cost(distances)
            return self._at(self._rates(self.scores), distances, net_gains)

        def gains_after(changes: Array, samples: Array | slice) -> Array:
            return gains[samples, None] + 2 * self.score_gain * changes

        def rise(changes: Array, samples: Array) -> Array:
            return transport.conjugate(gains_after(changes, samples), price)

        found = global_maxima(rise, _SQUARE, np.zeros(len(gains)), np.full(len(gains), longest))
        distances = transport.step(gains_after(found.arguments[:, None], slice(None))[:, 0], price)
        return self._at(self._rates(self.scores), distances, found.upper)

    def moves(self, steps: Array) -> Moves:
        return Moves(steps[0], np.zeros(steps.shape[1], np.intp), self.direction)


class AlongTwoPaths(SquareMoves):
    """Within a box, and with c = multiple · a ≠ 0, the term is convex in the score alone.

    So a best move raises or lowers the score as far as its length allows. A step is the whole move.
    """

    def __init__(self, ambiguity_set: AmbiguitySet, transport: Transport, scores: Array, slopes: Array) -> None:
        super().__init__(transport, scores, slopes)
        self.box = ambiguity_set.support
        slope = slopes[0]
        units = transport.norm.units
        starts = ambiguity_set.samples[ambiguity_set.active]
        rooms = [rooms_along(ambiguity_set, side * slope, starts, np.arange(len(slope))) for side in (1, -1)]
        # All the paths that raise the score come first.
        self.paths = Paths(transport, np.abs(slope * units)[None, :], np.concatenate(rooms))
        self.upwards = np.sign(slope) * units
        rates = 2 * scores + multiple_of(slopes[1] * units, slope * units)
        self.rates = np.concatenate([rates, -rates])
        self.legs = None if transport.is_hard else SquareOnLegs(transport, self.paths.plane_legs(), self.rates)

    def best(self, price: float) -> BestMoves | None:
        ends = self._whole_moves() if self.legs is None else self.legs.ends(price)
        if ends is None:
            return None
        n_samples = len(self.scores)
        goes_down = ends.net_gains.reshape(2, -1).argmax(axis=0)
        best = np.arange(n_samples) + n_samples * goes_down
        vectors = self.paths.moves(ends)[best] * np.outer(1 - 2 * goes_down, self.upwards)
        costs = np.zeros(n_samples) if self.transport.is_hard else self.transport.cost(ends.distances[best])
        return BestMoves(ends.net_gains[best], costs, vectors.T)

    def _whole_moves(self) -> Ends:
        """Under a hard cost, each goes as far as it may."""
        ends = self.paths.ends(0.0)
        return ends._replace(net_gains=ends.net_gains * (self.rates + ends.net_gains))

    def moves(self, steps: Array) -> Moves:
        return Moves.dense(steps.T)


class AlongTangents(SquareMoves):
    """For any c, within a box or without a support. A step is the whole move.

    `without_box` is the same term without the box, if its moves then lie on one line.
    """

    def __init__(self, linear_moves: LinearMoves, scores: Array, slopes: Array, without_box: AlongScore | None) -> None:
        super().__init__(linear_moves.transport, scores, slopes)
        self.without_box = without_box
        self.linear_moves = linear_moves
        self.box = linear_moves.ambiguity_set.support
        self.starts = linear_moves.ambiguity_set.samples[linear_moves.ambiguity_set.active]
        # A best move that costs nothing stays the best at any higher price. Under a linear cost, most are of that kind.
        self._free_from = np.full(len(scores), np.inf)
        self._free_gains = np.zeros(len(scores))
        self._free_vectors = np.zeros(self.starts.shape)

    def best(self, price: float) -> BestMoves | None:
        price = max(price, TINY)
        net_gains = self._free_gains.copy()
        vectors = self._free_vectors.copy()
        is_open = price < self._free_from
        # A best move without the box that stays inside it needs no search.
        unboxed = None if self.without_box is None else self.without_box.best(price)
        if unboxed is not None and self.without_box is not None and self.box is not None:
            moves = self.without_box.moves(unboxed.steps).vectors()
            stays_inside = ~self.box.excess(self.starts + moves).any(axis=1) & np.isfinite(unboxed.net_gains)
            net_gains[stays_inside] = unboxed.net_gains[stays_inside]
            vectors[stays_inside] = moves[stays_inside]
            is_open &= ~stays_inside
        if is_open.any():
            found = self._searched(np.flatnonzero(is_open), price)
            if found is None:
                return None
            net_gains[is_open], vectors[is_open] = found
        costs = self._costs(vectors)
        is_free = is_open & (costs == 0) & self._are_attained(net_gains, vectors)
        self._free_from[is_free] = price
        self._free_gains[is_free] = net_gains[is_free]
        self._free_vectors[is_free] = vectors[is_free]
        return BestMoves(net_gains, costs, vectors.T)

    def _are_attained(self, gains: Array, vectors: Array) -> Array:
        """Near the lowest price, a search over a vast range gives only a loose bound on the gain."""
        changes, affine_rises = self.slopes @ vectors.T
        rises = changes * (2 * self.scores + changes) + affine_rises
        return np.asarray(gains - rises <= _ATTAINED * (self.scores**2 + np.abs(rises)))

    def _searched(self, samples: Array, price: float) -> tuple[Array, Array] | None:
        """The net gains and the moves of these samples."""
        starts = self.starts[samples]
        scores = self.scores[samples]
        low, high = np.repeat(self._score_changes(price), len(samples), axis=1)
        if isinstance(self.box, Box):
            low = np.maximum(low, -self._room(self.box, starts, -self.slopes[0], price))
            high = np.minimum(high, self._room(self.box, starts, self.slopes[0], price))
        if not np.isfinite(high - low).all():
            return None
        quadratic = as_quadratic(self.transport)
        if quadratic is not None and is_sum_of_squares(self.transport):
            price_of_square = price * quadratic.curvature
            if price_of_square >= _LEAST_PRICE_FOR_SORTING * self.score_gain**2:
                return self._by_sorting(samples, price_of_square, low, high)

        def rise(changes: Array, positions: Array) -> Array:
            each = np.repeat(positions, changes.shape[1])
            net_gains, _ = self.linear_moves.ends(
                starts[each], self._tangent_slopes(scores[each] + changes.ravel()), price
            )
            return net_gains.reshape(changes.shape)

        found = global_maxima(rise, _SQUARE, low, high)
        if not np.isfinite(found.upper).all():
            return None
        return found.upper, self.linear_moves.vectors(starts, self._tangent_slopes(scores + found.arguments), price)

    def _by_sorting(self, samples: Array, price: float, low: Array, high: Array) -> tuple[Array, Array]:
        units = self.transport.norm.units
        movable = np.flatnonzero(units)
        starts = self.starts[np.ix_(samples, movable)]
        score_slope, affine_slope = (self.slopes * units)[:, movable]
        highest = np.full(starts.shape, np.inf)
        lowest = -highest
        if isinstance(self.box, Box):
            lowest = np.minimum(self.box.lower[movable] - starts, 0) / units[movable]
            highest = np.maximum(self.box.upper[movable] - starts, 0) / units[movable]
        square = SquareInBox(self.scores[samples], score_slope, affine_slope, lowest, highest, price)
        net_gains, moves = square.best_moves(low, high)
        vectors = np.zeros((len(samples), len(units)))
        vectors[:, movable] = moves * units[movable]
        return net_gains, vectors

    def _costs(self, vectors: Array) -> Array:
        if self.transport.is_hard:
            return np.zeros(len(vectors))
        return self.transport.cost(self.transport.norm.value(vectors))

    def _tangent_slopes(self, scores: Array) -> Array:
        return 2 * scores[:, None] * self.slopes[0] + self.slopes[1]

    def _room(self, box: Box, starts: Array, slope: Array, price: float) -> Array:
        """The most that a best move within the box adds to slope · z.

        Far out, only the coordinates that meet no side make the square grow. So a lower price stops a move than without
        the box.
        """
        norm = self.transport.norm
        corner = np.where(slope > 0, box.upper, box.lower)
        is_open = np.isinf(corner)
        closed = np.flatnonzero(slope * norm.units * ~is_open)
        rooms = np.maximum((corner[closed] - starts[:, closed]) @ slope[closed], 0)
        (open_gain,) = norm.dual((slope * is_open)[None, :]).tolist()
        if not open_gain:
            return rooms
        steepest = float(self.gains_at_samples().max() + 2 * rooms.max() * (self.score_gain + open_gain))
        return rooms + open_gain * longest_paying_move(self.transport, price, steepest, open_gain**2)

    def moves(self, steps: Array) -> Moves:
        return Moves.dense(steps.T)
