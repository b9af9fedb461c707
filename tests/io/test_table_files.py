"""Every kind of file gives the table that a clean CSV file gives."""

import datetime
import gzip
import io
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dromodels as dm
from dromodels.io import table_files, typed_tables
from dromodels.io.table_writing import write_table
from dromodels.io.tables import Table, TableOptions

FRAME = pd.DataFrame(
    {
        "date": pd.date_range("2026-01-30", periods=3),
        "city": ["Köln", "São Paulo", "Köln"],
        "price": [1.234, 2.125, -3.875],
        "sold": [12, 7, 1500],
    }
)
CSV = FRAME.to_csv(index=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, wanted=("sold",), **options):
    return Table(str(path), wanted, TableOptions(**options))


def assert_is_the_frame(table):
    assert table.text("date") == ["2026-01-30", "2026-01-31", "2026-02-01"]
    assert table.text("city") == FRAME["city"].tolist()
    assert table.numbers("price").tolist() == FRAME["price"].tolist()
    assert table.numbers("sold").tolist() == FRAME["sold"].tolist()


def save_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save("t.xlsx")
    return workbook


@pytest.mark.parametrize("name", ["t.csv.gz", "t.tsv.bz2", "t.csv.xz", "T.CSV.GZ", "t.zip", "t.xlsx", "t.parquet"])
def test_what_pandas_writes(name):
    writers = {"t.xlsx": FRAME.to_excel, "t.parquet": FRAME.to_parquet}
    writers.get(name, FRAME.to_csv)(name, index=False)
    assert_is_the_frame(read(name))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "mac_roman"])
def test_an_encoding_holds_for_files_archives_and_standard_input(encoding, tmp_path, monkeypatch):
    content = CSV.replace("\n", "\r").encode(encoding)
    (tmp_path / "t.csv").write_bytes(content)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(content))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for path in ("t.csv", "t.csv.gz", "-"):
        assert_is_the_frame(read(path, encoding=encoding.removesuffix("-sig")))


def test_an_archive_from_a_mac_holds_one_table():
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("data/", "")
        archive.writestr("data/t.csv", CSV)
        archive.writestr("__MACOSX/data/._t.csv", "\0")
    assert_is_the_frame(read("t.zip"))
    with zipfile.ZipFile("t.zip", "a") as archive:
        archive.writestr("other.csv", CSV)
    with pytest.raises(dm.InputError, match="must hold one CSV file"):
        read("t.zip")


FAULTS = {
    "another encoding": ("t.csv", CSV.encode("cp1252"), {}, "not UTF-8 text.*--encoding"),
    "UTF-16 without a mark": ("t.csv", "a,sold\n1,2\n".encode("utf-16-le"), {}, "--encoding"),
    "an unknown encoding": ("t.csv", b"sold\n1\n", {"encoding": "klingon"}, "no encoding 'klingon'"),
    "a codec that is not for text": ("t.csv", b"sold\n1\n", {"encoding": "zlib"}, "no encoding"),
    "an archive under a plain name": ("t.csv", gzip.compress(CSV.encode()), {}, "its own ending"),
    "an archive cut short": ("t.csv.gz", gzip.compress(CSV.encode())[:40], {}, "cannot be read as a .gz"),
    "an old workbook": ("t.xls", b"", {}, "Save it as .xlsx"),
    "a sheet of a text file": ("t.csv", CSV.encode(), {"sheet": "a"}, "Only an Excel file has sheets"),
    **{
        f"text named {ending}": (f"t{ending}", CSV.encode(), {}, "correct the ending")
        for ending in (".gz", ".bz2", ".xz", ".zip", ".xlsx", ".parquet")
    },
}


@pytest.mark.parametrize(("name", "content", "options", "message"), FAULTS.values(), ids=FAULTS)
def test_a_file_that_cannot_be_read_says_why(name, content, options, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(dm.InputError, match=message):
        read(name, **options)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet"])
def test_the_limits_count_what_a_file_unpacks_to(name, monkeypatch):
    write_table(name, ["sold"], [[1]] * 1000)
    monkeypatch.setattr(table_files, "MOST_BYTES", 1000)
    monkeypatch.setattr(typed_tables, "MOST_CELLS", 500)
    with pytest.raises(dm.InputError, match="more than the limit"):
        read(name)


def test_a_stored_number_is_never_taken_for_thousands():
    save_workbook(data=[["typed", "mixed", "sold"], [1.234, 2.125, "0,5"], [2.125, "1.500", "1,25"]])
    for options in ({}, {"decimal": ","}):
        table = read("t.xlsx", **options)
        assert [table.numbers(name).tolist() for name in table.columns] == [[1.234, 2.125], [2.125, 1500], [0.5, 1.25]]


def test_a_sheet_as_people_lay_it_out():
    rows = [["Sales"], [], [None, "branch", "when", "sold"], [None, 417, datetime.datetime(2026, 1, 1, 9, 30), 3]]
    workbook = save_workbook(notes=[["Read me"]], data=[*rows, [], [None, 33, datetime.date(2026, 1, 2), "#DIV/0!"]])
    for cell in workbook["data"]["B"]:
        cell.number_format = "0000"
    workbook.save("t.xlsx")
    table = read("t.xlsx")
    assert (table.text("branch"), table.text("when")) == (["0417", "0033"], ["2026-01-01 09:30:00", "2026-01-02"])
    with pytest.raises(dm.InputError, match="row 6, column 'sold': '#DIV/0!' is not a number"):
        table.numbers("sold")


def test_sheets_in_doubt_are_named():
    save_workbook(North=[["sold"], [1]], South=[["sold"], [2]])
    with pytest.raises(dm.InputError, match=r"\['North', 'South'\].*--sheet"):
        read("t.xlsx")
    with pytest.raises(dm.InputError, match="Did you mean 'South'"):
        read("t.xlsx", sheet="Suoth")
    assert read("t.xlsx", sheet="south").numbers("sold").tolist() == [2]


def test_load_takes_parquet_with_an_index_single_precision_and_gaps(tmp_path):
    returns = pd.DataFrame({"a": [0.1, -99.99, 0.3, 0.2], "b": [1, 2, None, 4]}, index=[7, 3, 9, 4], dtype="float32")
    returns.to_parquet("t.parquet")
    (tmp_path / "p.dat").write_text(
        "param problem := portfolio; param risk_aversion := 1; param cvar_level := 0.5;"
        "param ambiguity := wasserstein; param radius := 0;"
    )
    problem = dm.load("p.dat", samples="t.parquet", missing=-99.99, drop_missing=True)
    assert problem.returns.tolist() == [[0.1, 1], [0.2, 4]]


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-90, 90), min_size=1, max_size=5), st.sampled_from([".csv", ".csv.xz", ".xlsx", ".parquet"]))
def test_numbers_come_back_as_they_were_written(tmp_path_factory, numbers, ending):
    path = tmp_path_factory.mktemp("tables") / f"t{ending}"
    write_table(path, ["kind", "sold"], [["a", number] for number in numbers])
    # openpyxl writes 16 digits.
    np.testing.assert_allclose(read(path).numbers("sold"), numbers, rtol=1e-15)


def test_text_is_no_formula_in_a_workbook():
    texts = ["=1+1", "#N/A", "0417", "+49 30"]
    dm.export(pd.DataFrame({"=name": [*texts, "bell\a"], "value": [1, 2, 3, np.inf, np.nan]}), "t.xlsx")
    header, *cells = openpyxl.load_workbook("t.xlsx").active["A"]
    assert [cell.value for cell in (header, *cells[:4])] == ["=name", *texts]
    assert {cell.data_type for cell in (header, *cells)} == {"s"}
