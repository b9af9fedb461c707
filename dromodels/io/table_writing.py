"""Writes a table in the format that the ending of its name stands for. Text stays text in a spreadsheet."""

import csv
import importlib
import io
import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dromodels.files import replacing
from dromodels.inputs import InputError
from dromodels.io.table_files import COMPRESSIONS, OTHER_FORMATS, PARQUET, ending
from dromodels.io.values import is_number

Rows = Sequence[Sequence[Any]]

# Excel's own limits.
_MOST_ROWS = 1_048_576
_MOST_COLUMNS = 16_384


def require_table_format(path: str | os.PathLike[str]) -> None:
    if ending(Path(path)) in (*OTHER_FORMATS, ".xlsm", ".zip"):
        raise InputError(
            f"{path} is in a format that is not written. End its name in .csv, .csv.gz, .xlsx or .parquet."
        )


def write_table(path: str | os.PathLike[str], header: Sequence[str], rows: Rows) -> None:
    """None is an empty cell. A name with no ending of another format gets CSV."""
    require_table_format(path)
    kind = ending(Path(path))
    with replacing(path) as temporary, temporary.open("wb") as stream:
        if kind == ".xlsx":
            _workbook([header, *rows]).save(stream)
        elif kind in PARQUET:
            _write_parquet(stream, header, rows)
        else:
            content = csv_text([header, *rows]).encode()
            stream.write(
                importlib.import_module(COMPRESSIONS[kind]).compress(content) if kind in COMPRESSIONS else content
            )


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    stream = io.StringIO()
    # Quoted text stays one cell where a spreadsheet splits at semicolons.
    writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_as_text, row) for row in rows)
    return stream.getvalue()


def _as_text(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) and not is_number(cell)
    return f"'{cell}" if is_formula else cell


def _workbook(rows: Rows) -> Any:
    from openpyxl import Workbook

    if len(rows) > _MOST_ROWS or len(rows[0]) > _MOST_COLUMNS:
        raise InputError(
            f"An Excel sheet cannot hold {len(rows):,} rows of {len(rows[0]):,} cells. Write .csv instead."
        )
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in rows:
        sheet.append([_excel_cell(sheet, value) for value in row])
    return workbook


def _excel_cell(sheet: Any, value: Any) -> Any:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if isinstance(value, float) and math.isinf(value):
        value = str(value)
    if not isinstance(value, str):
        return value
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value))
    # openpyxl would store text that starts with = as a formula.
    cell.data_type = "s"
    return cell


def _write_parquet(stream: Any, header: Sequence[str], rows: Rows) -> None:
    import pyarrow
    from pyarrow import parquet

    columns = [_of_one_type([row[place] for row in rows]) for place in range(len(header))]
    parquet.write_table(pyarrow.table(columns, names=list(header)), stream)


def _of_one_type(column: list[Any]) -> list[Any]:
    """Numbers with gaps, or else text."""
    if all(isinstance(cell, str) for cell in column):
        return column
    column = [None if cell == "" else cell for cell in column]
    if any(isinstance(cell, str) for cell in column):
        return [None if cell is None else str(cell) for cell in column]
    return column
