"""A small model with one chance constraint: as arrays, and as a user would write it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

import dromodels as dm
from benchmarks.reliability.balls import random_ball, random_divergence

HIGHEST = 6.0
SHAPES = ["one limit", "joint limits", "one product", "two-sided product", "joint products"]


@dataclass(frozen=True)
class SmallModel:
    """Minimise cost·x over 0 ≤ x ≤ HIGHEST with Σx ≤ total. Piece k of the loss is (z, 1) @ pieces[k] @ (x, 1)."""

    shape: str
    cost: np.ndarray
    total: float
    is_integer: bool
    pieces: np.ndarray
    samples: np.ndarray
    weights: np.ndarray
    ball: Any
    support: Any
    probability: float

    def __str__(self):
        traits = [self.shape, "integer" if self.is_integer else "", type(self.support).__name__ if self.support else ""]
        return f"{' '.join(traits)} {self.probability} {self.ball!r:.200}"


def drawn(seed, **changes):
    """`changes` replace what was drawn."""
    rng = np.random.default_rng([seed, 15])
    n_samples = rng.integers(6, 11)
    n_columns = rng.integers(1, 4)
    samples = rng.uniform(0.2, 2.5, (n_samples, n_columns)).round(rng.choice([1, 3]))
    shape = changes.get("shape", rng.choice(SHAPES))
    weights = [np.ones(n_samples), rng.integers(0, 4, n_samples) + np.eye(n_samples)[0], rng.uniform(0.2, 1, n_samples)]
    fields = {
        "shape": shape,
        "cost": rng.uniform(0.5, 2, 2) * [1, rng.choice([1, 1, -0.2])],
        "total": rng.uniform(5, 12),
        "is_integer": rng.random() < 0.25,
        "pieces": _pieces(rng, shape, n_columns),
        "samples": samples,
        "weights": weights[rng.choice(3, p=[0.5, 0.25, 0.25])],
        "ball": _ball(rng, n_samples, n_columns),
        "support": _support(rng, samples),
        "probability": float(rng.choice([0.6, 0.7, 0.75, 0.8])),
    }
    return SmallModel(**(fields | changes))


def _pieces(rng, shape, n_columns):
    pieces = np.zeros((rng.integers(2, 4) if "joint" in shape else 1, n_columns + 1, 3))
    for piece in pieces:
        if "limit" in shape:
            piece[:-1, -1] = rng.uniform(-0.3, 1.5, n_columns) * (rng.random(n_columns) < 0.8)
            piece[-1] = [*-rng.uniform(0.1, 1, 2), rng.uniform(-1, 1)]
        else:
            piece[:-1, :-1] = -rng.uniform(-0.1, 1, (n_columns, 2)) / n_columns
            piece[-1] = [*rng.uniform(-0.1, 0.1, 2), rng.uniform(0.5, 2.5)]
    if shape == "two-sided product":
        pieces = np.concatenate([pieces, -pieces])
        pieces[1, -1, -1] -= rng.uniform(1, 5)
    return pieces


def _ball(rng, n_samples, n_columns):
    """Half of them have exact forms for certain."""
    if rng.random() < 0.5:
        ball = random_ball(rng, n_samples, n_columns, 1.0, finite=False)
        return ball.with_radius(ball.radius / 8)
    radius = 10 ** rng.uniform(-2.5, -0.8)
    norm = rng.choice([1, 2, np.inf])
    balls = [dm.WassersteinBall(radius, 1, norm)] * 2 + [dm.WassersteinBall(3 * radius, np.inf, norm)]
    return [*balls, dm.DivergenceBall(radius, random_divergence(rng))][rng.integers(4)]


def _support(rng, samples):
    slack = rng.choice([0, 0.05, 0.3, 5])
    normals = rng.normal(size=(3, samples.shape[1]))
    box = dm.Box(samples.min(axis=0) - slack, samples.max(axis=0) + slack)
    polyhedron = dm.Polyhedron(normals, (samples @ normals.T).max(axis=0) + slack)
    return [None, dm.Box(lower=0), box, polyhedron][rng.choice(4, p=[0.6, 0.1, 0.2, 0.1])]


def pyomo_model(small, method="auto", *, unit=1.0, maximises=False, as_scenarios=False):
    """The variables count in this `unit`. Only one piece under a ball that keeps its points can be `as_scenarios`."""
    m = pyo.ConcreteModel()
    domain = pyo.NonNegativeIntegers if small.is_integer else pyo.NonNegativeReals
    m.x = pyo.Var(range(2), domain=domain, bounds=(0, HIGHEST / unit))
    m.z = pyo.Param(range(small.samples.shape[1]), initialize=0, mutable=True)
    x = [unit * m.x[0], unit * m.x[1], 1]
    m.total = pyo.Constraint(expr=x[0] + x[1] <= small.total)
    cost = small.cost[0] * x[0] + small.cost[1] * x[1]
    m.cost = pyo.Objective(expr=-cost if maximises else cost, sense=pyo.maximize if maximises else pyo.minimize)

    def value(piece, outcome):
        return sum(factor * _dot(row, x) for factor, row in zip([*outcome, 1], piece.tolist(), strict=True) if any(row))

    if as_scenarios:
        data = {"loss": dm.ScenarioLoss([value(small.pieces[0], sample) for sample in small.samples.tolist()])}
    else:
        loss = dm.Maximum(*(value(piece, m.z.values()) for piece in small.pieces))
        data = {"loss": loss, "uncertain_params": m.z, "samples": small.samples, "support": small.support}
    m.safe = dm.ChanceConstraint(
        weights=small.weights, ambiguity=small.ball, probability=small.probability, method=method, **data
    )
    return m


def _dot(row, x):
    return sum(coefficient * each for coefficient, each in zip(row, x, strict=True) if coefficient)
