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

DIVERGENCES = {
    "KL": dm.KL(),
    "alpha": dm.AlphaDivergence(1.5),
    "chi squared": dm.ChiSquared(),
    "total variation": dm.TotalVariation(),
    "Hellinger": dm.Hellinger(),
    "Burg": dm.Burg(),
}
PENALTIES = {
    "quadratic": dm.PowerPenalty(),
    "linear": dm.PowerPenalty(2, 1),
    "cubic": dm.PowerPenalty(0.7, 3, 0.4),
    "exponential": dm.ExponentialPenalty(0.5, 2),
    "hard": dm.HardPenalty(),
}
_REGULARIZED = [
    ("KL", "quadratic", 2),
    ("alpha", "linear", 1),
    ("chi squared", "cubic", np.inf),
    ("total variation", "exponential", 2),
    ("Hellinger", "hard", 1),
    ("Burg", "quadratic", np.inf),
]
BALLS = {
    "order 1, norm 1": dm.WassersteinBall(0.05, 1, 1),
    "order 1": dm.WassersteinBall(0.05, 1, 2),
    "order 2": dm.WassersteinBall(0.1, 2, 2),
    "order 3, norm inf": dm.WassersteinBall(0.1, 3, np.inf),
    "order inf, norm 3": dm.WassersteinBall(0.1, np.inf, 3),
    **{name: dm.DivergenceBall(0.03, divergence) for name, divergence in DIVERGENCES.items()},
    **{name: dm.TransportBall(0.02, dm.SoftBallCost(0.05, penalty)) for name, penalty in PENALTIES.items()},
    **{
        f"{divergence}, {penalty}": dm.RegularizedBall(
            0.02, DIVERGENCES[divergence], dm.SoftBallCost(0.03, PENALTIES[penalty], norm)
        )
        for divergence, penalty, norm in _REGULARIZED
    },
}


def balls(*names):
    """The named balls, or all of them, as cases for `pytest.mark.parametrize`."""
    return [pytest.param(BALLS[name], id=name) for name in names or BALLS]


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
