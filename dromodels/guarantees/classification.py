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
from dromodels.guarantees.regularized import regularized_bound
from dromodels.guarantees.transport import transport_bound
from dromodels.inputs import Array, InputError, as_number

# By default the intercept may give the whole box this margin, at which the loss is 0 or below 0.05.
_AMPLE_MARGIN = {"hinge": 1, "logistic": 3}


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
    _require_assumptions(problem)
    divergence, cost = problem.ambiguity.stages()
    box = _bounded_box(problem)
    norm = _norm_of_moves(cost, len(problem.dims))
    n_samples = len(problem.codes)
    n_classes = len(problem.classes)
    notes = []

    # With more classes, a margin is a difference of two rows of coef.
    coef_size = problem.coef_bound * (1 if n_classes == 2 else math.sqrt(2))
    farthest_corner = (box.upper - box.lower) / 2 if problem.fit_intercept else np.maximum(-box.lower, box.upper)
    largest_margin = coef_size * float(np.linalg.norm(farthest_corner))
    if intercept_bound is None:
        intercept_bound = largest_margin + _AMPLE_MARGIN[problem.loss_function]
    intercept_bound = as_number("intercept_bound", intercept_bound, 0)
    parameters_a_class = len(problem.dims)
    if problem.fit_intercept:
        largest_margin += intercept_bound
        parameters_a_class += 1
        notes.append(f"the classifier's score at the centre of the box is at most {intercept_bound:.4g} in size")

    constants = {
        "penalty": cost.penalty,
        "max_cost": _largest_cost(cost, norm.value(box.upper - box.lower)),
        "loss_bound": _largest_loss(problem.loss_function, largest_margin, n_classes),
        "lipschitz_x": coef_size * _largest_dual_norm(norm),
        "lipschitz_theta": largest_margin,
        "n_parameters": (n_classes - 1) * parameters_a_class,
        "statement": statement,
    }
    if divergence is None:
        bound: Bound = transport_bound(n_samples, confidence, **constants)
    else:
        if class_probabilities is None:
            class_probabilities = np.bincount(problem.codes, minlength=n_classes) / n_samples
            notes.append("the population's class probabilities are the shares in the samples")
        bound = regularized_bound(n_samples, confidence, divergence, class_probabilities, **constants)
    return replace(bound, assumptions=(*bound.assumptions, *notes))


def _unmet(assumption: str, remedy: str) -> InputError:
    return InputError(f"The theorems assume {assumption}. {remedy}")


def _require_assumptions(problem: Any) -> None:
    # The problems lie in a higher layer, so their classes cannot be named here.
    if not hasattr(problem, "loss_function"):
        raise _unmet("a bounded loss and labels that never move", "Give a Classification problem.")
    _, cost = problem.ambiguity.stages()
    if not isinstance(cost, SoftBallCost):
        raise _unmet("a transport cost on distances", "A pure divergence or a cost matrix is not covered.")
    if problem.ambiguity.radius == 0:
        raise _unmet("a positive radius", "Raise it.")
    if np.ptp(problem.ambiguity_set.weights) > 0:
        raise _unmet("independent, unweighted samples", "Remove the weights.")
    if problem.coef_bound is None:
        raise _unmet("bounded coefficients", "Set coef_bound.")


def _bounded_box(problem: Any) -> Box:
    if isinstance(problem.support, Box):
        box = problem.support.fitted(len(problem.dims), len(problem.dims))
        if np.isfinite([box.lower, box.upper]).all():
            return box
    raise _unmet("a bounded domain", "Give a Box with every lower and upper bound.")


def _norm_of_moves(cost: SoftBallCost, n_features: int) -> Norm:
    units = np.ones(n_features) if cost.units is None else np.array(cost.units)
    if not units.all():
        raise _unmet("that every feature can move", "Give no feature the unit 0.")
    return Norm(cost.norm, units)


def _largest_cost(cost: SoftBallCost, diameter: Array) -> float:
    """The largest finite cost of a move within the box."""
    if isinstance(cost.penalty, HardPenalty):
        return 0.0
    return float(cost.penalty.value(np.maximum(diameter - cost.delta, 0)))


def _largest_loss(loss_function: str, largest_margin: float, n_classes: int) -> float:
    if loss_function == "hinge":
        return 1 + largest_margin
    return float(np.logaddexp(0, largest_margin + math.log(n_classes - 1)))


def _largest_dual_norm(norm: Norm) -> float:
    """The largest ‖β‖_* on the Euclidean unit ball, by Hölder's inequality."""
    order = 1 / (0.5 - 1 / norm.order) if norm.order > 2 else math.inf
    return float(lengths(norm.units, order))
