"""Blocks that enter the master on demand, arcs that do, and integers."""

import itertools

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import dromodels as dm
from benchmarks.blocks import portfolio, power_flow, scenarios
from tests.solvers.blocks.test_merged_samples import explicit_value, fast_value

GRID = power_flow.Grid.drawn(1, n_buses=24, n_lines=34, n_generators=10, n_farms=3, n_samples=40)


def test_line_limits_match_cvxpy_and_slack_ones_hold_their_worst_cases():
    m = power_flow.pyomo_model(GRID)
    assert fast_value(m) == approx(power_flow.cvxpy_problem(GRID).solve(cp.CLARABEL), rel=1e-7)

    output = np.array([each.value for each in m.output.values()])
    share = np.array([each.value for each in m.share.values()])
    slopes = GRID.wind_factors - (GRID.generator_factors @ share)[:, None]
    flows = (GRID.fixed_flow + GRID.generator_factors @ output)[:, None] + slopes @ GRID.errors.T
    # The tail is the worst 2 of the 40 samples, and moving it adds the radius times the steepest slope over its mass.
    worst = np.sort(flows, axis=1)[:, -2:].mean(axis=1) + power_flow.RADIUS * np.abs(slopes).max(axis=1) / 0.05
    bounds = np.array([m.overload[line, 1].bound.value for line in m.LINES])
    assert bounds == approx(worst - GRID.line_limits, abs=1e-7)
    assert m.overload[3, 1].solution.value == approx(bounds[3])
    assert max(block.bound.value for block in m.overload.values()) == approx(0, abs=1e-6)


@pytest.mark.parametrize("divergence", [None, dm.ChiSquared()], ids=["transport", "regularized"])
def test_arcs_on_demand_match_the_explicit_dual(divergence):
    yields = scenarios.relative_yields(40, seed=2)
    cost = dm.MatrixCost(scenarios.distances(yields))
    ball = dm.TransportBall(0.1, cost) if divergence is None else dm.RegularizedBall(0.1, divergence, cost)
    assert fast_value(scenarios.farmer(yields, ball)) == approx(
        explicit_value(scenarios.farmer(yields, ball)), rel=2e-6
    )


def test_binary_recourse_under_kl_matches_enumeration():
    ball = dm.DivergenceBall(0.2, dm.KL())
    sizes = {"n_servers": 2, "n_clients": 5, "n_scenarios": 6}
    values = []
    for opened in itertools.product([0, 1], repeat=2):
        # With the servers fixed, the plain model finds each scenario's best recourse.
        plain = scenarios.server_location(None, 3, **sizes)
        for variable, value in zip(plain.open.values(), opened, strict=True):
            variable.fix(value)
        pyo.SolverFactory("highs").solve(plain)
        losses = [pyo.value(plain.recourse[s]) for s in plain.SCENARIOS]
        values.append(pyo.value(plain.fixed_cost) + dm.worst_case(dm.ScenarioLoss(losses), ball).value)
    assert fast_value(scenarios.server_location(ball, 3, **sizes)) == approx(min(values), rel=2e-6)


def few_assets(returns, ball):
    assets = range(returns.shape[1])
    m = pyo.ConcreteModel()
    m.share = pyo.Var(assets, bounds=(0, 1))
    m.held = pyo.Var(assets, domain=pyo.Binary)
    m.invested = pyo.Constraint(expr=sum(m.share.values()) == 1)
    m.only_held = pyo.Constraint(assets, rule=lambda m, j: m.share[j] <= m.held[j])
    m.at_most_two = pyo.Constraint(expr=sum(m.held.values()) <= 2)
    loss = dm.MaxAffine([[-each for each in m.share.values()]], [0])
    m.risk = dm.WorstCaseCVaR(loss=loss, samples=returns, ambiguity=ball, cvar_level=0.9)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def test_a_choice_of_assets_matches_enumeration():
    returns = portfolio.Market.drawn(700, 4, seed=4, heavy_tails=True).returns
    values = []
    for pair in itertools.combinations(range(4), 2):
        share = cp.Variable(2, nonneg=True)
        threshold = cp.Variable()
        cvar = threshold + cp.mean(cp.pos(-returns[:, pair] @ share - threshold)) / 0.1
        worst = cvar + 0.01 / np.sqrt(0.1) * cp.norm(share)
        values.append(cp.Problem(cp.Minimize(worst), [cp.sum(share) == 1]).solve(cp.CLARABEL))
    assert fast_value(few_assets(returns, dm.WassersteinBall(0.01, order=2))) == approx(min(values), rel=2e-6)
