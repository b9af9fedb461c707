"""Logistic loss, where each feature of a sample may lie anywhere in an interval.

With the margin c at the intervals' centres, the worst loss is log(1 + exp(c + Σⱼ half-widthⱼ · tⱼ)) for the least
t ≥ |β|. That is smooth in θ and t.
"""

import numpy as np
from scipy.special import expit

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.intervals import NEGLIGIBLE_MOVE
from dromodels.solvers.structured.linear_algebra import TINY, weighted_gram
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.smooth_program import LocalModel, minimiser


def solve_logistic_in_intervals(centres: Margins, half_widths: Array, deadline: Deadline) -> Saddle | None:
    """The arguments are those of `solve_in_intervals`, and the coefficients must be free. None if the method fails."""
    moving = np.flatnonzero(centres.weights @ half_widths)
    n_parameters = centres.n_parameters
    # The variables are θ and then t, in units in which each changes the margins by about 1.
    design = np.vstack([-centres.design(), half_widths[:, moving].T])
    sizes = np.abs(design) @ centres.weights
    sizes[moving] += sizes[n_parameters:]
    sizes[n_parameters:] = sizes[moving]
    sizes[sizes == 0] = 1.0
    design /= sizes[:, None]
    identity = np.eye(len(design))
    coefficients = identity[:, moving]
    bounds = identity[:, n_parameters:]
    normals = np.hstack([coefficients - bounds, -coefficients - bounds])

    def shares_at(v: Array) -> Array:
        return expit(centres.targets + v @ design)

    def model_at(v: Array, _: Array) -> LocalModel:
        shares = shares_at(v)
        hessian = weighted_gram(design, centres.weights * shares * (1 - shares))
        return LocalModel(design @ (centres.weights * shares), hessian, -v @ normals, normals)

    found = minimiser(model_at, len(design), deadline)
    if found is None:
        return None
    v = found.v
    shares = shares_at(v)
    # Each feature moves as far as it takes to cancel its coefficient's gradient.
    gradient = design @ (centres.weights * shares)
    direction = np.zeros(half_widths.shape[1])
    direction[moving] = np.clip(gradient[moving] / np.maximum(gradient[n_parameters:], TINY), -1, 1)
    direction[np.abs(direction) < NEGLIGIBLE_MOVE] = 0.0
    return Saddle((v / sizes)[:n_parameters], centres.weights, shares, direction, steps=np.ones(len(shares)))
