"""What the scikit-learn estimators have in common."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dromodels.estimators.bootstrap import DEFAULT_RESAMPLES, Summary, summarise
from dromodels.estimators.fitting import Fit, Settings
from dromodels.estimators.validation import Data, as_groups, warn_unless_certified
from dromodels.inputs import Array


class LinearEstimator(BaseEstimator):
    cv: Any
    random_state: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _settings(self, data: Data, groups: Any, automatic_units: bool) -> Settings:
        return Settings(automatic_units, self.cv, as_groups(groups, data.x), self.random_state, self.n_jobs)

    def _keep(self, fits: list[Fit]) -> None:
        for fit in fits:
            warn_unless_certified(fit)
        self._fits = fits
        self.units_ = fits[0].units

    def _outer_index(self) -> pd.Index | None:
        """What the rows of `coef_` stand for, if there are several."""
        return None

    def summary(self, confidence: float = 0.95, n_resamples: int = DEFAULT_RESAMPLES) -> pd.DataFrame:
        """A data frame with a row for each feature and the intercept: coef, std_error, lower and upper.

        The errors are those of the bootstrap over the training rows, or over whole groups if `fit` was given any.
        It uses `random_state` and `n_jobs`. With several quantiles or classes, they are the index's first level.

        At a positive radius an interval is for the robust coefficient at that radius, which is shrunk towards 0.
        It shows how much the fit depends on the sample, and is no test of whether a feature has an effect.
        At radius 0, a feature that is 0 in all rows but one, or in all groups but one, has NaN for its error.
        """
        check_is_fitted(self)
        problem = self._fits[0].problem
        index = pd.Index([*problem.dims, "intercept"], name="feature")
        is_shown = np.append(np.ones(len(problem.dims), bool), problem.fit_intercept)
        settings = replace(self._fits[0].settings, random_state=self.random_state, n_jobs=self.n_jobs)
        summaries = [summarise(replace(fit, settings=settings), confidence, n_resamples) for fit in self._fits]
        # The axes are the fits, the fields of a summary, any classes, and the features.
        numbers: Array = np.array(summaries)[..., is_shown]
        outer = self._outer_index()
        index = index[is_shown] if outer is None else pd.MultiIndex.from_product([outer, index[is_shown]])
        return pd.DataFrame({name: numbers[:, place].ravel() for place, name in enumerate(Summary._fields)}, index)
