"""Which keys of a dict are a table's rows, and which its columns."""

import datetime
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dromodels.inputs import InputError
from dromodels.labels.matching import Axis, Names
from dromodels.labels.reading import Tagged
from dromodels.labels.spelling import first_number

# The larger it is for these row and column labels, the better they suit.
Evidence = Callable[[Names | None, Names | None, tuple[int, ...]], Any]


def agreement(axis: Axis | None, names: Names | None) -> int:
    """2 if these are the axis's labels, 1 if they share some that do more than count, and otherwise 0."""
    if axis is None or names is None:
        return 0
    if axis.matches(names):
        return 2
    return int(first_number(names.labels) is None and axis.overlaps(names))


def better_way_round(table: Tagged, evidence: Evidence) -> Tagged | None:
    """The table or its transpose, or None if the evidence is even."""
    upright = evidence(table.rows, table.columns, table.shape)
    turned = evidence(table.columns, table.rows, table.shape[::-1])
    if upright == turned:
        return None
    return table if upright > turned else table.transposed()


def look_like_rows(names: Names | None) -> bool:
    """Whether these are no labels, dates, or the numbers from 0."""
    return not names or isinstance(names.labels[0], datetime.date) or first_number(names.labels) == 0


def require_upright(name: str, rows: Names | None, columns: Names | None, wanted: Axis) -> None:
    if is_on_its_side(rows, columns, wanted):
        raise InputError(
            f"The rows of {name}, {rows}, are named after {wanted.what}, and its columns are not. "
            "Transpose it, or name its columns."
        )


def is_on_its_side(rows: Names | None, columns: Names | None, wanted: Axis) -> bool:
    """Whether the rows have the labels that the columns should have. Numbers do not count: rows often have them."""
    return rows is not None and not rows.are_numbers and wanted.matches(rows) and not wanted.overlaps(columns)


def has_compound_keys(vector: Tagged) -> bool:
    """Whether this is a vector whose labels are tuples of one length, such as (scenario, product)."""
    if len(vector.axes) != 1 or not vector.rows:
        return False
    first = vector.rows.labels[0]
    if not isinstance(first, tuple) or len(first) < 2:
        return False
    return all(isinstance(key, tuple) and len(key) == len(first) for key in vector.rows.labels)


class _Split(NamedTuple):
    """The row and the column of each entry."""

    rows: list[Any]
    columns: list[Any]

    def axes(self) -> tuple[Names, Names]:
        return Names(tuple(dict.fromkeys(self.rows))), Names(tuple(dict.fromkeys(self.columns)))


def _splits(keys: list[tuple[Any, ...]]) -> Iterator[_Split]:
    for cut in range(1, len(keys[0])):
        heads = [_unwrapped(key[:cut]) for key in keys]
        tails = [_unwrapped(key[cut:]) for key in keys]
        yield _Split(heads, tails)
        yield _Split(tails, heads)


def _unwrapped(parts: tuple[Any, ...]) -> Any:
    return parts[0] if len(parts) == 1 else parts


def unstacked(name: str, vector: Tagged, evidence: Evidence | None = None) -> Tagged:
    """A vector with compound keys as a table. Without other evidence, a key's first part is the row."""

    def suitability(split: _Split) -> Any:
        rows, columns = split.axes()
        return evidence(rows, columns, (len(rows), len(columns))) if evidence else 0

    assert vector.rows is not None
    split = max(_splits(list(vector.rows.labels)), key=suitability)
    rows, columns = split.axes()
    entry_at = {cell: entry for entry, cell in enumerate(zip(split.rows, split.columns, strict=True))}
    if len(entry_at) < len(vector.rows):
        raise InputError(f"{name} has several entries under one key. Keep one.")
    entries = []
    for row, column in itertools.product(rows.labels, columns.labels):
        if (row, column) not in entry_at:
            raise InputError(f"{name} at row {row!r}, column {column!r} is missing. Give every pair a value.")
        entries.append(entry_at[row, column])
    cells = vector.cells[np.reshape(entries, (len(rows), len(columns)))]
    return replace(vector, cells=cells, axes=(rows, columns), title=None)
