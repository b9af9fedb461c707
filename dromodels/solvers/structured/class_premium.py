"""What a linear transport cost adds to a multi-class dual.

Under such a cost the levels are finite only if no pair's gain exceeds rate · λ. In place of those constraints, the
budget r is priced at the largest of λ and all gains over the rate. What that adds to λr is the premium

    r · max(0, gain / rate − λ, over all pairs),

whose shares say how the budget is split among rays: vanishing masses that go far, each from one class towards another.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.rounding import Maximum, Norms, ShareEstimates, rounded_maximum

# The maximum is rounded over this many times μ, shared among its alternatives. This is tuned on the benchmarks.
_WIDTH = 10.0


class PremiumCurvature(NamedTuple):
    """In the pairs' differences u and in λ, without the curvature of the norms.

    In u it is diag(diagonals), plus rows[p] rows[p]ᵀ within each pair, less mean meanᵀ over all of them.
    Between u and λ it is `crossed` times `mean`.
    """

    diagonals: Array | float
    rows: Array
    mean: Array
    crossed: float
    in_price: float


class Premium(ABC):
    """`factor` turns the norm of a difference into r · gain / rate. Only the `observed` pairs count."""

    def __init__(self, budget: float, factor: float, observed: Array) -> None:
        self.budget = budget
        self.factor = factor
        self.observed = observed
        self.estimates = ShareEstimates()

    def _alternatives(self, sizes: Array, price: float) -> Array:
        return np.append(self.factor * sizes[self.observed] - self.budget * price, 0.0)

    def at(self, differences: Array, norms: Norms, price: float, mu: float) -> Maximum:
        alternatives = self._alternatives(self._sizes(differences, norms.values), price)
        return rounded_maximum(alternatives, self._width(len(alternatives)) * mu)

    def _width(self, n_alternatives: int) -> float:
        return min(_WIDTH / n_alternatives, 1.0)

    def update(self, maximum: Maximum, differences: Array, norms: Array, price: float) -> None:
        """The arguments are the changes in a full Newton step."""
        self.estimates.update(maximum, self._alternatives(self._sizes(differences, norms), price))

    def _by_pair(self, values: Array) -> Array:
        """One number for each alternative but the last, as a row for each pair."""
        rows = values[:-1].reshape(np.count_nonzero(self.observed), -1)
        by_pair = np.zeros((len(self.observed), rows.shape[1]))
        by_pair[self.observed] = rows
        return by_pair

    def gradient(self, shares: Array, norms: Norms) -> tuple[Array, float]:
        """In the differences, and in λ."""
        return self.factor * self._combined(self._by_pair(shares), norms), -self.budget * float(shares[:-1].sum())

    def curvature(self, maximum: Maximum, norms: Norms) -> PremiumCurvature:
        scaling = self.estimates.scaling(maximum)
        total = scaling.sum()
        by_pair = self.factor**2 * self._by_pair(scaling)
        return PremiumCurvature(
            *self._own_curvature(by_pair, norms),
            mean=self._combined(by_pair, norms) / (self.factor * np.sqrt(total)),
            crossed=-self.budget * scaling[-1] / np.sqrt(total),
            in_price=self.budget**2 * scaling[:-1].sum() * scaling[-1] / total,
        )

    @abstractmethod
    def _sizes(self, differences: Array, norms: Array) -> Array:
        """A row of alternatives for each pair, whose largest is its norm."""

    @abstractmethod
    def _combined(self, weights: Array, norms: Norms) -> Array:
        """For each pair, the sum of its alternatives' gradients with these weights."""

    @abstractmethod
    def _own_curvature(self, scaling: Array, norms: Norms) -> tuple[Array | float, Array]: ...

    @abstractmethod
    def norm_weights(self, maximum: Maximum) -> Array | float:
        """By how much each pair's rounded norm counts."""


class PremiumOfNorms(Premium):
    """Each pair is one alternative."""

    def _sizes(self, differences: Array, norms: Array) -> Array:
        return norms[:, None]

    def _combined(self, weights: Array, norms: Norms) -> Array:
        return weights * norms.gradients

    def _own_curvature(self, scaling: Array, norms: Norms) -> tuple[float, Array]:
        return 0.0, np.sqrt(scaling) * norms.gradients

    def norm_weights(self, maximum: Maximum) -> Array:
        return self.factor * self._by_pair(maximum.shares)[:, 0]


class PremiumOfEntries(Premium):
    """If the dual norm is a maximum too, each entry and its negative are alternatives. One maximum converges far
    faster than one within another."""

    def _sizes(self, differences: Array, norms: Array) -> Array:
        return np.hstack([differences, -differences])

    def _combined(self, weights: Array, norms: Norms) -> Array:
        upwards, downwards = np.split(weights, 2, axis=1)
        return upwards - downwards

    def _own_curvature(self, scaling: Array, norms: Norms) -> tuple[Array, Array]:
        upwards, downwards = np.split(scaling, 2, axis=1)
        return upwards + downwards, np.zeros(upwards.shape)

    def norm_weights(self, maximum: Maximum) -> float:
        return 0.0
