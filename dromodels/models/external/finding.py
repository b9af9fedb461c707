"""Finds an installed Pyomo solver by its name."""

import logging
from typing import Any

import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from dromodels.inputs import InputError, nearest

# The solvers that `auto` tries on a model with special ordered sets, in this order.
SOS_SOLVERS = ("gurobi", "cplex_direct", "cplex", "xpress_direct", "scip_direct", "scip", "cbc")


def find(name: Any) -> Any:
    """The Pyomo solver of this name, or None if it is not installed. A solver object is returned as it is."""
    if hasattr(name, "solve"):
        return name
    if not isinstance(name, str):
        return None
    with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
        solver = pyo.SolverFactory(name) if name in pyo.SolverFactory else None
        if solver is None or not solver.available(exception_flag=False):
            return None
    if not hasattr(solver, "name"):
        solver.name = name
    return solver


def require(name: Any, own: tuple[str, ...]) -> Any:
    solver = find(name)
    if solver is not None:
        return solver
    if isinstance(name, str) and name in pyo.SolverFactory:
        raise InputError(
            f"Pyomo knows the solver {name!r}, but it is not installed here, or has no licence. Install its Python "
            "package or put its executable on the PATH, or use solver='auto'."
        )
    raise InputError(
        f"solver must be one of {', '.join(own)}, or an installed Pyomo solver, but it is {name!r:.60}."
        + nearest(name, [*own, *pyo.SolverFactory])
    )
