"""A block's arguments, with labelled data brought into the order of its uncertain Params and samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dromodels.ambiguity.balls import Ball, require_ball
from dromodels.ambiguity.supports import Support
from dromodels.inputs import Array, InputError, as_table, column_names


@dataclass(frozen=True, eq=False)
class BlockInputs:
    """`loss` is as the user wrote it: a loss object, or a Pyomo expression in `params`."""

    loss: Any
    params: Sequence[Any] | None
    samples: Array | None
    columns: Sequence[str] | None
    ball: Ball
    weights: Any
    support: Support | None


def aligned_inputs(
    loss: Any, params: Sequence[Any] | None, samples: Any, ball: Any, weights: Any, support: Any
) -> BlockInputs:
    require_ball(ball)
    table, columns = (None, None) if samples is None else _sample_table(samples, params)
    return BlockInputs(loss, params, table, columns, ball, weights, support)


def _sample_table(samples: Any, params: Sequence[Any] | None) -> tuple[Array, Sequence[str] | None]:
    """The samples, with a data frame's columns in the order of the Params that they are named after."""
    names = column_names(samples)
    if params is None:
        return as_table("samples", samples), names
    if hasattr(samples, "columns") and names and list(names) != list(map(str, range(len(names)))):
        spellings = [(param.name, param.local_name, str(param.index())) for param in params]
        matches = [next((names.index(each) for each in spelling if each in names), None) for spelling in spellings]
        if None not in matches and len(set(matches)) == len(matches):
            samples = samples.iloc[:, matches]
        elif any(match not in (None, position) for position, match in enumerate(matches)):
            raise InputError(
                f"Only some columns of the samples, {names!s:.100}, are named after the uncertain Params. "
                f"Name one column after each, such as {params[0].name!r}."
            )
    table = as_table("samples", samples)
    if table.shape[1] != len(params):
        raise InputError(
            f"The samples have {table.shape[1]} columns, but there are {len(params)} uncertain Params. "
            "Give one column for each, in their order."
        )
    return table, column_names(samples) or [param.name for param in params]
