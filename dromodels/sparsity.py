"""Tables that may be sparse. A large sparse table of features stays a SciPy array in CSR form.

SciPy's sparse module is slow to import, so that is left until there is such a table.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dromodels.inputs import Array, require_dense_fits, require_within_range

# A NumPy array, or a `scipy.sparse.csr_array`.
Matrix = Any

# A table with fewer cells, or with entries in a larger share of them, is solved sooner in dense form.
_LEAST_CELLS = 100_000
_MOST_DENSITY = 0.1


def is_sparse(table: Any) -> bool:
    return hasattr(table, "toarray")


def stays_sparse(table: Any) -> bool:
    """Whether this is a sparse table of real numbers that is worth keeping so."""
    if not (is_sparse(table) and table.ndim == 2 and table.dtype.kind in "biuf"):
        return False
    n_cells = table.shape[0] * table.shape[1]
    return n_cells >= _LEAST_CELLS and table.nnz <= _MOST_DENSITY * n_cells


def as_sparse_table(name: str, table: Any, columns: Sequence[str] | None = None) -> Matrix:
    """A private copy in CSR form, with no entry that is missing, repeated or 0. `columns` are named in messages."""
    from scipy import sparse

    table = sparse.csr_array(table, dtype=float, copy=True)
    table.sum_duplicates()
    table.eliminate_zeros()
    require_within_range(
        name, table.data, columns, position_of=lambda at: (rows_of_entries(table)[at], table.indices[at])
    )
    return table


def rows_of_entries(table: Matrix) -> Array:
    return np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))


def dense(table: Matrix, name: str = "The table") -> Array:
    """The table as a NumPy array. A sparse one is refused if that would not fit in memory."""
    if not is_sparse(table):
        return table
    require_dense_fits(name, table.shape)
    return table.toarray()


def with_rows_scaled(table: Matrix, factors: Array) -> Matrix:
    if not is_sparse(table):
        return table * factors[:, None]
    return with_entries(table, table.data * np.repeat(factors, np.diff(table.indptr)))


def with_columns_scaled(table: Matrix, factors: Array) -> Matrix:
    return with_entries(table, table.data * factors[table.indices]) if is_sparse(table) else table * factors


def with_entries(table: Matrix, entries: Array) -> Matrix:
    """The sparse table with other numbers in the same cells."""
    return type(table)((entries, table.indices, table.indptr), table.shape)


def side_by_side(*tables: Matrix) -> Matrix:
    """Their columns in one table, which is sparse if the first is. A vector is one column."""
    parts = [each[:, None] if each.ndim == 1 else each for each in tables]
    if not is_sparse(parts[0]):
        # Without `out`, the layout in memory would follow that of the parts.
        return np.concatenate(parts, axis=1, out=np.empty((len(parts[0]), sum(part.shape[1] for part in parts))))
    from scipy import sparse

    return sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")


def last_column(table: Matrix) -> Array:
    return dense(table[:, -1:])[:, 0]


def less_offsets(table: Matrix, offsets: Array) -> Matrix:
    """table − offsets. A sparse one fills only the columns that have an offset."""
    if not is_sparse(table):
        return table - offsets
    return table - type(table)(np.ones((table.shape[0], 1))) @ type(table)(offsets[None, :])


def with_rows_replaced(table: Matrix, rows: Array, replacements: Matrix) -> Matrix:
    if not is_sparse(table):
        table = table.copy()
        table[rows] = replacements
        return table
    from scipy import sparse

    sources = np.arange(table.shape[0])
    sources[rows] = len(sources) + np.arange(len(rows))
    return sparse.vstack([table, replacements], format="csr")[sources]


def with_rare_columns(table: Matrix, rows: Array, chosen: Array, columns: Array) -> Array:
    """The `chosen` positions in `rows`, and one more for each column of a dense table that is 0 in all of those."""
    if is_sparse(table):
        return chosen
    missed = columns[~table[rows[chosen]].any(axis=0)[columns]]
    if not len(missed):
        return chosen
    return np.append(chosen, (table[:, missed] != 0)[rows].argmax(axis=0))


def cells_per_row(table: Matrix) -> int:
    """The columns of a dense table that would take as much memory. A sparse entry also takes its column's number."""
    return math.ceil(2 * table.nnz / table.shape[0]) if is_sparse(table) else table.shape[1]


def row_keys(table: Matrix) -> Array:
    """A string of bytes for each row, which equal rows share. These sort much faster than rows of numbers."""
    if not is_sparse(table):
        # Adding 0 turns −0 into 0, whose bytes differ.
        return (table + 0.0).view(np.dtype((np.void, table.itemsize * table.shape[1]))).ravel()
    rows = itertools.starmap(slice, itertools.pairwise(table.indptr.tolist()))
    return np.array([table.indices[row].tobytes() + table.data[row].tobytes() for row in rows], object)
