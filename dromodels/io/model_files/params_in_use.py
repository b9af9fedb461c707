"""Which mutable Params a model depends on, and whether its data left any without a value."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import InputError
from dromodels.models.expressions import nodes_of
from dromodels.models.risk import RiskData, risk_blocks


def params_in_use(model: Any) -> Iterator[Any]:
    """Each entry whose value the model would notice. An uncertain Param is none of them."""
    for block in risk_blocks(model):
        yield from (param for param, _ in block.inputs.copied)
    yield from (node for node in nodes_of(_expressions_of(model)) if node.is_parameter_type())


def _expressions_of(parent: Any) -> Iterator[Any]:
    """Those of the user's, without entering our blocks."""
    for part in parent.component_data_objects((pyo.Constraint, pyo.Objective), active=True, descend_into=False):
        yield part.expr
    for variable in parent.component_data_objects(pyo.Var, descend_into=False):
        yield from (variable.lower, variable.upper)
    for child in parent.component_data_objects(pyo.Block, active=True, descend_into=False):
        if isinstance(child, RiskData):
            yield from (child.inputs.ball.radius, *child.current_reading().certain_parts)
        else:
            yield from _expressions_of(child)


def require_values(model: Any) -> None:
    """Pyomo lets a Param be sparse. That is a slip if the model uses a missing entry, or a block reads it whole."""
    blocks = risk_blocks(model)
    uncertain = {id(param) for block in blocks for param in block.inputs.params or ()}
    for param in params_in_use(model):
        if id(param) not in uncertain and param(exception=False) is None:
            raise _missing(param.name)
    for param in model.component_map(pyo.Param).values():
        if param.index_set().isfinite() and any(_holds_samples(param, block) for block in blocks):
            absent = [index for index in param.index_set() if index not in param]
            if absent:
                raise _missing(f"{param.name}[{', '.join(map(str, np.ravel(absent[0])))}]")


def _holds_samples(param: Any, block: RiskData) -> bool:
    samples = block.inputs.samples
    if samples is None or len(param) != samples.size:
        return False
    return {each(exception=False) if param.mutable else each for each in param.values()} == set(samples.flat)


def _missing(entry: str) -> InputError:
    return InputError(f"{entry} is missing. Give it a value in the data, or the param a default.")
