"""Gives the variables of a block's dual their best values for the decision that the model holds."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.deadline import NEVER
from dromodels.models.compiling import Compiled
from dromodels.solvers.conic.backends import best_outcome


def fill_dual(dual: Any, bound: Any, *, defines_bound: bool = True) -> None:
    """So a model that `dm.solve` has solved meets the dual's constraints too. No other variable changes."""
    dual.least_bound = pyo.Objective(expr=bound if defines_bound else 0)
    try:
        compiled = Compiled(dual, [dual], [bound])
    finally:
        dual.del_component("least_bound")
    program = compiled.program
    held = compiled.values()
    is_given = ~program.own_columns
    if np.isnan(held[is_given]).any():
        return
    outcome = best_outcome(program.fixing(is_given, held), NEVER)
    if outcome is not None and outcome.x is not None:
        if defines_bound:
            is_given[compiled.columns.of(bound)] = True
        compiled.load(np.where(is_given, held, outcome.x))
