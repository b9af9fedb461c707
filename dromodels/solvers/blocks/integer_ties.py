"""The columns that one integer decides, as `make == 50 * batches` does."""

from typing import NamedTuple

import numpy as np

from dromodels.solvers.conic.program import Program


class Tie(NamedTuple):
    """A column is `start` plus `step` times the column `integer`."""

    integer: int
    start: float = 0.0
    step: float = 1.0


def integer_ties(program: Program) -> dict[int, Tie]:
    """By column: each integer itself, and each other column that shares an equality with one integer alone."""
    ties = {column: Tie(column) for column in np.flatnonzero(program.integer).tolist()}
    if not ties:
        return ties
    linear = program.without_smooth_terms()
    matrix = linear.matrix
    for row in np.flatnonzero((np.diff(matrix.indptr) == 2) & (linear.row_lower == linear.row_upper)):
        places = matrix.indptr[row] + np.arange(2)
        places = places[program.integer[matrix.indices[places]].argsort()]
        column, integer = matrix.indices[places].tolist()
        own, other = matrix.data[places].tolist()
        if program.integer[integer] and own and other:
            ties.setdefault(column, Tie(integer, linear.row_lower[row] / own, -other / own))
    return ties
