"""How far a point is from feasible. Each row is judged against the sizes of its own terms at that point."""

import numpy as np

from dromodels.convex.cones import EXPONENTIAL, POWER
from dromodels.inputs import Array
from dromodels.results.solution import ROUNDING, TOLERANCE
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.sparse_rows import row_minima

# Near the boundary of their domain the cones are steep, so each argument is allowed this relative error.
_ARGUMENT_ERROR = 1e-8
# In a solver's units, an objective under this share of its terms' sizes may be a noisy 0.
_OBJECTIVE_NOISE = 1e-6


def row_violations(program: Program, x: Array, floors: Array | float = 0.0, origin: Array | float = 0.0) -> Array:
    """How far each row is outside its limits, over the size of its terms.

    A term's size is that of x − origin, and at least `floors`. What the origin and the binaries contribute counts
    as part of the row's constant, so neither an offset nor a big-M that cancels can hide a violation.
    """
    magnitudes = abs(program.matrix)
    activities = program.activities(x)
    limits = np.clip(activities, program.row_lower, program.row_upper)
    origin = np.where(program.binary, x, origin)
    steps = np.where(program.binary, 0.0, np.maximum(np.abs(x - origin), floors))
    sizes = magnitudes @ steps + np.abs(limits - program.matrix @ origin) + np.abs(activities - program.matrix @ x)
    sizes += ROUNDING / TOLERANCE * (magnitudes @ np.abs(x))
    if program.binary.any():
        only_binaries = (magnitudes @ ~program.binary == 0) & (np.diff(magnitudes.indptr) > 0)
        sizes += np.where(only_binaries, row_minima(magnitudes), 0)
    return np.nan_to_num(np.abs(activities - limits) / np.maximum(sizes, 1e-300), nan=np.inf)


def cone_violations(program: Program, x: Array, floors: Array | float = 0.0) -> Array:
    """About how far each cone's arguments are from it, over their size."""
    arguments = program.cone_arguments(x)
    terms = abs(program.cone_matrix) @ np.maximum(np.abs(x), floors) + np.abs(program.cone_offset)
    violations = [np.zeros(0)]
    for family in program.cones:
        v = family.of(arguments)
        sizes = family.of(terms)
        if family.has_one_unit:
            sizes = np.broadcast_to(sizes.max(axis=1, keepdims=True), sizes.shape)
        padded = np.maximum(v, 0) + _ARGUMENT_ERROR * sizes + 1e-300
        if family.kind == POWER:
            excess = v[:, 2] - padded[:, 0] ** family.exponent * padded[:, 1] ** (1 - family.exponent)
            size = sizes[:, 2]
        elif family.kind == EXPONENTIAL:
            excess = v[:, 0] - padded[:, 1] * np.log(padded[:, 2] / padded[:, 1])
            size = sizes[:, :2].max(axis=1)
            # At y = 0 the cone is x ≤ 0, and the padding of y can add this much.
            excess -= np.where(v[:, 1] < _ARGUMENT_ERROR * sizes[:, 1], TOLERANCE * size, 0)
        else:
            excess = np.linalg.norm(v[:, 1:], axis=1) - v[:, 0]
            size = sizes[:, 0]
        violations.append(np.maximum(excess, 0) / np.maximum(size, 1e-290))
    return np.concatenate(violations)


def largest_violation(program: Program, x: Array, floors: Array | float = 0.0) -> float:
    """The worst relative violation of a row or a cone."""
    return float(np.r_[row_violations(program, x, floors), cone_violations(program, x, floors), 0].max())


def priced_violation(program: Program, outcome: Outcome) -> float:
    """To first order, what the outcome's objective gains by its violations. Each may be tiny, and their sum not."""
    assert outcome.x is not None
    if outcome.row_duals is None:
        return 0.0
    activities = program.activities(outcome.x)
    misses = np.clip(activities, program.row_lower, program.row_upper) - activities
    gain = np.maximum(outcome.row_duals * misses, 0).sum()
    if program.cones and len(outcome.cone_duals):
        slacks = np.bincount(program.cone_of_row, outcome.cone_duals * program.cone_arguments(outcome.x))
        gain += np.maximum(-slacks, 0).sum()
    return float(gain)


def is_objective_noise(program: Program, x: Array, sizes: Array | float) -> bool:
    """Whether the objective's terms are about as near to 0 as their bounds allow, for a solver with these units."""
    costs = np.abs(program.cost)
    distances = np.abs(x - np.clip(0.0, program.lower, program.upper))
    return bool(costs @ distances <= _OBJECTIVE_NOISE * np.sum(costs * sizes))


def snapped(program: Program, outcome: Outcome, distance: float) -> Array:
    """The outcome's point, with values within `distance` of a bound or of 0, in the solver's units, put there.

    Interior-point methods stop just short of a bound, and a row whose terms should all be 0 then holds only noise.
    """
    assert outcome.x is not None
    x = np.where(program.integer, np.round(outcome.x), outcome.x)
    for target in (program.lower, program.upper, 0.0):
        x = np.where(np.abs(x - target) <= distance * outcome.sizes * ~program.integer, target, x)
    return np.clip(x, program.lower, program.upper)
