"""The dense linear algebra that the Newton methods share.

LAPACK is called directly: the systems are so small that the checks in `scipy.linalg` would outlast the factoring.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from dromodels.inputs import Array

# Keeps a divisor off zero, and changes no number that matters.
TINY = 1e-300
# Forming a Gram matrix squares the condition number, so a smaller pivot of its factor has few correct digits.
_SMALLEST_PIVOT = 1e-5
# Singular values below this share of the largest are rounding errors.
RANK_TOLERANCE = 1e-12
# This many samples of a design stay in the processor's cache.
_BLOCK_SIZE = 2048
# Up to this many multiplications, BLAS is quicker with a general product than with a symmetric one.
_SMALL_PRODUCT = 1_000_000
# Relative shifts of the diagonal, tried in turn. The first is just above rounding.
_DIAGONAL_SHIFTS = (1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2)
# A zero on the diagonal is shifted as if it were this share of the mean entry.
_SMALLEST_DIAGONAL = 1e-8


def dot(first: Array, second: Array) -> Any:
    """The inner product of two vectors, or of each pair of columns."""
    return first.dot(second) if first.ndim == 1 else np.einsum("ij,ij->j", first, second)


def whitening(rows: Array) -> Array:
    """A basis B for which Bᵀ rows is orthonormal. It leaves out the directions in which `rows` is 0."""
    if 0 < len(rows) <= rows.shape[1]:
        gram = rows @ rows.T
        norms = np.sqrt(gram.diagonal())
        if norms.all():
            factor, failed = lapack.dpotrf(gram / norms / norms[:, None])
            if not failed and factor.diagonal().min() > _SMALLEST_PIVOT:
                inverse, _ = lapack.dtrtri(factor)
                return inverse / norms[:, None]
    norms = np.linalg.norm(rows, axis=1)
    norms = np.where(norms > 0, norms, 1.0)
    triangle = np.linalg.qr(rows.T / norms, mode="r")
    _, singular_values, vectors = np.linalg.svd(triangle, full_matrices=False)
    kept = singular_values > RANK_TOLERANCE * singular_values.max(initial=0)
    return vectors[kept].T / singular_values[kept] / norms[:, None]


def weighted_gram(design: Array, weights: Array) -> Array:
    """Σᵢ weightᵢ xᵢxᵢᵀ over the columns xᵢ of `design`, for weights that are not negative."""
    if len(weights) > _BLOCK_SIZE:
        gram = np.zeros((len(design), len(design)))
        for start in range(0, len(weights), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            gram += weighted_gram(design[:, block], weights[block])
        return gram
    if design.size * len(design) <= _SMALL_PRODUCT:
        return (design * weights) @ design.T
    scaled = design * np.sqrt(weights)
    return scaled @ scaled.T


class Cholesky:
    """The factor of a Newton matrix. If rounding left the matrix indefinite, its diagonal is shifted."""

    def __init__(self, matrix: Array) -> None:
        # The transpose is in Fortran's order already, and the lower factor is the quicker one.
        self._lower, failed = lapack.dpotrf(matrix.T, True, False)
        if not failed:
            return
        diagonal = np.abs(matrix.diagonal())
        diagonal += _SMALLEST_DIAGONAL * diagonal.mean()
        for shift in _DIAGONAL_SHIFTS:
            self._lower, failed = lapack.dpotrf(matrix.T + np.diag(shift * diagonal + TINY), True)
            if not failed:
                return

    def solve(self, right_side: Array) -> Array:
        # LAPACK refuses a system without unknowns, which a design of zeros leads to.
        if not len(right_side):
            return right_side
        return lapack.dpotrs(self._lower, right_side, True)[0]

    def whitening(self) -> Array:
        """A basis in which the matrix is the identity."""
        if not len(self._lower):
            return self._lower
        inverse, _ = lapack.dtrtri(np.tril(self._lower), True)
        return inverse.T
