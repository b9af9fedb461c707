"""The exact c-transform within a box, for a cost that is a sum over coordinates."""

from collections.abc import Iterator

import numpy as np

from dromodels.ambiguity.adversary import Adversary, Transport
from dromodels.ambiguity.supports import Box
from dromodels.certify.exposure import Exposure
from dromodels.certify.plan import Moves, Plan
from dromodels.certify.sampling import blocks
from dromodels.certify.transform import Reply, Transform, best_slots, empty_slots
from dromodels.inputs import Array


def splits_within_box(adversary: Adversary) -> bool:
    transport = adversary.transport
    return transport is not None and transport.splits_by_coordinate and isinstance(adversary.support, Box)


def rooms_along(adversary: Adversary, slopes: Array, points: Array, columns: Array) -> Array:
    """How far each point can go in each of its `columns`, the way that `slopes` rise. It is 0 where they are flat."""
    assert adversary.transport is not None
    units = adversary.transport.norm.units[columns]
    above = below = np.full(points.shape, np.inf)
    if isinstance(box := adversary.support, Box):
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


class WithinBox(Transform):
    """Each coordinate moves by itself, until its gain stops paying or it meets the box.

    Arrays are by slot, sample and coordinate, and are formed for one block of samples at a time.
    """

    def __init__(self, exposure: Exposure) -> None:
        super().__init__(exposure)
        assert self.adversary.transport is not None and isinstance(self.adversary.support, Box)
        self.transport: Transport = self.adversary.transport
        box = self.adversary.support
        # For each term, by piece and coordinate: the rise per unit moved, and that rise where no bound stops it.
        self.slopes = []
        self.unbounded = []
        for term in exposure.loss:
            slopes = term.slopes_on(term.columns) * self.transport.norm.units[term.columns]
            is_offered = np.bincount(term.offered_at(self.adversary.active).ravel(), minlength=len(slopes)) > 0
            slopes[~is_offered] = 0
            bounds = np.where(slopes > 0, box.upper[term.columns], box.lower[term.columns])
            self.slopes.append(slopes)
            self.unbounded.append(np.where(np.isinf(bounds), np.abs(slopes), 0.0))
        self.steepest = max(float(gains.max(initial=0)) for gains in self.unbounded)
        if rate := self.transport.penalty.linear_rate:
            self.lowest_price = self.steepest / rate * (1 + 1e-15)

    def blocks(self, term: int) -> Iterator[slice]:
        pieces = self.exposure.loss[term]
        return blocks(len(self.adversary.rows), len(pieces.offered) * len(pieces.columns))

    def _best_moves(self, number: int, pieces: Array, rows: Array, price: float) -> tuple[Array, Array, Array]:
        """`best_moves` up these pieces of a term. Their last axis goes with `rows`."""
        columns = self.exposure.loss[number].columns
        slopes = self.slopes[number][pieces]
        rooms = rooms_along(self.adversary, slopes, self.adversary.samples[np.ix_(rows, columns)], columns)
        return best_moves(self.transport, np.abs(slopes), rooms, price)

    def _boosted(self, number: int, samples: slice, price: float) -> tuple[Array, Array]:
        """Each slot's level after its best move, and the cost of that move."""
        rows = self.adversary.rows[samples]
        _, costs, boosts = self._best_moves(number, self.exposure.loss[number].offered_at(rows), rows, price)
        return self.levels(number, samples) + boosts.sum(axis=-1), costs.sum(axis=-1)

    def reply(self, price: float) -> Reply:
        n_samples = len(self.adversary.rows)
        levels = np.zeros(n_samples)
        costs = np.zeros(n_samples)
        choices = [empty_slots(len(term.offered), n_samples) for term in self.exposure.loss]
        for number, chosen in enumerate(choices):
            for block in self.blocks(number):
                boosted, spent = self._boosted(number, block, price)
                best, slots = best_slots(np.nan_to_num(boosted, nan=np.inf, posinf=np.inf), np.zeros((len(spent), 1)))
                levels[block] += best
                costs[block] += spent[slots, np.arange(len(slots))]
                chosen[block] = slots
        return Reply(price, levels, costs, choices)

    def transport_price(self) -> float:
        steepest = max(float(np.abs(slopes).max(initial=0)) for slopes in self.slopes)
        return steepest / self.transport.marginal_cost(self.adversary.budget)

    def _moves(self, price: float, choices: Array | list[Array], samples: Array) -> Array:
        moves = np.zeros((self.adversary.samples.shape[1], len(samples)))
        for number, term in enumerate(self.exposure.loss):
            for block in blocks(len(samples), len(term.columns)):
                rows = self.adversary.rows[samples[block]]
                pieces = term.piece_in(choices[number][block], rows)
                steps = self._best_moves(number, pieces, rows, price)[0]
                moves[term.columns, block] += (np.sign(self.slopes[number][pieces]) * steps).T
        return moves

    def steps(self, reply: Reply) -> Array:
        """Each sample's move in each coordinate, in units."""
        return self._moves(reply.price, reply.choices, np.arange(len(reply.levels)))

    def plan(self, samples: Array, mass: Array, choices: Array, steps: Array) -> Plan:
        rows = self.adversary.rows[samples]
        return Plan(rows, rows, mass, choices, Moves.dense(steps.T * self.transport.norm.units))

    def rays(self, price: float, term: int, samples: slice) -> tuple[Array, Array]:
        offered = self.exposure.loss[term].offered_at(self.adversary.rows[samples])
        return self._boosted(term, samples, price)[0], self.unbounded[term].max(axis=-1, initial=0)[offered]

    def steps_on_ray(self, price: float, term: int, choices: Array, samples: Array, length: float) -> Array:
        moves = self._moves(price, choices, samples)
        pieces = self.exposure.loss[term].piece_in(choices[term], self.adversary.rows[samples])
        along = self.unbounded[term].argmax(axis=1)[pieces]
        columns = self.exposure.loss[term].columns[along]
        moves[columns, np.arange(len(samples))] += length * np.sign(self.slopes[term][pieces, along])
        return moves
