"""Brings a labelled ball, weights and support into the order of the samples."""

from dataclasses import replace
from typing import Any, NamedTuple

from dromodels.ambiguity.balls import Ball, require_ball
from dromodels.ambiguity.costs import CandidateCost, FiniteCost
from dromodels.ambiguity.supports import Support
from dromodels.inputs import Array, InputError, require_type
from dromodels.labels import Axis, Tagged, checked_vector


class Aligned(NamedTuple):
    """The arguments without labels, each in the order of the samples."""

    ball: Ball
    weights: Array | None
    support: Support | None
    # Each mutable Param that a number was copied from, with the value that it had.
    copied: tuple[tuple[Any, float], ...]


def aligned(ball: Any, weights: Any, support: Any, rows: Axis, columns: Axis) -> Aligned:
    require_ball(ball)
    cost = getattr(ball, "cost", None)
    by_column = {"units": ball.given_units}
    by_row = {}
    if support is not None:
        require_type("support", support, Support, "dm.Box(lower=0)")
        by_column |= support.along_columns()
        support = support.in_order_of(columns)
    if isinstance(ball.given_units, Tagged):
        ball = ball.with_units(ball.given_units.along("units", columns, extra=columns.spare).cells)
    if isinstance(cost, FiniteCost):
        by_row["the transport cost"] = cost.along_points()
        ball = replace(ball, cost=cost.in_order_of(rows))
    if weights is not None:
        by_row["weights"] = checked_vector("weights", weights)
        # Here the rows are candidate points, and the samples are only numbered.
        samples = Axis("the samples", cost.shape[0]) if isinstance(cost, CandidateCost) else rows
        weights = by_row["weights"].along("weights", samples).cells
        weights.flags.writeable = False
    by_column = {name: part for name, part in by_column.items() if isinstance(part, Tagged)}
    by_row = {name: part for name, part in by_row.items() if isinstance(part, Tagged)}
    columns.require_one_order({name: part.axes[-1] for name, part in by_column.items() if part.axes})
    rows.require_one_order({name: part.rows for name, part in by_row.items()})
    copied = tuple(pair for part in [*by_column.values(), *by_row.values()] for pair in part.copied)
    _require_current(copied)
    return Aligned(ball, weights, support, copied)


def _require_current(copied: tuple[tuple[Any, float], ...]) -> None:
    """A ball or a support cannot change, so it does not follow the Params that it was built from."""
    for param, value in copied:
        if param(exception=False) != value:
            raise InputError(
                f"{param.name} has changed since the ball or the support was built from it. Build that again, and "
                "pass it to the block's update() or to a new problem."
            )
