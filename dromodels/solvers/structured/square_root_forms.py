"""The square-root ridge and lasso by their closed forms: min over β of ‖y − Xβ‖ + ‖(β, c)‖, in the norm 2 or 1.

Each returns β and the dual e, which is the residual over its length, or the limit of that where the fit is exact.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from dromodels.inputs import Array

# Singular values below this share of the largest are rounding errors.
_RANK_TOLERANCE = 1e-13
# The ridge's weight is sought within this factor of the squared singular values. Beyond, it stands for 0 or infinity.
_WEIGHT_RANGE = 1e18
# Each pass tries this many weights, and keeps the interval between two. A few secant steps then leave only rounding.
_STEPS = np.linspace(0, 1, 33)
_PASSES = 3
_SECANT_STEPS = 4
# The active set settles in a few rounds, or else cycles.
_MOST_ROUNDS = 25
# With a smaller pivot than this, the active columns are too nearly collinear for their normal equations.
_SMALLEST_PIVOT = 1e-4
# A residual below this share of y is lost in rounding.
_EXACT_FIT = 1e-7


def square_root_ridge(x: Array, y: Array, constant: float) -> tuple[Array, Array] | None:
    """It is ridge regression with the weight τ at which τ ‖(β, c)‖ = ‖y − Xβ‖. None if X or y is 0."""
    left, singular_values, right = np.linalg.svd(x, full_matrices=False)
    is_kept = singular_values > _RANK_TOLERANCE * singular_values.max(initial=0)
    if not (is_kept.any() and y.any()):
        return None
    left = left[:, is_kept]
    singular_values = singular_values[is_kept]
    squares = singular_values**2
    explained = y @ left
    unexplained = y - left @ explained
    if np.linalg.norm(unexplained) < _RANK_TOLERANCE * np.linalg.norm(y):
        unexplained[:] = 0

    low = math.log(min(squares[-1], 1.0) / _WEIGHT_RANGE)
    high = math.log(max(squares[0], np.linalg.norm(y) / constant if constant else 1.0) * _WEIGHT_RANGE)
    if not constant and np.linalg.norm(y @ x) <= np.linalg.norm(y):
        return np.zeros(x.shape[1]), y / np.linalg.norm(y)
    unexplained_square = float(unexplained @ unexplained)

    def mismatches(logs: Array) -> Array:
        """log of ‖(β, c)‖² over ‖residual / τ‖², which rises through 0."""
        weights = np.exp(logs)
        shrunk = (explained / (squares + weights[:, None])) ** 2
        return np.log((shrunk @ squares + constant**2) / (shrunk.sum(axis=1) + unexplained_square / weights**2))

    weight = math.exp(_root(mismatches, low, high))
    shrunk = explained / (squares + weight)
    coef = (singular_values * shrunk) @ right[is_kept]
    # The residual over τ.
    dual = left @ shrunk + unexplained / weight
    return coef, dual / max(np.linalg.norm(dual), math.hypot(np.linalg.norm(coef), constant))


def _root(rising: Callable[[Array], Array], low: float, high: float) -> float:
    """The point of the interval at which a function is nearest to 0. SciPy's root finders are slow to import."""
    for _ in range(_PASSES):
        points = low + (high - low) * _STEPS
        values = rising(points)
        above = np.count_nonzero(values < 0)
        if above in (0, len(points)):
            return high if above else low
        low, high = points[above - 1 : above + 1]
    older, newer = low, high
    at_older, at_newer = values[above - 1 : above + 1]
    for _ in range(_SECANT_STEPS):
        if at_newer == at_older:
            break
        following = min(max(newer - at_newer * (newer - older) / (at_newer - at_older), low), high)
        older, at_older = newer, at_newer
        newer, (at_newer,) = following, rising(np.array([following]))
    return newer


def square_root_lasso(x: Array, y: Array) -> tuple[Array, Array] | None:
    """By the primal-dual active-set method. None if that does not settle, or the fit is exact.

    With the signs s on the active columns, β = β₀ − σ G⁻¹s, for their least squares β₀ and their Gram matrix G.
    The residual's length σ then solves σ² = σ₀² + σ² sᵀG⁻¹s.
    """
    gram = x.T @ x
    longest = float(np.linalg.norm(y))
    coef = np.zeros(x.shape[1])
    residual = y
    length = longest
    signs = np.zeros(len(coef))
    for _ in range(_MOST_ROUNDS):
        if length <= _EXACT_FIT * longest:
            return None
        correlations = residual @ x
        joins = np.where(np.abs(correlations) > length, np.sign(correlations), 0.0)
        new_signs = np.where(signs != 0, signs * (signs * coef > 0), joins)
        if (new_signs == signs).all():
            return (coef, residual / length) if math.isclose(np.linalg.norm(residual), length, rel_tol=1e-8) else None
        signs = new_signs
        active = np.flatnonzero(signs)
        solved = _solved(gram[np.ix_(active, active)], np.column_stack([y @ x[:, active], signs[active]]))
        if solved is None:
            return None
        plain, shrinkage = solved.T
        slack = 1 - signs[active] @ shrinkage
        length = (
            min(float(np.linalg.norm(y - x[:, active] @ plain) / np.sqrt(slack)), longest) if slack > 0 else longest
        )
        coef = np.zeros(len(coef))
        coef[active] = plain - length * shrinkage
        residual = y - x @ coef
    return None


def _solved(gram: Array, right_sides: Array) -> Array | None:
    if not len(gram):
        return right_sides
    sizes = np.sqrt(gram.diagonal())[:, None]
    factor, failed = lapack.dpotrf(gram / sizes / sizes.T)
    if failed or factor.diagonal().min() < _SMALLEST_PIVOT:
        return None
    return lapack.dpotrs(factor, right_sides / sizes)[0] / sizes
