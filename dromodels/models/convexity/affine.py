"""Linear combinations with a constant."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

Key = TypeVar("Key")


@dataclass
class Combination(Generic[Key]):
    """constant + Σ coefficient · key. The operators return new objects, without coefficients of zero."""

    coefficients: dict[Key, float] = field(default_factory=dict)
    constant: float = 0.0

    @classmethod
    def total(cls, parts: Iterable[tuple[float, Self]]) -> Self:
        """Σ weight · part, in time linear in the size of the parts."""
        coefficients: dict[Key, float] = {}
        constant = 0.0
        for weight, part in parts:
            constant += weight * part.constant
            for key, coefficient in part.coefficients.items():
                coefficients[key] = coefficients.get(key, 0.0) + weight * coefficient
        return cls({key: value for key, value in coefficients.items() if value != 0}, constant)

    @property
    def is_constant(self) -> bool:
        return not self.coefficients

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.constant) and all(map(math.isfinite, self.coefficients.values()))

    def __add__(self, other: Self | float) -> Self:
        if isinstance(other, Combination):
            return self.total([(1.0, self), (1.0, other)])
        return type(self)(dict(self.coefficients), self.constant + other)

    def __sub__(self, other: Self | float) -> Self:
        return self + -other

    def __rsub__(self, other: float) -> Self:
        return -self + other

    def __mul__(self, weight: float) -> Self:
        return self.total([(weight, self)])

    def __neg__(self) -> Self:
        return self * -1.0

    __radd__ = __add__
    __rmul__ = __mul__


class Affine(Combination[int]):
    """An affine function of a program's columns, keyed by column number."""
