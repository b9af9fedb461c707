"""Hands a user's own model to a solver. What we change in it for the run is undone afterwards."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.modeling import unique_component_name

from dromodels.inputs import Array
from dromodels.models.compiling import Compiled
from dromodels.models.external.calling import deactivated
from dromodels.models.external.dialects import dialect_of, name_of
from dromodels.models.external.options import Controls
from dromodels.models.external.running import Run, run
from dromodels.models.special_sets import declaring_components, rounded_to_sets, state_special_sets
from dromodels.solvers.conic.program import Outcome
from dromodels.solvers.conic.sizes import variable_sizes

# Solvers drop coefficients below about this, however large the objective is.
_DROPPED_COEFFICIENT = 1e-12


def model_outcome(
    model: Any, compiled: Compiled, solver: Any, controls: Controls, magnification: float | None = None
) -> Outcome:
    """What the solver says. Its bound is kept only for a model that is proved convex.

    With a `magnification`, the solver minimises that multiple of the objective without its constant.
    """
    program = compiled.program
    is_discrete = bool(program.integer.any() or compiled.special_sets)
    is_restated = magnification is not None or (compiled.sign < 0 and dialect_of(solver).must_minimise)
    factor = magnification or 1.0
    constant = 0.0 if magnification is None else compiled.sign * compiled.objective_form.constant
    objective = factor * (compiled.sign * compiled.objective.expr - constant) if is_restated else None
    with _prepared(model, compiled, objective):
        found = run(model, solver, controls, is_discrete=is_discrete, with_duals=_imports_duals(model, is_discrete))

    x = None
    if found.has_point:
        x = rounded_to_sets(compiled.special_sets, program, np.nan_to_num(compiled.values()))
    row_duals = None if found.duals is None else _row_duals(compiled, found.duals) / factor
    bound = -math.inf if compiled.unproved else constant + _bound(found, compiled, x, magnification)
    return Outcome(name_of(solver), found.status, x, row_duals, bound=bound, message=found.message)


@contextmanager
def _prepared(model: Any, compiled: Compiled, objective: Any) -> Iterator[None]:
    """The model with its special ordered sets restated, and with this objective to minimise if it is not None."""
    block = pyo.Block(concrete=True)
    replaced = declaring_components(model)
    if compiled.special_sets:
        state_special_sets(block, compiled.special_sets, compiled.program, compiled.variables)
    if objective is not None:
        block.objective = pyo.Objective(expr=objective)
        replaced.append(compiled.objective)
    model.add_component(unique_component_name(model, "for_solver"), block)
    try:
        with deactivated(replaced):
            yield
    finally:
        model.del_component(block)


def _imports_duals(model: Any, is_discrete: bool) -> bool:
    suffix = model.component("dual")
    return not is_discrete and isinstance(suffix, pyo.Suffix) and suffix.active and suffix.import_enabled()


def _row_duals(compiled: Compiled, duals: Mapping[Any, float]) -> Array:
    """NaN for the rows that restate a convex constraint or objective, which the solver has not seen."""
    unproved = {id(owner) for owner, _ in compiled.unproved}
    restated = {id(owner) for owner in compiled.nonlinear_constraints} - unproved | {id(compiled.objective)}
    return np.array([math.nan if id(owner) in restated else duals.get(owner, 0.0) for owner in compiled.owners])


def _bound(found: Run, compiled: Compiled, x: Array | None, magnification: float | None) -> float:
    """The solver's claim, less what its absolute tolerances amount to in the model's units."""
    if found.claim == -math.inf:
        return -math.inf
    program = compiled.program
    sizes = variable_sizes(program) if x is None else np.maximum(variable_sizes(program), np.abs(x))
    reach = 1 + sizes[~program.own_columns].max(initial=0)
    if magnification is None:
        return found.bound(reach)
    if x is not None and found.claim == 0 and not (program.cost * x).any():
        # Any allowance would keep the gap open at an optimum of exactly 0.
        return 0.0
    return found.bound(reach) / magnification - _DROPPED_COEFFICIENT * reach
