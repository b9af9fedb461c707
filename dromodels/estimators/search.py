"""The estimators' choice of a radius, from its scores on held-out rows.

On a small table the least score is largely luck. So each radius is weighted by the likelihood of its score and by a
wide prior, and the choice is their geometric mean. With many rows the likelihood decides, and that is the best radius.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.deadline import Deadline
from dromodels.estimators.criteria import Criterion
from dromodels.estimators.paths import Sampling, paths
from dromodels.inputs import Array
from dromodels.workflow.subject import Split
from dromodels.workflow.validation import TIE, Curve, in_radius_order, is_still_falling, pooled

# Before any fold is scored, the best radius is expected near this over the root of the number of rows.
_TYPICAL_RADIUS = 0.5
# Multiples of the smallest radius so far, and of the largest.
_SMALLER_RADII = 10 ** (np.arange(-1, -5, -1) / 2)
_LARGER_RADII = 10 ** (np.arange(3, 0, -1) / 3)
_MOST_EXTENSIONS = 3
# The prior's standard deviation of log(radius).
_PRIOR_SPREAD = 1.5
# Radius 0 is chosen if its likelihood is this many times that of any other, as it is where the fit is exact.
_ODDS_FOR_ZERO = 1e3
# Radii are rounded to this many digits, so that a printed one is exact.
_DIGITS = 3


@dataclass(frozen=True, eq=False)
class RadiusSearch:
    """`samplings` are the training rows of the `splits`. At the radius `scale`, samples move by about their spread."""

    problem: Any
    criterion: Criterion
    splits: list[Split]
    samplings: list[Sampling]
    n_rows: float
    scale: float
    n_jobs: int | None
    deadline: Deadline

    @property
    def typical(self) -> float:
        return self.scale * _TYPICAL_RADIUS / math.sqrt(self.n_rows)

    def run(self) -> tuple[float, Curve]:
        """The radius, and the curve of all that were tried. Scores that time did not allow are NaN."""
        radii = self.typical * self.criterion.multiples
        curve = self._down_to_zero(radii) if self.criterion.reaches_zero else in_radius_order(self._curve(radii))
        for _ in range(_MOST_EXTENSIONS):
            # Tables with more features than rows often need larger radii.
            if not is_still_falling(curve["score"][::-1]):
                break
            curve = in_radius_order(curve, self._curve(curve["radius"][-1] * _LARGER_RADII))
        radius = self._choice(curve)
        if radius not in curve["radius"]:
            curve = in_radius_order(curve, self._curve(np.array([radius])))
        return radius, curve | {"chosen": curve["radius"] == radius}

    def _down_to_zero(self, radii: Array) -> Curve:
        curve = in_radius_order(self._curve(np.append(radii, 0.0)))
        for _ in range(_MOST_EXTENSIONS):
            # The first entry is that of radius 0.
            scores = curve["score"]
            is_exact = scores[0] <= TIE * scores.max()
            if is_exact or not is_still_falling(scores[1:]):
                break
            curve = in_radius_order(curve, self._curve(curve["radius"][1] * _SMALLER_RADII))
        return curve

    def _curve(self, radii: Array) -> Curve:
        radii = np.array([_rounded(radius) for radius in radii])
        thetas, values = paths(self.problem, self.samplings, radii, self.n_jobs, self.deadline.remaining)
        scores = np.array([self._scores(path, split.test) for path, split in zip(thetas, self.splits, strict=True)])
        score, error = pooled(scores, self.splits, self.problem.ambiguity_set.weights)
        return {"radius": radii, "value": values.mean(axis=0), "score": score, "score_error": error}

    def _scores(self, thetas: Array, rows: Array) -> Array:
        """The mean loss of each fit on these rows."""
        problem = self.problem
        stacked = thetas.reshape(-1, thetas.shape[-1])
        predictions = problem.x[rows] @ stacked[:, :-1].T + stacked[:, -1]
        losses = self.criterion.losses(problem, rows, predictions.T.reshape(*thetas.shape[:-1], len(rows)))
        return np.average(losses, axis=1, weights=problem.ambiguity_set.weights[rows])

    def _choice(self, curve: Curve) -> float:
        log_likelihoods = self._log_likelihoods(curve["score"])
        is_positive = curve["radius"] > 0
        if log_likelihoods.max() > log_likelihoods[is_positive].max() + math.log(_ODDS_FOR_ZERO):
            return 0.0
        logs = np.log(curve["radius"][is_positive] / self.typical)
        log_weights = log_likelihoods[is_positive] - (logs / _PRIOR_SPREAD) ** 2 / 2
        weights = np.exp(log_weights - log_weights.max())
        return _rounded(self.typical * math.exp(np.average(logs, weights=weights)))

    def _log_likelihoods(self, scores: Array) -> Array:
        """A radius without a score counts as its neighbours do, so that the prior decides where time ran out."""
        scored = np.flatnonzero(np.isfinite(scores))
        if not scores[scored].any():
            return np.zeros(len(scores))
        scores = np.interp(np.arange(len(scores)), scored, scores[scored])
        return -self.n_rows * self.criterion.sharpness * np.log(scores + TIE * scores.max())


def _rounded(radius: float) -> float:
    return float(f"{radius:.{_DIGITS}g}")
