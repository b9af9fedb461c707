"""A table's columns by name, as text and as numbers."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from dromodels.inputs import LARGEST_ENTRY, Array, InputError, nearest
from dromodels.io import cells
from dromodels.io.cells import folded, marks_of
from dromodels.io.layout import ONE_ROW, Column
from dromodels.io.table_files import read_contents, source_name

# This many cells show what a column holds.
SAMPLE = 500
# The category of an empty cell.
BLANK = "(blank)"


class TableOptions(NamedTuple):
    ignore: Sequence[str] = ()
    numeric: Sequence[str] = ()
    missing: Sequence[float] = ()
    decimal: str | None = None
    drop_missing: bool = False
    encoding: str | None = None
    sheet: str | None = None
    # The columns whose empty cells are a category. None if the reader has no such choice.
    blank_category: Sequence[str] | None = None


class Table:
    """The text of each column. `wanted` names those that the reader needs, and helps to find the header."""

    def __init__(self, path: str, wanted: Sequence[str], options: TableOptions) -> None:
        self.path = source_name(path)
        self.options = options
        self._contents = read_contents(path, wanted, options.encoding, options.sheet)
        self._wanted = set(map(folded, wanted))
        self.lines = self._contents.lines
        self.columns: dict[str, Column] = {}
        self._names: dict[str, str] = {}
        for column in self._contents.columns:
            if column.name or any(column.cells):
                self._add(column)
        self.numeric = list(map(self.name, options.numeric))
        self._as_written = dict(self.columns)
        for name in map(self.name, options.blank_category or ()):
            self.columns[name] = Column(name, [cell or BLANK for cell in self.text(name)])

    def _add(self, column: Column) -> None:
        if folded(column.name) in self._names:
            raise InputError(f"{self.path} has two columns named {column.name!r}. Rename one. {ONE_ROW}")
        name = " ".join(column.name.split())
        self._names[folded(name)] = name
        self.columns[name] = column

    def name(self, wanted: str) -> str:
        """The table's own spelling."""
        if folded(wanted) not in self._names:
            hint = nearest(wanted, self.columns) or f" It has {list(self.columns)!s:.300}. {ONE_ROW}"
            raise InputError(f"{self.path} has no column {wanted!r}.{hint}")
        return self._names[folded(wanted)]

    def text(self, name: str) -> Sequence[str]:
        return self.columns[self.name(name)].cells

    def as_written(self, name: str) -> Sequence[str]:
        """With a blank left blank, even where it is a category."""
        return self._as_written[self.name(name)].cells

    def sample(self, name: str) -> list[str]:
        """Some of the column's distinct cells that are filled."""
        return _sample(self.text(name))

    def error(self, row: int | np.intp, name: str, cause: str) -> InputError:
        return InputError(f"{self.path}, {self._contents.place(int(row))}, column {name!r}: {cause}")

    def empty_cell(self, row: int | np.intp, name: str, *, is_category: bool) -> InputError:
        cell = self.text(name)[int(row)]
        fault = f"{cell!r:.40} stands for a missing value" if cell else "the cell is empty"
        cause = f"{fault}. Fill it in, or pass --drop-missing."
        if is_category and self.options.blank_category is not None:
            cause += f" If a blank is a category of its own, fit with --blank-category {name!r}."
        elif self.columns[self.name(name)].is_stored is not None and not self.sample(name):
            cause += " A formula has a value only once a spreadsheet program has saved the file."
        return self.error(row, name, cause)

    def numbers(self, name: str) -> Array:
        """NaN stands for a missing value."""
        column = self.columns[self.name(name)]
        written = _written(column)
        mark = self.options.decimal or self._decimal_mark(name, written)
        numbers = cells.as_numbers(written, mark)
        if column.is_stored is not None:
            stored = [cell or "nan" for cell in compress(column.cells, column.is_stored)]
            numbers[column.is_stored] = np.array(stored, float)
        for row in map(int, np.flatnonzero(abs(numbers) > LARGEST_ENTRY)):
            cause = f"is not a number with the decimal mark {mark!r}, or is beyond ±{LARGEST_ENTRY:g}"
            remedy = "Correct it." if folded(name) in self._wanted else "Correct it, or --ignore the column."
            raise self.error(row, name, f"{column.cells[row]!r:.40} {cause}. {remedy}")
        numbers[np.isin(numbers, self.options.missing)] = np.nan
        code = cells.missing_code(numbers)
        if code and self.name(name) not in self.numeric:
            remedy = f"Pass --missing {code:.12g} if it does, or else --numeric {name!r}."
            raise self.error(np.argmax(numbers == code), name, f"{code:.12g} may stand for a missing value. {remedy}")
        return numbers

    @cached_property
    def _shown_marks(self) -> set[str]:
        return {cells.shown_mark(_sample(_written(column))) for column in self.columns.values()} - {""}

    def _decimal_mark(self, name: str, written: Sequence[str]) -> str:
        """The mark that the column shows. If all its cells are like 1,234, the one that the other columns show."""
        mark = cells.shown_mark(list(islice(cells.with_marks(written), SAMPLE)))
        doubtful = next(filter(marks_of, cells.with_marks(written)), None)
        if mark or not doubtful:
            return mark or "."
        may_be_comma = self._contents.delimiter == ";" or "," in doubtful
        if len(self._shown_marks) > 1 or (not self._shown_marks and may_be_comma):
            cause = f"{doubtful!r} may have decimals or thousands. Give the decimal mark with --decimal."
            raise self.error(written.index(doubtful), name, cause)
        return min(self._shown_marks, default=".")


def _sample(column: Sequence[str]) -> list[str]:
    return cells.filled(column[:: len(column) // SAMPLE + 1]) or cells.filled(column)


def _written(column: Column) -> Sequence[str]:
    """The cells that the file holds as text. The others are empty."""
    if column.is_stored is None:
        return column.cells
    return ["" if is_stored else cell for cell, is_stored in zip(column.cells, column.is_stored.tolist(), strict=True)]
