"""What a user is told when a chance constraint cannot hold, or is written wrongly."""

import pandas as pd
import pyomo.environ as pyo
import pytest
from pytest import approx

import dromodels as dm
from tests.problems.chance.cases import case_named, model_of


def stocking(*sets, make_loss=lambda m: m.demand - m.stock, **changes):
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(initialize=0, mutable=True)
    m.share = pyo.Param(initialize=0.9, mutable=True)
    m.stock = pyo.Var(bounds=(0, 20))
    m.cost = pyo.Objective(expr=m.stock)
    arguments = {"loss": make_loss(m), "ambiguity": dm.WassersteinBall(0), "probability": 0.8} | changes
    m.safe = dm.ChanceConstraint(*sets, uncertain_params=m.demand, samples=range(1, 11), **arguments)
    return m


@pytest.mark.parametrize(("model", "share"), [("reserve", 0.5), ("transport", 0.999), ("blend", 0.5)])
def test_an_infeasible_chance_constraint_is_named_without_our_own_rows(model, share):
    case = case_named(model, 1)
    m = model_of(case)
    m.budget = pyo.Constraint(expr=m.cost.expr <= share * case["value"])
    (note,) = dm.solve(m).notes
    assert "safe cannot hold with its probability at this radius. Shrink the radius, lower the probability" in note
    assert note.count("safe") == 1
    assert "more" not in note and "whole numbers" not in note


def test_a_conflict_among_other_constraints_is_not_blamed_on_the_chance_constraint():
    m = stocking()
    m.spare = pyo.Var([1, 2], bounds=(0, 1))
    m.impossible = pyo.Constraint(expr=sum(m.spare.values()) >= 3)
    (note,) = dm.solve(m).notes
    assert "impossible" in note and "safe" not in note


@pytest.mark.parametrize("domain", [pyo.Reals, pyo.Integers])
def test_an_infeasible_cvar_condition_points_to_the_default_method(domain):
    m = stocking(method="cvar")
    m.stock.domain = domain
    m.stock.setub(9)
    (note,) = dm.solve(m).notes
    assert "stricter than the chance constraint" in note and "method='auto'" in note


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"make_loss": lambda m: dm.Maximum(m.stock >= m.demand, -1)}, "give the expression `a - b`"),
        ({"make_loss": lambda m: dm.Maximum(m.demand - m.stock, -1) <= 0}, "drop the `<= 0`"),
        ({"make_loss": lambda m: pyo.inequality(0, m.stock - m.demand, 3)}, r"Maximum\(e - high, low - e\)"),
        (
            {"make_loss": lambda m: dm.Squared(m.demand - m.stock) - 1, "ambiguity": dm.WassersteinBall(0.1)},
            "only be the loss of a WorstCaseExpectation",
        ),
        ({"loss": lambda m: pyo.Constraint.Skip}, "cannot skip an index"),
        ({"epsilon": 0.1}, "Use probability"),
        ({"expr": 0}, "Use loss="),
        ({"rule": 0}, "Use loss="),
        ({"probability": lambda m: m.share}, r"Give pyo\.value"),
        ({"probability": 1}, "just below 1"),
    ],
)
def test_a_slip_gets_its_own_remedy(changes, advice):
    with pytest.raises(dm.InputError, match=advice):
        stocking(**changes)


def test_a_series_gives_each_index_its_probability():
    m = stocking(["a", "b"], probability=pd.Series({"b": 0.6, "a": 0.9}))
    assert m.safe.probability == {"a": 0.9, "b": 0.6}
    assert dm.solve(m).value == approx(9)
