"""The parts of a page. Every text that goes into one is escaped here."""

import base64
import html
import io
import os
from collections.abc import Iterable, Sequence
from typing import Any

from dromodels import plots
from dromodels.files import write_text
from dromodels.results.printing import html_table

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
h2 { margin-top: 2.2rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1rem 0 }
th, td { padding: .2rem 1.2rem .2rem 0; border-bottom: 1px solid #ddd; vertical-align: top; overflow-wrap: anywhere }
th { min-width: 7rem }
thead th { border-bottom: 2px solid #888; vertical-align: bottom }
.numbers td, .numbers thead th + th { text-align: right }
.numbers th { text-align: left }
.numbers tbody th { font-weight: normal }
.answer { font-size: 1.1rem; background: #eef4fa; border-left: 4px solid #1f6fb2; padding: .7rem 1rem }
.warning { background: #fdf3e3; border-left: 4px solid #d98a1f; padding: .7rem 1rem }
pre { background: #f5f5f5; padding: .8rem; overflow-x: auto }
img { max-width: 100% }
"""


def write_page(path: str | os.PathLike[str], title: str, parts: Iterable[str]) -> None:
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{html.escape(title)}</title><style>{_STYLE}</style>"
    )
    write_text(path, "\n".join([head, heading(title, 1), *filter(None, parts), "</html>\n"]))


def heading(text: str, level: int = 2) -> str:
    return f"<h{level}>{html.escape(text)}</h{level}>"


def paragraph(text: str, style: str = "") -> str:
    """`style` is "answer" or "warning"."""
    opening = f'<p class="{style}">' if style else "<p>"
    return f"{opening}{html.escape(text)}</p>" if text else ""


def verbatim(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"


def facts(rows: Sequence[Sequence[str]]) -> str:
    """Headings, each with its text."""
    return html_table(rows) if rows else ""


def numbers(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Each row has a name, and then numbers as text."""
    head = "".join(f"<th>{html.escape(name)}</th>" for name in header)
    body = "".join(map(_row_of_numbers, rows))
    return f'<table class="numbers"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _row_of_numbers(row: Sequence[str]) -> str:
    name, *cells = map(html.escape, row)
    return f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def picture(axes: Any, description: str) -> str:
    stream = io.BytesIO()
    plots.render(axes, stream, "png")
    content = base64.b64encode(stream.getvalue()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{content}">'
