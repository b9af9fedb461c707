"""Times `dm.Portfolio` with all its limits beside CVXPY, on the same data in one run, and checks that they agree.

    python -m benchmarks.portfolios [WORD ...] [--seed N]

Our times run from arrays to the certified answer. CVXPY gets each worst case in closed form, and its faster solver.
"""

import argparse
import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import dromodels as dm
from benchmarks.blocks.__main__ import faster_solver
from benchmarks.timing import Job, certified, report

RISK_AVERSION = 1.0
CVAR_LEVEL = 0.95
N_SECTORS = 5


def daily_returns(n_days, n_assets, seed):
    """Student's t on a market factor and one for each sector, of the size of daily stock returns."""
    rng = np.random.default_rng(seed)
    market = 0.007 * rng.standard_t(4, (n_days, 1)) * rng.uniform(0.5, 1.5, n_assets)
    sectors = 0.004 * rng.standard_t(4, (n_days, N_SECTORS))[:, np.arange(n_assets) % N_SECTORS]
    own = rng.standard_t(4, (n_days, n_assets)) * rng.uniform(0.005, 0.015, n_assets)
    return rng.uniform(0, 0.001, n_assets) + market + sectors + own


def all_limits(returns, ball, seed):
    """Each of them binds, or nearly so. The least return lies a little above that of equal weights."""
    n_assets = returns.shape[1]
    means = returns.mean(axis=0)
    sectors = np.arange(n_assets) % N_SECTORS == np.arange(N_SECTORS)[:, None]
    equal = np.full(n_assets, 1 / n_assets)
    worst_mean = -dm.worst_case(dm.MaxAffine([-equal], [0]), returns, ball).value
    return {
        "bounds": (-1 / n_assets, 3 / n_assets),
        "limits": dm.Polyhedron(sectors, np.full(N_SECTORS, 1.15 / N_SECTORS)),
        "previous": np.random.default_rng(seed).dirichlet(np.full(n_assets, 20.0)),
        "max_turnover": 0.7,
        "transaction_costs": 0.0005,
        "min_return": worst_mean + 0.1 * means.std(),
    }


def cvxpy_portfolio(returns, *, ambiguity, risk_aversion, cvar_level=None, risk="cvar", **limits):
    """`dm.Portfolio` under a Wasserstein ball without a support. The variance needs order 2, or radius 0."""
    share = cp.Variable(returns.shape[1], name="allocation")
    dual_order = {1: "inf", 2: 2, np.inf: 1}[ambiguity.norm]
    gain = ambiguity.radius * cp.norm(share, dual_order) if ambiguity.radius else 0
    means = returns.mean(axis=0)
    if risk == "cvar":
        objective = _worst_cvar(returns, share, gain, ambiguity.order, risk_aversion, cvar_level)
        constraints = []
    else:
        objective, constraints = _worst_variance(returns, share, gain, risk_aversion)
    cost, limited = _limits(share, means @ share - gain, **limits)
    return cp.Problem(cp.Minimize(objective - means @ share + cost), constraints + limited)


def _worst_cvar(returns, share, gain, order, aversion, level):
    """The samples' CVaR, plus the gain times the norm of the loss's slope, which is 1 but steeper in the tail."""
    threshold = cp.Variable()
    cvar = threshold + cp.sum(cp.pos(-returns @ share - threshold)) / (len(returns) * (1 - level))
    steep = 1 + aversion / (1 - level)
    power = np.inf if order == 1 else 1 / (1 - 1 / order)
    slope = steep if order == 1 else (level + (1 - level) * steep**power) ** (1 / power)
    return aversion * cvar + slope * gain


def _worst_variance(returns, share, gain, aversion):
    """The ball of order 2 moves the mean by a and the deviation σ by b, with a² + b² ≤ gain². By Lagrange,

    max of a + κ (σ + b)²  =  min over λ > κ of  λ gain² + 1 / (4λ) + κ λ σ² / (λ − κ).
    """
    root = np.linalg.qr(returns - returns.mean(axis=0), mode="r") / np.sqrt(len(returns))
    if np.isscalar(gain):
        return aversion * cp.sum_squares(root @ share), []
    inverse_price = cp.Variable(nonneg=True)
    bound = cp.Variable(nonneg=True)
    spread = aversion * cp.quad_over_lin(root @ share, 1 - aversion * inverse_price)
    return cp.quad_over_lin(bound, inverse_price) + inverse_price / 4 + spread, [gain <= bound]


def _limits(
    share,
    worst_mean,
    *,
    bounds=(0, None),
    limits=None,
    previous=None,
    max_turnover=None,
    transaction_costs=0,
    min_return=None,
    max_assets=None,
):
    """The trading cost, and the constraints."""
    lower, upper = bounds
    constraints = [cp.sum(share) == 1]
    if lower is not None:
        constraints.append(share >= lower)
    if upper is not None:
        constraints.append(share <= upper)
    if limits is not None:
        constraints.append(limits.matrix @ share <= limits.bound)
    if min_return is not None:
        constraints.append(worst_mean >= min_return)
    if max_assets is not None:
        held = cp.Variable(share.size, boolean=True)
        constraints += [cp.multiply(lower, held) <= share, share <= cp.multiply(upper, held)]
        constraints.append(cp.sum(held) <= max_assets)
    if previous is None:
        return 0, constraints
    trades = cp.Variable(share.size)
    constraints += [share - previous <= trades, previous - share <= trades]
    if max_turnover is not None:
        constraints.append(cp.sum(trades) <= max_turnover)
    return cp.sum(cp.multiply(transaction_costs, trades)), constraints


def jobs(seed):
    def job(name, target, n_assets, n_days, ball, solvers=("CLARABEL", "HIGHS"), **changes):
        returns = daily_returns(n_days, n_assets, seed)
        arguments = {"ambiguity": ball, "risk_aversion": RISK_AVERSION, "cvar_level": CVAR_LEVEL}
        arguments |= all_limits(returns, ball, seed) | changes
        ours = partial(certified, dm.Portfolio, returns, **arguments)
        rival = faster_solver(partial(cvxpy_portfolio, returns, **arguments), solvers=solvers)
        return Job(f"{name}, {n_assets} assets x {n_days:,} days", target, ours, rival)

    linear = dm.WassersteinBall(0.0005, order=1, norm=1)
    conic = dm.WassersteinBall(0.001, order=2, norm=2)
    yield job("CVaR, order 1", 10, 50, 3000, linear)
    yield job("CVaR, order 2", 10, 50, 3000, conic, ["CLARABEL"])
    yield job("CVaR, radius 0", 10, 50, 3000, dm.WassersteinBall(0))
    yield job("CVaR, order 1", 2, 10, 250, linear)
    yield job("CVaR, order 1", 2, 20, 1000, linear)
    yield job("CVaR, order 1", 10, 20, 30_000, linear)
    yield job("CVaR, order 1", 2, 200, 1000, linear)
    yield job("CVaR, order 1", 2, 500, 250, linear)
    variance = {"risk": "variance", "cvar_level": None, "risk_aversion": 5.0}
    yield job("Variance, order 2", 2, 50, 3000, conic, ["CLARABEL"], **variance)
    for n_assets, n_days, most in [(20, 1000, 8), (50, 3000, 15)]:
        counted = {"bounds": (0, 0.2), "max_turnover": 1.6, "max_assets": most, "min_return": None}
        yield job(f"CVaR, order 1, max_assets {most}", 2, n_assets, n_days, linear, ["HIGHS"], **counted)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    return report(jobs(options.seed), options.words)


if __name__ == "__main__":
    raise SystemExit(main())
