"""A problem in words."""

from typing import Any

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.ambiguity.costs import SoftBallCost
from dromodels.ambiguity.supports import Box


def described(problem: Any) -> str:
    """The goal, the samples and the ball, in a few sentences."""
    ambiguity_set, ball = problem.ambiguity_set, problem.ambiguity
    (n_rows, n_columns), (divergence, cost) = ambiguity_set.samples.shape, ball.stages()
    weighting = "equally weighted" if np.ptp(ambiguity_set.weights) == 0 else "weighted"
    samples = f"{len(ambiguity_set.weights):,} {weighting} samples" + (f" of {n_columns} numbers" if n_columns else "")
    if isinstance(ball, WassersteinBall):
        powers = [f"move them a Wasserstein distance of {ball.radius:g} (order {ball.order:g}, norm {ball.norm:g})"]
    else:
        powers = [f"reweight them at the cost {divergence}"] if divergence else []
        if isinstance(cost, SoftBallCost):
            powers.append(
                f"move them, freely up to {cost.delta:g} (norm {cost.norm:g}) and then at the cost {cost.penalty}"
            )
        elif cost is not None:
            powers.append(f"move them among {n_rows:,} points at the listed costs")
        powers[-1] += f", on a budget of {ball.radius:g}"
    sentences = [problem.goal, f"There are {samples}. The adversary may {' and '.join(powers)}."]
    if getattr(cost, "units", None):
        sentences.append("Moves are measured in the given units.")
    if problem.support is not None:
        sentences.append(f"No sample may leave a {'box' if isinstance(problem.support, Box) else 'polyhedron'}.")
    return " ".join(sentences)
