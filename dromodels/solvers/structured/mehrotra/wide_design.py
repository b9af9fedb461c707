"""A design with fewer samples than coefficients, which solves Newton's equations on the samples' side.

The coordinates are u = units · β for the penalised coefficients, and f for the free ones. The rows are

    samples    X  F
    penalty    I  0      and at most one row of zeros, for the target's unit.

With the scalings D of the samples and h of the penalty, eliminating Δu leaves equations in the samples' α = De:

    (D⁻¹ + X h⁻¹ Xᵀ) α + F Δf = r_samples − X (r_penalty − g_u / h),     Fᵀα = g_f.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import TINY, Cholesky, weighted_gram, whitening
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.mehrotra.designs import Design, Solver, System, for_batch
from dromodels.sparsity import Matrix, dense, is_sparse, with_columns_scaled

# Eigenvalues of a Gram matrix below this share of the largest are rounding errors.
_RANK_TOLERANCE = 1e-13


class WideDesign(Design):
    needs_refinement = True

    def __init__(self, margins: Margins) -> None:
        can_move = margins.can_move[:-1]
        self.n_samples = margins.n_samples
        self.is_penalised = np.zeros(margins.n_parameters, bool)
        self.is_penalised[: margins.n_features] = can_move
        self.units = margins.units[:-1][can_move]
        self.penalised = with_columns_scaled(margins.features[:, can_move], 1 / self.units)
        self.free, self._free_parameters = _orthonormal(margins.with_intercept(margins.features[:, ~can_move]))
        self.transposed = self.penalised.T
        self.n_coordinates = len(self.units) + self.free.shape[1]
        self.n_rows = self.n_samples + np.count_nonzero(margins.can_move)
        self.samples = slice(self.n_samples)
        self.penalty = slice(self.n_samples, self.n_samples + len(self.units))

    def parameters(self, v: Array) -> Array:
        u, f = np.split(v, [len(self.units)])
        theta = np.empty((len(self.is_penalised), *v.shape[1:]))
        theta[self.is_penalised] = (u.T / self.units).T
        theta[~self.is_penalised] = self._free_parameters(f)
        return theta

    def times(self, v: Array) -> Array:
        u, f = np.split(v, [len(self.units)])
        rows = np.zeros((self.n_rows, *v.shape[1:]))
        rows[self.samples] = self.penalised @ u + self.free @ f
        rows[self.penalty] = u
        return rows

    def transposed_times(self, slopes: Array) -> Array:
        of_samples = slopes[self.samples]
        return np.concatenate([self.transposed @ of_samples + slopes[self.penalty], self.free.T @ of_samples])

    def system(self, scaling: Array, curvature: Array | None = None) -> System:
        of_samples = scaling[self.samples]
        inverse_of_penalty = 1 / scaling[self.penalty]
        if scaling.ndim == 1:
            solver = self._solver(of_samples, inverse_of_penalty)
        else:
            solver = for_batch(list(map(self._solver, of_samples.T, inverse_of_penalty.T)))

        def solve(residuals: Array, gradient: Array) -> tuple[Array, Array]:
            in_u, in_f = np.split(gradient, [len(self.units)])
            right_side = residuals[self.samples] - self.penalised @ (
                residuals[self.penalty] - inverse_of_penalty * in_u
            )
            alpha, f_change = np.split(solver(np.concatenate([right_side, in_f])), [self.n_samples])
            # e comes from α, since r − AΔv would lose the digits that a large scaling magnifies.
            excess = np.copy(residuals)
            excess[self.samples] = alpha / of_samples
            excess[self.penalty] = inverse_of_penalty * (in_u - self.transposed @ alpha)
            return np.concatenate([residuals[self.penalty] - excess[self.penalty], f_change]), excess

        return solve

    def _solver(self, of_samples: Array, inverse_of_penalty: Array) -> Solver:
        """That of one program's equations in α and Δf."""
        return kernel_solver(self._kernel(inverse_of_penalty), self.free, 1 / of_samples)

    def _kernel(self, weights: Array) -> Array:
        """X diag(weights) Xᵀ. Under the 2-norm, the weights are all the same."""
        if not len(weights) or weights.min() == weights.max():
            return weights[:1].sum() * self.plain_kernel
        return _kernel(self.penalised, weights)

    @cached_property
    def plain_kernel(self) -> Array:
        """XXᵀ."""
        return _kernel(self.penalised, np.ones(len(self.units)))


def kernel_solver(kernel: Array, free: Array, diagonal: Array | float = 0.0) -> Solver:
    """That of (kernel + diagonal) α + F f = r and Fᵀα = g, for the `free` columns F. It overwrites the kernel."""
    n_samples = len(kernel)
    # Near a vertex, only the free columns keep the equations regular. Adding a multiple of F times the second to
    # the first makes that one regular by itself.
    multiple = kernel.trace() / n_samples
    kernel += np.dot(multiple * free, free.T)
    kernel.flat[:: n_samples + 1] += diagonal
    factor = Cholesky(kernel)
    solved_free = factor.solve(free)
    complement = Cholesky(free.T @ solved_free)

    def solve(right_side: Array) -> Array:
        in_f = right_side[n_samples:]
        first = factor.solve(right_side[:n_samples])
        shift = complement.solve(free.T @ first - in_f)
        return np.concatenate([first - solved_free @ shift, shift + multiple * in_f])

    return solve


def _orthonormal(table: Matrix) -> tuple[Array, Callable[[Array], Array]]:
    """Orthonormal columns that span those of the table, and the map from their coefficients to the table's."""
    if not is_sparse(table) or table.shape[1] <= table.shape[0]:
        basis = whitening(dense(table).T)
        return table @ basis, lambda coefficients: basis @ coefficients
    # A basis would be dense and as large as the table, so the map goes through the table itself.
    weights = 1 / np.maximum(table.power(2).sum(axis=0), TINY)
    values, vectors = np.linalg.eigh(_kernel(table, weights))
    is_kept = values > _RANK_TOLERANCE * values[-1]
    inverse = vectors[:, is_kept] / values[is_kept]
    weighted = with_columns_scaled(table, weights)
    return vectors[:, is_kept], lambda coefficients: weighted.T @ (inverse @ coefficients)


def _kernel(table: Matrix, weights: Array) -> Array:
    if is_sparse(table):
        return (with_columns_scaled(table, weights) @ table.T).toarray()
    return weighted_gram(table, weights)
