"""Changes of variables and of units that leave a program's solution as it is, and the way back."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from dromodels.convex.cones import POWER
from dromodels.inputs import Array
from dromodels.solvers.conic.program import Outcome, Program, Proximal
from dromodels.solvers.conic.residuals import row_violations
from dromodels.solvers.conic.sparse_rows import row_maxima, row_of_entry, with_same_places

# A row whose variables are all fixed is left out if it holds this well.
_FIXED_ROW_TOLERANCE = 1e-8
# Terms cancel if they are this many times their sum.
_CANCELLATION = 1e4
# Costs are divided by their median, unless that would make the largest more than this.
_LARGEST_COST = 1e5
_SMALLEST_INTEGER_COST = 1e-1
_LARGEST_INTEGER_COST = 1e11
# HiGHS can loop for ever on integers beyond 2³¹. From this size on, rounding afterwards changes nothing that counts.
_LARGEST_INTEGER = 1e8


def power_of_two(sizes: Array) -> Array:
    """The nearest power of 2, by which one can multiply without rounding. It is 1 for 0."""
    return 2.0 ** np.round(np.log2(np.where(sizes > 0, sizes, 1.0)))


def substituted(program: Program, origin: Array, basis: sparse.csr_array) -> Program:
    """The rows, cones and cost in terms of u, where x = origin + basis @ u. The bounds are left to the caller."""
    at_origin = program.matrix @ origin
    matrix = (program.matrix @ basis).tocsr()
    matrix.eliminate_zeros()
    return replace(
        program,
        cost=program.cost @ basis,
        constant=program.objective(origin),
        matrix=matrix,
        row_lower=program.row_lower - at_origin,
        row_upper=program.row_upper - at_origin,
        cone_matrix=(program.cone_matrix @ basis).tocsr(),
        cone_offset=program.cone_arguments(origin),
    )


def without_fixed_columns(program: Program) -> tuple[Program, Array]:
    """The program in x − origin, where each fixed column is 0 and appears nowhere; and that origin."""
    is_fixed = (program.lower == program.upper) & ~program.smooth_columns
    origin = np.where(is_fixed, program.lower, _offsets_in_bounds(program))
    reduced = program
    if is_fixed.any() or origin.any() or not program.matrix.data.all():
        reduced = substituted(program, origin, sparse.diags_array(np.where(is_fixed, 0.0, 1.0), format="csr"))
    reduced = replace(reduced, lower=program.lower - origin, upper=program.upper - origin)
    reduced = reduced.fixing(is_fixed, np.zeros(program.n_columns))
    if program.smooth is None:
        is_empty = np.diff(reduced.matrix.indptr) == 0
        reduced = reduced.without_rows(is_empty & (row_violations(program, origin) <= _FIXED_ROW_TOLERANCE))
    return reduced, origin


def _offsets_in_bounds(program: Program) -> Array:
    """Bounds that keep a variable far from 0 and cancel in some row, as the earliest start in a schedule does."""
    nearest = np.where(program.integer | program.smooth_columns, 0.0, np.clip(0.0, program.lower, program.upper))
    if not nearest.any():
        return nearest
    rows = sparse.vstack([program.matrix, program.cone_matrix], format="csr")
    limits = np.where(np.isfinite(program.row_upper), program.row_upper, program.row_lower)
    constants = np.r_[-limits, program.cone_offset]
    cancels = (constants != 0) & (abs(rows) @ np.abs(nearest) > _CANCELLATION * np.abs(rows @ nearest + constants))
    return np.where(abs(rows).T @ cancels > 0, nearest, 0.0)


@dataclass(frozen=True, eq=False)
class Scaled:
    """`program` has (x − origin) / sizes as its variables, and rows, cones and costs of about 1.

    Its objective leaves out `constant`, which would only loosen a solver's relative tolerances.
    """

    program: Program
    origin: Array
    sizes: Array
    row_scales: Array
    cone_map: sparse.csr_array | None
    cost_scale: float
    constant: float

    @classmethod
    def of(cls, program: Program, sizes: Array, origin: Array) -> "Scaled":
        program = replace(program, integer=program.integer & (sizes < _LARGEST_INTEGER))
        sizes = np.where(program.integer, 1.0, sizes)
        moved = _in_units(program, sizes, origin)
        row_scales = 1 / power_of_two(_row_sizes(moved))
        cost_scale = 1 / _typical_cost(moved)
        scaled = replace(
            moved,
            cost=moved.cost * cost_scale,
            constant=0.0,
            matrix=with_same_places(moved.matrix, moved.matrix.data * row_scales[row_of_entry(moved.matrix)]),
            row_lower=moved.row_lower * row_scales,
            row_upper=moved.row_upper * row_scales,
            smooth=program.smooth and program.smooth.scaled(row_scales, sizes),
        )
        if program.proximal is not None:
            matrix, target = program.proximal
            root = np.sqrt(cost_scale)
            scaled_matrix = with_same_places(matrix, root * matrix.data * sizes[matrix.indices])
            scaled = replace(scaled, proximal=Proximal(scaled_matrix, root * (target - matrix @ origin)))
        cone_map = _cone_map(moved) if program.cones else None
        if cone_map is not None:
            scaled = replace(scaled, cone_matrix=cone_map @ moved.cone_matrix, cone_offset=cone_map @ moved.cone_offset)
        return cls(scaled, origin, sizes, row_scales, cone_map, cost_scale, moved.constant)

    def restored(self, outcome: Outcome) -> Outcome:
        """An outcome for the scaled program, in the original's units."""
        outcome = replace(outcome, bound=outcome.bound / self.cost_scale + self.constant, sizes=self.sizes)
        if outcome.x is not None:
            outcome = replace(outcome, x=self.origin + self.sizes * outcome.x)
        if outcome.row_duals is not None:
            row_duals = outcome.row_duals[: len(self.row_scales)]
            outcome = replace(outcome, row_duals=row_duals * self.row_scales / self.cost_scale)
        if self.cone_map is not None and len(outcome.cone_duals):
            outcome = replace(outcome, cone_duals=self.cone_map.T @ outcome.cone_duals / self.cost_scale)
        return outcome


def _in_units(program: Program, sizes: Array, origin: Array) -> Program:
    """The program in (x − origin) / sizes."""
    at_origin = program.matrix @ origin
    matrix = program.matrix
    cone_matrix = program.cone_matrix
    return replace(
        program,
        cost=program.cost * sizes,
        constant=program.objective(origin),
        matrix=with_same_places(matrix, matrix.data * sizes[matrix.indices]),
        row_lower=program.row_lower - at_origin,
        row_upper=program.row_upper - at_origin,
        lower=(program.lower - origin) / sizes,
        upper=(program.upper - origin) / sizes,
        cone_matrix=with_same_places(cone_matrix, cone_matrix.data * sizes[cone_matrix.indices]),
        cone_offset=program.cone_arguments(origin),
        start=(program.start - origin) / sizes,
    )


def _row_sizes(program: Program) -> Array:
    """Each row's largest coefficient. An empty row is measured by how far it is from holding."""
    largest = row_maxima(program.matrix)
    if program.smooth is not None:
        return largest
    return np.where(largest > 0, largest, np.maximum(program.row_lower, -program.row_upper))


def _typical_cost(program: Program) -> float:
    """Dividing by this makes weights of 1/N about 1, and so the masses that are their multipliers."""
    costs = np.sort(np.abs(program.cost[program.cost != 0]))
    if not len(costs):
        return 1.0
    # This takes a tenth of the time of np.median, which counts in a small master.
    median = (costs[len(costs) // 2] + costs[(len(costs) - 1) // 2]) / 2
    typical = max(median, costs.max() / _LARGEST_COST)
    if program.integer.any():
        # No multipliers check the bound of branch and bound, so no cost may come near its tolerances.
        typical = max(min(typical, costs.min() / _SMALLEST_INTEGER_COST), costs.max() / _LARGEST_INTEGER_COST)
    return float(power_of_two(np.array(typical)))


def _cone_map(program: Program) -> sparse.csr_array:
    """A linear map of the cones onto themselves that brings their arguments to about 1."""
    sizes = row_maxima(program.cone_matrix)
    scales = np.empty(len(sizes))
    # In an exponential cone, a change of the third argument's units adds a multiple of the second to the first.
    from_next = np.zeros(len(sizes))
    for family in program.cones:
        arguments = family.of(sizes)
        if not family.is_own or family.mixes_units:
            arguments = np.maximum(arguments, np.abs(family.of(program.cone_offset)))
        if family.has_one_unit:
            family.of(scales)[:] = 1 / power_of_two(arguments.max(axis=1, keepdims=True))
            continue

        # The arguments of this power or exponential have units of their own.
        x_scale, y_scale, z_scale = 1 / power_of_two(arguments.T)
        if family.kind == POWER:
            z_scale = x_scale**family.exponent * y_scale ** (1 - family.exponent)
        else:
            x_scale = y_scale
            family.of(from_next)[:, 0] = y_scale * np.log(z_scale / y_scale)
        family.of(scales)[:] = np.c_[x_scale, y_scale, z_scale]
    return sparse.diags_array([scales, from_next[:-1]], offsets=[0, 1], format="csr")
