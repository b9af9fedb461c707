"""A fit does not depend on what categories are called, can be reproduced from its output, and respects a floor."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import ROOT, close

FORMAT_1 = ROOT / "tests" / "data" / "fit_format_1.json"


def shops(names=("North", "South", "West")):
    rng = np.random.default_rng(0)
    places = np.arange(24) % 3
    price = rng.uniform(1, 5, 24).round(2)
    return pd.DataFrame({"price": price, "shop": np.take(names, places), "sold": rng.poisson(8 * places / price + 0.3)})


def predictions(run, table, *options):
    table.to_csv("table.csv", index=False)
    run.printed = run("fit", "table.csv", "--target", "sold", "--save", "fit.json", *options)
    run("predict", "fit.json", "table.csv", "--output", "out.csv")
    return pd.read_csv("out.csv").filter(like="sold_q").to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        ["--cv", 2, "--quantile", 0.8],
        ["--radius", 0],
        ["--radius", 0.3, "--norm", "inf"],
        ["--radius", 0.3, "--no-intercept"],
        ["--radius", 0, "--no-intercept"],
    ],
    ids=str,
)
def test_predictions_do_not_depend_on_the_names_of_categories(run, options):
    expected = predictions(run, shops(), *options)
    assert predictions(run, shops(["Zurich", "Basel", "Aarau"]), *options) == close(expected, 1e-5)
    assert predictions(run, shops(), *options, "--category", "shop=South") == close(expected, 1e-5)


def test_the_printed_radii_reproduce_the_fit(run):
    expected = predictions(run, shops(), "--quantile", "0.1,0.9", "--cv", 2)
    radii = re.search(r"^radius +(\S+) +(\S+)", run.printed, re.MULTILINE).groups()
    assert predictions(run, shops(), "--quantile", "0.1,0.9", "--radius", ",".join(radii)) == close(expected, 1e-12)


def test_radii_may_not_mix_units(run, capfd):
    with pytest.raises(SystemExit):
        run("fit", "table.csv", "--target", "sold", "--radius", "0.1u,0.2")
    assert "mixes units" in capfd.readouterr().err


def test_forecasts_of_counts_stop_at_zero(run):
    options = ["--quantile", 0.05, "--radius", "0.3u"]
    line = predictions(run, shops(), *options, "--non-negative", "no")
    assert line.min() < 0
    assert predictions(run, shops(), *options) == close(np.maximum(line, 0))


def test_a_fit_saved_in_format_one_has_no_floor(run, tmp_path):
    (tmp_path / "new.csv").write_text("price,day\n60,Sat\n")
    assert run("predict", FORMAT_1, "new.csv", "--json")[0]["sold_q0.5"] == 100 - 120 + 7
    document = json.loads(FORMAT_1.read_text()) | {"format_version": 2}
    (tmp_path / "fit.json").write_text(json.dumps(document))
    run("predict", "fit.json", "new.csv", status=2)
    assert "'non_negative' is missing" in run.err
    (tmp_path / "fit.json").write_text(json.dumps(document | {"non_negative": True}))
    assert run("predict", "fit.json", "new.csv", "--json")[0]["sold_q0.5"] == 0


def test_a_low_quantile_of_counts_prints_zeros_and_says_why(run):
    table = shops()
    table.loc[::2, "sold"] = 0
    assert not predictions(run, table, "--quantile", 0.02, "--radius", "0.2u").any()
    assert re.search(r"coef\[price\] +0\n", run.printed)
    assert f"is 0 for every row. So is the target in {(table.sold == 0).mean():.1%}" in run.printed


def test_a_small_coefficient_of_a_large_feature_is_printed(run):
    table = shops()
    predictions(run, table.assign(price=table.price * 1e12 + 0.5), "--quantile", 0.8, "--radius", 0)
    assert re.search(r"coef\[price\] +-\d\.\d+e-1[23]\n", run.printed)
    assert "for every row" not in run.printed


def test_a_category_of_one_row_has_no_standard_error(run):
    table = shops()
    table.loc[0, "shop"] = "Zoo"
    predictions(run, table, "--radius", 0, "--summary", "--resamples", 10)
    errors = json.loads(Path("fit.json").read_text())["fits"][0]["summary"]["coef"]
    assert [label for label, row in errors.items() if row["std_error"] is None] == ["shop=Zoo"]
    assert "rests on a single row" in run.printed


def test_a_time_limit_that_is_not_reached_changes_nothing(run):
    assert predictions(run, shops(), "--time-limit", 600) == close(predictions(run, shops()), 1e-12)


def test_notes_say_what_the_time_limit_cut_short(run):
    shops().to_csv("table.csv", index=False)
    (record,) = run("fit", "table.csv", "--target", "sold", "--time-limit", 0, "--json", status=1)
    assert record["status"] == "time_limit"
    assert "the radius is partly a guess" in " ".join(record["notes"])
    assert record["held_out"] is None
