"""`summary()` at radius 0: its errors beside quantreg's bootstrap on Engel, and how often its intervals cover."""

import subprocess

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import norm

import dromodels as dm
from benchmarks.forecasts.tables import REGRESSIONS
from benchmarks.forecasts.trials import print_header, print_row

PROGRAM = """
data(engel, package="quantreg")
set.seed(0)
fit <- quantreg::rq(foodexp ~ income, {quantile}, engel)
cat(rev(summary(fit, se="boot", R=20000)$coefficients[, "Std. Error"]))
"""
N_ROWS = 200
SLOPES = np.array([1, -2, 0])
SAMPLES_A_SEED = 10


def covers(quantile, seed):
    """Whether each interval holds the truth. The noise grows with the first feature, and so does the true slope."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2, (N_ROWS, len(SLOPES)))
    y = x @ SLOPES + (1 + x[:, 0]) * rng.normal(size=N_ROWS)
    truth = np.append(SLOPES, 0) + norm.ppf(quantile) * np.array([1, 0, 0, 1])
    summary = dm.RobustQuantileRegressor(quantile, 0, random_state=seed).fit(x, y).summary()
    return (summary["lower"] <= truth) & (truth <= summary["upper"])


def report(plan):
    x, y = REGRESSIONS["engel"]()
    print_header("Quantile", "Slope's error over quantreg's", "Intercept's")
    for quantile in (0.05, 0.25, 0.5, 0.75, 0.95):
        printed = subprocess.check_output(["Rscript", "-e", PROGRAM.format(quantile=quantile)], text=True)
        errors = dm.RobustQuantileRegressor(quantile, 0, n_jobs=plan.n_jobs).fit(x, y).summary()["std_error"]
        print_row(str(quantile), *(f"{ratio:.3f}" for ratio in errors / np.array(printed.split(), float)))
    print_header("Quantile", "95% intervals that cover", "For each coefficient")
    for quantile in (0.5, 0.9):
        jobs = (delayed(covers)(quantile, seed) for seed in range(SAMPLES_A_SEED * plan.n_seeds))
        shares = np.mean(Parallel(plan.n_jobs)(jobs), axis=0)
        print_row(str(quantile), f"{shares.mean():.3f}", ", ".join(f"{share:.3f}" for share in shares))
