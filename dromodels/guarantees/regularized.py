"""The concentration inequalities for OT-regularized balls (Birrell and Shen, section 4)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dromodels.convex.divergences import KL, AlphaDivergence, Divergence
from dromodels.convex.penalties import HardPenalty, Penalty
from dromodels.guarantees.concentration import ASSUMPTIONS, Concentration
from dromodels.guarantees.covering import LossClass, dudley
from dromodels.guarantees.search import least
from dromodels.inputs import Array, InputError, as_number, as_vector, store

# The ends of the search for λ_n, far beyond any answer of use.
_LEAST_PRICE = math.exp(-30)
_LARGEST_PRICE = math.exp(120)
# Every price gives a valid bound, so the best is needed only roughly.
_PRICE_ACCURACY = 4e-5
# Class probabilities are typed with a few digits, so their sum may miss 1 by this much.
_SUM_TOLERANCE = 1e-6
# The default p₀, as a share of the rarest class's probability.
_MIN_PROBABILITY_SHARE = 0.9
# f* has reached its infimum at this slope. At −∞ itself its formula gives 0 · ∞.
_VERY_LOW_SLOPE = -1e30
# With a larger C₁, the covering numbers overflow.
_LARGEST_C1 = 1e200


class _DivergenceConstants(NamedTuple):
    """s₀, ν̃, C₁ and C₂ of Theorem 4.3."""

    s0: float
    nu_tilde: float
    C1: float
    C2: float


@dataclass(frozen=True, eq=False, repr=False)
class RegularizedBound(Concentration):
    """Theorems 4.3 and 4.9, at the largest admissible ν̃ and with tolerances split in three equal parts."""

    divergence: Divergence
    class_probabilities: Array
    min_probability: float
    given_price: float | None

    _optimum_theorem = "4.3"
    _excess_risk_theorem = "4.9"
    _excess_risk_tails = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.divergence, KL | AlphaDivergence):
            raise InputError(f"The theorem covers dm.KL() and dm.AlphaDivergence, not {self.divergence}.")
        if isinstance(self.losses.penalty, HardPenalty):
            raise InputError(
                "The theorem needs a finite penalty, so a hard ball is not covered. Use a power or exponential one."
            )
        shares = as_vector("class_probabilities", self.class_probabilities)
        if len(shares) < 2 or shares.min() <= 0 or abs(shares.sum() - 1) > _SUM_TOLERANCE:
            raise InputError("class_probabilities must be two or more positive numbers that sum to 1.")
        floor = _MIN_PROBABILITY_SHARE * shares.min() if self.min_probability is None else self.min_probability
        store(
            self,
            class_probabilities=shares,
            min_probability=as_number("min_probability", floor, 0, shares.min(), strict=True),
        )

    @cached_property
    def _constants(self) -> _DivergenceConstants:
        f = self.divergence
        max_cost = self.losses.max_cost
        s0 = float(f.derivative(np.array(1.0)))
        nu = -max_cost - float(f.derivative(np.array(1 / self.min_probability)))
        c2 = float(f.conjugate_derivative(np.array(-nu)))
        conjugate_range = float(f.conjugate(np.array(-nu)) - f.conjugate(np.array(_VERY_LOW_SLOPE)))
        return _DivergenceConstants(s0, nu, C1=conjugate_range + c2 * (max_cost - 2 * nu), C2=c2)

    @cached_property
    def _plain_integral(self) -> float:
        return dudley(self.losses.log_covering, self.losses.loss_bound)

    def _large_prices(self, n_samples: float, price: float) -> float:
        """R_n of (88)."""
        losses = self.losses
        largest_ratio = self.divergence.conjugate_derivative(np.array(losses.loss_bound / price + self._constants.s0))
        transport = 2 * price * losses.penalty.conjugate(np.array(losses.lipschitz_x / price))
        reweighting = 2 * losses.loss_bound * (largest_ratio - 1)
        sampling = 24 * self._plain_integral / math.sqrt(n_samples)
        return float(transport + reweighting + sampling)

    def _small_prices(self, n_samples: float, price: float) -> float:
        """R̃_n of (111), with the factor 2 that (107) lacks."""
        s0, nu, c1, c2 = self._constants
        if not c1 < _LARGEST_C1:
            return math.inf

        def log_covering(tolerances: Array) -> Array:
            third = tolerances / 3
            of_prices = np.log(np.ceil(price * c1 / (2 * third)))
            of_shifts = np.log(np.ceil((-s0 - nu) * price * c2 / third))
            of_parameters = self.losses.log_covering(third / (2 * c2))
            return of_prices + of_shifts + of_parameters

        return 24 * dudley(log_covering, self.losses.loss_bound * c2) / math.sqrt(n_samples)

    @cached_property
    def _best_prices(self) -> dict[float, float]:
        """Those found so far, by the number of samples. Each takes some twenty integrals."""
        return {}

    def _price(self, n_samples: float) -> float:
        """λ_n. R_n falls with it and R̃_n rises, so the best is where they cross."""
        if self.given_price is not None:
            return as_number("price", self.given_price, 0, strict=True)

        def has_crossed(price: float) -> bool:
            return self._large_prices(n_samples, price) <= self._small_prices(n_samples, price)

        if n_samples not in self._best_prices:
            crossing = least(has_crossed, _LEAST_PRICE, _LARGEST_PRICE, _PRICE_ACCURACY)
            self._best_prices[n_samples] = min(crossing, _LARGEST_PRICE)
        return self._best_prices[n_samples]

    @property
    def complexity(self) -> float:
        """max(R_n, R̃_n)."""
        return self._offset(self.n_samples)

    @property
    def constants(self) -> dict[str, float]:
        price = self._price(self.n_samples)
        return self._constants._asdict() | {
            "lambda_n": price,
            "R_n": self._large_prices(self.n_samples, price),
            "R_tilde_n": self._small_prices(self.n_samples, price),
        }

    def _offset(self, n_samples: float) -> float:
        price = self._price(n_samples)
        return max(self._large_prices(n_samples, price), self._small_prices(n_samples, price))

    def _one_sided_tail(self, epsilon: float, n_samples: float) -> float:
        rare_class = np.exp(-2 * n_samples * (self.class_probabilities - self.min_probability) ** 2).sum()
        plain = super()._one_sided_tail
        return plain(epsilon, n_samples) + plain(epsilon / self._constants.C2, n_samples) + float(rare_class)


def regularized_bound(
    n_samples: int,
    confidence: float,
    divergence: Divergence,
    class_probabilities: Any,
    penalty: Penalty,
    max_cost: float,
    loss_bound: float,
    lipschitz_x: float,
    lipschitz_theta: float | None = None,
    n_parameters: int | None = None,
    *,
    covering_number: Callable[[float], float] | None = None,
    min_probability: Any = None,
    price: float | None = None,
    statement: str = "two_sided",
    optimization_error: float = 0.0,
    optimization_failure: float = 0.0,
) -> RegularizedBound:
    """Theorem 4.3, or with `statement="excess_risk"` Theorem 4.9, for an OT-regularized ball.

    `min_probability` is p₀, by default 0.9 of the rarest class's. `price` is λ_n, by default the best.
    """
    losses = LossClass(penalty, max_cost, loss_bound, lipschitz_x, lipschitz_theta, n_parameters, covering_number)
    return RegularizedBound(
        n_samples,
        confidence,
        losses,
        statement,
        optimization_error,
        optimization_failure,
        divergence,
        class_probabilities,
        min_probability,
        given_price=price,
        assumptions=ASSUMPTIONS,
    )
