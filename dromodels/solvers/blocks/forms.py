"""Vectors of affine functions of a program's columns, with the arithmetic that a dual needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array


class Terms(NamedTuple):
    """Row i stands for Σⱼ coefficients[i, j] · x[columns[i, j]]. An array with one row serves every i."""

    columns: Array
    coefficients: Array


class Forms:
    """Each form is a sum of terms and a constant. As in NumPy, a single form or number broadcasts."""

    # NumPy must hand `array * forms` to us.
    __array_ufunc__ = None
    __slots__ = ("constants", "parts")

    def __init__(self, parts: Sequence[Terms], constants: Array) -> None:
        self.parts = parts
        self.constants = constants

    @classmethod
    def of_columns(cls, columns: Array) -> "Forms":
        return cls([Terms(columns.reshape(-1, 1), np.ones((1, 1)))], np.zeros(columns.size))

    @classmethod
    def of(cls, value: "Forms | Array | float") -> "Forms":
        return value if isinstance(value, Forms) else cls([], np.array(value, float, ndmin=1))

    def __len__(self) -> int:
        return len(self.constants)

    def __add__(self, other: "Forms | Array | float") -> "Forms":
        if isinstance(other, Forms):
            return Forms([*self.parts, *other.parts], self.constants + other.constants)
        return Forms(self.parts, self.constants + other)

    def __mul__(self, factors: Array | float) -> "Forms":
        by_row = factors[:, None] if isinstance(factors, np.ndarray) else factors
        parts = [Terms(part.columns, part.coefficients * by_row) for part in self.parts]
        return Forms(parts, self.constants * factors)

    def __neg__(self) -> "Forms":
        return self * -1.0

    def __sub__(self, other: "Forms | Array | float") -> "Forms":
        return self + -other

    def __rsub__(self, other: Array | float) -> "Forms":
        return -self + other

    def __truediv__(self, divisor: float) -> "Forms":
        return self * (1 / divisor)

    __radd__ = __add__
    __rmul__ = __mul__

    def take(self, numbers: Array) -> "Forms":
        """The forms with these numbers."""
        parts = [Terms(_rows(part.columns, numbers), _rows(part.coefficients, numbers)) for part in self.parts]
        return Forms(parts, self.constants[numbers])

    def packed(self, count: int) -> Terms:
        """The terms of `count` forms, side by side in two full arrays."""
        width = sum(part.columns.shape[1] for part in self.parts)
        whole = Terms(np.empty((count, width), np.int32), np.empty((count, width)))
        first = 0
        for part in self.parts:
            last = first + part.columns.shape[1]
            whole.columns[:, first:last] = part.columns
            whole.coefficients[:, first:last] = part.coefficients
            first = last
        return whole

    def sums(self, count: int) -> "Forms":
        """The sums of `count` runs of consecutive forms."""
        columns, coefficients = self.packed(len(self))
        terms = Terms(columns.reshape(count, -1), coefficients.reshape(count, -1))
        return Forms([terms], self.constants.reshape(count, -1).sum(axis=1))

    def mean(self, weights: Array) -> "Forms":
        """The one form Σᵢ weights[i] · form i."""
        parts = []
        for columns, coefficients in self.parts:
            weighted = weights[:, None] * coefficients
            if len(columns) == 1:
                parts.append(Terms(columns, weighted.sum(axis=0, keepdims=True)))
            else:
                parts.append(Terms(columns.reshape(1, -1), weighted.reshape(1, -1)))
        return Forms(parts, (weights * self.constants).sum(keepdims=True))

    def at(self, x: Array) -> Array:
        return sum(((part.coefficients * x[part.columns]).sum(axis=1) for part in self.parts), self.constants)


def _rows(array: Array, numbers: Array) -> Array:
    return array if len(array) == 1 else array[numbers]
