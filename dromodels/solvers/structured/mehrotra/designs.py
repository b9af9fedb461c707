"""The matrix A of a program, and the Newton systems that it solves:

    e = r − A Δv,     Aᵀ D e − C Δv = g,

for a diagonal scaling D ≥ 0, and a curvature C that only a dense design can have.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import Cholesky, dot, weighted_gram
from dromodels.solvers.structured.mehrotra.terms import Bound

# Takes r and g, and gives Δv and e.
System = Callable[[Array, Array], tuple[Array, Array]]
# Takes the right side of linear equations, and gives their solution.
Solver = Callable[[Array], Array]

# The table of a design's products takes at most 16 MB.
_MOST_PRODUCTS = 2_000_000


class Design(ABC):
    """v holds `n_coordinates` numbers, which stand for a change of the parameters θ."""

    n_coordinates: int
    # Whether its systems leave an error in e = r − AΔv, which a second solve must remove.
    needs_refinement = False

    @abstractmethod
    def parameters(self, v: Array) -> Array:
        """The change of θ."""

    @abstractmethod
    def times(self, v: Array) -> Array:
        """Av."""

    @abstractmethod
    def transposed_times(self, slopes: Array) -> Array:
        """Aᵀy."""

    @abstractmethod
    def system(self, scaling: Array, curvature: Array | None = None) -> System:
        """The Newton system, factored."""

    def take(self, programs: Array) -> "Design":
        """The design for only these programs of a batch."""
        return self

    def fit(self, values: Array, weights: Array) -> Array:
        """The v with the least weighted sum of squares of values − Av."""
        v, _ = self.system(weights)(values, np.zeros((self.n_coordinates, *values.shape[1:])))
        return v


class TallDesign(Design):
    """It solves the normal equations, (AᵀDA + C) Δv = AᵀDr − g."""

    @abstractmethod
    def normal_solver(self, scaling: Array, curvature: Array | None) -> Solver: ...

    def system(self, scaling: Array, curvature: Array | None = None) -> System:
        solver = self.normal_solver(scaling, curvature)
        # Side constraints may have variables of their own, after these.
        head = slice(self.n_coordinates)

        def solve(residuals: Array, gradient: Array) -> tuple[Array, Array]:
            right_side = -gradient
            right_side[head] += self.transposed_times(scaling * residuals)
            change = solver(right_side)
            return change, residuals - self.times(change[head])

        return solve


class DenseDesign(TallDesign):
    """`columns` is Aᵀ, and θ changes by basis @ v."""

    def __init__(self, columns: Array, basis: Array) -> None:
        self.columns = columns
        self.basis = basis
        self.n_coordinates = len(columns)

    def parameters(self, v: Array) -> Array:
        return self.basis @ v[: self.n_coordinates]

    def times(self, v: Array) -> Array:
        return (v.T @ self.columns).T

    def transposed_times(self, slopes: Array) -> Array:
        return (slopes.T @ self.columns.T).T

    def normal_solver(self, scaling: Array, curvature: Array | None) -> Solver:
        if scaling.ndim > 1:
            return for_batch([Cholesky(gram).solve for gram in self._grams(scaling)])
        matrix = weighted_gram(self.columns, scaling)
        if curvature is not None:
            curvature[: len(matrix), : len(matrix)] += matrix
            matrix = curvature
        return Cholesky(matrix).solve

    def _grams(self, scaling: Array) -> Array | list[Array]:
        """AᵀDA for each program of a batch. With the products of A's columns at hand, one multiplication gives all."""
        if self.columns.size * self.n_coordinates > 2 * _MOST_PRODUCTS:
            return [weighted_gram(self.columns, each) for each in scaling.T]
        products, positions = self._products
        return (scaling.T @ products.T).take(positions, axis=1)

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """The product of each pair of columns, and the number of the pair at each entry of a symmetric matrix."""
        first, second = np.triu_indices(self.n_coordinates)
        positions = np.empty((self.n_coordinates, self.n_coordinates), np.intp)
        positions[first, second] = positions[second, first] = np.arange(len(first))
        return self.columns[first] * self.columns[second], positions


class RescaledDesign(TallDesign):
    """A batch in which each program multiplies the design's rows by its own column of `factors`."""

    def __init__(self, design: TallDesign, factors: Array) -> None:
        self.design = design
        self.factors = factors
        self.n_coordinates = design.n_coordinates

    def take(self, programs: Array) -> "RescaledDesign":
        return RescaledDesign(self.design, self.factors.T[programs].T)

    def parameters(self, v: Array) -> Array:
        return self.design.parameters(v)

    def times(self, v: Array) -> Array:
        return self.factors * self.design.times(v)

    def transposed_times(self, slopes: Array) -> Array:
        return self.design.transposed_times(self.factors * slopes)

    def normal_solver(self, scaling: Array, curvature: Array | None) -> Solver:
        return self.design.normal_solver(self.factors**2 * scaling, curvature)


def for_batch(solvers: Sequence[Solver]) -> Solver:
    """The solver of a batch, whose right sides are columns."""

    def solve(right_sides: Array) -> Array:
        return np.array([solver(column) for solver, column in zip(solvers, right_sides.T, strict=True)]).T

    return solve


def with_bound(system: System, scaling: Array, rows: slice, bound: Bound, no_gradient: Array) -> System:
    """The system with a term's bound t as a further variable. Δt and ρ come last in Δv and g."""
    column = np.zeros_like(scaling)
    column[rows] = bound.column
    weighted = scaling[rows] * bound.column
    # What a unit of Δt takes from Δv and from e.
    unit_change, unit_excess = system(column, no_gradient)
    pivot = dot(weighted, unit_excess[rows]) + bound.curvature

    def solve(residuals: Array, gradient: Array) -> tuple[Array, Array]:
        change, excess = system(residuals, gradient[:-1])
        bound_change = (dot(weighted, excess[rows]) - gradient[-1]) / pivot
        return np.concatenate(
            [change - bound_change * unit_change, [bound_change]]
        ), excess - bound_change * unit_excess

    return solve
