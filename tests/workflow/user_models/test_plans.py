"""`evaluate` optimises the recourse of a given plan, and names all that a point breaks."""

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.helpers import close, solved
from tests.workflow.user_models.examples import DEMAND, service, state_of, two_stage_newsvendor

KL = dm.DivergenceBall(0.1, dm.KL())


def worst_cost(order, ball=KL):
    costs = np.maximum(order - DEMAND, 3 * (DEMAND - order))
    return dm.worst_case(dm.ScenarioLoss(costs), ball).value


@pytest.mark.parametrize("is_solved", [True, False], ids=["old recourse", "no values"])
def test_the_recourse_is_the_best_for_the_plan(is_solved):
    m = two_stage_newsvendor(KL)
    if is_solved:
        solved(m)
    before = state_of(m)
    result = dm.evaluate(m, {"order": 10})
    assert (result.status, result.value, result.broken) == ("optimal", close(worst_cost(10)), {})
    assert list(result.decision["short"].values()) == close(np.maximum(DEMAND - 10, 0))
    assert "left, short" in result.notes[0]
    assert state_of(m) == before


def test_a_plan_is_scored_although_it_breaks_what_no_recourse_can_mend():
    m = two_stage_newsvendor(KL)
    m.order.setub(45)
    m.budget = pyo.Constraint(expr=2 * m.order <= 80)
    m.capped = pyo.Constraint(expr=m.risk.bound <= 20)
    result = dm.evaluate(m, {"order": 50}, ambiguity=KL.with_radius(0))
    assert result.value == close(50 - DEMAND.mean())
    assert result.broken == close({"budget": 20, "the bounds of order": 5, "capped": result.value - 20}, 1e-4)


def test_a_plan_without_recourse_is_infeasible():
    m = two_stage_newsvendor(KL)
    m.short.setub(20)
    result = dm.evaluate(m, {"order": 10})
    assert result.status == "infeasible"
    assert "balance[5]" in " ".join(result.notes)


def test_old_recourse_at_current_values_is_named_as_broken():
    m = two_stage_newsvendor(KL)
    solved(m)
    assert dm.evaluate(m).broken == {}
    m.order.value -= 2
    result = dm.evaluate(m)
    assert result.broken == close({f"balance[{scenario}]": 2 for scenario in m.left}, 1e-4)
    assert "break balance[0]" in result.notes[0]


def test_nonlinear_constraints_integers_sets_and_fixed_variables_count():
    m = service()
    m.stock.fix(40)
    m.crates = pyo.Var([1, 2], domain=pyo.NonNegativeIntegers)
    m.fits = pyo.Constraint(expr=m.stock**2 <= 1600 + m.crates[1])
    m.ratio = pyo.Var(initialize=1 - 1e-9)
    m.barely = pyo.Constraint(expr=pyo.log(m.ratio) >= 0)
    m.one_kind = pyo.SOSConstraint(var=m.crates, sos=1)
    result = dm.evaluate(m, {"stock": 50, "crates": {1: 2.5, 2: 1}})
    assert result.broken == close({"fits": 897.5, "the integrality of crates[1]": 0.5, "one_kind": 1}, 1e-4)
    assert m.stock.value == 40
