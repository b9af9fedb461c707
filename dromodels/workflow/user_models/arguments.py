"""Reads the arguments with which a model is evaluated: values for its variables, and data for its blocks."""

import math
from collections.abc import Mapping
from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import InputError, as_number
from dromodels.models.risk import RiskData
from dromodels.results.solution import Solution
from dromodels.workflow.user_models.blocks import is_block, members_by_name, members_meant

# Variables, each with a value.
Values = list[tuple[Any, float | None]]


def variable_values(model: Any, decision: Any) -> Values:
    """Each variable that the decision names, with its value. A decision is a solution, or a dict as a solution's."""
    given = decision.decision if isinstance(decision, Solution) else {} if decision is None else decision
    if isinstance(decision, Solution) and not (isinstance(given, Mapping) and given):
        raise InputError(
            f"A model's decision is a solution that has one, but this one is {decision.status} and has none. "
            "Pass another, or a dict by variable name."
        )
    if not isinstance(given, Mapping):
        raise InputError(
            f"A model's decision is a solution that has one, or a dict by variable name, but this is {decision!r:.60}. "
            "Leave it out to use the variables' current values, and pass a table as held_out=."
        )
    return [pair for name, values in given.items() for pair in _entries(_variable(model, name), values)]


def _variable(model: Any, name: Any) -> Any:
    variable = model.model().find_component(name) if isinstance(name, str) else None
    if getattr(variable, "ctype", None) is not pyo.Var:
        raise InputError(f"The decision names {name!r:.60}, which is no variable of this model. Use their names.")
    return variable


def _entries(variable: Any, values: Any) -> Values:
    if not variable.is_indexed():
        return [(variable, _as_value(variable, values))]
    if not hasattr(values, "items") or not all(index in variable for index, _ in values.items()):
        raise InputError(f"{variable.name} is indexed. Give its values as a dict whose keys are among its indices.")
    return [(variable[index], _as_value(variable[index], value)) for index, value in values.items()]


def _as_value(variable: Any, value: Any) -> float | None:
    """A solution has NaN for a variable that has no value."""
    return None if isinstance(value, float) and math.isnan(value) else as_number(variable.name, value)


def by_block(argument: str, given: Any, blocks: list[RiskData]) -> dict[RiskData, Any]:
    """One value for all the blocks, or a dict by block. As when blocks are built, a value may be a dict by index."""
    if given is None:
        return {}
    if not blocks:
        raise InputError(f"The model has no active block, so {argument}= would change nothing. Leave it out.")
    members = members_by_name(blocks)
    if _is_by_block(given, members):
        values = {block: value for key, value in given.items() for block in members_meant(argument, key, members)}
    else:
        values = dict.fromkeys(blocks, given)
    return {block: _for_index(value, block.index()) for block, value in values.items()}


def _is_by_block(given: Any, members: Mapping[str, list[RiskData]]) -> bool:
    """A dict may also be a table, whose keys are its columns."""
    if not isinstance(given, Mapping) or not given:
        return False
    return any(map(is_block, given)) or all(key in members for key in given)


def _for_index(value: Any, index: Any) -> Any:
    return value[index] if isinstance(value, Mapping) and index is not None and index in value else value
