"""Linear and mixed-integer linear programs, by HiGHS."""

import highspy
import numpy as np

from dromodels.deadline import Deadline, deferred_interrupt
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import Outcome, Program

# HiGHS drops smaller coefficients, and takes no lower setting.
_SMALLEST_COEFFICIENT = 1e-12
# At 1e-9, branch and bound calls some feasible programs infeasible.
_MIP_TOLERANCE = 1e-8
# That tolerance is absolute, and also applies to the objective. Larger costs make it finer there.
_MIP_COST_SCALE = 128.0
# simplex_dualize_strategy is left alone: it gains little on our tall LPs, and crashes HiGHS on some of them.
_OPTIONS = {
    "output_flag": False,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": _MIP_TOLERANCE,
    "mip_rel_gap": 1e-8,
    "mip_abs_gap": 1e-10,
    "small_matrix_value": _SMALLEST_COEFFICIENT,
    "infinite_bound": np.inf,
}
_CAUTIOUS_OPTIONS = {"mip_rel_gap": 0.0, "presolve": "off"}
_STATUS = {
    highspy.HighsModelStatus.kOptimal: Status.OPTIMAL,
    highspy.HighsModelStatus.kInfeasible: Status.INFEASIBLE,
    highspy.HighsModelStatus.kUnbounded: Status.UNBOUNDED,
    highspy.HighsModelStatus.kTimeLimit: Status.TIME_LIMIT,
}


def solve(program: Program, deadline: Deadline, cautious: bool = False) -> Outcome:
    """Solve the program without its cones. `cautious` leaves out the presolve, and closes the gap entirely."""
    highs = highspy.Highs()
    options = _OPTIONS | (_CAUTIOUS_OPTIONS if cautious else {}) | {"time_limit": deadline.remaining}
    for option, value in options.items():
        highs.setOptionValue(option, value)
    cost_scale = _MIP_COST_SCALE if program.integer.any() else 1.0
    if _pass_model(highs, program, cost_scale) != highspy.HighsStatus.kOk:
        return Outcome("highs", Status.INACCURATE, message="a coefficient or a bound is beyond the range it takes")
    _pass_start(highs, program)
    _run_interruptibly(highs)

    reported = highs.getModelStatus()
    message = highs.modelStatusToString(reported)
    if reported == highspy.HighsModelStatus.kUnboundedOrInfeasible and program.cost.any():
        feasibility = solve(program.minimising(np.zeros(program.n_columns)), deadline, cautious)
        return feasibility if feasibility.x is None else Outcome("highs", Status.UNBOUNDED, message=message)
    status = _STATUS.get(reported, Status.INACCURATE)
    if status == Status.INFEASIBLE:
        return Outcome("highs", status, bound=np.inf, message=message)
    if status == Status.UNBOUNDED:
        return Outcome("highs", status, message=message)

    found = highs.getSolution()
    info = highs.getInfo()
    has_point = status == Status.OPTIMAL or info.primal_solution_status == highspy.kSolutionStatusFeasible
    x = np.array(found.col_value) if has_point else None
    if program.integer.any():
        bound = -np.inf if status == Status.INACCURATE else info.mip_dual_bound / cost_scale
        # Branch and bound takes costs this close for equal, which matters where a constant hides in a variable.
        if x is not None:
            bound -= _MIP_TOLERANCE / cost_scale * min(np.abs(program.cost) @ np.abs(x), 1.0)
        return Outcome("highs", status, x, bound=bound, message=message)
    row_duals = np.array(found.row_dual) if has_point and found.dual_valid else None
    return Outcome("highs", status, x, row_duals, message=message)


def _pass_model(highs: highspy.Highs, program: Program, cost_scale: float) -> highspy.HighsStatus:
    # Dropping what HiGHS would drop leaves its warnings for the cases that matter.
    matrix = program.matrix.copy()
    matrix.data[np.abs(matrix.data) <= _SMALLEST_COEFFICIENT] = 0
    matrix.eliminate_zeros()
    return highs.passModel(
        program.n_columns,
        program.n_rows,
        matrix.nnz,
        highspy.MatrixFormat.kRowwise,
        highspy.ObjSense.kMinimize,
        cost_scale * program.constant,
        cost_scale * program.cost,
        program.lower,
        program.upper,
        program.row_lower,
        program.row_upper,
        matrix.indptr.astype(np.int32),
        matrix.indices.astype(np.int32),
        matrix.data,
        program.integer.astype(np.int32),
    )


def _pass_start(highs: highspy.Highs, program: Program) -> None:
    """HiGHS completes the user's integers to a first solution, if it can."""
    given = np.flatnonzero(program.integer & ~np.isnan(program.start))
    if len(given):
        highs.setSolution(len(given), given.astype(np.int32), program.start[given])


def _run_interruptibly(highs: highspy.Highs) -> None:
    with deferred_interrupt() as interrupted:
        for check in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt):
            check.subscribe(lambda event: interrupted() and event.interrupt())
        highs.run()
