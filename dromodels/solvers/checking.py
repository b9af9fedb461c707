"""Our own check of a back end's outcome, on the program as the user stated it."""

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.models.cones import EXPONENTIAL, POWER
from dromodels.solvers.program import Outcome, Program


def row_violations(program: Program, x: Array, sizes: Array) -> Array:
    """How far each row is outside its bounds, over the size of its terms. `sizes` floors |x|."""
    activities = program.activities(x)
    beyond = np.maximum(np.maximum(program.row_lower - activities, activities - program.row_upper), 0)
    terms = abs(program.matrix) @ np.maximum(np.abs(x), sizes) + np.abs(activities - program.matrix @ x) + beyond
    return np.nan_to_num(beyond / np.maximum(terms, 1e-300), nan=np.inf)


def cone_violations(program: Program, x: Array, sizes: Array) -> Array:
    """About how far each cone's arguments are from it, over their size."""
    arguments = program.cone_matrix @ x + program.cone_offset
    terms = abs(program.cone_matrix) @ np.maximum(np.abs(x), sizes) + np.abs(program.cone_offset)
    violations = [np.zeros(0)]
    for family in program.cones:
        v, size = family.of(arguments), np.maximum(family.of(terms).max(axis=1), 1e-300)
        # Near the boundary of their domain these cones are steep, so allow each argument its error.
        first, second, third = (np.maximum(column, 0) + 1e-8 * size for column in v.T[[0, 1, -1]])
        if family.kind == POWER:
            beyond = v[:, 2] - first**family.exponent * second ** (1 - family.exponent)
        elif family.kind == EXPONENTIAL:
            beyond = v[:, 0] - second * np.log(third / second) - np.where(v[:, 1] < 1e-8 * size, 1e-6 * size, 0)
        else:
            beyond = np.linalg.norm(v[:, 1:], axis=1) - v[:, 0]
        violations.append(np.maximum(beyond, 0) / size)
    return np.concatenate(violations)


def dual_bound(program: Program, outcome: Outcome, sizes: Array) -> float:
    """A lower bound on a convex program from the solver's multipliers.

    They never cancel the cost exactly. What is left over is charged as if each variable could go to
    its bound, or by twice its size if that is nearer; so the bound rests partly on the solver's word.
    """
    x, duals = outcome.x, outcome.row_duals
    if x is None or duals is None:
        return -np.inf
    limits = np.where(duals > 0, program.row_lower, program.row_upper)
    duals, limits = np.where(np.isfinite(limits), duals, 0), np.where(np.isfinite(limits), limits, 0)
    jacobian = program.matrix
    if (smooth := program.smooth) is not None:
        jacobian = jacobian + sparse.csr_array(
            (smooth.jacobian(x), tuple(smooth.indices(smooth.slopes, 2))), jacobian.shape
        )
    reduced = program.cost - jacobian.T @ duals
    bound = program.objective(x) - duals @ (program.activities(x) - limits)
    if program.cones:
        reduced = reduced - program.cone_matrix.T @ outcome.cone_duals
        bound -= outcome.cone_duals @ (program.cone_matrix @ x + program.cone_offset)
    room = np.where(reduced > 0, x - program.lower, program.upper - x)
    return float(bound - np.abs(reduced) @ np.minimum(room, 2 * np.maximum(np.abs(x), sizes)))
