"""Finds the header and the rows of data among a sheet's rows, as people lay them out."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple, TypeVar

from dromodels.inputs import Array, InputError
from dromodels.io import cells
from dromodels.io.cells import folded, marks_of, matches
from dromodels.io.records import numbered_records

ONE_ROW = "If the header has several rows, merge them into one."
# The header and the delimiter are sought in this many rows, within this many characters.
HEAD = 60
_HEAD_CHARACTERS = 1_000_000
# They hold the header and that many rows below it, even with empty lines among them.
_HEAD_LINES = 4 * HEAD

_Row = tuple[str, ...]
_Item = TypeVar("_Item")


class Column(NamedTuple):
    """`is_stored` says which cells the file holds as numbers, so that no decimal mark applies. Text files hold none."""

    name: str
    cells: Sequence[str]
    is_stored: Array | None = None


class Contents(NamedTuple):
    """`lines` has each row's number in its file. Only a text file has a `delimiter`."""

    columns: list[Column]
    lines: Sequence[int]
    delimiter: str = ""

    def place(self, row: int) -> str:
        return f"line {self.lines[row]} (row {row + 1})" if self.delimiter else f"row {self.lines[row]}"


def contents_of_text(source: str, text: str, wanted: Sequence[str], *, only_head: bool = False) -> Contents:
    """`source` is what messages call the file. `wanted` names help to find the header."""
    delimiter = _delimiter(text)
    if only_head:
        text = text[: text.rfind("\n", 0, _HEAD_CHARACTERS) + 1]
    numbered = numbered_records(source, text, delimiter)
    return contents_of_rows(source, islice(numbered, _HEAD_LINES if only_head else None), wanted, delimiter)


def contents_of_rows(
    source: str, numbered: Iterable[tuple[int, list[str]]], wanted: Sequence[str], delimiter: str = ""
) -> Contents:
    """Without empty rows, and without titles above the header."""
    # The garbage collector soon leaves tuples of text alone, but would go through every list again and again.
    filled = [(line, tuple(row)) for line, row in numbered if any(map(str.strip, row))]
    start = _header_position([row for _, row in filled[:HEAD]], wanted) if filled else 0
    lines = [line for line, _ in filled[start + 1 :]]
    require_rows(source, len(lines))
    header, *body = (row for _, row in filled[start:])
    at = f"{source}, {'line' if delimiter else 'row'}"
    _require_full_rows(at, lines, header, body, delimiter)
    _require_no_total(f"{at} {lines[-1]}", body)
    _require_one_header(f"{at} {lines[0]}", body)
    stripped = (list(map(str.strip, each)) for each in zip_longest(header, *body, fillvalue=""))
    return Contents([Column(name, column) for name, *column in stripped], lines, delimiter)


def require_rows(source: str, n_rows: int) -> None:
    if not n_rows:
        raise InputError(f"{source} has no rows of data. Add some below a header.")


def _require_full_rows(at: str, lines: list[int], header: _Row, rows: list[_Row], delimiter: str) -> None:
    named = max(place for place, name in enumerate(header, 1) if name.strip())
    for line, row in zip(lines, rows, strict=True):
        if len(row) < named or any(row[len(header) :]):
            count = "1 cell" if len(row) == 1 else f"{len(row)} cells"
            raise InputError(
                f"{at} {line}: this row has {count}, but the header has {named}. "
                f"Remove notes, and quote cells that hold {delimiter!r}. {ONE_ROW}"
            )


def may_be_total(row: Sequence[str]) -> bool:
    return matches(r"(grand )?(totals?|sum)\W*", _label(row))


def _label(row: Sequence[str]) -> str:
    return next(filter(str.strip, row))


def _require_no_total(place: str, rows: list[_Row]) -> None:
    label = _label(rows[-1])
    if may_be_total(rows[-1]) and sum(label in row for row in rows) == 1:
        raise InputError(f"{place}: this row looks like a total. Remove it.")


def _require_one_header(place: str, rows: list[_Row]) -> None:
    """A first row without any number, and with text above later rows' numbers or dates, continues the header."""
    value = f"{cells.DATE}|{cells.NUMERAL}"
    above_values = [top for top, low in zip(rows[0], rows[:HEAD][-1], strict=False) if matches(value, low)]
    if cells.share(value, cells.filled(above_values)) < 1 and not any(map(marks_of, rows[0])):
        raise InputError(f"{place}: this row has text in place of numbers. {ONE_ROW}")


def _commonest(items: Iterable[_Item]) -> _Item:
    """The first, if several are. `statistics.mode` would add a hundredth to the time of every command."""
    ((item, _),) = Counter(items).most_common(1)
    return item


def _delimiter(text: str) -> str:
    """The one that splits the most lines alike, apart from lone numbers such as 1,5."""
    unquoted = re.sub(r'"[^"]*"', "", text[:_HEAD_CHARACTERS])
    lines = [line for line in unquoted.split("\n")[:HEAD] if not marks_of(line)]
    splits = [(each, line.count(each)) for each in "\t;|," for line in lines if each in line]
    return _commonest(splits)[0] if splits else "\t"


def _header_position(rows: list[_Row], wanted: Sequence[str]) -> int:
    """The first full row among those with the most wanted names."""
    keys = set(map(folded, wanted))
    width = _commonest(map(len, reversed(rows)))
    n_filled = [sum(map(bool, row)) for row in rows]
    most = max(n for n in n_filled if n <= width)
    # An index column has no name.
    least = most - 1 if most > 2 else most
    ranks = [(len(keys & set(map(folded, row))), least <= n <= most) for row, n in zip(rows, n_filled, strict=True)]
    return ranks.index(max(ranks))
