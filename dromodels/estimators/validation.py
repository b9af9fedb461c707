"""scikit-learn's checks on an estimator's input, with our errors and warnings."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from dromodels.estimators.fitting import Fit, notes_on_search
from dromodels.inputs import Array, InputError, as_array, require_every_label
from dromodels.labels import Axis, Table, in_order, is_labelled_table, read, read_response, read_table, read_vector
from dromodels.problems.base import Labels
from dromodels.results.solution import Status


class Data(NamedTuple):
    """X, and y and the weights in the order of its rows. `y_name` is the name that y came with, or None."""

    x: Table
    y: Any
    weights: Any
    y_name: Any


def training_data(estimator: Any, x: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Data, Labels]:
    """The checked data and the names for its columns. The estimator remembers its features."""
    table = _labelled_table(x, None, [y, sample_weight])
    if table is None:
        table = read_table("X", _validated(estimator, read("X", x).cells), copy=False, keep_sparse=True)
    data = _with_responses(table, y, sample_weight)
    dtype = getattr(data.y, "dtype", None)
    if options.get("y_numeric") and getattr(dtype, "kind", "") == "f":
        # Our check names the row of a missing value, which scikit-learn's does not.
        as_array("y", data.y, copy=False)
    _, y = _validated(estimator, table.values, data.y, **options)
    estimator.feature_axis_ = replace(table.columns, what="the features")
    names = [f"x{j}" for j in range(table.columns.size)]
    # As in scikit-learn, only text counts as a feature's name.
    if table.names and all(isinstance(label, str) for label in table.names.labels):
        names = list(table.names.text)
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return data._replace(y=y), Labels(names)


def new_data(estimator: Any, x: Any, by_row: Any = ()) -> Table:
    """X with the columns that the estimator was fitted on, in their order."""
    check_is_fitted(estimator)
    features = estimator.feature_axis_
    table = _labelled_table(x, features, by_row)
    if table is None:
        return read_table("X", _validated(estimator, read("X", x).cells, reset=False), copy=False, keep_sparse=True)
    has_text_names = table.names is not None and not table.names.are_numbers
    if hasattr(estimator, "feature_names_in_") and has_text_names and not features.matches(table.names):
        raise InputError(
            f"The columns of X, {table.names}, are not the features, {features.namings[0]}. "
            "Give the same labels, or a plain array to go by position."
        )
    return table


def scoring_data(estimator: Any, x: Any, y: Any, sample_weight: Any) -> Data:
    return _with_responses(new_data(estimator, x, [y, sample_weight]), y, sample_weight)


def as_groups(groups: Any, x: Table) -> Array | None:
    """Each row's place among the sorted labels of the groups."""
    if groups is None:
        return None
    labels = np.asarray(read_vector("groups", groups).along("groups", x.rows).cells)
    if labels.shape != (x.rows.size,):
        raise InputError(f"groups has shape {labels.shape}, but needs {x.rows.size} labels: one for each row of X.")
    places, _ = pd.factorize(labels, sort=True)
    if places.min() < 0:
        raise InputError(f"groups at row {places.argmin()} is missing. Give the row a group or drop it.")
    return places


def _labelled_table(x: Any, features: Axis | None, by_row: Any) -> Table | None:
    """X if it is a table with labels. scikit-learn judges anything else, in the words that its checks expect."""
    if isinstance(x, Table):
        return x
    return read_table("X", x, features, by_row=by_row, copy=False, keep_sparse=True) if is_labelled_table(x) else None


def _with_responses(table: Table, y: Any, sample_weight: Any) -> Data:
    # Cross-validation takes rows by position, so a renumbered X and its y reach us with different numbers.
    table = replace(table, rows=replace(table.rows, numbers_may_differ=True))
    response, table = read_response(y, table)
    # scikit-learn finds a NaN among numbers, but not None or pandas' NA among objects.
    if getattr(response.cells, "dtype", None) == np.dtype(object):
        require_every_label(response.cells)
    return Data(table, response.cells, in_order("sample_weight", sample_weight, table.rows), response.title)


def _validated(estimator: Any, x: Any, *y: Any, **options: Any) -> Any:
    try:
        return validate_data(estimator, x, *y, accept_sparse=True, ensure_all_finite=False, **options)
    except ValueError as error:
        raise InputError(str(error)) from None


def warn_unless_certified(fit: Fit) -> None:
    solution = fit.solution
    notes = " ".join(solution.notes)
    if not solution.decision:
        remedy = "Raise time_limit." if solution.status == Status.TIME_LIMIT else "Rescale the data."
        raise InputError(f"No solver found a fit. {remedy} {notes}")
    if solution.status != Status.OPTIMAL:
        warnings.warn(f"The fit is not certified: its gap is {solution.gap:.1e}. {notes}", ConvergenceWarning, 4)
    elif notes_on_search(fit.curve):
        warnings.warn(notes, ConvergenceWarning, 4)
