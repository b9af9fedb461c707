"""Excel and Parquet files, whose cells have types. Each cell becomes the text that a CSV file would hold."""

import datetime
import re
import warnings
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from dromodels.files import opened, read_as
from dromodels.inputs import InputError, nearest
from dromodels.io.cells import folded
from dromodels.io.layout import HEAD, Column, Contents, contents_of_rows, require_rows

# As text, a cell takes about 100 bytes.
MOST_CELLS = 50_000_000


def contents_of_excel(path: str, wanted: Sequence[str], sheet: str | None) -> Contents:
    """A formula counts with the value that was saved with it."""
    import openpyxl

    # openpyxl has no error class of its own, and warns of styles and extensions that play no part here.
    with opened(path) as stream, read_as(path, "an Excel file", Exception), warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        rows = _rows_of(path, _chosen_sheet(path, workbook, sheet, wanted))
    width = max(map(len, rows.values()), default=0)
    padded = {line: row + [None] * (width - len(row)) for line, row in rows.items()}
    contents = contents_of_rows(path, ((line, list(map(_as_text, row))) for line, row in padded.items()), wanted)
    is_stored = np.array([[type(value) in (int, float) for value in padded[line]] for line in contents.lines])
    columns = [column._replace(is_stored=flags) for column, flags in zip(contents.columns, is_stored.T, strict=True)]
    return contents._replace(columns=columns)


def _chosen_sheet(path: str, workbook: Any, name: str | None, wanted: Sequence[str]) -> Any:
    for sheet in workbook.worksheets:
        # Some programs state a wrong size, which would cut the table short.
        sheet.reset_dimensions()
    if name is None:
        return _only_sheet(path, workbook, wanted)
    sheets = {folded(sheet.title): sheet for sheet in workbook.worksheets}
    if folded(name) not in sheets:
        titles = [sheet.title for sheet in workbook.worksheets]
        raise InputError(f"{path} has no sheet {name!r}.{nearest(name, titles) or f' It has {titles!s:.300}.'}")
    return sheets[folded(name)]


def _only_sheet(path: str, workbook: Any, wanted: Sequence[str]) -> Any:
    """The one that has cells, or else the one that has the wanted columns."""
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    filled = [sheet for sheet in visible if any(value is not None for row in sheet.values for value in row)]
    require_rows(path, len(filled))
    fitting = [sheet for sheet in filled if _has_columns(sheet, wanted)] or filled
    if len(fitting) > 1:
        titles = [sheet.title for sheet in fitting]
        raise InputError(f"{path} has several sheets: {titles!s:.300}. Name one with --sheet.")
    return fitting[0]


def _has_columns(sheet: Any, wanted: Sequence[str]) -> bool:
    names = set(map(folded, wanted))
    return any(names <= {folded(_as_text(value)) for value in row} for row in islice(sheet.values, HEAD))


def _rows_of(path: str, sheet: Any) -> dict[int, list[Any]]:
    """The values of the rows that have any, by the rows' numbers."""
    rows = {}
    width = 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        row = list(map(_value, cells))
        while row and row[-1] is None:
            row.pop()
        if row:
            rows[line] = row
            width = max(width, len(row))
            _require_few_cells(path, len(rows) * width)
    return rows


def _value(cell: Any) -> Any:
    """A code that is shown with leading zeros keeps them."""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def contents_of_parquet(path: str) -> Contents:
    import pyarrow
    from pyarrow import parquet

    with opened(path) as stream, read_as(path, "a Parquet file", pyarrow.ArrowException, OSError, OverflowError):
        file = parquet.ParquetFile(stream)
        n_rows = file.metadata.num_rows
        require_rows(path, n_rows)
        _require_few_cells(path, n_rows * file.metadata.num_columns)
        table = file.read()
        columns = list(map(_parquet_column, table.column_names, table.columns))
    return Contents(columns, list(range(1, n_rows + 1)))


def _parquet_column(name: str, values: Any) -> Column:
    from pyarrow import types

    # This is how pandas stores an index that has no name.
    name = re.sub(r"^__index_level_(\d+)__$", r"Unnamed: \1", name)
    if not (types.is_integer(values.type) or types.is_floating(values.type) or types.is_decimal(values.type)):
        return Column(name, [_as_text(value).strip() for value in values.to_pylist()])
    # Through text, a single-precision -99.99 is still the code -99.99.
    cells = [cell or "" for cell in values.cast("string").to_pylist()]
    return Column(name, cells, np.ones(len(cells), bool))


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def _require_few_cells(path: str, n_cells: int) -> None:
    if n_cells > MOST_CELLS:
        raise InputError(f"{path} has more than the limit of {MOST_CELLS:,} cells. Pass a data frame in Python.")
