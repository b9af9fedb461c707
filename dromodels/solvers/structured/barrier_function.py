"""The dual of a problem without a support, with logarithmic barriers: its value, gradient and Hessian.

    φ(v) = c·v + λr + min over ρ of [ρ + Σᵢ wᵢ λ f*((sᵢ(v) − ρ) / λ)] + μ (ω B(v) + ½ Σⱼ εⱼ vⱼ²)

The last entry of v is the price λ of the budget r. The level sᵢ is the c-transform at sample i, and B is the side
constraints' barrier. The minimum over ρ is found exactly, and gives the worst-case masses pᵢ = wᵢ f*′((sᵢ − ρ) / λ).
Without a divergence, p = w and that minimum is Σᵢ wᵢ sᵢ.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.convex.divergences import Divergence
from dromodels.inputs import Array
from dromodels.solvers.structured.side_constraints import SIDE_WEIGHT, SideConstraints

# ε, relative to the scale of the loss. On separable data the barriers alone would push the decision to infinity.
_REGULARISATION = 1e-3
# A guess at the standard deviation of the loss, relative to its scale.
_TYPICAL_DEVIATION = 0.3
# The relative step of the difference quotient for f″. Newton's method needs only a fair Hessian.
_DIFFERENCE_STEP = 1e-6
# A difference of f′ below this is rounding.
_SMALLEST_DIFFERENCE = 1e-14
# f′ may be infinite at a ratio of 0.
_SMALLEST_RATIO = 1e-100


@dataclass(eq=False)
class Levels:
    """The levels s at one point. A subclass adds what their derivatives need."""

    values: Array


LevelsT = TypeVar("LevelsT", bound=Levels)


class LevelFunction(ABC, Generic[LevelsT]):
    """The levels as a function of v. This is all that a loss must supply to the barrier method.

    They depend on v through a `state` that is affine in v and ends in λ. The method updates it by increments, so
    that tiny margins keep their precision. Derivatives are with respect to `coordinates @ v`, which ends in λ too.
    """

    initial_state: Array
    coordinates: Array
    cost: Array

    @abstractmethod
    def state_change(self, step: Array) -> Array:
        """How a step in v changes the state."""

    @abstractmethod
    def levels(self, state: Array, mu: float) -> LevelsT:
        """The levels, with any kinks rounded over a width that vanishes with μ."""

    @abstractmethod
    def gradient(self, levels: LevelsT, weights: Array) -> Array:
        """Σᵢ weightᵢ ∇sᵢ."""

    @abstractmethod
    def hessian(self, levels: LevelsT, state: Array, mass: Array, outer_weights: Array | None) -> Array:
        """Σᵢ massᵢ ∇²sᵢ + Σᵢ outer_weightᵢ ∇sᵢ ∇sᵢᵀ."""

    def update_duals(self, levels: LevelsT, state_change: Array) -> None:
        """Update any estimates of duals that `hessian` uses, given a full Newton step."""
        return

    def may_jump(self, levels: LevelsT) -> bool:
        """Whether a level may be discontinuous near this point, by a fraction of μ."""
        return False


@dataclass(frozen=True, eq=False)
class Point(Generic[LevelsT]):
    """φ at v. `slack` is the side constraints', `mass` is p, and `scores` are the arguments (s − ρ) / λ of f*."""

    v: Array
    state: Array
    slack: Array
    levels: LevelsT
    mass: Array
    scores: Array
    value: float

    @property
    def price(self) -> float:
        return self.state[-1]


def reweighting_price(ambiguity_set: AmbiguitySet, scale: float) -> float:
    """About the λ at which reweighting spends the budget r: in a small KL ball, the loss's deviation over √(2r)."""
    if ambiguity_set.divergence is None:
        return 0.0
    return _TYPICAL_DEVIATION * scale / math.sqrt(2 * ambiguity_set.budget)


def with_price(constraints: SideConstraints, price: float, bound_per_price: float | None = None) -> SideConstraints:
    """Add a last variable λ, which is `price` at v = 0, and a last linear constraint on it.

    That is λ ≥ 0. Under a linear transport cost it is norm bound ≤ bound_per_price · λ, which keeps the levels finite.
    """
    price_row = np.append(np.zeros_like(constraints.norm_bound_row), 1.0)
    norm_bound_row = np.append(constraints.norm_bound_row, 0.0)
    if bound_per_price is None:
        row = price_row
        slack = price
        price_per_bound = 0.0
    else:
        row = bound_per_price * price_row - norm_bound_row
        slack = bound_per_price * price - constraints.norm_bound
        price_per_bound = 1 / bound_per_price
    raising = constraints.raise_norm_bound
    return replace(
        constraints,
        matrix=np.insert(np.pad(constraints.matrix, ((0, 0), (0, 1))), constraints.n_linear, row, axis=0),
        slack=np.insert(constraints.slack, constraints.n_linear, slack),
        n_linear=constraints.n_linear + 1,
        cones=[slice(cone.start + 1, cone.stop + 1) for cone in constraints.cones],
        norm_bound_row=norm_bound_row,
        raise_norm_bound=None if raising is None else np.append(raising, price_per_bound),
    )


class BarrierFunction(Generic[LevelsT]):
    """φ. `scale` is a typical size of the loss."""

    def __init__(
        self,
        level_function: LevelFunction[LevelsT],
        constraints: SideConstraints,
        ambiguity_set: AmbiguitySet,
        scale: float,
    ) -> None:
        self.level_function = level_function
        self.constraints = constraints
        self.scale = scale
        self.weights = ambiguity_set.weights[ambiguity_set.active]
        self.divergence = ambiguity_set.divergence
        # A ball with nothing to price still gets a λ. With this budget it falls harmlessly to 0, along with μ.
        initial_price = level_function.initial_state[-1]
        self.budget = ambiguity_set.budget if ambiguity_set.is_priced else scale / initial_price
        self.side_weight = SIDE_WEIGHT / constraints.count
        self.regularisation = np.full(len(level_function.cost), _REGULARISATION / scale**2)
        self.regularisation[-1] = 0.0

    def origin(self, mu: float) -> Point[LevelsT]:
        v = np.zeros(len(self.level_function.cost))
        return self.at(v, self.level_function.initial_state, self.constraints.slack, mu)

    def at(self, v: Array, state: Array, slack: Array, mu: float) -> Point[LevelsT]:
        price = state[-1]
        levels = self.level_function.levels(state, mu)
        mass, scores, value = self._reweighted(levels.values, price, mu)
        value += price * self.budget + self.level_function.cost @ v
        value += mu * (self.regularisation @ v**2 / 2 + self.side_weight * self.constraints.barrier(slack))
        return Point(v, state, slack, levels, mass, scores, value)

    def _reweighted(self, levels: Array, price: float, mu: float) -> tuple[Array, Array, float]:
        """The masses, the scores and the minimum over ρ, which equals p·s − λ D_f(p ‖ w)."""
        top = levels.max()
        if self.divergence is None or not top < math.inf:
            return self.weights, levels, float(self.weights @ levels)
        scores = (levels - top) / price
        ratios, shift = self.divergence.worst_case_ratios(scores, self.weights)
        mass = self.weights * ratios
        return mass, scores - shift, mass @ levels - price * (self.weights @ self.divergence.value(ratios))

    def side_duals(self, point: Point[LevelsT], mu: float) -> Array:
        """The side constraints' duals on the central path, μω s⁻¹."""
        return mu * self.side_weight * self.constraints.inverse(point.slack)

    def gradient(self, point: Point[LevelsT], mu: float) -> Array:
        """By the envelope theorem, the masses count as fixed."""
        function = self.level_function
        gradient = function.gradient(point.levels, point.mass)
        gradient[-1] += self.budget
        if self.divergence is not None:
            gradient[-1] -= self._spent_on_reweighting(point, mu)
        gradient = gradient @ function.coordinates + function.cost
        gradient -= self.side_duals(point, mu) @ self.constraints.matrix
        return gradient + mu * self.regularisation * point.v

    def _spent_on_reweighting(self, point: Point[LevelsT], mu: float) -> float:
        assert self.divergence is not None
        return float(self.weights @ self.divergence.value(point.mass / self.weights))

    def hessian(self, point: Point[LevelsT], mu: float, complementarity: Array) -> Array:
        """`complementarity` is each side constraint's slack times dual. With μ for each, this is ∇²φ."""
        function = self.level_function
        if self.divergence is None:
            hessian = function.hessian(point.levels, point.state, point.mass, None)
        else:
            hessian = self._reweighted_hessian(point, mu)
        hessian = function.coordinates.T @ hessian @ function.coordinates
        hessian += self.side_weight * self.constraints.barrier_hessian(point.slack, complementarity)
        return hessian + mu * np.diag(self.regularisation)

    def _reweighted_hessian(self, point: Point[LevelsT], mu: float) -> Array:
        assert self.divergence is not None
        return self._hessian_of_means(point, _mass_derivatives(self.divergence, self.weights, point), point.scores)

    def _hessian_of_means(self, point: Point[LevelsT], mass_derivatives: Array, scores: Array) -> Array:
        """Σᵢ pᵢ ∇²sᵢ + Σᵢ qᵢ (uᵢ − ū)(uᵢ − ū)ᵀ.

        Here q are the `mass_derivatives`, uᵢ = ∇sᵢ − scoreᵢ ∇λ, and ū is the mean of u under q.
        """
        function = self.level_function
        total = mass_derivatives.sum()
        hessian = function.hessian(point.levels, point.state, point.mass, mass_derivatives)
        gradient_sum = function.gradient(point.levels, mass_derivatives)
        hessian -= np.outer(gradient_sum, gradient_sum / total)

        centred_scores = scores - mass_derivatives @ scores / total
        covariance = function.gradient(point.levels, mass_derivatives * centred_scores)
        hessian[-1] -= covariance
        hessian[:, -1] -= covariance
        hessian[-1, -1] += mass_derivatives @ centred_scores**2
        return hessian


def _mass_derivatives(divergence: Divergence, weights: Array, point: Point) -> Array:
    """qᵢ = ∂pᵢ/∂sᵢ = wᵢ f*″(scoreᵢ) / λ.

    f*″ is 1 / f″, and a difference of f′ stays inside the domain where one of f*′ may not.
    """
    ratios = np.maximum(point.mass / weights, _SMALLEST_RATIO)
    differences = divergence.derivative(ratios * (1 + _DIFFERENCE_STEP)) - divergence.derivative(ratios)
    return _DIFFERENCE_STEP / point.price * point.mass / np.maximum(differences, _SMALLEST_DIFFERENCE)
