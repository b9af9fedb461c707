"""Proofs that a scaled conic program is infeasible or unbounded. A solver's word proves neither.

Each proof is the solution of a program that always has one, and we check it like any other solution.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dromodels.convex.cones import EXPONENTIAL, POWER
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.results.solution import ROUNDING, TOLERANCE
from dromodels.solvers.conic import clarabel, highs
from dromodels.solvers.conic.dual_bound import dual_bound
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.residuals import largest_violation, snapped

# The solvers' own tolerance. A smaller violation proves nothing.
_LEAST_VIOLATION = 1e-9
# Along a ray, the cost must fall by this share of its terms. That is more than the ray's errors can explain.
_LEAST_DESCENT = 10 * TOLERANCE
# Distances from a bound at which a value may be noise.
_NOISE_LEVELS = (1e-9, 1e-7, 1e-5)


def conflict(program: Program, deadline: Deadline) -> Array | None:
    """Each row's weight in a proof that the least violation is positive (Farkas's lemma), if there is one."""
    below = np.flatnonzero(np.isfinite(program.row_upper))
    above = np.flatnonzero(np.isfinite(program.row_lower))
    elastic = _elastic(program, below, above)
    outcome = _solved(elastic, deadline)
    if outcome.x is None or outcome.row_duals is None:
        return None
    rounding = ROUNDING * np.abs(outcome.row_duals) @ (abs(elastic.matrix) @ np.abs(outcome.x))
    if not dual_bound(elastic, outcome) > _LEAST_VIOLATION + rounding:
        return None
    return np.bincount(np.r_[below, above], np.abs(outcome.row_duals), program.n_rows)


def improving_ray(program: Program, deadline: Deadline) -> Array | None:
    """A direction in which the cost falls and no constraint ever stops the way, if one is found."""
    recession = recession_of(program, 1.0)
    ray = checked_point(recession, _solved(recession, deadline))
    if ray is not None and program.cost @ ray < 0:
        ray = _sparser(recession, ray, deadline)
    return ray if ray is not None and np.abs(ray).max(initial=0) >= 0.5 and descends(program, ray) else None


def recession_of(program: Program, reach: Array | float) -> Program:
    """The program of the directions that no constraint stops, each column within its `reach`."""
    lower, upper = (np.where(np.isfinite(side), 0.0, side) for side in program.limits)
    recession = replace(program.with_limits(lower, upper), cone_offset=np.zeros(len(program.cone_offset)))
    recession = replace(recession, lower=np.maximum(recession.lower, -reach), upper=np.minimum(recession.upper, reach))
    return recession.minimising(program.cost).continuous()


def descends(program: Program, ray: Array) -> bool:
    # A bound is a sum of our own variables, so it is no more exact than the largest of those.
    own_size = np.abs(ray[program.own_columns]).max(initial=0)
    terms = np.abs(program.cost) @ np.where(program.own_columns, own_size, np.abs(ray))
    return bool(program.cost @ ray < -_LEAST_DESCENT * terms)


def _sparser(recession: Program, ray: Array, deadline: Deadline) -> Array:
    """The ray without the moves that gain nothing: a small charge on its 1-norm takes them out."""
    charge = -(recession.cost @ ray) / np.abs(ray).sum() / 10
    lower = np.where(ray < 0, recession.lower, 0.0)
    upper = np.where(ray > 0, recession.upper, 0.0)
    charged = replace(recession, cost=recession.cost + charge * np.sign(ray), lower=lower, upper=upper)
    sparser = checked_point(recession, _solved(charged, deadline))
    return sparser if sparser is not None and recession.cost @ sparser < recession.cost @ ray / 2 else ray


def checked_point(program: Program, outcome: Outcome) -> Array | None:
    """The outcome's point without its noise, if it meets the constraints."""
    if outcome.x is None:
        return None
    # Our own variables can always be raised to meet our rows, so their noise does no harm.
    floors = np.where(program.own_columns, outcome.sizes, 0.0)
    points = (snapped(program, outcome, noise) for noise in _NOISE_LEVELS)
    return next((x for x in points if largest_violation(program, x, floors) <= TOLERANCE), None)


def _solved(program: Program, deadline: Deadline) -> Outcome:
    return highs.solve(program, deadline) if program.is_linear else clarabel.solve(program, deadline)


def _elastic(program: Program, below: Array, above: Array) -> Program:
    """min t over the program's rows and cones, each widened by t ≥ 0, which is a new last column."""
    rows = sparse.vstack([program.matrix[below], -program.matrix[above]])
    inward = np.zeros(len(program.cone_offset))
    for family in program.cones:
        interior_point = {POWER: [1, 1, 0], EXPONENTIAL: [-1, 1, 1]}.get(family.kind, np.arange(family.size) == 0)
        family.of(inward)[:] = interior_point
    return Program(
        cost=np.r_[np.zeros(program.n_columns), 1.0],
        constant=0.0,
        matrix=sparse.hstack([rows, -np.ones((rows.shape[0], 1))], format="csr"),
        row_lower=np.full(rows.shape[0], -np.inf),
        row_upper=np.r_[program.row_upper[below], -program.row_lower[above]],
        lower=np.r_[program.lower, 0.0],
        upper=np.r_[program.upper, np.inf],
        integer=np.zeros(program.n_columns + 1, bool),
        cone_matrix=sparse.hstack([program.cone_matrix, inward[:, None]], format="csr"),
        cone_offset=program.cone_offset,
        cones=program.cones,
        own_rows=program.own_rows[np.r_[below, above]],
        own_columns=np.r_[program.own_columns, False],
        groups=np.r_[program.groups, program.n_columns],
        start=np.full(program.n_columns + 1, np.nan),
    )
