"""Continuous conic programs, by Clarabel.

Clarabel's form is min c·x subject to b − Ax in a product of cones. It has no bounds and no two-sided rows, so each
finite limit becomes a row of its own.
"""

from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from dromodels.controls import current_controls
from dromodels.convex.cones import EXPONENTIAL, POWER
from dromodels.deadline import Deadline, deferred_interrupt
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import ConeFamily, Outcome, Program
from dromodels.solvers.conic.user_options import bad_value, unknown_option, user_options

# It missed our tight tolerances, but met its own looser ones.
ALMOST_SOLVED = "AlmostSolved"
_STATUS = {
    "Solved": Status.OPTIMAL,
    "PrimalInfeasible": Status.INFEASIBLE,
    "AlmostPrimalInfeasible": Status.INFEASIBLE,
    "AlmostDualInfeasible": Status.UNBOUNDED,
    "DualInfeasible": Status.UNBOUNDED,
    "MaxTime": Status.TIME_LIMIT,
}
# Far tighter than Clarabel's defaults, since the certificate pays for every residual. An answer that falls short of
# them is still returned, and may still be certified.
_OPTIMALITY_TOLERANCE = 1e-11
_INFEASIBILITY_TOLERANCE = 1e-10
_MAX_ITERATIONS = 300
# After a stall: keep further from the boundary, keep the primal-dual scaling for longer, and perturb the system less.
_CAUTIOUS_SETTINGS = {
    "max_step_fraction": 0.8,
    "min_switch_step_length": 1e-3,
    "static_regularization_constant": 1e-10,
}
# z² ≤ xy is ‖(x − y, 2z)‖ ≤ x + y. Clarabel is faster, and usually more accurate, on symmetric cones.
_ROTATION = np.array([[1.0, 1.0, 0.0], [1.0, -1.0, 0.0], [0.0, 0.0, 2.0]])


class _LinearRows(NamedTuple):
    """Rows of A and b, the equalities first. Row i is signs[i] times the program's row or bound origins[i]."""

    matrix: Any
    right_side: Array
    cones: list[Any]
    origins: Array
    signs: Array


def solve(program: Program, deadline: Deadline, cautious: bool = False) -> Outcome:
    """`cautious` takes shorter steps and leaves power cones as they are, which helps after a stall."""
    linear = _linear_rows(program)
    cones, rotation = _nonlinear_cones(program, rotate=not cautious)
    solver = clarabel.DefaultSolver(
        *_objective(program),
        sparse.csc_matrix(sparse.vstack([linear.matrix, -rotation @ program.cone_matrix])),
        np.r_[linear.right_side, rotation @ program.cone_offset],
        linear.cones + cones,
        _settings(deadline, cautious),
    )
    with deferred_interrupt() as interrupted:
        solver.set_termination_callback(lambda _: interrupted())
        found = solver.solve()
    return _outcome(program, found, linear, rotation)


def _objective(program: Program) -> tuple[Any, Array]:
    """The upper triangle of P, and q, in ½ xᵀPx + q·x."""
    if program.proximal is None:
        return sparse.csc_matrix((program.n_columns, program.n_columns)), program.cost
    matrix, target = program.proximal
    return sparse.csc_matrix(sparse.triu(matrix.T @ matrix)), program.cost - target @ matrix


def _linear_rows(program: Program) -> _LinearRows:
    lower, upper = program.limits
    equalities = np.flatnonzero(lower == upper)
    upper_limits = np.flatnonzero(np.isfinite(upper) & (lower != upper))
    lower_limits = np.flatnonzero(np.isfinite(lower) & (lower != upper))
    origins = np.concatenate([equalities, upper_limits, lower_limits])
    signs = np.repeat([1.0, 1.0, -1.0], [len(equalities), len(upper_limits), len(lower_limits)])
    rows_and_bounds = sparse.vstack([program.matrix, sparse.eye_array(program.n_columns)], format="csr")
    return _LinearRows(
        matrix=sparse.diags_array(signs) @ rows_and_bounds[origins],
        right_side=np.concatenate([upper[equalities], upper[upper_limits], -lower[lower_limits]]),
        cones=[clarabel.ZeroConeT(len(equalities)), clarabel.NonnegativeConeT(len(upper_limits) + len(lower_limits))],
        origins=origins,
        signs=signs,
    )


def _nonlinear_cones(program: Program, rotate: bool) -> tuple[list[Any], Any]:
    """Clarabel's cones, and the map from the program's cone rows to theirs."""
    cones = []
    is_rotated = np.zeros(len(program.cone_offset), bool)
    for family in program.cones:
        rotates = rotate and family.kind == POWER and family.exponent == 0.5
        cones += [clarabel.SecondOrderConeT(3) if rotates else _native_cone(family)] * family.n_cones
        is_rotated[family.rows] = rotates
    return cones, _rotation(is_rotated)


def _native_cone(family: ConeFamily) -> Any:
    if family.kind == EXPONENTIAL:
        return clarabel.ExponentialConeT()
    return clarabel.PowerConeT(family.exponent) if family.kind == POWER else clarabel.SecondOrderConeT(family.size)


def _rotation(is_rotated: Array) -> Any:
    """One matrix for all families: building a sparse matrix for each takes longer than a small solve."""
    kept = np.flatnonzero(~is_rotated)
    triples = np.flatnonzero(is_rotated).reshape(-1, 3)
    rows, columns = np.nonzero(_ROTATION)
    entries = np.append(np.ones(len(kept)), np.tile(_ROTATION[rows, columns], len(triples)))
    places = (np.append(kept, triples[:, rows]), np.append(kept, triples[:, columns]))
    return sparse.csr_array((entries, places), shape=(len(is_rotated),) * 2)


def _settings(deadline: Deadline, cautious: bool) -> Any:
    settings = clarabel.DefaultSettings()
    settings.verbose = current_controls().progress.shows_solver_log
    settings.time_limit = deadline.remaining
    settings.max_iter = _MAX_ITERATIONS
    settings.tol_gap_abs = _OPTIMALITY_TOLERANCE
    settings.tol_gap_rel = _OPTIMALITY_TOLERANCE
    settings.tol_feas = _OPTIMALITY_TOLERANCE
    settings.tol_infeas_abs = _INFEASIBILITY_TOLERANCE
    settings.tol_infeas_rel = _INFEASIBILITY_TOLERANCE
    if cautious:
        for name, value in _CAUTIOUS_SETTINGS.items():
            setattr(settings, name, value)
    for name, value in user_options("clarabel").items():
        _require_known(name, value)
        setattr(settings, name, value)
    settings.time_limit = min(settings.time_limit, deadline.remaining)
    return settings


def _require_known(name: str, value: Any) -> None:
    """Clarabel checks some values only when it builds a solver, so this builds one for x ≥ 0."""
    trial = clarabel.DefaultSettings()
    known = [each for each in dir(trial) if not (each.startswith("_") or callable(getattr(trial, each)))]
    if name not in known:
        raise unknown_option("clarabel", name, known)
    default = getattr(trial, name)
    one = sparse.csc_matrix([[1.0]])
    try:
        setattr(trial, name, value)
        clarabel.DefaultSolver(one, np.zeros(1), -one, np.zeros(1), [clarabel.NonnegativeConeT(1)], trial)
    except Exception:  # It raises the base class itself.
        raise bad_value("clarabel", name, value, f"Its default is {default!r}.") from None


def _outcome(program: Program, found: Any, linear: _LinearRows, rotation: Any) -> Outcome:
    """Clarabel's answer in the program's rows and signs."""
    message = str(found.status)
    status = _STATUS.get(message, Status.INACCURATE)
    x = np.clip(found.x, program.lower, program.upper)
    duals = np.array(found.z)
    linear_duals, rotated_duals = np.split(duals, [len(linear.origins)])
    cone_duals = rotation.T @ rotated_duals
    if status in (Status.INFEASIBLE, Status.UNBOUNDED) or not np.isfinite(x.sum() + duals.sum()):
        return Outcome("clarabel", status, cone_duals=np.nan_to_num(cone_duals), message=message)
    limit_duals = np.bincount(linear.origins, -linear.signs * linear_duals, minlength=program.n_rows)
    return Outcome("clarabel", status, x, limit_duals[: program.n_rows], cone_duals, message=message)
