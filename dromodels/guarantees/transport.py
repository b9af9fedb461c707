"""The concentration inequalities for transport balls (Birrell and Shen, section 3)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from scipy.optimize import minimize_scalar

from dromodels.convex.penalties import ExponentialPenalty, HardPenalty, Penalty, PowerPenalty
from dromodels.guarantees.concentration import ASSUMPTIONS, Concentration
from dromodels.guarantees.covering import LossClass, dudley
from dromodels.inputs import Array, as_number

# Every split gives a valid bound, so the best is needed only roughly.
_SPLIT_ACCURACY = 1e-4
# At a split of 0 or 1, one of the two covering numbers is infinite.
_SPLIT_RANGE = (1e-4, 1 - 1e-6)


@dataclass(frozen=True, eq=False, repr=False)
class TransportBound(Concentration):
    """Theorems 3.8 and 3.10. `split` is γ: the share of each tolerance that covers θ, and not λ."""

    given_split: float | None

    _optimum_theorem = "3.8"
    _excess_risk_theorem = "3.10"
    _excess_risk_tails = 1

    def _integral(self, split: float) -> float:
        def log_covering(tolerances: Array) -> Array:
            of_parameters = self.losses.log_covering(split * tolerances)
            of_prices = self.losses.log_prices_needed((1 - split) * tolerances)
            return of_parameters + of_prices

        return dudley(log_covering, self.losses.loss_bound)

    @cached_property
    def split(self) -> float:
        if self.given_split is not None:
            return as_number("split", self.given_split, 0, 1, strict=True)
        if isinstance(self.losses.penalty, HardPenalty):
            return 1.0
        best = minimize_scalar(self._integral, bounds=_SPLIT_RANGE, options={"xatol": _SPLIT_ACCURACY})
        return float(best.x)

    @cached_property
    def complexity(self) -> float:
        """D_n of (37)."""
        return 12 * self._integral(self.split) / math.sqrt(self.n_samples)

    @property
    def closed_form(self) -> float | None:
        """The paper's bound (121), (123) or (125) on D_n, if one applies. It is two or three times larger."""
        if self.losses.covering_number is not None:
            return None
        factor = _closed_form_factor(self.losses)
        return None if factor is None else 24 * self.losses.loss_bound * factor / math.sqrt(self.n_samples)

    @property
    def constants(self) -> dict[str, float]:
        return {"D_n": self.complexity, "split": self.split}

    def _offset(self, n_samples: float) -> float:
        return 2 * self.complexity * math.sqrt(self.n_samples / n_samples)


def _closed_form_factor(losses: LossClass) -> float | None:
    """What multiplies 24 β / √n in (121), (123) or (125): a term for the parameters, and one for the prices."""
    penalty = losses.penalty
    of_parameters = math.sqrt(2 * losses.n_parameters * losses.lipschitz_theta / losses.loss_bound)
    if isinstance(penalty, HardPenalty):
        return of_parameters
    if isinstance(penalty, PowerPenalty) and not penalty.slope:
        power = penalty.power
        base = losses.lipschitz_x / power / losses.loss_bound * (power - 1)
        prices = losses.max_cost * base**power / (2 * penalty.scale * (power - 1))
        return of_parameters + math.sqrt(power * (prices + 1))
    if isinstance(penalty, PowerPenalty | ExponentialPenalty):
        slope_at_zero = penalty.slope if isinstance(penalty, PowerPenalty) else penalty.scale * penalty.rate
        of_prices = math.sqrt(losses.max_cost * losses.lipschitz_x / (2 * slope_at_zero * losses.loss_bound))
        return math.hypot(1, of_parameters + of_prices)
    return None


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
    return TransportBound(
        n_samples,
        confidence,
        losses,
        statement,
        optimization_error,
        optimization_failure,
        given_split=split,
        assumptions=ASSUMPTIONS,
    )
