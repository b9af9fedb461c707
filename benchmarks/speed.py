"""Times each job beside its best peer, on the same data in one run, and checks that they agree.

    python -m benchmarks.speed [WORD ...] [--variants] [--seed N] [--cpu]

Times run from arrays to answer, our certificate included, on one thread. Words select jobs by name.
`--variants` repeats the regressions on data that the solvers were not tuned to. `--cpu` is for a busy machine.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale

import dromodels as dm
from benchmarks import data, peers
from benchmarks.models import mean_cvar_model
from benchmarks.regression import regression_jobs, sparse_jobs
from benchmarks.timing import Job, certified, peer, report, use_cpu_time


def portfolio_jobs(seed):
    def ours(returns, radius, support=None):
        options = {
            "risk_aversion": 10,
            "cvar_level": 0.8,
            "ambiguity": dm.WassersteinBall(radius, 1, 1),
            "support": support,
        }
        return partial(certified, dm.Portfolio, returns, **options)

    large, small, tall, floor = (
        data.returns(3000, 50, seed),
        data.returns(300, 10, seed),
        data.returns(3000, 10, seed),
        dm.Box(-1),
    )
    by_hand, skfolio = (
        partial(peer, "CVXPY + Clarabel", peers.cvxpy_portfolio),
        partial(peer, "skfolio", peers.skfolio_portfolio),
    )
    yield Job("Portfolio, 50 assets x 3,000, no support", 10, ours(large, 0.01), by_hand(large, 10, 0.8, 0.01))
    yield Job(
        "Portfolio, 50 x 3,000, returns >= -1, not binding",
        300,
        ours(large, 0.01, floor),
        skfolio(large, 10, 0.8, 0.01),
    )
    rivals = by_hand(small, 10, 0.8, 3, -1), skfolio(small, 10, 0.8, 3)
    yield Job(
        "Portfolio, 10 x 300, radius 3, support binding",
        2,
        ours(small, 3, floor),
        lambda: min((each() for each in rivals), key=lambda run: run[1]),
    )
    block = partial(certified, mean_cvar_model, ball=dm.WassersteinBall(0.01, 1, 1))
    yield Job(
        "Pyomo portfolio with the block, 10 x 300",
        100,
        partial(block, small),
        peer("RSOME", peers.rsome_portfolio, small, 10, 0.8, 0.01),
    )
    yield Job("Pyomo portfolio with the block, 10 x 3,000", 1, partial(block, tall), by_hand(tall, 10, 0.8, 0.01))


def other_jobs(seed):
    x, y = data.classification(2000, 20, seed)
    for loss, target in [("logistic", 30), ("hinge", 5)]:
        for name, divergence in [("kl", dm.KL()), ("chi2", dm.ChiSquared())]:
            ours = partial(
                certified,
                dm.Classification,
                x,
                y,
                loss_function=loss,
                ambiguity=dm.DivergenceBall(0.05, divergence),
            )
            rival = peer("CVXPY + Clarabel", peers.cvxpy_classifier, x, y, loss, name, 0.05)
            yield Job(f"{'KL' if name == 'kl' else 'χ²'} {loss}, 2,000 x 20", target, ours, rival)
    demand, holding, shortage = data.newsvendor(100, 20, seed)
    options = {"holding": holding, "shortage": shortage, "capacity": 1200, "support": dm.Box(0, 100)}
    ours = partial(certified, dm.Newsvendor, demand, ambiguity=dm.WassersteinBall(150, 1, 1), **options)
    yield Job(
        "Newsvendor, 20 items x 100, box",
        2,
        ours,
        peer("CVXPY + Clarabel", peers.cvxpy_newsvendor, demand, holding, shortage, 150, 1200, 100),
    )


def squared_jobs(seed):
    x, y, *_ = data.regression(20_000, 30, "plain", seed)
    radius = 20_000**-0.5
    for norm, dual in [(2, 2), (np.inf, 1)]:
        ours = partial(certified, dm.LeastSquares, x, y, ambiguity=dm.WassersteinBall(radius, 2, norm))
        rival = peer("CVXPY + Clarabel", peers.cvxpy_least_squares, x, y, radius, dual)
        yield Job(f"Least squares, order 2, norm {norm:g}, 20,000 x 30", 100, ours, rival)


def digits_jobs(seed):
    pixels, labels = load_digits(return_X_y=True)
    for scaling, x in [("standardised", scale(pixels)), ("in [0, 1]", pixels / 16)]:
        rival = peer("`LogisticRegressionCV`", peers.logistic_regression_cv, x, labels)
        for loss in ("logistic", "hinge"):
            ours = partial(
                certified, dm.Classification, x, labels, loss_function=loss, ambiguity=dm.WassersteinBall(0.01)
            )
            yield Job(f"Digits {scaling}, {loss}, order 1", 1 / 3, ours, rival)


def fixed_loss_jobs(seed):
    rng, cost = np.random.default_rng(seed), dm.SoftBallCost(0.1, dm.PowerPenalty())
    samples, loss = (
        rng.normal(size=(1_000_000, 10)),
        dm.MaxAffine(rng.normal(size=(4, 10)), rng.normal(size=4)),
    )
    balls = {f"order {order:g}": dm.WassersteinBall(0.3, order) for order in (1, 2, np.inf)}
    divergences = [
        dm.KL(),
        dm.AlphaDivergence(1.5),
        dm.ChiSquared(),
        dm.TotalVariation(),
        dm.Hellinger(),
        dm.Burg(),
    ]
    balls |= {type(each).__name__: dm.DivergenceBall(0.1, each) for each in divergences}
    balls |= {
        "soft ball": dm.TransportBall(0.1, cost),
        "regularized KL": dm.RegularizedBall(0.1, dm.KL(), cost),
    }
    evaluation = peer(
        "one NumPy evaluation", lambda: (samples @ loss.slopes.T + loss.intercepts).max(axis=1).shape and None
    )
    for name, ball in balls.items():
        yield Job(
            f"Fixed loss, 1e6 x 10, 4 pieces, {name}",
            1 / 20,
            partial(certified, dm.FixedLoss, loss, samples, ambiguity=ball),
            evaluation,
        )


def file_jobs(seed):
    def run(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        path, (x, y, *_) = Path(folder, "large.dat"), data.regression(20_000, 29, seed=seed)
        dm.save(dm.QuantileRegression(x.round(5), y.round(5), quantile=0.5, ambiguity=dm.WassersteinBall(1)), path)
        portal = peer(
            "Pyomo `DataPortal`",
            lambda: sum(pyo.DataPortal(model=dm.data_model(), filename=str(path))["x"].values()),
        )
        yield Job("Reading a `.dat` file of 600,000 cells", 10, lambda: dm.load(path).x.sum(), portal)
    solve = partial(run, "-m", "dromodels", "solve", str(resources.files("dromodels.instances") / "engel.dat"))
    yield Job(
        "`dromodels solve` on Engel, whole process",
        1 / 1.5,
        solve,
        peer("importing Pyomo and pandas", run, "-c", "import pyomo.environ, pandas"),
    )


def jobs(variants, seed):
    for variant in data.VARIANTS[1:] if variants else data.VARIANTS[:1]:
        yield from regression_jobs(variant, seed)
    for group in (
        ()
        if variants
        else (sparse_jobs, portfolio_jobs, other_jobs, squared_jobs, digits_jobs, fixed_loss_jobs, file_jobs)
    ):
        yield from group(seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--variants", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cpu", action="store_true")
    options = parser.parse_args()
    if options.cpu:
        use_cpu_time()
    warnings.simplefilter("ignore")
    return report(jobs(options.variants, options.seed), options.words)


if __name__ == "__main__":
    raise SystemExit(main())
