"""Finds the coefficients of a linear model that the samples do not determine, and says so."""

import itertools
from collections.abc import Sequence

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import whitening
from dromodels.sparsity import Matrix, is_sparse, side_by_side, with_rare_columns

COLLINEAR = "these columns are collinear on the samples"

# Columns are seldom collinear, and this many rows, with this many more for each parameter, usually show it.
_QUICK_ROWS = 40
_QUICK_ROWS_PER_PARAMETER = 4
# An axis lies in the span of the rows if its projection's squared length is this near to 1. Whitening loses digits.
_IN_SPAN = 1e-6
_MOST_NAMES = 12
# More columns than rows are always tied. Beyond this many, finding out which would take longer than the fit.
_MANY_COLUMNS = 200


def not_unique(names: str, reason: str, is_certain: bool = True) -> str:
    return f"The coefficients are {'' if is_certain else 'perhaps '}not unique for {names}: {reason}."


def tied_columns(samples: Matrix, rows: Array, is_tested: Array, labels: Sequence[str], has_intercept: bool) -> str:
    """Those of the tested columns, and the intercept, that some combination of them cancels on these rows."""
    columns = np.flatnonzero(is_tested)
    names = list(itertools.compress(labels, is_tested))
    if has_intercept:
        names.append("the intercept")
    if not len(columns):
        return "" if len(rows) else ", ".join(names)
    if len(columns) > max(len(rows), _MANY_COLUMNS):
        return f"some of the {len(columns):,} columns"

    def design_on(some_rows: Array) -> Matrix:
        design = samples[some_rows][:, columns]
        return side_by_side(design, np.ones(len(some_rows))) if has_intercept else design

    stride = 1 + len(rows) // (_QUICK_ROWS + _QUICK_ROWS_PER_PARAMETER * len(names))
    if stride > 1:
        some = with_rare_columns(samples, rows, np.arange(0, len(rows), stride), columns)
        if not _are_tied(design_on(rows[some])).any():
            return ""
    tied = list(itertools.compress(names, _are_tied(design_on(rows))))
    listed = ", ".join(tied[:_MOST_NAMES])
    return listed if len(tied) <= _MOST_NAMES else f"{listed} and {len(tied) - _MOST_NAMES} more"


def _are_tied(design: Matrix) -> Array:
    """A parameter is determined if its axis lies in the span of the rows."""
    if is_sparse(design):
        return _are_lost_in_a_refit(design)
    basis = whitening(design.T)
    if basis.shape[1] == design.shape[1]:
        return np.zeros(design.shape[1], bool)
    projections = np.einsum("ij,ij->i", basis, design.T @ (design @ basis))
    return projections < 1 - _IN_SPAN


def _are_lost_in_a_refit(design: Matrix) -> Array:
    """Least squares on the predictions of random parameters gives back only those that the rows determine."""
    from dromodels.solvers.structured.mehrotra.sparse_design import SparseDesign

    lengths = np.sqrt(design.power(2).sum(axis=0))
    theta = np.random.default_rng(0).uniform(1, 2, len(lengths)) / np.where(lengths > 0, lengths, 1.0)
    solver = SparseDesign(design)
    refit = solver.parameters(solver.fit(design @ theta, np.ones(design.shape[0])))
    return np.abs(refit - theta) > _IN_SPAN * theta
