"""The exact c-transform within a box, for a cost that is a sum over coordinates."""

import numpy as np

from dromodels.ambiguity.adversary import Adversary, Transport
from dromodels.ambiguity.supports import Box
from dromodels.certify.exposure import Exposure
from dromodels.certify.plan import Moves, Plan
from dromodels.certify.transform import Reply, Transform, best_slots
from dromodels.inputs import Array


def splits_within_box(adversary: Adversary) -> bool:
    transport = adversary.transport
    return transport is not None and transport.splits_by_coordinate and isinstance(adversary.support, Box)


def rooms_along(adversary: Adversary, slopes: Array, columns: Array) -> Array:
    """How far each sample can go in each of `columns`, the way that `slopes` rise. It is 0 where they are flat."""
    assert adversary.transport is not None
    samples, units = adversary.samples[adversary.active][:, columns], adversary.transport.norm.units[columns]
    rooms = np.full(samples.shape, np.inf)
    if isinstance(box := adversary.support, Box):
        rooms = np.maximum(np.where(slopes > 0, box.upper[columns] - samples, samples - box.lower[columns]), 0)
    return np.where(slopes * units != 0, rooms / np.where(units > 0, units, 1), 0)


def best_moves(transport: Transport, gains: Array, rooms: Array, price: float) -> tuple[Array, Array, Array]:
    """For each coordinate: the best step within its room, the cost, and the gain net of the cost's price."""
    steps = np.minimum(transport.step(gains, max(price, 1e-300)), rooms)
    costs = transport.cost(steps)
    return steps, costs, gains * steps - price * costs


class WithinBox(Transform):
    """Each coordinate moves by itself, until its gain stops paying or it meets the box."""

    def __init__(self, exposure: Exposure) -> None:
        super().__init__(exposure)
        adversary = self.adversary
        assert adversary.transport is not None
        self.transport: Transport = adversary.transport
        self.slopes, self.rooms, self.unbounded = [], [], []
        for term in exposure.loss:
            slopes = term.slopes_on(term.columns)[term.offered_at(adversary.active)]
            self.rooms.append(np.array([rooms_along(adversary, each, term.columns) for each in slopes]))
            self.slopes.append(slopes * self.transport.norm.units[term.columns])
            self.unbounded.append(np.abs(self.slopes[-1]) * np.isinf(self.rooms[-1][:, : slopes.shape[1]]))
        self.steepest = max(float(gains.max(initial=0)) for gains in self.unbounded)
        if rate := self.transport.penalty.linear_rate:
            self.lowest_price = self.steepest / rate * (1 + 1e-15)

    def _boosted(self, term: int, price: float) -> tuple[Array, Array, Array]:
        steps, costs, boosts = best_moves(self.transport, np.abs(self.slopes[term]), self.rooms[term], price)
        return steps, costs.sum(axis=-1), self.exposure.levels[term][:, self.adversary.active] + boosts.sum(axis=-1)

    def reply(self, price: float) -> Reply:
        samples = np.arange(len(self.adversary.rows))
        levels, costs, choices = np.zeros(len(samples)), np.zeros(len(samples)), []
        for term in range(len(self.slopes)):
            _, spent, boosted = self._boosted(term, price)
            best, slots = best_slots(np.nan_to_num(boosted, nan=np.inf, posinf=np.inf), np.zeros((len(boosted), 1)))
            levels, costs = levels + best, costs + spent[slots, samples]
            choices.append(slots)
        return Reply(price, levels, costs, choices)

    def transport_price(self) -> float:
        steepest = max(float(np.abs(slopes).max(initial=0)) for slopes in self.slopes)
        return steepest / self.transport.marginal_cost(self.adversary.budget)

    def _moves(self, price: float, choices: Array | list[Array], samples: Array) -> Array:
        moves = np.zeros((self.adversary.samples.shape[1], len(samples)))
        for number, (term, slots) in enumerate(zip(self.exposure.loss, choices, strict=True)):
            moves[term.columns] += (np.sign(self.slopes[number]) * self._boosted(number, price)[0])[slots, samples].T
        return moves

    def steps(self, reply: Reply) -> Array:
        """Each sample's move in each coordinate, in units."""
        return self._moves(reply.price, reply.choices, np.arange(len(reply.levels)))

    def plan(self, samples: Array, mass: Array, choices: Array, steps: Array) -> Plan:
        rows = self.adversary.rows[samples]
        return Plan(rows, rows, mass, choices, Moves.dense(steps.T * self.transport.norm.units))

    def rays(self, price: float) -> list[tuple[Array, Array]]:
        return [
            (self._boosted(term, price)[2], gains.max(axis=-1, initial=0)) for term, gains in enumerate(self.unbounded)
        ]

    def steps_on_ray(self, price: float, term: int, choices: Array, samples: Array, length: float) -> Array:
        moves, shape = self._moves(price, choices, samples), self.rooms[term].shape
        gains, slopes = (
            np.broadcast_to(each[term], shape)[choices[term], samples] for each in (self.unbounded, self.slopes)
        )
        along, atoms = gains.argmax(axis=1), np.arange(len(samples))
        moves[self.exposure.loss[term].columns[along], atoms] += length * np.sign(slopes[atoms, along])
        return moves
