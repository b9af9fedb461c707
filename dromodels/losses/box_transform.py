"""The exact c-transform of affine pieces within a box."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.convex.norms import Norm
from dromodels.inputs import Array
from dromodels.losses.box_paths import Paths
from dromodels.losses.c_transform import Atoms, CTransformValue
from dromodels.losses.piece_transform import PieceTransform, best_slots, empty_slots
from dromodels.losses.piecewise import SampledPieces
from dromodels.losses.sampling import blocks, fits_one_block

# Paths take 60 bytes a cell, and most of a pass to find. No price changes them, so up to this many cells are kept.
_MOST_KEPT_CELLS = 4_000_000
# A path sums the gains that nothing stops in an order of its own, and can find their norm this much greater.
_NORM_ROUNDING = 3e-13


def rooms_along(ambiguity_set: AmbiguitySet, slopes: Array, points: Array, columns: Array) -> Array:
    """Each point's slack to the box in each of its `columns`, the way that `slopes` rise. 0 where they are flat."""
    assert ambiguity_set.transport is not None
    units = ambiguity_set.transport.norm.units[columns]
    box = ambiguity_set.support
    if isinstance(box, Box):
        above = np.maximum(box.upper[columns] - points, 0)
        below = np.maximum(points - box.lower[columns], 0)
    else:
        above = below = np.full(points.shape, np.inf)
    lengths = np.where(units > 0, units, 1)
    slacks = np.where(slopes > 0, above / lengths, below / lengths)
    is_flat = slopes * units == 0
    return np.where(is_flat, 0.0, slacks) if is_flat.any() else slacks


def stops_linear_moves(ambiguity_set: AmbiguitySet) -> bool:
    """Whether the support is a box in which no move goes on for ever at a linear cost."""
    match ambiguity_set.transport_stage:
        case NormTransport(transport=transport, support=Box() as box):
            return not transport.is_linear or bool(np.isfinite(box.upper - box.lower)[transport.norm.units > 0].all())
    return False


def best_moves(transport: Transport, gains: Array, slacks: Array, price: float) -> tuple[Array, Array, Array]:
    """For each coordinate: the best step within its slack, its cost, and its gain less the price of that cost."""
    steps = np.minimum(transport.step(gains, price), slacks)
    costs = transport.cost(steps)
    return steps, costs, gains * steps - price * costs


class ScaledMoves:
    """Each sample's best move up a multiple of one piece, for a cost that is a sum over coordinates."""

    def __init__(self, transport: Transport, slopes: Array, slacks: Array) -> None:
        self.transport = transport
        self.signs = np.sign(slopes)
        self.gains = np.abs(slopes)
        self.slacks = slacks

    def net_gains(self, samples: Array, factors: Array, price: float) -> tuple[Array, Array]:
        """Also what the moves cost."""
        gains = factors[:, None] * self.gains[samples]
        _, costs, net_gains = best_moves(self.transport, gains, self.slacks[samples], price)
        return net_gains.sum(axis=1), costs.sum(axis=1)

    def steps(self, factors: Array, price: float) -> Array:
        """Those of all samples, by coordinate and in units."""
        return self.signs * best_moves(self.transport, factors[:, None] * self.gains, self.slacks, price)[0]


class ScaledPaths(ScaledMoves):
    """The same for any other cost."""

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.transport, self.gains, self.slacks)

    def net_gains(self, samples: Array, factors: Array, price: float) -> tuple[Array, Array]:
        ends = self.paths.scaled(samples, factors).ends(price)
        return ends.net_gains, self.transport.cost(ends.distances)

    def steps(self, factors: Array, price: float) -> Array:
        paths = self.paths.scaled(np.arange(len(factors)), factors)
        ends = paths.ends(price)
        # A factor of 0 leaves no gain, as if every coordinate had been stopped.
        return self.signs * np.where(ends.distances[:, None] > 0, paths.moves(ends), 0.0)


class WithinBox(PieceTransform):
    """For a cost that is a sum over coordinates: each moves until its gain stops paying or it meets the box.

    The steps are the moves in each coordinate, in units. Arrays by slot, sample and coordinate are formed for
    one block of samples at a time.
    """

    def __init__(self, sampled_loss: SampledPieces, transport: Transport, box: Box) -> None:
        super().__init__(sampled_loss, transport)
        # For each term, by piece and coordinate: the rise per unit, and its size where no bound stops the move.
        self.slopes = []
        self.unbounded_gains = []
        for term in self.terms:
            slopes = term.slopes_on(term.columns) * transport.norm.units[term.columns]
            n_uses = np.bincount(term.offered_at(self.ambiguity_set.active).ravel(), minlength=len(slopes))
            slopes[n_uses == 0] = 0
            bounds = np.where(slopes > 0, box.upper[term.columns], box.lower[term.columns])
            self.slopes.append(slopes)
            self.unbounded_gains.append(np.where(np.isinf(bounds), np.abs(slopes), 0.0))
        self.steepest_gain = max(float(self._ray_gains(gains).max()) for gains in self.unbounded_gains)
        self.lowest_price = transport.lowest_price(self.steepest_gain)
        # Finding the slacks takes half of a pass, and no price changes them. They are kept if that takes little memory.
        cells_per_sample = sum(len(term.offered) * len(term.columns) for term in self.terms)
        self.n_cells = len(self.ambiguity_set.rows) * cells_per_sample
        self._kept: dict[tuple[int, int, int], tuple[Array, Array]] = {}

    def _ray_gains(self, gains: Array) -> Array:
        """The gain of each row of gains along its steepest direction."""
        return gains.max(axis=-1, initial=0)

    def _ray_directions(self, gains: Array) -> Array:
        """That direction, with length 1."""
        return np.where(np.arange(gains.shape[1]) == gains.argmax(axis=1)[:, None], 1.0, 0.0)

    def _distances(self, term: int, pieces: Array, rows: Array, price: float) -> Array:
        """How far each coordinate of these rows moves, up these pieces."""
        return best_moves(self.transport, *self._gains_and_slacks(term, pieces, rows), price)[0]

    def blocks(self, term: int) -> Iterator[slice]:
        pieces = self.terms[term]
        return blocks(len(self.ambiguity_set.rows), len(pieces.offered) * len(pieces.columns))

    def _gains_and_slacks(self, term: int, pieces: Array, rows: Array) -> tuple[Array, Array]:
        """Those of each coordinate, up these pieces of a term. The pieces' last axis goes with `rows`."""
        columns = self.terms[term].columns
        slopes = self.slopes[term][pieces]
        slacks = rooms_along(self.ambiguity_set, slopes, self.ambiguity_set.samples[np.ix_(rows, columns)], columns)
        return np.abs(slopes), slacks

    def _in_every_slot(self, term: int, samples: slice) -> tuple[Array, Array]:
        """`_gains_and_slacks` of all the pieces that a block of samples is offered."""
        key = term, samples.start, samples.stop
        if key in self._kept:
            return self._kept[key]
        rows = self.ambiguity_set.rows[samples]
        found = self._gains_and_slacks(term, self.terms[term].offered_at(rows), rows)
        if fits_one_block(self.n_cells):
            self._kept[key] = found
        return found

    def moves_up(self, slot: int) -> ScaledMoves:
        """For the piece that each sample has in this slot of the first term."""
        rows = self.ambiguity_set.rows
        pieces = self.terms[0].piece_in(np.full(len(rows), slot), rows)
        kind = ScaledMoves if self.transport.splits_by_coordinate else ScaledPaths
        return kind(self.transport, self.slopes[0][pieces], self._gains_and_slacks(0, pieces, rows)[1])

    def _after_moves(self, term: int, samples: slice, price: float) -> tuple[Array, Array]:
        """The c-transform of the piece in each slot, and the cost of its move."""
        _, costs, net_gains = best_moves(self.transport, *self._in_every_slot(term, samples), price)
        return self.piece_values(term, samples) + net_gains.sum(axis=-1), costs.sum(axis=-1)

    def at(self, price: float) -> CTransformValue:
        n_samples = len(self.ambiguity_set.rows)
        values = np.zeros(n_samples)
        costs = np.zeros(n_samples)
        choices = [empty_slots(len(term.offered), n_samples) for term in self.terms]
        for term, chosen in enumerate(choices):
            for block in self.blocks(term):
                slot_values, slot_costs = self._after_moves(term, block, price)
                # An endless move gives ∞ − ∞, and pays.
                slot_values = np.where(np.isnan(slot_values), np.inf, slot_values)
                best, slots = best_slots(slot_values, np.zeros((len(slot_values), 1)))
                values[block] += best
                costs[block] += slot_costs[slots, np.arange(len(slots))]
                chosen[block] = slots
        return CTransformValue(price, values, costs, choices)

    def typical_price(self) -> float:
        steepest = max(float(self._ray_gains(np.abs(slopes)).max()) for slopes in self.slopes)
        return steepest / self.transport.marginal_cost(self.ambiguity_set.budget)

    def steps(self, value: CTransformValue) -> Array:
        return self._steps(value.price, value.choices, np.arange(len(value.values)))

    def _steps(self, price: float, choices: Array | Sequence[Array], samples: Array) -> Array:
        steps = np.zeros((self.ambiguity_set.samples.shape[1], len(samples)))
        for number, term in enumerate(self.terms):
            for block in blocks(len(samples), len(term.columns)):
                rows = self.ambiguity_set.rows[samples[block]]
                pieces = term.piece_in(choices[number][block], rows)
                distances = self._distances(number, pieces, rows, price)
                steps[term.columns, block] += (np.sign(self.slopes[number][pieces]) * distances).T
        return steps

    def plan(self, atoms: Atoms) -> TransportPlan:
        rows = self.ambiguity_set.rows[atoms.samples]
        moves = Moves.dense(atoms.steps.T * self.transport.norm.units)
        return TransportPlan(rows, rows, atoms.mass, atoms.choices, moves)

    def rays(self, term: int, samples: slice) -> tuple[Array, Array]:
        values, _ = self._after_moves(term, samples, self.lowest_price)
        offered = self.terms[term].offered_at(self.ambiguity_set.rows[samples])
        return values, self._ray_gains(self.unbounded_gains[term])[offered]

    def steps_on_ray(self, term: int, choices: Array, samples: Array, length: float) -> Array:
        steps = self._steps(self.lowest_price, choices, samples)
        pieces = self.terms[term].piece_in(choices[term], self.ambiguity_set.rows[samples])
        directions = np.sign(self.slopes[term]) * self._ray_directions(self.unbounded_gains[term])
        steps[self.terms[term].columns] += length * directions[pieces].T
        return steps


class AlongPaths(WithinBox):
    """For any other cost, which ties the coordinates of a move together. See `box_paths.py`."""

    def __init__(self, sampled_loss: SampledPieces, transport: Transport, box: Box) -> None:
        super().__init__(sampled_loss, transport, box)
        self._paths: dict[tuple[int, int, int], tuple[Array, Paths]] = {}

    def _norm_of(self, gains: Array) -> Norm:
        return Norm(self.transport.norm.order, np.ones(gains.shape[-1]))

    def _ray_gains(self, gains: Array) -> Array:
        return self._norm_of(gains).dual(gains) * (1 + _NORM_ROUNDING)

    def _ray_directions(self, gains: Array) -> Array:
        return self._norm_of(gains).steepest(gains)

    def _paths_up(self, term: int, pieces: Array, rows: Array) -> Paths:
        _, slacks = self._gains_and_slacks(term, pieces, rows)
        return Paths(self.transport, np.abs(self.slopes[term]), slacks, pieces)

    def _distances(self, term: int, pieces: Array, rows: Array, price: float) -> Array:
        paths = self._paths_up(term, pieces, rows)
        return paths.moves(paths.ends(price))

    def _sloped_paths(self, term: int, samples: slice) -> tuple[Array, Paths]:
        """Which slots of each sample hold a piece that has a slope, and the paths up those."""
        key = term, samples.start, samples.stop
        if key in self._paths:
            return self._paths[key]
        rows = self.ambiguity_set.rows[samples]
        pieces, rows = np.broadcast_arrays(self.terms[term].offered_at(rows), rows)
        is_sloped = np.count_nonzero(self.slopes[term], axis=1)[pieces] > 0
        found = is_sloped, self._paths_up(term, pieces[is_sloped], rows[is_sloped])
        if self.n_cells <= _MOST_KEPT_CELLS:
            self._paths[key] = found
        return found

    def _after_moves(self, term: int, samples: slice, price: float) -> tuple[Array, Array]:
        values = self.piece_values(term, samples).copy()
        costs = np.zeros(values.shape)
        is_sloped, paths = self._sloped_paths(term, samples)
        ends = paths.ends(price)
        values[is_sloped] += ends.net_gains
        costs[is_sloped] = self.transport.cost(ends.distances)
        return values, costs
