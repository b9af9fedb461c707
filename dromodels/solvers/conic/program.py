"""An optimization problem as sparse matrices, and what a back end reports about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dromodels.convex.cones import EXPONENTIAL, POWER
from dromodels.inputs import Array
from dromodels.results.solution import Status

# From this many coefficients, Ipopt and the simplex method take seconds on a primal or a dual of ours. Their time grows
# with the square of the samples, and Clarabel's only in proportion.
_LARGE = 30_000
# Ipopt's factorisation gathers the arguments of norms into one dense front, which no time limit can interrupt. From
# this many it takes a second, and at three times as many a minute.
_MOST_NORM_ARGUMENTS = 1_000
# With this many cones of any kind Ipopt takes two seconds, and with twice as many it can stall.
_MOST_CONES = 1_000
# The cones of powers and exponentials have this many rows. Only a norm has more.
_NARROW_CONE = 3


class ConeFamily(NamedTuple):
    """`n_cones` cones of one kind and `size` rows each, from row `start` of the cone matrix on.

    `is_own` marks the cones of a primal or dual that we stated. The others restate a user's terms.
    The arguments of one of ours have the same unit, unless it `mixes_units`, as one for a square does.
    """

    kind: str
    exponent: float
    size: int
    start: int
    n_cones: int
    is_own: bool = True
    mixes_units: bool = False

    @property
    def has_one_unit(self) -> bool:
        return self.kind not in (POWER, EXPONENTIAL) or (self.is_own and not self.mixes_units)

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.size * self.n_cones)

    def of(self, vector: Array) -> Array:
        """This family's part of a vector over the cone rows, one cone a row."""
        return vector[self.rows].reshape(self.n_cones, self.size)


class Proximal(NamedTuple):
    """½ ‖matrix x − target‖²."""

    matrix: Any
    target: Array


@dataclass(frozen=True, eq=False)
class Program:
    """min cost·x + constant  s.t.  row_lower ≤ Ax + h(x) ≤ row_upper,  Gx + g in the cones,  bounds on x.

    h is `smooth`: a user's nonlinear terms that are not proved convex, or None.
    `own_rows` and `own_columns` mark a primal or dual that we stated; the rest is the user's.
    Columns with the same number in `groups` have values of about the same size.
    `start` holds values that the user gave, and NaN elsewhere.
    A `proximal` term steers Clarabel. It is no part of the objective that a bound refers to.
    `needs_bound` is false if the caller proves its own lower bound, so that the multipliers need not be checked.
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
    own_rows: Array
    own_columns: Array
    groups: Array
    start: Array
    smooth: Any = None
    proximal: Proximal | None = None
    needs_bound: bool = True

    @property
    def n_rows(self) -> int:
        return len(self.row_lower)

    @property
    def n_columns(self) -> int:
        return len(self.cost)

    @property
    def is_linear(self) -> bool:
        return not self.cones and self.smooth is None

    @property
    def n_coefficients(self) -> int:
        return self.matrix.nnz + self.cone_matrix.nnz

    @property
    def is_large(self) -> bool:
        """Whether it is continuous, and so large that Clarabel should be asked first."""
        n_norm_arguments = sum(family.size * family.n_cones for family in self.cones if family.size > _NARROW_CONE)
        n_cones = sum(family.n_cones for family in self.cones)
        is_hard_for_ipopt = n_norm_arguments > _MOST_NORM_ARGUMENTS or n_cones > _MOST_CONES
        return (self.n_coefficients > _LARGE or is_hard_for_ipopt) and not self.integer.any()

    @property
    def binary(self) -> Array:
        return self.integer & (self.lower >= 0) & (self.upper <= 1)

    @property
    def smooth_columns(self) -> Array:
        """Which columns h involves."""
        involved = np.zeros(self.n_columns, bool)
        if self.smooth is not None:
            involved[list(self.smooth.variables)] = True
        return involved

    @property
    def in_own_constraints(self) -> Array:
        """Which columns our own rows and cones involve."""
        involved = np.zeros(self.n_columns, bool)
        involved[self.matrix.indices[np.repeat(self.own_rows, np.diff(self.matrix.indptr))]] = True
        for family in self.cones:
            if family.is_own:
                involved[self.cone_matrix[family.rows].indices] = True
        return involved

    @cached_property
    def cone_of_row(self) -> Array:
        """The number of the cone that each row of the cone matrix belongs to."""
        sizes = [family.size for family in self.cones]
        counts = [family.n_cones for family in self.cones]
        return np.repeat(np.arange(sum(counts)), np.repeat(np.array(sizes, int), counts))

    @property
    def limits(self) -> tuple[Array, Array]:
        """The lower and the upper limits of the rows, each followed by the bounds of the columns."""
        return np.concatenate([self.row_lower, self.lower]), np.concatenate([self.row_upper, self.upper])

    def with_limits(self, lower: Array, upper: Array) -> "Program":
        rows = self.n_rows
        return replace(self, row_lower=lower[:rows], row_upper=upper[:rows], lower=lower[rows:], upper=upper[rows:])

    def objective(self, x: Array) -> float:
        return float(self.cost @ x + self.constant)

    def activities(self, x: Array) -> Array:
        return self.matrix @ x + (0 if self.smooth is None else self.smooth.values(x))

    def cone_arguments(self, x: Array) -> Array:
        return self.cone_matrix @ x + self.cone_offset

    def minimising(self, cost: Array) -> "Program":
        return replace(self, cost=cost, constant=0.0)

    def starting_at(self, x: Array) -> "Program":
        return replace(self, start=x)

    def without_smooth_terms(self) -> "Program":
        """The relaxation without the rows that hold them."""
        if self.smooth is None:
            return self
        return replace(self, smooth=None).without_rows(np.isin(np.arange(self.n_rows), self.smooth.rows))

    def continuous(self) -> "Program":
        """The relaxation in which no column need be a whole number."""
        return replace(self, integer=np.zeros(self.n_columns, bool))

    def fixing(self, columns: Array, x: Array) -> "Program":
        """The program with the masked columns held at their values in `x`."""
        lower = np.where(columns, x, self.lower)
        upper = np.where(columns, x, self.upper)
        return replace(self, lower=lower, upper=upper, integer=self.integer & ~columns)

    def without_rows(self, rows: Array) -> "Program":
        """The program with the masked rows left in place but unbounded."""
        lower = np.where(rows, -np.inf, self.row_lower)
        upper = np.where(rows, np.inf, self.row_upper)
        return replace(self, row_lower=lower, row_upper=upper)

    def with_rows(self, matrix: Any, lower: Any = -np.inf, upper: Any = np.inf) -> "Program":
        count = matrix.shape[0]
        return replace(
            self,
            matrix=sparse.vstack([self.matrix, sparse.csr_array(matrix)], format="csr"),
            row_lower=np.r_[self.row_lower, np.broadcast_to(lower, count)],
            row_upper=np.r_[self.row_upper, np.broadcast_to(upper, count)],
            own_rows=np.r_[self.own_rows, np.zeros(count, bool)],
            smooth=self.smooth and replace(self.smooth, n_rows=self.n_rows + count),
        )

    def with_cost_at_most(self, limit: float) -> "Program":
        """The program with the row cost·x ≤ limit."""
        return self.with_rows(self.cost[None, :], upper=limit)

    def admitting(self, x: Array) -> "Program":
        """The program with its rows widened by whatever a solver's `x` misses them by."""
        activities = self.activities(x)
        is_equality = self.row_lower == self.row_upper
        lower = np.where(is_equality, activities, np.minimum(self.row_lower, activities))
        upper = np.where(is_equality, activities, np.maximum(self.row_upper, activities))
        return replace(self, row_lower=lower, row_upper=upper)

    def part(self, *, own: bool) -> "Program":
        """The program with only our rows and cones, or with only the user's."""
        rows: list[int] = []
        cones = []
        for family in self.cones:
            if family.is_own == own:
                cones.append(family._replace(start=len(rows)))
                rows += range(family.rows.start, family.rows.stop)
        kept = replace(self, cone_matrix=self.cone_matrix[rows], cone_offset=self.cone_offset[rows], cones=cones)
        return kept.without_rows(self.own_rows != own)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a solver found, and its own `message`. Its status is not ours until a certificate agrees.

    Multipliers have one sign in every back end: cost = Aᵀ row_duals + Gᵀ cone_duals + reduced costs.
    If the program is infeasible, `cone_duals` may hold the cones' part of a proof.
    `bound` is a lower bound on the optimum. If we cannot check it, `bound_source` says on whose word it rests.
    `sizes` are the units in which the solver saw x.
    `culprits` are the rows of a proof of infeasibility, or the columns of a ray, the weightiest first.
    `culprit_blocks` are the numbers of a model's blocks that such a proof rests on.
    A solver that saw the user's model, and not its program, gives `constraint_duals` in place of `row_duals`.
    `block_multipliers` may spare the certificate a solve of its own for the block whose bound is in that column.
    """

    solver: str
    status: Status
    x: Array | None = None
    row_duals: Array | None = None
    cone_duals: Array = field(default_factory=lambda: np.zeros(0))
    bound: float = -np.inf
    message: str = ""
    sizes: Array | float = 1.0
    culprits: tuple[int, ...] = ()
    culprit_blocks: tuple[int, ...] = ()
    bound_source: str = ""
    constraint_duals: Mapping[Any, float] | None = None
    block_multipliers: Mapping[int, Any] = field(default_factory=dict)

    def restricted(self, columns: Array, rows: Array, cone_rows: Array) -> "Outcome":
        """The outcome for a part of its program, given where each of the part's entries is. An entry at −1 gets 0."""
        places = (rows if self.status == Status.INFEASIBLE else columns).tolist() if self.culprits else []
        numbers = {place: number for number, place in enumerate(places)}
        return replace(
            self,
            x=None if self.x is None else np.append(self.x, 0.0)[columns],
            row_duals=None if self.row_duals is None else np.append(self.row_duals, 0.0)[rows],
            cone_duals=np.append(self.cone_duals, 0.0)[cone_rows] if len(self.cone_duals) else self.cone_duals,
            sizes=np.append(self.sizes, 1.0)[columns] if np.ndim(self.sizes) else self.sizes,
            culprits=tuple(numbers[culprit] for culprit in self.culprits if culprit in numbers),
        )
