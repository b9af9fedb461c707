"""How fitted quantiles, and the plain ones at radius 0, do on rows that they have not seen."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.estimators.fitting import Fit, Fitter
from dromodels.estimators.forecast import forecasts
from dromodels.estimators.paths import Sampling, paths
from dromodels.inputs import Array
from dromodels.problems.sides import sides_of_fits
from dromodels.results.paired import Pair
from dromodels.workflow.splits import folds

# Not the seed of the folds that choose the radius, whose luck would flatter it.
_SEED = 1


class Scores(NamedTuple):
    """By quantile: the mean check loss, and the share of the rows at or below their forecast.

    `band` is the share from the lowest quantile to the highest. It is NaN for a single quantile.
    """

    loss: Array
    coverage: Array
    band: float


class HeldOutScores(NamedTuple):
    """`errors` are the standard errors of the differences in loss, and `total_error` that of their sum."""

    scores: Pair[Scores]
    errors: Array
    total_error: float
    n_rows: int


def cross_validated(fits: Sequence[Fit], floor: float, n_folds: int, seconds: float = math.inf) -> HeldOutScores | None:
    """Each row is forecast by fits to the other folds, at the same radii, and with units from those folds alone.

    None if those fits take more than the `seconds`.
    """
    deadline = Deadline.after(seconds)
    problem = fits[0].problem
    settings = fits[0].settings
    splits = folds(problem, n_folds, time_ordered=False, generator=np.random.default_rng(_SEED))
    fitter = Fitter(problem, settings)
    samplings = [fitter.sampling(split.train) for split in splits]
    by_quantile = np.array([_refits(fit, samplings, deadline) for fit in fits])
    if deadline.passed and np.isnan(by_quantile).any():
        return None
    quantiles = np.array([fit.problem.quantile for fit in fits])

    def predicted(thetas: Array) -> Array:
        by_fold = zip(splits, thetas.swapaxes(0, 1), strict=True)
        return np.vstack([predictions_of(each, problem.x[split.test], quantiles, floor) for split, each in by_fold])

    rows = np.concatenate([split.test for split in splits])
    predictions = Pair(predicted(by_quantile[:, :, 0]), predicted(by_quantile[:, :, -1]))
    return scored(problem.y[rows], problem.ambiguity_set.weights[rows], predictions, quantiles)


def _refits(fit: Fit, samplings: Sequence[Sampling], deadline: Deadline) -> Array:
    """For each sampling, the coefficients at the fit's radius and at 0."""
    radii = np.array([fit.radius, 0.0] if fit.radius else [0.0])
    return paths(fit.problem, samplings, radii, fit.settings.n_jobs, deadline.remaining).thetas[:, [0, -1]]


def predictions_of(thetas: Array, x: Array, quantiles: Array, floor: float) -> Array:
    """Each row of `thetas` has a quantile's coefficients, and then its intercept."""
    return forecasts(x, thetas[:, :-1], thetas[:, -1], quantiles, floor)


def scored(y: Array, weights: Array, predictions: Pair[Array], quantiles: Array) -> HeldOutScores:
    """`predictions` have a column for each quantile."""
    shares = weights / weights.sum()
    losses = [_check_losses(y, side, quantiles) for side in predictions]
    differences = losses[0] - losses[1]
    return HeldOutScores(
        scores=Pair(*(_scores(y, shares, *side, quantiles) for side in zip(predictions, losses, strict=True))),
        errors=np.array([_standard_error(column, shares) for column in differences.T]),
        total_error=_standard_error(differences.sum(axis=1), shares),
        n_rows=len(y),
    )


def _standard_error(values: Array, shares: Array) -> float:
    """That of their weighted mean."""
    n_rows = np.count_nonzero(shares)
    return math.sqrt(shares**2 @ (values - shares @ values) ** 2 * n_rows / max(n_rows - 1, 1))


def _check_losses(y: Array, predictions: Array, quantiles: Array) -> Array:
    """A row on the fit has no loss, so that two exact fits are not told apart by their rounding."""
    residuals = np.where(sides_of_fits(y, predictions) == 0, 0, y[:, None] - predictions)
    return np.maximum(quantiles * residuals, (quantiles - 1) * residuals)


def _scores(y: Array, shares: Array, predictions: Array, losses: Array, quantiles: Array) -> Scores:
    sides = sides_of_fits(y, predictions)
    is_within = (sides[:, quantiles.argmin()] >= 0) & (sides[:, quantiles.argmax()] <= 0)
    coverage = np.where(np.isnan(predictions).any(axis=0), math.nan, shares @ (sides <= 0))
    band = float(shares @ is_within) if len(quantiles) > 1 and not np.isnan(coverage).any() else math.nan
    return Scores(shares @ losses, coverage, band)
