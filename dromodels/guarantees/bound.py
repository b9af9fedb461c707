"""A guarantee, which answers three ways: the deviation, its probability, and the samples needed."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from dromodels.guarantees.search import least
from dromodels.inputs import as_count, as_number, store

# The ends of the searches, far beyond any answer of use.
_MOST_SAMPLES = 1e40
_LEAST_PROBABILITY = 1e-300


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
        """The theorem's intermediate values, by the paper's names."""
        return {}

    @abstractmethod
    def _deviation(self, n_samples: float, failure: float) -> float:
        """The deviation that is exceeded with probability at most `failure`."""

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

        def is_enough(failure: float) -> bool:
            return self._deviation(self.n_samples, failure) <= deviation

        return min(least(is_enough, _LEAST_PROBABILITY, 1.0), 1.0)

    def samples_needed(self, deviation: float) -> float:
        """The fewest samples that give this deviation at the confidence; infinity if no number does."""
        deviation = as_number("deviation", deviation, 0, strict=True)

        def is_enough(count: float) -> bool:
            return self._deviation(math.ceil(count), 1 - self.confidence) <= deviation

        count = least(is_enough, 1, _MOST_SAMPLES)
        return math.ceil(count) if count < math.inf else count

    def __repr__(self) -> str:
        basis = f"with probability {self.confidence:g}, from {self.n_samples:,} samples"
        lines = [f"{self.claim} is at most {self.deviation:.6g}, {basis}."]
        if self.is_vacuous:
            lines.append(
                f"This bound is vacuous: it is no smaller than {self.trivial:.6g}, the scale of the loss or the data. "
                f"It says something from {self.samples_needed(self.trivial):.3g} samples on."
            )
        if constants := self.constants:
            lines.append(", ".join(f"{name} = {value:.6g}" for name, value in constants.items()))
        lines += [f"Assumes: {each}" for each in self.assumptions]
        return "\n".join(lines)
