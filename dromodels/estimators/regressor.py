"""Robust quantile regression as scikit-learn estimators."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import d2_pinball_score

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.estimators.forecast import curves_as_frame, fit_quantiles, uncrossed
from dromodels.estimators.validation import new_data, scoring_data, training_data, warn_unless_certified
from dromodels.inputs import Array
from dromodels.problems.quantile import FixedDesign, QuantileRegression
from dromodels.problems.regression_units import with_regression_units


class _Regressor(RegressorMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, problem: Any, ball: WassersteinBall, perturb: str, x: Any, y: Any, sample_weight: Any) -> Self:
        data, labels = training_data(self, x, y, sample_weight, y_numeric=True)
        ball = with_regression_units(ball, data.x.columns, data.y_name, perturb=perturb)
        build = partial(problem, data.x.values, data.y, weights=data.weights, labels=labels)
        fits = fit_quantiles(build, self.quantile, self.radius, ball, self.cv, self.random_state, self.n_jobs)
        for fit in fits:
            warn_unless_certified(fit.solution)
        # A single quantile gives attributes without the axis of quantiles.
        which = slice(None) if np.iterable(self.quantile) else 0
        self.quantiles_ = np.array([fit.quantile for fit in fits])
        self.coef_ = np.array([fit.solution.decision["coef"] for fit in fits])[which]
        self.intercept_ = np.array([fit.solution.decision["intercept"] for fit in fits])[which]
        self.radius_ = np.array([fit.radius for fit in fits])[which]
        self.solution_ = [fit.solution for fit in fits][which]
        self.units_ = fits[0].units
        self.cv_results_ = curves_as_frame(fits)
        return self

    def predict(self, X: Any) -> Array:
        """One prediction a row; with several quantiles, one column each, in an order that does not cross."""
        predictions = new_data(self, X).values @ self.coef_.T + self.intercept_
        return predictions if predictions.ndim == 1 else uncrossed(predictions, self.quantiles_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the best constant's pinball loss that the fit removes (D²), averaged over quantiles."""
        data = scoring_data(self, X, y, sample_weight)
        columns = self.predict(data.x).reshape(-1, len(self.quantiles_)).T
        scores = [
            d2_pinball_score(data.y, column, sample_weight=data.weights, alpha=level)
            for column, level in zip(columns, self.quantiles_, strict=True)
        ]
        return float(np.mean(scores))


class RobustQuantileRegressor(_Regressor):
    """Linear quantile regression that does best against a Wasserstein ball around the training data.

    Parameters
    ----------
    quantile : float or list of floats, strictly between 0 and 1
    radius : "auto", a float, or one float for each quantile
        A number is in the data's own units, or in `units`. "auto" measures each column in its standard
        deviation and chooses the radius by cross-validation.
    order, norm : floats from 1 to infinity
        The order of the Wasserstein distance, and the norm of a move.
    units : one length for each feature and then one for y, in that order or by label; or None
    cv : a number of folds, a splitter, or (train, test) pairs
    fit_intercept : bool
    perturb : "all", or "features" if y does not move
    random_state : int, which shuffles the folds
    n_jobs : int or None, for the folds

    Attributes
    ----------
    coef_, intercept_, radius_, solution_ : with several quantiles, one for each
    units_ : passing it and `radius_` back reproduces the fit
    cv_results_ : a data frame of the cross-validation curve, or None
    """

    def __init__(
        self,
        quantile: Any = 0.5,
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
        self.quantile = quantile
        self.radius = radius
        self.order = order
        self.norm = norm
        self.units = units
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.perturb = perturb
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        problem = partial(QuantileRegression, fit_intercept=self.fit_intercept, perturb=self.perturb)
        ball = WassersteinBall(0, self.order, self.norm, self.units)
        return self._fit(problem, ball, self.perturb, X, y, sample_weight)


class FixedDesignRegressor(_Regressor):
    """Least squares for the coefficients, and the robust quantile of its residuals for the intercept.

    Parameters and attributes are those of `RobustQuantileRegressor`. Only y moves, so only its unit counts.
    """

    def __init__(
        self,
        quantile: Any = 0.5,
        radius: Any = "auto",
        order: float = 2,
        units: Any = None,
        cv: Any = 5,
        *,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.quantile = quantile
        self.radius = radius
        self.order = order
        self.units = units
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        ball = WassersteinBall(0, self.order, units=self.units)
        return self._fit(FixedDesign, ball, "response", X, y, sample_weight)
