"""The measures of a portfolio's risk. Each is the least over a number τ of the mean of a function of ℓ − τ.

ℓ is the loss, which is minus the return, and κ is the risk aversion. The objective is mean loss + κ · risk.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dromodels.inputs import Array, Expr
from dromodels.losses.loss import Loss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.losses.square import Square
from dromodels.losses.squared import SquaredLoss
from dromodels.losses.tail import conditional_value_at_risk
from dromodels.problems.linear import variables
from dromodels.solvers.structured.margins import SquaredLink, TwoPieceLink


@dataclass(frozen=True)
class Risk(ABC):
    aversion: float

    # What the decision calls τ, and its doc in a model.
    part: ClassVar[str]
    doc: ClassVar[str]

    @property
    @abstractmethod
    def words(self) -> str: ...

    @property
    @abstractmethod
    def link(self) -> TwoPieceLink | SquaredLink:
        """The objective is the mean of link(ℓ − τ), plus `cost` · τ."""

    @property
    @abstractmethod
    def cost(self) -> float: ...

    @abstractmethod
    def loss(self, allocation: Array, number: Expr, trading_cost: Expr = 0.0) -> Loss:
        """The function whose mean is the objective, at τ = `number`."""

    def declare(self, model: Any) -> Expr:
        """Add τ to a Pyomo model, unless it plays no part."""
        return variables(model, self.part, doc=self.doc) if self.aversion else 0.0

    @property
    @abstractmethod
    def score_derivatives(self) -> Array:
        """The derivative of each of the loss's scores in ℓ − τ."""

    @abstractmethod
    def value(self, losses: Array, weights: Array) -> float:
        """The risk under one distribution."""

    @abstractmethod
    def optimal_range(self, least_mean: float, upper: float) -> Array:
        """Where an optimal τ lies, if no allocation's mean loss is below `least_mean` and one guarantees `upper`."""


@dataclass(frozen=True)
class CVaR(Risk):
    """Rockafellar and Uryasev's form, for the level α and m = ℓ − τ:

    ℓ + κ (τ + max(m, 0) / (1 − α))  =  (1 + κ) τ + max(m, (1 + κ / (1 − α)) m)
    """

    level: float

    part = "threshold"
    doc = "τ, CVaR's threshold"

    @property
    def words(self) -> str:
        return f"CVaR at level {self.level:g}"

    @property
    def link(self) -> TwoPieceLink:
        return TwoPieceLink(1.0, 1 + self.aversion / (1 - self.level))

    @property
    def cost(self) -> float:
        return 1 + self.aversion

    def loss(self, allocation: Array, number: Expr, trading_cost: Expr = 0.0) -> Loss:
        term = Pieces.of_score(-allocation, -number, self.link, [self.cost * number + trading_cost] * 2)
        return MaxAffineLoss((term.named("excess_loss", "body", "tail"),))

    @property
    def score_derivatives(self) -> Array:
        return np.ones((1, 1))

    def value(self, losses: Array, weights: Array) -> float:
        return conditional_value_at_risk(losses, weights, self.level)

    def optimal_range(self, least_mean: float, upper: float) -> Array:
        """The samples' own distribution is in the ball, so each piece alone gives an inequality:

        upper ≥ least + κτ, and upper ≥ tail_slope · least − (tail_slope − 1 − κ) τ.
        """
        tail_slope = self.link.high
        lowest = (tail_slope * least_mean - upper) / (tail_slope - 1 - self.aversion)
        return np.array([lowest, (upper - least_mean) / self.aversion])


@dataclass(frozen=True)
class Variance(Risk):
    """ℓ + κ (ℓ − τ)². The best τ is the mean loss under the worst case."""

    part = "mean_loss"
    doc = "τ, the centre of the variance"

    @property
    def words(self) -> str:
        return "variance"

    @property
    def link(self) -> SquaredLink:
        return SquaredLink(self.aversion, 1.0)

    @property
    def cost(self) -> float:
        return 1.0

    def loss(self, allocation: Array, number: Expr, trading_cost: Expr = 0.0) -> Loss:
        if not self.aversion:
            return mean_loss(allocation, trading_cost)
        root = self.aversion**0.5
        return SquaredLoss(
            (Square.of(-root * allocation, -root * number, -allocation, trading_cost).named("deviation"),)
        )

    @property
    def score_derivatives(self) -> Array:
        return np.array([[self.aversion**0.5], [1.0]]) if self.aversion else np.ones((1, 1))

    def value(self, losses: Array, weights: Array) -> float:
        return float(weights @ (losses - weights @ losses) ** 2)

    def optimal_range(self, least_mean: float, upper: float) -> Array:
        """τ is a mean loss, so it is at most `upper`. Under the samples, upper ≥ least + κ (least − τ)₊²."""
        return np.array([least_mean - np.sqrt(max(upper - least_mean, 0) / self.aversion), upper])


def mean_loss(allocation: Array, trading_cost: Expr = 0.0) -> Loss:
    """ℓ itself."""
    return MaxAffineLoss((Pieces.of_score(-allocation, 0.0, [1], [trading_cost]).named("loss", "mean"),))
