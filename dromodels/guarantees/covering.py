"""Covering numbers and Dudley's integral (Birrell and Shen, Lemma 3.6 and appendix A)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dromodels.convex.penalties import HardPenalty, Penalty
from dromodels.guarantees.search import least_for_each
from dromodels.inputs import Array, InputError, as_array, as_count, as_number, require_type, store

# Midpoints in √ε, which crowd where the integrand is steep. The ceilings' jumps cost about 1e-6.
_ROOTS = (np.arange(20_000) + 0.5) / 20_000
# The prices λ among which λ_* is sought. They leave room to divide a slope by them without overflow.
_LEAST_PRICE = 1e-260
_LARGEST_PRICE = 1e260
# Tolerances ε, as shares of the loss bound, at which λ_* is tabulated. They reach below every ε of the integral.
_PRICE_GRID = np.geomspace(1e-16, 1, 4000)


def dudley(log_covering: Callable[[Array], Array], top: float) -> float:
    """∫ √(log N(ε)) dε from 0 to `top`."""
    return float(top * np.mean(2 * _ROOTS * np.sqrt(log_covering(top * _ROOTS**2))))


def require_superlinear(penalty: Any) -> None:
    require_type("penalty", penalty, Penalty, "dm.PowerPenalty()")
    if penalty.linear_rate:
        raise InputError(
            "The theorems need a penalty whose conjugate is finite, so a linear cost (order 1) is not covered. "
            "Use a power above 1, an exponential or a hard penalty."
        )


def lambda_star(penalty: Penalty, lipschitz_x: float, tolerance: Any) -> Any:
    """λ_* of (24): the least price at which the c-transform is within `tolerance` of the hard ball's."""
    require_superlinear(penalty)
    slope = as_number("lipschitz_x", lipschitz_x, 0, strict=True)
    tolerance = as_array("tolerance", tolerance)
    if not (tolerance > 0).all():
        raise InputError("tolerance must be above 0.")
    if isinstance(penalty, HardPenalty):
        return np.zeros_like(tolerance)[()]

    def is_within(prices: Array, tolerances: Array) -> Array:
        return prices * penalty.conjugate(slope / prices) <= tolerances

    with np.errstate(over="ignore", invalid="ignore"):
        return least_for_each(is_within, tolerance, _LEAST_PRICE, _LARGEST_PRICE)[()]


@dataclass(frozen=True, eq=False)
class LossClass:
    """Losses from 0 to `loss_bound`, Lipschitz in x, and in θ on a unit ball of `n_parameters` dimensions.

    `covering_number(ε)`, in the supremum norm, replaces the last two if it is given.
    """

    penalty: Penalty
    max_cost: float
    loss_bound: float
    lipschitz_x: float
    lipschitz_theta: Any
    n_parameters: Any
    covering_number: Callable[[float], float] | None = None

    def __post_init__(self) -> None:
        require_superlinear(self.penalty)
        store(self, max_cost=as_number("max_cost", self.max_cost, 0))
        store(self, loss_bound=as_number("loss_bound", self.loss_bound, 0, strict=True))
        store(self, lipschitz_x=as_number("lipschitz_x", self.lipschitz_x, 0, strict=True))
        if self.covering_number is None:
            store(self, lipschitz_theta=as_number("lipschitz_theta", self.lipschitz_theta, 0, strict=True))
            store(self, n_parameters=as_count("n_parameters", self.n_parameters))

    def log_covering(self, tolerances: Array) -> Array:
        """log N(ε) of the losses themselves; by default (118)."""
        if self.covering_number is None:
            return self.n_parameters * np.log1p(2 * self.lipschitz_theta / tolerances)
        # A covering number does not rise with ε, so its value at the next smaller point of a grid bounds it.
        grid, logs = self._own_covering
        next_smaller = np.searchsorted(grid, tolerances, side="right") - 1
        return logs[np.maximum(next_smaller, 0)]

    @cached_property
    def _own_covering(self) -> tuple[Array, Array]:
        """A grid of ε, and the user's log N(ε) on it. The grid is finest where most of the integral lies."""
        assert self.covering_number is not None
        grid = self.loss_bound * np.concatenate([np.geomspace(1e-9, 1e-3, 2000), np.geomspace(1e-3, 1, 60_000)])
        try:
            logs = np.array([math.log(self.covering_number(each)) for each in grid.tolist()])
        except (ValueError, OverflowError, TypeError):
            logs = np.array([np.nan])
        if not (np.isfinite(logs) & (logs >= 0)).all():
            raise InputError(
                "covering_number must give a finite number of at least 1 for each ε. Return an int if it is huge."
            )
        return grid, logs

    @cached_property
    def _log_prices(self) -> tuple[Array, Array]:
        """A grid of log ε, and log λ_* on it."""
        grid = self.loss_bound * _PRICE_GRID
        return np.log(grid), np.log(lambda_star(self.penalty, self.lipschitz_x, grid))

    def log_prices_needed(self, tolerances: Array) -> Array:
        """The logarithm of the first factor of (23): how many prices λ cover all of them."""
        if isinstance(self.penalty, HardPenalty):
            return np.zeros_like(tolerances)
        prices = np.exp(np.interp(np.log(tolerances), *self._log_prices))
        with np.errstate(over="ignore"):
            return np.log1p(np.ceil(self.max_cost * prices / (2 * tolerances)))


def covering_bound(
    penalty: Penalty, max_cost: float, lipschitz_x: float, tolerance: float, covering_number: float
) -> float:
    """(23): if the losses have this covering number at ε, their c-transforms have the result at ε + tolerance."""
    prices = as_number("max_cost", max_cost, 0) * lambda_star(penalty, lipschitz_x, tolerance) / (2 * tolerance)
    return float((np.ceil(prices) + 1) * as_number("covering_number", covering_number, 1))
