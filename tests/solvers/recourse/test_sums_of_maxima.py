"""Sums of maxima that do not split, against the same sums multiplied out, closed forms and the two-stage form."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from benchmarks.two_stage import models
from benchmarks.two_stage.models import two_stage
from tests.helpers import balls


def inventory(demands, ball, support=None, cvar_level=None):
    n_periods = demands.shape[1]
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(range(n_periods), initialize=0.0, mutable=True)
    m.order = pyo.Var(range(n_periods), domain=pyo.NonNegativeReals)
    stocks = [sum(m.order[k] - m.demand[k] for k in range(t + 1)) for t in range(n_periods)]
    loss = sum(dm.Maximum(0.5 * stock, -3 * stock) for stock in stocks)
    data = {"loss": loss, "uncertain_params": m.demand, "samples": demands, "ambiguity": ball, "support": support}
    m.risk = dm.WorstCaseExpectation(**data) if cvar_level is None else dm.WorstCaseCVaR(cvar_level=cvar_level, **data)
    m.cost = pyo.Objective(expr=sum(m.order.values()) + m.risk.bound)
    return m


def drawn(n_samples, n_columns):
    return np.random.default_rng(n_columns).uniform(0, 1, (n_samples, n_columns))


@pytest.mark.parametrize("ball", balls("order 1", "order 2", "order inf, norm 3", "linear", "KL, quadratic"))
@pytest.mark.parametrize("level", [None, 0.7])
def test_pieces_found_on_demand_give_the_value_of_all_pieces(ball, level):
    model = inventory(drawn(3, 6), ball, dm.Box(0, 1), level)
    found = dm.solve(model, "structured")
    assert found.status == "optimal"
    assert found.value == pytest.approx(dm.solve(model, "clarabel").value, rel=2e-6)


@pytest.mark.parametrize("level", [None, 0.7])
def test_a_block_beyond_the_explicit_limit_is_solved_verified_and_evaluated(level, tmp_path):
    demands = drawn(8, 16)
    ball = dm.WassersteinBall(0.3, 1, 1)
    model = inventory(demands, ball, dm.Box(0, 1), level)
    result = dm.verify(model)
    assert result.verified, result
    as_two_stages = two_stage(models.inventory(16, 1, 0.5, 3), demands, ball, support=dm.Box(0, 1), cvar_level=level)
    assert result.value == pytest.approx(dm.solve(as_two_stages).value)
    assert dm.evaluate(model).value == pytest.approx(result.value)
    with pytest.raises(dm.InputError, match=r"2\^16 pieces.*dm.solve"):
        model.write(str(tmp_path / "model.lp"))


def test_a_fixed_sum_has_the_worst_case_of_its_best_corners():
    samples = drawn(4, 5)
    slopes = np.random.default_rng(0).normal(size=(15, 2, 5))
    loss = sum(dm.MaxAffine(each, [0.1, -0.1]) for each in slopes)
    solution = dm.worst_case(loss, samples, dm.WassersteinBall(0.2, np.inf, np.inf))
    corners = 0.2 * np.array(list(itertools.product((-1, 1), repeat=5)))
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(np.mean([loss(sample + corners).max() for sample in samples]))


def test_a_newsvendor_with_many_items_costs_its_mean_plus_its_steepest_slope():
    demands = drawn(30, 50)
    shortage = np.linspace(2, 4, 50)
    solution = dm.solve(dm.Newsvendor(demands, holding=1, shortage=shortage, ambiguity=dm.WassersteinBall(0.1)))
    plain = dm.solve(dm.Newsvendor(demands, holding=1, shortage=shortage, ambiguity=dm.WassersteinBall(0)))
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(plain.value + 0.1 * np.linalg.norm(shortage))


def test_a_ready_problem_beyond_the_explicit_limit_is_verified_over_the_pieces_found():
    demands = drawn(4, 13)
    result = dm.verify(dm.Newsvendor(demands, holding=1, shortage=3, ambiguity=dm.WassersteinBall(0.1, np.inf, 1)))
    assert result.verified, result
    assert {"primal", "dual"} <= {check.program for check in result.checks}
    orders = np.array(list(result.decision["quantities"]))
    moved = demands[:, None] + 0.1 * np.vstack([np.eye(13), -np.eye(13)])
    losses = np.maximum(orders - moved, 3 * (moved - orders)).sum(axis=2)
    assert result.value == pytest.approx(losses.max(axis=1).mean())
