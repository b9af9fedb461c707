"""The exact c-transform within a box, for a cost that is a sum over coordinates."""

from collections.abc import Iterator

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet, Transport
from dromodels.ambiguity.supports import Box
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.c_transform import CTransform, CTransformValue, best_slots, empty_slots
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.losses.sampling import blocks


def splits_within_box(ambiguity_set: AmbiguitySet) -> bool:
    transport = ambiguity_set.transport
    return transport is not None and transport.splits_by_coordinate and isinstance(ambiguity_set.support, Box)


def rooms_along(ambiguity_set: AmbiguitySet, slopes: Array, points: Array, columns: Array) -> Array:
    """How far each point can go in each of its `columns`, the way that `slopes` rise. It is 0 where they are flat."""
    assert ambiguity_set.transport is not None
    units = ambiguity_set.transport.norm.units[columns]
    above = below = np.full(points.shape, np.inf)
    if isinstance(box := ambiguity_set.support, Box):
        above = np.maximum(box.upper[columns] - points, 0)
        below = np.maximum(points - box.lower[columns], 0)
    lengths = np.where(units > 0, units, 1)
    rooms = np.where(slopes > 0, above / lengths, below / lengths)
    is_flat = slopes * units == 0
    return np.where(is_flat, 0.0, rooms) if is_flat.any() else rooms


def best_moves(transport: Transport, gains: Array, rooms: Array, price: float) -> tuple[Array, Array, Array]:
    """For each coordinate: the best step within its room, the cost, and the gain net of the cost's price."""
    steps = np.minimum(transport.step(gains, max(price, 1e-300)), rooms)
    costs = transport.cost(steps)
    return steps, costs, gains * steps - price * costs


class WithinBox(CTransform):
    """Each coordinate moves by itself, until its gain stops paying or it meets the box.

    Arrays are by slot, sample and coordinate, and are formed for one block of samples at a time.
    """

    def __init__(self, sampled_loss: SampledLoss) -> None:
        super().__init__(sampled_loss)
        assert self.ambiguity_set.transport is not None and isinstance(self.ambiguity_set.support, Box)
        self.transport: Transport = self.ambiguity_set.transport
        box = self.ambiguity_set.support
        # For each term, by piece and coordinate: the rise per unit moved, and that rise where no bound stops it.
        self.slopes = []
        self.unbounded = []
        for term in sampled_loss.loss:
            slopes = term.slopes_on(term.columns) * self.transport.norm.units[term.columns]
            is_offered = np.bincount(term.offered_at(self.ambiguity_set.active).ravel(), minlength=len(slopes)) > 0
            slopes[~is_offered] = 0
            bounds = np.where(slopes > 0, box.upper[term.columns], box.lower[term.columns])
            self.slopes.append(slopes)
            self.unbounded.append(np.where(np.isinf(bounds), np.abs(slopes), 0.0))
        self.steepest = max(float(gains.max(initial=0)) for gains in self.unbounded)
        if rate := self.transport.penalty.linear_rate:
            self.lowest_price = self.steepest / rate * (1 + 1e-15)

    def blocks(self, term: int) -> Iterator[slice]:
        pieces = self.sampled_loss.loss[term]
        return blocks(len(self.ambiguity_set.rows), len(pieces.offered) * len(pieces.columns))

    def _best_moves(self, number: int, pieces: Array, rows: Array, price: float) -> tuple[Array, Array, Array]:
        """`best_moves` up these pieces of a term. Their last axis goes with `rows`."""
        columns = self.sampled_loss.loss[number].columns
        slopes = self.slopes[number][pieces]
        rooms = rooms_along(self.ambiguity_set, slopes, self.ambiguity_set.samples[np.ix_(rows, columns)], columns)
        return best_moves(self.transport, np.abs(slopes), rooms, price)

    def _boosted(self, number: int, samples: slice, price: float) -> tuple[Array, Array]:
        """Each slot's level after its best move, and the cost of that move."""
        rows = self.ambiguity_set.rows[samples]
        _, costs, conjugates = self._best_moves(number, self.sampled_loss.loss[number].offered_at(rows), rows, price)
        return self.levels(number, samples) + conjugates.sum(axis=-1), costs.sum(axis=-1)

    def reply(self, price: float) -> CTransformValue:
        n_samples = len(self.ambiguity_set.rows)
        levels = np.zeros(n_samples)
        costs = np.zeros(n_samples)
        choices = [empty_slots(len(term.offered), n_samples) for term in self.sampled_loss.loss]
        for number, chosen in enumerate(choices):
            for block in self.blocks(number):
                boosted, spent = self._boosted(number, block, price)
                best, slots = best_slots(np.nan_to_num(boosted, nan=np.inf, posinf=np.inf), np.zeros((len(spent), 1)))
                levels[block] += best
                costs[block] += spent[slots, np.arange(len(slots))]
                chosen[block] = slots
        return CTransformValue(price, levels, costs, choices)

    def transport_price(self) -> float:
        steepest = max(float(np.abs(slopes).max(initial=0)) for slopes in self.slopes)
        return steepest / self.transport.marginal_cost(self.ambiguity_set.budget)

    def _moves(self, price: float, choices: Array | list[Array], samples: Array) -> Array:
        moves = np.zeros((self.ambiguity_set.samples.shape[1], len(samples)))
        for number, term in enumerate(self.sampled_loss.loss):
            for block in blocks(len(samples), len(term.columns)):
                rows = self.ambiguity_set.rows[samples[block]]
                pieces = term.piece_in(choices[number][block], rows)
                steps = self._best_moves(number, pieces, rows, price)[0]
                moves[term.columns, block] += (np.sign(self.slopes[number][pieces]) * steps).T
        return moves

    def steps(self, reply: CTransformValue) -> Array:
        """Each sample's move in each coordinate, in units."""
        return self._moves(reply.price, reply.choices, np.arange(len(reply.levels)))

    def plan(self, samples: Array, mass: Array, choices: Array, steps: Array) -> TransportPlan:
        rows = self.ambiguity_set.rows[samples]
        return TransportPlan(rows, rows, mass, choices, Moves.dense(steps.T * self.transport.norm.units))

    def rays(self, price: float, term: int, samples: slice) -> tuple[Array, Array]:
        offered = self.sampled_loss.loss[term].offered_at(self.ambiguity_set.rows[samples])
        return self._boosted(term, samples, price)[0], self.unbounded[term].max(axis=-1, initial=0)[offered]

    def steps_on_ray(self, price: float, term: int, choices: Array, samples: Array, length: float) -> Array:
        moves = self._moves(price, choices, samples)
        pieces = self.sampled_loss.loss[term].piece_in(choices[term], self.ambiguity_set.rows[samples])
        along = self.unbounded[term].argmax(axis=1)[pieces]
        columns = self.sampled_loss.loss[term].columns[along]
        moves[columns, np.arange(len(samples))] += length * np.sign(self.slopes[term][pieces, along])
        return moves
