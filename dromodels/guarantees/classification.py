"""The constants of the concentration inequalities, derived from a classification problem."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.ambiguity.costs import SoftBallCost
from dromodels.ambiguity.supports import Box
from dromodels.convex.norms import Norm, lengths
from dromodels.convex.penalties import HardPenalty
from dromodels.guarantees.bound import Bound
from dromodels.guarantees.transport import regularized_bound, transport_bound
from dromodels.inputs import InputError, as_number


def _require(holds: object, assumption: str, remedy: str) -> None:
    if not holds:
        raise InputError(f"The theorems assume {assumption}. {remedy}")


def classification_bound(
    problem: Any,
    confidence: float = 0.95,
    *,
    statement: str = "two_sided",
    class_probabilities: Any = None,
    intercept_bound: float | None = None,
) -> Bound:
    """The bound for a `Classification` with a bounded box and a `coef_bound`, with no constants to type.

    It covers classifiers whose score at the centre of the box is at most `intercept_bound` in size. For two
    classes and hinge loss the default excludes no better classifier.
    """
    _require(
        hasattr(problem, "loss_function"),
        "a bounded loss and labels that never move",
        "Give a Classification problem.",
    )
    ball, d, n_classes = problem.ambiguity, len(problem.dims), len(problem.classes)
    divergence, cost = ball.stages()
    _require(
        isinstance(cost, SoftBallCost),
        "a transport cost on distances",
        "A pure divergence or a cost matrix is not covered.",
    )
    _require(ball.radius > 0, "a positive radius", "Raise it.")
    _require(np.ptp(problem.ambiguity_set.weights) == 0, "independent, unweighted samples", "Remove the weights.")
    _require(problem.coef_bound, "bounded coefficients", "Set coef_bound.")
    box = problem.support.fitted(d, d) if isinstance(problem.support, Box) else None
    _require(
        box and np.isfinite([box.lower, box.upper]).all(),
        "a bounded domain",
        "Give a Box with every lower and upper bound.",
    )
    assert box is not None
    units = np.ones(d) if cost.units is None else np.array(cost.units)
    _require(units.all(), "that every feature can move", "Give no feature the unit 0.")

    norm, widths = Norm(cost.norm, units), box.upper - box.lower
    # With more classes, a margin is a difference of two rows of coef.
    coef_size = problem.coef_bound * (1 if n_classes == 2 else math.sqrt(2))
    corner = widths / 2 if problem.fit_intercept else np.maximum(-box.lower, box.upper)
    swing = coef_size * float(np.linalg.norm(corner))
    if intercept_bound is None:
        intercept_bound = swing + (1 if problem.loss_function == "hinge" else 3)
    margin = swing + problem.fit_intercept * as_number("intercept_bound", intercept_bound, 0)
    # By Hölder's inequality, the largest ‖β‖_* on the Euclidean unit ball.
    stretch = lengths(units, 1 / (0.5 - 1 / cost.norm) if cost.norm > 2 else math.inf)
    is_hard, length = isinstance(cost.penalty, HardPenalty), ball.radius if hasattr(ball, "order") else 1.0
    constants = {
        "penalty": cost.penalty,
        "max_cost": 0.0
        if is_hard
        else float(cost.penalty.value(np.maximum(norm.value(widths) - cost.delta * length, 0))),
        "loss_bound": 1 + margin
        if problem.loss_function == "hinge"
        else np.logaddexp(0, margin + math.log(n_classes - 1)),
        "lipschitz_x": coef_size * float(stretch),
        "lipschitz_theta": margin,
        "n_parameters": (n_classes - 1) * (d + problem.fit_intercept),
        "statement": statement,
    }
    notes = [
        f"the classifier's score at the centre of the box is at most {intercept_bound:.4g} in size"
    ] * problem.fit_intercept
    if divergence is None:
        bound: Bound = transport_bound(len(problem.codes), confidence, **constants)
    else:
        if class_probabilities is None:
            class_probabilities = np.bincount(problem.codes, minlength=n_classes) / len(problem.codes)
            notes.append("the population's class probabilities are the shares in the samples")
        bound = regularized_bound(len(problem.codes), confidence, divergence, class_probabilities, **constants)
    return replace(bound, assumptions=(*bound.assumptions, *notes))
