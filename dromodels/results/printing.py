"""Numbers as text, and rows of text laid out for a terminal or as HTML."""

import html
import math
from collections.abc import Iterable, Sequence

# From here on, a number is written with an exponent.
_LONGEST_WHOLE = 1e15
# A picture or a report shows this many, unless more are needed.
READABLE_DIGITS = 4
_MOST_NAMES = 6


def significant(value: float, digits: int, thousands: str = "") -> str:
    """The number with so many significant digits, but with all of those before the point."""
    if 10**digits - 1 <= abs(value) < _LONGEST_WHOLE:
        return f"{value:{thousands}.0f}"
    # Adding 0 turns −0 into 0.
    return f"{value + 0.0:{thousands}.{digits}g}"


def readable(value: float, digits: int = READABLE_DIGITS) -> str:
    """For people, and not for programs."""
    return "–" if math.isnan(value) else significant(value, digits, ",")


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_NAMES} more" if len(distinct) > _MOST_NAMES else ""
    return ", ".join(distinct[:_MOST_NAMES]) + more


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Rows of text in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """Rows of text as a table whose first column holds the headings."""
    return f"<table>{''.join(map(_html_row, rows))}</table>"


def _html_row(row: Sequence[str]) -> str:
    heading, *cells = map(html.escape, row)
    data = "".join(f'<td style="text-align:left">{cell}</td>' for cell in cells)
    return f'<tr><th style="text-align:left">{heading}</th>{data}</tr>'
