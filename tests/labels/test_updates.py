"""New samples meet a block's loss, weights, units and support in the right rows and columns."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import dromodels as dm

FIRST = pd.DataFrame({"bread": [1.0, 2.0, 6.0], "milk": [10.0, 20.0, 60.0]}, index=["mon", "tue", "wed"])
STILL = dm.WassersteinBall(0)


def basket(ambiguity=STILL, **arguments):
    """The loss is 5 bread + 1 milk, by position. Its mean is 45."""
    m = pyo.ConcreteModel()
    arguments.setdefault("loss", dm.MaxAffine([[5, 1]], [0]))
    m.risk = dm.WorstCaseExpectation(samples=FIRST, ambiguity=ambiguity, **arguments)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def value_after(m, *tables):
    for table in tables:
        m.risk.update(samples=table)
    return dm.solve(m).value


RENAMED = FIRST.set_axis(["rye", "oat"], axis=1)
UPDATES = {
    "reordered": [FIRST[["milk", "bread"]]],
    "with another column": [FIRST.assign(eggs=7)[["eggs", "milk", "bread"]]],
    "unrelated names": [RENAMED],
    "renamed, then reordered": [RENAMED, RENAMED[["oat", "rye"]]],
    "an array, then reordered": [FIRST.to_numpy(), FIRST[["milk", "bread"]]],
    "rows in another order": [FIRST[::-1]],
}


@pytest.mark.parametrize("case", UPDATES)
def test_columns_keep_their_slopes(case):
    m = basket()
    assert value_after(m, *UPDATES[case]) == pytest.approx(45)
    m.risk.update(ambiguity=dm.WassersteinBall(1, norm=1))
    assert dm.solve(m.clone()).value == pytest.approx(50)


def test_columns_keep_params_of_unrelated_names():
    m = pyo.ConcreteModel()
    m.z = pyo.Param(["u", "v"], initialize=0, mutable=True)
    m.risk = dm.WorstCaseExpectation(loss=5 * m.z["u"] + m.z["v"], uncertain_params=m.z, samples=FIRST, ambiguity=STILL)
    m.cost = pyo.Objective(expr=m.risk.bound)
    assert value_after(m, FIRST[["milk", "bread"]]) == pytest.approx(45)


@pytest.mark.parametrize(
    "table", [FIRST.to_numpy(), RENAMED, FIRST[["milk", "bread"]]], ids=["array", "new", "swapped"]
)
def test_labelled_units_and_supports_keep_their_columns(table):
    ball = dm.WassersteinBall(1, norm=1, units=pd.Series({"milk": 1.0, "bread": 2.0}))
    m = basket(ball, support=dm.Box(0, {"milk": 1000, "bread": 100}))
    assert value_after(m, table) == pytest.approx(45 + 5 * 2)


def test_labelled_weights_follow_their_rows():
    m = basket(weights=pd.Series({"wed": 1.0, "tue": 0.0, "mon": 0.0}))
    assert value_after(m, FIRST.iloc[[2, 0, 1]]) == pytest.approx(90)


def test_plain_weights_roll_forward():
    m = basket(weights=[0, 0, 1])
    assert value_after(m, 2 * FIRST.set_axis(["tue", "wed", "thu"])) == pytest.approx(180)


REFUSALS = {
    "columns alike in part": ({}, FIRST.set_axis(["milk", "eggs"], axis=1), "earlier columns.* only in part"),
    "plain weights": ({"weights": np.array([0, 0, 1])}, FIRST[::-1], "pairs its weights with the rows by position"),
    "plain losses": (
        {"loss": dm.ScenarioLoss([1, 2, 3]), "ambiguity": dm.DivergenceBall(0.1, dm.KL())},
        FIRST[::-1],
        "pairs its ScenarioLoss",
    ),
    "labels lost": ({"weights": pd.Series({"wed": 1, "tue": 0, "mon": 0})}, FIRST.to_numpy(), "give the weights anew"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_is_in_doubt_is_refused(case):
    arguments, table, words = REFUSALS[case]
    m = basket(**arguments)
    before = dm.solve(m).value
    with pytest.raises(dm.InputError, match=words):
        m.risk.update(samples=table)
    assert dm.solve(m).value == before
