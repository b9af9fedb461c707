"""The bounds on each variable that the user's linear rows imply, by interval arithmetic."""

from typing import Any

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.solvers.conic.program import Program
from dromodels.solvers.conic.sparse_rows import maxima_by, row_of_entry

# Each round carries a bound through one more row.
_MOST_ROUNDS = 12


def implied_bounds(program: Program) -> tuple[Array, Array]:
    """Lower and upper bounds that hold, to rounding, at every feasible point."""
    is_linear = ~program.own_rows
    if program.smooth is not None:
        is_linear[program.smooth.rows] = False
    below = np.flatnonzero(is_linear & np.isfinite(program.row_upper))
    above = np.flatnonzero(is_linear & np.isfinite(program.row_lower))
    matrix = sparse.vstack([program.matrix[below], -program.matrix[above]], format="csr")
    limits = np.r_[program.row_upper[below], -program.row_lower[above]][row_of_entry(matrix)]
    is_positive = matrix.data > 0

    lower, upper = program.lower, program.upper
    for _ in range(_MOST_ROUNDS):
        implied = (limits - _least_of_other_terms(matrix, lower, upper)) / matrix.data
        highest = -maxima_by(matrix.indices[is_positive], -implied[is_positive], program.n_columns, -np.inf)
        lowest = maxima_by(matrix.indices[~is_positive], implied[~is_positive], program.n_columns, -np.inf)
        # Bounds cross by rounding, or since the program is infeasible. That is for a solver to find.
        lowest = np.clip(lowest, lower, upper)
        highest = np.clip(highest, lowest, upper)
        if (lowest == lower).all() and (highest == upper).all():
            break
        lower, upper = lowest, highest
    return lower, upper


def least_activities(matrix: Any, lower: Array, upper: Array) -> Array:
    """The least value of each row within the bounds."""
    return np.bincount(row_of_entry(matrix), _least_terms(matrix, lower, upper), matrix.shape[0])


def _least_terms(matrix: Any, lower: Array, upper: Array) -> Array:
    return matrix.data * np.where(matrix.data > 0, lower[matrix.indices], upper[matrix.indices])


def _least_of_other_terms(matrix: Any, lower: Array, upper: Array) -> Array:
    """For each entry, the least value of the rest of its row.

    Each row's largest term is kept out of its sum. Subtracting a bound of 1e30 again would leave only rounding.
    """
    rows = row_of_entry(matrix)
    terms = _least_terms(matrix, lower, upper)
    is_top = np.abs(terms) == maxima_by(rows, np.abs(terms), matrix.shape[0])[rows]
    top = maxima_by(rows[is_top], np.flatnonzero(is_top), matrix.shape[0]).astype(int)[rows]
    is_top = top == np.arange(len(terms))
    rest = np.bincount(rows, np.where(is_top, 0.0, terms), matrix.shape[0])[rows]
    with np.errstate(invalid="ignore"):
        others = np.where(is_top, rest, rest - terms + terms[top])
    return np.where(np.isnan(others), -np.inf, others)
