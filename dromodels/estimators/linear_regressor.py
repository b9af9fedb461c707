"""Robust least squares as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.estimators.base import LinearEstimator
from dromodels.estimators.criteria import SquaredError, floor_of
from dromodels.estimators.fitting import Fitter, as_radius, as_seconds, read_units
from dromodels.estimators.validation import new_data, scoring_data, training_data
from dromodels.inputs import Array, InputError
from dromodels.problems.least_squares import LeastSquares
from dromodels.problems.regression_units import with_regression_units


class RobustLinearRegressor(RegressorMixin, LinearEstimator):
    """Least squares that does best against a Wasserstein ball around the training data.

    At order 2 it is the square-root ridge under norm 2, and the square-root lasso under norm infinity.

    Parameters
    ----------
    radius : "auto" or a float
        "auto" chooses it by cross-validation.
    order : float from 2 to infinity
        The order of the Wasserstein distance. Below 2 the worst case is infinite.
    norm : float from 1 to infinity
        The norm of a move.
    units, cv, fit_intercept, perturb, non_negative, time_limit, random_state, n_jobs
        As for `RobustQuantileRegressor`.

    Attributes
    ----------
    coef_, intercept_, radius_
    solution_ : the certificate and the worst case
    units_ : passing it and `radius_` back reproduces the fit
    floor_ : the least prediction, 0 or minus infinity
    cv_results_ : a data frame of the cross-validation curve, or None
    """

    def __init__(
        self,
        radius: Any = "auto",
        order: float = 2,
        norm: float = 2,
        units: Any = None,
        cv: Any = 5,
        *,
        fit_intercept: bool = True,
        perturb: str = "all",
        non_negative: bool | str = "auto",
        time_limit: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.order = order
        self.norm = norm
        self.units = units
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.perturb = perturb
        self.non_negative = non_negative
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows that share a label in `groups` stay together in the folds, and in the resamples of `summary`."""
        radius = as_radius(self.radius)
        units, is_automatic = read_units(self.units, radius is None)
        ball = WassersteinBall(0, self.order, self.norm, units)
        if ball.order < 2 and radius != 0:
            raise InputError(
                f"order is {ball.order:g}, at which the worst case of a squared error is infinite. Use an order of at "
                "least 2, or fit the median with RobustQuantileRegressor, which takes any order."
            )
        data, labels = training_data(self, X, y, sample_weight, y_numeric=True)
        ball = with_regression_units(ball, data.x.columns, data.y_name, perturb=self.perturb)
        options: dict[str, Any] = {"fit_intercept": self.fit_intercept, "perturb": self.perturb}
        problem = LeastSquares(data.x.values, data.y, ambiguity=ball, weights=data.weights, labels=labels, **options)
        floor = floor_of(problem, self.non_negative)
        fitter = Fitter(problem, self._settings(data, groups, is_automatic))
        fit = fitter.fit(fitter.problem, radius, SquaredError(floor), as_seconds(self.time_limit))
        self._keep([fit])
        self.coef_ = np.array(fit.solution.decision["coef"])
        self.intercept_ = fit.solution.decision["intercept"]
        self.radius_ = fit.radius
        self.solution_ = fit.solution
        self.floor_ = floor
        self.cv_results_ = None if fit.curve is None else pd.DataFrame(fit.curve)
        return self

    def predict(self, X: Any) -> Array:
        return np.maximum(new_data(self, X).values @ self.coef_ + self.intercept_, self.floor_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the variance that the fit removes (R²)."""
        data = scoring_data(self, X, y, sample_weight)
        return float(super().score(data.x, data.y, data.weights))
