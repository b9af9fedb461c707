"""Proven bounds on the optimal coefficients of the linear models."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import Array


class CoefficientBound(NamedTuple):
    """Which features' coefficients are bounded at an optimum, and a bound on gradient · (coef − optimum) in those.

    `largest_intercept` bounds the optimal intercepts, if all coefficients are bounded too.
    """

    is_bounded: Array
    greatest_fall: Callable[[Array], float]
    largest_intercept: float | None = None

    def fall_of_all(self, theta: Array, gradient: Array) -> float:
        """The bound in the coefficients and the intercepts, which are the last column."""
        assert self.largest_intercept is not None
        in_intercepts = self.largest_intercept * np.abs(gradient[:, -1]).sum() + gradient[:, -1] @ theta[:, -1]
        return self.greatest_fall(gradient[:, :-1]) + float(in_intercepts)


def regression_bound(problem: Any, coef: Array, largest_change: float) -> CoefficientBound | None:
    """What follows if a move that all mass can make changes an optimal fit by at most `largest_change`."""
    n_features = len(problem.dims)
    if problem.fixed_vector is not None:
        return CoefficientBound(np.ones(n_features, bool), lambda _: 0.0)
    stage = problem.ambiguity_set.transport_stage
    if not isinstance(stage, NormTransport) or stage.support is not None:
        return None
    largest_norm = largest_change / problem.ambiguity_set.common_distance
    norm = stage.transport.norm.on(np.arange(n_features))
    can_move = problem.ambiguity_set.units[:n_features] > 0

    def greatest_fall(gradient: Array) -> float:
        gradient = np.where(can_move, gradient[0], 0.0)
        return float(largest_norm * norm.value(gradient) + gradient @ coef[0])

    return CoefficientBound(can_move, greatest_fall)


def classification_bound(problem: Any, coef: Array, upper: float) -> CoefficientBound | None:
    """What follows from `coef_bound`, or else if `coef` guarantees the value `upper`."""
    every = np.ones(len(problem.dims), bool)
    limit = problem.coef_bound
    if limit is not None:
        return CoefficientBound(every, lambda gradient: limit * np.linalg.norm(gradient) + np.vdot(gradient, coef))
    ambiguity_set = problem.ambiguity_set
    if not (ambiguity_set.transport_stage.has_endless_moves and ambiguity_set.units.all()):
        return None
    weights_by_class = np.where(problem.memberships(), ambiguity_set.weights, 0.0)
    class_weights = weights_by_class.sum(axis=1)
    if not class_weights.all():
        return None

    # The adversary can take the mass μ from two classes, and put their means 2ℓ apart the wrong way round.
    # By Jensen's inequality that costs a decision at least μℓ times the dual norm of their rows' difference.
    transport = ambiguity_set.transport
    sums = weights_by_class @ problem.samples
    spread = float(transport.norm.value(sums / class_weights[:, None] - sums.sum(axis=0)).max())
    distance = spread + ambiguity_set.common_distance
    mass = min(class_weights.min(), ambiguity_set.budget / (2 * float(transport.cost(np.array(distance + spread)))))
    largest_norm = upper / max(mass * distance, TINY)

    def greatest_fall(gradient: Array) -> float:
        return largest_norm * transport.norm.value(gradient).sum() + np.vdot(gradient, coef)

    # By Jensen's inequality again, no rival leads at a class's mean by more than the value over that class's weight.
    farthest_mean = float(transport.norm.value(sums / class_weights[:, None]).max())
    return CoefficientBound(every, greatest_fall, upper / class_weights.min() + largest_norm * farthest_mean)
