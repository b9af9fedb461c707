"""Slips in a model or a call, and what the user is told."""

import pyomo.environ as pyo
import pytest

import dromodels as dm
from benchmarks.two_stage.models import two_stage

DEMANDS = [[10.0], [20.0], [30.0]]
BALL = dm.WassersteinBall(2, order=float("inf"))


@pytest.fixture
def m():
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(initialize=20.0, mutable=True)
    m.order = pyo.Var(bounds=(0, 100))
    m.sold = pyo.Var(bounds=(0, m.demand))
    m.supply = pyo.Constraint(expr=m.sold <= m.order)
    m.profit = pyo.Objective(expr=5 * m.sold - 2 * m.order, sense=pyo.maximize)
    return m


def test_a_total_that_was_left_in_the_first_stage_is_pointed_out(m):
    m.total = pyo.Var()
    m.adds_up = pyo.Constraint(expr=m.total == m.profit.expr)
    m.profit.expr = m.total
    assert "adds_up sets a variable" in dm.solve(two_stage((m, m.demand, m.sold), DEMANDS, BALL)).notes[0]
    listed = dm.solve(two_stage((m, m.demand, [m.sold, m.total]), DEMANDS, BALL))
    assert not listed.notes
    assert listed.value == pytest.approx(5 * (8 + 18 + 18) / 3 - 2 * 18)


def test_a_param_that_holds_an_expression_is_refused_by_name(m):
    m.twice = pyo.Param(initialize=0.0, mutable=True, within=pyo.Any)
    m.twice = 2 * m.demand
    with pytest.raises(dm.InputError, match=r"twice holds an expression.*pyo.Expression"):
        two_stage((m, m.demand, m.sold), DEMANDS, BALL)


def test_names_are_not_components(m):
    with pytest.raises(dm.InputError, match="Pass the Param itself"):
        two_stage((m, "demand", m.sold), DEMANDS, BALL)
    with pytest.raises(dm.InputError, match="and not their names"):
        two_stage((m, m.demand, ["sold"]), DEMANDS, BALL)


def test_a_plan_outside_its_bounds_is_named(m):
    found = dm.evaluate(two_stage((m, m.demand, m.sold), DEMANDS, BALL), {"order": 150})
    assert "breaks the domain of order" in found.notes[0]


def test_a_first_stage_that_is_not_convex_is_refused_in_the_users_names(m):
    m.profit.expr += m.order**2 / 100
    with pytest.raises(dm.InputError, match="and profit is not proved convex"):
        dm.solve(two_stage((m, m.demand, m.sold), DEMANDS, BALL))
