"""Robust quantile regression as scikit-learn estimators."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin, clone
from sklearn.metrics import d2_pinball_score

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.estimators.base import LinearEstimator
from dromodels.estimators.criteria import floor_of
from dromodels.estimators.fitting import as_seconds, read_units
from dromodels.estimators.forecast import as_quantiles, as_radii, curves_as_frame, fit_quantiles, forecasts
from dromodels.estimators.validation import new_data, scoring_data, training_data
from dromodels.inputs import Array
from dromodels.problems.quantile import FixedDesign, QuantileRegression
from dromodels.problems.regression_units import with_regression_units


class _Regressor(RegressorMixin, LinearEstimator):
    def _fit(self, build: Any, norm: float, perturb: str, x: Any, y: Any, sample_weight: Any, groups: Any) -> Self:
        """`build` makes the problem from the data, a quantile and a ball."""
        quantiles = as_quantiles(self.quantile)
        radii = as_radii(self.radius, len(quantiles))
        units, is_automatic = read_units(self.units, None in radii)
        ball = WassersteinBall(0, self.order, norm, units)
        data, labels = training_data(self, x, y, sample_weight, y_numeric=True)
        ball = with_regression_units(ball, data.x.columns, data.y_name, perturb=perturb)
        problem = build(
            data.x.values, data.y, quantile=quantiles[0], ambiguity=ball, weights=data.weights, labels=labels
        )
        floor = floor_of(problem, self.non_negative)
        settings = self._settings(data, groups, is_automatic)
        fits = fit_quantiles(problem, quantiles, radii, settings, floor, as_seconds(self.time_limit))
        self._keep(fits)
        # A single quantile gives attributes without the axis of quantiles.
        which = slice(None) if np.iterable(self.quantile) else 0
        self.quantiles_ = np.array(quantiles)
        self.coef_ = np.array([fit.solution.decision["coef"] for fit in fits])[which]
        self.intercept_ = np.array([fit.solution.decision["intercept"] for fit in fits])[which]
        self.radius_ = np.array([fit.radius for fit in fits])[which]
        self.solution_ = [fit.solution for fit in fits][which]
        self.floor_ = floor
        self.cv_results_ = curves_as_frame(fits)
        return self

    def _outer_index(self) -> pd.Index | None:
        return pd.Index(self.quantiles_, name="quantile") if self.coef_.ndim == 2 else None

    def predict(self, X: Any) -> Array:
        """One prediction a row; with several quantiles, one column each, in an order that does not cross."""
        x = new_data(self, X).values
        predictions = forecasts(x, np.atleast_2d(self.coef_), self.intercept_, self.quantiles_, self.floor_)
        return predictions if self.coef_.ndim == 2 else predictions[:, 0]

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
        "auto" chooses it by cross-validation.
    order, norm : floats from 1 to infinity
        The order of the Wasserstein distance, and the norm of a move.
    units : "auto", None, or one length for each feature and then one for y, in that order or by label
        "auto" is each column's standard deviation, shortened for features that explain much of y.
        None is "auto" if a radius is chosen, and otherwise the data's own units.
    cv : a number of folds, a splitter, (train, test) pairs, or None for 5 folds
    fit_intercept : bool
    perturb : "all", or "features" if y does not move
    non_negative : "auto" or bool
        Whether predictions stop at 0. "auto" means unless some y in the training data is negative.
    time_limit : seconds for all of `fit`, or None
    random_state : int, RandomState or None, for the folds and for `summary`
    n_jobs : int or None, for the folds and for `summary`

    Attributes
    ----------
    coef_, intercept_, radius_, solution_ : with several quantiles, one for each
    units_ : passing it and `radius_` back reproduces the fit
    floor_ : the least prediction, 0 or minus infinity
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
        non_negative: bool | str = "auto",
        time_limit: float | None = None,
        random_state: Any = 0,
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
        self.non_negative = non_negative
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows that share a label in `groups` stay together in the folds, and in the resamples of `summary`."""
        build = partial(QuantileRegression, fit_intercept=self.fit_intercept, perturb=self.perturb)
        return self._fit(build, self.norm, self.perturb, X, y, sample_weight, groups)

    def for_mapie(self) -> "QuantileRegressor":
        """An unfitted copy that MAPIE's conformalized quantile regressors accept. They set its quantile."""
        return QuantileRegressor(**clone(self).get_params(deep=False))


class QuantileRegressor(RobustQuantileRegressor):
    """The same estimator. MAPIE knows quantile regressors by the names of their classes, and this is one of them."""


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
        non_negative: bool | str = "auto",
        time_limit: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.quantile = quantile
        self.radius = radius
        self.order = order
        self.units = units
        self.cv = cv
        self.non_negative = non_negative
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        return self._fit(FixedDesign, 2, "response", X, y, sample_weight, groups)
