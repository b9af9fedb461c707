"""Interval arithmetic, which gives the signs of terms from the bounds of variables.

Pyomo's own takes 0 · ∞ to be any number, and so cannot tell that a product of non-negative variables is non-negative.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Interval(NamedTuple):
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def is_nonnegative(self) -> bool:
        return self.lower >= 0

    @property
    def is_nonpositive(self) -> bool:
        return self.upper <= 0

    def scaled(self, weight: float) -> "Interval":
        """The interval times a number other than 0."""
        if weight > 0:
            return Interval(weight * self.lower, weight * self.upper)
        return Interval(weight * self.upper, weight * self.lower)

    def times(self, other: "Interval") -> "Interval":
        corners = [left * right if left and right else 0.0 for left in self for right in other]
        return Interval(min(corners), max(corners))

    def absolute(self) -> "Interval":
        return Interval(max(self.lower, -self.upper, 0.0), max(-self.lower, self.upper))

    def power(self, exponent: float) -> "Interval":
        """The values of xᵖ. If p is a fraction, only x ≥ 0 counts."""
        if exponent == 1:
            return self
        if exponent > 0 and exponent % 2 == 1:
            return Interval(*(math.copysign(_power(abs(end), exponent), end) for end in self))
        if exponent % 2 == 1 and not self.is_nonnegative:
            return Interval()
        bases = self.absolute() if exponent % 2 == 0 else self
        return Interval(*sorted(_power(max(end, 0.0), exponent) for end in bases))

    def exp(self) -> "Interval":
        return Interval(*(_power(math.e, end) for end in self))

    def log(self) -> "Interval":
        return Interval(*(math.log(end) if end > 0 else -math.inf for end in self))


NONNEGATIVE = Interval(0.0, math.inf)


def total(intervals: Iterable[Interval]) -> Interval:
    lowers, uppers = zip(*intervals, strict=True)
    try:
        # A plain sum would lose a small negative bound beside a large positive one.
        return Interval(math.fsum(lowers), math.fsum(uppers))
    except (OverflowError, ValueError):
        return Interval()


def _power(base: float, exponent: float) -> float:
    try:
        return base**exponent
    except (OverflowError, ZeroDivisionError):
        return math.inf
