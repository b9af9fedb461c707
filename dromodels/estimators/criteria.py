"""How each kind of estimator judges a fit on held-out rows."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.inputs import Array, InputError
from dromodels.sparsity import last_column

# Classes whose scores are this close share a row, so that a solver's rounding does not decide it.
_TIED_SCORES = 1e-3


class Criterion(ABC):
    # The radii to try first, as multiples of the typical one. They fall, so each fit starts from the one before.
    multiples = 10 ** (np.arange(4, -6, -1) / 3)
    # Whether to try radius 0, and smaller radii for as long as they help.
    reaches_zero = True

    @property
    def sharpness(self) -> float:
        """How much one row tells about the mean loss: the likelihood of n rows is score^(−n · sharpness).

        One half is exact for squared errors that are normal.
        """
        return 0.5

    @abstractmethod
    def losses(self, problem: Any, rows: Array, predictions: Array) -> Array:
        """The last axis of `predictions` is that of the `rows`, and the first that of the radii."""


@dataclass(frozen=True)
class CheckLoss(Criterion):
    quantile: float
    floor: float

    @property
    def sharpness(self) -> float:
        """Few rows lie beyond a far quantile, so its score is noisier."""
        return math.sqrt(self.quantile * (1 - self.quantile))

    def losses(self, problem: Any, rows: Array, predictions: Array) -> Array:
        residuals = _residuals(problem, rows, predictions, self.floor)
        return np.maximum(self.quantile * residuals, (self.quantile - 1) * residuals)


@dataclass(frozen=True)
class SquaredError(Criterion):
    floor: float

    def losses(self, problem: Any, rows: Array, predictions: Array) -> Array:
        return _residuals(problem, rows, predictions, self.floor) ** 2


def _residuals(problem: Any, rows: Array, predictions: Array, floor: float) -> Array:
    # Unlike the problem's own y, that of its ambiguity set has any wild values pulled in.
    return last_column(problem.ambiguity_set.samples)[rows] - np.maximum(predictions, floor)


class Misclassification(Criterion):
    """The mean of the error rate and of Brier's score, the squared error of the probabilities, each from 0 to 1.

    Both are bounded, so no wrong label can choose the radius. The first alone is coarse. The second alone prefers a
    radius that makes every coefficient 0 if labels are noisy.
    """

    # Chosen on the tables of `benchmarks.forecasts`.
    sharpness = 0.25
    multiples = 10 ** (np.arange(2, -5, -1) / 2)
    # Separable classes have no fit at radius 0, and ever larger ones on the way there.
    reaches_zero = False

    def losses(self, problem: Any, rows: Array, predictions: Array) -> Array:
        from scipy.special import softmax

        if predictions.ndim == 2:
            # With two classes, the first scores 0.
            predictions = np.stack([np.zeros_like(predictions), predictions], axis=1)
        memberships = problem.memberships()[:, rows]
        brier = ((softmax(predictions, axis=1) - memberships) ** 2).sum(axis=1) / 2
        errors = (softmax(predictions / _TIED_SCORES, axis=1) * ~memberships).sum(axis=1)
        return (brier + errors) / 2


def floor_of(problem: Any, non_negative: Any) -> float:
    """The least that a regression may predict: 0 or −∞. "auto" is 0 unless some y is negative."""
    if isinstance(non_negative, str) and non_negative == "auto":
        non_negative = problem.y[problem.ambiguity_set.rows].min() >= 0
    if not isinstance(non_negative, bool | np.bool_):
        raise InputError(f"non_negative must be True, False or 'auto', but it is {non_negative!r}.")
    return 0.0 if non_negative else -math.inf
