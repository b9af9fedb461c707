"""The form that regressions, linear classifiers and portfolios share, and its saddle point.

Each minimises the worst case of E link(m) over θ = (β, b), for the margins

    mᵢ = targetᵢ − xᵢ·β − intercept_columnᵢ · b.

Moving a sample a distance t changes its margin by at most t times the gain ‖(β, −1)‖_*.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dromodels.convex.norms import Norm
from dromodels.inputs import Array
from dromodels.solvers.structured.allocations import Allocations
from dromodels.sparsity import Matrix, side_by_side

# An interior-point method needs slack at its start, so a nearby solution is drawn this far towards the centre.
# If it lay outside this problem's constraints, it is drawn by the next share too, and so on.
_SHARES_OF_CENTRE = (0.002, 0.02, 0.2, 1.0)


class TwoPieceLink(NamedTuple):
    """max(low · m, high · m)."""

    low: float
    high: float

    def at(self, margins: Array) -> Array:
        return np.maximum(self.low * margins, self.high * margins)

    @property
    def jump(self) -> float:
        return self.high - self.low

    @property
    def tilt(self) -> float:
        """The link is a multiple of |m| + tilt · m."""
        return (self.high + self.low) / self.jump

    @property
    def steepest_slope(self) -> float:
        return max(abs(self.low), abs(self.high))


class LogisticLink:
    """log(1 + exp(m))."""

    steepest_slope = 1.0


class SquaredLink(NamedTuple):
    """curvature · m² + slope · m."""

    curvature: float = 1.0
    slope: float = 0.0

    @property
    def centre(self) -> float:
        """The h with which the link is curvature · ((m + h)² − h²)."""
        return self.slope / (2 * self.curvature)

    def steepest_within(self, margin: float) -> float:
        return 2 * self.curvature * margin + abs(self.slope)


@dataclass(frozen=True, eq=False)
class Margins:
    """A margin problem. Without `intercept_column`, θ is β alone.

    `norm` covers the features and then the target. The objective has intercept_cost · b added. β may be confined to
    a portfolio's `allocations`, whose trading cost is then added too, or to ‖β‖₂ ≤ coef_bound.

    A batch of problems may have a column of `weights` each, and a row of the norm's units each. θ then has columns too.
    """

    features: Matrix
    targets: Array
    intercept_column: Array | None
    weights: Array
    link: TwoPieceLink | LogisticLink | SquaredLink
    norm: Norm | None = None
    intercept_cost: float = 0.0
    allocations: Allocations | None = None
    coef_bound: float | None = None

    @property
    def n_samples(self) -> int:
        return len(self.targets)

    @property
    def n_features(self) -> int:
        return self.features.shape[1]

    @property
    def has_intercept(self) -> bool:
        return self.intercept_column is not None

    @property
    def n_parameters(self) -> int:
        return self.n_features + 1 if self.has_intercept else self.n_features

    @property
    def is_constrained(self) -> bool:
        return self.allocations is not None or bool(self.coef_bound)

    @property
    def is_free(self) -> bool:
        """Whether the objective is only the loss and the norm, and nothing confines θ."""
        return not (self.is_constrained or self.intercept_cost)

    @property
    def slopes(self) -> TwoPieceLink:
        """The link, for the methods that take only two pieces."""
        assert isinstance(self.link, TwoPieceLink)
        return self.link

    @property
    def units(self) -> Array:
        """The norm's, which are 0 where nothing moves."""
        return np.zeros(self.n_features + 1) if self.norm is None else self.norm.units

    @cached_property
    def can_move(self) -> Array:
        """Which of the features, and the target, have a unit. A batch agrees in that."""
        return np.atleast_2d(self.units)[0] > 0

    @cached_property
    def forced_share(self) -> float | None:
        """The mass that an optimal intercept leaves on the high piece, if all margins fall as it rises."""
        if not isinstance(self.link, TwoPieceLink) or self.intercept_column is None or self.intercept_column.min() <= 0:
            return None
        low, high = self.link
        return (self.intercept_cost - low) / (high - low)

    def take(self, rows: Array | slice) -> "Margins":
        return replace(
            self,
            features=self.features[rows],
            targets=self.targets[rows],
            intercept_column=None if self.intercept_column is None else self.intercept_column[rows],
            weights=self.weights[rows],
        )

    def sampled(self, weights: Array, units: Array | None) -> "Margins":
        """The problem with other weights and units. Without units, nothing moves."""
        norm = None if units is None or self.norm is None else replace(self.norm, units=units)
        return replace(self, weights=weights, norm=norm)

    def design(self) -> Array:
        """The matrix X with m = targets − Xᵀθ: one parameter a row, one sample a column."""
        design = np.empty((self.n_parameters, self.n_samples))
        design[: self.n_features] = self.features.T
        if self.intercept_column is not None:
            design[-1] = self.intercept_column
        return design

    def with_intercept(self, columns: Matrix) -> Matrix:
        """These columns, and then the intercept's if there is one."""
        return columns if self.intercept_column is None else side_by_side(columns, self.intercept_column)

    def fitted(self, theta: Array) -> Array:
        """Xᵀθ, without forming X."""
        # A batch's columns are each kept together in memory, where NumPy's loops are longest.
        fitted = theta[: self.n_features].T @ self.features.T
        if self.intercept_column is not None:
            fitted += np.multiply.outer(theta[-1], self.intercept_column)
        return fitted.T

    def weighted_sum(self, weights: Array) -> Array:
        """X w for each row w of `weights`, without forming X."""
        sums = weights @ self.features
        if self.intercept_column is None:
            return sums
        return np.concatenate([sums, (weights @ self.intercept_column)[..., None]], axis=-1)

    def at(self, theta: Array) -> Array:
        """The margins at θ, or at each of its columns."""
        fitted = self.fitted(theta).T
        return np.subtract(self.targets, fitted, out=fitted).T

    def typical_margin(self, theta: Array) -> float:
        """The mean size of the margins at θ, or 1 if they are all 0."""
        return float(self.weights @ np.abs(self.at(theta))) or 1.0

    def linear_cost(self) -> Array:
        """The gradient in θ of intercept_cost · b."""
        cost = np.zeros(self.n_parameters)
        cost[self.n_features :] = self.intercept_cost
        return cost

    def trading_cost(self, theta: Array) -> float:
        return 0.0 if self.allocations is None else self.allocations.trading_cost(theta[: self.n_features])

    def slopes_at(self, theta: Array) -> Array:
        """(−β, 1): how the margin rises with the features and the target. Each column of θ gives a row."""
        return np.concatenate([-theta[: self.n_features], np.ones((1, *theta.shape[1:]))]).T

    def gain(self, theta: Array) -> Any:
        """‖(β, −1)‖_*, for θ or for each of its columns."""
        return 0.0 if self.norm is None else self.norm.dual(self.slopes_at(theta))

    def centre(self) -> Array:
        """The θ in the middle of the constraints."""
        theta = np.zeros(self.n_parameters)
        if self.allocations is not None:
            theta[: self.n_features] = self.allocations.centre
        return theta

    def strictly_feasible(self, theta: Array) -> Array:
        """A point near the feasible θ at which no constraint is tight."""
        if not self.is_constrained:
            return theta
        coefficients = slice(self.n_features)
        inside = theta.copy()
        for share in _SHARES_OF_CENTRE:
            inside[coefficients] += share * (self.centre() - inside)[coefficients]
            if self.allocations is None or self.allocations.least_slack(inside[coefficients]) > 0:
                break
        return inside


class SecondMoves(NamedTuple):
    """Under a curved link, the samples `rows` have two best moves. The longer takes `fractions` of their mass.

    `shares` and `steps` are those of the longer move, as in a `Saddle`.
    """

    rows: Array
    fractions: Array
    shares: Array
    steps: Array


class Saddle(NamedTuple):
    """A decision θ and the worst case against it.

    Sample i has `mass`, of which the part `shares` is on the high piece; under the logistic link, that is the link's
    slope. Mass moves along `direction`, which raises the margin and covers the features and then the target. `steps`
    says how far: for each of the two pieces, or for each sample under the logistic link. A linear transport cost adds
    `ray`, which is mass times distance on the steepest piece. `price` is the budget's multiplier λ.

    Under the squared link each sample has a step, which the part `shares` takes forwards and the rest backwards.
    If `steps_are_signed`, no sample splits, and the shares play no part. `ray` is mass times squared distance.
    """

    theta: Array
    mass: Array
    shares: Array
    direction: Array | None = None
    steps: Array | None = None
    ray: float = 0.0
    price: float | None = None
    second_moves: SecondMoves | None = None
    steps_are_signed: bool = False
    # Whether the method met its own test. Only a certificate proves anything.
    has_converged: Any = True

    def one_by_one(self) -> Iterator["Saddle"]:
        """The saddle points of a batch of penalised problems."""
        for number, has_converged in enumerate(self.has_converged):
            direction = None if self.direction is None else self.direction[:, number]
            theta, mass, shares = (each[:, number] for each in (self.theta, self.mass, self.shares))
            yield Saddle(theta, mass, shares, direction, has_converged=has_converged)
