"""The balls of distributions that users choose from."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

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

    def with_radius(self, radius: Expr) -> Self:
        """The same ball at another radius."""
        return replace(self, radius=radius)

    def evaluated(self) -> Self:
        """The same ball with a Param's present value as its radius."""
        return self.with_radius(self.radius()) if is_symbolic(self.radius) else self

    def stages(self) -> tuple[Divergence | None, Cost | None]:
        """What reweighting costs, and what transport costs. None forbids that stage."""
        return None, None

    @property
    def given_units(self) -> Any:
        """The units of its moves, or None."""
        _, cost = self.stages()
        return cost.units if isinstance(cost, SoftBallCost) else None

    def with_units(self, units: Any) -> Self:
        """The same ball with its moves measured in other units. Only a norm has units."""
        return self


@dataclass(frozen=True)
class WassersteinBall(Ball):
    """W(P, Q) ≤ radius for the Wasserstein distance of this order, with moves of length ‖Δ / units‖."""

    order: float = 1.0
    norm: float = 2.0
    units: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        store(self, order=as_number("order", self.order, 1, math.inf, infinite=True))
        store(self, norm=as_norm(self.norm))
        store(self, units=as_units(self.units))

    def stages(self) -> tuple[None, SoftBallCost]:
        """The cost of a move whose length is measured in radii."""
        if self.order == math.inf:
            return None, SoftBallCost(1.0, HardPenalty(), self.norm, self.units)
        return None, SoftBallCost(0.0, PowerPenalty(power=self.order), self.norm, self.units)

    @property
    def given_units(self) -> Any:
        return self.units

    def with_units(self, units: Any) -> Self:
        return replace(self, units=units)


@dataclass(frozen=True)
class TransportBall(Ball):
    """C(P, Q) ≤ radius, where C is the least expected cost of moving P to Q."""

    cost: Cost

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_cost(self.cost)

    def stages(self) -> tuple[None, Cost]:
        return None, self.cost

    def with_units(self, units: Any) -> Self:
        return replace(self, cost=_in_units(self.cost, units))


@dataclass(frozen=True)
class DivergenceBall(Ball):
    """D_f(Q ‖ P) ≤ radius: the samples are reweighted and do not move."""

    divergence: Divergence

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_divergence(self.divergence)

    def stages(self) -> tuple[Divergence, None]:
        return self.divergence, None


@dataclass(frozen=True)
class RegularizedBall(Ball):
    """min over H of D_f(H ‖ P) + C(H, Q) ≤ radius: reweight, then move (Birrell and Shen, (2))."""

    divergence: Divergence
    cost: Cost

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_divergence(self.divergence)
        _require_cost(self.cost)

    def stages(self) -> tuple[Divergence, Cost]:
        return self.divergence, self.cost

    def with_units(self, units: Any) -> Self:
        return replace(self, cost=_in_units(self.cost, units))


def require_ball(ambiguity: object) -> None:
    require_type("ambiguity", ambiguity, Ball, "dm.WassersteinBall(0.1)")


def _require_divergence(divergence: object) -> None:
    require_type("divergence", divergence, Divergence, "dm.KL()")


def _require_cost(cost: object) -> None:
    if np.iterable(cost) and not isinstance(cost, str | Cost):
        raise InputError("cost is a bare table. If it has the costs between points, give dm.MatrixCost(table).")
    require_type("cost", cost, Cost, "dm.SoftBallCost(0.1, dm.PowerPenalty())")


def _in_units(cost: Cost, units: Any) -> Cost:
    return replace(cost, units=units) if isinstance(cost, SoftBallCost) else cost
