"""Finds the variables that a model uses, and refuses any variable or Param that would not mean what it seems to."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import InputError
from dromodels.models.expressions import nodes_of
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.loss_reading import LossReading
from dromodels.models.risk import RiskData


@duals_unseen()
def checked_variables(model: Any, readings: Mapping[RiskData, LossReading]) -> list[Any]:
    """`readings` has the loss of each active block."""
    declarer = {id(param): block for block in readings for param in block.inputs.params or ()}
    variables = {}
    for kind, owner, expressions in _certain_parts(model, readings):
        for node in nodes_of(expressions):
            if node.is_variable_type():
                variables[id(node)] = node
            elif id(node) in declarer:
                raise _nominal_value_error(node, declarer[id(node)], f"{kind} {owner.name}")
    for reading in readings.values():
        free = reading.copied.free_variables
        variables.update(zip(map(id, free), free, strict=True))
    for variable in variables.values():
        for node in nodes_of([variable.lower, variable.upper]):
            if id(node) in declarer:
                raise _nominal_value_error(node, declarer[id(node)], f"a bound of {variable.name}")
        if variable.fixed and variable.value is None:
            raise InputError(f"{variable.name} is fixed, but has no value. Give it one, or unfix it.")
    for variable in {id(each.parent_component()): each for each in variables.values()}.values():
        _require_in_model(variable, model, readings)
    return list(variables.values())


def is_in_dual(component: Any) -> bool:
    """Whether the component lies in a sub-block of one of our blocks."""
    block = component.parent_block()
    while block is not None and block.parent_block() is not None:
        if isinstance(block.parent_block(), RiskData):
            return True
        block = block.parent_block()
    return False


def _certain_parts(model: Any, readings: Mapping[RiskData, LossReading]) -> Iterator[tuple[str, Any, list[Any]]]:
    """Every expression that the solve takes at face value, with its kind and its component."""
    for constraint in model.component_objects(pyo.Constraint, active=True):
        if not is_in_dual(constraint):
            yield from (("the constraint", each, [each.expr]) for each in constraint.values() if each.active)
    for objective in model.component_data_objects(pyo.Objective, active=True):
        yield "the objective", objective, [objective.expr]
    for block, reading in readings.items():
        yield "the loss or the radius of", block, [*reading.certain_parts, block.inputs.ball.radius]


def _require_in_model(variable: Any, model: Any, readings: Mapping[RiskData, LossReading]) -> None:
    parent = variable.parent_block()
    if isinstance(parent, RiskData) and variable is parent.bound and parent not in readings:
        raise InputError(
            f"The model uses {variable.name}, but {parent.name} is deactivated, deleted or replaced, so "
            "nothing defines that bound. Activate the block, or restate what uses the bound."
        )
    if variable.model() is not model.model():
        raise InputError(
            f"The model uses the variable {variable.name}, which belongs to a deleted block or to another "
            "model. Restate the objective or the constraint that holds it."
        )
    if is_in_dual(variable):
        raise InputError(
            f"The model uses {variable.name}, which is part of a block's dual. Use only the block's bound."
        )


def _nominal_value_error(param: Any, block: RiskData, place: str) -> InputError:
    return InputError(
        f"{param.name} is uncertain in {block.name}, but also stands in {place}, where it would keep its nominal "
        "value. If that must hold for most outcomes, state it as a dm.ChanceConstraint. If a cost depends on it, move "
        "the cost into a block's loss and list the Param in uncertain_params. If variables adapt to the outcome, or "
        "the constraint must hold for every outcome, leave the block out and pass the model to dm.TwoStage. If the "
        f"nominal value is meant, write pyo.value({param.name})."
    )
