"""A block's loss as numbers, at the values that the model's variables hold now."""

from collections.abc import Iterable

import numpy as np

from dromodels.inputs import Array, Expr, InputError
from dromodels.losses.public import MaxAffine, Maximum, ScenarioLoss, Summand, SumOfMaxima
from dromodels.models.expressions import nodes_of, value_or_nan
from dromodels.models.uncertain import entries_of


def require_values(expressions: Iterable[Expr]) -> None:
    for node in nodes_of(expressions):
        if node.is_variable_type() and node.value is None:
            raise InputError(f"{node.name} has no value. Solve the model first, or give the variable one.")


def at_current_values(loss: Summand | ScenarioLoss, block_name: str) -> SumOfMaxima | ScenarioLoss:
    """`loss` is given by slopes and intercepts, as `in_slopes` returns it."""
    require_values(entries_of(loss))

    def numbers(entries: Array) -> Array:
        values = np.array([value_or_nan(entry) for entry in entries.flat], float).reshape(entries.shape)
        if not np.isfinite(values).all():
            raise InputError(f"The loss of {block_name} is not defined at the variables' values. Give them others.")
        return values

    if isinstance(loss, ScenarioLoss):
        return ScenarioLoss(numbers(loss.losses))
    parts = (
        Maximum(numbers(part.expressions))
        if isinstance(part, Maximum)
        else MaxAffine(numbers(part.slopes), numbers(part.intercepts))
        for part in loss.parts
    )
    return loss.with_parts(parts)
