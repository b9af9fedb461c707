"""A sparse design, whose columns fall into three blocks.

    Z   columns of which no two share a row, such as the levels of one factor
    S   the other sparse columns
    F   the dense columns

ZᵀDZ is diagonal, so Z is eliminated at no cost. What remains is a dense matrix for S and F.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import TINY, Cholesky, weighted_gram, whitening
from dromodels.solvers.structured.mehrotra.designs import Solver, TallDesign, for_batch
from dromodels.sparsity import Matrix, rows_of_entries, with_columns_scaled, with_rows_scaled

# A column with entries in more than this share of the rows is quicker to multiply as a dense one.
_DENSE_SHARE = 0.1
# The others explain a column if they leave this share of its sum of squares, which is rounding in a Gram matrix.
_EXPLAINED = 1e-11
# The relative error of an entry of a Gram matrix.
_ROUNDING = 1e-14


class Blocks(NamedTuple):
    """The numbers of the columns in Z, S and F. Columns of zeros are in none."""

    disjoint: Array
    scattered: Array
    filled: Array

    @property
    def n_coupled(self) -> int:
        """The size of the dense matrix."""
        return len(self.scattered) + len(self.filled)


def blocks_of(matrix: Matrix) -> Blocks:
    """Z is filled greedily. In each round, a column joins it if no shorter one that is left shares a row with it."""
    n_rows, n_columns = matrix.shape
    counts = np.bincount(matrix.indices, minlength=n_columns)
    is_filled = counts > _DENSE_SHARE * n_rows
    is_sparse = (counts > 0) & ~is_filled
    ranks = counts.argsort(kind="stable").argsort()
    is_disjoint = np.zeros(n_columns, bool)
    is_left = is_sparse.copy()
    rows = rows_of_entries(matrix)
    columns = matrix.indices
    while is_left.any():
        is_in_play = is_left[columns]
        rows, columns = rows[is_in_play], columns[is_in_play]
        best_ranks = np.full(n_rows, n_columns)
        np.minimum.at(best_ranks, rows, ranks[columns])
        joins = is_left.copy()
        joins[columns[ranks[columns] > best_ranks[rows]]] = False
        is_disjoint |= joins
        is_taken = np.bincount(rows[joins[columns]], minlength=n_rows) > 0
        is_left[columns[is_taken[rows]]] = False
    return Blocks(*map(np.flatnonzero, (is_disjoint, is_sparse & ~is_disjoint, is_filled)))


class _Elimination(NamedTuple):
    """ZᵀDZ; (ZᵀDZ)⁻¹ZᵀD times S and times F; and the Schur complement of S and F."""

    diagonal: Array
    scattered: Matrix
    filled: Array
    complement: Array


class SparseDesign(TallDesign):
    """F is whitened. Columns that the others explain keep the coefficient 0, and have no coordinate."""

    def __init__(self, matrix: Matrix) -> None:
        self.n_parameters = matrix.shape[1]
        self.blocks = blocks_of(matrix)
        # Each block is held with one row for each of its columns.
        columns = sparse.csr_array(matrix.T)
        self.disjoint = columns[self.blocks.disjoint]
        self.scattered = columns[self.blocks.scattered]
        filled = columns[self.blocks.filled].toarray()
        self.filled_basis = whitening(filled)
        self.filled = self.filled_basis.T @ filled
        self._drop_explained_columns()
        self.sparse_rows = sparse.vstack([self.disjoint, self.scattered], format="csr")
        self.n_coordinates = self.sparse_rows.shape[0] + len(self.filled)

    def _drop_explained_columns(self) -> None:
        complement = self._eliminated(np.ones(self.filled.shape[1])).complement
        sizes = np.sqrt(np.append(self.scattered.power(2).sum(axis=1), np.ones(len(self.filled))))
        complement /= np.outer(sizes, sizes)
        is_kept = np.zeros(len(sizes), bool)
        if complement.diagonal().max(initial=0) > _EXPLAINED:
            _, pivots, rank, _ = lapack.dpstrf(complement, tol=_EXPLAINED)
            is_kept[pivots[:rank] - 1] = True
        in_scattered, in_filled = np.split(is_kept, [len(self.blocks.scattered)])
        self.blocks = self.blocks._replace(scattered=self.blocks.scattered[in_scattered])
        self.scattered = self.scattered[in_scattered]
        # In this order, SciPy multiplies by it without a copy.
        self.filled = np.asfortranarray(self.filled[in_filled])
        self.filled_basis = self.filled_basis[:, in_filled]

    def parameters(self, v: Array) -> Array:
        in_sparse, in_filled = np.split(v, [self.sparse_rows.shape[0]])
        theta = np.zeros((self.n_parameters, *v.shape[1:]))
        theta[np.append(self.blocks.disjoint, self.blocks.scattered)] = in_sparse
        theta[self.blocks.filled] = self.filled_basis @ in_filled
        return theta

    def times(self, v: Array) -> Array:
        in_sparse, in_filled = np.split(v, [self.sparse_rows.shape[0]])
        return self.sparse_rows.T @ in_sparse + self.filled.T @ in_filled

    def transposed_times(self, slopes: Array) -> Array:
        return np.concatenate([self.sparse_rows @ slopes, self.filled @ slopes])

    def normal_solver(self, scaling: Array, curvature: Array | None = None) -> Solver:
        if scaling.ndim > 1:
            return for_batch([self.normal_solver(np.ascontiguousarray(each)) for each in scaling.T])
        diagonal, scattered, filled, complement = self._eliminated(scaling)
        factor = Cholesky(complement)

        def solve(right_side: Array) -> Array:
            """It takes a column or several."""
            in_disjoint, in_others = np.split(right_side, [len(diagonal)])
            others = factor.solve(in_others - np.concatenate([scattered.T @ in_disjoint, filled.T @ in_disjoint]))
            in_scattered, in_filled = np.split(others, [scattered.shape[1]])
            disjoint = (in_disjoint.T / diagonal).T - scattered @ in_scattered - filled @ in_filled
            return np.concatenate([disjoint, others])

        return solve

    def _eliminated(self, scaling: Array) -> _Elimination:
        weighted_disjoint = with_columns_scaled(self.disjoint, scaling)
        weighted_scattered = with_columns_scaled(self.scattered, scaling)
        diagonal = np.maximum(weighted_disjoint.multiply(self.disjoint).sum(axis=1), TINY)
        with_scattered = weighted_disjoint @ self.scattered.T
        with_filled = weighted_disjoint @ self.filled.T
        scattered = with_rows_scaled(with_scattered, 1 / diagonal)
        filled = with_rows_scaled(with_filled, 1 / diagonal)

        between = weighted_scattered @ self.filled.T
        others = np.block(
            [
                [(weighted_scattered @ self.scattered.T).toarray(), between],
                [between.T, weighted_gram(self.filled, scaling)],
            ]
        )
        # Z may explain nearly all of a column. What is left must not be mere rounding.
        others.flat[:: len(others) + 1] *= 1 + _ROUNDING
        between = with_scattered.T @ filled
        others -= np.block([[(with_scattered.T @ scattered).toarray(), between], [between.T, with_filled.T @ filled]])
        return _Elimination(diagonal, scattered, filled, others)
