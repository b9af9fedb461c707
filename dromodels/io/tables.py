"""CSV tables as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from dromodels.files import read_text
from dromodels.inputs import LARGEST_ENTRY, Array, InputError, nearest
from dromodels.io import cells
from dromodels.io.cells import folded, marks_of, matches

# The header and the delimiter are sought in this many rows, within this many characters.
_HEAD = 60
_HEAD_CHARACTERS = 1_000_000
# This many cells show what a column holds.
SAMPLE = 500
_ONE_ROW = "If the header has several rows, merge them into one."

_Item = TypeVar("_Item")


class TableOptions(NamedTuple):
    ignore: Sequence[str] = ()
    numeric: Sequence[str] = ()
    missing: Sequence[float] = ()
    decimal: str | None = None
    drop_missing: bool = False


class Table:
    """The text of each column. `wanted` names help to find the header."""

    def __init__(self, path: str, wanted: Sequence[str], options: TableOptions) -> None:
        self.path = path
        self.options = options
        rows = self._rows(wanted)
        header, *body = rows
        self._require_full_rows(header, body)
        self._require_no_total(body)
        self._require_one_header(body)
        columns = (list(map(str.strip, each)) for each in zip_longest(*rows, fillvalue=""))
        self.columns: dict[str, list[str]] = {}
        self._names: dict[str, str] = {}
        for name, *column in filter(any, columns):
            if folded(name) in self._names:
                raise InputError(f"{path} has two columns named {name!r}. Rename one. {_ONE_ROW}")
            name = " ".join(name.split())
            self._names[folded(name)] = name
            self.columns[name] = column
        self.numeric = list(map(self.name, options.numeric))

    def _rows(self, wanted: Sequence[str]) -> list[list[str]]:
        """The header and the rows below it. This also sets `delimiter`, and each row's number in `lines`."""
        text = read_text(self.path)
        self.delimiter = _delimiter(text)
        reader = csv.reader(io.StringIO(text), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            numbered = [(reader.line_num, row) for row in reader if "".join(row).strip()]
        except csv.Error as error:
            raise InputError(f"{self.path}, line {reader.line_num}: {error}. Check the quotes.") from None
        rows = [row for _, row in numbered]
        start = _header_position(rows[:_HEAD], wanted) if rows else 0
        self.lines = [line for line, _ in numbered[start + 1 :]]
        if not self.lines:
            raise InputError(f"{self.path} has no rows of data. Add some below a header.")
        return rows[start:]

    def _require_full_rows(self, header: list[str], rows: list[list[str]]) -> None:
        named = max(place for place, name in enumerate(header, 1) if name.strip())
        for line, row in zip(self.lines, rows, strict=True):
            if len(row) < named or any(row[len(header) :]):
                raise InputError(
                    f"{self.path}, line {line}: this row has {len(row)} cells, but the header has {named}. "
                    f"Remove notes, and quote cells that hold {self.delimiter!r}. {_ONE_ROW}"
                )

    def _require_no_total(self, rows: list[list[str]]) -> None:
        label = next(filter(str.strip, rows[-1]))
        if matches(r"(grand )?(totals?|sum)\W*", label) and sum(label in row for row in rows) == 1:
            raise InputError(f"{self.path}, line {self.lines[-1]}: this row looks like a total. Remove it.")

    def _require_one_header(self, rows: list[list[str]]) -> None:
        """A first row without any number, and with text above later rows' numbers or dates, continues the header."""
        value = f"{cells.DATE}|{cells.NUMERAL}"
        above_values = [top for top, low in zip(rows[0], rows[:_HEAD][-1], strict=False) if matches(value, low)]
        if cells.share(value, cells.filled(above_values)) < 1 and not any(map(marks_of, rows[0])):
            raise InputError(f"{self.path}, line {self.lines[0]}: this row has text in place of numbers. {_ONE_ROW}")

    def name(self, wanted: str) -> str:
        """The table's own spelling."""
        if folded(wanted) not in self._names:
            hint = nearest(wanted, self.columns) or f" It has {list(self.columns)!s:.300}. {_ONE_ROW}"
            raise InputError(f"{self.path} has no column {wanted!r}.{hint}")
        return self._names[folded(wanted)]

    def text(self, name: str) -> list[str]:
        return self.columns[self.name(name)]

    def sample(self, name: str) -> list[str]:
        """Some of the column's distinct cells that are filled."""
        return cells.filled(self.text(name)[:: len(self.lines) // SAMPLE + 1]) or cells.filled(self.text(name))

    def error(self, row: int | np.intp, name: str, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]} (row {row + 1}), column {name!r}: {cause}")

    def numbers(self, name: str) -> Array:
        """NaN stands for a missing value."""
        mark = self.options.decimal or self._decimal_mark(name)
        numbers = cells.as_numbers(self.text(name), mark)
        for row in np.flatnonzero(abs(numbers) > LARGEST_ENTRY):
            cause = f"is not a number with the decimal mark {mark!r}, or is beyond ±{LARGEST_ENTRY:g}"
            raise self.error(row, name, f"{self.text(name)[row]!r:.40} {cause}. Correct it, or --ignore the column.")
        numbers[np.isin(numbers, self.options.missing)] = np.nan
        code = cells.missing_code(numbers)
        if code and self.name(name) not in self.numeric:
            remedy = f"Pass --missing {code:.12g} if it does, or else --numeric {name!r}."
            raise self.error(np.argmax(numbers == code), name, f"{code:.12g} may stand for a missing value. {remedy}")
        return numbers

    @cached_property
    def _shown_marks(self) -> set[str]:
        return {cells.shown_mark(self.sample(name)) for name in self.columns} - {""}

    def _decimal_mark(self, name: str) -> str:
        """The mark that the column shows. If all its cells are like 1,234, the one that the other columns show."""
        marked = [cell for cell in self.text(name) if "." in cell or "," in cell]
        mark = cells.shown_mark(marked[:SAMPLE])
        doubtful = next(filter(marks_of, marked), None)
        if mark or not doubtful:
            return mark or "."
        may_be_comma = self.delimiter == ";" or "," in doubtful
        if len(self._shown_marks) > 1 or (not self._shown_marks and may_be_comma):
            cause = f"{doubtful!r} may have decimals or thousands. Give the decimal mark with --decimal."
            raise self.error(self.text(name).index(doubtful), name, cause)
        return min(self._shown_marks, default=".")


def _commonest(items: Iterable[_Item]) -> _Item:
    """The first, if several are. `statistics.mode` would add a hundredth to the time of every command."""
    ((item, _),) = Counter(items).most_common(1)
    return item


def _delimiter(text: str) -> str:
    """The one that splits the most lines alike, apart from lone numbers such as 1,5."""
    unquoted = re.sub(r'"[^"]*"', "", text[:_HEAD_CHARACTERS])
    lines = [line for line in unquoted.split("\n")[:_HEAD] if not marks_of(line)]
    splits = [(each, line.count(each)) for each in "\t;|," for line in lines if each in line]
    return _commonest(splits)[0] if splits else "\t"


def _header_position(rows: list[list[str]], wanted: Sequence[str]) -> int:
    """The first full row among those with the most wanted names."""
    keys = set(map(folded, wanted))
    width = _commonest(map(len, reversed(rows)))
    n_filled = [sum(map(bool, row)) for row in rows]
    most = max(n for n in n_filled if n <= width)
    # An index column has no name.
    least = most - 1 if most > 2 else most
    ranks = [(len(keys & set(map(folded, row))), least <= n <= most) for row, n in zip(rows, n_filled, strict=True)]
    return ranks.index(max(ranks))
