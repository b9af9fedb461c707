"""Hands a user's own model to a solver. What we change in it for the run is undone afterwards."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import Array
from dromodels.models.compiling import Compiled
from dromodels.models.cones import ConeConstraint
from dromodels.models.external.dialects import dialect_of, name_of
from dromodels.models.external.editing import added, deactivated, minimising
from dromodels.models.external.options import Controls
from dromodels.models.external.running import Run, run
from dromodels.models.special_sets import declaring_components, rounded_to_sets, state_special_sets
from dromodels.models.suffixes import dual_suffixes
from dromodels.solvers.conic.program import Outcome
from dromodels.solvers.conic.sizes import variable_sizes

# Solvers drop coefficients below about this, however large the objective is.
_DROPPED_COEFFICIENT = 1e-12
# Squares of small numbers drown in a solver's tolerances. With an objective below this share of the variables, we have
# seen Gurobi's bound above the optimum.
_LEAST_CONIC_OBJECTIVE = 1e-3


def model_outcome(
    model: Any, compiled: Compiled, solver: Any, controls: Controls, magnification: float | None = None
) -> Outcome:
    """What the solver says. Its bound is kept only for a model that is proved convex.

    With a `magnification`, the solver minimises that multiple of the objective without its constant.
    """
    program = compiled.program
    is_discrete = bool(program.integer.any() or compiled.special_sets)
    with_duals = not is_discrete and any(suffix.parent_block() is model for suffix in dual_suffixes(model))
    with _with_sets_restated(model, compiled), _with_objective_for(solver, model, compiled, magnification):
        found = run(model, solver, controls, is_discrete=is_discrete, with_duals=with_duals)

    x = None
    if found.has_point:
        x = rounded_to_sets(compiled.special_sets, program, np.nan_to_num(compiled.values()))
    duals = found.duals and {constraint: dual / (magnification or 1.0) for constraint, dual in found.duals.items()}
    bound = _bound(model, compiled, found, x, magnification)
    name = name_of(solver)
    return Outcome(name, found.status, x, bound=bound, message=found.message, constraint_duals=duals, bound_source=name)


@contextmanager
def _with_sets_restated(model: Any, compiled: Compiled) -> Iterator[None]:
    block = pyo.Block(concrete=True)
    if compiled.special_sets:
        state_special_sets(block, compiled.special_sets, compiled.program, compiled.variables)
    with deactivated(declaring_components(model)), added(model, block):
        yield


def _with_objective_for(
    solver: Any, model: Any, compiled: Compiled, magnification: float | None
) -> AbstractContextManager[None]:
    """The objective stays as the user wrote it if it can, since the solver's log and options refer to it."""
    objective = compiled.objective.expr
    if magnification is not None:
        return minimising(model, magnification * compiled.sign * (objective - compiled.objective_form.constant))
    if compiled.sign < 0 and dialect_of(solver).must_minimise:
        return minimising(model, -objective)
    return nullcontext()


def _bound(model: Any, compiled: Compiled, found: Run, x: Array | None, magnification: float | None) -> float:
    """The solver's claim, less what its absolute tolerances amount to in the model's units."""
    if compiled.unproved or found.claim == -math.inf or found.error == math.inf:
        return -math.inf
    program = compiled.program
    sizes = variable_sizes(program) if x is None else np.maximum(variable_sizes(program), np.abs(x))
    reach = 1 + sizes[~program.own_columns].max(initial=0)
    constant = compiled.sign * compiled.objective_form.constant
    if magnification is None:
        is_unresolved = abs(found.claim - constant) < _LEAST_CONIC_OBJECTIVE * reach and _has_cones(model, compiled)
        return -math.inf if is_unresolved else found.bound(reach)
    if x is not None and found.claim == 0 and not (program.cost * x).any():
        # Any allowance would keep the gap open at an optimum of exactly 0.
        return constant
    return constant + found.bound(reach) / magnification - _DROPPED_COEFFICIENT * reach


def _has_cones(model: Any, compiled: Compiled) -> bool:
    constraints = model.component_objects(pyo.Constraint, active=True)
    return bool(compiled.program.cones) or any(isinstance(each, ConeConstraint) for each in constraints)
