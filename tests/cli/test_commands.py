import os
import signal
import subprocess
import sys
import time
import xml.etree.ElementTree as ET

import highspy
import numpy as np
import pandas as pd
import pytest

import dromodels as dm
from benchmarks import data
from tests.helpers import BALLS, DATA, INSTANCES, close, random_loss

ENGEL = INSTANCES / "engel.dat"


def test_solve_prints_the_documented_json(run):
    (record,) = run("solve", ENGEL, "--json", "--set", "radius=0", "--set", "quantile=0.5")
    assert list(record) == [
        "instance",
        "status",
        "value",
        "lower",
        "upper",
        "gap",
        "solver",
        "decision",
        "notes",
        "balls",
    ]
    assert record["decision"] == {"coef": {"income": close(0.5601806)}, "intercept": close(81.4822474)}
    assert run.err == ""


def test_examples_verify_and_are_never_overwritten(run, tmp_path):
    run("examples", "x")
    records = run("verify", "x", "--json", "--jobs", 2)
    assert [record["verified"] for record in records] == [True] * len(list(INSTANCES.glob("*.dat")))
    assert [check["program"] for check in records[1]["checks"]] == [
        "primal",
        "dual",
        "closed_form",
        "regularized_regression",
    ]
    (tmp_path / "x/engel.dat").write_text("my edits")
    run("examples", "x")
    assert (tmp_path / "x/engel.dat").read_text() == "my edits"


def test_one_bad_file_does_not_stop_a_batch(run, tmp_path):
    (tmp_path / "bad.dat").write_text("param problme := 1;")
    assert len(run("solve", "bad.dat", "absent.dat", ENGEL, "--json", status=2)) == 1
    assert "bad.dat, line 1" in run.err
    assert "absent.dat does not exist" in run.err


def test_a_time_limit_gives_valid_bounds(run):
    (record,) = run("solve", ENGEL, "--time-limit", 0, "--json", status=1)
    assert record["status"] == "time_limit"
    assert record["lower"] <= dm.solve(dm.load(ENGEL)).value <= record["upper"]


@pytest.mark.parametrize("solver", ["highs", "clarabel", "ipopt"])
def test_every_back_end_stops_at_the_time_limit(run, solver):
    (record,) = run("solve", INSTANCES / "stackloss.dat", "--time-limit", 0, "--solver", solver, "--json", status=1)
    assert record["status"] == "time_limit"


@pytest.fixture
def interruptible():
    """A shell's background job ignores Ctrl-C, and so would the commands that it starts."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("solver", ["highs", "clarabel", "ipopt"])
def test_ctrl_c_ends_every_back_end(solver, monkeypatch):
    from dromodels import deadline

    problem = dm.QuantileRegression(*data.regression(400, 10)[:2], quantile=0.5, ambiguity=BALLS["order 1, norm 1"])
    install, calls = signal.signal, []

    def press_once_the_solver_runs(number, handler):
        install(number, handler)
        if handler is not signal.default_int_handler:
            calls.append(number)
            signal.raise_signal(number)

    monkeypatch.setattr(deadline.signal, "signal", press_once_the_solver_runs)
    with pytest.raises(KeyboardInterrupt):
        dm.solve(problem, solver)
    assert len(calls) == 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.usefixtures("interruptible")
def test_an_interrupted_command_leaves_no_traceback(tmp_path):
    os.mkfifo(tmp_path / "slow.dat")
    process = subprocess.Popen(
        [sys.executable, "-m", "dromodels", "solve", tmp_path / "slow.dat"], stderr=subprocess.PIPE, text=True
    )
    with (tmp_path / "slow.dat").open("w"):
        time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("dromodels: Interrupted.\n", 130)


def test_solving_imports_neither_pyomo_nor_pandas():
    code = (
        "import sys; from dromodels.cli import main; main(sys.argv[1:]); print({'pyomo', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, "solve", ENGEL], text=True).endswith("set()\n")


def test_sweep(run):
    records = run("sweep", ENGEL, "--radii", "0,10", 20, "--json", "--csv", "sweep.csv", "--plot", "sweep.png")
    assert records[1]["decision"]["coef"] == close(dm.solve(dm.load(ENGEL)).decision["coef"].to_dict())
    assert [records[0]["balls"][0][name] for name in ("kind", "order", "norm")] == ["wasserstein", 2, 2]
    assert list(pd.read_csv("sweep.csv")["value"]) == close([record["value"] for record in records])


def test_exported_programs_solve_elsewhere(run, tmp_path):
    (record,) = run(
        "solve", INSTANCES / "portfolio.dat", "--json", "--write-dual", "dual.lp", "--write-primal", "primal.lp"
    )
    for name in ("dual.lp", "primal.lp"):
        highs = highspy.Highs()
        highs.readModel(name)
        highs.run()
        assert highs.getObjectiveValue() == close(record["value"])
    run("solve", INSTANCES / "divergence.dat", "--write-dual", "kl.lp", status=2)
    run("solve", INSTANCES / "divergence.dat", "--write-dual", "kl.nl")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["dual.lp", "kl.nl", "primal.lp"]


def test_labels_stay_text(run, tmp_path):
    names = ["=1+1", "<script>alert(1)</script> $\\bad{$"]
    dm.save(
        dm.Portfolio(
            pd.DataFrame(random_loss(0)[1], columns=names), risk_aversion=1, cvar_level=0.5, ambiguity=BALLS["order 2"]
        ),
        "p.dat",
    )
    run(
        "solve",
        "p.dat",
        "--report",
        "r.html",
        "--plot",
        "p.svg",
        "--decision-csv",
        "d.csv",
        "--worst-case-csv",
        "w.csv",
    )
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert "<th>&lt;script&gt;" in page
    assert page.count('src="data:image/png') == page.count("src=") == 3
    assert not [element for element in ET.parse("p.svg").iter() if "script" in element.tag]
    assert pd.read_csv("d.csv")["label"][0] == pd.read_csv("w.csv").columns[-2] == "'=1+1"


@pytest.mark.parametrize("path", sorted(INSTANCES.glob("*.dat")), ids=lambda path: path.name)
def test_every_instance_can_be_drawn(path):
    solution = dm.solve(dm.load(path))
    ax = dm.plots.worst_case(solution, dm.plots.blank())
    drawn = len(ax.collections[-1].get_offsets()) if ax.collections else len(ax.patches) // 2
    assert drawn >= len(solution.distribution.ambiguity_set.rows)
    assert solution._repr_html_().startswith("<table>")


def test_an_output_may_not_replace_an_input(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n2,5\n3,4\n")
    run("fit", "t.csv", "--target", "y", "--save", "./t.csv", status=2)
    assert (tmp_path / "t.csv").read_text().startswith("x,y")


def sales():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"price": rng.uniform(900, 1400, 30).round(2), "day": rng.choice(["Mon", "Sat", "Sun"], 30)})
    frame["sold"] = (500 - 0.2 * frame["price"] + 40 * (frame["day"] == "Sat") + rng.normal(0, 5, 30)).round(1)
    return frame


def fitted(run, text, *options, status=0):
    with open("table.csv", "w", encoding="utf-8", newline="") as stream:
        stream.write(text)
    return run("fit", "table.csv", "--target", "sold", "--radius", 0.01, "--json", *options, status=status)


CLEAN = sales().to_csv(index=False)
GERMAN = sales().to_csv(index=False, sep=";", decimal=",")
VARIANTS = {
    "semicolons": GERMAN,
    "thousands": sales().assign(price=sales()["price"].map("{:,.2f}".format)).to_csv(index=False),
    "quoted decimal commas": sales().to_csv(index=False, decimal=","),
    "tabs": sales().to_csv(index=False, sep="\t"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Sales, spring\n\n" + CLEAN,
    "padded title": "Sales 2026;;\nby day;in euros;\n;;\n" + GERMAN,
    "excel hint": "sep=;\n" + GERMAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "case": CLEAN.replace("sold", " SOLD").replace("Sun", "sun", 1).replace("Mon", "Mon.", 1),
    "index and dates": sales()
    .assign(when=pd.date_range("2026-01-01", periods=30), ref=[f"R{n}" for n in range(30)])
    .to_csv(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_tables_as_spreadsheets_save_them(run, variant):
    assert fitted(run, VARIANTS[variant])[0]["decision"] == fitted(run, CLEAN)[0]["decision"]


def test_columns_that_are_left_out_are_named(run):
    notes = " ".join(fitted(run, VARIANTS["index and dates"])[0]["notes"])
    assert "'when' holds dates" in notes
    assert "'ref' holds identifiers" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,sold\n1,2\n,3\n4,5\n", "line 3 (row 2), column 'x': the cell is empty"),
        ("x,sold\n1,2\n2,3\nfour,5\n", "line 4 (row 3), column 'x': 'four' is not a number"),
        ("x,sold\n5%,2\n7%,3\n", "'5%' is not a number"),
        ('x,sold\n"1,234",2\n"2,500",3\n', "--decimal"),
        ("x,sold\n1,2\n3,4,5\n6,7\n", "line 3: this row has 3 cells"),
        ("x,X,sold\n1,2,3\n", "two columns named"),
        ("x,sole\n1,2\n", "Did you mean 'sole'"),
        ("shop,x,sold\nA,1,2\nA,2,3\nTotal,3,5\n", "looks like a total"),
        ("x;sold\n1e999;2\n", "beyond ±1e+100"),
        ("x,sold\n", "no rows of data"),
    ],
)
def test_doubtful_tables_are_refused(run, text, message):
    fitted(run, text, status=2)
    assert message in run.err


def test_rows_with_empty_cells_are_dropped_on_request(run):
    (record,) = fitted(run, CLEAN + "1000,Fri,\nNA,Mon,3\n", "--drop-missing")
    assert (record["decision"], record["dropped_rows"]) == (fitted(run, CLEAN)[0]["decision"], 2)


def test_a_saved_fit_remembers_what_its_codes_meant(run, tmp_path):
    text = "rain,debt,week,sold\n1,-999,202351,2\n-1,5,202352,9\n2,7,202401,4\n4,6,202402,8\n5,1,202403,10\n"
    options = ["--ignore", "week", "--numeric", "debt", "--missing", -1, "--drop-missing", "--save", "fit.json"]
    (record,) = fitted(run, text, *options)
    assert (list(record["decision"]["coef"]), record["dropped_rows"]) == (["rain", "debt"], 1)
    predictions = [row["sold_q0.5"] for row in run("predict", "fit.json", "table.csv", "--drop-missing", "--json")]
    assert predictions[1] is None
    assert predictions[2:] == close([4, 8, 10], 1e-3)
    (tmp_path / "new.csv").write_text("rain,debt\n-9999,3\n")
    run("predict", "fit.json", "new.csv", status=2)
    assert "--missing -9999" in run.err


@pytest.mark.parametrize("command", [["solve"], ["verify"], ["sweep", "--radii", 0]], ids=lambda each: each[0])
def test_instances_take_the_options_for_tables(run, tmp_path, command):
    (tmp_path / "p.DAT").write_text(
        "param problem := portfolio; param risk_aversion := 1; param cvar_level := 0.5;"
        "param ambiguity := wasserstein; param radius := 0;"
    )
    (tmp_path / "t.csv").write_text("Year;a;b\n2021;1,000;0\n2022;-99,99;5\n2023;3,000;0\n")
    options = ["--ignore", "year", "--missing", -99.99, "--drop-missing", "--decimal", ","]
    source = "p.DAT" if "sweep" in command else "."
    (record,) = run(command[0], source, *command[1:], "--samples", "t.csv", "--json", *options)
    # All goes to a, whose mean loss is -2 and whose worse loss is -1.
    assert record["value"] == close(-3)


def test_fit_save_and_predict_match_the_estimator(run, tmp_path):
    frame = sales()
    frame.to_csv("sales.csv", index=False)
    options = ["--quantile", "0.9,0.1", "--category", "day=Sun", "--save", "fit.json", "--plot", "fit.png", "--json"]
    records = run("fit", "sales.csv", "--target", "sold", *options)
    x = pd.get_dummies(frame[["price", "day"]])
    expected = dm.RobustQuantileRegressor([0.9, 0.1]).fit(x, frame["sold"]).predict(x)
    frame[["day", "price"]].to_csv("new.csv", index=False, sep=";")
    run("predict", "fit.json", "new.csv", "--output", "out.csv")
    assert pd.read_csv("out.csv")[["sold_q0.9", "sold_q0.1"]].to_numpy() == close(expected)
    assert records[0]["shares"]["below"] == close((frame["sold"] < expected[:, 0]).mean())
    (tmp_path / "new.csv").write_text("price,day\n1000,Sta\n")
    run("predict", "fit.json", "new.csv", status=2)
    assert "line 2 (row 1), column 'day': the fit has not seen 'Sta'" in run.err


def test_a_fit_saved_in_format_one_still_predicts(run, tmp_path):
    (tmp_path / "new.csv").write_text("price,day\n10,Sat\n20,Mon\n")
    assert run("predict", DATA / "fit_format_1.json", "new.csv", "--json") == [
        {"sold_q0.5": 100 - 20 + 7},
        {"sold_q0.5": 60},
    ]
    (tmp_path / "later.json").write_text((DATA / "fit_format_1.json").read_text().replace('version": 1', 'version": 3'))
    run("predict", "later.json", "new.csv", status=2)
    assert "Upgrade dromodels" in run.err


def test_the_plain_fit_interpolates_as_many_rows_as_it_has_parameters(run):
    (record,) = run("fit", INSTANCES / "stackloss.csv", "--target", "stackloss", "--radius", 0, "--json")
    assert record["shares"]["on"] == close(4 / 21)


def test_a_wild_value_does_not_put_other_rows_on_the_fit(run, tmp_path):
    frame = pd.read_csv(INSTANCES / "stackloss.csv").astype(float)
    frame.loc[3, "stackloss"] = 1e12
    frame.to_csv(tmp_path / "wild.csv", index=False)
    (record,) = run("fit", "wild.csv", "--target", "stackloss", "--radius", 0, "--json")
    assert record["shares"]["on"] == close(4 / 21)


def test_bounds(run, tmp_path):
    moments = ["--quantile", 0.9, "--moment-bound", 23, "--moment-order", 4]
    assert "vacuous" in run("bound", "quantile", "--n-samples", 1000, "--n-features", 1, *moments)
    constants = ["--max-cost", 1, "--loss-bound", 1, "--lipschitz-x", 1, "--lipschitz-theta", 1, "--n-parameters", 2]
    (record,) = run(
        "bound", "transport", "--n-samples", 1e4, "--penalty", "power", *constants, "--deviation", 0.1, "--json"
    )
    assert record["samples_needed"] == close(1e4 * (record["deviation"] / 0.1) ** 2, 1e-5)
    run(
        "bound", "regularized", "--n-samples", 1e6, "--penalty", "power", "--class-probabilities", "0.5,0.5", *constants
    )
    assert "Theorem 4.3" in run.out
    run("bound", "classification", INSTANCES / "iris_hinge.dat", status=2)
    assert "assume a bounded domain" in run.err
    (tmp_path / "losses.csv").write_text("loss\n" + "0\n1\n" * 100)
    (record,) = run("bound", "held-out", "losses.csv", "--column", "loss", "--loss-bound", 1, "--json")
    assert record["upper"] == dm.guarantees.held_out_bound([0, 1] * 100, loss_bound=1).upper
