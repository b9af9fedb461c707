"""A portfolio's gain ‖x‖_*, as the Euclidean length of an affine function of the variables v of `mean_variance`.

Under the 2-norm that function is units · x. A polyhedral norm adds sizes b ≥ |units · x| to v, and it is their sum.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dromodels.convex.norms import Norm
from dromodels.inputs import Array
from dromodels.solvers.structured.margins import Margins


class Affine(NamedTuple):
    """offset + matrix @ v."""

    offset: Array
    matrix: Array

    def at(self, v: Array) -> Array:
        return self.offset + self.matrix @ v


class Gain(ABC):
    """The last `n_sizes` entries of v are its own."""

    n_sizes = 0

    def __init__(self, units: Array) -> None:
        self.units = units

    @abstractmethod
    def parts(self, allocation: Affine) -> Affine:
        """The vector whose length is the gain."""

    def slacks(self, allocation: Affine) -> Affine:
        """Those of the sizes' limits."""
        return Affine(np.zeros(0), allocation.matrix[:0])

    @abstractmethod
    def subgradient(self, allocation: Array, duals: Array) -> Array:
        """That of the gain at the optimum, given the duals of `slacks`."""


def gain_of(margins: Margins, typical_share: float) -> Gain:
    assert margins.allocations is not None
    units = margins.units[:-1]
    if margins.norm is None or margins.norm.order == 2 or not units.any():
        return _Euclidean(units)
    can_move = units > 0
    size_unit = typical_share * units[can_move].mean()
    if margins.norm.dual_order == math.inf:
        return _Polyhedral(units, can_move, np.ones((can_move.sum(), 1)), size_unit)
    # A position that cannot be short is its own size.
    has_size = can_move & (margins.allocations.lower < 0)
    return _Polyhedral(units, has_size, np.eye(has_size.sum()), size_unit)


class _Euclidean(Gain):
    def parts(self, allocation: Affine) -> Affine:
        return Affine(self.units * allocation.offset, self.units[:, None] * allocation.matrix)

    def subgradient(self, allocation: Array, duals: Array) -> Array:
        return Norm(2, self.units).steepest(allocation)


class _Polyhedral(Gain):
    """`covers` has a row for each asset that `has_size`, with a 1 for that size. v counts sizes in `size_unit`."""

    def __init__(self, units: Array, has_size: Array, covers: Array, size_unit: float) -> None:
        super().__init__(units)
        self.has_size = has_size
        self.covers = covers
        self.size_unit = size_unit
        self.n_sizes = covers.shape[1]

    def _positions(self, allocation: Affine) -> Affine:
        factors = self.units[self.has_size] / self.size_unit
        return Affine(factors * allocation.offset[self.has_size], factors[:, None] * allocation.matrix[self.has_size])

    def _sizes(self, allocation: Affine) -> Affine:
        """They start with a slack of 1, so the method keeps their limits throughout, and the gain stays positive."""
        first = (self.covers.T * np.abs(self._positions(allocation).offset)).max(axis=1, initial=0) + 1
        n_variables = allocation.matrix.shape[1]
        return Affine(first, np.eye(self.n_sizes, n_variables, n_variables - self.n_sizes))

    def parts(self, allocation: Affine) -> Affine:
        sizes = self._sizes(allocation)
        others = np.where(self.has_size, 0.0, self.units)
        offset = others @ allocation.offset + self.size_unit * sizes.offset.sum()
        row = others @ allocation.matrix + self.size_unit * sizes.matrix.sum(axis=0)
        return Affine(np.array([offset]), row[None, :])

    def slacks(self, allocation: Affine) -> Affine:
        positions = self._positions(allocation)
        sizes = self._sizes(allocation)
        offset = self.covers @ sizes.offset
        matrix = self.covers @ sizes.matrix
        return Affine(
            np.concatenate([offset - positions.offset, offset + positions.offset]),
            np.vstack([matrix - positions.matrix, matrix + positions.matrix]),
        )

    def subgradient(self, allocation: Array, duals: Array) -> Array:
        long, short = np.split(duals, 2)
        signs = np.ones(len(self.units))
        signs[self.has_size] = (long - short) / (self.covers @ ((long + short) @ self.covers))
        return self.units * signs
