"""Hands a model to any solver that Pyomo knows."""

import logging
import math
import os
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from dromodels.deadline import Deadline
from dromodels.inputs import InputError, nearest
from dromodels.models.compiling import Compiled
from dromodels.models.expressions import value_or_nan
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import Outcome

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
        if solver is None or not solver.available(exception_flag=False):
            return None
    if not hasattr(solver, "name"):
        solver.name = name
    return solver


def require(name: Any, own: tuple[str, ...]) -> Any:
    if (solver := find(name)) is None:
        raise InputError(
            f"solver must be one of {', '.join(own)}, or an installed Pyomo solver, but it is {name!r:.60}."
            + nearest(name, own)
        )
    return solver


def solve(model: Any, compiled: Compiled, solver: Any, deadline: Deadline) -> Outcome:
    """What the solver says. Its bound is kept only for a model that is proved convex."""
    name = str(getattr(solver, "name", type(solver).__name__))
    options: dict[str, Any] = {"timelimit": deadline.remaining} if deadline.remaining < math.inf else {}
    if name == "ipopt" and "option_file_name" not in solver.options:
        # Otherwise it reads an ipopt.opt in the working folder, which can name files to overwrite.
        options["options"] = {"option_file_name": os.devnull}
    try:
        results = solver.solve(model, load_solutions=False, **options)
    except Exception as error:
        raise InputError(f"The solver {name} cannot take this model ({error!s:.200}). Use solver='auto'.") from None
    message = str(results.solver.termination_condition)
    status = _STATUS.get(message, Status.INACCURATE)
    if status in (Status.INFEASIBLE, Status.UNBOUNDED) or not len(results.solution):
        return Outcome(name, status, message=message)
    with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
        model.solutions.load_from(results)

    reported = results.problem.lower_bound if compiled.sign > 0 else results.problem.upper_bound
    if compiled.unproved:
        bound = -math.inf
    elif isinstance(reported, float | int) and math.isfinite(reported):
        bound = compiled.sign * reported
    elif status == Status.OPTIMAL and not compiled.program.integer.any():
        bound = compiled.sign * value_or_nan(compiled.objective)
    else:
        bound = -math.inf
    return Outcome(name, status, np.nan_to_num(compiled.values()), bound=bound, message=message)
