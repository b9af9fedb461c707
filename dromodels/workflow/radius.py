"""Chooses the radius from the data: by cross-validation, or so that the bound holds out of sample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dromodels.controls import DEFAULT_GAP
from dromodels.inputs import Array, InputError, as_choice, as_count, as_number
from dromodels.results.solution import Solution, Status
from dromodels.workflow.splits import folds, resamples
from dromodels.workflow.subject import Subject
from dromodels.workflow.subjects import subject_of
from dromodels.workflow.sweeping import as_radii
from dromodels.workflow.validation import TIE, Curve, Validation, best_radii

if TYPE_CHECKING:
    import pandas

# The radii that the bootstrap tries by default, as multiples of the data's own scale.
_BOOTSTRAP_RADII = np.geomspace(1e-3, 1, 13)


@dataclass(frozen=True, eq=False)
class RadiusChoice:
    """The radius, the solution at it on all samples, and the data frame that it was chosen from."""

    radius: float
    solution: Solution
    curve: "pandas.DataFrame"


def choose_radius(
    problem: Any,
    radii: Any = None,
    *,
    method: str = "cv",
    cv: Any = 5,
    time_ordered: bool = False,
    confidence: float = 0.95,
    n_resamples: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
    blocks: Any = None,
    solver: Any = "auto",
    time_limit: float | None = None,
    gap: float = DEFAULT_GAP,
    solver_options: Mapping[str, Any] | None = None,
) -> RadiusChoice:
    """Choose among `radii`, which by default run from the spread of the data down to 0.

    `method="cv"` takes the best held-out objective. `cv` is a number of folds, a scikit-learn splitter or
    a list of (train, test) rows; `time_ordered` folds test only on rows after those they fit.
    `method="bootstrap"` takes the smallest radius whose value bounds the objective on the rows left out,
    in a share `confidence` of the resamples (Mohajerin Esfahani and Kuhn, 2018, section 7.2).
    A ready problem is scored with wild targets pulled in, and without the held-out rows that hold another wild value.

    `problem` may be a Pyomo model, which stays as it is; `blocks` is then as for `sweep`. Its constraints on blocks
    must hold on the held-out rows too: on average over the folds, or in that share of the resamples.
    For a chance constraint, that means its promised probability.

    `solver`, `time_limit`, `gap` and `solver_options` are those of `solve`, and apply to each fit.
    """
    import pandas as pd

    subject = subject_of(problem, blocks)
    as_choice("method", method, ["cv", "bootstrap"])
    if radii is not None:
        radii = np.unique(as_radii(radii))
    generator = np.random.default_rng(as_count("seed", seed, 0))
    controls = {"solver": solver, "time_limit": time_limit, "gap": gap, "solver_options": solver_options}
    if method == "cv":
        splits = folds(subject, cv, time_ordered, generator)
        validation = Validation(subject, subject.usable(splits), n_jobs, **controls)
        curve = validation.search(subject.radius_scale()) if radii is None else validation.curve(radii)
        _require_a_decision(curve["score"], validation)
        choose: Callable[[Curve], float] = _smallest_best_radius
    else:
        confidence = as_number("confidence", confidence, 0, 1, strict=True)
        splits = resamples(subject, as_count("n_resamples", n_resamples), generator)
        validation = Validation(subject, subject.usable(splits), n_jobs, **controls)
        curve = _reliability_curve(validation, default_radii(subject) if radii is None else radii)
        choose = partial(_smallest_reliable_radius, confidence=confidence)
    radius, solution = _solved(subject, curve, choose, controls)
    solution = replace(solution, notes=(*solution.notes, *_notes_on_time(validation)))
    in_users_sense = {name: subject.sign * curve[name] for name in ("value", "score")}
    return RadiusChoice(radius, solution, pd.DataFrame(curve | in_users_sense))


def default_radii(problem: Any) -> Array:
    """The bootstrap's: 0, and radii from a thousandth of the data's own scale up to that scale."""
    return np.unique(np.append(0, subject_of(problem).radius_scale() * _BOOTSTRAP_RADII))


def _solved(
    subject: Subject, curve: Curve, choose: Callable[[Curve], float], controls: Mapping[str, Any]
) -> tuple[float, Solution]:
    """The choice and its solution on all samples. If those make it infeasible, choose again among smaller radii."""
    radius = choose(curve)
    (solution,) = subject.path(np.array([radius]), **controls)
    is_smaller = curve["radius"] < radius
    if solution.status == Status.INFEASIBLE and is_smaller.any():
        return _solved(subject, {name: column[is_smaller] for name, column in curve.items()}, choose, controls)
    return radius, solution


def _smallest_best_radius(curve: Curve) -> float:
    best = best_radii(curve)
    if len(best):
        return float(best.min())
    nearest = np.nanargmin(curve["violation"])
    remedy = "Larger radii leave no decision. Give" if np.isnan(curve["score"][-1]) else "Give larger radii, or"
    raise InputError(
        f"No radius up to {curve['radius'].max():g} has a decision that meets the constraints on the held-out rows. "
        f"The nearest is {curve['radius'][nearest]:g}, which misses {curve['broken'][nearest]} by "
        f"{curve['violation'][nearest]:.3g}. {remedy} more samples, or relax that constraint."
    )


def _require_a_decision(scores: Array, validation: Validation) -> None:
    if np.isfinite(scores).any():
        return
    if validation.statuses[Status.TIME_LIMIT]:
        raise InputError("At every radius, some fit found no decision, and time ran out on some. Raise time_limit.")
    raise InputError(
        "At every radius, the model has no optimum on some of the training rows. Give smaller radii or use more "
        "folds, and see what dm.solve says on all the rows."
    )


def _notes_on_time(validation: Validation) -> list[str]:
    n_stopped = validation.statuses[Status.TIME_LIMIT]
    if not n_stopped:
        return []
    return [
        f"{n_stopped} of the {validation.statuses.total()} fits that chose the radius stopped at the time limit, so "
        "their scores are those of unfinished decisions. Raise time_limit or gap."
    ]


def _reliability_curve(validation: Validation, radii: Array) -> Curve:
    """The reliability is the share of the resamples in which the value bounds the held-out objective.

    A resample without a decision, or whose decision breaks a constraint on the held-out rows, counts against it.
    """
    values, scores, excesses, _ = validation.trials(radii)
    _require_a_decision(scores, validation)
    holds = values >= scores - TIE * np.abs(scores)
    for excess in excesses.values():
        holds &= excess <= 0
    return {
        "radius": radii,
        "value": values.mean(axis=0),
        "score": scores.mean(axis=0),
        "reliability": holds.mean(axis=0),
    }


def _smallest_reliable_radius(curve: Curve, confidence: float) -> float:
    reliable = curve["radius"][curve["reliability"] >= confidence]
    if not len(reliable):
        raise InputError(
            f"No radius up to {curve['radius'].max():g} gives a bound that holds in {confidence:.0%} of the resamples; "
            f"the best holds in {curve['reliability'].max():.0%}. Give larger radii, or ask for less confidence."
        )
    return float(reliable.min())
