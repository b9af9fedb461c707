"""Jobs beside the fastest paths, on which we are likeliest to lose to a peer. Times are CPU times.

python -m benchmarks.slowest [WORD ...] [--seed N]
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pyomo.environ as pyo

import dromodels as dm
from benchmarks import data, peers
from benchmarks.blocks import squares
from benchmarks.portfolios import cvxpy_portfolio, daily_returns
from benchmarks.regression import default_fit
from benchmarks.timing import Job, certified, peer, report, use_cpu_time

CVXPY = "CVXPY + Clarabel"
TARGET = 2


def least(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")


def under_chi_squared(losses, radius):
    baseline = cp.Variable()
    return least(baseline + np.sqrt((1 + radius) / losses.size) * cp.norm(cp.pos(losses - baseline)))


def under_total_variation(losses, radius):
    """The adversary moves the mass `radius` from the lowest losses to the highest."""
    floor = cp.Variable()
    return least(radius * cp.max(losses) + (1 - radius) * floor + cp.mean(cp.pos(losses - floor)))


def cvxpy_newsvendor(demand, holding, shortage, radius):
    orders = cp.Variable((1, demand.shape[1]), nonneg=True)
    unmet = demand - np.ones((len(demand), 1)) @ orders
    return under_chi_squared(cp.pos(unmet) @ (holding + shortage) - unmet @ holding, radius)


def cvxpy_coupled_newsvendor(demand, holding, shortage, ball):
    """Order 1 adds a constant. Under norm 1 a sample moves in the one item where that gains most."""
    orders = cp.Variable((1, demand.shape[1]), nonneg=True)
    unmet = demand - np.ones((len(demand), 1)) @ orders
    if ball.order == 1:
        steepest = np.linalg.norm(np.maximum(holding, shortage), ball.norm / (ball.norm - 1))
        return least(cp.mean(cp.pos(unmet) @ (holding + shortage) - unmet @ holding) + ball.radius * steepest)
    costs = cp.Variable(demand.shape)
    gains = cp.Variable((len(demand), 1))
    # At order 2, the slope g gains g² · step / 2, and the budget costs radius² / (2 · step).
    step = cp.Variable(nonneg=True)
    constraints = []
    for slopes in (-holding, shortage):
        regrets = costs - unmet @ np.diag(slopes)
        premiums = np.tile(slopes**2 / 2 if ball.order == 2 else ball.radius * np.abs(slopes), (len(demand), 1))
        constraints += [regrets >= 0, gains + regrets >= (step * premiums if ball.order == 2 else premiums)]
    budget = ball.radius**2 * cp.inv_pos(2 * step) if ball.order == 2 else 0
    return least(cp.sum(costs) / len(demand) + cp.mean(gains) + budget, constraints)


def cvxpy_plain_newsvendor(demand, holding, shortage):
    """It returns nothing, since its value is not the one that is compared."""
    cvxpy_coupled_newsvendor(demand, holding, shortage, dm.WassersteinBall(0))


def cvxpy_logistic(x, y, radius):
    coef = cp.Variable(x.shape[1])
    return under_total_variation(cp.logistic(-cp.multiply(y, x @ coef + cp.Variable())), radius)


def cvxpy_hinge_in_box(x, y, radius):
    """Under order and norm ∞ in [−1, 1], each feature moves by the radius or to the side of the box."""
    coef = cp.Variable(x.shape[1])
    signed = y[:, None] * x
    falls = np.minimum(1 + signed, radius) @ cp.pos(coef) + np.minimum(1 - signed, radius) @ cp.neg(coef)
    return least(cp.mean(cp.pos(1 - signed @ coef - y * cp.Variable() + falls)))


def small_blocks(demand, radius):
    """Each item has a ball of its own, of order 1."""
    m = pyo.ConcreteModel()
    items = range(demand.shape[1])
    m.order = pyo.Var(items, domain=pyo.NonNegativeReals)
    m.risk = dm.WorstCaseExpectation(
        items,
        loss=lambda m, j: dm.MaxAffine([-1, 3], [m.order[j], -3 * m.order[j]]),
        samples=lambda m, j: demand[:, j],
        ambiguity=dm.WassersteinBall(radius),
    )
    m.capacity = pyo.Constraint(expr=sum(m.order.values()) <= demand.mean(axis=0).sum())
    m.cost = pyo.Objective(expr=sum(m.risk[j].bound for j in items))
    return m


def cvxpy_small_blocks(demand, radius):
    n_samples, n_items = demand.shape
    orders = cp.Variable((1, n_items), nonneg=True)
    unmet = demand - np.ones((n_samples, 1)) @ orders
    cost = cp.sum(4 * cp.pos(unmet) - unmet) / n_samples + 3 * radius * n_items
    return cp.Problem(cp.Minimize(cost), [cp.sum(orders) <= demand.mean(axis=0).sum()]).solve("CLARABEL")


def solver_jobs(seed):
    demand = data.newsvendor(30, 100, seed)[0]
    ours = partial(certified, small_blocks, demand, 1.0)
    yield Job("100 blocks of 30 samples", TARGET, ours, peer(CVXPY, cvxpy_small_blocks, demand, 1.0))

    demand, holding, shortage = data.newsvendor(2000, 20, seed)
    ball = dm.DivergenceBall(0.05, dm.ChiSquared())
    newsvendor = partial(certified, dm.Newsvendor, demand, holding=holding, shortage=shortage)
    ours = partial(newsvendor, ambiguity=ball)
    rival = peer(CVXPY, cvxpy_newsvendor, demand, holding, shortage, ball.radius)
    yield Job("Newsvendor, χ², 20 items x 2,000", TARGET, ours, rival)

    # CVXPY would need all 2²⁰ pieces for the last two, so they are set beside its time for the sample average.
    for order, norm in [(1, 2), (2, 1), (np.inf, 1), (2, np.inf), (np.inf, 2)]:
        ball = dm.WassersteinBall(1.0, order, norm)
        rival = peer(CVXPY, cvxpy_coupled_newsvendor, demand, holding, shortage, ball)
        if 1 not in (order, norm):
            rival = peer(f"{CVXPY}, without a ball", cvxpy_plain_newsvendor, demand, holding, shortage)
        name = f"Newsvendor, order {order:g}, norm {norm:g}, 20 items x 2,000"
        yield Job(name, TARGET, partial(newsvendor, ambiguity=ball), rival)

    x, y = data.classification(2000, 20, seed)
    x = x.clip(-1, 1)
    classify = partial(certified, dm.Classification, x, y)
    ours = partial(classify, loss_function="logistic", ambiguity=dm.DivergenceBall(0.05, dm.TotalVariation()))
    yield Job("Logistic loss, total variation, 2,000 x 20", TARGET, ours, peer(CVXPY, cvxpy_logistic, x, y, 0.05))

    ball = dm.WassersteinBall(0.05, np.inf, np.inf)
    ours = partial(classify, loss_function="hinge", ambiguity=ball, support=dm.Box(-1, 1))
    rival = peer(CVXPY, cvxpy_hinge_in_box, x, y, ball.radius)
    yield Job("Hinge loss, order and norm ∞, in a box, 2,000 x 20", TARGET, ours, rival)


def wide_jobs(seed):
    for n_days, n_assets, limits, bounds, ball in [
        (120, 300, "no bounds", (None, None), dm.WassersteinBall(0.001, order=2)),
        (250, 500, "caps", (0, 0.02), dm.WassersteinBall(0.001, order=2)),
        (120, 300, "short positions, norm inf", (-0.1, 0.3), dm.WassersteinBall(0.0001, order=2, norm=np.inf)),
    ]:
        returns = daily_returns(n_days, n_assets, seed)
        arguments = {"risk": "variance", "risk_aversion": 3, "ambiguity": ball, "bounds": bounds}
        rival = peer(CVXPY, partial(cvxpy_wide_portfolio, returns, **arguments))
        name = f"Mean-variance portfolio, {limits}, {n_assets} assets x {n_days} days"
        yield Job(name, TARGET, partial(certified, dm.Portfolio, returns, **arguments), rival)

    x, y = data.sparse_dummies(5000, 2000, seed)
    rival = peer("`LassoCV`", peers.lasso_cv, x, y)
    yield Job("The default regressor, sparse, 5,000 x 2,000", 1, partial(default_fit, x, y), rival)


def cvxpy_wide_portfolio(returns, **arguments):
    """It returns nothing, since Clarabel's value is right to only about five digits here."""
    cvxpy_portfolio(returns, **arguments).solve("CLARABEL")


def run(*command):
    subprocess.run([sys.executable, *command], check=True, capture_output=True)


def command_job(folder, seed):
    x, y = data.regression(200_000, 20, seed=seed)[:2]
    path = str(Path(folder, "table.csv"))
    pd.DataFrame(x).add_prefix("x").assign(y=y).round(5).to_csv(path, index=False)
    ours = partial(run, "-m", "dromodels", "fit", path, "--target", "y", "--radius", "0", "--cv", "0")
    script = (
        "import sys, pandas, statsmodels.api as sm; table = pandas.read_csv(sys.argv[1]);"
        "sm.QuantReg(table.pop('y'), sm.add_constant(table)).fit()"
    )
    rival = peer("pandas + statsmodels", run, "-c", script, path)
    return Job("`dromodels fit` on a CSV file of 200,000 x 20", TARGET, ours, rival)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()
    use_cpu_time()
    with tempfile.TemporaryDirectory() as folder:
        seed = options.seed
        jobs = [*solver_jobs(seed), *squares.jobs(seed), *wide_jobs(seed), command_job(folder, seed)]
        return report(jobs, options.words)


if __name__ == "__main__":
    raise SystemExit(main())
