"""A block's samples, weights, support and ball, as arrays or as labelled pandas objects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import dromodels as dm
from benchmarks.reliability.user_models.description import Uncertainty


def row_labels(uncertainty: Uncertainty) -> list[str]:
    return [f"case_{row}" for row in range(len(uncertainty.samples))]


def data_arguments(
    uncertainty: Uncertainty, offsets: np.ndarray, column_order: Generator | None, label_order: Generator | None
) -> dict[str, Any]:
    """With `column_order` or `label_order`, the tables have labels and are shuffled by it."""
    labels = list(uncertainty.labels)
    rows = row_labels(uncertainty)
    # Beside shuffled columns, a plain vector would leave its order in doubt.
    coordinate_order = label_order or column_order
    ball = _with_labelled_costs(uncertainty.ball, rows, label_order)
    arguments = {"ambiguity": _with_labelled_units(ball, labels, coordinate_order)}
    if labels:
        samples = uncertainty.samples + offsets
        if column_order or label_order:
            samples = pd.DataFrame(samples, rows, labels)
        arguments["samples"] = samples.sample(frac=1, axis=1, random_state=column_order) if column_order else samples
    if uncertainty.weights is not None:
        arguments["weights"] = _vector(uncertainty.weights, rows, label_order)
    if uncertainty.box is not None:
        sides = [_vector(side + offsets, labels, coordinate_order) for side in uncertainty.box if side is not None]
        arguments["support"] = dm.Box(*sides)
    if uncertainty.polyhedron is not None:
        matrix, bound = uncertainty.polyhedron
        arguments["support"] = dm.Polyhedron(_facets(matrix, labels, coordinate_order), bound + matrix @ offsets)
    return arguments


def _vector(values: Any, labels: Sequence[str], order: Generator | None) -> Any:
    return values if order is None else pd.Series(values, labels).sample(frac=1, random_state=order)


def _facets(matrix: np.ndarray, labels: Sequence[str], order: Generator | None) -> Any:
    return matrix if order is None else pd.DataFrame(matrix, columns=labels).sample(frac=1, axis=1, random_state=order)


def _with_labelled_costs(ball: Any, rows: Sequence[str], order: Generator | None) -> Any:
    cost = getattr(ball, "cost", None)
    if order is None or not isinstance(cost, dm.MatrixCost):
        return ball
    matrix = pd.DataFrame(cost.matrix, rows, rows)
    shuffled = order.permutation(rows)
    return replace(ball, cost=dm.MatrixCost(matrix.loc[shuffled, shuffled]))


def _with_labelled_units(owner: Any, labels: Sequence[str], order: Generator | None) -> Any:
    """The owner is a ball, or the cost in one."""
    if hasattr(owner, "cost"):
        return replace(owner, cost=_with_labelled_units(owner.cost, labels, order))
    if getattr(owner, "units", None) is None:
        return owner
    return replace(owner, units=_vector(np.asarray(owner.units), labels, order))
