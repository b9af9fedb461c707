"""Continuous nonlinear programs, by Ipopt through cyipopt.

Pyomo's own interface to cyipopt needs a compiled library that no installer provides, so we pass
the sparse matrices and the cones' derivatives directly. Each argument of a cone is a variable of
its own, which bounds keep inside the cone's domain.
"""

import importlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from dromodels.controls import current_controls
from dromodels.deadline import Deadline, deferred_interrupt
from dromodels.inputs import Array, InputError, nearest
from dromodels.results.solution import Status
from dromodels.solvers.conic import cone_functions
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.user_options import user_options
from dromodels.threads import one_thread

HOW_TO_INSTALL = (
    "Install it with `conda install -c conda-forge cyipopt`, or on Debian and Ubuntu with "
    "`apt-get install coinor-libipopt-dev liblapack-dev libblas-dev pkg-config g++ python3-dev` and then "
    "`pip install cyipopt`."
)
_OPTIONS = {
    # No output, and no banner.
    "print_level": 0,
    "sb": "yes",
    # Tighter than Ipopt's defaults, since the certificate pays for every residual.
    "tol": 1e-10,
    "acceptable_tol": 1e-8,
    "constr_viol_tol": 1e-9,
    # Relaxed bounds would let a cone's arguments leave its domain.
    "bound_relax_factor": 0.0,
    # The program arrives scaled.
    "nlp_scaling_method": "none",
    "max_iter": 400,
    # Otherwise a NaN reaches the linear solver, which crashes the process.
    "check_derivatives_for_naninf": "yes",
    # Otherwise an ipopt.opt in the working folder is read, and can name files to overwrite.
    "option_file_name": "",
}
# Ipopt's own default, with a line for each iteration.
_LOG_LEVEL = 5
_STATUS = {0: Status.OPTIMAL, 2: Status.INFEASIBLE, 4: Status.UNBOUNDED, 5: Status.TIME_LIMIT}
# MUMPS's number for the ordering by approximate minimum fill.
_MINIMUM_FILL = 2
# A second try moves each starting value by a share in this range: off a kink, and by unequal amounts to break ties.
_PERTURBATION_RANGE = (0.05, 0.15)


def is_installed() -> bool:
    try:
        importlib.import_module("cyipopt")
    except ImportError:
        return False
    return True


class _Callbacks:
    """The methods that cyipopt calls, by its names.

    The variables are x and then the cones' arguments v. The rows are the program's, then v − Gx = g, then c(v) ≤ 0
    for each cone.
    """

    def __init__(self, program: Program, should_stop: Callable[[], bool]) -> None:
        self.program = program
        self.should_stop = should_stop
        self.user_terms = program.smooth
        n_arguments = len(program.cone_offset)
        blocks = [[program.matrix, None], [-program.cone_matrix, sparse.eye_array(n_arguments)]]
        self.linear_entries = sparse.block_array(blocks, format="coo")
        self.linear_rows = self.linear_entries.tocsr()
        self.first_cone_row = program.n_rows + n_arguments
        self.cost = np.r_[program.cost, np.zeros(n_arguments)]
        self.argument_columns = program.n_columns + np.arange(n_arguments)

    def _x(self, point: Array) -> Array:
        return point[: self.program.n_columns]

    def _cone_derivatives(self, point: Array) -> list[cone_functions.Derivatives]:
        arguments = point[self.program.n_columns :]
        return [cone_functions.derivatives(family, family.of(arguments)) for family in self.program.cones]

    def objective(self, point: Array) -> float:
        return self.cost @ point

    def gradient(self, point: Array) -> Array:
        return self.cost

    def constraints(self, point: Array) -> Array:
        rows = self.linear_rows @ point
        if self.user_terms is not None:
            rows[: self.user_terms.n_rows] += self.user_terms.values(self._x(point))
        return np.concatenate([rows, *(cones.values for cones in self._cone_derivatives(point))])

    def jacobianstructure(self) -> Array:
        parts = [
            [self.linear_entries.row, self.linear_entries.col],
            [self.first_cone_row + self.program.cone_of_row, self.argument_columns],
        ]
        if self.user_terms is not None:
            parts.append(self.user_terms.jacobian_places)
        return np.hstack(parts)

    def jacobian(self, point: Array) -> Array:
        parts = [self.linear_entries.data]
        parts += [cones.gradients.ravel() for cones in self._cone_derivatives(point)]
        if self.user_terms is not None:
            parts.append(self.user_terms.jacobian(self._x(point)))
        return np.concatenate(parts)

    def hessianstructure(self) -> Array:
        # cyipopt reads an empty structure as a dense one, so there is always an entry, which is 0.
        parts = [np.zeros((2, 1), int)]
        for family in self.program.cones:
            variables = family.of(self.argument_columns)
            rows, columns = cone_functions.hessian_pattern(family)
            parts.append(np.array([variables[:, rows].ravel(), variables[:, columns].ravel()]))
        if self.user_terms is not None:
            parts.append(self.user_terms.hessian_places)
        return np.hstack(parts)

    def hessian(self, point: Array, multipliers: Array, objective_factor: float) -> Array:
        parts = [np.zeros(1)]
        start = self.first_cone_row
        for cones in self._cone_derivatives(point):
            stop = start + len(cones.values)
            parts.append((cones.hessians * multipliers[start:stop, None]).ravel())
            start = stop
        if self.user_terms is not None:
            parts.append(self.user_terms.hessian(self._x(point), multipliers))
        return np.concatenate(parts)

    def intermediate(self, *progress: Any) -> bool:
        return not self.should_stop()


def solve(program: Program, deadline: Deadline, cautious: bool = False) -> Outcome:
    """`cautious` lowers the barrier parameter monotonically, which is slower and fails less."""
    initial_arguments = np.where(_must_be_positive(program), 1.0, 0.0)
    with deferred_interrupt() as interrupted:
        problem = _problem(program, should_stop=lambda: interrupted() or deadline.passed)
        _set_options(problem, cautious)
        # Ipopt's own libraries may only just have been loaded.
        with one_thread(with_openmp=True):
            point, info = problem.solve(np.r_[_starting_point(program, cautious), initial_arguments])
    return _outcome(program, point, info)


def _must_be_positive(program: Program) -> Array:
    """Which of the cones' arguments must be positive."""
    mask = np.zeros(len(program.cone_offset), bool)
    for family in program.cones:
        family.of(mask)[:, cone_functions.positive_arguments(family)] = True
    return mask


def _problem(program: Program, should_stop: Callable[[], bool]) -> Any:
    import cyipopt

    n_arguments = len(program.cone_offset)
    n_cones = sum(family.n_cones for family in program.cones)
    return cyipopt.Problem(
        n=program.n_columns + n_arguments,
        m=program.n_rows + n_arguments + n_cones,
        problem_obj=_Callbacks(program, should_stop),
        lb=np.r_[program.lower, np.where(_must_be_positive(program), 0.0, -np.inf)],
        ub=np.r_[program.upper, np.full(n_arguments, np.inf)],
        cl=np.r_[program.row_lower, program.cone_offset, np.full(n_cones, -np.inf)],
        cu=np.r_[program.row_upper, program.cone_offset, np.zeros(n_cones)],
    )


def _set_options(problem: Any, cautious: bool) -> None:
    for option, value in _OPTIONS.items():
        problem.add_option(option, value)
    problem.add_option("mu_strategy", "monotone" if cautious else "adaptive")
    # On large programs MUMPS would order by nested dissection, where our zero pivots are delayed into one dense
    # front that takes minutes and cannot be interrupted. Builds without MUMPS lack the option.
    with suppress(TypeError):
        problem.add_option("mumps_pivot_order", _MINIMUM_FILL)
    if current_controls().progress.shows_solver_log:
        problem.add_option("print_level", _LOG_LEVEL)
    for name, value in user_options("ipopt").items():
        _set_user_option(problem, name, value)


def _set_user_option(problem: Any, name: str, value: Any) -> None:
    """Ipopt takes no whole number for a real one, and no truth value. It prints why it refuses an option."""
    readings = [value]
    if isinstance(value, bool):
        readings = ["yes" if value else "no"]
    elif isinstance(value, int):
        readings = [float(value)] if name.endswith(("tol", "time")) else [value, float(value)]
    for reading in readings:
        with suppress(TypeError, OverflowError):
            problem.add_option(name, reading)
            return
    suggestion = "" if name in _OPTIONS else nearest(name, _OPTIONS)
    raise InputError(
        f"ipopt has no option {name!r} that takes the value {value!r}.{suggestion} "
        "Check the name and the value in Ipopt's list of options."
    )


def _starting_point(program: Program, cautious: bool) -> Array:
    """The user's values for a local solve. A second try moves off them, since a derivative may not exist there."""
    start = np.where((program.lower == 0) | program.smooth_columns, 1.0, 0.0)
    if program.smooth is not None:
        start = np.where(np.isnan(program.start), start, program.start)
        if cautious:
            shares = np.random.default_rng(0).uniform(*_PERTURBATION_RANGE, len(start))
            start += shares * np.maximum(np.abs(start), 1)
    return np.clip(start, program.lower, program.upper)


def _outcome(program: Program, point: Array, info: dict[str, Any]) -> Outcome:
    """Ipopt's answer in the program's rows and signs."""
    status = _STATUS.get(info["status"], Status.INACCURATE)
    message = info["status_msg"].decode()
    multipliers = info["mult_g"]
    if status in (Status.INFEASIBLE, Status.UNBOUNDED) or not np.isfinite(point.sum() + multipliers.sum()):
        return Outcome("ipopt", status, message=message)
    row_duals = -multipliers[: program.n_rows]
    cone_duals = multipliers[program.n_rows : program.n_rows + len(program.cone_offset)]
    return Outcome("ipopt", status, point[: program.n_columns], row_duals, cone_duals, message=message)
