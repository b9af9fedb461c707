"""The automatic units, in which an estimator measures the moves of its samples.

They start from each column's standard deviation, so a fit follows any change of the data's units. In a regression, a
feature that explains much of y then gets a shorter unit, and one that explains little a longer one. The first moves
less, so its coefficient shrinks less, as in the adaptive lasso (Zou, 2006). A few rows say little about a far quantile,
and this lets it borrow from what they say about the mean.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.estimators.moments import Moments, moments_of
from dromodels.inputs import Array
from dromodels.problems.scales import clipped, standard_deviations
from dromodels.sparsity import Matrix, dense, is_sparse, with_columns_scaled

# The next four were chosen on the tables of `benchmarks.forecasts`, whose losses hardly change near them.
# A unit is its feature's importance to minus this power, at most. At 0.5 the 2-norm acts as the lasso's 1-norm does.
_MOST_ADAPTATION = 0.75
# The pilot cannot rank the features that matter if it has only this many rows for each.
_TOO_FEW_ROWS = 3
# The pilot's penalty is a share of the universal one, √(2 log d / n): this times √(d / n), up to a limit.
_PILOT_PENALTY = 0.25
_MOST_PILOT_PENALTY = 0.5
# The pilot only ranks the features, so its iteration need not converge.
_PILOT_ROUNDS = 8
# The least noise that the pilot assumes, in standard deviations of y. Without it an exact fit has infinite units.
_LEAST_NOISE = 1e-3


def spreads(problem: Any) -> Array:
    """Each column's standard deviation without its wild values."""
    ambiguity_set = problem.ambiguity_set
    found = standard_deviations(ambiguity_set.samples, ambiguity_set.weights)
    if problem.fit_intercept:
        # A constant feature tells nothing. If it can move, its coefficient is 0 and not arbitrary.
        features = slice(len(problem.dims))
        constants = np.abs(dense(ambiguity_set.samples[ambiguity_set.rows[:1]])[0, features])
        found[features] = np.where(found[features] > 0, found[features], np.where(constants > 0, constants, 1.0))
    return found


@dataclass(frozen=True, eq=False)
class AutomaticUnits:
    """`standardised` holds the clipped features and y in their `deviations`. It is None if the units do not adapt."""

    deviations: Array
    standardised: Matrix | None = None

    @classmethod
    def of(cls, problem: Any) -> "AutomaticUnits":
        deviations = spreads(problem)
        ambiguity_set = problem.ambiguity_set
        fits_features = ambiguity_set.n_responses and problem.fixed_vector is None and len(problem.dims) > 1
        if not (fits_features and deviations[-1] > 0):
            return cls(deviations)
        samples = clipped(ambiguity_set.samples, ambiguity_set.weights)
        if not is_sparse(samples):
            samples -= samples[ambiguity_set.rows[0]].copy()
        return cls(deviations, with_columns_scaled(samples, 1 / np.where(deviations > 0, deviations, 1.0)))

    def on(self, weights: Array, n_rows: float) -> Array:
        """The units for the rows with these weights. Rows of weight 0 have no say in which features matter."""
        if self.standardised is None:
            return self.deviations
        importances = _importances(moments_of(self.standardised, weights / weights.sum()), n_rows)
        factors = importances ** -_adaptation(importances, n_rows)
        # A move of length 1 can then change the pilot's prediction about as much as it can in standard deviations.
        factors *= np.linalg.norm(importances) / np.linalg.norm(factors * importances)
        return self.deviations * np.append(factors, 1.0)


def _adaptation(importances: Array, n_rows: float) -> float:
    """The power, which falls to 0 as the features that matter become too many. Equal importances count one each."""
    n_important = (importances**2).sum() ** 2 / (importances**4).sum()
    return float(np.clip(1 - _TOO_FEW_ROWS * n_important / n_rows, 0, _MOST_ADAPTATION))


def _importances(moments: Moments, n_rows: float) -> Array:
    """The size of each coefficient of a square-root lasso, but at least about its standard error.

    That fit needs no estimate of the noise, and takes more features than rows. Each round is a ridge fit whose
    penalties are the lasso's at the round before.
    """
    n_features = moments.n_features
    share = min(_PILOT_PENALTY * np.sqrt(n_features / n_rows), _MOST_PILOT_PENALTY)
    penalty = share * np.sqrt(2 * np.log(n_features + 1) / n_rows)
    noise = 1.0
    importances = np.full(n_features, 1 / np.sqrt(n_features))
    for _ in range(_PILOT_ROUNDS):
        coef = moments.ridge(penalty * noise / importances)
        noise = np.sqrt(max(moments.mean_square(coef), _LEAST_NOISE**2))
        importances = np.sqrt(coef**2 + noise**2 / (2 * n_rows))
    return importances
