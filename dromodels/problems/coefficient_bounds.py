"""Proven bounds on the optimal coefficients of the linear models."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dromodels.inputs import Array

# Which coefficients are known to be bounded at an optimum, and a bound on gradient·(coef − optimum).
CoefficientBound = tuple[Array, Callable[[Array], float]]


def regression_bound(problem: Any, coef: Array, upper: float) -> CoefficientBound | None:
    transport, d = problem.ambiguity_set.transport, len(problem.dims)
    if problem.fixed_vector is not None:
        return np.ones(d, bool), lambda _: 0.0
    if transport is None or problem.ambiguity_set.support is not None:
        return None
    # Moving all mass by ℓ, up or down, gives a loss of at least min(α, 1 − α) ℓ ‖β‖_*.
    length = transport.delta + transport.reach(problem.ambiguity_set.budget)
    reach = upper / (min(problem.quantile, 1 - problem.quantile) * length)
    norm, movable = transport.norm.on(np.arange(d)), transport.norm.units[:d] > 0

    def charge(gradient: Array) -> float:
        gradient = gradient[0] * movable
        return float(reach * norm.value(gradient) + gradient @ coef[0])

    return movable, charge


def classification_bound(problem: Any, coef: Array, upper: float) -> CoefficientBound | None:
    every, ambiguity_set = np.ones(len(problem.dims), bool), problem.ambiguity_set
    if (bound := problem.coef_bound) is not None:
        return every, lambda gradient: bound * np.linalg.norm(gradient) + np.vdot(gradient, coef)
    transport = ambiguity_set.transport
    if transport is None or transport.is_hard or ambiguity_set.support:
        return None
    totals = np.bincount(problem.codes, ambiguity_set.weights, len(problem.classes))
    if not (transport.norm.units.all() and totals.all()):
        return None
    # The adversary can take the mass μ from two classes, and put their means 2ℓ apart the wrong way round.
    # By Jensen's inequality that costs a decision at least μℓ times the dual norm of their rows' difference.
    means = np.array([ambiguity_set.weights * (problem.codes == code) @ problem.samples for code in range(len(totals))])
    spread = float(transport.norm.value(means / totals[:, None] - means.sum(axis=0)).max())
    length = spread + transport.delta + transport.reach(ambiguity_set.budget)
    mass = min(totals.min(), ambiguity_set.budget / (2 * float(transport.cost(np.array(length + spread)))))
    reach = upper / max(mass * length, 1e-300)
    return every, lambda gradient: reach * transport.norm.value(gradient).sum() + np.vdot(gradient, coef)
