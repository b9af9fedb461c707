"""Sets the robust decision beside the one that trusts the samples: what it costs on them, and gains off them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dromodels.inputs import Array, InputError
from dromodels.problems.base import ReadyProblem
from dromodels.problems.portfolio import Portfolio
from dromodels.results.paired import Pair
from dromodels.results.printing import listed, readable
from dromodels.results.solution import Solution
from dromodels.workflow.balls import SampleAverage, sample_average
from dromodels.workflow.evaluating import evaluate
from dromodels.workflow.solving import is_pyomo_model
from dromodels.workflow.splits import folds
from dromodels.workflow.subject import Trial
from dromodels.workflow.subjects import subject_of
from dromodels.workflow.validation import pooled

N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Comparison:
    """Both decisions, and each one's score on the samples as they are and in its own worst case.

    The probabilities are those of a model's chance constraints, by name. `breaches` says in a sentence which limits the
    plain decision breaks in its worst case, if any.
    """

    decisions: Pair[Mapping[str, Any]]
    on_samples: Pair[Solution]
    worst_case: Pair[Solution]
    probabilities_on_samples: Pair[Mapping[str, float]]
    worst_probabilities: Pair[Mapping[str, float]]
    breaches: str
    average: SampleAverage

    @property
    def sign(self) -> int:
        """1 if the objective is minimised, and −1 if it is maximised."""
        return self.average.subject.sign


def compare(problem: Any, solution: Solution, time_limit: float | None = None) -> Comparison:
    """`time_limit` is for each solve. The problem stays as it is."""
    if not solution.decision:
        raise InputError("There is no decision to compare: the problem has none, or none was found.")
    average = sample_average(problem)
    (plain,) = average.subject.path(np.zeros(1), time_limit=time_limit)
    if not plain.decision:
        raise InputError(f"There is no non-robust decision to compare with: its status is {plain.status}.")
    decisions = Pair(_chosen(problem, solution), _chosen(problem, plain))
    score = partial(evaluate, problem, time_limit=time_limit)
    has_chances = _has_chance_constraints(problem)
    # A solve gives the values, but no probabilities.
    on_samples = Pair(
        score(decisions.robust, ambiguity=average.ambiguity),
        score(decisions.plain, ambiguity=average.ambiguity) if has_chances else plain,
    )
    worst_case = Pair(score(decisions.robust) if has_chances else solution, score(decisions.plain))
    return Comparison(
        decisions,
        on_samples._replace(plain=plain),
        worst_case._replace(robust=solution),
        _probabilities(on_samples),
        _probabilities(worst_case),
        _breaches(problem, decisions.plain, worst_case.plain),
        average,
    )


def _breaches(problem: Any, decision: Mapping[str, Any], score: Solution) -> str:
    if isinstance(problem, ReadyProblem):
        return " ".join(problem.notes_on(problem.as_decision(decision)))
    broken: Mapping[str, float] = getattr(score, "broken", {})
    excesses = listed(f"{name} by {readable(excess, 3)}" for name, excess in broken.items())
    return f"It breaks {excesses}." if broken else ""


def _has_chance_constraints(problem: Any) -> bool:
    if not is_pyomo_model(problem):
        return False
    from dromodels.models.chance.block import chance_blocks

    return bool(chance_blocks(problem))


def _probabilities(scores: Pair[Solution]) -> Pair[Mapping[str, float]]:
    return Pair(*(getattr(score, "probabilities", {}) for score in scores))


def _chosen(problem: Any, solution: Solution) -> Mapping[str, Any]:
    """A portfolio's threshold only measures its risk, and must be found anew for each ball."""
    return {"allocation": solution.decision["allocation"]} if isinstance(problem, Portfolio) else solution.decision


class HeldOut(NamedTuple):
    """Means over folds. `error` is the standard error of the difference between the `scores`.

    `excesses` and `shares` are those of a `Trial`.
    """

    scores: Pair[float]
    error: float
    excesses: Pair[Mapping[str, float]]
    shares: Pair[Mapping[str, float]]


def held_out(problem: Any, comparison: Comparison, time_limit: float | None = None) -> HeldOut:
    """Decide both ways on four fifths of the samples, and score on the rest. Refuses samples that cannot be split."""
    robust, radius = subject_of(problem).around_own_radius()
    splits = robust.usable(folds(robust, N_FOLDS, time_ordered=False, generator=np.random.default_rng(0)))
    weights = robust.sample_rows().weights
    sizes = np.array([weights[split.test].sum() for split in splits])
    sizes /= sizes.sum()
    sides = ((robust, np.array([radius])), (comparison.average.subject, np.zeros(1)))
    trials = [[subject.trials(radii, split, time_limit=time_limit)[0] for split in splits] for subject, radii in sides]
    scores = comparison.sign * np.array([[trial.score for trial in side] for side in trials])
    if not np.isfinite(scores).all():
        raise InputError("On some part of the samples, no decision was found.")
    means, errors = pooled(np.column_stack([*scores, scores[0] - scores[1]]), splits, weights)
    return HeldOut(
        scores=Pair(*means[:2].tolist()),
        error=float(errors[2]),
        excesses=Pair(*(_means(side, "excesses", sizes) for side in trials)),
        shares=Pair(*(_means(side, "shares", sizes) for side in trials)),
    )


def _means(trials: Sequence[Trial], field: str, sizes: Array) -> dict[str, float]:
    by_fold = [getattr(trial, field) for trial in trials]
    return {name: float(sizes @ [fold.get(name, 0.0) for fold in by_fold]) for name in by_fold[0]}
