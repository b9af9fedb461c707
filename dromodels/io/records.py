"""Splits CSV text into records, and finds stray quotes. A record spans lines if a quoted cell does."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

from dromodels.inputs import InputError
from dromodels.io.cells import marks_of

_REMEDY = 'Remove it. A cell that holds a quote is written as in "5"" nail".'
# In a real cell, so many lines do not all split as a row does by chance.
_MANY_LINES = 5


def numbered_records(source: str, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's cells, after the number of the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for record in reader:
            if reader.line_num > start and _holds_several_rows(record, delimiter):
                raise InputError(
                    f"{source}, line {start}: a quote in this row is closed only on line {reader.line_num}, "
                    f"which joins whole rows into one cell. {_REMEDY}"
                )
            yield start, record
            start = reader.line_num + 1
    except csv.Error as error:
        # The reader notices an open quote only at the next one, at its limit for a cell, or at the end of the text.
        has_quote = '"' in next(islice(io.StringIO(text), start - 1, None))
        cause = f"a quote in this row does not enclose a whole cell. {_REMEDY}" if has_quote else f"{error}."
        raise InputError(f"{source}, line {start}: {cause}") from None


def _holds_several_rows(record: list[str], delimiter: str) -> bool:
    """Whether each of the record's lines would be a full row without the quotes around its line breaks."""
    cells = [cell if "\n" in cell else cell.replace(delimiter, "") for cell in record]
    rows = [line.split(delimiter) for line in delimiter.join(cells).split("\n") if line.strip()]
    if len(rows) < 2 or any(len(row) != len(record) for row in rows):
        return False
    if len(rows) >= _MANY_LINES and len(record) > 1:
        return True
    return any(all(marks_of(cell.strip()) for cell in column) for column in zip(*rows, strict=True))
