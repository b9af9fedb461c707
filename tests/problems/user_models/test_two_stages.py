import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

import dromodels as dm
from tests.helpers import DATA, close, solved


def farmer(ball):
    yields = pd.read_csv(DATA / "farmer_yields.csv", index_col=0)
    m = pyo.ConcreteModel()
    m.acres = pyo.Var(list(yields), domain=pyo.NonNegativeReals)
    m.land = pyo.Constraint(expr=sum(m.acres.values()) <= 500)

    @m.Block(list(yields.index))
    def season(b, name):
        b.buy = pyo.Var(["wheat", "corn"], domain=pyo.NonNegativeReals)
        b.sell = pyo.Var(["wheat", "corn", "beets", "excess"], domain=pyo.NonNegativeReals)
        b.sell["beets"].setub(6000)
        crop = {each: yields.loc[name, each] * m.acres[each] for each in yields}
        needs = {"wheat": 200, "corn": 240}
        b.fed = pyo.Constraint(list(needs), rule=lambda b, j: crop[j] + b.buy[j] - b.sell[j] >= needs[j])
        b.beets = pyo.Constraint(expr=b.sell["beets"] + b.sell["excess"] <= crop["beets"])
        b.cost = pyo.Expression(expr=np.dot([238, 210, -170, -150, -36, -10], [*b.buy.values(), *b.sell.values()]))

    m.risk = dm.WorstCaseExpectation(loss=dm.ScenarioLoss([b.cost for b in m.season.values()]), ambiguity=ball)
    m.profit = pyo.Objective(expr=-np.dot([150, 230, 260], list(m.acres.values())) - m.risk.bound, sense=pyo.maximize)
    return m


def test_published_farmer_at_radius_zero():
    solution = solved(farmer(dm.DivergenceBall(0, dm.KL())))
    assert solution.value == close(108390)
    assert list(solution.decision["acres"].values()) == close([170, 80, 250])


@pytest.mark.parametrize(
    "ball",
    [
        dm.DivergenceBall(5, dm.KL()),
        dm.DivergenceBall(1, dm.TotalVariation()),
        dm.TransportBall(2, dm.MatrixCost(1 - np.eye(3))),
        dm.RegularizedBall(3, dm.ChiSquared(), dm.MatrixCost(1 - np.eye(3))),
    ],
)
def test_published_farmer_under_every_weighting(ball):
    m = farmer(ball)
    solution = solved(m)
    assert solution.value == close(59950)
    assert list(solution.decision["acres"].values()) == close([100, 25, 375], 1e-5)
    # The worst case ignores the good season, whose harvest is 300, 90 and 9000 tons.
    assert pyo.value(m.season["good"].cost) == close(-100 * 170 + 150 * 210 - 6000 * 36 - 3000 * 10, 1e-5)


def test_two_stage_model_matches_an_extensive_lp():
    # With total variation 1/3 the worst case moves the best scenario's mass to the worst one.
    demand, m = [2.0, 5.0, 9.0], pyo.ConcreteModel()
    m.make = pyo.Var(bounds=(0, None))
    m.buy = pyo.Var(range(3), bounds=(0, None))
    m.met = pyo.Constraint(range(3), rule=lambda m, s: m.make + m.buy[s] >= demand[s])
    ball = dm.DivergenceBall(1 / 3, dm.TotalVariation())
    m.risk = dm.WorstCaseExpectation(loss=dm.ScenarioLoss([1.4 * buy for buy in m.buy.values()]), ambiguity=ball)
    m.cost = pyo.Objective(expr=m.make + m.risk.bound)
    expected = linprog([1, 1.4 / 3, 2.8 / 3], A_ub=[[-1, -1, 0], [-1, 0, -1]], b_ub=[-5, -9]).fun
    assert solved(m).value == close(expected)
    assert m.buy[0].value == close(0)
