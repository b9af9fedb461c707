"""Python files on the command line.

Most models here buy one unit of each item. Over a Wasserstein ball of order 1 and norm 1, the worst-case bill is the
sum of the mean prices plus the radius.
"""

import itertools
import runpy
import sys
from pathlib import Path

import highspy
import numpy as np
import pandas as pd
import pyomo.environ  # noqa: F401  Its logger keeps the stream that it finds at import, which must outlive each test.
import pytest
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logsumexp

import dromodels as dm
from tests.helpers import INSTANCES, REFERENCE, close

MODELS = INSTANCES / "models"
HEAD = """import pyomo.environ as pyo
import dromodels as dm
"""
CONCRETE = (
    HEAD
    + """model = m = pyo.ConcreteModel()
m.least = pyo.Param(initialize=1, mutable=True)
m.price = pyo.Param(["north", "south"], mutable=True)
m.buy = pyo.Var(["north", "south"], bounds=(m.least, 9))
ball = dm.WassersteinBall(0.5, norm=1)
m.risk = dm.WorstCaseExpectation(
    loss=pyo.sum_product(m.price, m.buy), uncertain_params=m.price, samples=[[1, 2]], ambiguity=ball
)
m.cost = pyo.Objective(expr=m.risk.bound)
"""
)
TWO_BLOCKS = (
    CONCRETE
    + """m.fee = pyo.Param(mutable=True)
m.fees = dm.WorstCaseExpectation(
    loss=m.fee * m.buy["north"], uncertain_params=m.fee, samples=[7], ambiguity=ball.with_radius(2)
)
m.cost.expr += m.fees.bound
"""
)
# Its objective also uses the samples outside the block: it adds their number.
ABSTRACT = (
    HEAD
    + """model = m = pyo.AbstractModel()
m.DAYS = pyo.Set()
m.ITEMS = pyo.Set()
m.history = pyo.Param(m.DAYS, m.ITEMS)
m.radius = pyo.Param(default=0.5)
m.price = pyo.Param(m.ITEMS, mutable=True)
m.buy = pyo.Var(m.ITEMS, bounds=(1, 9))
m.risk = dm.WorstCaseExpectation(
    loss=lambda m: pyo.sum_product(m.price, m.buy),
    uncertain_params=lambda m: m.price,
    samples=lambda m: m.history,
    ambiguity=lambda m: dm.WassersteinBall(m.radius, norm=1),
)
m.cost = pyo.Objective(rule=lambda m: m.risk.bound + len(m.DAYS))
"""
)
ITEMS = "set ITEMS := north south;\n"
DAYS = "set DAYS := mon; param history : north south := mon 1 2;\n"
# The means are 2 for north, 20 for south and 200 for fee.
TABLE = "date,south,fee,note,north\n2025-01-06,10,100,,1\n2025-01-07,30,300,late,3\n"


@pytest.fixture
def solve(run):
    def solve(source, *arguments, data=None, table=None, command="solve", status=0):
        Path("m.py").write_text(source)
        for option, name, text in (("--data", "m.dat", data), ("--samples", "t.csv", table)):
            if text is not None:
                Path(name).write_text(text)
                arguments += (option, name)
        records = run(command, "m.py", "--json", *arguments, status=status)
        return records[-1] if records else run.err

    return solve


VALUES = {
    "concrete": (CONCRETE, [], {}, 3.5),
    "radius": (CONCRETE, ["--set", "radius=5"], {}, 8),
    "norm": (CONCRETE, ["--set", "norm=inf"], {}, 4),
    "order": (CONCRETE, ["--set", "order=2", "--set", "norm=2"], {}, 3 + 0.5 * 2**0.5),
    "mutable Param": (CONCRETE, ["--set", "least=2"], {}, 7),
    "radius copied from a Param": (CONCRETE + "m.radius = pyo.Param(initialize=0.5)", ["--set", "radius=5"], {}, 8),
    "radius of one block": (TWO_BLOCKS, ["--set", "fees.radius=1"], {}, 11.5),
    "table by name": (CONCRETE + "m.buy['south'].setlb(2)", [], {"table": TABLE}, 43),
    "table for two blocks": (TWO_BLOCKS, [], {"table": TABLE}, 224.5),
    "table with full names": (CONCRETE, [], {"table": "price[south],price[north]\n20,2\n"}, 22.5),
    "table with a gap": (CONCRETE, ["--drop-missing"], {"table": TABLE + "2025-01-08,,1,,5\n"}, 22.5),
    "abstract": (ABSTRACT, [], {"data": ITEMS + DAYS}, 4.5),
    "setting before data": (ABSTRACT, ["--set", "radius=5"], {"data": ITEMS + DAYS + "param radius := 1;"}, 9),
    "table for an empty set": (ABSTRACT, [], {"data": ITEMS, "table": TABLE}, 24.5),
    "table replaces the data": (ABSTRACT, [], {"data": ITEMS + DAYS, "table": TABLE}, 24.5),
    "table with a gap for a set": (
        ABSTRACT,
        ["--drop-missing"],
        {"data": ITEMS, "table": TABLE + "2025-01-08,,1,,5\n"},
        24.5,
    ),
    "table for an abstract placeholder": (
        ABSTRACT.replace("lambda m: m.history", "[[0, 0]]"),
        [],
        {"data": ITEMS + DAYS, "table": TABLE},
        23.5,
    ),
    "table by position": (
        CONCRETE.replace("pyo.sum_product(m.price, m.buy), uncertain_params=m.price", "dm.MaxAffine([[1, 2]], [0])"),
        [],
        {"table": "date,a,b\n2025-01-06,1,10\n2025-01-07,3,30\n"},
        43,
    ),
    "a Pyomo solver": (CONCRETE, ["--solver", "appsi_highs"], {}, 3.5),
    "script": (CONCRETE + "print('hello')\nif __name__ == '__main__':\n    raise SystemExit", [], {}, 3.5),
}


@pytest.mark.parametrize(("source", "arguments", "files", "value"), VALUES.values(), ids=VALUES)
def test_value(solve, source, arguments, files, value):
    assert solve(source, *arguments, **files)["value"] == close(value)


REFUSALS = {
    "error": (HEAD + "x = 1\ny = x / 0", [], {}, "m.py, line 4: ZeroDivisionError: division by zero"),
    "syntax": (HEAD + "x = (1", [], {}, "m.py, line 3: SyntaxError: '(' was never closed"),
    "our own error": (HEAD + "dm.WassersteinBall(-1)", [], {}, "m.py, line 3: radius must be"),
    "error in a rule": (
        ABSTRACT.replace("len(m.DAYS)", "m.nothing"),
        [],
        {"data": ITEMS + DAYS},
        "m.py, line 16: cost cannot be built. AttributeError",
    ),
    "exit": (HEAD + "raise SystemExit(0)", [], {}, "line 3: the file ends the program"),
    "no model": (HEAD + "plan = pyo.ConcreteModel()", [], {}, "Add `model = plan`"),
    "no data": (ABSTRACT, [], {}, "Pass its data with --data"),
    "no samples": (ABSTRACT, [], {"data": ITEMS}, "set DAYS is missing"),
    "missing sample": (
        ABSTRACT,
        [],
        {"data": ITEMS + DAYS.replace("mon;", "mon tue;")},
        "history[tue, north] is missing",
    ),
    "missing value": (
        ABSTRACT + "m.most = pyo.Param(mutable=True)\nm.cap = pyo.Constraint(rule=lambda m: m.buy['north'] <= m.most)",
        [],
        {"data": ITEMS + DAYS},
        "most is missing",
    ),
    "malformed setting": (CONCRETE, ["--set", "least[=1"], {}, "no scalar 'least['"),
    "needless data": (CONCRETE, [], {"data": ITEMS}, "--data would be ignored"),
    "misspelt setting": (CONCRETE, ["--set", "raduis=1"], {}, "Did you mean 'radius'"),
    "text for a number": (CONCRETE, ["--set", "least=two"], {}, "needs a number"),
    "copied Param": (CONCRETE.replace("(m.least,", "(m.least.value,"), ["--set", "least=2"], {}, "no effect"),
    "uncertain Param": (CONCRETE, ["--set", "price[north]=2"], {}, "no effect"),
    "radii differ": (TWO_BLOCKS, ["--set", "radius=1"], {}, "as in risk.radius=1"),
    "missing column": (CONCRETE, [], {"table": "north,suoth\n1,2\n"}, "no column 'south', which risk needs. Did you"),
    "unrelated columns": (CONCRETE, [], {"table": "a,b\n1,2\n"}, "no column 'north'"),
    "a column for two indices": (
        ABSTRACT.replace("Param(m.DAYS, m.ITEMS)", "Param(m.DAYS, m.ITEMS, ['jan'])"),
        [],
        {"data": ITEMS, "table": "a,b\n1,2\n"},
        "no column 'history[north,jan]'",
    ),
    "a block left out": (TWO_BLOCKS, [], {"table": "north,south\n1,2\n"}, "no column 'fee'"),
    "one column for two Params": (
        TWO_BLOCKS.replace("Param(mutable", "Param(['north'], mutable").replace("m.fee *", "m.fee['north'] *"),
        [],
        {"table": TABLE},
        "could be price[north] or fee[north]",
    ),
    "bad cell": (CONCRETE, [], {"table": TABLE + "2025-01-08,x,1,,5\n"}, "t.csv, line 4"),
    "weights": (CONCRETE + "m.risk.update(weights=[1])", [], {"table": TABLE}, "belong to the file's own samples"),
    "unknown solver": (CONCRETE, ["--solver", "hihgs"], {}, "Did you mean 'highs'"),
    "option without a solver": (CONCRETE, ["--option", "threads=1"], {}, "Name the solver"),
    "output over the data": (ABSTRACT, ["--decision-csv", "m.dat"], {"data": ITEMS + DAYS}, "would overwrite"),
}


@pytest.mark.parametrize(("source", "arguments", "files", "message"), REFUSALS.values(), ids=REFUSALS)
def test_refusal(solve, source, arguments, files, message):
    error = solve(source, *arguments, **files, status=2)
    assert message in error
    assert error.count("\n") == 1


def test_data_after_its_model_gets_one_error(run):
    run("solve", MODELS / "plan.py", MODELS / "plan.dat", status=2)
    assert f"--data {MODELS / 'plan.dat'}" in run.err
    assert run.err.count("\n") == 1


def test_a_problem_takes_samples_and_settings(solve):
    source = HEAD + "problem = dm.QuantileRegression([[0], [1]], [0, 1], quantile=0.9, ambiguity=dm.WassersteinBall(1))"
    settings = ["--set", "radius=0", "--set", "quantile=0.5", "--target", "foodexp"]
    record = solve(source, *settings, table=(INSTANCES / "engel.csv").read_text())
    assert list(record["decision"]["coef"].values()) == [close(0.5601806)]


def test_each_file_imports_its_own_neighbours(run):
    for least in (1, 2):
        Path(f"f{least}").mkdir()
        Path(f"f{least}/shared_numbers.py").write_text(f"LEAST = {least}")
        Path(f"f{least}/m.py").write_text(CONCRETE + "from shared_numbers import LEAST\nm.least = LEAST")
    search_path = list(sys.path)
    assert [each["value"] for each in run("solve", "f1/m.py", "f2/m.py", "--json")] == [close(3.5), close(7)]
    assert sys.path == search_path
    Path("f1/shared_numbers.py").write_text("\nLEAST = {}['one']")
    run("solve", "f1/m.py", status=2)
    assert "shared_numbers.py, line 2: KeyError" in run.err


def test_a_python_file_runs_only_if_it_is_named(run):
    Path("trap.py").write_text("open('ran', 'w')")
    Path("includes.dat").write_text("include trap.py;")
    Path("m.py").write_text(ABSTRACT)
    run("solve", ".", status=2)
    run("solve", "m.py", "--data", "trap.py", status=2)
    run("solve", "m.py", "--data", "includes.dat", status=2)
    assert not Path("ran").exists()


@pytest.mark.parametrize(("source", "value"), [(CONCRETE, 3.5), (TWO_BLOCKS, 12.5)], ids=["one block", "two blocks"])
def test_outputs(solve, source, value):
    outputs = ["--decision-csv", "d.csv", "--worst-case-csv", "w.csv", "--write-dual", "d.lp", "--write-primal", "p.lp"]
    record = solve(source, *outputs, "--plot", "w.svg")
    assert sum(record["worst_cases"].values()) == close(value)
    assert pd.read_csv("d.csv")["value"].tolist() == [1, 1]
    worst_case = pd.read_csv("w.csv")
    assert worst_case["probability"] @ worst_case["loss"] == close(value)
    assert Path("w.svg").exists()
    for name in ("d.lp", "p.lp"):
        highs = highspy.Highs()
        highs.readModel(name)
        highs.run()
        assert highs.getObjectiveValue() == close(value)


def test_verify_with_a_report(solve):
    assert solve(ABSTRACT, "--report", "r.html", data=ITEMS, table=TABLE, command="verify")["verified"]
    assert "24.5" in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("source", "data", "value"), [(CONCRETE, None, 5), (ABSTRACT, ITEMS + DAYS, 6)], ids=["concrete", "abstract"]
)
def test_sweep(solve, source, data, value):
    assert solve(source, "--radii", "0,2", data=data, command="sweep")["value"] == close(value)


@pytest.mark.parametrize("command", [["solve"], ["sweep", "--radii", 0.01]], ids=["solve", "sweep"])
def test_gap_options_and_tee(run, command):
    arguments = [command[0], REFERENCE / "portfolio_p1.dat", *command[1:], "--json", "--solver", "ipopt"]
    sloppy = ["--option", "tol=1e-3", "--option", "mu_strategy=monotone", "--option", "max_iter=50"]
    run(*arguments, *sloppy, status=1)
    (record,) = run(*arguments, *sloppy, "--gap", 0.1, "--tee")
    assert record["gap"] > 1e-6
    assert "Number of Iterations" in run.err
    assert "certified" in run.err


def test_shipped_suppliers_against_all_whole_orders(run):
    run("examples", ".")
    prices = pd.read_csv("models/prices.csv", index_col="date").to_numpy()
    orders = np.array([each for each in itertools.product(range(31), repeat=3) if sum(each) >= 40])
    # The tail is the two dearest of eight rows, and the radius moves a quarter of the mass four times as far.
    bills = np.sort(orders @ prices.T)[:, -2:].mean(axis=1) + 4 * 0.5 * orders.max(axis=1)
    (record,) = run("solve", "models/suppliers.py", "--json")
    assert record["value"] == close(bills.min())


def test_shipped_plan_against_its_dual_by_hand(run):
    demand = pd.read_csv(MODELS / "history.csv", index_col="date").to_numpy()
    prices = np.array([45, 120, 30])
    (record,) = run(
        "solve", MODELS / "plan.py", "--data", MODELS / "plan.dat", "--samples", MODELS / "history.csv",
        "--set", "radius=5", "--json",
    )  # fmt: skip
    made = np.array(list(record["decision"]["make"].values()))

    def worst_loss(price):
        return price * 5**2 + np.maximum(-prices * made, prices**2 / (4 * price) - prices * demand).mean(axis=0).sum()

    least = minimize_scalar(worst_loss, bounds=(1e-3, 1e3), method="bounded", options={"xatol": 1e-10}).fun
    assert record["value"] == close(-least - made @ [18, 55, 12])


def test_shipped_rush_against_its_dual_by_hand(run):
    demand = pd.read_csv(MODELS / "history.csv")[["chairs", "tables"]].to_numpy()
    costs = np.array([18, 55])

    def total(point):
        stock = point[:2]
        price = np.exp(point[2])
        rushed = 1.8 * np.maximum(demand - stock, 0) @ costs
        return costs @ stock + price * (0.1 + logsumexp(rushed / price, b=1 / len(rushed)))

    best = minimize(total, [70, 28, 6], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-9})
    (record,) = run("solve", MODELS / "rush.py", "--samples", MODELS / "history.csv", "--json")
    assert record["value"] == close(best.fun)


def test_shipped_network_takes_samples_and_settings_as_the_python_call_does(run, tmp_path):
    table = pd.read_csv(MODELS / "demands.csv").iloc[:5, ::-1]
    table.to_csv("fewer.csv", index=False)
    settings = ["--set", "radius=2", "--set", "rush_cost=90", "--samples", "fewer.csv", "--jobs", 2]
    (record,) = run("solve", MODELS / "network.py", *settings, "--json", "--write-dual", "dual.lp")
    problem = runpy.run_path(MODELS / "network.py")["problem"]
    problem.model.rush_cost = 90
    changed = problem.changed(samples=table.drop(columns="week"), ambiguity=dm.WassersteinBall(2, order=2))
    assert record["value"] == close(dm.solve(changed).value)
    assert list(record["decision"]) == ["stock"]
    assert "stock(north)" in (tmp_path / "dual.lp").read_text()
