"""Chooses the radius from the data: by cross-validation, or so that the bound holds out of sample."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.ambiguity.costs import CandidateCost
from dromodels.inputs import LARGEST_ENTRY, Array, InputError, as_choice, as_count, as_number
from dromodels.problems.base import ReadyProblem
from dromodels.problems.scales import clipped
from dromodels.results.solution import Solution
from dromodels.workflow.solving import require_problem, solve
from dromodels.workflow.splits import folds, resamples, without_wild_tests
from dromodels.workflow.sweeping import as_radii
from dromodels.workflow.validation import Curve, Validation, best_radii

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
    """Choose among `radii`, which by default run from the spread of the data down to 0.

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
    if radii is not None:
        radii = np.unique(as_radii(radii))
    generator = np.random.default_rng(as_count("seed", seed, 0))
    if method == "cv":
        splits = folds(problem, cv, time_ordered, generator)
        validation = Validation(problem, without_wild_tests(problem, splits), n_jobs)
        curve = validation.search(_scale(problem)) if radii is None else validation.curve(radii)
        radius = float(best_radii(curve).min())
    else:
        confidence = as_number("confidence", confidence, 0, 1, strict=True)
        splits = resamples(problem, as_count("n_resamples", n_resamples), generator)
        validation = Validation(problem, without_wild_tests(problem, splits), n_jobs)
        curve = _reliability_curve(validation, default_radii(problem) if radii is None else radii)
        radius = _smallest_reliable_radius(curve, confidence)
    return RadiusChoice(radius, solve(problem.at_radius(radius)), pd.DataFrame(curve))


def _reliability_curve(validation: Validation, radii: Array) -> Curve:
    """The reliability is the share of the resamples in which the value bounds the held-out objective."""
    values, scores = validation.trials(radii)
    return {
        "radius": radii,
        "value": values.mean(axis=0),
        "score": scores.mean(axis=0),
        "reliability": (values >= scores).mean(axis=0),
    }


def _smallest_reliable_radius(curve: Curve, confidence: float) -> float:
    reliable = curve["radius"][curve["reliability"] >= confidence]
    if not len(reliable):
        raise InputError(
            f"No radius up to {curve['radius'].max():g} gives a bound that holds in {confidence:.0%} of the resamples; "
            f"the best holds in {curve['reliability'].max():.0%}. Give larger radii, or ask for less confidence."
        )
    return float(reliable.min())


def default_radii(problem: ReadyProblem) -> Array:
    """The bootstrap's: 0, and radii from a thousandth of the data's own scale up to that scale."""
    return np.unique(np.append(0, _scale(problem) * _BOOTSTRAP_RADII))


def _scale(problem: ReadyProblem) -> float:
    """The radius that lets the samples move about as far as they are spread. It is 0 if no radius matters."""
    ambiguity_set = problem.at_radius(1.0).ambiguity_set
    # A divergence has no units, and 1 is a large one.
    if ambiguity_set.divergence is not None:
        return 1.0
    if ambiguity_set.arcs is not None:
        costs = ambiguity_set.arcs.costs
        return float(clipped(costs[:, None], np.ones(len(costs))).mean())
    transport = ambiguity_set.transport
    if transport is None:
        return 1.0
    samples = clipped(ambiguity_set.samples, ambiguity_set.weights)
    deviations = samples - ambiguity_set.weights @ samples
    deviations[:, transport.norm.units == 0] = 0
    spread = float(ambiguity_set.weights @ transport.norm.value(deviations))
    if isinstance(ambiguity_set.ball, WassersteinBall):
        return spread
    if not ambiguity_set.is_priced:
        return 0.0
    return min(float(transport.cost(np.array(transport.delta + spread))), LARGEST_ENTRY)
