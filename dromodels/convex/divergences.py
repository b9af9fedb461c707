"""f-divergences D_f(Q ‖ P) = E_P f(dQ/dP) (Birrell and Shen, (6) to (10))."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dromodels.convex.cones import Cones, above
from dromodels.convex.ratios import normalised_ratios
from dromodels.inputs import Array, Expr, as_number, as_weights, store
from dromodels.labels import Axis, checked_vector, in_order

# In place of a ratio of 0 inside a logarithm, so that 0 log 0 is 0.
_LEAST_RATIO = 1e-320


class Divergence(ABC):
    """A convex f on ratios t ≥ 0 with f(1) = 0. Numeric methods take and return arrays."""

    @abstractmethod
    def value(self, ratio: Array) -> Array:
        """f(t), also at 0."""

    @abstractmethod
    def derivative(self, ratio: Array) -> Array:
        """A subgradient of f at t > 0."""

    @abstractmethod
    def conjugate(self, slope: Array) -> Array:
        """f*(s) = sup {st − f(t) : t ≥ 0}, infinite outside its domain."""

    @abstractmethod
    def conjugate_derivative(self, slope: Array) -> Array:
        """A t that attains f*(s), infinite where none does."""

    @abstractmethod
    def epigraph(self, cones: Cones, ratio: Expr) -> Expr:
        """An expression whose least value is f(ratio). It must not use f*."""

    @abstractmethod
    def conjugate_epigraph(self, cones: Cones, excess: Expr, price: Expr) -> Expr:
        """An expression whose least value is price · f*(excess / price)."""

    def cumulant(self, values: object, weights: object = None) -> float:
        """The generalized cumulant (66): Λ[φ] = inf over ν of ν + E f*(φ − ν)."""
        given = checked_vector("values", values)
        scores = given.cells
        rows = Axis("the values", len(scores)).also(given.rows)
        probabilities = as_weights(in_order("weights", weights, rows), len(scores))
        scores = scores[probabilities > 0]
        probabilities = probabilities[probabilities > 0]
        top = scores.max()
        _, shift = self.worst_case_ratios(scores - top, probabilities)
        return float(top + shift + probabilities @ self.conjugate(scores - top - shift))

    def worst_case_ratios(self, scores: Array, weights: Array) -> tuple[Array, float]:
        """The ratios t with mean 1 that maximise E[tφ − f(t)], and the ν that attains (66).

        The scores φ must have maximum 0, and the weights must be positive.
        """
        return normalised_ratios(self.derivative, self.conjugate_derivative, scores, weights)


@dataclass(frozen=True)
class KL(Divergence):
    """Kullback and Leibler's f(t) = t log t."""

    def value(self, ratio: Array) -> Array:
        return ratio * np.log(np.maximum(ratio, _LEAST_RATIO))

    def derivative(self, ratio: Array) -> Array:
        return np.log(ratio) + 1

    def conjugate(self, slope: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(slope - 1)

    def conjugate_derivative(self, slope: Array) -> Array:
        return self.conjugate(slope)

    def worst_case_ratios(self, scores: Array, weights: Array) -> tuple[Array, float]:
        growth = np.exp(scores)
        total = weights @ growth
        return growth / total, float(np.log(total)) - 1

    def epigraph(self, cones: Cones, ratio: Expr) -> Expr:
        entropy = cones.variable("entropy", signed=True)
        cones.exponential("cone", -entropy, ratio, 1.0)
        return entropy

    def conjugate_epigraph(self, cones: Cones, excess: Expr, price: Expr) -> Expr:
        """f*(s) = exp(s − 1), so growth ≥ λ exp((excess − λ) / λ), which is an exponential cone."""
        growth = cones.variable("growth")
        cones.exponential("cone", excess - price, price, growth)
        return growth


@dataclass(frozen=True)
class AlphaDivergence(Divergence):
    """f(t) = (tᵃ − 1) / (a (a − 1)) for an order a > 1: (8), with conjugate (9)."""

    order: float

    def __post_init__(self) -> None:
        store(self, order=as_number("The divergence's order", self.order, 1, strict=True))

    def value(self, ratio: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return np.expm1(self.order * np.log(ratio)) / (self.order * (self.order - 1))

    def derivative(self, ratio: Array) -> Array:
        with np.errstate(over="ignore"):
            return ratio ** (self.order - 1) / (self.order - 1)

    def conjugate(self, slope: Array) -> Array:
        order = self.order
        with np.errstate(over="ignore"):
            return ((order - 1) * slope * self.conjugate_derivative(slope) + 1 / (order - 1)) / order

    def conjugate_derivative(self, slope: Array) -> Array:
        # (9) raises its two factors separately, which gives 0 · ∞ at orders near 1.
        with np.errstate(over="ignore"):
            return np.maximum((self.order - 1) * slope, 0) ** (1 / (self.order - 1))

    def epigraph(self, cones: Cones, ratio: Expr) -> Expr:
        power = cones.variable("power")
        cones.power("cone", power, 1.0, ratio, 1 / self.order)
        return (power - 1) / (self.order * (self.order - 1))

    def conjugate_epigraph(self, cones: Cones, excess: Expr, price: Expr) -> Expr:
        power = cones.variable("power")
        positive_part = above(cones, "pull", (self.order - 1) * excess)
        cones.power("cone", power, price, positive_part, 1 - 1 / self.order)
        return (power + price / (self.order - 1)) / self.order


@dataclass(frozen=True)
class ChiSquared(Divergence):
    """Pearson's f(t) = (t − 1)²."""

    def value(self, ratio: Array) -> Array:
        return (ratio - 1) ** 2

    def derivative(self, ratio: Array) -> Array:
        return 2 * (ratio - 1)

    def conjugate(self, slope: Array) -> Array:
        slope = np.maximum(slope, -2)
        return slope * (1 + slope / 4)

    def conjugate_derivative(self, slope: Array) -> Array:
        return np.maximum(1 + slope / 2, 0)

    def epigraph(self, cones: Cones, ratio: Expr) -> Expr:
        square = cones.variable("square")
        change = above(cones, "change", ratio - 1, 1 - ratio)
        cones.power("cone", square, 1.0, change, 0.5)
        return square

    def conjugate_epigraph(self, cones: Cones, excess: Expr, price: Expr) -> Expr:
        square = cones.variable("square")
        positive_part = above(cones, "pull", price + excess / 2)
        cones.power("cone", square, price, positive_part, 0.5)
        return square - price


@dataclass(frozen=True)
class TotalVariation(Divergence):
    """f(t) = |t − 1| / 2."""

    def value(self, ratio: Array) -> Array:
        return np.abs(ratio - 1) / 2

    def derivative(self, ratio: Array) -> Array:
        return np.sign(ratio - 1) / 2

    def conjugate(self, slope: Array) -> Array:
        return np.where(slope <= 0.5, np.maximum(slope, -0.5), np.inf)

    def conjugate_derivative(self, slope: Array) -> Array:
        return np.where(slope <= 0.5, np.where(slope >= -0.5, 1.0, 0.0), np.inf)

    def worst_case_ratios(self, scores: Array, weights: Array) -> tuple[Array, float]:
        # Moving mass costs 1, so the top score takes all of it from those more than 1 below.
        ratios = (scores >= -1).astype(float)
        top = scores.argmax()
        ratios[top] += weights @ (1 - ratios) / weights[top]
        return ratios, -0.5

    def epigraph(self, cones: Cones, ratio: Expr) -> Expr:
        return above(cones, "change", ratio - 1, 1 - ratio) / 2

    def conjugate_epigraph(self, cones: Cones, excess: Expr, price: Expr) -> Expr:
        cones.at_most("domain", excess, price / 2)
        return above(cones, "pull", excess + price / 2) - price / 2


@dataclass(frozen=True)
class Hellinger(Divergence):
    """f(t) = (√t − 1)²."""

    def value(self, ratio: Array) -> Array:
        return (np.sqrt(ratio) - 1) ** 2

    def derivative(self, ratio: Array) -> Array:
        return 1 - 1 / np.sqrt(ratio)

    def conjugate(self, slope: Array) -> Array:
        with np.errstate(divide="ignore"):
            return slope / np.maximum(1 - slope, 0)

    def conjugate_derivative(self, slope: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / np.maximum(1 - slope, 0) ** 2

    def epigraph(self, cones: Cones, ratio: Expr) -> Expr:
        root = cones.variable("root")
        cones.power("cone", ratio, 1.0, root, 0.5)
        return ratio - 2 * root + 1

    def conjugate_epigraph(self, cones: Cones, excess: Expr, price: Expr) -> Expr:
        slack = cones.variable("room")
        inverse = cones.variable("inverse")
        cones.at_most("domain", slack, price - excess)
        cones.power("cone", inverse, slack, price, 0.5)
        return inverse - price


@dataclass(frozen=True)
class Burg(Divergence):
    """f(t) = −log t: the Kullback-Leibler divergence with its arguments swapped."""

    def value(self, ratio: Array) -> Array:
        with np.errstate(divide="ignore"):
            return -np.log(ratio)

    def derivative(self, ratio: Array) -> Array:
        return -1 / ratio

    def conjugate(self, slope: Array) -> Array:
        return self.value(np.maximum(-slope, 0)) - 1

    def conjugate_derivative(self, slope: Array) -> Array:
        with np.errstate(divide="ignore"):
            return 1 / np.abs(np.minimum(slope, 0))

    def epigraph(self, cones: Cones, ratio: Expr) -> Expr:
        logarithm = cones.variable("logarithm", signed=True)
        cones.exponential("cone", logarithm, 1.0, ratio)
        return -logarithm

    def conjugate_epigraph(self, cones: Cones, excess: Expr, price: Expr) -> Expr:
        slack = cones.variable("room")
        logarithm = cones.variable("logarithm", signed=True)
        cones.at_most("domain", slack, -excess)
        cones.exponential("cone", logarithm, price, slack)
        return -price - logarithm


# The names that instance files use. A field `x` of the class is the file's `divergence_x`.
DIVERGENCES: dict[str, type[Divergence]] = {
    "kl": KL,
    "alpha": AlphaDivergence,
    "chi2": ChiSquared,
    "total_variation": TotalVariation,
    "hellinger": Hellinger,
    "burg": Burg,
}
