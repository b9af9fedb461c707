"""Penalties ψ on the distance moved beyond δ (Birrell and Shen, section 3.2)."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dromodels.convex.cones import Cones, above
from dromodels.inputs import Array, Expr, as_number, store


class Penalty(ABC):
    """A convex, increasing ψ on t ≥ 0 with ψ(0) = 0.

    ψ must grow faster than any line, unless it is itself a line and says so in `linear_rate`.
    Numeric methods take and return arrays.
    """

    @property
    def linear_rate(self) -> float | None:
        """The c for which ψ(t) = ct, if there is one."""
        return None

    @abstractmethod
    def value(self, distance: Array) -> Array:
        """ψ(t)."""

    @abstractmethod
    def conjugate(self, slope: Array) -> Array:
        """ψ*(s) = sup {st − ψ(t) : t ≥ 0}."""

    @abstractmethod
    def conjugate_derivative(self, slope: Array) -> Array:
        """The least t that attains ψ*(s)."""

    @abstractmethod
    def epigraph(self, cones: Cones, travel: Expr, mass: Expr) -> Expr:
        """An expression whose least value is mass · ψ(travel / mass). It must not use ψ*."""

    @abstractmethod
    def conjugate_epigraph(self, cones: Cones, gain: Expr, price: Expr) -> Expr:
        """An expression whose least value is price · ψ*(gain / price)."""


@dataclass(frozen=True)
class PowerPenalty(Penalty):
    """ψ(t) = scale · t^power + slope · t. Its conjugate is (54) and (56)."""

    scale: float = 1.0
    power: float = 2.0
    slope: float = 0.0

    def __post_init__(self) -> None:
        store(
            self,
            scale=as_number("The penalty's scale", self.scale, 0, strict=True),
            power=as_number("The penalty's power", self.power, 1),
            slope=as_number("The penalty's slope", self.slope, 0),
        )

    @property
    def linear_rate(self) -> float | None:
        return self.scale + self.slope if self.power == 1 else None

    @property
    def _unit(self) -> float:
        """The distance at which the power term is 1. Dividing by it first avoids overflow."""
        return self.scale ** (-1 / self.power)

    def value(self, distance: Array) -> Array:
        with np.errstate(over="ignore"):
            power_term = np.power(distance / self._unit, self.power)
            # A slope of 0 times an infinite distance would be NaN.
            return power_term + self.slope * distance if self.slope else power_term

    def conjugate(self, slope: Array) -> Array:
        step = self.conjugate_derivative(slope)
        if self.power == 1:
            return step
        with np.errstate(over="ignore"):
            return (1 - 1 / self.power) * np.maximum(slope - self.slope, 0) * step

    def conjugate_derivative(self, slope: Array) -> Array:
        if self.power == 1:
            return np.where(slope <= self.scale + self.slope, 0.0, np.inf)
        excess = np.maximum(slope - self.slope, 0) * (self._unit / self.power)
        with np.errstate(over="ignore"):
            return self._unit * excess ** (1 / (self.power - 1))

    def epigraph(self, cones: Cones, travel: Expr, mass: Expr) -> Expr:
        if self.power == 1:
            return (self.scale + self.slope) * travel
        term = cones.variable("power")
        cones.power("cone", term, mass, travel / self._unit, 1 / self.power)
        return term + self.slope * travel if self.slope else term

    def conjugate_epigraph(self, cones: Cones, gain: Expr, price: Expr) -> Expr:
        if self.power == 1:
            cones.at_most("domain", gain, (self.scale + self.slope) * price)
            return 0.0
        excess = above(cones, "pull", gain - self.slope * price) if self.slope else gain
        term = cones.variable("power")
        cones.power("cone", term, price, excess * (self._unit / self.power), 1 - 1 / self.power)
        return (self.power - 1) * term


@dataclass(frozen=True)
class ExponentialPenalty(Penalty):
    """ψ(t) = scale · (exp(rate · t) − 1). Its conjugate is (57)."""

    scale: float
    rate: float

    def __post_init__(self) -> None:
        store(
            self,
            scale=as_number("The penalty's scale", self.scale, 0, strict=True),
            rate=as_number("The penalty's rate", self.rate, 0, strict=True),
        )

    def value(self, distance: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.scale * np.expm1(self.rate * distance)

    def conjugate(self, slope: Array) -> Array:
        ratio = np.maximum(slope / (self.scale * self.rate), 1)
        return self.scale * (ratio * np.log(ratio) - (ratio - 1))

    def conjugate_derivative(self, slope: Array) -> Array:
        return np.log(np.maximum(slope / (self.scale * self.rate), 1)) / self.rate

    def epigraph(self, cones: Cones, travel: Expr, mass: Expr) -> Expr:
        growth = cones.variable("growth")
        cones.exponential("cone", self.rate * travel, mass, growth)
        return self.scale * (growth - mass)

    def conjugate_epigraph(self, cones: Cones, gain: Expr, price: Expr) -> Expr:
        # The cone equals ψ* only where the scaled gain is at least the price, so a variable stands above that gain.
        scaled_gain = above(cones, "pull", gain / (self.scale * self.rate))
        entropy = cones.variable("entropy", signed=True)
        cones.exponential("cone", -entropy, scaled_gain, price)
        return self.scale * (entropy - scaled_gain + price)


@dataclass(frozen=True)
class HardPenalty(Penalty):
    """ψ(t) = ∞ for t > 0: nothing moves beyond δ."""

    def value(self, distance: Array) -> Array:
        return np.where(distance > 0, math.inf, 0.0)

    def conjugate(self, slope: Array) -> Array:
        return np.zeros_like(slope, dtype=float)

    def conjugate_derivative(self, slope: Array) -> Array:
        return np.zeros_like(slope, dtype=float)

    def epigraph(self, cones: Cones, travel: Expr, mass: Expr) -> Expr:
        cones.at_most("domain", travel, 0)
        return 0.0

    def conjugate_epigraph(self, cones: Cones, gain: Expr, price: Expr) -> Expr:
        return 0.0


# The names that instance files use. A field `x` of the class is the file's `penalty_x`.
PENALTIES: dict[str, type[Penalty]] = {
    "power": PowerPenalty,
    "exponential": ExponentialPenalty,
    "hard": HardPenalty,
}
