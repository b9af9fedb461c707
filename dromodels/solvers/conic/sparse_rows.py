"""Row-wise reductions that SciPy's sparse matrices lack."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from dromodels.inputs import Array


def maxima_by(labels: Array, values: Array, count: int, empty: float = 0.0) -> Array:
    """The largest of the values with each label, and at least `empty`."""
    largest = np.full(count, empty)
    np.maximum.at(largest, labels, values)
    return largest


def row_maxima(matrix: Any) -> Array:
    """The largest magnitude in each row; 0 in an empty one."""
    matrix = matrix.tocsr()
    starts = matrix.indptr[:-1]
    is_filled = starts < matrix.indptr[1:]
    largest = np.zeros(len(starts))
    largest[is_filled] = np.maximum.reduceat(np.abs(matrix.data), starts[is_filled])
    return largest


def row_minima(matrix: Any) -> Array:
    """The smallest magnitude among each row's nonzero entries; infinity in an empty one."""
    entries = matrix.tocoo()
    magnitudes = np.where(entries.data == 0, np.inf, np.abs(entries.data))
    return -maxima_by(entries.row, -magnitudes, matrix.shape[0], -np.inf)


def with_entries(matrix: Any, values: Array) -> sparse.csr_array:
    """A CSR matrix with other values in the same places, and without those that are 0."""
    changed = sparse.csr_array((np.array(values, float), matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    changed.eliminate_zeros()
    return changed


def with_same_places(matrix: Any, values: Array) -> sparse.csr_array:
    """A CSR matrix with other values, none of them 0. This skips SciPy's checks of the places."""
    changed = copy.copy(matrix)
    changed.data = values
    changed.indices = matrix.indices.copy()
    changed.indptr = matrix.indptr.copy()
    return changed


def widened(matrix: Any, n_columns: int) -> sparse.csr_array:
    """A CSR matrix with empty columns added."""
    wider = with_same_places(matrix, matrix.data)
    wider.resize(matrix.shape[0], n_columns)
    return wider


def row_of_entry(matrix: Any) -> Array:
    """The row of each stored entry of a CSR matrix."""
    return np.arange(matrix.shape[0]).repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def indicator(labels: Array, count: int) -> sparse.csr_array:
    """The matrix whose row i has a 1 in column labels[i]."""
    return sparse.csr_array((np.ones(len(labels)), np.array(labels), np.arange(len(labels) + 1)), (len(labels), count))
