"""Columns in doubt are read right, or named with the option that settles them."""

import re

import numpy as np
import pandas as pd
import pytest

import dromodels as dm
from dromodels.io.design import choose_features, read_columns
from dromodels.io.tables import Table, TableOptions

BALL = "param ambiguity := wasserstein; param radius := 0;"
PORTFOLIO = f"param problem := portfolio; param risk_aversion := 1; param cvar_level := 0.5; {BALL}"
CLASSIFICATION = f"param problem := classification; param loss_function := hinge; {BALL}"
RETURNS = [0.5, -1.25, 2.0, 0.75, -3.5, 1.5, 0.25, -0.5, 4.0, -2.0, 1.0, 3.25]


@pytest.fixture
def load(tmp_path):
    def load(table, instance=PORTFOLIO, **options):
        (tmp_path / "p.dat").write_text(instance)
        (tmp_path / "t.csv").write_text(table, encoding="utf-8")
        return dm.load(tmp_path / "p.dat", samples=tmp_path / "t.csv", **options)

    return load


@pytest.fixture
def features(tmp_path):
    """Each default feature's numbers, as `fit --target y` reads them."""

    def features(text, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        table = Table(str(tmp_path / "t.csv"), ["y"], TableOptions(**options))
        chosen, _ = choose_features(table, ["y"], None, {})
        columns, _ = read_columns(table, chosen)
        return {feature.name: column.tolist() for feature, column in zip(chosen, columns, strict=True)}

    return features


def table_with(name, cells, sep=","):
    columns = {name: list(cells), "a": RETURNS[: len(cells)], "y": RETURNS[::-1][: len(cells)]}
    return pd.DataFrame(columns).to_csv(index=False, sep=sep)


@pytest.mark.parametrize("gap", [*" \u00a0\u2002\u2003\u2007\u2008\u2009\u200a\u202f\u205f\u3000'’"], ids=ascii)
@pytest.mark.parametrize("mark", ".,")
def test_any_space_may_set_thousands_apart(features, gap, mark):
    cells = [f"2{gap}775", f"−1{gap}234{gap}567", f"1{gap}676{mark}125", "822"]
    assert features(table_with("x", cells, ";"))["x"] == [2775, -1234567, 1676.125, 822]


@pytest.mark.parametrize("form", ["{}kg", "USD {}", "R$ {}.50", "{} km/h", "€{}", "1\u200b{}", "1,23,{}"], ids=ascii)
def test_amounts_that_cannot_be_read_are_refused_and_not_left_out(features, form):
    with pytest.raises(dm.InputError, match=r"line 2 .* column 'x'.* is not a number.*--ignore"):
        features(table_with("x", [form.format(100 + 37 * n) for n in range(12)]))


SURE_LABELS = {
    "months": ("Month", [202301 + n for n in range(12)]),
    "months without a name": ("", [192607, 192608, 192609]),
    "months in another language": ("Monat", [202311, 202312, 202401]),
    "months from a column of floats": ("when", [202311.0, 202312.0, 202401.0]),
    "days": ("Tag", [20231230, 20231231, 20240101]),
    "quarters that repeat": ("when", ["2023Q1", "2023Q1", "2023Q2", "2023Q2"]),
    "named months that repeat": ("when", ["March 2023", "March 2023", "Apr-23", "Apr-23"]),
    "serial dates": ("Date", [45292, 45293, 45296]),
    "an id": ("customerId", [901, 17, 17, 340]),
    "references": ("ref", ["R17", "R4", "R230"]),
}


@pytest.mark.parametrize(("name", "cells"), SURE_LABELS.values(), ids=SURE_LABELS)
def test_dates_and_identifiers_are_left_out_with_a_note(load, features, caplog, name, cells):
    assert load(table_with(name, cells)).dims == ("a", "y")
    assert f"The column {name!r} holds" in caplog.text
    assert list(features(table_with(name, cells))) == ["a"]


CODES = {
    "weeks": ("week", [202351, 202352, 202401]),
    "quarters": ("Period", [20231, 20232, 20233]),
    "Unix times": ("time", [1700000000, 1700000060, 1700000125]),
    "postal codes": ("zip", [94110, 10001, 60614]),
    "leading zeros": ("branch", ["0417", "1290", "0033"]),
    "a counter": ("invoice", list(range(5001, 5013))),
}
PERIODS = {
    "years": ("Jahr", [2021, 2022, 2023]),
    "years backwards": ("fy", [2023, 2023, 2022, 2021]),
    "numbers of months": ("Month", [11, 12, 1, 2]),
    "trading days": ("Handelstag", [45292, 45293, 45294, 45295, 45299, 45300]),
}


@pytest.mark.parametrize(("name", "cells"), (CODES | PERIODS).values(), ids=CODES | PERIODS)
def test_an_asset_in_doubt_is_named_and_either_option_settles_it(load, name, cells):
    text = table_with(name, cells)
    with pytest.raises(dm.InputError, match=f"--ignore '{name}'.* --numeric '{name}'"):
        load(text)
    assert load(text, ignore=name).dims == ("a", "y")
    assert load(text, numeric=[name]).returns[:, 0].tolist() == list(map(float, cells))
    assert load(text, f"{PORTFOLIO} set DIMS := y {name};").dims == ("y", name)


@pytest.mark.parametrize(("name", "cells"), CODES.values(), ids=CODES)
def test_a_feature_in_doubt_is_named(features, name, cells):
    with pytest.raises(dm.InputError, match=f"--ignore '{name}'"):
        features(table_with(name, cells))


ORDINARY = {
    "years": ("year", list(range(2001, 2013))),
    "numbers of months": ("month", [11, 12, 1, 2]),
    "a market index": ("Index", [0.5, -0.25, 0.125]),
    "nitric oxide": ("NO", [12, 40, 7]),
    "a musical key": ("key", [0, 7, 11, 7]),
    "sales to date": ("sales to date", [120, 340, 310]),
    "house prices": ("price", [199900, 200000, 201500]),
    "prices that end in nines": ("price", [99.99, 249, 999, 499, 999]),
    "a loss of 99 among larger ones": ("profit", [-99, -480, 350, 12]),
    "a loss of 999 among its like": ("profit", [-999, -970, -400, 12]),
}


@pytest.mark.parametrize(("name", "cells"), ORDINARY.values(), ids=ORDINARY)
def test_ordinary_features_raise_no_alarm(features, name, cells):
    assert features(table_with(name, cells))[name] == cells


@pytest.mark.parametrize("cells", [["1st", "2nd"], ["18-24", "25-34"], ["Market 1", "Market 2"]], ids=str)
def test_categories_may_hold_digits(features, cells):
    assert features(table_with("kind", cells * 2))["kind"] == [0, 1, 0, 1]


@pytest.mark.parametrize("code", ["-99", "-99.99", "-999", "-999.0", "-9999", "-99999", "999.9", "9999"])
def test_a_code_for_a_missing_value_is_named_and_either_option_settles_it(load, code):
    text = table_with("b", [1.5, code, -20, 30])
    with pytest.raises(dm.InputError, match=f"line 3 .*'b'.*--missing {float(code):g} .*--numeric 'b'"):
        load(text)
    with pytest.raises(dm.InputError, match=r"line 3 .*--drop-missing"):
        load(text, missing=float(code))
    assert load(text, missing=[float(code)], drop_missing=True).returns[:, 0].tolist() == [1.5, -20, 30]
    assert load(text, numeric="B").returns[1, 0] == float(code)


def test_a_code_within_the_range_of_a_column_shows_by_repeating(load):
    with pytest.raises(dm.InputError, match="--missing -999 "):
        load(table_with("b", [-4000, -999, 2500, -999, 310, -999]))


def test_random_whole_numbers_rarely_raise_an_alarm(features):
    rng = np.random.default_rng(0)
    for spread in [30, 100, 1000, 10_000] * 5:
        frame = pd.DataFrame(rng.normal(0, spread, (300, 3)).round(), columns=["a", "b", "y"])
        assert features(frame.to_csv(index=False))["b"] == frame["b"].tolist()


HEADERS = {
    "units": "day,a,y\n,%,m2\n",
    "names split over two rows": "day,gross,y\nof sale,price,total\n",
    "groups above repeated names": ",north,,south,\nday,a,y,a,y\n",
    "groups of merged cells": "day,y,,z,\n,low,high,low,high\n",
    "levels from pandas": "Price,Close,Close\nTicker,a,y\nDate,,\n",
    "three rows": "day,a,y\ncode,A-1,B-2\nunit,kg,kg\n",
}


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
def test_a_header_of_several_rows_is_named(load, features, header):
    n_columns = header.split("\n")[0].count(",")
    text = header + "".join(f"2024-01-0{day}" + f",{day}.5" * n_columns + "\n" for day in (1, 2, 3))
    for read in (load, features):
        with pytest.raises(dm.InputError, match="header has several rows"):
            read(text)


def test_a_first_row_without_returns_is_no_header(load):
    assert load("Date,a,b\nJan 2024,,\nFeb 2024,1,2\n", drop_missing=True).returns.tolist() == [[1, 2]]


def test_a_table_without_a_header_does_not_lose_its_first_row(load):
    with pytest.raises(dm.InputError, match="no header"):
        load("0.5,0.25\n1.5,2\n3,-1\n")
    assert load("0,1\n1.5,2\n3,-1\n").dims == ("0", "1")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("a\n1,5\n2,25\n", [[1.5], [2.25]], id="one column of decimal commas"),
        pytest.param("a,b\n1,5\n2,25\n", [[1, 5], [2, 25]], id="two columns of whole numbers"),
        pytest.param("a, net;b, net\n1,5;2,5\n", [[1.5, 2.5]], id="commas in names"),
        pytest.param('a,b\n1.234,"0,5"\n', [[1234, 0.5]], id="another column shows the mark"),
        pytest.param("Returns, daily, net, in %\n,a,b\n0,1,2\n1,3,5\n", [[1, 2], [3, 5]], id="a title with commas"),
    ],
)
def test_layouts(load, text, expected):
    assert load(text).returns.tolist() == expected


def test_the_decimal_mark_can_be_given(load):
    with pytest.raises(dm.InputError, match="--decimal"):
        load("a;b\n1.234;2\n")
    assert load("a;b\n1.234;2\n", decimal=",").returns.tolist() == [[1234, 2]]


def test_classes_stay_with_their_rows_when_others_are_dropped(load):
    problem = load("x,kind\n1,b\n,a\n3,\n4,a\n", CLASSIFICATION, target="kind", drop_missing=True)
    assert problem.x.tolist() == [[1], [4]]
    assert problem.y.tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": "Monht"}, "Did you mean 'Month'"),
        ({"numeric": ["Monht"]}, "Did you mean 'Month'"),
        ({"missing": "none"}, "not a number"),
        ({"decimal": ";"}, "decimal must be one of"),
        ({"target": "y"}, "needs no target"),
        ({"ignore": ["a", "y"]}, "no column"),
    ],
    ids=str,
)
def test_bad_options_are_refused(load, options, message):
    with pytest.raises(dm.InputError, match=re.escape(message)):
        load(table_with("Month", [202301, 202302]), **options)


def sales(n_rows, regions):
    """`regions` replaces the first cell on some lines."""
    rows = [f"{regions.get(line, 'North')},{line * 7 % 89}.5,{line * 37 % 97}" for line in range(2, n_rows + 2)]
    return "\n".join(["region,price,y", *rows, ""])


@pytest.mark.parametrize(
    ("n_rows", "later"),
    [(11, {}), (120, {}), (150_000, {}), (120, {62: '"West"'})],
    ids=["in the last row", "short file", "long file", "before a quoted cell"],
)
def test_a_stray_quote_is_reported_on_its_own_line(features, n_rows, later):
    with pytest.raises(dm.InputError, match="line 12: a quote in this row does not enclose a whole cell"):
        features(sales(n_rows, {12: '"North'} | later))


@pytest.mark.parametrize(("n_rows", "last"), [(120, 13), (120, 62), (150_000, 62)])
def test_two_stray_quotes_do_not_join_rows(features, n_rows, last):
    with pytest.raises(dm.InputError, match=f"line 12: a quote in this row is closed only on line {last},"):
        features(sales(n_rows, {12: '"North', last: 'West"'}))


def test_stray_quotes_are_found_in_a_table_without_numbers(features):
    with pytest.raises(dm.InputError, match="line 2: a quote in this row is closed only on line 6,"):
        features('x,y\n"a,b\nc,d\ne,f\ng,h\ni",j\n')


@pytest.mark.parametrize("cell", ["12 Main St\nSpringfield, IL", "a\nb\nc\nd\ne\nf", "a,1\nb,2", "7\n\n8", "a\n"])
def test_a_cell_may_span_lines(tmp_path, cell):
    (tmp_path / "t.csv").write_text(f'y,note\n1,"{cell}"\n2,none\n')
    table = Table(str(tmp_path / "t.csv"), ["y"], TableOptions())
    assert table.text("note") == [cell.strip(), "none"]
    assert table.lines == [2, 3 + cell.count("\n")]


def test_a_column_that_is_needed_cannot_be_ignored(tmp_path):
    (tmp_path / "t.csv").write_text("x,Y\n1,2\n3,four\n")
    with pytest.raises(dm.InputError, match=r"'four' is not a number .* Correct it\.$"):
        Table(str(tmp_path / "t.csv"), ["y"], TableOptions()).numbers("Y")


def test_a_row_of_one_cell_is_named_in_the_singular(features):
    with pytest.raises(dm.InputError, match="line 4: this row has 1 cell, but the header has 2"):
        features("x,y\n1,2\n3,4\n5\n6,7\n")
