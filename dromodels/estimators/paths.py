"""Many fits of one linear model: each sampling of its rows along a path of radii. Folds and resamples share this."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.estimators.logistic_path import has_logistic_path, logistic_path
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.structured.saddle import is_structured
from dromodels.workflow.parallel import count_workers, run_all
from dromodels.workflow.ready_subject import ReadySubject

# These fits are only scored or averaged, so a rough certificate will do.
_GAP = 1e-4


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
    """Each sampling gets an equal share of the `seconds`, and takes the radii in their order."""
    n_turns = math.ceil(len(samplings) / count_workers(n_jobs))
    each = run_all(partial(_path, problem, radii, _solver_for(problem), seconds / n_turns), samplings, n_jobs, "folds")
    thetas, values = zip(*each, strict=True)
    return Paths(np.array(thetas), np.array(values))


def _solver_for(problem: Any) -> str:
    """A structured solver's fit is good even where it is not certified, and a second solver would take far longer."""
    ambiguity_set = problem.at_radius(1.0).ambiguity_set
    return "structured" if ambiguity_set.support is None and is_structured(ambiguity_set) else "auto"


def _path(problem: Any, radii: Array, solver: str, seconds: float, sampling: Sampling) -> tuple[Array, Array]:
    deadline = Deadline.after(seconds)
    ball = problem.ambiguity if sampling.units is None else problem.ambiguity.with_units(sampling.units)
    problem = problem.changed(weights=sampling.weights, ambiguity=ball)
    thetas = np.full((len(radii), *theta_of(problem.zero_decision()).shape), np.nan)
    values = np.full(len(radii), np.nan)
    if has_logistic_path(problem, radii):
        fits = logistic_path(problem, radii, deadline)
    else:
        fits = _solved(problem, radii, solver, deadline)
    for place, (theta, value) in enumerate(fits):
        thetas[place] = theta
        values[place] = value
    return thetas, values


def _solved(problem: Any, radii: Array, solver: str, deadline: Deadline) -> Iterator[tuple[Any, float]]:
    solutions = ReadySubject(problem).path(radii, solver, deadline.remaining, gap=_GAP)
    while not deadline.passed and (solution := next(solutions, None)) is not None:
        is_finished = solution.decision and solution.status != Status.TIME_LIMIT
        yield (theta_of(solution.decision), solution.value) if is_finished else (math.nan, math.nan)
