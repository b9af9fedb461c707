"""The usual slips with blocks and losses get their cause and their remedy; and indexed blocks can be updated."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.helpers import close, solved

PRICES = pd.DataFrame({"a": [1.0, 9.0], "b": [7.0, 5.0]})
NO_BALL = dm.WassersteinBall(0)


def data(m, **others):
    return {"uncertain_params": m.price, "samples": PRICES, "ambiguity": NO_BALL, **others}


@pytest.fixture
def m():
    m = pyo.ConcreteModel()
    m.price = pyo.Param(["a", "b"], initialize=0, mutable=True)
    m.buy = pyo.Var(["a", "b"], bounds=(1, 2))
    m.cost = pyo.Expression(["a", "b"], rule=lambda m, item: m.price[item] * m.buy[item])
    m.each = dm.WorstCaseExpectation(["b", "a"], loss=m.cost, **data(m))
    m.largest = dm.WorstCaseExpectation(loss=dm.Maximum(m.cost), **data(m))
    m.total = pyo.Objective(expr=m.each["a"].bound + m.each["b"].bound)
    return m


def add_block(m, loss, *sets, **others):
    m.risk = dm.WorstCaseExpectation(*sets, loss=loss, **data(m, **others))


def excess(m):
    return dm.Maximum(m.cost["a"] - 3, 0)


def add_expression(m, body):
    m.named = pyo.Expression(expr=body)


SEVERAL = r"one expression.*sum\(...\).*dm.Maximum.*dm.ScenarioLoss.*indexed block"
BOUND = r"variable largest\.bound"
ONLY_A_LOSS = "only be a block's loss"
SLIPS = {
    "an indexed Expression": (lambda m: add_block(m, m.cost), SEVERAL),
    "an indexed Var": (lambda m: add_block(m, m.buy), SEVERAL),
    "a list": (lambda m: add_block(m, [m.cost["a"], m.cost["b"]]), SEVERAL),
    "a generator": (lambda m: add_block(m, m.cost.values()), SEVERAL),
    "other indices": (lambda m: add_block(m, m.cost, ["a"]), SEVERAL),
    "a rule that gives several": (lambda m: add_block(m, lambda m, item: m.cost, ["a", "b"]), SEVERAL),
    "several added to a maximum": (lambda m: excess(m) + m.cost, SEVERAL),
    "a block below a number": (lambda m: m.largest <= 5, BOUND),
    "a block equal to a variable": (lambda m: m.buy["a"] == m.largest, BOUND),
    "a block in a sum": (lambda m: m.buy["a"] + m.largest, BOUND),
    "a block times a NumPy number": (lambda m: np.float64(2) * m.largest, BOUND),
    "a block as the objective": (lambda m: m.total.set_value(m.largest), BOUND),
    "a block as a loss": (lambda m: add_block(m, m.largest), BOUND),
    "a block in a maximum": (lambda m: dm.Maximum(m.largest, 0), BOUND),
    "members in a sum": (lambda m: sum(m.each.values()), r"each\[b\]\.bound"),
    "an indexed block": (lambda m: -m.each, r"each\[index\]\.bound"),
    "a named maximum": (lambda m: add_expression(m, excess(m)), ONLY_A_LOSS),
    "a named sum of maxima": (lambda m: add_expression(m, m.buy["a"] + 2 * excess(m)), ONLY_A_LOSS),
    "a maximum below a variable": (lambda m: m.buy["a"] >= excess(m), ONLY_A_LOSS),
    "a maximum equal to a variable": (lambda m: m.buy["a"] == excess(m), ONLY_A_LOSS),
    "a variable times a maximum": (lambda m: m.buy["b"] * excess(m), "payoff.*ScenarioLoss"),
    "update with a radius": (lambda m: m.largest.update(radius=1), "ambiguity=dm.WassersteinBall"),
    "update misspelt": (lambda m: m.each.update(wieghts=[1, 2]), "Did you mean 'weights'"),
    "update of the loss": (lambda m: m.largest.update(loss=0), "add a new one"),
    "alpha": (lambda m: dm.WorstCaseCVaR(loss=excess(m), alpha=0.9, **data(m)), "Use cvar_level"),
    "level": (lambda m: dm.ChanceConstraint(loss=excess(m), level=0.9, **data(m)), "Use probability"),
    "a file name": (lambda m: add_block(m, excess(m), samples="p.csv"), "read_csv"),
    "a bare matrix": (lambda m: dm.TransportBall(1, np.eye(2)), "MatrixCost"),
    "a solver in capitals": (lambda m: dm.solve(m, "GLPK"), "Did you mean 'glpk'"),
    "the order of report": (lambda m: dm.report(m, dm.solve(m), "a.html"), r"report\(problem, path, solution\)"),
}


@pytest.mark.parametrize("case", SLIPS)
def test_a_slip_gets_its_remedy(m, case):
    slip, remedy = SLIPS[case]
    with pytest.raises(dm.InputError, match=remedy):
        slip(m)


def test_a_known_solver_that_is_absent(m, monkeypatch):
    monkeypatch.setattr(type(pyo.SolverFactory("glpk")), "available", lambda *_, **__: False)
    with pytest.raises(dm.InputError, match="knows the solver 'glpk', but it is not installed"):
        dm.solve(m, "glpk")


def test_each_member_takes_its_own_entry_of_an_indexed_loss(m):
    solved(m)
    assert [m.each["a"].bound.value, m.each["b"].bound.value, m.largest.bound.value] == close([5, 6, 8])


def test_an_indexed_update_reaches_every_member_and_shares_the_data(m):
    doubled = 2 * PRICES[["b", "a"]]
    m.each.update(samples=doubled)
    assert solved(m).value == close(22)
    assert m.each["a"].inputs.samples is m.each["b"].inputs.samples
    assert m.each.samples is doubled

    radii = {"a": 1, "b": 2}
    m.each.update(weights={"a": [1, 0], "b": [0, 1]}, ambiguity=lambda m, item: dm.WassersteinBall(radii[item]))
    assert solved(m).value == close(2 + 1 + 10 + 2)
    assert (m.each.weights, m.each["b"].ambiguity.radius, m.each.support) == ({"a": [1, 0], "b": [0, 1]}, 2, None)


def test_an_indexed_update_that_the_last_member_refuses_changes_none(m):
    with pytest.raises(dm.InputError, match=r"For each\[a\]: weights has 3"):
        m.each.update(weights={"b": [1, 0], "a": [1, 2, 3]})
    assert m.each.weights is None
    assert solved(m).value == close(11)
