"""How high an affine function of a loss's arguments can be in a model. Every big-M comes from here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.chance.pieces import AffineRows
from dromodels.solvers.conic.backends import outcomes
from dromodels.solvers.conic.dual_bound import dual_bound
from dromodels.solvers.conic.implied_bounds import implied_bounds, least_activities
from dromodels.solvers.conic.program import Program
from dromodels.solvers.conic.reformulation import Scaled
from dromodels.solvers.conic.simplex import Basis, Simplex
from dromodels.solvers.conic.sizes import variable_sizes

# A bound from a solver is widened by this share of its size, so that the solver's tolerance shuts no point out.
_MARGIN = 1e-6
# This many linear programs take about a second.
_MOST_SOLVES = 500


class MissingBound(Exception):
    """A big-M needs a bound on the argument with this number, from the `side` that is upper or lower."""

    def __init__(self, argument: int, side: str) -> None:
        self.argument = argument
        self.side = side


@dataclass(frozen=True, eq=False)
class Region:
    """The arguments lie within these bounds. `maximum` may know more about a linear function of them."""

    lower: Array
    upper: Array
    maximum: Callable[[Array], float] | None = None

    def highest(self, rows: AffineRows, most_solves: float = math.inf) -> Array:
        """A bound on each row, which may be infinite. Of more rows than `most_solves`, only intervals are asked."""
        matrix = rows.matrix.copy()
        matrix.eliminate_zeros()
        highest = -least_activities(-matrix, self.lower, self.upper)
        if self.maximum is not None and len(highest) <= most_solves:
            for row in np.flatnonzero(np.diff(matrix.indptr)):
                entries = slice(*matrix.indptr[row : row + 2])
                coefficients = np.bincount(matrix.indices[entries], matrix.data[entries], len(self.lower))
                highest[row] = min(highest[row], self.maximum(coefficients))
        return highest + rows.constants

    def ranges(self, rows: AffineRows, most_solves: float = math.inf) -> tuple[Array, Array]:
        return -self.highest(AffineRows(-rows.matrix, -rows.constants), most_solves), self.highest(rows, most_solves)

    def finite_highest(self, rows: AffineRows) -> Array:
        """Raises MissingBound where `highest` is infinite. Very many rows are bounded through the arguments' ranges."""
        n_arguments = len(self.lower)
        if len(rows.constants) <= _MOST_SOLVES + 2 * n_arguments:
            highest = self.highest(rows)
        else:
            identity = AffineRows(sparse.eye_array(n_arguments, format="csr"), np.zeros(n_arguments))
            highest = Region(*self.ranges(identity)).highest(rows)
        for row in np.flatnonzero(highest == np.inf):
            coefficients = rows.matrix[[row]].toarray()[0]
            is_open = np.where(coefficients > 0, self.upper, -self.lower) == np.inf
            argument = int(np.argmax(is_open & (coefficients != 0)))
            raise MissingBound(argument, "upper" if coefficients[argument] > 0 else "lower")
        return highest


class RelaxedModel:
    """Bounds linear functions over a convex program, each by a linear program whose multipliers are checked."""

    def __init__(self, program: Program, deadline: Deadline) -> None:
        self.program = program.continuous()
        self.deadline = deadline
        self._simplex = Simplex(deadline)
        self._basis: Basis | None = None
        self._maxima: dict[bytes, float] = {}

    def region(self, columns: Array, own: Region) -> Region:
        """For arguments in these columns, which also lie in their `own` region."""
        lower, upper = (bounds[columns] for bounds in self._implied_bounds)

        def maximum(coefficients: Array) -> float:
            return self._maximum(np.bincount(columns, coefficients, self.program.n_columns))

        return Region(np.maximum(lower, own.lower), np.minimum(upper, own.upper), maximum)

    @cached_property
    def _implied_bounds(self) -> tuple[Array, Array]:
        return implied_bounds(self.program)

    @cached_property
    def _scaled(self) -> Scaled:
        """The program without its cones."""
        program = self.program
        no_rows = sparse.csr_array((0, program.n_columns))
        linear = replace(program, cones=[], cone_matrix=no_rows, cone_offset=np.zeros(0))
        return Scaled.of(linear, variable_sizes(linear), np.zeros(program.n_columns))

    def _maximum(self, coefficients: Array) -> float:
        key = (coefficients + 0.0).tobytes()
        if key not in self._maxima and not self.deadline.passed:
            highest = self._linear_maximum(coefficients)
            if highest == math.inf and self.program.cones:
                highest = -next(outcomes(self.program.minimising(-coefficients), "auto", self.deadline)).bound
            self._maxima[key] = highest + _MARGIN * abs(highest) if math.isfinite(highest) else math.inf
        return self._maxima.get(key, math.inf)

    def _linear_maximum(self, coefficients: Array) -> float:
        cost = -coefficients * self._scaled.sizes
        unit = np.abs(cost).max()
        program = self._scaled.program.minimising(cost / unit)
        outcome, basis = self._simplex.solve(program, self._basis)
        self._basis = basis or self._basis
        return -dual_bound(program, outcome) * unit
