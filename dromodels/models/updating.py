"""Keeps a block's loss, weights, ball and support with the right rows and columns when its samples are replaced."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dromodels.ambiguity.costs import FiniteCost
from dromodels.inputs import InputError
from dromodels.labels import Axis, Names, Tagged, read_table, read_vector
from dromodels.losses.public import ScenarioLoss, by_scenario
from dromodels.models.block_inputs import BlockInputs

# What has one entry for each row, in words, with its labels if it has any.
_ByRow = dict[str, Names | None]


def updated_arguments(given: Mapping[str, Any], changed: Mapping[str, Any], inputs: BlockInputs) -> dict[str, Any]:
    """`inputs` were read from `given`."""
    arguments = {**given, **changed}
    if changed.get("samples") is None or given["samples"] is None:
        return arguments
    if not isinstance(given["loss"], ScenarioLoss):
        arguments["known_columns"] = _known_columns(inputs)
    if kept := _kept_by_row(given, changed):
        earlier = _rows_of(given, inputs)
        _require_same_pairing(kept, earlier, _rows_of(arguments, inputs))
    return arguments


def _known_columns(inputs: BlockInputs) -> Axis:
    """Each list of names once, however many updates have used it."""
    axis = inputs.column_axis
    namings: dict[tuple[str, ...], Names] = {}
    for names in axis.namings:
        namings.setdefault(names.text, names)
    what = axis.what if inputs.params else "the block's earlier columns"
    return replace(axis, what=what, namings=tuple(namings.values()))


def _kept_by_row(given: Mapping[str, Any], changed: Mapping[str, Any]) -> _ByRow:
    kept: _ByRow = {}
    if isinstance(given["loss"], ScenarioLoss):
        kept["ScenarioLoss"] = given["loss"].scenarios
    if given["weights"] is not None and "weights" not in changed:
        kept["weights"] = read_vector("weights", given["weights"]).rows
    cost = getattr(given["ambiguity"], "cost", None)
    if isinstance(cost, FiniteCost) and "ambiguity" not in changed:
        points = cost.along_points()
        kept["transport cost"] = points.rows if isinstance(points, Tagged) else None
    return kept


def _rows_of(arguments: Mapping[str, Any], inputs: BlockInputs) -> Axis:
    """The rows by the samples' own labels alone."""
    columns = None if isinstance(inputs.loss, ScenarioLoss) else _known_columns(inputs)
    by_row = [arguments["weights"], by_scenario(inputs.loss)]
    return read_table("samples", arguments["samples"], columns, by_row=by_row, copy=False).rows


def _require_same_pairing(kept: _ByRow, earlier: Axis, rows: Axis) -> None:
    """What now goes by position would land on other rows if it was reordered before, or if the rows are now."""
    are_shuffled = any(_is_reordering(names, earlier) for names in rows.namings)
    for name, labels in kept.items():
        if rows.matches(labels):
            continue
        if are_shuffled:
            raise InputError(
                f"The new samples have the earlier rows in another order, but the block pairs its {name} with the rows "
                "by position. Put the rows in their earlier order, or pass a plain array to go by position."
            )
        if _is_reordering(labels, earlier) and not rows.overlaps(labels):
            raise InputError(
                f"The block put its {name} in the order of the rows by the labels {labels}, which the new samples do "
                f"not have. Give the samples those labels, or give the {name} anew."
            )


def _is_reordering(labels: Names | None, axis: Axis) -> bool:
    if labels is None or not axis.matches(labels):
        return False
    return axis.order("the rows", replace(labels, is_default=False, is_pinned=False)) is not None
