"""Standard errors and intervals of a fit's coefficients, from refits to resampled rows. It needs no scikit-learn."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dromodels.estimators.fitting import Fit, Fitter, as_generator
from dromodels.estimators.paths import Sampling, paths, theta_of
from dromodels.inputs import Array, InputError, as_count, as_number
from dromodels.problems.uniqueness import tied_columns
from dromodels.workflow.parallel import run_all

# A standard error from this many resamples is good to about 3%.
DEFAULT_RESAMPLES = 500
# Each job has a seed of its own, so the result does not depend on the number of workers.
_RESAMPLES_A_JOB = 50
# A resample can lack every row that determines a coefficient. The rows that it leaves out then keep this much weight.
_TIE_BREAKING_WEIGHT = 1e-6


class Summary(NamedTuple):
    """Each array has the coefficients and then the intercept along its last axis."""

    coef: Array
    std_error: Array
    lower: Array
    upper: Array


def summarise(
    fit: Fit, confidence: float = 0.95, n_resamples: int = DEFAULT_RESAMPLES, contrasts: Array | None = None
) -> Summary:
    """The intervals are Student's, as in quantreg. The rows of `contrasts` are combinations to report instead.

    A coefficient that rests on one row, or on one group, has no error that resampling could show. It gets NaN.
    """
    from scipy.special import stdtrit

    confidence = as_number("confidence", confidence, 0, 1, strict=True)
    theta = theta_of(fit.solution.decision)
    draws = _draws(fit, as_count("n_resamples", n_resamples, 2))
    is_lone = np.append(_lone_features(fit), False)
    if contrasts is not None:
        theta = theta @ contrasts.T
        draws = draws @ contrasts.T
        is_lone = np.abs(contrasts) @ is_lone > 0
    errors = np.where(is_lone, np.nan, np.nanstd(draws, axis=0, ddof=1))
    margins = stdtrit(_degrees_of_freedom(fit), (1 + confidence) / 2) * errors
    return Summary(theta, errors, theta - margins, theta + margins)


def _clusters(fit: Fit) -> Array:
    """For each row that has weight, the number of its group, or else a number of its own."""
    rows = fit.problem.ambiguity_set.rows
    groups = fit.settings.groups
    return np.arange(len(rows)) if groups is None else np.unique(groups[rows], return_inverse=True)[1]


def _lone_features(fit: Fit) -> Array:
    """Which features are 0 in all clusters but one, and not shrunk. Every refit then follows that cluster's noise."""
    ambiguity_set = fit.problem.ambiguity_set
    n_features = len(fit.problem.dims)
    clusters = _clusters(fit)
    membership = sparse.csr_array(
        (np.ones(len(clusters)), (clusters, ambiguity_set.rows)),
        shape=(clusters.max() + 1, ambiguity_set.samples.shape[0]),
    )
    is_present = membership @ abs(ambiguity_set.samples[:, :n_features]) > 0
    return (is_present.sum(axis=0) == 1) & (ambiguity_set.units[:n_features] == 0)


def _degrees_of_freedom(fit: Fit) -> int:
    """One less than the clusters. No parameters are taken off, since a resample's errors grow with their number."""
    return int(_clusters(fit).max())


def _draws(fit: Fit, n_resamples: int) -> Array:
    """The radius stays as it is. Automatic units are found anew for each resample."""
    if not _degrees_of_freedom(fit):
        raise InputError("Standard errors need at least 2 rows, and with groups at least 2 groups. Fit to more data.")
    settings = fit.settings
    counts = np.diff([*range(0, n_resamples, _RESAMPLES_A_JOB), n_resamples])
    seeds = as_generator(settings.random_state).integers(2**63, size=len(counts))
    refit = partial(_refits, Fitter(fit.problem, settings), _clusters(fit))
    return np.concatenate(list(run_all(refit, list(zip(seeds, counts, strict=True)), settings.n_jobs, "resamples")))


def _refits(fitter: Fitter, clusters: Array, job: tuple[int, int]) -> Array:
    seed, count = job
    generator = np.random.default_rng(seed)
    samplings = [_resample(fitter, clusters, generator) for _ in range(count)]
    problem = fitter.problem
    return paths(problem, samplings, np.array([problem.ambiguity.radius]), n_jobs=1).thetas[:, 0]


def _resample(fitter: Fitter, clusters: Array, generator: np.random.Generator) -> Sampling:
    problem = fitter.problem
    n_clusters = clusters.max() + 1
    repeats = np.bincount(generator.integers(n_clusters, size=n_clusters), minlength=n_clusters)
    rows = np.repeat(problem.ambiguity_set.rows, repeats[clusters])
    sampling = fitter.sampling(rows)
    if _determines_fit(problem, np.unique(rows)):
        return sampling
    return sampling._replace(weights=sampling.weights + _TIE_BREAKING_WEIGHT * problem.ambiguity_set.weights)


def _determines_fit(problem: Any, rows: Array) -> bool:
    """Whether the rows hold every class, and determine each coefficient that the ball does not shrink."""
    strata = problem.strata
    ambiguity_set = problem.ambiguity_set
    if strata is not None and len(set(strata[rows])) < len(set(strata[ambiguity_set.rows])):
        return False
    is_free = ambiguity_set.units[: len(problem.dims)] == 0
    return not tied_columns(ambiguity_set.samples, rows, is_free, problem.dims, problem.fit_intercept)
