"""The Wasserstein worst case of a maximum of two pieces, as a search over one number."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dromodels.inputs import Array
from dromodels.models.statement import dual_exponent

# Brent's method stops within 3e-8 of its argument's size, so the minimum lies well within this share of it.
_BRENT_ERROR = 1e-6
# The absolute error allowed in an argument that is at most a few hundred in size. It is below rounding.
_ARGUMENT_TOLERANCE = 1e-16


def two_piece_worst_case(pieces: Array, gains: Array, weights: Array, order: float) -> float:
    """The Wasserstein worst case of max(L₀, L₁), where a move of one radius adds gains[k] to Lₖ.

    The share π of the mass with the largest L₁ − L₀ takes L₁. By Hölder's inequality the worst case is the maximum
    over π of E[L₀] + E[L₁ − L₀; top π] + ((1 − π) g₀ᵠ + π g₁ᵠ)^(1/q), which is concave in π.
    """
    leads = pieces[1] - pieces[0]
    descending = np.argsort(-leads)
    shares = np.append(0, weights[descending].cumsum())
    top_sums = np.append(0, (weights * leads)[descending].cumsum())
    base = float(weights @ pieces[0])
    q = dual_exponent(order)

    def negated_loss(share: float) -> float:
        rise = row_norms(gains[None, :] * np.array([1 - share, share]) ** (1 / q), q)[0]
        return -(base + np.interp(share, shares, top_sums) + rise)

    return -least_value(negated_loss, [0.0, 0.5, 1.0])


def row_norms(rows: Array, order: float) -> Array:
    """The norm of each row. Dividing by the largest entry first keeps a high order from overflowing."""
    largest = np.abs(rows).max(axis=1, initial=0.0)
    if order == math.inf:
        return largest
    return largest * np.linalg.norm(rows / np.where(largest > 0, largest, 1.0)[:, None], order, axis=1)


def least_value(function: Callable[[float], float], grid: Sequence[float]) -> float:
    """The minimum, between the ends of the grid, of a function that falls and then rises. It may have kinks."""
    # SciPy's optimizers take longer to import than most fits take to run.
    from scipy.optimize import minimize_scalar

    def search(centre: float, low: float, high: float) -> tuple[float, float]:
        found = minimize_scalar(
            lambda step: function(min(max(centre + step, low), high)),
            bounds=(low - centre, high - centre),
            method="bounded",
            options={"xatol": _ARGUMENT_TOLERANCE},
        )
        return centre + found.x, found.fun

    values = [function(point) for point in grid]
    best = int(np.argmin(values))
    low = grid[max(best - 1, 0)]
    high = grid[min(best + 1, len(grid) - 1)]
    rough, _ = search(0.0, low, high)
    # At a kink the error in the argument is an error in the value. Searching for the step from `rough` removes it.
    error = _BRENT_ERROR * abs(rough)
    _, least = search(rough, max(rough - error, low), min(rough + error, high))
    return float(min(least, values[best]))
