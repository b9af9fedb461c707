"""Brute force for a small model. Of the package it uses only the fields of balls, and the values of f and ψ."""

import itertools
import math
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog, minimize_scalar

import dromodels as dm
from benchmarks.reliability.chance.drawing import HIGHEST


class Ball(NamedTuple):
    """A move of length t costs `penalty`((t − delta)₊), or is forbidden beyond delta if there is none."""

    budget: float
    divergence: Any
    matrix: Any = None
    units: Any = None
    norm: float = 2
    delta: float = 0.0
    penalty: Any = None

    @classmethod
    def of(cls, small):
        ball = small.ball
        divergence = getattr(ball, "divergence", None) if ball.radius else None
        cost = getattr(ball, "cost", ball)
        if isinstance(cost, dm.MatrixCost | dm.DivergenceBall):
            return cls(ball.radius, divergence, getattr(cost, "matrix", None))
        units = np.ones(small.samples.shape[1]) if cost.units is None else np.array(cost.units, float)
        if not isinstance(ball, dm.WassersteinBall):
            is_hard = isinstance(cost.penalty, dm.HardPenalty) or not ball.radius
            return cls(ball.radius, divergence, None, units, cost.norm, cost.delta, None if is_hard else cost.penalty)
        if ball.order == math.inf or not ball.radius:
            return cls(0.0, None, None, units, ball.norm, ball.radius)
        return cls(1.0, None, None, units, ball.norm, 0.0, dm.PowerPenalty(ball.radius**-ball.order, ball.order))

    @property
    def dual_norm(self):
        return math.inf if self.norm == 1 else 1 / (1 - 1 / self.norm)


def worst_probability(small, x, limit, *, with_support=True):
    """Of loss ≤ limit."""
    ball = Ball.of(small)
    weights = small.weights / small.weights.sum()
    costs = _costs_of_failing(small, ball, x, limit, with_support)[weights > 0]
    return 1 - _most_failing(ball, weights[weights > 0], costs)


def _costs_of_failing(small, ball, x, limit, with_support):
    coefficients = small.pieces @ np.append(x, 1)
    slopes = coefficients[:, :-1]
    values = slopes @ small.samples.T + coefficients[:, -1:] - limit
    fails = values.max(axis=0) > 0
    if ball.units is None:
        return np.where(fails, 0, np.inf) if ball.matrix is None else np.where(fails, ball.matrix, np.inf).min(axis=1)
    distances = np.where(fails, 0, np.inf)
    for slope, by_sample in zip(slopes, values, strict=True):
        gain = np.linalg.norm(slope * ball.units, ball.dual_norm)
        for i in np.flatnonzero(~fails) if gain else ():
            distance = -by_sample[i] / gain
            if with_support and small.support is not None and (ball.penalty is not None or distance < ball.delta):
                distance = _distance_in_support(small, ball, small.samples[i], slope, -by_sample[i])
            distances[i] = min(distances[i], distance)
    beyond = np.maximum(distances - ball.delta, 0)
    if ball.penalty is None:
        return np.where(beyond > 0, np.inf, 0.0)
    return np.where(beyond < np.inf, ball.penalty.value(np.minimum(beyond, 1e30)), np.inf)


def _distance_in_support(small, ball, sample, slope, rise):
    support = small.support
    if isinstance(support, dm.Box):
        identity = np.eye(len(sample))
        sides = [
            np.broadcast_to(1e4 if side is None else side, len(sample)) for side in (support.upper, -support.lower)
        ]
        normals, limits = np.vstack([identity, -identity]), np.concatenate(sides)
    else:
        normals, limits = support.matrix, support.bound
    slacks = np.maximum(limits - normals @ sample, 0)
    highest = linprog(-slope * ball.units, normals * ball.units, slacks, bounds=(-1e4, 1e4))
    if -highest.fun <= rise:
        return math.inf
    step = cp.Variable(len(sample))
    conditions = [(normals * ball.units) @ step <= slacks, (slope * ball.units) @ step >= rise]
    return cp.Problem(cp.Minimize(cp.norm(step, ball.norm)), conditions).solve(cp.CLARABEL)


def _most_failing(ball, weights, costs):
    """The least, over the price λ, of the dual of the worst-case mean of the indicator."""
    if costs.min() == np.inf:
        return 0.0
    if not ball.budget:
        return weights @ (costs == 0)

    def dual(price):
        levels = np.maximum(1 - price * costs, 0)
        if ball.divergence is None:
            return price * ball.budget + weights @ levels
        return price * (ball.budget + ball.divergence.cumulant(levels / price, weights))

    if ball.divergence is None:
        kinks = 1 / costs[(costs > 0) & (costs < np.inf)]
        return min(weights @ (costs < np.inf), *map(dual, kinks), 1.0)
    return minimize_scalar(lambda log: dual(math.exp(log)), bounds=(-25, 15), options={"xatol": 1e-11}).fun


def has_exact_form(small):
    ball = Ball.of(small)
    if ball.matrix is not None:
        return ball.divergence is None
    if ball.penalty is None:
        return True
    return ball.divergence is None and ball.penalty.linear_rate is not None and small.shape != "joint products"


def optimum(small):
    """Of a continuous model without the support, by trying each set of samples that may fail."""
    ball = Ball.of(small)
    is_paid = ball.penalty is not None
    values = [math.inf]
    for pattern in itertools.product([False, True], repeat=len(small.samples)):
        fails = np.array(pattern)
        if _may_fail(small, ball, fails) and (is_paid or _is_maximal(small, ball, fails)):
            values.append(_least_cost(small, ball, fails))
    return min(values)


def _may_fail(small, ball, fails):
    weights = small.weights / small.weights.sum()
    risk = 1 - small.probability + 1e-9
    if weights @ fails > risk:
        return False
    if ball.matrix is not None:
        return (
            _most_failing(ball, weights[weights > 0], np.where(fails, ball.matrix, np.inf).min(axis=1)[weights > 0])
            <= risk
        )
    return _most_failing(ball, weights[weights > 0], np.where(fails, 0, np.inf)[weights > 0]) <= risk


def _is_maximal(small, ball, fails):
    return not any(_may_fail(small, ball, fails | (np.arange(len(fails)) == i)) for i in np.flatnonzero(~fails))


def _least_cost(small, ball, fails):
    x = cp.Variable(2, bounds=[0, HIGHEST])
    weights = small.weights / small.weights.sum()
    units = np.zeros(small.samples.shape[1]) if ball.units is None else ball.units
    kept = ~fails if ball.matrix is not None else ~fails & (weights > 0)
    margin = cp.Variable(nonneg=True)
    shortfalls = cp.Variable(kept.sum(), nonneg=True)
    conditions = [cp.sum(x) <= small.total]
    scale = 0
    for piece in small.pieces:
        coefficients = piece[:, :-1] @ x + piece[:, -1]
        gain = np.linalg.norm(piece[:-1, -1] * units, ball.dual_norm)
        if "product" in small.shape and units.any():
            gain = cp.norm(cp.multiply(units, coefficients[:-1]), ball.dual_norm)
        values = small.samples[kept] @ coefficients[:-1] + coefficients[-1] + ball.delta * gain
        conditions.append(values <= 0)
        if ball.penalty is not None and (isinstance(gain, cp.Expression) or gain > 0):
            # Limits count in distances, and products in distances times their one gain.
            scale = gain if isinstance(gain, cp.Expression) else 1
            conditions.append(values + (1 if isinstance(gain, cp.Expression) else gain) * (margin - shortfalls) <= 0)
    if ball.penalty is not None:
        spare = max(1 - small.probability - weights @ fails, 0)
        conditions.append(spare * margin - weights[kept] @ shortfalls >= ball.budget / ball.penalty.linear_rate * scale)
    program = cp.Problem(cp.Minimize(small.cost @ x), conditions)
    # Clarabel can fail to refute a linear program that is only just infeasible.
    return program.solve(cp.HIGHS if program.is_qp() else cp.CLARABEL)
