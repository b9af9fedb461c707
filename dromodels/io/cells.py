"""What the text in a table's cells means."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import singledispatch

import numpy as np

from dromodels.inputs import Array

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "?", "."}
# For each decimal mark. Between thousands stands the other mark, an apostrophe or any space.
_NUMBERS = {
    mark: re.compile(
        rf"[-−+]?(([1-9]\d?\d?([{other}'’\s])\d\d\d(\3\d\d\d)*|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-−+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_WITHOUT_PLAIN_NUMBERS = str.maketrans("", "", "-+.0123456789eE")
# The patterns below match a whole cell, in any case.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(|.?uary|ch|il|e|y|ust|t|.*ber)"
# Digits with any separators, perhaps between signs or before a short unit: 1,200.5, $3, (4), 5 kg.
NUMERAL = r"\W*\d[\d.,'’\s]*(e\W?\d+)?\W*(\s\D{1,3})?"
# A number joined to letters: 12kg, USD 1,200, EUR 12.
AMOUNT = r"\W*\d(\d|[^\w-])*\D{0,6}|\D{1,4}\d+[.,\s]\d.*|\D{3}\s\d+"
# A number that is not whole.
FRACTION = r".*\d[.,]0*[1-9]\d*"
# 2024-01-31, 31.1.24, 2024Q1, 2024-01, 1/2024 or 12:30.
_IN_DIGITS = r"\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}(-?[QMW]\d\d?|-\d\d)|\d\d?/\d{4}|\d\d?:\d\d"
# That, or Jan 2024 or Mon, 31 Jan 2024; perhaps with a time after it.
DATE = rf"({_IN_DIGITS}|(\w+, )?(\d\d?\W+)?{_MONTH}\W+\d+)([T ,:].*)?"
# 202401 or 20240131.
PERIOD_CODE = r"(19|20)\d\d(0[1-9]|1[012])([0-3]\d)?(\.0)?"
# No date or number is longer than this, and some patterns take very long on long text.
_LONGEST_MATCH = 100

# What statisticians write for a missing value: -99, -999.9, 9999 and so on.
_CODES = [float(start + "9" * n + end) for start in ("-9", "99") for n in range(1, 8) for end in ("", ".9", ".99")]
# Prices end in nines too, so a positive code must be far above the rest.
_FAR = 5
# A negative code is an ordinary value if as many others lie within this share of it.
_NEAR = 0.1


def folded(text: str) -> str:
    """Without what typing varies: spaces, case, a final period, the form of accents."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold().removesuffix(".")


def filled(cells: Sequence[str]) -> list[str]:
    """The distinct cells that do not stand for a missing value."""
    return [cell for cell in dict.fromkeys(cells) if cell.casefold() not in _MISSING]


def matches(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text[:_LONGEST_MATCH], re.IGNORECASE) is not None


def share(pattern: str, cells: Sequence[str]) -> float:
    """The share of the cells that match; 1 if there are none."""
    return sum(matches(pattern, cell) for cell in cells) / len(cells) if cells else 1


def marks_of(cell: str) -> list[str]:
    """The decimal marks with which the cell is a number."""
    return [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]


def shown_mark(cells: Sequence[str]) -> str:
    """The decimal mark of the first cell that allows only one."""
    return next((marks[0] for marks in map(marks_of, cells) if len(marks) == 1), "")


@singledispatch
def with_marks(cells: Sequence[str]) -> Iterator[str]:
    """The cells that hold a point or a comma."""
    return (cell for cell in cells if "." in cell or "," in cell)


@singledispatch
def as_numbers(cells: Sequence[str], mark: str) -> Array:
    """NaN for a missing cell, and infinity for one that is no number."""
    if mark == "." and not "".join(cells).translate(_WITHOUT_PLAIN_NUMBERS):
        with suppress(ValueError):
            return np.array([cell or "nan" for cell in cells] if "" in cells else cells, float)
    plain = str.maketrans(dict.fromkeys(".,'’") | {mark: ".", "−": "-"})
    numbers = {
        cell: float("".join(cell.translate(plain).split())) if _NUMBERS[mark].fullmatch(cell) else np.inf
        for cell in filled(cells)
    }
    return np.array([numbers.get(cell, np.nan) for cell in cells])


def missing_code(numbers: Array) -> float | None:
    """A code such as -99.99 or 9999, if it stands apart from the other numbers."""
    is_code = np.isin(numbers, _CODES)
    others = numbers[~is_code & ~np.isnan(numbers)]
    for code, count in zip(*np.unique_counts(numbers[is_code]), strict=True):
        n_near = np.isclose(others, code, rtol=_NEAR).sum()
        is_apart = code < 0 and count > n_near and (count > 1 or all(others > code))
        if is_apart or (others.size and code > _FAR * abs(others).max()):
            return code
    return None
