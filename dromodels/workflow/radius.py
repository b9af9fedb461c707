"""Chooses the radius from the data: by cross-validation, or so that the bound holds out of sample."""

import numbers
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.ambiguity.costs import CandidateCost
from dromodels.inputs import Array, InputError, as_choice, as_count, as_number
from dromodels.interfaces import Candidate
from dromodels.problems.base import ReadyProblem
from dromodels.problems.newsvendor import Newsvendor
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.pulled import Pulled
from dromodels.problems.presolve.variants import with_ambiguity_set
from dromodels.problems.scales import clipped, wild_rows
from dromodels.results.solution import Solution
from dromodels.workflow.parallel import run_all
from dromodels.workflow.solving import require_problem, solve
from dromodels.workflow.sweeping import as_radii, path

Split = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class RadiusChoice:
    """The radius, the solution at it on all samples, and the data frame that it was chosen from."""

    radius: float
    solution: Solution
    curve: Any


def choose_radius(
    problem: ReadyProblem,
    radii: Any = None,
    *,
    method: str = "cv",
    cv: Any = 5,
    time_ordered: bool = False,
    confidence: float = 0.95,
    n_resamples: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
) -> RadiusChoice:
    """Choose among `radii`, which by default span three decades around the spread of the data.

    `method="cv"` takes the least held-out objective. `cv` is a number of folds, a scikit-learn splitter or
    a list of (train, test) rows; `time_ordered` folds test only on rows after those they fit.
    `method="bootstrap"` takes the smallest radius whose value bounds the objective on the rows left out,
    in a share `confidence` of the resamples (Mohajerin Esfahani and Kuhn, 2018, section 7.2).
    Both score with wild targets pulled in, and without the held-out rows that hold another wild value.
    """
    import pandas as pd

    require_problem(problem)
    as_choice("method", method, ["cv", "bootstrap"])
    if isinstance(problem.ambiguity.stages()[1], CandidateCost):
        raise InputError("Candidate points cannot be split into folds. Choose their radius with dm.sweep.")
    radii = default_radii(problem) if radii is None else np.unique(as_radii(radii))
    generator = np.random.default_rng(as_count("seed", seed, 0))
    if method == "cv":
        splits = without_wild_tests(problem, folds(problem, cv, time_ordered, generator))
        curve = validation_curve(with_targets_pulled_in(problem), radii, splits, n_jobs)
        radius = radii[curve["score"].argmin()]
    else:
        confidence = as_number("confidence", confidence, 0, 1, strict=True)
        splits = _resamples(problem.ambiguity_set.rows, as_count("n_resamples", n_resamples), generator)
        values, scores = _trials(with_targets_pulled_in(problem), radii, without_wild_tests(problem, splits), n_jobs)
        curve = {
            "radius": radii,
            "value": values.mean(0),
            "score": scores.mean(0),
            "reliability": (values >= scores).mean(0),
        }
        if not (reliable := curve["reliability"] >= confidence).any():
            raise InputError(
                f"No radius up to {radii[-1]:g} gives a bound that holds in {confidence:.0%} of the resamples; the "
                f"best holds in {curve['reliability'].max():.0%}. Give larger radii, or ask for less confidence."
            )
        radius = radii[reliable.argmax()]
    solution = solve(problem.changed(ambiguity=problem.ambiguity.with_radius(radius)))
    return RadiusChoice(float(radius), solution, pd.DataFrame(curve))


def default_radii(problem: ReadyProblem) -> Array:
    """0, and radii from a thousandth of the data's own scale for this ball up to that scale."""
    ambiguity_set, scale = problem.changed(ambiguity=problem.ambiguity.with_radius(1.0)).ambiguity_set, 1.0
    if (transport := ambiguity_set.transport) is not None and ambiguity_set.divergence is None:
        samples = clipped(ambiguity_set.samples, ambiguity_set.weights)
        deviations = (samples - ambiguity_set.weights @ samples) * (transport.norm.units > 0)
        scale = float(ambiguity_set.weights @ transport.norm.value(deviations))
        if not isinstance(ambiguity_set.ball, WassersteinBall):
            scale = min(float(transport.cost(np.array(transport.delta + scale))), 1e100) * ambiguity_set.is_priced
    elif ambiguity_set.arcs is not None and ambiguity_set.divergence is None:
        costs = ambiguity_set.arcs.costs
        scale = clipped(costs[:, None], np.ones(len(costs))).mean()
    return np.unique(np.append(0, scale * np.geomspace(1e-3, 1, 13)))


@np.errstate(all="ignore")
def with_targets_pulled_in(problem: ReadyProblem) -> ReadyProblem:
    """The problem to validate on. A wild target keeps its side of the fit, but its height cannot swamp the scores."""
    plain = problem.changed(ambiguity=problem.ambiguity.with_radius(0.0))
    outliers = Outliers.of(plain.targets())
    pulled = Pulled.of(outliers) if outliers is not None and outliers.dominate else None
    while pulled is not None:
        solution = solve(pulled.problem)
        if not solution.decision:
            break
        is_reached = pulled.reached(Candidate(problem.as_decision(solution), solution.solver))
        if not is_reached.any():
            return with_ambiguity_set(problem, samples=pulled.problem.ambiguity_set.samples)
        pulled = pulled.let_out(is_reached)
    return problem


def without_wild_tests(problem: ReadyProblem, splits: list[Split]) -> list[Split]:
    """The splits without the test rows that hold a wild feature or return, whose loss alone would choose the radius."""
    if isinstance(problem, Newsvendor):
        return splits
    ambiguity_set = problem.ambiguity_set
    is_wild = wild_rows(ambiguity_set.samples[:, : len(problem.dims)], ambiguity_set.weights)
    tamed = [(train, test[~is_wild[test]]) for train, test in splits]
    return [(train, test) for train, test in tamed if ambiguity_set.weights[test].any()] or splits


def folds(problem: ReadyProblem, cv: Any, time_ordered: bool, generator: np.random.Generator) -> list[Split]:
    """The (train, test) rows of each fold."""
    ambiguity_set = problem.ambiguity_set
    rows = ambiguity_set.rows
    if hasattr(cv, "split") and not isinstance(cv, str):
        cv = cv.split(ambiguity_set.samples, getattr(problem, "y", None))
    if np.iterable(cv) and not isinstance(cv, str):
        try:
            every = np.arange(len(ambiguity_set.weights))
            splits = [(every[train], every[test]) for train, test in cv]
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"cv must give (train, test) pairs of row numbers of these samples ({error}).") from None
        splits = [split for split in splits if all(ambiguity_set.weights[part].any() for part in split)]
        if not splits:
            raise InputError("cv gives no fold with rows both to fit and to test. Use a number of folds.")
        return splits
    count = min(as_count("cv", cv if isinstance(cv, numbers.Real) else repr(cv), 2) + time_ordered, len(rows))
    if count < 2:
        raise InputError("Cross-validation needs at least 2 samples, but there is 1 sample. Give a radius instead.")
    if time_ordered:
        parts = np.array_split(rows, count)
        return [(np.concatenate(parts[:fold]), parts[fold]) for fold in range(1, count)]
    shuffled = generator.permutation(rows)
    if hasattr(problem, "codes"):
        # Dealing the rows out class by class keeps every class in every fold.
        shuffled = shuffled[np.argsort(problem.codes[shuffled], kind="stable")]
    return [(np.delete(shuffled, slice(fold, None, count)), shuffled[fold::count]) for fold in range(count)]


def _resamples(rows: Array, count: int, generator: np.random.Generator) -> list[Split]:
    if len(rows) < 2:
        raise InputError("The bootstrap needs at least 2 samples. Give a radius instead.")
    splits: list[Split] = []
    while len(splits) < count:
        train = generator.choice(rows, len(rows))
        splits += [(train, test) for test in [np.setdiff1d(rows, train)] if len(test)]
    return splits


def _trial(problem: ReadyProblem, radii: Array, split: Split) -> Array:
    """The in-sample value and the held-out objective at each radius."""
    train, test = map(problem.on_rows, split)
    solutions = path(train, radii)
    return np.array([(each.value, test.score(problem.as_decision(each))) for each in solutions]).T


def _trials(problem: ReadyProblem, radii: Array, splits: list[Split], n_jobs: int | None) -> Array:
    return np.stack(list(run_all(partial(_trial, problem, radii), splits, n_jobs, "folds")), axis=1)


def validation_curve(problem: ReadyProblem, radii: Array, splits: list[Split], n_jobs: int | None) -> dict[str, Array]:
    """For each radius: the mean in-sample value, and the held-out objective with its standard error."""
    values, scores = _trials(problem, radii, splits, n_jobs)
    shares = np.array([problem.ambiguity_set.weights[test].sum() for _, test in splits])
    score = shares @ scores / shares.sum()
    error = np.sqrt(shares @ (scores - score) ** 2 / shares.sum() / max(len(splits) - 1, 1))
    return {"radius": radii, "value": values.mean(axis=0), "score": score, "score_error": error}
