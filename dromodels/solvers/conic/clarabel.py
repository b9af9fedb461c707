"""Continuous conic programs, by Clarabel."""

from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from dromodels.convex.cones import EXPONENTIAL, POWER
from dromodels.deadline import Deadline, deferred_interrupt
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import ConeFamily, Outcome, Program

_STATUS = {
    "Solved": Status.OPTIMAL,
    "PrimalInfeasible": Status.INFEASIBLE,
    "AlmostPrimalInfeasible": Status.INFEASIBLE,
    "AlmostDualInfeasible": Status.UNBOUNDED,
    "DualInfeasible": Status.UNBOUNDED,
    "MaxTime": Status.TIME_LIMIT,
}
# z² ≤ xy is ‖(x − y, 2z)‖ ≤ x + y. Clarabel is faster, and usually more accurate, on symmetric cones.
_ROTATION = np.array([[1.0, 1.0, 0.0], [1.0, -1.0, 0.0], [0.0, 0.0, 2.0]])


def _native(family: ConeFamily, rotate: bool) -> tuple[Any, Any]:
    """Clarabel's cone for a family, and the map from the family's rows to that cone's."""
    identity = sparse.eye_array(family.size * family.n_cones)
    if family.kind == EXPONENTIAL:
        return clarabel.ExponentialConeT(), identity
    if family.kind != POWER:
        return clarabel.SecondOrderConeT(family.size), identity
    if family.exponent == 0.5 and rotate:
        return clarabel.SecondOrderConeT(3), sparse.kron(sparse.eye_array(family.n_cones), _ROTATION, format="csr")
    return clarabel.PowerConeT(family.exponent), identity


def solve(program: Program, deadline: Deadline, cautious: bool = False) -> Outcome:
    """`cautious` takes shorter steps and leaves power cones as they are, which helps after a stall."""
    n_columns, n_rows = len(program.cost), len(program.row_lower)
    rows = sparse.vstack([program.matrix, sparse.eye_array(n_columns)], format="csr")
    lower, upper = program.limits
    equal = lower == upper
    sides = [np.flatnonzero(side) for side in (equal, np.isfinite(upper) & ~equal, np.isfinite(lower) & ~equal)]
    chosen, signs = np.concatenate(sides), np.repeat([1.0, 1.0, -1.0], list(map(len, sides)))
    cones = [clarabel.ZeroConeT(len(sides[0])), clarabel.NonnegativeConeT(len(chosen) - len(sides[0]))]
    maps = [sparse.eye_array(0)]
    for family in program.cones:
        cone, rotation = _native(family, rotate=not cautious)
        cones += [cone] * family.n_cones
        maps.append(rotation)
    rotation = sparse.block_diag(maps, format="csr")

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.time_limit, settings.max_iter = False, deadline.remaining, 300
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    settings.tol_infeas_abs = settings.tol_infeas_rel = 1e-10
    if cautious:
        settings.max_step_fraction, settings.min_switch_step_length = 0.8, 1e-3
        settings.static_regularization_constant = 1e-10
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix((n_columns, n_columns)),
        program.cost,
        sparse.csc_matrix(sparse.vstack([sparse.diags_array(signs) @ rows[chosen], -rotation @ program.cone_matrix])),
        np.r_[signs * np.where(signs > 0, upper[chosen], lower[chosen]), rotation @ program.cone_offset],
        cones,
        settings,
    )
    with deferred_interrupt() as interrupted:
        solver.set_termination_callback(lambda _: interrupted())
        found = solver.solve()
    status = _STATUS.get(str(found.status), Status.INACCURATE)
    x, duals = np.clip(found.x, program.lower, program.upper), np.array(found.z)
    cone_duals = rotation.T @ duals[len(chosen) :]
    if status in (Status.INFEASIBLE, Status.UNBOUNDED) or not np.isfinite(x.sum() + duals.sum()):
        return Outcome("clarabel", status, cone_duals=np.nan_to_num(cone_duals), message=str(found.status))
    row_duals = np.bincount(chosen, -signs * duals[: len(chosen)], len(lower))[:n_rows]
    return Outcome("clarabel", status, x, row_duals, cone_duals, message=str(found.status))
