"""Rows of text, laid out for a terminal or as HTML."""

import html
from collections.abc import Sequence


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
