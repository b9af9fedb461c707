"""What `fit` says of held-out rows, and what `predict` keeps."""

import io
import os
import re
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.stats import sem
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

import dromodels as dm
from tests.helpers import INSTANCES, close


def sales(n_rows=24, seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({"price": generator.uniform(9, 14, n_rows), "holiday": np.resize(["", "Easter", ""], n_rows)})
    frame["sold"] = 90 - 3 * frame["price"] + 20 * (frame["holiday"] == "Easter") + generator.normal(0, 4, n_rows)
    return frame


@pytest.fixture
def fit(run):
    sales().to_csv("sales.csv", index=False)
    return lambda *options, status=0: run("fit", "sales.csv", "--target", "sold", *options, status=status)


def test_held_out_scores_are_those_of_leaving_each_row_out(fit):
    sales(9).to_csv("sales.csv", index=False)
    options = ["--features", "price", "--quantile", "0.3,0.8", "--radius", 0.5, "--cv", 9, "--json"]
    low, high = (record["held_out"] for record in fit(*options))
    x, y = sales(9)[["price"]], sales(9)["sold"]

    def left_out(estimator):
        return np.array([estimator.fit(x.drop(row), y.drop(row)).predict(x.loc[[row]])[0] for row in x.index])

    robust = left_out(dm.RobustQuantileRegressor([0.3, 0.8], 0.5))
    plain = np.sort([left_out(QuantileRegressor(quantile=level, alpha=0)) for level in (0.3, 0.8)], axis=0)
    assert high["loss"] == close(mean_pinball_loss(y, robust[:, 1], alpha=0.8))
    assert high["non_robust"]["loss"] == close(mean_pinball_loss(y, plain[1], alpha=0.8), 1e-5)
    assert (low["coverage"], low["non_robust"]["coverage"]) == close(
        [np.mean(y <= robust[:, 0]), np.mean(y <= plain[0])]
    )
    residuals = y.to_numpy() - [robust[:, 1], plain[1]]
    losses = np.maximum(0.8 * residuals, -0.2 * residuals)
    assert high["std_error"] == close(sem(losses[0] - losses[1]), 1e-5)
    assert low["band_coverage"] == close(y.between(*robust.T).mean())


def test_another_table_is_scored_as_predict_forecasts_it(fit, run):
    later = sales(30, seed=1)
    later.to_parquet("later.parquet")
    options = ["--blank-category", "holiday", "--quantile", 0.8, "--radius", "0.1u", "--save", "fit.json", "--json"]
    (record,) = fit(*options, "--held-out", "later.parquet")
    forecasts = [row["sold_q0.8"] for row in run("predict", "fit.json", "later.parquet", "--json")]
    assert record["held_out"]["rows"] == 30
    assert record["held_out"]["loss"] == close(mean_pinball_loss(later["sold"], forecasts, alpha=0.8))
    assert record["held_out"]["coverage"] == close(np.mean(later["sold"] <= forecasts))


def test_the_printed_radii_reproduce_the_fit(fit):
    options = ["--blank-category", "holiday", "--quantile", "0.2,0.9", "--cv", 2]
    chosen = fit(*options)
    (radii,) = re.findall(r"to repeat +--radius (\S+)", chosen)
    assert fit(*options, "--radius", radii).split("\n\n")[0] == chosen.split("\n\n")[0]
    assert re.search(r"ball +Wasserstein of order 2\nnorm +2, in automatic.*\nsupport +unbounded", chosen)


def test_a_blank_is_a_category_on_request(fit, run):
    fit("--radius", 0, status=2)
    assert "column 'holiday': the cell is empty" in run.err
    assert "--blank-category 'holiday'" in run.err
    (blank,) = fit("--radius", 0, "--quantile", 0.3, "--blank-category", "Holiday", "--save", "fit.json", "--json")
    x = sales().assign(holiday=sales()["holiday"] == "Easter")[["price", "holiday"]]
    expected = QuantileRegressor(quantile=0.3, alpha=0).fit(x, sales()["sold"])
    assert blank["decision"]["coef"] == close(dict(zip(["price", "holiday=Easter"], expected.coef_, strict=True)))
    rows = run("predict", "fit.json", "sales.csv", "--keep", "holiday", "--json")
    assert [row["sold_q0.3"] for row in rows] == close(list(expected.predict(x)))
    assert [row["holiday"] for row in rows] == list(sales()["holiday"])


def test_only_columns_that_are_shown_can_be_collinear(fit):
    options = ["--blank-category", "holiday", "--radius", 0.1, "--norm", "inf", "--cv", 0]
    assert "collinear" not in fit(*options)
    sales().assign(again=sales()["price"]).to_csv("sales.csv", index=False)
    assert "collinear" in fit(*options)


def test_a_fit_is_saved_although_its_reader_has_gone(fit, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        fit("--features", "price", "--radius", 0, "--save", "fit.json")
    assert Path("fit.json").exists()


NEW_ROWS = "order id;Datum;branch;price;stock;note\n007;31.01.2026;0417;10,5;3;=1+1\nA\u00a08;01.02.2026;0033;12;9;\n"
LABELS = [["007", "31.01.2026", "0417", "=1+1"], ["A\u00a08", "01.02.2026", "0033", ""]]


@pytest.fixture
def predict(fit, run, monkeypatch):
    fit("--features", "price", "--radius", 0, "--cv", 0, "--save", "fit.json")

    def predict(*options, status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(NEW_ROWS.encode("cp1252"))))
        return run("predict", "fit.json", "-", "--encoding", "cp1252", *options, status=status)

    return predict


def test_predict_keeps_identifiers_and_dates_as_they_were_written(predict):
    assert [list(row.values())[:-1] for row in predict("--json")] == LABELS
    table = pd.read_csv(io.StringIO(predict()), dtype=str, keep_default_na=False)
    assert list(table) == ["order id", "Datum", "branch", "note", "sold_q0.5"]
    assert table.iloc[:, :-1].to_numpy().tolist() == [[*LABELS[0][:3], "'=1+1"], LABELS[1]]
    assert list(predict("--only-predictions", "--keep", "STOCK", "--json")[0]) == ["stock", "sold_q0.5"]


def test_predict_writes_a_workbook_without_formulas(predict):
    predict("--output", "out.xlsx")
    _, first, _ = openpyxl.load_workbook("out.xlsx").active.rows
    assert [cell.value for cell in first[:-1]] == LABELS[0]
    assert [cell.data_type for cell in first] == ["s", "s", "s", "s", "n"]
    predict("--output", "out.xls", status=2)


def test_the_summary_is_the_estimators(run):
    table = pd.read_csv(INSTANCES / "stackloss.csv")
    options = ["--target", "stackloss", "--features", "airflow", "--radius", 0.1, "--cv", 0, "--confidence", 0.9]
    (record,) = run(
        "fit", INSTANCES / "stackloss.csv", *options, "--summary", "--resamples", 20, "--report", "fit.html", "--json"
    )
    expected = dm.RobustQuantileRegressor(radius=0.1).fit(table[["airflow"]], table["stackloss"]).summary(0.9, 20)
    assert record["summary"]["coef"]["airflow"] == close(expected.loc["airflow"].to_dict())
    assert f"<td>{expected['std_error']['airflow']:.3g}</td>" in Path("fit.html").read_text()
    assert record["held_out"] is None


def test_a_report_gives_the_answer_first_and_keeps_text_as_text(fit):
    marked_up = "<script>$\\frac{$"
    sales().replace("Easter", marked_up).rename(columns={"price": "<b>price"}).to_csv("sales.csv", index=False)
    options = ["--blank-category", "holiday", "--quantile", "0.1,0.9", "--radius", "0.1u", "--report", "fit.html"]
    low, _ = fit(*options, "--json")
    page = Path("fit.html").read_text()
    assert "<script" not in page
    assert "<b>" not in page
    answer = f"the 80% band holds {low['held_out']['band_coverage']:.1%}"
    places = list(map(page.index, [answer, "holiday=&lt;script&gt;", "Wasserstein of order 2", "<pre>"]))
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cv", 0], "--cv is 0"),
        (["--summary", "--confidence", 95], "--confidence"),
        (["--blank-category", "holliday"], "Did you mean 'holiday'"),
        (["--features", "price", "--held-out", INSTANCES / "engel.csv"], "has no column 'sold'"),
    ],
    ids=str,
)
def test_slips_are_refused(fit, run, options, message):
    fit(*options, status=2)
    assert message in run.err


def test_standard_input_serves_one_instance(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((INSTANCES / "engel.csv").read_bytes())))
    options = ["--samples", "-", "--target", "foodexp", "--set", "radius=0", "--set", "quantile=0.5", "--json"]
    run("solve", INSTANCES / "engel.dat", INSTANCES / "engel.dat", *options, status=2)
    assert "can be read once" in run.err
    (record,) = run("solve", INSTANCES / "engel.dat", *options)
    assert record["decision"]["coef"]["income"] == close(0.5601806)
