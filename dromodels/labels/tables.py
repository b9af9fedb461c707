"""Tables of samples, with the axes that every other argument is matched to."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dromodels.inputs import Array, InputError, shaped_as_table
from dromodels.labels import layouts
from dromodels.labels.frames import Frame, as_frame
from dromodels.labels.matching import Axis, Names
from dromodels.labels.reading import Tagged, is_indexed_component, read, read_vector
from dromodels.sparsity import as_sparse_table, stays_sparse


@dataclass(frozen=True, eq=False)
class Table:
    """Samples as floats, one a row."""

    values: Array
    rows: Axis
    columns: Axis
    # The data's own labels for the columns in use.
    names: Names | None = None
    # Each mutable Param that the values were copied from, with the value that it had.
    copied: tuple[tuple[Any, float], ...] = ()

    @classmethod
    def without_columns(cls, n_rows: int) -> "Table":
        """Points that have no coordinates."""
        return cls(np.zeros((n_rows, 0)), Axis("the scenarios", n_rows), Axis("the columns of the samples", 0))


def read_table(
    name: str,
    data: Any,
    wanted: Axis | None = None,
    *,
    by_row: Sequence[Any] = (),
    by_column: Sequence[Any] = (),
    copy: bool = True,
    keep_sparse: bool = False,
) -> Table:
    """With `wanted`, the table has those columns in that order, and others are left out.

    `by_row` and `by_column` are other arguments, such as weights, whose labels show which way round a dict is.
    With `keep_sparse`, the values of a large sparse table are a sparse array.
    """
    if isinstance(data, Table):
        return replace(data, values=read_table(name, data.values, copy=copy, keep_sparse=keep_sparse).values)
    if isinstance(data, str | os.PathLike):
        raise InputError(
            f"{name} must be a table, but it is {data!r:.60}. If that names a file, read it first, as with "
            "pandas.read_csv."
        )
    frame = as_frame(name, data)
    if frame is None:
        tagged = _laid_out(name, data, wanted, by_row, by_column)
        if tagged.columns is None:
            return _table(name, tagged, wanted, copy, keep_sparse)
        frame = Frame(tagged.rows, tagged.columns, lambda positions: tagged.cells[:, positions])
    return _from_frame(name, frame, wanted, copy, keep_sparse)


def is_labelled_table(data: Any) -> bool:
    """Whether the data has labels and is no mere vector."""
    if as_frame("the table", data) is not None:
        return True
    tagged = read("the table", data)
    return len(tagged.axes) == 2 or layouts.has_compound_keys(tagged)


def read_response(y: Any, x: Table) -> tuple[Tagged, Table]:
    """y in the order of x's rows, and x, whose rows now also go by y's labels. y need not be numbers."""
    response = read_vector("y", y)
    names = response.rows
    if names is None:
        return response, x
    if not names.are_keys and any(naming.is_default for naming in x.rows.namings):
        # A scaler or reset_index() numbers a shuffled x afresh, while y keeps its shuffled numbers.
        names = replace(names, is_pinned=True)
    response = response.take(x.rows.order("y", names))
    return response, x if names.is_default else replace(x, rows=x.rows.also(response.rows))


def _from_frame(name: str, frame: Frame, wanted: Axis | None, copy: bool, keep_sparse: bool) -> Table:
    every = list(range(len(frame.columns)))
    order = None
    if wanted is not None:
        layouts.require_upright(name, frame.rows, frame.columns, wanted)
        order = wanted.order(f"the columns of {name}", frame.columns, extra=True)
    used = every if order is None else order.tolist()
    cells = frame.sparse_cells(used) if keep_sparse else None
    tagged = Tagged(frame.cells(used) if cells is None else cells, (frame.rows, frame.columns.take(order)))
    table = _table(name, tagged, wanted, copy, keep_sparse)
    spare = sorted(set(every) - set(used))
    rows = table.rows
    for position in spare:
        # A column of names or dates labels the rows. Only pandas has an index to keep them in.
        cells = frame.cells([position])[:, 0]
        if cells.dtype.kind not in "biuf" and not Names(cells).are_numbers:
            rows = rows.also(Names(cells))
    columns = replace(table.columns, spare=tuple(frame.columns.labels[position] for position in spare))
    return replace(table, rows=rows, columns=columns)


def _table(name: str, tagged: Tagged, wanted: Axis | None, copy: bool, keep_sparse: bool) -> Table:
    if keep_sparse and stays_sparse(tagged.cells):
        values = as_sparse_table(name, tagged.cells, tagged.column_text)
    else:
        tagged = tagged.checked(name, copy=copy)
        values = shaped_as_table(name, tagged.cells)
    n_rows, n_columns = values.shape
    names = tagged.columns
    if tagged.title is not None and n_columns == 1:
        names = Names((tagged.title,))
    if wanted is None:
        wanted = Axis(f"the columns of {name}", n_columns)
    elif n_columns != wanted.size:
        raise InputError(
            f"{name} has {n_columns} columns, but needs {wanted.size}: one for each of {wanted.what}. "
            "Give them in that order, or name them alike."
        )
    rows = Axis(f"the rows of {name}", n_rows).also(tagged.rows)
    return Table(values, rows, wanted.also(names), names, tagged.copied)


def _laid_out(name: str, data: Any, wanted: Axis | None, by_row: Sequence[Any], by_column: Sequence[Any]) -> Tagged:
    """The data with one sample a row."""
    tagged = read(name, data)
    is_stacked = _is_stacked_table(data, tagged, wanted)
    if not (is_stacked or tagged.is_nested_dict):
        return tagged
    known_rows = _axis_of(by_row)
    known_columns = wanted or _axis_of(by_column)

    def evidence(rows: Names | None, columns: Names | None, shape: tuple[int, ...]) -> Any:
        has_right_width = wanted is not None and shape[1] == wanted.size
        return layouts.agreement(known_columns, columns), layouts.agreement(known_rows, rows), has_right_width

    if is_stacked:
        return layouts.unstacked(name, tagged, evidence)
    return layouts.better_way_round(tagged, evidence) or _by_convention(name, tagged, wanted)


def _is_stacked_table(data: Any, tagged: Tagged, wanted: Axis | None) -> bool:
    """Whether keys such as (scenario, product) name cells. They may also name the rows of one column."""
    if not layouts.has_compound_keys(tagged):
        return False
    if wanted is None:
        return isinstance(data, Mapping) or is_indexed_component(data)
    assert tagged.rows is not None
    parts = Names(tuple({part for key in tagged.rows.labels for part in key}))
    return wanted.size > 1 or (not parts.are_numbers and wanted.overlaps(parts))


def _axis_of(vectors: Sequence[Any]) -> Axis | None:
    labels = (read_vector("an argument", vector).rows for vector in vectors)
    return next((Axis("", len(names), (names,)) for names in labels if names), None)


def _by_convention(name: str, nested: Tagged, wanted: Axis | None) -> Tagged:
    """A dict of lists holds columns, as in every data frame library. Otherwise the labels must show it."""
    keys_are_rows = layouts.look_like_rows(nested.rows)
    entries_are_rows = layouts.look_like_rows(nested.columns)
    fits_both_ways = wanted is not None and nested.shape[0] == wanted.size
    if nested.columns is None and not fits_both_ways:
        return nested.transposed()
    if nested.columns is not None and keys_are_rows != entries_are_rows:
        return nested if keys_are_rows else nested.transposed()
    raise InputError(
        f"{name} is a dict, and nothing shows whether its keys, {nested.rows}, are columns or samples. Pass "
        'pd.DataFrame(data) if they are columns, or pd.DataFrame.from_dict(data, orient="index") if they are samples.'
    )
