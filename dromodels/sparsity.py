"""Tables that may be sparse. A large sparse table of features stays a SciPy array in CSR form.

SciPy's sparse module is slow to import, so that is left until there is such a table.
"""

from typing import Any

import numpy as np

from dromodels.inputs import Array, require_dense_fits

# A NumPy array, or a `scipy.sparse.csr_array`.
Matrix = Any


def is_sparse(table: Any) -> bool:
    return hasattr(table, "toarray")


def dense(table: Matrix, name: str = "The table") -> Array:
    """The table as a NumPy array. A sparse one is refused if that would not fit in memory."""
    if not is_sparse(table):
        return table
    require_dense_fits(name, table.shape)
    return table.toarray()


def with_rows_scaled(table: Matrix, factors: Array) -> Matrix:
    if not is_sparse(table):
        return table * factors[:, None]
    return _with_entries(table, table.data * np.repeat(factors, np.diff(table.indptr)))


def with_columns_scaled(table: Matrix, factors: Array) -> Matrix:
    return _with_entries(table, table.data * factors[table.indices]) if is_sparse(table) else table * factors


def _with_entries(table: Matrix, entries: Array) -> Matrix:
    return type(table)((entries, table.indices, table.indptr), table.shape)


def side_by_side(*tables: Matrix) -> Matrix:
    """Their columns in one table, which is sparse if the first is. A vector is one column."""
    if not is_sparse(tables[0]):
        return np.column_stack(tables)
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(each[:, None] if each.ndim == 1 else each) for each in tables], format="csr")
