"""Hands a model to any solver that Pyomo knows."""

import logging
import math
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from dromodels.certify.solution import Status
from dromodels.deadline import Deadline
from dromodels.inputs import InputError, nearest
from dromodels.solvers.compiling import Compiled
from dromodels.solvers.program import Outcome

_STATUS = {
    "optimal": Status.OPTIMAL,
    "globallyOptimal": Status.OPTIMAL,
    "locallyOptimal": Status.OPTIMAL,
    "infeasible": Status.INFEASIBLE,
    "unbounded": Status.UNBOUNDED,
    "maxTimeLimit": Status.TIME_LIMIT,
}


def find(name: Any) -> Any:
    """The Pyomo solver of this name, if it is installed. A solver object is returned as it is."""
    if hasattr(name, "solve"):
        return name
    with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
        solver = pyo.SolverFactory(name) if isinstance(name, str) and name in pyo.SolverFactory else None
        return solver if solver is not None and solver.available(exception_flag=False) else None


def require(name: Any, own: tuple[str, ...]) -> Any:
    if (solver := find(name)) is None:
        raise InputError(
            f"solver must be one of {', '.join(own)}, or an installed Pyomo solver, but it is {name!r:.60}."
            + nearest(name, own)
        )
    return solver


def solve(model: Any, compiled: Compiled, solver: Any, deadline: Deadline) -> Outcome:
    """The bound is the solver's own, or its objective if it claims optimality and reports none."""
    name, limit = str(getattr(solver, "name", type(solver).__name__)), deadline.remaining
    try:
        results = solver.solve(model, load_solutions=False, **({"timelimit": limit} if limit < math.inf else {}))
    except Exception as error:
        raise InputError(f"The solver {name} cannot take this model ({error!s:.200}). Use solver='auto'.") from None
    status = _STATUS.get(str(results.solver.termination_condition), Status.INACCURATE)
    if status in (Status.INFEASIBLE, Status.UNBOUNDED) or not len(results.solution):
        return Outcome(name, status)
    with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
        model.solutions.load_from(results)
    x = compiled.values()
    reported = results.problem.lower_bound if compiled.sign > 0 else results.problem.upper_bound
    if isinstance(reported, float | int) and math.isfinite(reported):
        return Outcome(name, status, x, bound=compiled.sign * reported)
    return Outcome(name, status, x, bound=compiled.program.objective(x) if status == Status.OPTIMAL else -np.inf)
