"""Splits a long CSV file with Arrow, if each line below the header is one full row.

The first rows are read as in any file, and show the layout. Any file that is less regular, or has a fault to report,
is left to `contents_of_text`.
"""

import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import pyarrow
from pyarrow import compute, csv

from dromodels.inputs import InputError
from dromodels.io.layout import HEAD, Column, Contents, contents_of_text, may_be_total
from dromodels.io.packed_cells import PackedCells


def contents_of_long_text(source: str, text: str, wanted: Sequence[str]) -> Contents | None:
    try:
        head = contents_of_text(source, text, wanted, only_head=True)
        first_line = head.lines[0]
        if len(head.lines) < HEAD or not _has_plain_quotes(text, head.delimiter):
            return None
        body = text.split("\n", first_line - 1)[-1]
        packed = _split(body.rstrip("\n"), head.delimiter, len(head.columns))
    except (InputError, pyarrow.ArrowInvalid):
        return None
    columns = [Column(column.name, PackedCells(each)) for column, each in zip(head.columns, packed, strict=True)]
    has_cells_beyond_header = not columns[-1].name and any(columns[-1].cells)
    if has_cells_beyond_header or _has_empty_row(packed) or may_be_total([column.cells[-1] for column in columns]):
        return None
    return Contents(columns, range(first_line, first_line + len(packed[0])), head.delimiter)


def _has_plain_quotes(text: str, delimiter: str) -> bool:
    """Whether all quotes enclose a whole cell on one line. Arrow would read the others in a way of its own."""
    inside_cell = rf"[^{delimiter}\n]"
    quoted_cell = rf'"(?<!{inside_cell}")[^"\n]*+(?:""[^"\n]*+)*+"(?!{inside_cell})'
    return '"' not in text or '"' not in re.sub(quoted_cell, "", text)


def _split(body: str, delimiter: str, n_columns: int) -> list[Any]:
    """Each column's cells as text, without the spaces around them."""
    names = list(map(str, range(n_columns)))
    table = csv.read_csv(
        pyarrow.BufferReader(body.encode()),
        csv.ReadOptions(column_names=names, use_threads=False),
        csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string()), check_utf8=False),
    )
    return [compute.utf8_trim_whitespace(column).combine_chunks() for column in table.columns]


def _has_empty_row(packed: list[Any]) -> bool:
    lengths = reduce(compute.add, map(compute.binary_length, packed))
    return bool(compute.min(lengths).as_py() == 0)
