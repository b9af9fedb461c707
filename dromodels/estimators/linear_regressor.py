"""Robust least squares as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.estimators.radius_fit import RadiusFitter, as_radius
from dromodels.estimators.validation import new_data, scoring_data, training_data, warn_unless_certified
from dromodels.inputs import Array
from dromodels.problems.least_squares import LeastSquares
from dromodels.problems.regression_units import with_regression_units


class RobustLinearRegressor(RegressorMixin, BaseEstimator):
    """Least squares that does best against a Wasserstein ball around the training data.

    At order 2 it is the square-root ridge under norm 2, and the square-root lasso under norm infinity.

    Parameters
    ----------
    radius : "auto" or a float
        A number is in the data's own units, or in `units`. "auto" measures each column in its standard
        deviation and chooses the radius by cross-validation.
    order : float from 2 to infinity
        The order of the Wasserstein distance. Below 2 the worst case is infinite.
    norm : float from 1 to infinity
        The norm of a move.
    units : one length for each feature and then one for y, in that order or by label; or None
    cv : a number of folds, a splitter, or (train, test) pairs
    fit_intercept : bool
    perturb : "all", or "features" if y does not move
    random_state : int, which shuffles the folds
    n_jobs : int or None, for the folds

    Attributes
    ----------
    coef_, intercept_, radius_
    solution_ : the certificate and the worst case
    units_ : passing it and `radius_` back reproduces the fit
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
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.order = order
        self.norm = norm
        self.units = units
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.perturb = perturb
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        radius = as_radius(self.radius)
        ball = WassersteinBall(0, self.order, self.norm, self.units)
        data, labels = training_data(self, X, y, sample_weight, y_numeric=True)
        ball = with_regression_units(ball, data.x.columns, data.y_name, perturb=self.perturb)
        options: dict[str, Any] = {"fit_intercept": self.fit_intercept, "perturb": self.perturb}
        problem = LeastSquares(data.x.values, data.y, ambiguity=ball, weights=data.weights, labels=labels, **options)
        fitter = RadiusFitter.of(problem, radius is None, self.cv, self.random_state, self.n_jobs)
        fit = fitter.fit(problem, radius)
        warn_unless_certified(fit.solution)
        self.coef_ = np.array(fit.solution.decision["coef"])
        self.intercept_ = fit.solution.decision["intercept"]
        self.radius_ = fit.radius
        self.solution_ = fit.solution
        self.units_ = fitter.units.copy()
        self.cv_results_ = None if fit.curve is None else pd.DataFrame(fit.curve)
        return self

    def predict(self, X: Any) -> Array:
        return new_data(self, X).values @ self.coef_ + self.intercept_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the variance that the fit removes (R²)."""
        data = scoring_data(self, X, y, sample_weight)
        return float(super().score(data.x, data.y, data.weights))
