"""Finds the coefficients of a linear model that the samples do not determine, and says so."""

import itertools
from collections.abc import Sequence

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import whitening

COLLINEAR = "these columns are collinear on the samples"

# Columns are seldom collinear, and this many rows, with this many more for each parameter, usually show it.
_QUICK_ROWS = 40
_QUICK_ROWS_PER_PARAMETER = 4
# An axis lies in the span of the rows if its projection's squared length is this near to 1. Whitening loses digits.
_IN_SPAN = 1e-6
_MOST_NAMES = 12


def not_unique(names: str, reason: str, is_certain: bool = True) -> str:
    return f"The coefficients are {'' if is_certain else 'perhaps '}not unique for {names}: {reason}."


def tied_columns(samples: Array, rows: Array, is_tested: Array, labels: Sequence[str], has_intercept: bool) -> str:
    """Those of the tested columns, and the intercept, that some combination of them cancels on these rows."""
    columns = np.flatnonzero(is_tested)
    names = list(itertools.compress(labels, is_tested))
    if has_intercept:
        names.append("the intercept")
    if not len(columns):
        return "" if len(rows) else ", ".join(names)
    stride = 1 + len(rows) // (_QUICK_ROWS + _QUICK_ROWS_PER_PARAMETER * len(names))
    for some_rows in (rows,) if stride == 1 else (rows[::stride], rows):
        design = np.ones((len(names), len(some_rows)))
        design[: len(columns)] = samples[some_rows][:, columns].T
        basis = whitening(design)
        if basis.shape[1] == len(names):
            return ""
    # A parameter is determined if its axis lies in the span of the rows.
    projections = np.einsum("ij,ij->i", basis, design @ (design.T @ basis))
    tied = [name for name, projection in zip(names, projections, strict=True) if projection < 1 - _IN_SPAN]
    listed = ", ".join(tied[:_MOST_NAMES])
    return listed if len(tied) <= _MOST_NAMES else f"{listed} and {len(tied) - _MOST_NAMES} more"
