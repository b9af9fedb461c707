"""Models whose optimum is exactly 0. Each loss is never negative on these samples, and doing nothing attains 0."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.solvers.blocks.branching import Tree

PRICES = np.random.default_rng(3).uniform(0.5, 2, (30, 3))
LOSSES = {
    "square": dm.Squared,
    "square and mean": lambda bill: dm.Squared(bill) + bill,
    "excess over a budget": lambda bill: dm.Maximum(bill - 3, 0),
}
BALLS = {
    "order 2": dm.WassersteinBall(0.3, order=2),
    "order 3": dm.WassersteinBall(0.3, order=3),
    "order inf": dm.WassersteinBall(0.3, order=math.inf),
    "KL": dm.DivergenceBall(0.1, dm.KL()),
}


def purchases(loss_of, ball, prices=PRICES, domain=pyo.NonNegativeReals):
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(3), initialize=1, mutable=True)
    m.buy = pyo.Var(range(3), domain=domain)
    loss = loss_of(sum(m.price[i] * m.buy[i] for i in m.buy))
    m.risk = dm.WorstCaseExpectation(loss=loss, uncertain_params=m.price, samples=prices, ambiguity=ball)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize("loss", LOSSES)
def test_doing_nothing_is_certified(loss, ball):
    solution = dm.solve(purchases(LOSSES[loss], BALLS[ball]), time_limit=20)
    assert (solution.status, solution.lower, solution.value) == ("optimal", 0, 0)


def test_cash_takes_the_whole_budget():
    m = purchases(LOSSES["square and mean"], BALLS["order 2"])
    m.cash = pyo.Var(domain=pyo.NonNegativeReals)
    m.budget = pyo.Constraint(expr=sum(m.buy.values()) + m.cash == 1)
    solution = dm.solve(m, time_limit=20)
    assert (solution.status, solution.value, m.cash.value) == ("optimal", 0, 1)


def test_whole_numbers():
    solution = dm.solve(purchases(dm.Squared, BALLS["KL"], domain=pyo.NonNegativeIntegers), time_limit=20)
    assert (solution.status, solution.value) == ("optimal", 0)


def test_a_fixed_cost_outweighs_the_gain():
    """s² + s is at least −1/4, which is less than the fee."""
    m = purchases(LOSSES["square and mean"], BALLS["order inf"], -PRICES)
    m.opens = pyo.Var(domain=pyo.Binary)
    m.only_if_open = pyo.Constraint(expr=sum(m.buy.values()) <= m.opens)
    m.cost.expr += 0.3 * m.opens
    solution = dm.solve(m, time_limit=20)
    assert (solution.status, solution.value, m.opens.value) == ("optimal", 0, 0)


@pytest.mark.parametrize("gain", [1e-3, 1e-6])
def test_a_small_gain_is_not_taken_for_zero(gain):
    """With one certain price, s² − gain · s is least at −gain² / 4."""
    m = purchases(lambda bill: dm.Squared(bill) - gain * bill, dm.WassersteinBall(0), np.ones((5, 3)))
    solution = dm.solve(m, time_limit=20)
    assert solution.lower <= -(gain**2) / 4 * (1 - 1e-6)
    assert solution.status != "optimal" or solution.value == pytest.approx(-(gain**2) / 4, rel=1e-5, abs=0)


def covering_model(ball, domain):
    """Staff, who also help next door, are enough for every sample."""
    demand = np.random.default_rng(1).poisson(12, (30, 5))
    m = pyo.ConcreteModel()
    m.staff = pyo.Var(range(5), domain=domain)
    m.total = pyo.Constraint(expr=sum(m.staff.values()) <= 200)
    m.shortage = dm.WorstCaseExpectation(
        range(5),
        loss=lambda m, ward: dm.MaxAffine([1, 0], [-m.staff[ward] - m.staff[(ward + 1) % 5] / 2, 0]),
        samples=lambda m, ward: demand[:, ward],
        ambiguity=ball,
    )
    return m


@pytest.mark.parametrize("divergence", [dm.KL(), dm.ChiSquared()], ids=str)
def test_whole_numbers_that_cover_every_sample_need_no_search(divergence, monkeypatch):
    monkeypatch.delattr(Tree, "_explore")
    m = covering_model(dm.DivergenceBall(0.1, divergence), pyo.NonNegativeIntegers)
    m.least = pyo.Objective(expr=sum(block.bound for block in m.shortage.values()))
    solution = dm.solve(m)
    assert (solution.status, solution.value) == ("optimal", 0)


@pytest.mark.parametrize("divergence", [dm.KL(), dm.ChiSquared()], ids=str)
def test_no_overtime_is_verified(divergence):
    m = covering_model(dm.DivergenceBall(0.1, divergence), pyo.NonNegativeReals)
    m.overtime = pyo.Var(range(5), domain=pyo.NonNegativeReals)
    m.served = pyo.Constraint(range(5), rule=lambda m, ward: m.shortage[ward].bound <= 2 + m.overtime[ward])
    m.least = pyo.Objective(expr=sum(m.overtime.values()))
    result = dm.verify(m)
    assert (result.verified, result.value) == (True, 0)
