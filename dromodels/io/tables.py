"""CSV tables as spreadsheets save them: the header is found, and no cell is guessed at."""

import csv
import io
import itertools
import os
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.files import read_text
from dromodels.inputs import LARGEST_ENTRY, Array, InputError, nearest
from dromodels.io import cells
from dromodels.io.cells import folded

_DELIMITERS = ",;\t|"
_TOTALS = ("total", "totals", "sum", "grand total")
# How many rows are looked at to find the header, and to tell what a column holds.
_HEAD, _SAMPLE = 60, 500


class Table:
    """The text of each column. The header is the first row that names `wanted`, or else the fullest.

    `decimal` is the decimal mark, for tables that do not show theirs.
    """

    def __init__(self, path: str | os.PathLike[str], wanted: Sequence[str] = (), decimal: str | None = None) -> None:
        self.path, self.decimal, text = path, decimal, read_text(path)
        self.delimiter, start = _find_header(text, wanted)
        reader = csv.reader(io.StringIO(text), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            numbered = [(reader.line_num, row) for row in itertools.islice(reader, start, None) if "".join(row).strip()]
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}. Check the quotes on or before this line."
            ) from None
        if len(numbered) < 2:
            raise InputError(f"{path} has no rows of data. It needs a row of column names, and then the rows.")
        self.lines, rows = [line for line, _ in numbered[1:]], [row for _, row in numbered]
        self._require_whole(rows)
        columns = [list(map(str.strip, column)) for column in itertools.zip_longest(*rows, fillvalue="")]
        columns = [column for column in columns if any(column)]
        self.names = [" ".join(column[0].split()) for column in columns]
        self.columns = {folded(name): column[1:] for name, column in zip(self.names, columns, strict=True)}
        if len(self.columns) < len(columns):
            keys = list(map(folded, self.names))
            twice = next(name for name, key in zip(self.names, keys, strict=True) if keys.count(key) > 1)
            raise InputError(f"{path} has two columns named {twice!r}. Give each column a name of its own.")

    def _require_whole(self, rows: list[list[str]]) -> None:
        header = rows[0]
        named = max(place for place, name in enumerate(header) if name.strip()) + 1
        for line, row in zip(self.lines, rows[1:], strict=True):
            if len(row) < named or (len(row) > len(header) and "".join(row[len(header) :]).strip()):
                raise InputError(
                    f"{self.path}, line {line}: this row has {len(row)} cells, but the header has {named}. Remove any "
                    f"note from the table, and put quotes around a cell that holds {self.delimiter!r}."
                )
        label = next(cell for cell in rows[-1] if cell.strip())
        if folded(label).rstrip(":") in _TOTALS and sum(label in row for row in rows) == 1:
            raise InputError(f"{self.path}, line {self.lines[-1]}: this row looks like a total. Remove it.")

    def __len__(self) -> int:
        return len(self.lines)

    def name(self, wanted: str) -> str:
        """The table's own spelling of a column's name."""
        for name in self.names:
            if folded(name) == folded(wanted):
                return name
        hint = nearest(wanted, self.names) or f" Its columns are {self.names!s:.300}."
        raise InputError(f"{self.path} has no column {wanted!r}.{hint}")

    def text(self, name: str) -> list[str]:
        return self.columns[folded(self.name(name))]

    def sample(self, name: str) -> list[str]:
        column = self.text(name)
        return column[:: len(column) // _SAMPLE + 1]

    def place(self, row: int, name: str) -> str:
        return f"{self.path}, line {self.lines[row]} (row {row + 1}), column {name!r}"

    def _marks(self, column: Sequence[str]) -> list[str]:
        """The decimal marks with which every cell is a number."""
        return [
            mark for mark in ".," if all(cells.reads_as(cell, mark) for cell in column if not cells.is_missing(cell))
        ]

    @cached_property
    def _shown_marks(self) -> set[str]:
        """The decimal marks that some column leaves no doubt about."""
        return {marks[0] for name in self.names if len(marks := self._marks(self.sample(name))) == 1}

    def numbers(self, name: str) -> Array:
        """The column's numbers, with NaN where a cell is empty."""
        column = self.text(name)
        numbers = None
        if self.decimal != "," and cells.is_plain(column) and (self.delimiter == "," or self._shown_marks == {"."}):
            try:
                numbers = np.array([cell or "nan" for cell in column], dtype=float)
            except ValueError:
                numbers = None
        numbers = self._marked_numbers(name, column) if numbers is None else numbers
        if (huge := np.abs(numbers) > LARGEST_ENTRY).any():
            raise InputError(f"{self.place(huge.argmax(), name)}: the number is beyond ±{LARGEST_ENTRY:g}. Correct it.")
        return numbers

    def _marked_numbers(self, name: str, column: list[str]) -> Array:
        marks = [mark for mark in self._marks(list(set(column))) if self.decimal in (None, mark)]
        if not marks:
            mark = self.decimal or max(
                ".,", key=lambda mark: sum(cells.reads_as(cell, mark) for cell in self.sample(name))
            )
            row = next(
                row for row, cell in enumerate(column) if not (cells.is_missing(cell) or cells.reads_as(cell, mark))
            )
            raise InputError(
                f"{self.place(row, name)}: {column[row]!r:.40} is not a number with {mark!r} as its decimal mark. "
                "Correct the cell, and leave out units and signs such as %."
            )
        readings = {mark: cells.as_numbers(column, mark) for mark in marks}
        differ = (readings[marks[0]] != readings[marks[-1]]) & ~np.isnan(readings[marks[0]])
        if not differ.any():
            return readings[marks[0]]
        shown = self._shown_marks or ({"."} if self.delimiter != ";" and "," not in column[differ.argmax()] else set())
        if len(shown) != 1:
            raise InputError(
                f"{self.place(differ.argmax(), name)}: {column[differ.argmax()]!r} could hold a decimal mark or a mark "
                "between thousands. Say which is the decimal mark with --decimal, or save the table without the other."
            )
        return readings[min(shown)]


class _Evidence(NamedTuple):
    """Why a row, split at some delimiter, may be the header. Earlier reasons weigh more."""

    names_a_wanted_column: bool
    is_wide_enough: bool
    is_split: bool
    n_wanted: int
    is_full: bool
    earliness: int
    n_names: int


def _find_header(text: str, wanted: Sequence[str]) -> tuple[str, int]:
    """The delimiter, and how many rows come before the header."""
    head, keys, found = text[:1_000_000].split("\n"), set(map(folded, wanted)), {}
    for delimiter in _DELIMITERS:
        try:
            rows = list(itertools.islice(csv.reader(head, delimiter=delimiter, skipinitialspace=True), _HEAD))
        except csv.Error:
            continue
        filled = {number: row for number, row in enumerate(rows) if "".join(row).strip()}
        widths = [len(row) for row in filled.values()]
        usual = max(set(widths), key=lambda width: (widths.count(width), width), default=0)
        fullest = max((sum(bool(cell.strip()) for cell in row) for row in filled.values()), default=0)
        for number, row in filled.items():
            names = {folded(cell) for cell in row} - {""}
            # A trailing delimiter may make the rows of data one cell wider, and an index column has no name.
            is_wide, is_full = len(row) >= usual - (usual > 2), len(names) >= max(fullest - 1, min(fullest, 2))
            found[delimiter, number] = _Evidence(
                bool(keys & names), is_wide, min(usual, len(row)) > 1, len(keys & names), is_full, -number, len(names)
            )
    return max(found, key=found.__getitem__, default=(",", 0))
