"""Users' models with a squared loss, beside the shortest form of each worst case in CVXPY."""

from functools import partial

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo

import dromodels as dm
from benchmarks import data
from benchmarks.portfolios import cvxpy_portfolio, daily_returns
from benchmarks.timing import Job, certified, peer

CVXPY = "CVXPY + Clarabel"
TARGET = 2
RISK_AVERSION = 5.0


def mean_variance(returns, ball):
    assets = range(returns.shape[1])
    m = pyo.ConcreteModel()
    m.share = pyo.Var(assets, bounds=(0, 4 / len(assets)))
    m.centre = pyo.Var()
    m.growth = pyo.Param(assets, mutable=True, initialize=0)
    m.budget = pyo.Constraint(expr=sum(m.share.values()) == 1)
    gain = sum(m.growth[j] * m.share[j] for j in assets)
    loss = RISK_AVERSION * dm.Squared(gain - m.centre) - gain
    m.risk = dm.WorstCaseExpectation(loss=loss, uncertain_params=m.growth, samples=returns, ambiguity=ball)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def cvxpy_mean_variance(returns, ball):
    bounds = (0, 4 / returns.shape[1])
    problem = cvxpy_portfolio(returns, ambiguity=ball, risk_aversion=RISK_AVERSION, risk="variance", bounds=bounds)
    return problem.solve("CLARABEL")


def bounded_least_squares(x, y, ball):
    features = range(x.shape[1])
    m = pyo.ConcreteModel()
    m.coef = pyo.Var(features, bounds=(-1, 1))
    m.feature = pyo.Param(features, mutable=True, initialize=0)
    m.target = pyo.Param(mutable=True, initialize=0)
    m.risk = dm.WorstCaseExpectation(
        loss=dm.Squared(m.target - sum(m.feature[j] * m.coef[j] for j in features)),
        uncertain_params=[m.feature, m.target],
        samples=np.column_stack([x, y]),
        ambiguity=ball,
    )
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def cvxpy_bounded_least_squares(x, y, ball):
    """Under χ², the worst mean is the least of ρ + √(1 + radius) times the root mean square of (loss − ρ)₊."""
    coef = cp.Variable(x.shape[1], bounds=[-1, 1])
    baseline = cp.Variable()
    excess = cp.pos(cp.square(y - x @ coef) - baseline)
    return cp.Problem(cp.Minimize(baseline + np.sqrt((1 + ball.radius) / len(y)) * cp.norm(excess))).solve("CLARABEL")


def jobs(seed):
    ball = dm.WassersteinBall(0.001, order=2)
    for n_days, n_assets in [(3000, 50), (1000, 200)]:
        arguments = daily_returns(n_days, n_assets, seed), ball
        name = f"A user's mean-variance model, {n_assets} assets x {n_days:,} days"
        ours = partial(certified, mean_variance, *arguments)
        yield Job(name, TARGET, ours, peer(CVXPY, cvxpy_mean_variance, *arguments))

    arguments = *data.regression(3000, 20, seed=seed)[:2], dm.DivergenceBall(0.05, dm.ChiSquared())
    ours = partial(certified, bounded_least_squares, *arguments)
    yield Job(
        "A user's least squares, χ², 3,000 x 20", TARGET, ours, peer(CVXPY, cvxpy_bounded_least_squares, *arguments)
    )
