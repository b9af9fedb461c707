"""The balls of distributions that users choose from."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from dromodels.ambiguity.costs import Cost, SoftBallCost, as_norm, as_units
from dromodels.convex.divergences import Divergence
from dromodels.convex.penalties import HardPenalty, PowerPenalty
from dromodels.inputs import Expr, InputError, as_number, is_symbolic, require_type, store


@dataclass(frozen=True)
class Ball:
    """Distributions within `radius` of the samples. In a block, the radius may be a mutable Param."""

    radius: Expr

    def __post_init__(self) -> None:
        if not is_symbolic(self.radius):
            store(self, radius=as_number("radius", self.radius, 0))
        elif self.radius.is_potentially_variable():
            raise InputError(f"The radius {self.radius} is a variable. Use a number or a mutable Param.")
        if hasattr(self, "divergence"):
            require_type("divergence", self.divergence, Divergence, "dm.KL()")
        if hasattr(self, "cost"):
            require_type("cost", self.cost, Cost, "dm.SoftBallCost(0.1, dm.PowerPenalty())")

    def with_radius(self, radius: Expr) -> Self:
        """The same ball at another radius."""
        return replace(self, radius=radius)

    @property
    def given_units(self) -> Any:
        """The units of its moves, or None."""
        return getattr(getattr(self, "cost", self), "units", None)

    def with_units(self, units: Any) -> Self:
        """The same ball, which must measure its moves by a norm, in other units."""
        ball: Any = self
        if hasattr(ball, "cost"):
            return replace(ball, cost=replace(ball.cost, units=units))
        return replace(ball, units=units)

    def stages(self) -> tuple[Divergence | None, Cost | None]:
        """How the ball charges for reweighting, and for transport. None forbids that stage."""
        return getattr(self, "divergence", None), getattr(self, "cost", None)


@dataclass(frozen=True)
class WassersteinBall(Ball):
    """W(P, Q) ≤ radius for the Wasserstein distance of this order, with moves of length ‖Δ / units‖."""

    order: float = 1.0
    norm: float = 2.0
    units: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        store(self, order=as_number("order", self.order, 1, math.inf, infinite=True))
        store(self, norm=as_norm(self.norm), units=as_units(self.units))

    def stages(self) -> tuple[None, SoftBallCost]:
        """The cost of a move whose length is measured in radii."""
        if self.order == math.inf:
            return None, SoftBallCost(1.0, HardPenalty(), self.norm, self.units)
        return None, SoftBallCost(0.0, PowerPenalty(power=self.order), self.norm, self.units)


@dataclass(frozen=True)
class TransportBall(Ball):
    """C(P, Q) ≤ radius, where C is the least expected cost of moving P to Q."""

    cost: Cost


@dataclass(frozen=True)
class DivergenceBall(Ball):
    """D_f(Q ‖ P) ≤ radius: the samples are reweighted and do not move."""

    divergence: Divergence


@dataclass(frozen=True)
class RegularizedBall(Ball):
    """min over H of D_f(H ‖ P) + C(H, Q) ≤ radius: reweight, then move (Birrell and Shen, (2))."""

    divergence: Divergence
    cost: Cost


def require_ball(ambiguity: object) -> None:
    require_type("ambiguity", ambiguity, Ball, "dm.WassersteinBall(0.1)")
