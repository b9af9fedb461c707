"""A guarantee, which answers three ways: the deviation, its probability, and the samples needed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from dromodels.inputs import as_count, as_number, store

_MOST_SAMPLES = 1e40


def least(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Where a condition starts to hold, on a logarithmic scale; infinity if it fails at `high`."""
    if not holds(high):
        return math.inf
    while high > low * (1 + 1e-13):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


@dataclass(frozen=True, eq=False, repr=False)
class Bound(ABC):
    """With probability `confidence`, the quantity in `claim` is at most `deviation`."""

    n_samples: int
    confidence: float
    assumptions: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        store(self, n_samples=as_count("n_samples", self.n_samples))
        store(self, confidence=as_number("confidence", self.confidence, 0, 1, strict=True))

    @property
    @abstractmethod
    def claim(self) -> str:
        """The theorem, and what it bounds."""

    @property
    @abstractmethod
    def trivial(self) -> float:
        """A deviation that says nothing."""

    @property
    def constants(self) -> dict[str, float]:
        return {}

    @abstractmethod
    def _deviation(self, n_samples: float, failure: float) -> float: ...

    @cached_property
    def deviation(self) -> float:
        return self._deviation(self.n_samples, 1 - self.confidence)

    @property
    def is_vacuous(self) -> bool:
        return self.deviation >= self.trivial

    def at(self, n_samples: int) -> Self:
        """The same guarantee from another number of samples."""
        return replace(self, n_samples=n_samples)

    def probability(self, deviation: float) -> float:
        """A bound on the probability that the deviation is larger than this."""
        deviation = as_number("deviation", deviation, 0)
        return min(least(lambda failure: self._deviation(self.n_samples, failure) <= deviation, 1e-300, 1.0), 1.0)

    def samples_needed(self, deviation: float) -> float:
        """The fewest samples that give this deviation at the confidence; infinity if no number does."""
        deviation = as_number("deviation", deviation, 0, strict=True)
        count = least(lambda n: self._deviation(math.ceil(n), 1 - self.confidence) <= deviation, 0.5, _MOST_SAMPLES)
        return math.ceil(count) if count < math.inf else count

    def __repr__(self) -> str:
        odds = f"with probability {self.confidence:g}, from {self.n_samples:,} samples"
        lines = [f"{self.claim} is at most {self.deviation:.6g}, {odds}."]
        if self.is_vacuous:
            lines.append(
                f"This bound is vacuous: it is no smaller than {self.trivial:.6g}, the scale of the loss or the data. "
                f"It says something from {self.samples_needed(self.trivial):.3g} samples on."
            )
        lines.append(", ".join(f"{name} = {value:.6g}" for name, value in self.constants.items()))
        return "\n".join([*filter(None, lines), *(f"Assumes: {each}" for each in self.assumptions)])
