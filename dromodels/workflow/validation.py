"""Scores radii on held-out rows, and searches for the best."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.workflow.parallel import run_all
from dromodels.workflow.subject import Split
from dromodels.workflow.subjects import subject_of

# Columns by name, with one entry a radius.
Curve = dict[str, Array]

# Multiples of the scale, of the smallest radius so far, and of the best radius so far.
# Each grid falls, so that a fit starts from that of the radius before.
_FIRST_RADII = 10 ** -np.arange(0, 3.6, 0.5)
_FURTHER_RADII = 10 ** -np.arange(0.5, 2.1, 0.5)
_NEARBY_RADII = 10 ** (np.array([3, 2, 1, -1, -2, -3]) / 8)
# Shares of the way from one radius to the next.
_BETWEEN = np.array([0.8, 0.6, 0.4, 0.2])
_MOST_EXTENSIONS = 3
# Smaller radii are tried while each step lowers the score by this share.
_WORTHWHILE = 1e-3
# Scores this close differ only by the solver's accuracy.
TIE = 1e-7


class Trials(NamedTuple):
    """The fields of each `Trial` in arrays, with a row a split and a column a radius."""

    values: Array
    scores: Array
    excesses: dict[str, Array]
    shares: dict[str, Array]


class Validation:
    """Fits a problem to each split's training rows, and scores the fit on its test rows. Scores are minimised.

    `controls` are the keywords of `solve`. `statuses` counts how the fits so far have ended.
    """

    def __init__(self, problem: Any, splits: list[Split], n_jobs: int | None, **controls: Any) -> None:
        self.subject = subject_of(problem).for_validation(**controls)
        self.controls = controls
        self.statuses = Counter[Status]()
        self.splits = splits
        self.n_jobs = n_jobs

    def trials(self, radii: Array) -> Trials:
        table = list(run_all(partial(self.subject.trials, radii, **self.controls), self.splits, self.n_jobs, "folds"))
        self.statuses.update(trial.status for row in table for trial in row)
        return Trials(
            np.array([[trial.value for trial in row] for row in table]),
            np.array([[trial.score for trial in row] for row in table]),
            _by_name([[trial.excesses for trial in row] for row in table], 0.0),
            _by_name([[trial.shares for trial in row] for row in table], np.nan),
        )

    def curve(self, radii: Array) -> Curve:
        """For each radius: the mean in-sample value, and the held-out objective with its standard error.

        They are NaN if some split has no decision. Constraints on worst cases add `violation`, the largest mean
        excess of one on the test rows, and `broken`, its name. Chance constraints add `probability`, the least mean
        share of the test rows on which one holds.
        """
        values, scores, excesses, shares = self.trials(radii)
        weights = self.subject.sample_rows().weights
        test_shares = _test_shares(self.splits, weights)
        score, error = pooled(scores, self.splits, weights)
        curve = {"radius": radii, "value": values.mean(axis=0), "score": score, "score_error": error}
        if shares:
            curve["probability"] = np.min([test_shares @ each for each in shares.values()], axis=0)
        if not self.subject.has_limits:
            return curve
        means = {name: test_shares @ excess for name, excess in excesses.items()}
        return curve | _violations(means, np.isnan(score))

    def search(self, scale: float) -> Curve:
        """0, and radii two to a decade from `scale` down to where they stop helping; then eight to one at the best."""
        if scale == 0:
            return self.curve(np.zeros(1))
        curve = in_radius_order(self.curve(np.append(scale * _FIRST_RADII, 0.0)))
        for _ in range(_MOST_EXTENSIONS):
            # The first entry is that of radius 0.
            if not is_still_falling(eligible_scores(curve)[1:]):
                break
            curve = in_radius_order(curve, self.curve(curve["radius"][1] * _FURTHER_RADII))
        if not len(best_radii(curve)):
            return self._towards_infeasible(curve)
        best = best_radii(curve).max()
        if best == 0:
            return curve
        return in_radius_order(curve, self.curve(best * _NEARBY_RADII))

    def _towards_infeasible(self, curve: Curve) -> Curve:
        """No radius will do so far. One may lie between those that break a constraint and those with no decision."""
        for _ in range(_MOST_EXTENSIONS):
            undecided = np.flatnonzero(np.isnan(curve["score"]))
            if len(best_radii(curve)) or not len(undecided) or undecided[0] == 0:
                break
            low = curve["radius"][undecided[0] - 1]
            high = curve["radius"][undecided[0]]
            curve = in_radius_order(curve, self.curve(low + (high - low) * _BETWEEN))
        return curve


def _test_shares(splits: list[Split], weights: Array) -> Array:
    totals = np.array([weights[split.test].sum() for split in splits])
    return totals / totals.sum()


def pooled(scores: Array, splits: list[Split], weights: Array) -> tuple[Array, Array]:
    """The mean score of each radius over all test rows, and its standard error. `scores` has a row a split."""
    shares = _test_shares(splits, weights)
    score = shares @ scores
    variance = shares @ (scores - score) ** 2
    return score, np.sqrt(variance / max(len(splits) - 1, 1))


def _by_name(table: list[list[Mapping[str, float]]], missing: float) -> dict[str, Array]:
    names = dict.fromkeys(name for row in table for cell in row for name in cell)
    return {name: np.array([[cell.get(name, missing) for cell in row] for row in table]) for name in names}


def eligible_scores(curve: Curve) -> Array:
    """The scores, with infinity for a radius that has no decision in some split, or breaks a constraint."""
    is_eligible = np.isfinite(curve["score"]) & (curve.get("violation", 0) == 0)
    return np.where(is_eligible, curve["score"], np.inf)


def best_radii(curve: Curve) -> Array:
    """All the eligible ones with the least score, so that rounding does not decide a tie."""
    scores = eligible_scores(curve)
    least = scores.min()
    return curve["radius"][np.isfinite(scores) & (scores <= least + TIE * abs(least))]


def _violations(excesses: dict[str, Array], has_no_decision: Array) -> Curve:
    names = np.array(["", *excesses], object)
    table = np.array([np.zeros(len(has_no_decision)), *excesses.values()])
    return {
        "violation": np.where(has_no_decision, np.nan, table.max(axis=0)),
        "broken": np.where(has_no_decision, "", names[table.argmax(axis=0)]),
    }


def is_still_falling(scores: Array) -> bool:
    """Whether the first score, that of the smallest radius, is the best and clearly below the next."""
    return bool(scores[0] < scores[1:].min() and scores[0] + _WORTHWHILE * abs(scores[0]) < scores[1])


def in_radius_order(*curves: Curve) -> Curve:
    """The curves as one, by increasing radius."""
    order = np.concatenate([curve["radius"] for curve in curves]).argsort()
    names = dict.fromkeys(name for curve in curves for name in curve)
    # Radii at which no split has a decision show no probability.
    full = [{name: curve.get(name, np.nan * curve["radius"]) for name in names} for curve in curves]
    return {name: np.concatenate([curve[name] for curve in full])[order] for name in names}
