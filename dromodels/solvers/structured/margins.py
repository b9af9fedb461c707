"""The shape that quantile regression, linear classifiers and mean-CVaR portfolios share.

Each minimises the worst case of E link(m) over coefficients β and an intercept s, for margins
mᵢ = targetᵢ − xᵢ·β − leverᵢ s. Moving a sample by t changes its margin by at most t ‖(β, −1)‖_*.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dromodels.convex.norms import Norm
from dromodels.inputs import Array


@dataclass(frozen=True, eq=False)
class Margins:
    """θ is β followed by s. Without `levers` there is no intercept.

    The link is max(low · m, high · m) for `slopes`, or logistic if that is None. `norm` covers the
    features and then the target. The objective has `intercept_cost · s` added.
    """

    features: Array
    targets: Array
    levers: Array | None
    weights: Array
    slopes: tuple[float, float] | None
    norm: Norm | None = None
    intercept_cost: float = 0.0
    on_simplex: bool = False
    coef_bound: float | None = None

    @property
    def n_features(self) -> int:
        return self.features.shape[1]

    @property
    def n_parameters(self) -> int:
        return self.n_features + (self.levers is not None)

    @property
    def forced_share(self) -> float | None:
        """The mass that an optimal intercept leaves on the high piece, if all margins move with it."""
        if self.levers is None or self.slopes is None or self.levers.min() <= 0:
            return None
        low, high = self.slopes
        return (self.intercept_cost - low) / (high - low)

    def take(self, rows: Array | slice) -> "Margins":
        levers = None if self.levers is None else self.levers[rows]
        return replace(
            self,
            features=self.features[rows],
            targets=self.targets[rows],
            levers=levers,
            weights=self.weights[rows],
        )

    def design(self) -> Array:
        """One parameter a row, one sample a column."""
        design = np.empty((self.n_parameters, len(self.targets)))
        design[: self.n_features] = self.features.T
        if self.levers is not None:
            design[-1] = self.levers
        return design

    def fitted(self, theta: Array) -> Array:
        fitted = self.features @ theta[: self.n_features]
        if self.levers is not None:
            fitted += theta[-1] * self.levers
        return fitted

    def at(self, theta: Array) -> Array:
        return self.targets - self.fitted(theta)

    def pulled(self, loads: Array) -> Array:
        """Σᵢ loadᵢ (xᵢ, leverᵢ) for each row of `loads`."""
        sums = loads @ self.features
        return sums if self.levers is None else np.concatenate([sums, (loads @ self.levers)[..., None]], axis=-1)

    def linear_cost(self) -> Array:
        cost = np.zeros(self.n_parameters)
        cost[self.n_features :] = self.intercept_cost
        return cost

    def gain(self, theta: Array) -> float:
        """‖(β, −1)‖_*."""
        return 0.0 if self.norm is None else float(self.norm.dual(np.append(theta[: self.n_features], 1.0)))


class Rivals(NamedTuple):
    """A second move that takes the part `weights` of the mass of each of `rows`, under a logistic link."""

    rows: Array
    weights: Array
    shares: Array
    steps: Array


class Saddle(NamedTuple):
    """A decision θ and the adversary's answer to it.

    Sample i has `mass`, of which `shares` is on the high piece. Mass moves along `direction`, which
    raises the margin and covers the features and then the target. `steps` gives how far: for each
    of two pieces, or for each sample under a logistic link. A linear cost adds `ray`, as mass times
    distance on the steepest piece.
    """

    theta: Array
    mass: Array
    shares: Array
    direction: Array | None = None
    steps: Array | None = None
    ray: float = 0.0
    price: float | None = None
    rivals: Rivals | None = None
