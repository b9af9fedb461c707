"""Random samples, weights, supports and balls for a block."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from benchmarks.reliability.balls import random_ball
from benchmarks.reliability.user_models.description import Uncertainty

# Samples and supports are multiples of this power of two, so that adding a large offset rounds nothing.
GRID = 1 / 64


def on_grid(numbers: np.ndarray) -> np.ndarray:
    return np.round(numbers / GRID) * GRID


def sample_count(rng: Generator) -> int:
    return int(rng.choice([1, 3, 5, 8, 12], p=[0.04, 0.24, 0.36, 0.26, 0.1]))


def positive_samples(rng: Generator, name: str, labels: Sequence[str]) -> Uncertainty:
    """Prices, demands and the like, of about 3 to 10."""
    means = rng.uniform(4, 8, len(labels))
    return around(rng, name, labels, means * rng.lognormal(0, 0.25, (sample_count(rng), len(labels))))


def around(rng: Generator, name: str, labels: Sequence[str], samples: np.ndarray) -> Uncertainty:
    samples = on_grid(samples)
    n_samples, n_columns = samples.shape
    ball = random_ball(rng, n_samples, n_columns, scale=1.0, finite=False)
    return _with_support(rng, Uncertainty(name, labels, samples, ball, _weights(rng, n_samples)))


def scenarios(rng: Generator, count: int) -> Uncertainty:
    ball = random_ball(rng, count, 0, scale=1.0, finite=True)
    return Uncertainty("scenario", [], np.zeros((count, 0)), ball, _weights(rng, count))


def _weights(rng: Generator, count: int) -> np.ndarray | None:
    """How often each sample was seen, which may be never."""
    if rng.random() < 0.6:
        return None
    weights = rng.integers(0, 8, count).astype(float)
    weights[0] += 1
    return weights


def _with_support(rng: Generator, uncertainty: Uncertainty) -> Uncertainty:
    samples = uncertainty.samples
    kind = rng.choice(["none", "box", "lower", "polyhedron"], p=[0.55, 0.2, 0.15, 0.1])
    margin = rng.choice([0, 0.25, 2])
    if kind == "none":
        return uncertainty
    if kind == "polyhedron":
        matrix = rng.choice([-2.0, -1.0, 1.0, 2.0], (2, samples.shape[1]))
        return replace(uncertainty, polyhedron=(matrix, (samples @ matrix.T).max(axis=0) + margin))
    upper = samples.max(axis=0) + margin if kind == "box" else None
    return replace(uncertainty, box=(samples.min(axis=0) - margin, upper))
