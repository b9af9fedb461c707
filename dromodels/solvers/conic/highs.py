"""Linear and mixed-integer linear programs, by HiGHS."""

import re
from collections.abc import Mapping
from typing import Any

import highspy
import numpy as np

from dromodels.controls import SOLVER_GAP, current_controls
from dromodels.deadline import Deadline, deferred_interrupt
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.sparse_rows import with_entries
from dromodels.solvers.conic.user_options import bad_value, unknown_option, user_options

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
    "mip_rel_gap": SOLVER_GAP,
    "mip_abs_gap": 1e-10,
    "small_matrix_value": _SMALLEST_COEFFICIENT,
    "infinite_bound": np.inf,
}
_CAUTIOUS_OPTIONS = {"mip_rel_gap": 0.0, "presolve": "off"}
# Nothing checks the bound of branch and bound. So of a user's options it gets only those that steer, end or log the
# search, and no tolerance, cutoff or scaling, which could make that bound false.
_STEERING_OPTION = re.compile(
    r"mip_(?!feasibility_tolerance).*|time_limit|threads|parallel|random_seed|presolve"
    r"|simplex_.*strategy|output_flag|log_.*|write_.*|solution_file"
)
_STATUS = {
    highspy.HighsModelStatus.kOptimal: Status.OPTIMAL,
    highspy.HighsModelStatus.kInfeasible: Status.INFEASIBLE,
    highspy.HighsModelStatus.kUnbounded: Status.UNBOUNDED,
    highspy.HighsModelStatus.kTimeLimit: Status.TIME_LIMIT,
}
BEYOND_RANGE = Outcome("highs", Status.INACCURATE, message="a coefficient or a bound is beyond the range it takes")


def solve(program: Program, deadline: Deadline, cautious: bool = False) -> Outcome:
    """Solve the program without its cones. `cautious` leaves out the presolve, and closes the gap entirely."""
    highs = configured(deadline, has_integers=bool(program.integer.any()), cautious=cautious)
    if pass_model(highs, program) != highspy.HighsStatus.kOk:
        return BEYOND_RANGE
    _pass_start(highs, program)
    run_interruptibly(highs)
    return outcome_of(highs, program, deadline, cautious)


def outcome_of(highs: highspy.Highs, program: Program, deadline: Deadline, cautious: bool) -> Outcome:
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
        has_bound = status != Status.INACCURATE or reported == highspy.HighsModelStatus.kSolutionLimit
        bound = info.mip_dual_bound / _MIP_COST_SCALE if has_bound else -np.inf
        # Branch and bound takes costs this close for equal, which matters where a constant hides in a variable.
        if x is not None:
            bound -= _MIP_TOLERANCE / _MIP_COST_SCALE * min(np.abs(program.cost) @ np.abs(x), 1.0)
        return Outcome("highs", status, x, bound=bound, message=message)
    row_duals = np.array(found.row_dual) if has_point and found.dual_valid else None
    return Outcome("highs", status, x, row_duals, message=message)


def configured(deadline: Deadline, *, has_integers: bool, cautious: bool = False) -> highspy.Highs:
    """An empty HiGHS with our options, and with the gap, the user's options and the display of the current solve."""
    controls = current_controls()
    highs = highspy.Highs()
    options = _OPTIONS | {"mip_rel_gap": max(SOLVER_GAP, controls.early_stop.gap), "time_limit": deadline.remaining}
    for option, value in (options | _CAUTIOUS_OPTIONS if cautious else options).items():
        highs.setOptionValue(option, value)
    if given := user_options("highs"):
        _require_known(given)
        _set_user_options(highs, _steering(given) if has_integers else given, deadline)
    if controls.progress.shows_solver_log:
        _print_log(highs)
    if controls.progress.is_shown:
        highs.cbMipInterrupt.subscribe(lambda event: controls.progress.solver_gap(event.data_out.mip_gap))
    return highs


def _require_known(options: Mapping[str, Any]) -> None:
    trial = highspy.Highs()
    trial.setOptionValue("log_to_console", False)
    for name, value in options.items():
        if trial.getOptionType(name)[0] != highspy.HighsStatus.kOk:
            raise unknown_option("highs", name, dir(trial.getOptions()))
        default = trial.getOptionValue(name)[1]
        if trial.setOptionValue(name, value) != highspy.HighsStatus.kOk:
            raise bad_value("highs", name, value, f"Its default is {default!r}.")


def _steering(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that branch and bound may have. A note names the others."""
    withheld = [name for name in options if not _STEERING_OPTION.fullmatch(name)]
    if withheld:
        note = f"Branch and bound ran without {', '.join(withheld)}, which could have made its bound false."
        current_controls().notes.append(note)
    return {name: value for name, value in options.items() if name not in withheld}


def _set_user_options(highs: highspy.Highs, options: Mapping[str, Any], deadline: Deadline) -> None:
    if "log_file" in options:
        highs.setOptionValue("log_to_console", False)
        highs.setOptionValue("output_flag", True)
    for name, value in options.items():
        highs.setOptionValue(name, value)
    highs.setOptionValue("time_limit", min(highs.getOptionValue("time_limit")[1], deadline.remaining))
    if "threads" in options:
        # HiGHS keeps the threads of its first run, and fails if it is then asked for another number.
        highspy.Highs.resetGlobalScheduler(True)


def _print_log(highs: highspy.Highs) -> None:
    """Through Python, so that a notebook shows it too."""
    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("output_flag", True)
    highs.cbLogging.subscribe(_print_message)


def _print_message(event: Any) -> None:
    # HiGHS makes us say of every column whether it is an integer, and then warns if none is.
    if "non-empty integrality" not in event.message:
        print(event.message, end="", flush=True)


def pass_model(highs: highspy.Highs, program: Program) -> highspy.HighsStatus:
    cost_scale = _MIP_COST_SCALE if program.integer.any() else 1.0
    # Dropping what HiGHS would drop leaves its warnings for the cases that matter.
    matrix = program.matrix
    is_kept = np.abs(matrix.data) > _SMALLEST_COEFFICIENT
    if not is_kept.all():
        matrix = with_entries(matrix, matrix.data * is_kept)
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


def run_interruptibly(highs: highspy.Highs) -> None:
    with deferred_interrupt() as interrupted:
        for check in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt):
            check.subscribe(lambda event: interrupted() and event.interrupt())
        highs.run()
