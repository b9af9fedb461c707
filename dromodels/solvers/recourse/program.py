"""The second stage's linear program, and the solutions of its dual."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.conic.reformulation import power_of_two
from dromodels.solvers.conic.sparse_rows import row_maxima, row_minima

# A reduced cost below this share of the terms that cancel in it is 0 but for rounding.
_COST_ROUNDING = 1e-10
_EQUILIBRATION_PASSES = 2


class Vertices(NamedTuple):
    """Solutions of the dual. For every right-hand side b, the least cost is at least intercepts + duals · b.

    b ends with an amount that is added to the cost, so the last dual is 1. A ray of the dual has 0 there, and then no
    recourse exists where that sum is positive.
    """

    duals: Array
    intercepts: Array

    @classmethod
    def joined(cls, parts: Sequence["Vertices"]) -> "Vertices":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.intercepts)

    def take(self, numbers: Array | slice) -> "Vertices":
        return Vertices(self.duals[numbers], self.intercepts[numbers])

    def put(self, numbers: Array, others: "Vertices") -> None:
        self.duals[numbers] = others.duals
        self.intercepts[numbers] = others.intercepts

    def fingerprints(self) -> Array:
        """Equal for vertices that differ only by rounding, and hardly ever otherwise."""
        mixture = self.duals @ np.sqrt(np.arange(2, self.duals.shape[1] + 2)) + self.intercepts
        mantissas, exponents = np.frexp(mixture)
        return np.ldexp(mantissas.round(11), exponents)

    def commonest(self, most: int) -> "Vertices":
        """The distinct ones, the most frequent first. Ties keep their order."""
        _, firsts, counts = np.unique(self.fingerprints(), return_index=True, return_counts=True)
        order = firsts[np.lexsort((firsts, -counts))]
        return self.take(order[np.isfinite(self.intercepts[order])][:most])


class Units(NamedTuple):
    """The sizes of the rows and of the variables in which the matrix has entries of about 1."""

    rows: Array
    columns: Array


@dataclass(frozen=True, eq=False)
class RecourseProgram:
    """min cost·y  s.t.  row_lower + b ≤ matrix y ≤ row_upper + b,  lower ≤ y ≤ upper.  Only b depends on x and z."""

    cost: Array
    matrix: sparse.csr_array
    row_lower: Array
    row_upper: Array
    lower: Array
    upper: Array

    @property
    def n_rows(self) -> int:
        return len(self.row_lower)

    @property
    def n_columns(self) -> int:
        return len(self.cost)

    @cached_property
    def magnitudes(self) -> sparse.csr_array:
        return abs(self.matrix)

    @cached_property
    def _transposes(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Of the matrix and of its magnitudes. Transposing takes longer than a product with a small batch."""
        return self.matrix.T.tocsr(), self.magnitudes.T.tocsr()

    @cached_property
    def units(self) -> Units:
        rows = np.ones(self.n_rows)
        columns = np.ones(self.n_columns)
        if not self.matrix.nnz or (self.magnitudes.data == 1).all():
            return Units(rows, columns)
        for _ in range(_EQUILIBRATION_PASSES):
            rows = _middle_sizes(self.magnitudes @ sparse.diags_array(columns))
            columns = 1 / _middle_sizes(self.magnitudes.T @ sparse.diags_array(1 / rows))
        return Units(rows, columns)

    @cached_property
    def is_sum_of_maxima(self) -> bool:
        """Whether each variable is free, and only has to be at least the right-hand sides of a run of rows."""
        matrix = self.matrix
        if not self.n_rows or (np.diff(matrix.indptr) != 1).any() or (matrix.data != 1).any():
            return False
        is_in_runs = (np.diff(matrix.indices) >= 0).all() and len(np.unique(matrix.indices)) == self.n_columns
        is_free = np.isinf(self.lower).all() and np.isinf(self.upper).all() and np.isinf(self.row_upper).all()
        return bool(is_in_runs and is_free)

    def part(self, rows: Array, columns: Array) -> "RecourseProgram":
        return RecourseProgram(
            self.cost[columns],
            self.matrix[rows][:, columns],
            self.row_lower[rows],
            self.row_upper[rows],
            self.lower[columns],
            self.upper[columns],
        )

    def recession(self) -> "RecourseProgram":
        """The program in which every finite limit and bound is 0."""
        limits = (self.row_lower, self.row_upper, self.lower, self.upper)
        return RecourseProgram(self.cost, self.matrix, *(np.where(np.isfinite(limit), 0.0, limit) for limit in limits))

    def with_columns(self, matrix: Array | sparse.csr_array, cost: Array) -> "RecourseProgram":
        """The program with more variables, none of them negative."""
        return RecourseProgram(
            np.append(self.cost, cost),
            sparse.hstack([self.matrix, sparse.csr_array(matrix)], format="csr"),
            self.row_lower,
            self.row_upper,
            np.append(self.lower, np.zeros(len(cost))),
            np.append(self.upper, np.full(len(cost), np.inf)),
        )

    @cached_property
    def elastic(self) -> "RecourseProgram":
        """The least total by which the rows must be broken, in their units. Its vertices are this program's rays."""
        breaches = sparse.diags_array(self.units.rows)
        widened = self.with_columns(sparse.hstack([breaches, -breaches]), np.ones(2 * self.n_rows))
        widened.cost[: self.n_columns] = 0
        return widened

    def as_breaches(self, rays: Vertices) -> Vertices:
        """The rays, each scaled down until it is a solution of the elastic program's dual."""
        lengths = np.abs(rays.duals[:, :-1] * self.units.rows).max(axis=1, initial=1.0)
        scaled = np.column_stack([rays.duals[:, :-1] / lengths[:, None], rays.duals[:, -1]])
        return Vertices(scaled, rays.intercepts / lengths)

    def vertices(self, duals: Array, costs: Array) -> Vertices:
        """What a solver's multipliers prove, one set a row. An intercept is −∞ if they prove nothing."""
        limits = np.where(duals > 0, self.row_lower, self.row_upper)
        has_limit = np.isfinite(limits)
        duals = np.where(has_limit, duals, 0.0)
        by_column, magnitudes_by_column = self._transposes
        reduced = costs - (by_column @ duals.T).T
        cancelled = np.abs(costs) + (magnitudes_by_column @ np.abs(duals).T).T
        # A variable whose multipliers are all noise is measured by the others.
        cancelled += _COST_ROUNDING * (cancelled * self.units.columns).max(initial=0) / self.units.columns / TOLERANCE
        bounds = np.where(reduced > 0, self.lower, self.upper)
        is_negligible = np.abs(reduced) <= np.where(np.isfinite(bounds), _COST_ROUNDING, TOLERANCE / 10) * cancelled
        from_rows = (duals * np.where(has_limit, limits, 0.0)).sum(axis=1)
        from_bounds = (reduced * np.where(is_negligible, 0.0, bounds)).sum(axis=1)
        return Vertices(np.column_stack([duals, np.ones(len(duals))]), from_rows + from_bounds)


def _middle_sizes(magnitudes: sparse.csr_array) -> Array:
    """The geometric mean of each row's largest and smallest entry."""
    largest = row_maxima(magnitudes)
    return power_of_two(np.sqrt(largest * np.minimum(row_minima(magnitudes), largest)))
