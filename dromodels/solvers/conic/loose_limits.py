"""Solves a scaled program without the limits that are far beyond its sizes, and puts back those that turn out to bind.

A bound of 1e20 ruins an interior-point method's relative tolerances, and gives the simplex method a vertex to wander
to. Leaving it out is a relaxation: its lower bound holds, and so does its solution if that meets the limit.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.proofs import improving_ray
from dromodels.solvers.conic.reformulation import Scaled, power_of_two
from dromodels.solvers.conic.sparse_rows import row_maxima, with_same_places

# A limit is loose if it is this many times the size of its row's terms.
_LOOSE = 1e3
# After this many rounds every limit is put back.
_MOST_ROUNDS = 8


def solve_scaled(
    program: Program, sizes: Array, origin: Array, solve: Callable[[Program], Outcome], deadline: Deadline
) -> tuple[Outcome, Program]:
    """What `solve` finds, in the program's own units; and the scaled relaxation that it last saw."""
    # Smooth terms can be concave, and then a far bound is just where the solution lies.
    binds = np.array([np.append(np.zeros(program.n_rows, bool), program.smooth_columns)] * 2)
    for round_number in range(_MOST_ROUNDS + 1):
        scaled = Scaled.of(program, sizes, origin)
        relaxed = scaled.program
        left_out = _is_loose(relaxed, sizes / scaled.sizes) & ~binds & (round_number < _MOST_ROUNDS)
        if left_out.any():
            relaxed = relaxed.with_limits(*np.where(left_out, [[-np.inf], [np.inf]], relaxed.limits))
        outcome = solve(relaxed)
        if not left_out.any() or deadline.passed or outcome.status == Status.INFEASIBLE:
            break

        if outcome.status != Status.UNBOUNDED and outcome.x is not None:
            broken = left_out & (_slacks(scaled.program, outcome.x) < 0)
        elif program.smooth is None and (ray := improving_ray(relaxed, deadline)) is not None:
            broken, step = _first_to_block(scaled.program, ray, left_out)
            sizes = power_of_two(np.maximum(sizes, step * np.abs(ray) * scaled.sizes))
        else:
            broken = left_out & (outcome.status == Status.UNBOUNDED)
        if not broken.any():
            break
        binds |= broken
    return replace(scaled.restored(outcome), sizes=sizes), relaxed


def _is_loose(program: Program, sizes: Array) -> Array:
    """For the lower limits and then the upper ones."""
    slacks = _slacks(program, np.zeros(program.n_columns))
    is_far = np.isfinite(slacks) & (slacks > _LOOSE)
    return is_far & (slacks > _LOOSE * _term_sizes(program, sizes)) if is_far.any() else is_far


def _slacks(program: Program, x: Array) -> Array:
    """How far each row and column is above its lower limit, and then below its upper one."""
    lower, upper = program.limits
    activities = np.concatenate([program.activities(x), x])
    return np.array([activities - lower, upper - activities])


def _term_sizes(program: Program, sizes: Array) -> Array:
    matrix = program.matrix
    return np.maximum(np.r_[row_maxima(with_same_places(matrix, matrix.data * sizes[matrix.indices])), sizes], 1.0)


def _first_to_block(program: Program, ray: Array, left_out: Array) -> tuple[Array, float]:
    """The limits that the ray meets first, or at about that distance; and the distance, which is 0 if it meets none."""
    rates = np.r_[program.matrix @ ray, ray]
    approach = np.array([-rates, rates])
    blocking = left_out & (approach > 0)
    if not blocking.any():
        return blocking, 0.0
    steps = np.where(blocking, _slacks(program, np.zeros(len(ray))) / np.where(blocking, approach, 1.0), np.inf)
    return steps <= _LOOSE * steps.min(), float(steps.min())
