"""What the concentration inequalities of Birrell and Shen share: their statements, and the form of their tails."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from dromodels.guarantees.bound import Bound
from dromodels.guarantees.covering import LossClass
from dromodels.guarantees.search import least
from dromodels.inputs import as_choice, as_number

_CLAIMS = {
    "two_sided": "the distance between the empirical and the population optimum",
    "one_sided": "the empirical optimum less the population one (or the reverse, if chosen beforehand)",
    "excess_risk": "the fitted decision's population worst case, less the best possible,",
}
ASSUMPTIONS = (
    "the samples are independent, identically distributed and unweighted, and labels never move",
    "the constants hold on the whole domain, which is convex, and were not tuned on the samples",
)

# The ends of the search for ε, far beyond any answer of use.
_EPSILON_RANGE = (1e-100, 1e150)


@dataclass(frozen=True, eq=False, repr=False)
class Concentration(Bound):
    """P(deviation > fixed part + ε) ≤ tail(ε), for one of the statements in `_CLAIMS`."""

    losses: LossClass
    statement: str
    optimization_error: float
    optimization_failure: float

    _optimum_theorem: ClassVar[str]
    _excess_risk_theorem: ClassVar[str]
    # How many one-sided tails the theorem on excess risk adds up.
    _excess_risk_tails: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        as_choice("statement", self.statement, _CLAIMS)
        as_number("optimization_error", self.optimization_error, 0)
        as_number("optimization_failure", self.optimization_failure, 0, 1)

    @property
    def claim(self) -> str:
        theorem = self._excess_risk_theorem if self.statement == "excess_risk" else self._optimum_theorem
        return f"Theorem {theorem}: {_CLAIMS[self.statement]}"

    @property
    def trivial(self) -> float:
        return self.losses.loss_bound

    @abstractmethod
    def _offset(self, n_samples: float) -> float:
        """The part of a one-sided deviation that does not depend on the confidence."""

    def _one_sided_tail(self, epsilon: float, n_samples: float) -> float:
        share = epsilon / self.losses.loss_bound
        # A product overflows to infinity, where a power would raise an error.
        return math.exp(-2 * n_samples * share * share)

    def tail(self, epsilon: float, n_samples: float | None = None) -> float:
        """The right-hand side of the theorem: the probability of exceeding its fixed part by `epsilon`."""
        n_samples = n_samples or self.n_samples
        if self.statement == "excess_risk":
            tail = self._excess_risk_tails * self._one_sided_tail(epsilon / 2, n_samples) + self.optimization_failure
        elif self.statement == "two_sided":
            tail = 2 * self._one_sided_tail(epsilon, n_samples)
        else:
            tail = self._one_sided_tail(epsilon, n_samples)
        return min(tail, 1.0)

    def _fixed_part(self, n_samples: float) -> float:
        offset = self._offset(n_samples)
        return 2 * offset + self.optimization_error if self.statement == "excess_risk" else offset

    def _deviation(self, n_samples: float, failure: float) -> float:
        epsilon = least(lambda epsilon: self.tail(epsilon, n_samples) <= failure, *_EPSILON_RANGE)
        return self._fixed_part(n_samples) + epsilon

    def probability(self, deviation: float) -> float:
        epsilon = as_number("deviation", deviation, 0) - self._fixed_part(self.n_samples)
        return self.tail(max(epsilon, 0))
