"""Linear and mixed-integer linear programs, by HiGHS."""

from dataclasses import replace

import highspy
import numpy as np

from dromodels.certify.solution import Status
from dromodels.deadline import Deadline, deferred_interrupt
from dromodels.solvers.program import Outcome, Program

# simplex_dualize_strategy is left alone: it gains little on our tall LPs, and crashes HiGHS on some of them.
_OPTIONS = {
    "output_flag": False,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-8,
    "mip_rel_gap": 1e-8,
    "mip_abs_gap": 1e-10,
    "small_matrix_value": 1e-12,
}
_STATUS = {
    highspy.HighsModelStatus.kOptimal: Status.OPTIMAL,
    highspy.HighsModelStatus.kModelEmpty: Status.OPTIMAL,
    highspy.HighsModelStatus.kInfeasible: Status.INFEASIBLE,
    highspy.HighsModelStatus.kUnbounded: Status.UNBOUNDED,
    highspy.HighsModelStatus.kTimeLimit: Status.TIME_LIMIT,
}


def solve(program: Program, deadline: Deadline) -> Outcome:
    """Solve the program without its cones."""
    highs = highspy.Highs()
    for option, value in {**_OPTIONS, "time_limit": deadline.remaining}.items():
        highs.setOptionValue(option, value)
    matrix = program.matrix
    highs.passModel(
        matrix.shape[1],
        matrix.shape[0],
        matrix.nnz,
        highspy.MatrixFormat.kRowwise,
        highspy.ObjSense.kMinimize,
        program.constant,
        program.cost,
        program.lower,
        program.upper,
        program.row_lower,
        program.row_upper,
        matrix.indptr.astype(np.int32),
        matrix.indices.astype(np.int32),
        matrix.data,
        program.integer.astype(np.int32),
    )
    _run_interruptibly(highs)
    reported = highs.getModelStatus()
    status = _STATUS.get(reported, Status.INACCURATE)
    if reported == highspy.HighsModelStatus.kUnboundedOrInfeasible:
        feasible = program.cost.any() and solve(replace(program, cost=0 * program.cost), deadline).x is not None
        status = Status.UNBOUNDED if feasible else Status.TIME_LIMIT if deadline.passed else Status.INFEASIBLE
    if status in (Status.INFEASIBLE, Status.UNBOUNDED):
        return Outcome("highs", status)
    found, info = highs.getSolution(), highs.getInfo()
    usable = status == Status.OPTIMAL or info.primal_solution_status == highspy.kSolutionStatusFeasible
    x = np.array(found.col_value) if usable else None
    if program.integer.any():
        return Outcome("highs", status, x, bound=info.mip_dual_bound)
    return Outcome("highs", status, x, np.array(found.row_dual) if usable and found.dual_valid else None)


def _run_interruptibly(highs: highspy.Highs) -> None:
    with deferred_interrupt() as interrupted:
        for check in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt):
            check.subscribe(lambda event: interrupted() and event.interrupt())
        highs.run()
