"""The jobs of `benchmarks.speed` that fit a quantile regression."""

from functools import partial

import numpy as np

import dromodels as dm
from benchmarks import data, peers
from benchmarks.timing import Job, certified, peer
from dromodels.estimators.paths import Sampling, paths


def regression_jobs(variant, seed):
    """The jobs on dense tables of 30 columns."""
    for n_rows, group in [(200, _small_jobs), (2000, _norm_jobs), (20_000, _robust_jobs), (200_000, None)]:
        x, y, quantile, weights = data.regression(n_rows, 30, variant, seed)
        build = partial(dm.QuantileRegression, x, y, quantile=quantile, weights=weights)
        where = f"{n_rows:,} x 30" + ("" if variant == "plain" else f" ({variant})")
        target = {200: 1, 2000: 3, 20_000: 10, 200_000: 8}[n_rows]
        plain = partial(certified, build, ambiguity=dm.WassersteinBall(0))
        yield Job(
            f"Quantile regression, radius 0, {where}", target, plain, partial(peers.quantreg, x, y, quantile, weights)
        )
        if group is not None:
            yield from group(build, where, x, y, quantile, weights)


def _lasso_penalty(radius, quantile):
    return radius * np.sqrt(quantile * (1 - quantile))


def _small_jobs(build, where, x, y, quantile, weights):
    def batch(n_folds, radii):
        samplings = [Sampling(np.where(np.arange(len(y)) % n_folds == fold, 0.0, 1.0)) for fold in range(n_folds)]
        return paths(build(ambiguity=dm.WassersteinBall(0, 2, np.inf)), samplings, radii, n_jobs=1).values.sum()

    if weights is not None:
        return
    for name, n_folds, radii in [
        ("50 folds at radius 0", 50, np.zeros(1)),
        ("5 folds x 10 radii", 5, np.geomspace(1, 1e-3, 10)),
    ]:
        rival = partial(peers.quantreg, x, y, quantile, lassos=_lasso_penalty(radii, quantile), n_folds=n_folds)
        yield Job(f"A batch of {name}, norm inf, {where}", 2, partial(batch, n_folds, radii), rival)


def _norm_jobs(build, where, x, y, quantile, weights):
    def at_norm(build, norm):
        """The values differ from norm to norm, so there is none to compare."""
        certified(build, ambiguity=dm.WassersteinBall(0.02, 2, norm))

    for loss, its_build in [
        ("Quantile regression", build),
        ("Least squares", partial(dm.LeastSquares, x, y, weights=weights)),
    ]:
        for norm in (1.2, 3, 10):
            rival = peer("ours under norm 2", at_norm, its_build, 2)
            yield Job(f"{loss}, other norm {norm:g}, {where}", 1 / 5, partial(at_norm, its_build, norm), rival)


def _robust_jobs(build, where, x, y, quantile, weights):
    radius = len(y) ** -0.5
    penalty = _lasso_penalty(radius, quantile)
    for norm, dual in [(np.inf, 1), (1, "inf"), (2, 2)]:
        rival = peer("CVXPY + Clarabel", peers.cvxpy_quantile, x, y, quantile, weights, penalty, dual)
        if norm == np.inf:
            rival = partial(peers.quantreg, x, y, quantile, weights, [penalty])
        ours = partial(certified, build, ambiguity=dm.WassersteinBall(radius, 2, norm))
        yield Job(f"Robust quantile regression, norm {norm:g}, {where}", 8 if dual == 1 else 100, ours, rival)

    radii = np.geomspace(1e-4, 0.1, 30)

    def along_path():
        frame = dm.sweep(build(ambiguity=dm.WassersteinBall(0, 2)), radii)
        assert (frame["status"] == "optimal").all()
        return frame["value"].sum()

    def cold():
        return sum(certified(build, ambiguity=dm.WassersteinBall(each, 2)) for each in radii)

    yield Job(f"A path of 30 radii, {where}", 3, along_path, peer("30 of our cold fits", cold))


def default_fit(x, y):
    assert dm.RobustQuantileRegressor().fit(x, y).solution_.status == "optimal"


def sparse_jobs(seed):
    x, y = data.sparse_and_wide(300, 600, seed)
    rival = peer("`LassoCV`", peers.lasso_cv, x, y)
    yield Job("The default regressor, sparse, 300 x 600", 1, partial(default_fit, x, y), rival)
