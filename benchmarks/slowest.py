"""Jobs beside the fastest paths, on which we are likeliest to lose to a peer. Times are CPU times.

python -m benchmarks.slowest [WORD ...]
"""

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
from benchmarks import data
from benchmarks.timing import Job, certified, peer, report, use_cpu_time

SEED = 7
CVXPY = "CVXPY + Clarabel"
TARGET = 2


def least(objective):
    return cp.Problem(cp.Minimize(objective)).solve("CLARABEL")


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


def solver_jobs():
    demand = data.newsvendor(30, 100, SEED)[0]
    ours = partial(certified, small_blocks, demand, 1.0)
    yield Job("100 blocks of 30 samples", TARGET, ours, peer(CVXPY, cvxpy_small_blocks, demand, 1.0))

    demand, holding, shortage = data.newsvendor(2000, 20, SEED)
    ball = dm.DivergenceBall(0.05, dm.ChiSquared())
    ours = partial(certified, dm.Newsvendor, demand, holding=holding, shortage=shortage, ambiguity=ball)
    rival = peer(CVXPY, cvxpy_newsvendor, demand, holding, shortage, ball.radius)
    yield Job("Newsvendor, χ², 20 items x 2,000", TARGET, ours, rival)

    x, y = data.classification(2000, 20, SEED)
    x = x.clip(-1, 1)
    classify = partial(certified, dm.Classification, x, y)
    ours = partial(classify, loss_function="logistic", ambiguity=dm.DivergenceBall(0.05, dm.TotalVariation()))
    yield Job("Logistic loss, total variation, 2,000 x 20", TARGET, ours, peer(CVXPY, cvxpy_logistic, x, y, 0.05))

    ball = dm.WassersteinBall(0.05, np.inf, np.inf)
    ours = partial(classify, loss_function="hinge", ambiguity=ball, support=dm.Box(-1, 1))
    rival = peer(CVXPY, cvxpy_hinge_in_box, x, y, ball.radius)
    yield Job("Hinge loss, order and norm ∞, in a box, 2,000 x 20", TARGET, ours, rival)


def run(*command):
    subprocess.run([sys.executable, *command], check=True, capture_output=True)


def command_job(folder):
    x, y = data.regression(200_000, 20, seed=SEED)[:2]
    path = str(Path(folder, "table.csv"))
    pd.DataFrame(x).add_prefix("x").assign(y=y).round(5).to_csv(path, index=False)
    ours = partial(run, "-m", "dromodels", "fit", path, "--target", "y", "--radius", "0", "--cv", "0")
    script = (
        "import sys, pandas, statsmodels.api as sm; table = pandas.read_csv(sys.argv[1]);"
        "sm.QuantReg(table.pop('y'), sm.add_constant(table)).fit()"
    )
    rival = peer("pandas + statsmodels", run, "-c", script, path)
    return Job("`dromodels fit` on a CSV file of 200,000 x 20", TARGET, ours, rival)


if __name__ == "__main__":
    use_cpu_time()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(report([*solver_jobs(), command_job(folder)], sys.argv[1:]))
