"""The guarantees of Zhang, Mao and Wang for quantile regression."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dromodels.convex.two_piece import TwoPiece
from dromodels.guarantees.bound import Bound
from dromodels.inputs import as_count, as_number, as_vector, store


@dataclass(frozen=True, eq=False, repr=False)
class QuantileBound(Bound):
    """Theorem 3, or with a `leverage` Theorem 4. The deviation is the radius, times `factor`."""

    n_features: int
    quantile: float
    moment_bound: float
    moment_order: float
    leverage: float | None = None
    factor: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        store(
            self,
            n_features=as_count("n_features", self.n_features, 0),
            quantile=as_number("quantile", self.quantile, 0, 1, strict=True),
            moment_bound=as_number("moment_bound", self.moment_bound, 0, strict=True),
            moment_order=as_number("moment_order", self.moment_order, 2, strict=True),
        )

    @property
    def claim(self) -> str:
        if self.factor is not None:
            return "Proposition 4: the regularized fit's true loss, less its in-sample objective,"
        return f"Theorem {3 if self.leverage is None else 4}: the radius at which the worst case bounds the true loss"

    @property
    def trivial(self) -> float:
        """The size of the data: moving every sample that far leaves nothing of them."""
        return (self.factor or 1) * self.moment_bound ** (1 / self.moment_order)

    def at(self, n_samples: int) -> Self:
        bound = super().at(n_samples)
        return bound if self.leverage is None else replace(bound, leverage=self._leverage_at(bound.n_samples))

    def _leverage_at(self, n_samples: float) -> float:
        """More samples from the same design shrink the leverage in proportion."""
        assert self.leverage is not None
        return self.leverage * self.n_samples / n_samples

    @property
    def _odds(self) -> float:
        return max(self.quantile, 1 - self.quantile) / min(self.quantile, 1 - self.quantile)

    def _radius(self, n_samples: float, failure: float) -> float:
        """The radius of Theorem 3."""
        dimension = self.n_features + 2
        order = self.moment_order
        complexity = 360 * math.sqrt(dimension)
        concentration = 2 * math.sqrt(2 * math.log(3 / failure))
        tail_size = math.sqrt(3 * self.moment_bound / failure) * 32 / (order - 2)
        tail = tail_size * math.sqrt(math.log(24 / failure) + 2 * dimension)
        rate = math.log(2 * n_samples + 1) ** (1 / order) / math.sqrt(n_samples)
        return self._odds * (complexity + concentration + tail) * rate

    def _parts(self, n_samples: float, failure: float) -> tuple[float, float, float]:
        """ε₁, ε₂ and ε₃ of Theorem 4."""
        noise = self.moment_bound ** (1 / self.moment_order)
        sampling = self._radius(n_samples, failure / 3)
        fitting = 3 * noise * math.sqrt(self.n_features / n_samples) / failure
        predicting = noise * math.sqrt(3 * self._leverage_at(n_samples) / failure)
        return sampling, fitting, predicting

    @property
    def constants(self) -> dict[str, float]:
        if self.leverage is None:
            return {}
        sampling, fitting, predicting = self._parts(self.n_samples, 1 - self.confidence)
        return {"eps1": sampling, "eps2": fitting, "eps3": predicting}

    def _deviation(self, n_samples: float, failure: float) -> float:
        if self.leverage is None:
            return (self.factor or 1) * self._radius(n_samples, failure)
        sampling, fitting, predicting = self._parts(n_samples, failure)
        return sampling + self._odds * (fitting + predicting)


def quantile_bound(
    n_samples: int,
    n_features: int,
    quantile: float,
    moment_bound: float,
    moment_order: float,
    confidence: float,
) -> QuantileBound:
    """Theorem 3, whose deviation is the radius. `moment_bound` is at least E ‖(x, y)‖^moment_order."""
    assumptions = (
        "the samples are independent, identically distributed and unweighted",
        "the moment is the population's",
    )
    return QuantileBound(
        n_samples, confidence, n_features, quantile, moment_bound, moment_order, assumptions=assumptions
    )


def quantile_radius(
    n_samples: int,
    n_features: int,
    quantile: float,
    moment_bound: float,
    moment_order: float,
    confidence: float,
) -> float:
    """The radius of Theorem 3. It is far too large to fit with; use cross-validation for that."""
    return quantile_bound(n_samples, n_features, quantile, moment_bound, moment_order, confidence).deviation


def fixed_design_bound(
    n_samples: int,
    rank: int,
    quantile: float,
    moment_bound: float,
    moment_order: float,
    confidence: float,
    leverage: float,
) -> QuantileBound:
    """Theorem 4, for a prediction at c with leverage cᵀ(XᵀX)⁻¹c. `rank` counts the column of ones.

    `moment_bound` is at least E |noise|^moment_order.
    """
    assumptions = (
        "the model is linear, with independent and identically distributed noise",
        "the noise has mean 0, or the design has a column of ones",
    )
    leverage = as_number("leverage", leverage, 0)
    return QuantileBound(
        n_samples, confidence, rank, quantile, moment_bound, moment_order, leverage, assumptions=assumptions
    )


def fixed_design_radius(
    n_samples: int,
    rank: int,
    quantile: float,
    moment_bound: float,
    moment_order: float,
    confidence: float,
    leverage: float,
) -> float:
    """The radius of Theorem 4."""
    return fixed_design_bound(n_samples, rank, quantile, moment_bound, moment_order, confidence, leverage).deviation


def regularized_quantile_bound(
    n_samples: int,
    n_features: int,
    quantile: float,
    moment_bound: float,
    moment_order: float,
    confidence: float,
    coef_norm: float,
    order: float = 2,
) -> QuantileBound:
    """Proposition 4, for the fit with penalty c times Theorem 3's radius. `coef_norm` is ‖(β, −1)‖_*.

    The slack is the printed one times max(1, |κ| / c), which is what the paper's argument gives.
    """
    bound = quantile_bound(n_samples, n_features, quantile, moment_bound, moment_order, confidence)
    theorem = TwoPiece(quantile - 1, quantile, 1 - quantile, as_number("order", order, 1, infinite=True))
    slope = theorem.steepest * as_number("coef_norm", coef_norm, 0, strict=True)
    return replace(bound, factor=slope * max(theorem.constant, abs(theorem.shift)))


def robust_advantage(residuals: Any, quantile: float, shift: float) -> float:
    """The regularized fit's out-of-sample loss less the robust fit's: ∫ (α − F(t)) dt from 0 to `shift`.

    `residuals` are the regularized fit's on new data, or their distribution function F.
    """
    quantile = as_number("quantile", quantile, 0, 1, strict=True)
    shift = as_number("shift", shift)
    if callable(residuals):
        from scipy.integrate import quad

        return quantile * shift - quad(residuals, 0, shift)[0]
    values = as_vector("residuals", residuals)
    return quantile * shift - float(np.mean(np.maximum(shift - values, 0) - np.maximum(-values, 0)))
