"""Data and independent oracles that several test modules share."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import dromodels as dm

ROOT = Path(__file__).parents[1]
INSTANCES, DATA, REFERENCE = ROOT / "instances", ROOT / "tests/data", ROOT / "tests/reference"
with (REFERENCE / "values.csv").open() as stream:
    REFERENCE_VALUES = {row["instance"]: float(row["value"]) for row in csv.DictReader(stream)}

DIVERGENCES = [
    dm.KL(),
    dm.AlphaDivergence(1.5),
    dm.ChiSquared(),
    dm.TotalVariation(),
    dm.Hellinger(),
    dm.Burg(),
]
PENALTIES = [
    dm.PowerPenalty(),
    dm.PowerPenalty(2, 1),
    dm.PowerPenalty(0.7, 3, 0.4),
    dm.ExponentialPenalty(0.5, 2),
    dm.HardPenalty(),
]
BALLS = [
    dm.WassersteinBall(0.05, 1, 1),
    dm.WassersteinBall(0.05, 1, 2),
    dm.WassersteinBall(0.1, 2, 2),
    dm.WassersteinBall(0.1, 3, np.inf),
    dm.WassersteinBall(0.1, np.inf, 3),
    *(dm.DivergenceBall(0.03, divergence) for divergence in DIVERGENCES),
    *(dm.TransportBall(0.02, dm.SoftBallCost(0.05, penalty)) for penalty in PENALTIES),
    *(
        dm.RegularizedBall(0.02, divergence, dm.SoftBallCost(0.03, penalty, norm))
        for divergence, penalty, norm in zip(DIVERGENCES, [*PENALTIES, PENALTIES[0]], [2, 1, np.inf] * 2, strict=True)
    ),
]


def close(value, tolerance=1e-6):
    """Equal to within `tolerance` times the larger of 1 and the value."""
    return pytest.approx(value, rel=tolerance, abs=tolerance)


def solved(problem, *args, **kwargs):
    solution = dm.solve(problem, *args, **kwargs)
    assert solution.status == "optimal", solution
    return solution


def worst(*args, **kwargs):
    solution = dm.worst_case(*args, **kwargs)
    assert solution.status == "optimal", solution
    return solution


def table(name, target):
    frame = pd.read_csv(INSTANCES / f"{name}.csv")
    return frame.drop(columns=target), frame[target]


def regression_data(seed, rows=40, columns=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return x, x @ rng.normal(size=columns) + rng.standard_t(3, rows)


def classification_data(seed, rows=40, columns=3, classes=2):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, columns))
    scores = x @ rng.normal(size=(columns, classes)) * 4 / np.sqrt(columns)
    return x, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def random_loss(seed, rows=8, columns=2, pieces=3):
    rng = np.random.default_rng(seed)
    loss = dm.MaxAffine(rng.normal(size=(pieces, columns)), rng.normal(size=pieces))
    return loss, rng.uniform(-1, 1, (rows, columns))


def check_loss(residuals, quantile):
    return np.maximum(quantile * residuals, (quantile - 1) * residuals)


def quantile_regression_by_lp(x, y, quantile, weights=None, lasso=0.0):
    """The least check loss plus lasso · ‖coef‖₁, from the textbook dual LP."""
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    result = linprog(
        -weights * y * len(y),
        A_ub=np.r_[x.T, -x.T] * weights * len(y),
        b_ub=np.full(2 * x.shape[1], lasso * len(y)),
        A_eq=[weights * len(y)],
        b_eq=[0],
        bounds=(quantile - 1, quantile),
    )
    return -result.fun / len(y)


def wasserstein_distance(distribution, samples, order, norm):
    """The cost of the coupling that `origins` describes, which bounds the distance from above."""
    lengths = np.linalg.norm(distribution.points - np.asarray(samples)[distribution.origins], norm, axis=1)
    return lengths.max() if order == np.inf else (distribution.probabilities @ lengths**order) ** (1 / order)
