"""What the text in a table's column means: numbers, categories, dates or identifiers."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from dromodels.inputs import Array

_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "?", "."])
_EXPONENT = r"([eE][+-]?[0-9]+)?"
# With a decimal point or a decimal comma, and with or without a mark between thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(([1-9][0-9]{{0,2}}([{other} '][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"
    )
    for mark, other in (".,", ",.")
}
_SAME_SIGNS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'"})
_LIKE_A_NUMBER = re.compile(
    r"[^\w]*[0-9][0-9.,' ]*(e[+-]?[0-9]+)?[^\w]*( [^\W\d]{1,3})?|[+-]?inf(inity)?", re.IGNORECASE
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|\d{{4}}-(\d\d|[QW]\d+)|\d{{1,2}}/\d{{4}}|\d{{1,2}}:\d\d"
    rf"|(\w+, )?\d{{1,2}}\.?[- ]{_MONTH}[-, ]+\d{{2,4}}|(\w+, )?{_MONTH}[- ]\d{{1,4}})([T ,:].*)?",
    re.IGNORECASE,
)
_IDENTIFIER_NAME = re.compile(r"(?i:|unnamed.*|#|no\.?|nr\.?|index|row|rownames|uuid|key|(.*[\W_])?id)|.*[a-z](Id|ID)")
_DATE_NAME = re.compile(r"(.*[\W_])?(date|timestamp|datetime)([\W_].*)?", re.IGNORECASE)


def folded(text: str) -> str:
    """A name or a category without what typing varies: spaces, case, a final period, the form of accents."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold().removesuffix(".")


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def reads_as(cell: str, mark: str) -> bool:
    """Whether the cell is a number when `mark` is the decimal mark."""
    return len(cell) < 400 and _NUMBERS[mark].fullmatch(cell.translate(_SAME_SIGNS)) is not None


def is_plain(cells: Sequence[str]) -> bool:
    """Whether the cells hold nothing but the signs of numbers with a decimal point."""
    return not re.search(r"[^-+.0-9eE]", "".join(cells))


def as_numbers(cells: Sequence[str], mark: str) -> Array:
    """Cells that are each missing or a number with this decimal mark."""
    cleaning = str.maketrans({**dict.fromkeys(".,' "), mark: "."})
    return np.array(
        [np.nan if is_missing(cell) else float(cell.translate(_SAME_SIGNS).translate(cleaning)) for cell in cells]
    )


def is_mostly_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(len(cell) < 400 and bool(_LIKE_A_NUMBER.fullmatch(cell)) for cell in filled) >= len(filled)


def is_date(name: str, cells: Sequence[str]) -> bool:
    filled = [cell[:60] for cell in cells if cell]
    if _DATE_NAME.fullmatch(name[:200]):
        return True
    dates = sum(bool(_DATE.fullmatch(cell)) and not reads_as(cell, ",") for cell in filled)
    return 2 * dates > len(filled) > 0 or (
        bool(filled) and all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", c) for c in filled)
    )


def has_identifier_name(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name[:200]) is not None
