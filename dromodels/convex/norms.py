"""The length of a move, ‖Δ / units‖, and the most that an affine loss gains along it."""

import math
from dataclasses import dataclass

import numpy as np

from dromodels.inputs import Array


def conjugate_exponent(order: float) -> float:
    """The q with 1/order + 1/q = 1."""
    if order == 1:
        return math.inf
    return 1.0 if order == math.inf else order / (order - 1)


def lengths(vectors: Array, order: float) -> Array:
    """The norm along the last axis, with no overflow at any order."""
    sizes = np.abs(vectors)
    if order == 1:
        return sizes.sum(axis=-1)
    largest = sizes.max(axis=-1, initial=0.0)
    if order == math.inf:
        return largest
    shares = sizes / np.where(largest > 0, largest, 1.0)[..., None]
    return largest * (shares**order).sum(axis=-1) ** (1 / order)


@dataclass(frozen=True, eq=False)
class Norm:
    """‖Δ / units‖ of the given order. A coordinate whose unit is 0 cannot move."""

    order: float
    units: Array

    @property
    def dual_order(self) -> float:
        return conjugate_exponent(self.order)

    @property
    def is_polyhedral(self) -> bool:
        return self.order in (1, math.inf)

    def on(self, columns: Array) -> "Norm":
        """The same norm on some of the coordinates."""
        return Norm(self.order, self.units[columns])

    def value(self, moves: Array) -> Array:
        """The length of each move; infinite if it moves a frozen coordinate."""
        frozen = self.units == 0
        length = lengths(moves / np.where(frozen, 1.0, self.units), self.order)
        return np.where(moves[..., frozen].any(axis=-1), np.inf, length)

    def dual(self, slopes: Array) -> Array:
        """‖a‖_* = max {a·Δ : ‖Δ‖ ≤ 1} for each slope a."""
        return lengths(slopes * self.units, self.dual_order)

    def steepest(self, slopes: Array) -> Array:
        """For each row a, a move v of length 1 with a·v = ‖a‖_*; no move where that is 0."""
        scaled = slopes * self.units
        sizes = np.abs(scaled)
        largest = sizes.max(axis=-1, keepdims=True, initial=0.0)
        shares = sizes / np.where(largest > 0, largest, 1.0)
        # Under the 1-norm, only the coordinates of largest slope move.
        profile = np.where(shares == 1, 1.0, 0.0) if self.order == 1 else shares ** (self.dual_order - 1)
        moves = np.sign(scaled) * profile
        length = lengths(moves, self.order)[..., None]
        return self.units * moves / np.where(length > 0, length, 1.0)
