"""A long CSV file gives what the same file gives to the reader of short ones, whichever of them splits it."""

import numpy as np
import pytest

from dromodels.inputs import InputError
from dromodels.io import table_files
from dromodels.io.packed_cells import PackedCells
from dromodels.io.tables import Table, TableOptions

ROWS = [f"{row}.5,{row % 7},town {row % 3}" for row in range(300)]


def with_row(row):
    """It lies below the rows that show the layout."""
    return "\n".join(["price,count,town", *ROWS[:280], row, *ROWS[280:], ""])


PLAIN = with_row("1e3,+2,town 1")
REGULAR = {
    "plain": PLAIN,
    "title and empty lines at the ends": f"Sales\n\n{PLAIN}\n\n",
    "semicolons and decimal commas": with_row("1_234.5,2,x").replace(",", ";").replace(".", ",").replace("_", "."),
    "bars": PLAIN.replace(",", "|"),
    "a delimiter at each end": PLAIN.replace("\n", ",\n"),
    "spaces": with_row(" 2.5 ,\u00a03, Köln "),
    "quotes": with_row('"1,234.5","2","the ""old"", town"'),
    "missing": with_row("NA,,"),
    "a code": with_row("-999,1,x"),
    "no number": with_row("-nan,inf,x"),
}
IRREGULAR = {
    "empty line": with_row(""),
    "empty cells": with_row(" ,,"),
    "short row": with_row("1,2"),
    "cell beyond the header": PLAIN.replace("\n", ",\n").replace("+2,town 1,", "2,x,y"),
    "two lines in a cell": with_row('1,2,"a\nb"'),
    "space before a quote": with_row('1,2, "a"'),
    "text after a quote": with_row('1,2,"a"b'),
    "total": PLAIN + "Total,5,\n",
    "two headers": PLAIN.replace("town\n", "town\nEUR,units,name\n", 1),
}


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except InputError as error:
        return str(error)


def all_read_from(path):
    """Also whether Arrow split it."""
    table = outcome(Table, str(path), ["price"], TableOptions())
    if isinstance(table, str):
        return table, False
    columns = {
        name: (list(table.text(name)), table.sample(name), outcome(table.numbers, name)) for name in table.columns
    }
    return (list(table.lines), columns), isinstance(table.text("price"), PackedCells)


@pytest.mark.parametrize("name", REGULAR | IRREGULAR)
def test_both_readers_agree(name, tmp_path, monkeypatch):
    path = tmp_path / "table.csv"
    path.write_text((REGULAR | IRREGULAR)[name], encoding="utf-8")
    expected, _ = all_read_from(path)
    monkeypatch.setattr(table_files, "_LONG_TEXT", 0)
    found, is_packed = all_read_from(path)
    np.testing.assert_equal(found, expected)
    assert is_packed == (name in REGULAR)
