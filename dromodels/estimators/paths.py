"""Many fits of one linear model: each sampling of its rows along a path of radii. Folds and resamples share this."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.estimators.logistic_path import has_logistic_path, logistic_path
from dromodels.inputs import Array
from dromodels.interfaces import Request
from dromodels.results.solution import Status
from dromodels.routes.listing import ROUTES
from dromodels.routes.structured import STRUCTURED
from dromodels.threads import one_thread
from dromodels.workflow.parallel import count_workers, run_all, with_progress
from dromodels.workflow.ready_subject import ReadySubject, batches_for

# These fits are only scored or averaged, so a rough certificate will do.
_GAP = 1e-4
# A batch has no certificate, so its own gap must fall further. The radius then has the digits of certified fits.
_BATCH_GAP = 1e-7


class Sampling(NamedTuple):
    """Other weights for the rows, and other units for the moves. None keeps the ball's."""

    weights: Array
    units: Array | None = None


class Paths(NamedTuple):
    """Each fit's coefficients with its intercept last, and its worst case, by sampling and then by radius.

    Both are NaN for a fit that was not finished.
    """

    thetas: Array
    values: Array


def theta_of(decision: Mapping[str, Any]) -> Array:
    """The coefficients and then the intercept. Several classes have a row each."""
    intercept = np.asarray(decision["intercept"])
    return np.concatenate([np.asarray(decision["coef"]), intercept[..., None]], axis=-1)


def paths(
    problem: Any, samplings: Sequence[Sampling], radii: Array, n_jobs: int | None, seconds: float = math.inf
) -> Paths:
    """Each worker takes its share of the samplings. Within the `seconds`, it takes the radii in their order."""
    numbers = np.array_split(np.arange(len(samplings)), min(count_workers(n_jobs), len(samplings)))
    shares = [[samplings[number] for number in share] for share in numbers]
    thetas, values = zip(*run_all(partial(_paths, problem, radii, seconds), shares, n_jobs, "folds"), strict=True)
    return Paths(np.concatenate(thetas), np.concatenate(values))


def _paths(problem: Any, radii: Array, seconds: float, samplings: Sequence[Sampling]) -> Paths:
    """Batches first. Whatever they leave is solved fit by fit, with an equal share of the time for each sampling."""
    deadline = Deadline.after(seconds)
    shape = len(samplings), len(radii)
    found = _in_batches(problem, samplings, radii, deadline) or Paths(
        np.full((*shape, *theta_of(problem.zero_decision()).shape), np.nan), np.full(shape, np.nan)
    )
    unfinished = np.flatnonzero(np.isnan(found.values).any(axis=1))
    for turn, number in enumerate(with_progress(unfinished, len(unfinished), "folds")):
        places = np.flatnonzero(np.isnan(found.values[number]))
        share = deadline.remaining / (len(unfinished) - turn)
        for place, (theta, value) in zip(places, _path(problem, radii[places], share, samplings[number]), strict=False):
            found.thetas[number, place] = theta
            found.values[number, place] = value
    return found


def _in_batches(problem: Any, samplings: Sequence[Sampling], radii: Array, deadline: Deadline) -> Paths | None:
    shift = problem.centring()
    batches = batches_for(problem if shift is None else shift.problem)
    if batches is None:
        return None
    weights = np.array([each.weights / each.weights.sum() for each in samplings])
    own_units = batches.margins.units
    units = np.array([own_units if each.units is None else _where_movable(each.units, own_units) for each in samplings])
    with one_thread():
        thetas, values = batches.fits(weights, units, radii, deadline, _BATCH_GAP)
    if not problem.fit_intercept:
        thetas = np.pad(thetas, ((0, 0), (0, 0), (0, 1)))
    elif shift is not None:
        thetas = theta_of(shift.restored({"coef": thetas[..., :-1], "intercept": thetas[..., -1]}))
    return Paths(thetas, values)


def _where_movable(units: Array, own_units: Array) -> Array:
    """A classifier's units have none for the target."""
    return np.where(own_units > 0, np.pad(units, (0, len(own_units) - len(units))), 0.0)


def _solver_for(problem: Any) -> str:
    """A structured solver's fit is good even where it is not certified, and a second solver would take far longer."""
    problem = problem.at_radius(1.0)
    is_taken = any(route.takes(problem, Request(STRUCTURED)) for route in ROUTES)
    return STRUCTURED if is_taken and problem.ambiguity_set.support is None else "auto"


def _path(problem: Any, radii: Array, seconds: float, sampling: Sampling) -> Iterator[tuple[Any, float]]:
    deadline = Deadline.after(seconds)
    ball = problem.ambiguity if sampling.units is None else problem.ambiguity.with_units(sampling.units)
    problem = problem.changed(weights=sampling.weights, ambiguity=ball)
    solve = logistic_path if has_logistic_path(problem, radii) else _solved
    return solve(problem, radii, deadline)


def _solved(problem: Any, radii: Array, deadline: Deadline) -> Iterator[tuple[Any, float]]:
    solutions = ReadySubject(problem).path(radii, _solver_for(problem), deadline.remaining, gap=_GAP)
    while not deadline.passed and (solution := next(solutions, None)) is not None:
        is_finished = solution.decision and solution.status != Status.TIME_LIMIT
        yield (theta_of(solution.decision), solution.value) if is_finished else (math.nan, math.nan)
