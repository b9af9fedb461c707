"""The concentration inequalities of Birrell and Shen, for transport and OT-regularized balls."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from dromodels.convex.divergences import KL, AlphaDivergence, Divergence
from dromodels.convex.penalties import ExponentialPenalty, HardPenalty, Penalty, PowerPenalty
from dromodels.guarantees.bound import Bound, least
from dromodels.guarantees.covering import LossClass, dudley
from dromodels.inputs import Array, InputError, as_choice, as_number, as_vector, store

_CLAIMS = {
    "two_sided": "the distance between the empirical and the population optimum",
    "one_sided": "the empirical optimum less the population one (or the reverse, if chosen beforehand)",
    "excess_risk": "the fitted decision's population worst case, less the best possible,",
}
_ASSUMPTIONS = (
    "the samples are independent, identically distributed and unweighted, and labels never move",
    "the constants hold on the whole domain, which is convex, and were not tuned on the samples",
)


@dataclass(frozen=True, eq=False, repr=False)
class _Concentration(Bound):
    losses: LossClass
    statement: str
    optimization_error: float
    optimization_failure: float

    _theorems = ("", "")

    def __post_init__(self) -> None:
        super().__post_init__()
        as_choice("statement", self.statement, _CLAIMS)
        as_number("optimization_error", self.optimization_error, 0)
        as_number("optimization_failure", self.optimization_failure, 0, 1)

    @property
    def claim(self) -> str:
        return f"Theorem {self._theorems[self.statement == 'excess_risk']}: {_CLAIMS[self.statement]}"

    @property
    def trivial(self) -> float:
        return self.losses.loss_bound

    @abstractmethod
    def _offset(self, n_samples: float) -> float:
        """The part of a one-sided deviation that does not depend on the confidence."""

    def _one_sided_tail(self, epsilon: float, n_samples: float) -> float:
        return math.exp(-2 * n_samples * (epsilon / self.losses.loss_bound) ** 2)

    _excess_tails = 1

    def tail(self, epsilon: float, n_samples: float | None = None) -> float:
        """The right-hand side of the theorem: the probability of exceeding its fixed part by `epsilon`."""
        n_samples = n_samples or self.n_samples
        if self.statement == "excess_risk":
            return min(
                self._excess_tails * self._one_sided_tail(epsilon / 2, n_samples) + self.optimization_failure,
                1.0,
            )
        return min((1 + (self.statement == "two_sided")) * self._one_sided_tail(epsilon, n_samples), 1.0)

    def _fixed_part(self, n_samples: float) -> float:
        offset = self._offset(n_samples)
        return 2 * offset + self.optimization_error if self.statement == "excess_risk" else offset

    def _deviation(self, n_samples: float, failure: float) -> float:
        return self._fixed_part(n_samples) + least(
            lambda epsilon: self.tail(epsilon, n_samples) <= failure, 1e-100, 1e150
        )

    def probability(self, deviation: float) -> float:
        return self.tail(max(as_number("deviation", deviation, 0) - self._fixed_part(self.n_samples), 0))


@dataclass(frozen=True, eq=False, repr=False)
class TransportBound(_Concentration):
    """Theorems 3.8 and 3.10. `split` is γ: the share of each tolerance that covers θ, and not λ."""

    given_split: float | None

    _theorems = ("3.8", "3.10")

    def _integral(self, split: float) -> float:
        losses = self.losses
        return dudley(
            lambda e: losses.log_covering(split * e) + losses.log_prices_needed((1 - split) * e),
            losses.loss_bound,
        )

    @cached_property
    def split(self) -> float:
        if self.given_split is not None:
            return as_number("split", self.given_split, 0, 1, strict=True)
        if isinstance(self.losses.penalty, HardPenalty):
            return 1.0
        return float(
            minimize_scalar(self._integral, bounds=(1e-4, 1 - 1e-6), method="bounded", options={"xatol": 1e-4}).x
        )

    @cached_property
    def complexity(self) -> float:
        """D_n of (37)."""
        return 12 * self._integral(self.split) / math.sqrt(self.n_samples)

    @property
    def closed_form(self) -> float | None:
        """The paper's bound (121), (123) or (125) on D_n, if one applies. It is two or three times larger."""
        losses, penalty = self.losses, self.losses.penalty
        if losses.covering_number is not None:
            return None
        size, root = (
            losses.loss_bound,
            math.sqrt(2 * losses.n_parameters * losses.lipschitz_theta / losses.loss_bound),
        )
        if isinstance(penalty, PowerPenalty) and not penalty.slope:
            power = penalty.power
            prices = (
                losses.max_cost
                * (losses.lipschitz_x / power / size * (power - 1)) ** power
                / (2 * penalty.scale * (power - 1))
            )
            root += math.sqrt(power * (prices + 1))
        elif isinstance(penalty, PowerPenalty | ExponentialPenalty):
            slope = penalty.slope if isinstance(penalty, PowerPenalty) else penalty.scale * penalty.rate
            root = math.hypot(1, root + math.sqrt(losses.max_cost * losses.lipschitz_x / (2 * slope * size)))
        elif not isinstance(penalty, HardPenalty):
            return None
        return 24 * size * root / math.sqrt(self.n_samples)

    @property
    def constants(self) -> dict[str, float]:
        return {"D_n": self.complexity, "split": self.split}

    def _offset(self, n_samples: float) -> float:
        return 2 * self.complexity * math.sqrt(self.n_samples / n_samples)


@dataclass(frozen=True, eq=False, repr=False)
class RegularizedBound(_Concentration):
    """Theorems 4.3 and 4.9, at the largest admissible ν̃ and with tolerances split in three equal parts."""

    divergence: Divergence
    class_probabilities: Array
    min_probability: float
    given_price: float | None

    _theorems, _excess_tails = ("4.3", "4.9"), 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.divergence, KL | AlphaDivergence):
            raise InputError(f"The theorem covers dm.KL() and dm.AlphaDivergence, not {self.divergence}.")
        if isinstance(self.losses.penalty, HardPenalty):
            raise InputError(
                "The theorem needs a finite penalty, so a hard ball is not covered. Use a power or exponential one."
            )
        shares = as_vector("class_probabilities", self.class_probabilities)
        if len(shares) < 2 or shares.min() <= 0 or abs(shares.sum() - 1) > 1e-6:
            raise InputError("class_probabilities must be two or more positive numbers that sum to 1.")
        floor = 0.9 * shares.min() if self.min_probability is None else self.min_probability
        store(
            self,
            class_probabilities=shares,
            min_probability=as_number("min_probability", floor, 0, shares.min(), strict=True),
        )

    @cached_property
    def _constants(self) -> dict[str, float]:
        f, cost = self.divergence, self.losses.max_cost
        s0, edge = f.derivative(np.array([1, 1 / self.min_probability])).tolist()
        nu = -cost - edge
        c2, rise = (
            float(f.conjugate_derivative(np.array(-nu))),
            float(f.conjugate(np.array(-nu)) - f.conjugate(np.array(-1e30))),
        )
        return {"s0": s0, "nu_tilde": nu, "C1": rise + c2 * (cost - 2 * nu), "C2": c2}

    @cached_property
    def _plain_integral(self) -> float:
        return dudley(self.losses.log_covering, self.losses.loss_bound)

    def _large_prices(self, n_samples: float, price: float) -> float:
        """R_n of (88)."""
        losses, s0 = self.losses, self._constants["s0"]
        worst_case_ratios = self.divergence.conjugate_derivative(np.array(losses.loss_bound / price + s0)) - 1
        moving = price * losses.penalty.conjugate(np.array(losses.lipschitz_x / price))
        return float(
            2 * moving + 2 * losses.loss_bound * worst_case_ratios + 24 * self._plain_integral / math.sqrt(n_samples)
        )

    def _small_prices(self, n_samples: float, price: float) -> float:
        """R̃_n of (111), with the factor 2 that (107) lacks."""
        s0, nu, c1, c2 = self._constants.values()
        if not c1 < 1e200:
            return math.inf

        def log_covering(tolerances: Array) -> Array:
            third = tolerances / 3
            grids = np.log(np.ceil(price * c1 / (2 * third))) + np.log(np.ceil((-s0 - nu) * price * c2 / third))
            return grids + self.losses.log_covering(third / (2 * c2))

        return 24 * dudley(log_covering, self.losses.loss_bound * c2) / math.sqrt(n_samples)

    @cached_property
    def _best_price(self) -> Callable[[float], float]:
        """λ_n for each n. R_n falls with it and R̃_n rises, so the best is where they cross."""

        @cache
        def crossing(n_samples: float) -> float:
            low, high = -30.0, 120.0
            for _ in range(22):
                price = math.exp((low + high) / 2)
                crossed = self._large_prices(n_samples, price) <= self._small_prices(n_samples, price)
                low, high = (low, math.log(price)) if crossed else (math.log(price), high)
            return math.exp(high)

        return crossing

    def _price(self, n_samples: float) -> float:
        return (
            self._best_price(n_samples)
            if self.given_price is None
            else as_number("price", self.given_price, 0, strict=True)
        )

    @property
    def complexity(self) -> float:
        """max(R_n, R̃_n)."""
        return self._offset(self.n_samples)

    @property
    def constants(self) -> dict[str, float]:
        n, price = self.n_samples, self._price(self.n_samples)
        return self._constants | {
            "lambda_n": price,
            "R_n": self._large_prices(n, price),
            "R_tilde_n": self._small_prices(n, price),
        }

    def _offset(self, n_samples: float) -> float:
        price = self._price(n_samples)
        return max(self._large_prices(n_samples, price), self._small_prices(n_samples, price))

    def _one_sided_tail(self, epsilon: float, n_samples: float) -> float:
        rare_class = np.exp(-2 * n_samples * (self.class_probabilities - self.min_probability) ** 2).sum()
        plain = super()._one_sided_tail
        return plain(epsilon, n_samples) + plain(epsilon / self._constants["C2"], n_samples) + float(rare_class)


def transport_bound(
    n_samples: int,
    confidence: float,
    penalty: Penalty,
    max_cost: float,
    loss_bound: float,
    lipschitz_x: float,
    lipschitz_theta: float | None = None,
    n_parameters: int | None = None,
    *,
    covering_number: Callable[[float], float] | None = None,
    split: float | None = None,
    statement: str = "two_sided",
    optimization_error: float = 0.0,
    optimization_failure: float = 0.0,
) -> TransportBound:
    """Theorem 3.8, or with `statement="excess_risk"` Theorem 3.10, for a transport ball of any radius.

    Losses lie in [0, loss_bound], and no move costs more than `max_cost`. θ lies in a unit ball, so
    for a ball of radius R multiply `lipschitz_theta` by R. `.complexity` is D_n, at its best split.
    """
    losses = LossClass(penalty, max_cost, loss_bound, lipschitz_x, lipschitz_theta, n_parameters, covering_number)
    errors = optimization_error, optimization_failure
    return TransportBound(n_samples, confidence, losses, statement, *errors, split, assumptions=_ASSUMPTIONS)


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
    own = optimization_error, optimization_failure, divergence, class_probabilities, min_probability, price
    return RegularizedBound(n_samples, confidence, losses, statement, *own, assumptions=_ASSUMPTIONS)
