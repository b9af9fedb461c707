"""`verify` on users' models, and each block's primal as a model."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.helpers import balls, close, solved
from tests.workflow.test_verify_faults import FAULTS
from tests.workflow.user_models.examples import (
    BALL,
    DEMAND,
    RETURNS,
    allocation,
    capped_return,
    cvar,
    least_cvar,
    newsvendor,
    on_returns,
    service,
    shares_of,
    sites,
    two_stage_newsvendor,
)

KL = dm.DivergenceBall(0.1, dm.KL())
DISTANCES = dm.MatrixCost(np.abs(DEMAND[:, None] - DEMAND))
FEW = RETURNS[:8]


def values_of(result):
    return {check.program: check.value for check in result.checks}


@pytest.mark.parametrize("ball", balls("order 1, norm 1", "order 2", "order inf, norm 3", "KL", "Burg, quadratic"))
def test_the_primal_of_a_cvar_block_meets_the_dual(ball):
    m = least_cvar(ball, samples=FEW)
    result = dm.verify(m)
    assert result.verified
    assert list(values_of(result).values()) == close([result.value] * len(result.checks))
    assert values_of(result.blocks["risk"])["primal"] == close(m.risk.bound.value)


def test_the_primal_has_the_textbook_cvar_and_the_model_keeps_the_solution():
    m = least_cvar()
    result = dm.verify(m)
    shares = shares_of(m)
    assert list(shares) == list(result.decision["share"].values())
    assert values_of(result)["primal"] == close(cvar(-RETURNS @ shares, 0.7) + 0.02 * shares.max() / 0.3)
    assert [check.solver for check in result.checks] == ["highs", "highs", "numpy"]


def nested():
    m = newsvendor(dm.WassersteinBall(1, 2))
    loss = dm.MaxAffine([0.5, 0], [m.risk.bound - m.order, m.risk.bound])
    m.outer = dm.WorstCaseCVaR(loss=loss, samples=DEMAND, ambiguity=KL, cvar_level=0.5)
    m.cost.expr = m.outer.bound
    return m


def cvar_of_a_sum(ball):
    m = pyo.ConcreteModel()
    m.order = pyo.Var([0, 1])
    loss = sum(dm.MaxAffine([-unit, 3 * unit], [m.order[j], -3 * m.order[j]]) for j, unit in enumerate(np.eye(2)))
    m.risk = dm.WorstCaseCVaR(loss=loss, samples=DEMAND.reshape(6, 2), ambiguity=ball, cvar_level=0.6)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def cvar_of_scenarios(ball, **others):
    m = pyo.ConcreteModel()
    m.order = pyo.Var()
    loss = dm.ScenarioLoss([(m.order - demand) ** 2 for demand in DEMAND])
    m.risk = dm.WorstCaseCVaR(loss=loss, ambiguity=ball, cvar_level=0.4, **others)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def with_param_radius(radius):
    m = allocation()
    m.radius = pyo.Param(initialize=radius, mutable=True)
    m.risk = dm.WorstCaseCVaR(cvar_level=0.7, **on_returns(m, dm.WassersteinBall(m.radius, 2), FEW))
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def all_in_cash():
    m = allocation()
    m.invested.deactivate()
    m.risk = dm.WorstCaseCVaR(cvar_level=0.7, **on_returns(m, dm.WassersteinBall(1, norm=1), FEW))
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


CANDIDATES = dm.TransportBall(0.3, dm.CandidateCost([0, 0, 1, 1, 2, 2] * 2, [0, 1, 0, 2, 0, 3] + [1.5] * 6))
MODELS = {
    "maximised, with a binding cap": capped_return,
    "a slack cap": lambda: capped_return(cap=5),
    "indexed chance constraints and integers": lambda: sites({"east": DEMAND, "west": DEMAND[:5] / 2}),
    "integers under KL": lambda: newsvendor(KL, domain=pyo.NonNegativeIntegers),
    "a support and weights": lambda: least_cvar(support=dm.Box(-0.7, 1.5), weights=np.arange(24)),
    "nested bounds": nested,
    "recourse under a cost matrix": lambda: two_stage_newsvendor(dm.TransportBall(1, DISTANCES)),
    "the CVaR of a sum that moves": lambda: cvar_of_a_sum(dm.WassersteinBall(1, 1, 1)),
    "the CVaR of a sum that is reweighted": lambda: cvar_of_a_sum(KL),
    "the CVaR of scenarios": lambda: cvar_of_scenarios(dm.TransportBall(1, DISTANCES), weights=np.arange(12)),
    "the CVaR of candidates": lambda: cvar_of_scenarios(CANDIDATES),
    "a loss of 0": all_in_cash,
    "a Param radius of 0": lambda: with_param_radius(0),
}


@pytest.mark.parametrize("name", MODELS)
def test_sound_models_verify_and_each_primal_model_has_its_bound(name):
    m = MODELS[name]()
    result = dm.verify(m)
    assert result.verified, result
    for block_name, block in result.blocks.items():
        assert solved(m.find_component(block_name).primal_model()).value == close(block.value)


def test_a_primal_model_follows_the_variables_and_suits_a_plain_solver():
    m = least_cvar()
    with pytest.raises(dm.InputError, match=r"share\[.*\] has no value"):
        m.risk.primal_model()
    m.share.set_values({"bonds": 0.5, "stocks": 2, "gold": 0.25}, skip_validation=True)
    primal = m.risk.primal_model()
    pyo.SolverFactory("highs").solve(primal)
    assert pyo.value(primal.expected_loss) == close(cvar(-RETURNS @ [0.5, 2, 0.25], 0.7) + 0.02 * 2 / 0.3)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_ball_of_a_slack_block_fails_the_model(fault, monkeypatch):
    plant, ball = FAULTS[fault]
    plant(monkeypatch)
    m = allocation()
    m.cost = pyo.Objective(expr=sum((share - 0.3) ** 2 for share in m.share.values()))
    m.watched = dm.WorstCaseCVaR(cvar_level=0.7, **on_returns(m, ball, FEW))
    m.loose = pyo.Constraint(expr=m.watched.bound <= 50)
    result = dm.verify(m, "clarabel")
    assert not result.verified
    assert any(note.startswith("In watched") for note in result.notes)


def test_a_solve_at_the_wrong_level_is_noticed(monkeypatch):
    def spoil(m, solution):
        m.risk.level = 0.7
        return solution

    misreport(monkeypatch, spoil)
    m = least_cvar()
    m.risk.level = 0.6
    result = dm.verify(m)
    assert not result.verified
    assert values_of(result)["primal"] == close(cvar(-RETURNS @ shares_of(m), 0.7) + 0.02 * shares_of(m).max() / 0.3)


def misreport(monkeypatch, spoil):
    """`spoil` changes the model after the solve, and returns the solution to report."""
    monkeypatch.setattr(
        "dromodels.workflow.verifying.user_model.solve_model", lambda m, request: (spoil(m, dm.solve(m)), None)
    )


def test_a_poor_threshold_is_noticed_although_the_bound_is_that_of_its_tail(monkeypatch):
    def spoil(m, solution):
        m.tail.threshold.value += 0.2
        losses = -RETURNS @ shares_of(m) - m.tail.threshold.value
        m.tail.bound.value = m.tail.threshold.value + (np.maximum(losses, 0).mean() + 0.02 * shares_of(m).max()) / 0.3
        return solution

    misreport(monkeypatch, spoil)
    result = dm.verify(capped_return(cap=5))
    block = result.blocks["tail"]
    assert values_of(block)["closed_form"] == close(block.value)
    assert values_of(block)["primal"] < block.value - 1e-3
    assert not result.verified


def test_a_decision_that_is_only_feasible_is_noticed_by_the_dual(monkeypatch):
    def spoil(m, solution):
        m.share["gold"].fix(0.9)
        poor = dm.solve(m)
        m.share["gold"].unfix()
        return poor

    misreport(monkeypatch, spoil)
    result = dm.verify(least_cvar())
    assert values_of(result)["primal"] == close(result.value)
    assert (result.status, result.verified) == ("optimal", False)


def test_a_decision_that_breaks_a_constraint_is_noticed(monkeypatch):
    def spoil(m, solution):
        m.spare.value = 3
        return replace(solution, decision={**solution.decision, "spare": 3})

    m = least_cvar(BALL)
    m.spare = pyo.Var()
    m.tied = pyo.Constraint(expr=m.spare == m.share["gold"])
    misreport(monkeypatch, spoil)
    result = dm.verify(m)
    assert not result.verified
    assert any("break tied" in note for note in result.notes)


def test_a_special_ordered_set_keeps_its_choice_in_the_dual():
    m = least_cvar()
    m.one_asset = pyo.SOSConstraint(var=m.share, sos=1)
    result = dm.verify(m)
    assert result.verified
    assert values_of(result)["dual"] == close(min(cvar(-RETURNS[asset], 0.7) for asset in RETURNS) + 0.02 / 0.3)


def test_an_infeasible_model_is_not_verified():
    result = dm.verify(service(most=5))
    assert (result.status, result.verified, result.checks) == ("infeasible", False, ())


def test_a_model_without_time_is_not_verified():
    result = dm.verify(least_cvar(), time_limit=0)
    assert not result.verified
    assert any("time_limit" in note for note in result.notes)
