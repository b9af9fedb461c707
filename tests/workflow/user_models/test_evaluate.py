"""`evaluate` on users' models, and a rolling horizon."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.helpers import close, solved
from tests.workflow.user_models.examples import (
    ASSETS,
    BALL,
    DEMAND,
    RETURNS,
    capped_return,
    cvar,
    least_cvar,
    newsvendor,
    service,
    shares_of,
    sites,
    state_of,
    two_stage_newsvendor,
)

KL = dm.DivergenceBall(0.1, dm.KL())
LATER = pd.DataFrame(np.random.default_rng(4).normal(0, 0.3, (11, 3)), columns=ASSETS)


def test_held_out_rows_give_the_plain_objective_and_show_what_breaks():
    m = capped_return(support=dm.Box(-0.7, 1.5), weights=np.arange(24))
    solved(m)
    before = state_of(m)
    result = dm.evaluate(m, held_out=3 * LATER[ASSETS[::-1]])
    losses = -3 * LATER @ shares_of(m)
    assert state_of(m) == before
    assert result.status == "optimal"
    assert [result.lower, result.value, result.upper, result.decision["gain"]] == close([1 - losses.mean()] * 4)
    assert result.blocks["tail"].value == close(cvar(losses, 0.7))
    assert result.broken == close({"capped": cvar(losses, 0.7) - 0.15}, 1e-5)
    assert "capped, by" in str(result)


@pytest.mark.parametrize("ball", [BALL, KL], ids=["Wasserstein", "KL"])
def test_without_arguments_it_is_the_value_of_the_solve(ball):
    m = capped_return(ball)
    value = solved(m).value
    result = dm.evaluate(m)
    assert (result.status, result.value, result.broken) == ("optimal", close(value), {})


@pytest.mark.parametrize("held_out", [None, LATER], ids=["own rows", "held out"])
def test_another_ball_at_values_that_break_the_constraints(held_out):
    m = least_cvar(KL)
    shares = {"bonds": 2.0, "stocks": -1.0, "gold": 0.5}
    ball = dm.WassersteinBall(0.1, norm=2, units={"gold": 4, "bonds": 1, "stocks": 1})
    result = dm.evaluate(m, {"share": shares}, ambiguity=ball, held_out=held_out)
    rows = RETURNS if held_out is None else LATER
    assert result.value == close(cvar(-rows @ [2, -1, 0.5], 0.7) + 0.1 * np.linalg.norm([2, -1, 2]) / 0.3)
    assert m.share["gold"].value is None


def test_columns_go_by_the_names_of_the_blocks_own_table():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(initialize=2)
    m.risk = dm.WorstCaseExpectation(loss=dm.MaxAffine([m.x, 0, 1], [0]), samples=RETURNS, ambiguity=BALL)
    m.cost = pyo.Objective(expr=m.risk.bound + m.x**2)
    assert dm.evaluate(m, held_out=LATER[ASSETS[::-1]]).value == close((LATER @ [2, 0, 1]).mean() + 4)


def test_an_outer_loss_holds_the_inner_blocks_held_out_value():
    m = service()
    m.outer = dm.WorstCaseExpectation(loss=dm.MaxAffine([1], [10 * m.short.bound]), samples=DEMAND, ambiguity=BALL)
    m.cost.expr = m.outer.bound
    assert dm.evaluate(m, {"stock": 20}, held_out=[10, 50]).value == close(30 + 10 * 15)


def test_a_dict_gives_each_block_its_rows():
    m = sites({"east": DEMAND, "west": DEMAND / 2})
    decision = {"stock": {"east": 30, "west": 10}}
    by_index = {"east": [20, 24, 28, 29], "west": [1, 2, 3, 14]}
    by_name = {f"safe[{site}]": rows for site, rows in by_index.items()}
    by_member = {m.safe[site]: rows for site, rows in by_index.items()}
    for held_out in (by_index, by_name, by_member, {m.safe: by_index}):
        result = dm.evaluate(m, decision, held_out=held_out)
        assert {name: block.value for name, block in result.blocks.items()} == close(
            {"safe[east]": -1, "safe[west]": 4}
        )
        assert result.broken == close({"safe[west].holds": 4}, 1e-5)


def test_a_block_that_the_dict_leaves_out_keeps_its_worst_case():
    m = two_stage_newsvendor(KL)
    m.spill = dm.WorstCaseExpectation(loss=dm.MaxAffine([-1, 0], [m.order, 0]), samples=DEMAND, ambiguity=BALL)
    m.spill.bound.setub(12)
    solution = solved(m)
    result = dm.evaluate(m, solution, held_out={m.spill: [0.0]})
    assert result.value == close(solution.value)
    assert result.broken == close({"the upper bound of spill.bound": m.order.value - 12}, 1e-4)
    assert any("no rows for risk" in note for note in result.notes)


REFUSALS = {
    "scenarios": (lambda: two_stage_newsvendor(KL), {"held_out": DEMAND}, "ScenarioLoss.* no held-out rows"),
    "too few columns": (capped_return, {"held_out": LATER.to_numpy()[:, :2]}, "2 columns.*dict by block"),
    "a missing column": (least_cvar, {"held_out": LATER[["gold", "bonds"]]}, "For risk.*'stocks' is missing"),
    "no ball": (least_cvar, {"ambiguity": 0.1}, "ambiguity"),
    "a table as the decision": (least_cvar, {"decision": LATER}, "held_out="),
    "an unknown variable": (least_cvar, {"decision": {"shares": 1}}, "no variable"),
    "an unknown index": (least_cvar, {"decision": {"share": {"silver": 1}}}, "among its indices"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals_name_the_cause_and_leave_the_model(case):
    build, arguments, message = REFUSALS[case]
    m = build()
    solved(m)
    before = state_of(m)
    with pytest.raises(dm.InputError, match=message):
        dm.evaluate(m, **arguments)
    assert state_of(m) == before


def test_a_model_without_values_is_refused():
    with pytest.raises(dm.InputError, match="stock has no value"):
        dm.evaluate(service())


def test_a_rolling_horizon_equals_fresh_models():
    ball = dm.WassersteinBall(1, 2)
    m = newsvendor(ball)
    for start, end in [(0, 5), (2, 9), (7, 11)]:
        m.risk.update(samples=DEMAND[start:end])
        fresh = dm.Newsvendor(DEMAND[start:end], holding=1, shortage=3, ambiguity=ball)
        assert solved(m).value == close(solved(fresh).value)
        excess = m.order.value - DEMAND[end]
        assert dm.evaluate(m, held_out=DEMAND[end : end + 1]).value == close(max(excess, -3 * excess))
