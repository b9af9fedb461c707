"""The default regressor's check loss over the lasso's and the plain fit's, and how much its 90% band covers."""

import numpy as np
from scipy.stats import gmean
from sklearn.metrics import mean_pinball_loss

import dromodels as dm
from benchmarks.forecasts.lasso import cross_validated_lasso, plain
from benchmarks.forecasts.tables import REGRESSIONS
from benchmarks.forecasts.trials import SIZES, print_header, print_row

QUANTILES = (0.05, 0.5, 0.95)
# A value within this share of y's standard deviation of a band's edge lies on it, as counts often do.
ON_EDGE = 1e-6


def default(x, y, quantile, new_x):
    return dm.RobustQuantileRegressor(quantile).fit(x, y).predict(new_x)


def trial(x, y, new_x, new_y):
    """For the default, the lasso and the plain fit: the loss at each quantile, and then the band's coverage."""
    results = []
    for method in (default, cross_validated_lasso, plain):
        bands = [method(x, y, quantile, new_x) for quantile in QUANTILES]
        losses = [mean_pinball_loss(new_y, band, alpha=q) for band, q in zip(bands, QUANTILES, strict=True)]
        slack = ON_EDGE * y.std()
        results.append([*losses, np.mean((bands[0] - slack <= new_y) & (new_y <= bands[-1] + slack))])
    return results


def print_results(name, size, results):
    """`results` has the axes of `trial` after one for the tables."""
    losses = results[:, :, :-1]
    over_lasso = losses[:, 0] / losses[:, 1]
    over_plain = losses[:, 0] / losses[:, 2]
    ratios = [gmean(over_lasso, axis=None), gmean(over_plain, axis=None), over_plain.max()]
    coverages = results[:, :, -1].mean(axis=0)
    print_row(name, size, *(f"{number:.3f}" for number in (*ratios, *coverages)))


def report(plan):
    print_header("Table", "Size", "Over lasso", "Over plain", "Worst over plain", "Covers", "Lasso", "Plain")
    for size in SIZES:
        groups = {}
        for group, names in plan.groups(REGRESSIONS).items():
            for name in names:
                results = plan.mean(trial, size, *REGRESSIONS[name]())
                groups.setdefault(group, []).append(results)
                print_results(name, size, results[None])
        for group, results in groups.items():
            print_results(f"**{len(results)} {group}**", size, np.array(results))
