"""The fast route alone, on enough samples that they merge."""

from functools import partial

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import dromodels as dm
from benchmarks.blocks import portfolio
from benchmarks.models import mean_cvar_model
from dromodels.solvers.blocks import choosing, linearised_dual, master

SOFT = dm.SoftBallCost(0.01, dm.PowerPenalty(20.0))
BALLS = {
    "radius 0": dm.WassersteinBall(0),
    "order 1, norm 2": dm.WassersteinBall(0.02),
    "order 3, norm 3": dm.WassersteinBall(0.02, order=3, norm=3),
    "order infinity": dm.WassersteinBall(0.02, order=np.inf, norm=np.inf),
    "soft ball": dm.TransportBall(0.01, SOFT),
    "KL": dm.DivergenceBall(0.1, dm.KL()),
    "KL, nearly the worst sample": dm.DivergenceBall(4, dm.KL()),
    "chi-square": dm.DivergenceBall(0.3, dm.ChiSquared()),
    "total variation": dm.DivergenceBall(0.05, dm.TotalVariation()),
    "Hellinger": dm.DivergenceBall(0.02, dm.Hellinger()),
    "regularized": dm.RegularizedBall(0.05, dm.ChiSquared(), SOFT),
}


def fast_value(model):
    solution = dm.solve(model, "structured")
    assert solution.status == "optimal", solution
    return solution.value


def explicit_value(model):
    solution = dm.solve(model, "clarabel")
    assert solution.status == "optimal", solution
    return solution.value


@pytest.fixture
def master_rows(monkeypatch):
    """The number of rows of each master that is built."""
    counts = []
    build = master.Master.__init__

    def counted(self, *arguments):
        build(self, *arguments)
        counts.append(self.n_rows)

    monkeypatch.setattr(master.Master, "__init__", counted)
    return counts


MARKET = portfolio.Market.drawn(1200, 8, seed=3, heavy_tails=True)


@pytest.mark.parametrize(
    ("ball", "support", "worst_cvar"),
    [
        (
            dm.WassersteinBall(0.002, norm=1),
            None,
            partial(portfolio.wasserstein_cvar, radius=0.002, order=1, dual_norm="inf"),
        ),
        (
            dm.WassersteinBall(0.01, order=2),
            None,
            partial(portfolio.wasserstein_cvar, radius=0.01, order=2, dual_norm=2),
        ),
        (
            dm.WassersteinBall(0.03, norm=1),
            dm.Box(MARKET.floor),
            partial(portfolio.boxed_cvar, radius=0.03, floor=MARKET.floor),
        ),
        (dm.DivergenceBall(0.01, dm.KL()), None, partial(portfolio.kl_cvar, radius=0.01)),
    ],
    ids=["order 1", "order 2", "a box that binds", "KL"],
)
def test_a_cvar_portfolio_matches_cvxpy(ball, support, worst_cvar):
    expected = portfolio.cvxpy_problem(MARKET, worst_cvar).solve(cp.CLARABEL)
    assert fast_value(portfolio.pyomo_model(MARKET, ball, support)) == approx(expected, rel=2e-6)


@pytest.mark.parametrize("ball", BALLS.values(), ids=BALLS)
def test_every_ball_matches_the_explicit_dual_with_weights(ball):
    def model():
        m = mean_cvar_model(MARKET.returns[:400, :4], ball)
        m.risk.update(weights=np.random.default_rng(0).integers(0, 9, 400))
        return m

    assert fast_value(model()) == approx(explicit_value(model()), rel=2e-6)


@pytest.mark.parametrize("name", ["order 1, norm 2", "KL"])
def test_the_master_does_not_grow_with_the_samples(name, master_rows):
    m = mean_cvar_model(portfolio.Market.drawn(60_000, 4, seed=1).returns, BALLS[name])
    fast_value(m)
    assert max(master_rows) < 1000
    assert m.risk.stated_dual is None


def test_cuts_take_over_where_newtons_method_fails(monkeypatch):
    returns = portfolio.Market.drawn(900, 3, seed=2).returns
    expected = fast_value(mean_cvar_model(returns, BALLS["KL"]))
    monkeypatch.setattr(linearised_dual, "_MOST_ROUNDS", 1)
    assert fast_value(mean_cvar_model(returns, BALLS["KL"])) == approx(expected, rel=2e-6)


def newsvendor(demand, ball, block=dm.WorstCaseExpectation, **options):
    items = range(demand.shape[1])
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(items, initialize=0, mutable=True)
    m.order = pyo.Var(items, bounds=(0, None))
    loss = sum(dm.Maximum(m.order[j] - m.demand[j], 3 * (m.demand[j] - m.order[j])) for j in items)
    m.risk = block(loss=loss, uncertain_params=m.demand, samples=demand, ambiguity=ball, **options)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


DEMAND = np.random.default_rng(4).gamma(4, 10, (2000, 5))


def test_separate_maxima_each_find_their_quantile(master_rows):
    # Under order 1 and norm 1 the ball adds the radius times the steepest slope, whatever is ordered.
    orders = np.quantile(DEMAND, 0.75, axis=0, method="inverted_cdf")
    mean_cost = np.maximum(orders - DEMAND, 3 * (DEMAND - orders)).mean(axis=0).sum()
    assert fast_value(newsvendor(DEMAND, dm.WassersteinBall(2, norm=1))) == approx(mean_cost + 2 * 3)
    assert max(master_rows) < 300


@pytest.mark.parametrize(
    "ball", [dm.WassersteinBall(1, order=2, norm=1), dm.DivergenceBall(0.02, dm.KL())], ids=["32 pieces", "KL"]
)
def test_the_cvar_of_a_sum_of_maxima_matches_the_explicit_dual(ball):
    model = partial(newsvendor, DEMAND[:120], ball, dm.WorstCaseCVaR, cvar_level=0.8)
    assert fast_value(model()) == approx(explicit_value(model()), rel=2e-6)


@pytest.mark.parametrize("margin", [0.0, 5.0], ids=["binding", "loose"])
def test_a_polyhedron_matches_the_explicit_dual(margin):
    returns = MARKET.returns[:310, :3]
    support = dm.Polyhedron(-np.ones((1, 3)), [-returns.sum(axis=1).min() + margin])
    model = partial(mean_cvar_model, returns, dm.WassersteinBall(0.05, order=2), support)
    assert fast_value(model()) == approx(explicit_value(model()), rel=2e-6)


def test_many_candidate_points_give_the_same_by_cuts(monkeypatch):
    rng = np.random.default_rng(5)
    origins = np.repeat(np.arange(100), 3)
    points = MARKET.returns[origins, :3] + rng.normal(0, 0.03, (300, 3))
    ball = dm.TransportBall(0.1, dm.CandidateCost(origins, np.tile([0, 0.2, 0.5], 100)))
    expected = explicit_value(mean_cvar_model(points, ball))
    monkeypatch.setattr(choosing, "MANY_POINTS", 10)
    assert fast_value(mean_cvar_model(points, ball)) == approx(expected, rel=2e-6)


def median_fit(times, y):
    m = pyo.ConcreteModel()
    m.slope = pyo.Var()
    m.intercept = pyo.Var()
    loss = dm.MaxAffine([[-m.slope, 1], [m.slope, -1]], [-m.intercept, m.intercept])
    m.risk = dm.WorstCaseExpectation(loss=loss, samples=np.c_[times, y], ambiguity=dm.WassersteinBall(0.01, norm=1))
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def test_unix_times_change_only_the_intercept():
    rng = np.random.default_rng(6)
    times = rng.integers(0, 1000, 1500).astype(float)
    y = 0.3 * times + 20 * rng.normal(size=1500)
    assert fast_value(median_fit(times + 1.7e9, y)) == approx(fast_value(median_fit(times, y)), rel=1e-6)


def unlimited_trades(returns, radius):
    """Positions of any size and sign."""
    m = pyo.ConcreteModel()
    m.position = pyo.Var(range(returns.shape[1]))
    loss = dm.MaxAffine([[-each for each in m.position.values()]], [0])
    m.risk = dm.WorstCaseCVaR(loss=loss, samples=returns, ambiguity=dm.WassersteinBall(radius), cvar_level=0.9)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def test_a_mean_that_promises_endless_gain_does_not_make_the_model_unbounded():
    m = unlimited_trades(np.random.default_rng(7).normal(0.5, 1, (5000, 3)), 0.01)
    m.first = pyo.Constraint(expr=m.position[0] == 1)
    solution = dm.solve(m, "structured")
    assert solution.status == "optimal"
    assert solution.value > 0


def test_a_sure_gain_is_proved_unbounded_without_the_explicit_dual():
    returns = np.random.default_rng(8).uniform([-1, 1], [1, 2], (20_000, 2))
    solution = dm.solve(unlimited_trades(returns, 0.01), "structured")
    assert solution.status == "unbounded"
    assert "position[1]" in solution.notes[0]


def test_a_limit_below_the_least_risk_is_infeasible_and_names_the_block():
    m = portfolio.pyomo_model(MARKET, dm.WassersteinBall(0.002))
    m.limit = pyo.Constraint(expr=m.risk.bound <= fast_value(m) - 1e-4)
    solution = dm.solve(m, "structured")
    assert solution.status == "infeasible"
    assert "limit" in solution.notes[0]
    assert "radius" in solution.notes[0]


@pytest.mark.parametrize("gap", [0.2, 1e-9])
def test_bounds_hold_at_any_gap(gap):
    ball = dm.WassersteinBall(0.002, norm=1)
    optimum = fast_value(portfolio.pyomo_model(MARKET, ball))
    solution = dm.solve(portfolio.pyomo_model(MARKET, ball), "structured", gap=gap)
    assert solution.status == "optimal"
    assert solution.lower - 1e-9 <= optimum <= solution.upper + 1e-7
