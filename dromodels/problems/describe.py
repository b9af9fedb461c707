"""A problem in words."""

from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.ambiguity.costs import SoftBallCost
from dromodels.ambiguity.supports import Box


def described(problem: Any) -> str:
    """The goal, the samples and the ball, in a few sentences."""
    ball = problem.ambiguity
    powers = _powers(ball, problem.ambiguity_set.samples.shape[0])
    sentences = [problem.goal, f"There are {_samples(problem.ambiguity_set)}.", f"The adversary may {powers}."]
    if ball.given_units:
        sentences.append("Moves are measured in the given units.")
    if problem.support is not None:
        sentences.append(f"No sample may leave a {'box' if isinstance(problem.support, Box) else 'polyhedron'}.")
    return " ".join(sentences)


def _samples(ambiguity_set: AmbiguitySet) -> str:
    weighting = "equally weighted" if np.ptp(ambiguity_set.weights) == 0 else "weighted"
    samples = f"{len(ambiguity_set.weights):,} {weighting} samples"
    n_columns = ambiguity_set.samples.shape[1]
    return f"{samples} of {n_columns} numbers" if n_columns > 1 else samples


def _powers(ball: Ball, n_points: int) -> str:
    """What the adversary may do to the samples."""
    if isinstance(ball, WassersteinBall):
        return f"move them a Wasserstein distance of {ball.radius:g} (order {ball.order:g}, norm {ball.norm:g})"
    divergence, cost = ball.stages()
    powers = []
    if divergence is not None:
        powers.append(f"reweight them at the cost {divergence}")
    if isinstance(cost, SoftBallCost):
        freely = f"freely up to {cost.delta:g} (norm {cost.norm:g})"
        powers.append(f"move them, {freely} and then at the cost {cost.penalty}")
    elif cost is not None:
        powers.append(f"move them among {n_points:,} points at the listed costs")
    return f"{' and '.join(powers)}, on a budget of {ball.radius:g}"
