"""A CVaR portfolio with caps, sector limits, a turnover limit and a least return, which no ready problem has."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo

import dromodels as dm
from benchmarks import data

CVAR_LEVEL = 0.95
N_SECTORS = 4
SECTOR_LIMIT = 0.4
TURNOVER = 0.8


@dataclass(frozen=True)
class Market:
    returns: np.ndarray

    @classmethod
    def drawn(cls, n_samples, n_assets, seed, heavy_tails=False):
        """Without `heavy_tails` the returns are normal. With them they are Student's t on three factors."""
        if not heavy_tails:
            return cls(data.returns(n_samples, n_assets, seed))
        rng = np.random.default_rng(seed)
        factors = rng.standard_t(4, (n_samples, 3)) @ rng.normal(0.01, 0.01, (3, n_assets))
        own = rng.standard_t(4, (n_samples, n_assets)) * rng.uniform(0.01, 0.05, n_assets)
        return cls(np.maximum(rng.uniform(0, 0.02, n_assets) + factors + own, -0.9))

    @property
    def n_assets(self):
        return self.returns.shape[1]

    @property
    def cap(self):
        return 3 / self.n_assets

    @property
    def floor(self):
        """Just under each asset's worst return, so that a worst case soon meets it."""
        return self.returns.min(axis=0) - 0.01


def pyomo_model(market, ball, support=None):
    means = market.returns.mean(axis=0)
    held = 1 / market.n_assets
    m = pyo.ConcreteModel()
    m.ASSETS = pyo.RangeSet(0, market.n_assets - 1)
    m.gain = pyo.Param(m.ASSETS, initialize=dict(enumerate(means)), mutable=True)
    m.share = pyo.Var(m.ASSETS, bounds=(0, market.cap))
    m.traded = pyo.Var(m.ASSETS)
    m.invested = pyo.Constraint(expr=sum(m.share.values()) == 1)
    m.earns = pyo.Constraint(expr=sum(means[j] * m.share[j] for j in m.ASSETS) >= means.mean())
    m.trades = pyo.Constraint(m.ASSETS, [-1, 1], rule=lambda m, j, sign: sign * (m.share[j] - held) <= m.traded[j])
    m.turnover = pyo.Constraint(expr=sum(m.traded.values()) <= TURNOVER)

    @m.Constraint(range(N_SECTORS))
    def sector(m, number):
        return sum(m.share[j] for j in m.ASSETS if j % N_SECTORS == number) <= SECTOR_LIMIT

    m.risk = dm.WorstCaseCVaR(
        loss=-sum(m.gain[j] * m.share[j] for j in m.ASSETS),
        uncertain_params=m.gain,
        samples=market.returns,
        ambiguity=ball,
        support=support,
        cvar_level=CVAR_LEVEL,
    )
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def cvxpy_problem(market, worst_cvar):
    """`worst_cvar(returns, share)` gives the objective and its constraints."""
    means = market.returns.mean(axis=0)
    share = cp.Variable(market.n_assets, bounds=[0, market.cap])
    sectors = np.arange(market.n_assets) % N_SECTORS == np.arange(N_SECTORS)[:, None]
    objective, constraints = worst_cvar(market.returns, share)
    limits = [
        cp.sum(share) == 1,
        means @ share >= means.mean(),
        cp.norm1(share - 1 / market.n_assets) <= TURNOVER,
        sectors.astype(float) @ share <= SECTOR_LIMIT,
    ]
    return cp.Problem(cp.Minimize(objective), limits + constraints)


def _cvar(losses):
    threshold = cp.Variable()
    return threshold + cp.mean(cp.pos(losses - threshold)) / (1 - CVAR_LEVEL)


def wasserstein_cvar(returns, share, radius, order, dual_norm):
    """The closed form: the samples' CVaR plus a norm."""
    return _cvar(-returns @ share) + radius / (1 - CVAR_LEVEL) ** (1 / order) * cp.norm(share, dual_norm), []


def boxed_cvar(returns, share, radius, floor):
    """Order 1 and norm 1. One price of the floor for each asset serves every sample."""
    floor_price = cp.Variable(returns.shape[1], nonneg=True)
    losses = -returns @ (share - floor_price) - floor @ floor_price
    return _cvar(losses) + radius / (1 - CVAR_LEVEL) * cp.norm(share - floor_price, "inf"), []


def kl_cvar(returns, share, radius):
    n_samples = len(returns)
    threshold = cp.Variable()
    baseline = cp.Variable()
    price = cp.Variable(nonneg=True)
    excess = cp.Variable(n_samples, nonneg=True)
    growth = cp.Variable(n_samples)
    cone = cp.ExpCone(excess - baseline, price * np.ones(n_samples), growth)
    worst_excess = price * (radius - 1) + baseline + cp.mean(growth)
    return threshold + worst_excess / (1 - CVAR_LEVEL), [excess >= -returns @ share - threshold, cone]
