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

from dromodels.deadline import Deadline, deferred_interrupt
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.conic import cone_functions
from dromodels.solvers.conic.program import Outcome, Program

HOW_TO_INSTALL = (
    "Install it with `conda install -c conda-forge cyipopt`, or on Debian and Ubuntu with "
    "`apt-get install coinor-libipopt-dev liblapack-dev libblas-dev pkg-config g++ python3-dev` and then "
    "`pip install cyipopt`."
)
_OPTIONS = {
    "print_level": 0,
    "sb": "yes",
    "tol": 1e-10,
    "acceptable_tol": 1e-8,
    "constr_viol_tol": 1e-9,
    "bound_relax_factor": 0.0,
    "nlp_scaling_method": "none",
    "max_iter": 400,
    # Otherwise a NaN reaches the linear solver, which crashes the process.
    "check_derivatives_for_naninf": "yes",
    # Otherwise an ipopt.opt in the working folder is read, and can name files to overwrite.
    "option_file_name": "",
}
_STATUS = {0: Status.OPTIMAL, 2: Status.INFEASIBLE, 4: Status.UNBOUNDED, 5: Status.TIME_LIMIT}


def is_installed() -> bool:
    try:
        importlib.import_module("cyipopt")
    except ImportError:
        return False
    return True


class _Callbacks:
    """Variables are (x, v). Rows are the linear ones, then v = Gx + g, then the cones of v."""

    def __init__(self, program: Program, stop: Callable[[], bool]) -> None:
        self.program, self.stop = program, stop
        self.n_columns, n_arguments = len(program.cost), len(program.cone_offset)
        self.linear = sparse.block_array(
            [[program.matrix, None], [-program.cone_matrix, sparse.eye_array(n_arguments)]], format="coo"
        )
        self.by_row = self.linear.tocsr()
        self.cost = np.r_[program.cost, np.zeros(n_arguments)]
        self.places = self.n_columns + np.arange(n_arguments)

    def _cones(self, point: Array) -> list[cone_functions.Derivatives]:
        return [cone_functions.derivatives(f, f.of(point[self.n_columns :])) for f in self.program.cones]

    def objective(self, point: Array) -> float:
        return self.cost @ point

    def gradient(self, point: Array) -> Array:
        return self.cost

    def constraints(self, point: Array) -> Array:
        rows, smooth = self.by_row @ point, self.program.smooth
        if smooth is not None:
            rows[: smooth.n_rows] += smooth.values(point[: self.n_columns])
        return np.concatenate([rows, *(cone.values for cone in self._cones(point))])

    def jacobianstructure(self) -> Array:
        smooth = self.program.smooth
        parts = [
            [self.linear.row, self.linear.col],
            [self.linear.shape[0] + self.program.cone_of_row, self.places],
        ]
        return np.hstack(parts if smooth is None else [*parts, smooth.jacobian_places])

    def jacobian(self, point: Array) -> Array:
        parts, smooth = [cone.gradients.ravel() for cone in self._cones(point)], self.program.smooth
        if smooth is not None:
            parts.append(smooth.jacobian(point[: self.n_columns]))
        return np.concatenate([self.linear.data, *parts])

    def hessianstructure(self) -> Array:
        # cyipopt reads an empty structure as a dense one, so there is always an entry, which is 0.
        parts, smooth = [np.zeros((2, 1), int)], self.program.smooth
        for family in self.program.cones:
            places = family.of(self.places)
            parts.append(np.array([places[:, side].ravel() for side in cone_functions.hessian_pattern(family)]))
        return np.hstack(parts if smooth is None else [*parts, smooth.hessian_places])

    def hessian(self, point: Array, multipliers: Array, objective_factor: float) -> Array:
        parts, row, smooth = [np.zeros(1)], self.linear.shape[0], self.program.smooth
        for cone in self._cones(point):
            parts.append((cone.hessians * multipliers[row : row + len(cone.values), None]).ravel())
            row += len(cone.values)
        if smooth is not None:
            parts.append(smooth.hessian(point[: self.n_columns], multipliers))
        return np.concatenate(parts)

    def intermediate(self, *progress: Any) -> bool:
        return not self.stop()


def solve(program: Program, deadline: Deadline, cautious: bool = False) -> Outcome:
    """`cautious` lowers the barrier parameter monotonically, which is slower and fails less."""
    import cyipopt

    n_columns, n_rows, n_arguments = len(program.cost), len(program.row_lower), len(program.cone_offset)
    floors, arguments = np.full(n_arguments, -np.inf), np.zeros(n_arguments)
    for family in program.cones:
        family.of(floors)[:, cone_functions.positive_arguments(family)] = 0
        family.of(arguments)[:, cone_functions.positive_arguments(family)] = 1
    n_cones = sum(family.n_cones for family in program.cones)
    with deferred_interrupt() as interrupted:
        problem = cyipopt.Problem(
            n=n_columns + n_arguments,
            m=n_rows + n_arguments + n_cones,
            problem_obj=_Callbacks(program, lambda: interrupted() or deadline.passed),
            lb=np.r_[program.lower, floors],
            ub=np.r_[program.upper, np.full(n_arguments, np.inf)],
            cl=np.r_[program.row_lower, program.cone_offset, np.full(n_cones, -np.inf)],
            cu=np.r_[program.row_upper, program.cone_offset, np.zeros(n_cones)],
        )
        for option, value in {**_OPTIONS, "mu_strategy": "monotone" if cautious else "adaptive"}.items():
            problem.add_option(option, value)
        # On large programs MUMPS would order by nested dissection, where our zero pivots are delayed into one dense
        # front that takes minutes and cannot be interrupted. This asks for minimum fill. Other builds lack the option.
        with suppress(TypeError):
            problem.add_option("mumps_pivot_order", 2)
        point, info = problem.solve(np.r_[_starting_point(program, cautious), arguments])
    status = _STATUS.get(info["status"], Status.INACCURATE)
    message = info["status_msg"].decode()
    duals = -info["mult_g"]
    if status in (Status.INFEASIBLE, Status.UNBOUNDED) or not np.isfinite(point.sum() + duals.sum()):
        return Outcome("ipopt", status, message=message)
    cone_duals = -duals[n_rows : n_rows + n_arguments]
    return Outcome("ipopt", status, point[:n_columns], duals[:n_rows], cone_duals, message=message)


def _starting_point(program: Program, cautious: bool) -> Array:
    """The user's values for a local solve. A second try moves off them, since a derivative may not exist there."""
    start = np.where((program.lower == 0) | program.smooth_columns, 1.0, 0.0)
    if program.smooth is not None:
        start = np.where(np.isnan(program.start), start, program.start)
        if cautious:
            start += np.maximum(np.abs(start), 1) * np.random.default_rng(0).uniform(0.05, 0.15, len(start))
    return np.clip(start, program.lower, program.upper)
