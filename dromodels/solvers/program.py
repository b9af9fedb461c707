"""An optimization problem as sparse matrices, and what a back end reports about it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dromodels.certify.solution import Status
from dromodels.inputs import Array


class ConeFamily(NamedTuple):
    """`count` cones of one kind and `size` rows each, from row `start` of the cone matrix on."""

    kind: str
    exponent: float
    size: int
    start: int
    n_cones: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.size * self.n_cones)

    def of(self, vector: Array) -> Array:
        """This family's part of a vector over the cone rows, one cone a row."""
        return vector[self.rows].reshape(self.n_cones, self.size)


@dataclass(frozen=True, eq=False)
class Program:
    """min cost·x + constant  s.t.  row_lower ≤ Ax + h(x) ≤ row_upper,  Gx + g in the cones,  bounds on x.

    h is `smooth`: a user's nonlinear terms that are no cone, or None.
    Columns with the same number in `groups` have values of about the same size.
    """

    cost: Array
    constant: float
    matrix: Any
    row_lower: Array
    row_upper: Array
    lower: Array
    upper: Array
    integer: Array
    cone_matrix: Any
    cone_offset: Array
    cones: list[ConeFamily]
    groups: Array
    smooth: Any = None

    @property
    def is_linear(self) -> bool:
        return not self.cones and self.smooth is None

    def objective(self, x: Array) -> float:
        return float(self.cost @ x + self.constant)

    def activities(self, x: Array) -> Array:
        return self.matrix @ x + (0 if self.smooth is None else self.smooth.values(x))

    def fixing(self, columns: Array, x: Array) -> "Program":
        """The program with the masked columns held at their values in `x`."""
        lower, upper = np.where(columns, x, self.lower), np.where(columns, x, self.upper)
        return replace(self, lower=lower, upper=upper, integer=self.integer & ~columns)

    def without_rows(self, rows: Array) -> "Program":
        """The program with the masked rows left in place but unbounded."""
        lower, upper = np.where(rows, -np.inf, self.row_lower), np.where(rows, np.inf, self.row_upper)
        return replace(self, row_lower=lower, row_upper=upper)

    def with_rows(self, matrix: Any, lower: Array, upper: Array) -> "Program":
        return replace(
            self,
            matrix=sparse.vstack([self.matrix, matrix], format="csr"),
            row_lower=np.r_[self.row_lower, lower],
            row_upper=np.r_[self.row_upper, upper],
            smooth=self.smooth and replace(self.smooth, n_rows=len(self.row_lower) + len(lower)),
        )

    def bounding_objective(self, x: Array) -> "Program":
        """The program with a row that keeps its objective at most what it is at `x`."""
        return self.with_rows(sparse.csr_array(self.cost[None, :]), np.array([-np.inf]), np.array([self.cost @ x]))

    def admitting(self, x: Array) -> "Program":
        """The program with its rows widened by whatever a solver's `x` misses them by."""
        rows, equal = self.activities(x), self.row_lower == self.row_upper
        lower, upper = np.minimum(self.row_lower, rows), np.maximum(self.row_upper, rows)
        return replace(self, row_lower=np.where(equal, rows, lower), row_upper=np.where(equal, rows, upper))

    def without_cones_on(self, columns: Array) -> "Program":
        """The program without the families of cones that involve the masked columns."""
        involved, rows, cones = abs(self.cone_matrix) @ columns > 0, list[int](), []
        for family in self.cones:
            if not involved[family.rows].any():
                cones.append(family._replace(start=len(rows)))
                rows += range(family.rows.start, family.rows.stop)
        return replace(self, cone_matrix=self.cone_matrix[rows], cone_offset=self.cone_offset[rows], cones=cones)

    @cached_property
    def cone_of_row(self) -> Array:
        """The number of the cone that each row of the cone matrix belongs to."""
        sizes = [np.full(family.n_cones, family.size) for family in self.cones]
        return np.repeat(np.arange(sum(map(len, sizes))), np.concatenate([*sizes, np.zeros(0, int)]))


@dataclass(frozen=True, eq=False)
class Outcome:
    """A solver's word. Its status is not ours until a certificate agrees.

    Multipliers have one sign in every back end: cost = Aᵀ row_duals + Gᵀ cone_duals + reduced costs.
    If the program is infeasible, `cone_duals` may hold the cones' part of a proof.
    """

    solver: str
    status: Status
    x: Array | None = None
    row_duals: Array | None = None
    cone_duals: Array = field(default_factory=lambda: np.zeros(0))
    bound: float = -np.inf
