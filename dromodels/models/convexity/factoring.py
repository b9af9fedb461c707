"""Writes a positive semidefinite matrix Q as FᵀF, in the cheapest way that applies.

Rounding is judged after scaling each variable to a diagonal entry of 1, so the verdict does not depend on units.
"""

import math
import sys
from typing import Any

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.models.convexity.form import NotProved

# The error allowed in each entry of the scaled matrix. It covers the sums that make a sample covariance matrix.
ENTRY_ROUNDING = 32 * sys.float_info.epsilon
# A smaller pivot may be what rounding left of a zero. The matrix is then treated as singular.
SMALLEST_PIVOT = 1e-10
# Up to this many variables, or beyond this share of entries, dense arrays are faster than sparse ones.
SMALL = 50
DENSE_SHARE = 0.1
# The most variables in one matrix. Eigenvalues take seconds at the first; a sparse factor can fill in at the second.
LARGEST_DENSE = 2_000
LARGEST_SPARSE = 20_000

Row = dict[int, float]


def square_root(left: list[int], right: list[int], weights: list[float], sizes: list[float]) -> list[Row] | None:
    """The rows of F with ‖Fx‖² = Σ weight · x[left] · x[right], or None if that sum is not convex.

    `sizes` are the diagonal entries as they would be if nothing had cancelled. All are positive.
    """
    n_variables = len(sizes)
    scales = np.sqrt(sizes)
    halves = np.array(weights) / scales[left] / scales[right] / 2
    if not np.isfinite(halves).all():
        return None
    if n_variables <= SMALL or 2 * len(weights) > DENSE_SHARE * n_variables**2:
        half = np.zeros((n_variables, n_variables))
        np.add.at(half, (left, right), halves)
        root = _dense_root(half + half.T)
    else:
        sparse_half = sparse.csr_array((halves, (left, right)), shape=(n_variables, n_variables))
        root = _sparse_root(sparse_half + sparse_half.T, scales)
    return None if root is None else _rows(root, scales)


def too_large(n_variables: int) -> NotProved:
    return NotProved(
        f"a quadratic links {n_variables:,} variables, too many to factor unless it is written as a sum of squares "
        f"(the limit is {LARGEST_DENSE:,}, or {LARGEST_SPARSE:,} if it is sparse and strictly convex)"
    )


def _dense_root(matrix: Array) -> Array | None:
    """Cholesky's factor, which is triangular, or else one row for each positive eigenvalue."""
    if len(matrix) > LARGEST_DENSE:
        raise too_large(len(matrix))
    try:
        root = np.linalg.cholesky(matrix).T
        if root.diagonal().min() ** 2 > SMALLEST_PIVOT:
            return root
    except np.linalg.LinAlgError:
        pass
    eigenvalues, vectors = np.linalg.eigh(matrix)
    # Errors in the entries move an eigenvalue by at most their largest sum over a row.
    tolerance = ENTRY_ROUNDING * max(np.count_nonzero(matrix, axis=1).max(), 1)
    if eigenvalues[0] < -tolerance:
        return None
    kept = eigenvalues > tolerance
    vectors[np.abs(vectors) < sys.float_info.epsilon] = 0.0
    return (vectors[:, kept] * np.sqrt(eigenvalues[kept])).T


def _sparse_root(matrix: Any, scales: Array) -> Any:
    # Dominance depends on the units. Differences such as (x − y)², multiplied out, have it in the user's.
    for units in (scales, np.ones(len(scales))):
        root = _dominant_root(matrix, units)
        if root is not None:
            return root
    if len(scales) > LARGEST_SPARSE:
        raise too_large(len(scales))
    root = _sparse_cholesky(matrix)
    if root is not None:
        return root
    if _sparse_cholesky(matrix + math.sqrt(SMALLEST_PIVOT) * sparse.eye_array(len(scales))) is None:
        return None
    if len(scales) > LARGEST_DENSE:
        raise too_large(len(scales))
    return _dense_root(matrix.toarray())


def _dominant_root(matrix: Any, units: Array) -> Any:
    """xᵀQx = Σ |Qᵢⱼ| (xᵢ ± xⱼ)² + Σ sᵢxᵢ² over i < j, if no surplus sᵢ = Qᵢᵢ − Σ |Qᵢⱼ| is negative."""
    to_units = sparse.diags_array(units)
    matrix = to_units @ matrix @ to_units
    diagonal = matrix.diagonal()
    surplus = diagonal + np.abs(diagonal) - abs(matrix).sum(axis=1)
    tolerance = ENTRY_ROUNDING * np.abs(diagonal)
    if (surplus < -tolerance).any():
        return None
    pairs = sparse.triu(matrix, k=1, format="coo")
    lengths = np.sqrt(np.abs(pairs.data))
    places = (np.tile(np.arange(pairs.nnz), 2), np.r_[pairs.row, pairs.col])
    links = sparse.csr_array((np.r_[lengths, np.sign(pairs.data) * lengths], places), shape=(pairs.nnz, len(units)))
    singles = sparse.diags_array(np.sqrt(np.where(surplus > tolerance, surplus, 0.0)))
    return sparse.vstack([links, singles]) @ sparse.diags_array(1 / units)


def _sparse_cholesky(matrix: Any) -> Any:
    """SciPy has no sparse Cholesky factor, but LU without row exchanges gives U = DLᵀ, and so F = D^(−1/2) U."""
    try:
        factors = sparse.linalg.splu(
            matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
        )
    except RuntimeError:  # The matrix is singular.
        return None
    pivots = factors.U.diagonal()
    if not (pivots > SMALLEST_PIVOT).all() or (factors.perm_r != factors.perm_c).any():
        return None
    root = (sparse.diags_array(pivots**-0.5) @ sparse.csc_array(factors.U))[:, factors.perm_c]
    # Nothing made the elimination symmetric, so check its result.
    return root if abs(root.T @ root - matrix).max() <= ENTRY_ROUNDING else None


def _rows(root: Any, scales: Array) -> list[Row]:
    """The rows of a factor of the scaled matrix, in the user's units and without zeros."""
    if isinstance(root, np.ndarray):
        return [{column: value for column, value in enumerate(row) if value != 0} for row in (root * scales).tolist()]
    rows = sparse.lil_array(root @ sparse.diags_array(scales))
    return [
        dict(zip(columns, values, strict=True)) for columns, values in zip(rows.rows, rows.data, strict=True) if values
    ]
