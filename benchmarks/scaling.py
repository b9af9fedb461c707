"""How time and memory grow on each structured path, and the times of the jobs that have no peer.

python -m benchmarks.scaling [growth] [others] [sparse]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

import dromodels as dm
from benchmarks import data
from benchmarks.models import facilities
from benchmarks.timing import certified, timed
from dromodels.cli import main as command

SOFT = dm.SoftBallCost(0.02, dm.PowerPenalty(10))
KL, REGULARIZED = dm.DivergenceBall(0.05, dm.KL()), dm.RegularizedBall(0.05, dm.KL(), SOFT)
SPARSE_FITS = {
    "Quantile regression, radius 0": dm.RobustQuantileRegressor(0.9, 0).fit,
    "Quantile regression, radius 0.001": dm.RobustQuantileRegressor(0.9, 1e-3).fit,
    "The same under norm inf": dm.RobustQuantileRegressor(0.9, 1e-3, norm=np.inf).fit,
    "Least squares, radius 0.001": dm.RobustLinearRegressor(1e-3).fit,
    "Hinge loss, radius 0.001": lambda x, y: dm.RobustClassifier("hinge", radius=1e-3).fit(x, y > 0),
    "The default regressor, with its cross-validation": dm.RobustQuantileRegressor(0.9).fit,
}


def regression(n, d=30, ball=None, **options):
    ball = ball or dm.WassersteinBall(n**-0.5, 2)
    return partial(dm.QuantileRegression, *data.regression(n, d)[:2], quantile=0.9, ambiguity=ball, **options)


def classifier(n, loss, ball, classes=2, **options):
    x, y = data.classification(n, 20)
    y = y if classes == 2 else np.digitize(x[:, 0] + y, np.linspace(-1, 1, classes - 1))
    return partial(dm.Classification, np.clip(x, -2, 2), y, loss_function=loss, ambiguity=ball, **options)


def portfolio(n, ball=None, **options):
    ball = ball or dm.WassersteinBall(0.01, 1, 1)
    return partial(dm.Portfolio, data.returns(n, 20), risk_aversion=10, cvar_level=0.8, ambiguity=ball, **options)


def newsvendor(n, items=10):
    demand, holding, shortage = data.newsvendor(n, items)
    options = {"capacity": 60 * items, "ambiguity": dm.WassersteinBall(3 * items, 2, 2), "support": dm.Box(0, 100)}
    return partial(dm.Newsvendor, demand, holding=holding, shortage=shortage, **options)


def fixed_loss(n, ball=REGULARIZED, **options):
    rng = np.random.default_rng(0)
    loss = dm.MaxAffine(rng.normal(size=(4, 10)), rng.normal(size=4))
    return partial(dm.FixedLoss, loss, rng.uniform(-1, 1, (n, 10)), ambiguity=ball, **options)


def growth():
    paths = {
        "Quantile regression, 30 features": (regression, 100_000),
        "Portfolio, 20 assets": (portfolio, 100_000),
        "KL logistic, 20 features": (partial(classifier, loss="logistic", ball=KL), 50_000),
        "Regularized hinge, 20 features": (partial(classifier, loss="hinge", ball=REGULARIZED), 50_000),
        "Newsvendor, 10 items": (newsvendor, 10_000),
        "Fixed loss, 10 columns": (fixed_loss, 200_000),
    }
    print(
        "| Path | Rows | Seconds | Time, 10x rows | Memory, 10x rows | Peak memory / data |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, (make, n) in paths.items():
        seconds, peaks = [], []
        for build in (make(n), make(10 * n)):
            seconds.append(timed(partial(certified, build))[0])
            tracemalloc.start()
            certified(build)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        size = sum(each.nbytes for each in build.args if isinstance(each, np.ndarray))
        ratios = f"{seconds[1] / seconds[0]:.1f} | {peaks[1] / peaks[0]:.1f} | {peaks[1] / size:.1f}"
        print(f"| {name} | {10 * n:,} | {seconds[1]:.2f} | {ratios} |", flush=True)


def others():
    def verified(build):
        assert dm.verify(build()).verified

    def fit(path):
        with redirect_stdout(StringIO()):
            assert command(["fit", path, "--target", "y", "--radius", "0.01"]) == 0

    x, y = data.regression(20_000, 30)[:2]
    folder, box, first = tempfile.TemporaryDirectory(), dm.Box(-2, 2), dm.WassersteinBall(0.01)
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(path := str(Path(folder.name, "table.csv")), index=False)
    solves = {
        "Quantile regression, 100 x 1,000": regression(100, 1000),
        "Quantile regression, 5,000 x 500": regression(5000, 500),
        "Regularized KL logistic, 5,000 x 20": classifier(5000, "logistic", REGULARIZED),
        "Regularized KL hinge, 5,000 x 20": classifier(5000, "hinge", REGULARIZED),
        "KL logistic, 4 classes, 2,000 x 20": classifier(2000, "logistic", KL, 4),
        "Order 1 logistic, 4 classes, 2,000 x 20": classifier(2000, "logistic", first, 4),
        "Order 1 hinge, 4 classes, 2,000 x 20": classifier(2000, "hinge", first, 4),
        "Hinge, order 2, box binding, 500 x 20": classifier(500, "hinge", dm.WassersteinBall(0.2, 2), support=box),
        "Fixed loss, order 2, box binding, 100,000 x 10": fixed_loss(
            100_000, dm.WassersteinBall(1, 2), support=dm.Box(-1, 1)
        ),
        "Newsvendor, order 2, box binding, 50 items x 200": newsvendor(200, 50),
        "10 facilities, 20 towns, 100 samples, KL": partial(facilities, KL),
        "10 facilities, 20 towns, 100 samples, order 2": partial(facilities, dm.WassersteinBall(1, 2)),
    }
    jobs = {name: partial(certified, build) for name, build in solves.items()} | {
        "`verify`, quantile regression, 1,000 x 10": partial(verified, regression(1000, 10)),
        "`verify`, quantile regression, 20,000 x 30": partial(verified, regression(20_000, 30)),
        "`primal_model`, 20,000 x 30": regression(20_000)().primal_model,
        "`dromodels fit` at a given radius, 20,000 x 30": partial(fit, path),
        "The automatic radius, 200 x 30": partial(dm.RobustQuantileRegressor(0.9).fit, x[:200], y[:200]),
        "The automatic radius, 20,000 x 30": partial(dm.RobustQuantileRegressor(0.9).fit, x, y),
    }
    print("| Job | Seconds |\n|---|--:|")
    with folder:
        for name, job in jobs.items():
            print(f"| {name} | {timed(job)[0]:.3f} |", flush=True)


def sparse():
    """Each fit runs once, in a process of its own, whose peak memory includes Python and the libraries."""
    print("| 100,000 rows, 10,000 levels and 20 numbers | Seconds | Peak memory, MB |\n|---|--:|--:|")
    for name in SPARSE_FITS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, kilobytes = pool.submit(_sparse_fit, name).result()
        print(f"| {name} | {seconds:.1f} | {kilobytes / 1024:,.0f} |", flush=True)


def _sparse_fit(name):
    x, y = data.with_factor(100_000, 10_000, 20, seed=1)
    started = time.process_time()
    assert SPARSE_FITS[name](x, y).solution_.status == "optimal"
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    for part in sys.argv[1:] or ["growth", "others", "sparse"]:
        {"growth": growth, "others": others, "sparse": sparse}[part]()
