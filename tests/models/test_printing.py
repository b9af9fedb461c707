"""A printed program uses the user's labels, explains each component, and holds nothing idle."""

import io
import re

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.helpers import REFERENCE

DAYS = pd.DataFrame({"bread": [3.0, 5, 9], "milk": [1.0, 2, 4]}, index=["mon", "tue", "wed"])
# One instance of each problem and of each kind of stage.
INSTANCES = [
    "quantile_p2_l2",
    "quantile_p5_l3",
    "hinge_regularized_kl_box",
    "logistic_kl",
    "portfolio_p1_support",
    "newsvendor_items_p2",
    "finite_regularized_kl",
    "transport_exponential_box",
    "transport_hard",
]


def printed(model):
    text = io.StringIO()
    model.pprint(ostream=text)
    return text.getvalue()


@pytest.mark.parametrize("name", INSTANCES)
@pytest.mark.parametrize("program", ["primal_model", "dual_model"])
def test_each_component_is_explained_and_no_term_is_idle(name, program):
    model = getattr(dm.load(REFERENCE / f"{name}.dat"), program)()
    assert [each.name for each in model.component_objects() if not each.doc] == []
    assert [each.name for each in model.component_objects(pyo.Set) if not len(each)] == []
    assert re.findall(r"(?<![\d.])0(?:\.0)?\*\S+", printed(model)) == []


def test_a_ready_problem_prints_its_labels():
    ball = dm.WassersteinBall(1, order=2)
    problem = dm.Newsvendor(DAYS, holding=1, shortage=4, ambiguity=ball, support=dm.Box(lower=0))
    milk = problem.dual_model().risk.term["milk"]
    assert "tue" in str(milk.covers_loss["tue", "shortage"].expr)
    assert list(milk.FACETS) == ["lower_milk"]
    assert ("wed", "holding") in problem.primal_model().term["bread"].mass


def test_a_block_prints_its_labels():
    m = pyo.ConcreteModel()
    m.x = pyo.Var()
    m.tail = dm.WorstCaseCVaR(
        loss=dm.MaxAffine([[m.x, 1]], [0]), samples=DAYS, ambiguity=dm.WassersteinBall(1), cvar_level=0.5
    )
    assert list(m.tail.dual.DIMS) == ["bread", "milk"]
    assert list(m.tail.dual.PAIRS)[:2] == [("mon", "piece0"), ("mon", "threshold")]
    assert [each.name for each in m.tail.component_objects() if not each.doc] == []


def test_labels_that_repeat_give_way_to_numbers():
    repeated = DAYS.set_axis(["mon", "mon", "tue"])
    problem = dm.Portfolio(repeated, risk_aversion=1, cvar_level=0.5, ambiguity=dm.WassersteinBall(1))
    assert list(problem.dual_model().risk.SAMPLES) == list(np.arange(3))


def test_price_times_quantity_prints_no_zero_terms():
    m = pyo.ConcreteModel()
    m.price = pyo.Param(list(DAYS.columns), initialize=1, mutable=True)
    m.buy = pyo.Var(list(DAYS.columns))
    bill = sum(m.price[item] * m.buy[item] for item in DAYS.columns)
    m.risk = dm.WorstCaseExpectation(
        loss=2 * bill + 3 * m.buy["milk"], uncertain_params=m.price, samples=DAYS, ambiguity=dm.WassersteinBall(1)
    )
    assert re.findall(r"(?<![\d.])0(?:\.0)?\*\S+", printed(m)) == []
    assert m.risk.doc


def test_dates_and_levels_print_as_people_write_them():
    days = pd.date_range("2024-01-01", periods=3)
    for index, first in [(days, "2024-01-01"), (pd.MultiIndex.from_product([["north"], days]), "north_2024-01-01")]:
        problem = dm.Portfolio(DAYS.set_axis(index), risk_aversion=1, cvar_level=0.5, ambiguity=dm.WassersteinBall(1))
        assert problem.dual_model().risk.SAMPLES.first() == first


def test_a_polyhedron_prints_the_labels_of_its_rows():
    rows = pd.DataFrame({"milk": [1, 0], "bread": [1, -1]}, index=["shelf", "no_returns"])
    support = dm.Polyhedron(rows, [900, 0])
    ball = dm.WassersteinBall(1)
    problem = dm.Portfolio(DAYS, risk_aversion=1, cvar_level=0.5, ambiguity=ball, support=support)
    assert list(problem.dual_model().risk.FACETS) == ["shelf", "no_returns"]
