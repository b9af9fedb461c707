"""Least squares under a quadratic cost, or without a ball: the square-root lasso or ridge.

    min over θ of  ‖m(θ)‖ + ε ‖(β, −1)‖_*,     where ‖m‖ is the root mean square of the margins

The worst case is the square of that, and moves each sample in proportion to its margin. The samples enter only through
a triangular factor of their second moments, so after one pass the problem has as many rows as columns.
"""

import math
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import TINY, whitening
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.mehrotra.method import MehrotraMethod, Program
from dromodels.solvers.structured.mehrotra.norms import SmoothNorm
from dromodels.solvers.structured.penalty_rows import (
    design_with_penalty,
    is_wide,
    penalty_direction,
    penalty_terms,
    ridge_fit,
)
from dromodels.solvers.structured.second_moments import compressed, is_compressible
from dromodels.solvers.structured.square_root_forms import square_root_lasso, square_root_ridge
from dromodels.sparsity import is_sparse

# The duality gap falls by this factor.
_REDUCTION = 1e-10
# The root's share of the duality gap on the central path.
_ROOT_DEGREE = 0.5
# A start that fits exactly still needs a positive μ. This is its least value, beside the targets' size.
_SMALLEST_INITIAL_MU = 1e-7
# A fit whose margins are less than this share of its worst case is exact, and its moves come from the dual.
_EXACT_FIT = 1e-7
# The worst case is infinite just below the price of an exact fit, so the price is raised past its rounding error.
PRICE_ROUNDING = 1e-9
# The moves leave this share of the radius unspent, so that rounding does not take them over it.
_BUDGET_ROUNDING = 1e-13
_ROUNDING = 1e-14


class _Fit(NamedTuple):
    """θ; the dual of the root, on the few rows; and the direction in which samples move."""

    theta: Array
    dual: Array
    direction: Array | None


def solve_square_root(margins: Margins, radius: float, unit_cost: float, deadline: Deadline) -> Saddle:
    """Moves of root mean square `radius` cost `unit_cost` times their square."""
    few = compressed(margins)
    theta, dual, direction = _by_closed_form(few, radius) or _by_interior_points(few, radius, deadline)
    root = float(np.linalg.norm(few.at(theta)))
    gain = margins.gain(theta)
    price = gain * (gain * (1 + PRICE_ROUNDING) + root / radius) / unit_cost
    if root > _EXACT_FIT * radius * gain:
        steps = _with_root_mean_square(radius, margins.at(theta), margins.weights)
        return Saddle(theta, margins.weights, margins.weights, direction, steps, price=price, steps_are_signed=True)
    shares, steps = spent_by_splitting(_on_samples(dual, few, margins), radius, margins.weights)
    return Saddle(theta, margins.weights, shares, direction, steps, price=price)


def spent_by_splitting(pattern: Array, radius: float, weights: Array) -> tuple[Array, Array]:
    """The shares and steps of samples that move by radius · pattern on average, and split to spend what is left."""
    steps = np.sqrt(pattern**2 + max(1 - weights @ pattern**2, 0.0))
    shares = (1 + pattern / np.maximum(steps, TINY)) / 2
    return shares, _with_root_mean_square(radius, steps, weights)


def _with_root_mean_square(radius: float, steps: Array, weights: Array) -> Array:
    return steps * (radius * (1 - _BUDGET_ROUNDING) / max(math.sqrt(weights @ steps**2), TINY))


def _by_closed_form(few: Margins, radius: float) -> _Fit | None:
    """Coefficients without a penalty are projected out, and the others are measured so that their penalty is 1."""
    norm = few.norm
    assert norm is not None
    if norm.order not in (2, math.inf) or is_sparse(few.features) or is_wide(few):
        return None
    design = few.design()
    penalties = np.zeros(few.n_parameters)
    penalties[: few.n_features] = radius * norm.units[:-1]
    is_free = penalties == 0
    basis = whitening(design[is_free])
    orthonormal = basis.T @ design[is_free]
    columns = np.vstack([design[~is_free] / penalties[~is_free, None], few.targets])
    sizes = np.abs(columns).max(axis=1, keepdims=True)
    for _ in range(2):
        columns -= columns @ orthonormal.T @ orthonormal
    # What is left of a column that the free ones explain is rounding.
    columns[(np.abs(columns) <= _ROUNDING * sizes).all(axis=1)] = 0
    x = columns[:-1].T
    y = columns[-1]
    found = square_root_ridge(x, y, radius * norm.units[-1]) if norm.order == 2 else square_root_lasso(x, y)
    if found is None:
        return None

    theta = np.zeros(few.n_parameters)
    theta[~is_free] = found[0] / penalties[~is_free]
    theta[is_free] = basis @ (orthonormal @ few.at(theta))
    slope = np.append(-theta[: few.n_features], 1.0)
    direction = norm.steepest(slope)
    # Where a coefficient is 0, the move is the one that leaves it no gradient.
    is_kink = np.zeros(len(slope), bool)
    is_kink[:-1] = (slope[:-1] == 0) & ~is_free[: few.n_features]
    direction[is_kink] = -(found[1] @ few.features)[is_kink[:-1]] / radius
    return _Fit(theta, found[1], direction)


def _by_interior_points(few: Margins, radius: float, deadline: Deadline) -> _Fit:
    design = design_with_penalty(few, radius)
    origin = ridge_fit(design, few, radius)
    values = few.at(origin)
    start_value = np.linalg.norm(values) + radius * few.gain(origin)
    mu = max(start_value, _SMALLEST_INITIAL_MU * (np.linalg.norm(few.targets) or 1.0))
    root = SmoothNorm(2, values, 1.0, mu, degree=_ROOT_DEGREE)
    penalty = penalty_terms(few, origin, radius, mu)
    v = MehrotraMethod(Program(design, [root, *penalty], np.zeros(design.n_coordinates)), deadline, _REDUCTION).run()
    return _Fit(origin + design.parameters(v), root.subgradient, penalty_direction(few, penalty))


def _on_samples(values: Array, few: Margins, margins: Margins) -> Array:
    """The combination of the columns that has these values on the few rows, at every sample."""
    if not is_compressible(margins):
        return values / np.sqrt(margins.weights)
    columns = np.vstack([few.design(), few.targets])
    basis = whitening(columns)
    combination = basis @ (basis.T @ (columns @ values))
    return margins.fitted(combination[:-1]) + combination[-1] * margins.targets
