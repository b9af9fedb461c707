"""Samples that choose a side in each coordinate, and then move up those sides within a box.

Given the sides, the best move lies on a path (`box_paths.py`). `side_scan.py` and `side_branching.py` say which sides
to try. Both put a price on the p-th power of the move's length, at which each coordinate can choose by itself.
"""

from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Array
from dromodels.losses.box_paths import Ends, Paths
from dromodels.losses.sampling import blocks


class Climbs(NamedTuple):
    """By row: the steep sides taken, the length of the move, and what it adds to the loss, less its price."""

    is_steep: Array
    distances: Array
    premiums: Array

    def take(self, rows: Array) -> "Climbs":
        return Climbs(*(field[rows] for field in self))

    def put(self, rows: Array, climbs: "Climbs") -> None:
        for field, new in zip(self, climbs, strict=True):
            field[rows] = new


class SidesInBox(NamedTuple):
    """`gains` are by side (gentle, steep) and coordinate, and `rooms` by side, sample and coordinate.

    `regrets` are those of the steep sides, as in `side_choice.py`. No best move is longer than the step for
    `steepest_gain`, the gain up all steep sides.
    """

    transport: Transport
    price: float
    steepest_gain: float
    gains: Array
    rooms: Array
    regrets: Array

    @property
    def longest_step(self) -> float:
        return float(self.transport.step(np.array(self.steepest_gain), self.price))

    def paths(self, samples: Array | slice, is_steep: Array) -> Paths:
        gains = np.where(is_steep, self.gains[1], self.gains[0])
        return Paths(self.transport, gains, np.where(is_steep, self.rooms[1, samples], self.rooms[0, samples]))

    def climbs(self, samples: Array, is_steep: Array) -> tuple[Climbs, Ends]:
        """The best move of each of these samples, up its row of sides."""
        parts = [self.paths(samples[rows], is_steep[rows]).ends(self.price) for rows in blocks(*is_steep.shape)]
        ends = Ends(*map(np.concatenate, zip(*parts, strict=True)))
        premiums = ends.net_gains - regretted(self.regrets[samples], is_steep)
        # An endless move gives ∞ − ∞, and pays.
        return Climbs(is_steep, ends.distances, np.where(np.isnan(premiums), np.inf, premiums)), ends

    def lone_gains(self, gains: Array, rooms: Array, slope: Array | float, distance: Array) -> Array:
        """The most that a coordinate gains by itself, if the p-th power of its step has a price.

        That is the price at which a move of this length pays `slope` for going on.
        """
        norm = self.transport.norm
        steps = np.fmin(distance * (gains / slope) ** (norm.dual_order - 1), rooms)
        if norm.order == np.inf:
            return gains * steps
        unit_costs = slope * (steps / distance) ** (norm.order - 1) / norm.order
        # Without a slope, 0 · ∞ stands for no cost.
        return steps * (gains - np.fmax(unit_costs, 0))


def regretted(regrets: Array, is_steep: Array) -> Array:
    """How far below each sample's loss these sides start."""
    return np.einsum("ij,ij->i", is_steep != (regrets <= 0), np.abs(regrets))


def best_rows(samples: Array, premiums: Array) -> Array:
    """For each sample that occurs, in order, the row with its highest premium."""
    order = np.lexsort((-premiums, samples))
    return order[np.diff(samples[order], prepend=-1) > 0]
