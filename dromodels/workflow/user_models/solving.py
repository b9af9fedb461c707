"""Solves a user's model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyomo.environ as pyo

from dromodels.interfaces import Request
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.suffixes import clear_results
from dromodels.problems.chance import solving as with_chance_constraints
from dromodels.problems.pyomo_model import as_model_solver
from dromodels.results.solution import Solution


def solve_model(model: Any, request: Request) -> Solution:
    clear_results(model)
    return with_chance_constraints.solve_model(model, replace(request, solver=as_model_solver(request.solver))).solution


@contextmanager
def kept_values(model: Any) -> Iterator[None]:
    """The model's variables end with the values that they have now, and as fixed or free as they are."""
    with duals_unseen():
        before = [(each, each.value, each.fixed) for each in model.component_data_objects(pyo.Var)]
    try:
        yield
    finally:
        for variable, value, is_fixed in before:
            variable.set_value(value, skip_validation=True)
            variable.fixed = is_fixed
