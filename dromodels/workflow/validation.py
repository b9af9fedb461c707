"""Scores radii on held-out rows, and searches for the best. `choose_radius` and the estimators share this."""

from functools import partial

import numpy as np

from dromodels.inputs import Array
from dromodels.interfaces import Candidate
from dromodels.problems.base import ReadyProblem
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.pulled import Pulled
from dromodels.problems.presolve.variants import with_ambiguity_set
from dromodels.workflow.parallel import run_all
from dromodels.workflow.solving import solve
from dromodels.workflow.splits import Split
from dromodels.workflow.sweeping import path

# Columns by name, with one entry a radius.
Curve = dict[str, Array]

# Multiples of the scale, of the smallest radius so far, and of the best radius so far.
# Each grid falls, so that a fit starts from that of the radius before.
_FIRST_RADII = 10 ** -np.arange(0, 3.6, 0.5)
_FURTHER_RADII = 10 ** -np.arange(0.5, 2.1, 0.5)
_NEARBY_RADII = 10 ** (np.array([3, 2, 1, -1, -2, -3]) / 8)
_MOST_EXTENSIONS = 3
# Smaller radii are tried while each step lowers the score by this share.
_WORTHWHILE = 1e-3
# Scores this close differ only by the solver's accuracy.
_TIE = 1e-7


class Validation:
    """Fits the problem to each split's training rows, and scores the fit on its test rows."""

    def __init__(self, problem: ReadyProblem, splits: list[Split], n_jobs: int | None) -> None:
        self.problem = _with_targets_pulled_in(problem)
        self.splits = splits
        self.n_jobs = n_jobs

    def trials(self, radii: Array) -> tuple[Array, Array]:
        """The in-sample values and the held-out objectives, with a row a split and a column a radius."""
        results = run_all(partial(_trial, self.problem, radii), self.splits, self.n_jobs, "folds")
        values, scores = zip(*results, strict=True)
        return np.array(values), np.array(scores)

    def curve(self, radii: Array) -> Curve:
        """For each radius: the mean in-sample value, and the held-out objective with its standard error."""
        values, scores = self.trials(radii)
        test_weights = np.array([self.problem.ambiguity_set.weights[split.test].sum() for split in self.splits])
        score = test_weights @ scores / test_weights.sum()
        variance = test_weights @ (scores - score) ** 2 / test_weights.sum()
        error = np.sqrt(variance / max(len(self.splits) - 1, 1))
        return {"radius": radii, "value": values.mean(axis=0), "score": score, "score_error": error}

    def search(self, scale: float) -> Curve:
        """0, and radii two to a decade from `scale` down to where they stop helping; then eight to one at the best."""
        if scale == 0:
            return self.curve(np.zeros(1))
        curve = _in_order(self.curve(np.append(scale * _FIRST_RADII, 0.0)))
        for _ in range(_MOST_EXTENSIONS):
            # The first entry is that of radius 0.
            if not _is_still_falling(curve["score"][1:]):
                break
            curve = _in_order(curve, self.curve(curve["radius"][1] * _FURTHER_RADII))
        best = best_radii(curve).max()
        if best == 0:
            return curve
        return _in_order(curve, self.curve(best * _NEARBY_RADII))


def best_radii(curve: Curve) -> Array:
    """All those with the least score, so that rounding does not decide a tie."""
    least = curve["score"].min()
    return curve["radius"][curve["score"] <= least + _TIE * abs(least)]


def _trial(problem: ReadyProblem, radii: Array, split: Split) -> tuple[list[float], list[float]]:
    """The in-sample value and the held-out objective at each radius."""
    test = problem.on_rows(split.test)
    values = []
    scores = []
    for solution in path(problem.on_rows(split.train), radii):
        values.append(solution.value)
        scores.append(test.score(problem.as_decision(solution)))
    return values, scores


def _is_still_falling(scores: Array) -> bool:
    """Whether the first score, that of the smallest radius, is the best and clearly below the next."""
    return bool(scores[0] < scores[1:].min() and scores[0] < scores[1] - _WORTHWHILE * abs(scores[1]))


def _in_order(*curves: Curve) -> Curve:
    """The curves as one, by increasing radius."""
    order = np.concatenate([curve["radius"] for curve in curves]).argsort()
    return {name: np.concatenate([curve[name] for curve in curves])[order] for name in curves[0]}


@np.errstate(all="ignore")
def _with_targets_pulled_in(problem: ReadyProblem) -> ReadyProblem:
    """The problem to validate on. A wild target keeps its side of the fit, but its height cannot swamp the scores."""
    outliers = Outliers.of(problem.at_radius(0.0).targets())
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
