"""Blocks with a squared loss, against closed forms in CVXPY and in other units."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from benchmarks.blocks import squares
from benchmarks.portfolios import daily_returns
from benchmarks.reliability import squares as random_squares
from benchmarks.reliability.trials import Verdict
from dromodels.models.compiling import Compiled
from dromodels.solvers.blocks.warm import WarmSolver
from dromodels.solvers.conic.sizes import variable_sizes
from tests.helpers import close, regression_data, solved, worst


@pytest.fixture
def masters(monkeypatch):
    """Lists each master that is solved."""
    seen = []
    solve = WarmSolver.solve

    def listing(self, master, *arguments, **options):
        seen.append(master)
        return solve(self, master, *arguments, **options)

    monkeypatch.setattr(WarmSolver, "solve", listing)
    return seen


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize(("n_days", "n_assets"), [(500, 12), (20, 40)])
def test_order_2_takes_one_master(masters, n_days, n_assets, norm):
    # In percent, Clarabel's own tolerances are fine enough for the reference.
    returns = 100 * daily_returns(n_days, n_assets, seed=3)
    ball = dm.WassersteinBall(0.2, order=2, norm=norm)
    solution = solved(squares.mean_variance(returns, ball))
    assert solution.value == close(squares.cvxpy_mean_variance(returns, ball))
    assert len(masters) == 1


def test_a_smooth_divergence_takes_fewer_rounds_than_there_are_coefficients(masters):
    x, y = regression_data(seed=4, rows=300, columns=15)
    ball = dm.DivergenceBall(0.2, dm.ChiSquared())
    solution = solved(squares.bounded_least_squares(x, y, ball))
    assert solution.value == close(squares.cvxpy_bounded_least_squares(x, y, ball))
    assert len(masters) < 12


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize("scale", [1e-4, 1e4])
@pytest.mark.parametrize("seed", [78, 147, 251, 347, 416])
def test_the_optimum_follows_the_square_of_the_unit(seed, scale, solver):
    expected = solved(random_squares.random_model(seed, 1.0)).value
    assert solved(random_squares.random_model(seed, scale), solver).value / scale**2 == close(expected, 1e-5)


def test_integers_under_a_divergence_match_enumeration():
    x, y = regression_data(seed=5, rows=30, columns=3)
    ball = dm.DivergenceBall(0.3, dm.KL())
    model = squares.bounded_least_squares(x, y, ball)
    for coef in model.coef.values():
        coef.domain = pyo.Integers
    errors = [dm.MaxAffine([[*-np.array(coef), 1]], [0]) for coef in itertools.product([-1, 0, 1], repeat=3)]
    least = min(worst(dm.Squared(error), np.column_stack([x, y]), ball).value for error in errors)
    assert solved(model).value == close(least)


def test_random_models_are_certified_and_right(monkeypatch):
    # The verdict must not depend on the machine's speed.
    monkeypatch.setattr(random_squares, "TIME_LIMIT", None)
    trials = [random_squares.run(seed) for seed in range(25)]
    assert not [str(trial) for trial in trials if trial.verdict not in (Verdict.AGREES, Verdict.NO_REFERENCE)]
    assert sum(trial.verdict == Verdict.AGREES for trial in trials) >= 20


def test_a_budget_in_dollars_sizes_the_explicit_dual():
    """The 1 beside the square's share must not make the budget look like an outlier."""
    budget = 2.5e8
    m = pyo.ConcreteModel()
    m.held = pyo.Var(range(5), domain=pyo.NonNegativeReals)
    m.growth = pyo.Param(range(6), mutable=True, initialize=0)
    m.invested = pyo.Constraint(expr=sum(m.held.values()) == budget)
    m.risk = dm.WorstCaseExpectation(
        loss=dm.Squared(sum(m.growth[j] * m.held[j] for j in m.held) - budget * m.growth[5]),
        uncertain_params=m.growth,
        samples=daily_returns(40, 6, seed=1),
        ambiguity=dm.WassersteinBall(0.001, order=2),
    )
    m.cost = pyo.Objective(expr=m.risk.bound)
    compiled = Compiled(m, [m.risk])
    size = variable_sizes(compiled.program)[compiled.columns.of(m.held[0])]
    assert budget / 50 < size < 10 * budget


def test_the_root_of_a_bound_is_refused_with_a_remedy():
    model = squares.mean_variance(daily_returns(40, 6, seed=1), dm.WassersteinBall(0.001, order=2))
    model.limit = pyo.Constraint(expr=pyo.sqrt(model.risk.bound) <= 1)
    with pytest.raises(dm.InputError, match=r"risk\.bound <= limit\*\*2"):
        dm.solve(model)
