"""Margin problems and multi-class logistic regression, set up for the barrier method."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from dromodels.ambiguity.ambiguity_set import AmbiguitySet, Transport
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.barrier import BarrierMethod, Rows, with_price
from dromodels.solvers.structured.links import Bend, Levels, kinked_levels, logistic_levels
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.penalised import neutral_start, rough_fit, spread_of
from dromodels.solvers.structured.preconditioner import Limits, Preconditioner, weighted_gram


class _MarginRows(Rows):
    """The state is the margins, then g, then λ. Derivatives are in the frame's coordinates, g and λ."""

    def __init__(
        self, frame: Preconditioner, origin: Array, limits: Limits, transport: Transport | None, price: float
    ) -> None:
        self.frame, self.transport = frame, transport
        self.estimates: Array | None = None
        self.start = np.concatenate([frame.margins.at(origin), [limits.gain / frame.length, price]])
        n_variables = len(limits.gain_row)
        self.lift = np.vstack(
            [np.eye(frame.size, n_variables), limits.gain_row / frame.length, np.eye(n_variables)[-1]]
        )
        self.cost = frame.margins.linear_cost() @ frame.basis @ self.lift[: frame.size]

    def change(self, step: Array) -> Array:
        return np.concatenate([-step[: self.frame.size] @ self.frame.design, self.lift[-2:] @ step])

    def levels(self, state: Array, barrier: float) -> Levels:
        slopes, margins, gain, price = self.frame.margins.slopes, state[:-2], state[-2], state[-1]
        if slopes is None:
            return logistic_levels(self.transport, margins, gain, price, barrier)
        return kinked_levels(slopes, self.transport, margins, gain, price, barrier)

    def _gives(self, levels: Levels) -> Array:
        """How fast each row's share changes across its kink, by the estimated shares."""
        if self.estimates is None or levels.sides is None:
            return levels.bends[0].amount
        return 1 / (levels.sides[0] / (1 - self.estimates) + levels.sides[1] / self.estimates)

    def learn(self, levels: Levels, change: Array) -> None:
        if levels.sides is not None:
            cross, old = levels.bends[0].cross[:, 0], levels.shares if self.estimates is None else self.estimates
            new = levels.shares + self._gives(levels) * (cross[0] * change[:-2] + cross[1:] @ change[-2:])
            self.estimates = np.clip(new, 0.05 * old + 1e-15, 1 - 0.05 * (1 - old) - 1e-15)

    def gradient(self, levels: Levels, loads: Array) -> Array:
        return np.append(-(self.frame.design @ (loads * levels.gradients[0])), levels.gradients[1:] @ loads)

    def hessian(self, levels: Levels, state: Array, mass: Array, gives: Array | None) -> Array:
        bends = levels.bends if levels.sides is None else [levels.bends[0]._replace(amount=self._gives(levels))]
        bends = [bend._replace(amount=mass[bend.rows] * bend.amount) for bend in bends]
        # Each term is a multiple of one sample's row, so they share one pass over the data.
        by_margin, along = np.zeros((3, len(mass))), np.array([1, -state[-2] / state[-1]])
        corner = (mass @ levels.stiffness) * np.outer(along, along)
        for rows, amount, cross in bends if gives is None else [*bends, Bend(slice(None), gives, levels.gradients)]:
            weighted = cross * amount
            by_margin[:, rows] += weighted * cross[0]
            corner += weighted[1:] @ np.broadcast_to(cross, weighted.shape)[1:].T
        hessian = np.empty((self.frame.size + 2,) * 2)
        hessian[:-2, :-2], hessian[-2:, -2:] = weighted_gram(self.frame.design, by_margin[0]), corner
        hessian[-2:, :-2] = -by_margin[1:] @ self.frame.design.T
        hessian[:-2, -2:] = hessian[-2:, :-2].T
        return hessian


def _reweighting_price(ambiguity_set: AmbiguitySet, size: float) -> float:
    return size / math.sqrt(2 * ambiguity_set.budget) if ambiguity_set.divergence else 0.0


def solve_smoothed(margins: Margins, ambiguity_set: AmbiguitySet, deadline: Deadline) -> Saddle:
    """The saddle point under any ball with no support, a smooth divergence and norm 1, 2 or ∞."""
    transport, steepest = ambiguity_set.transport, max(map(abs, margins.slopes or (1,)))
    length = transport.delta + transport.reach(ambiguity_set.budget) if transport else 1.0
    spread = spread_of(margins, neutral_start(margins))
    frame = Preconditioner(margins, length, spread)
    origin = rough_fit(frame)
    typical = max(spread_of(margins, origin) + length * margins.gain(origin), 1e-5 * spread)
    size = steepest * typical
    limits = frame.limits(origin, 0.3 * typical)
    price, rate = _reweighting_price(ambiguity_set, 0.3 * size), transport and transport.penalty.linear_rate
    if transport:
        slope = steepest * limits.gain / length
        price = max(price, (2 if rate else 1) * slope / transport.marginal_cost(ambiguity_set.budget))
    price = price or 1.0
    limits = with_price(limits, price, rate * length / steepest if rate else None)
    method = BarrierMethod(_MarginRows(frame, origin, limits, transport, price), limits, ambiguity_set, price, size)
    point, barrier = method.run(deadline, 0.1 * size)
    duals = method.duals(point, barrier)
    ray = duals[limits.n_linear - 1] * length / steepest if rate else 0.0
    levels, direction = point.levels, frame.direction(limits, duals)
    return Saddle(
        frame.theta(origin, point.v),
        point.mass,
        levels.shares,
        direction,
        levels.steps,
        ray,
        point.state[-1],
        levels.rivals,
    )


class _Softmax(NamedTuple):
    values: Array
    shares: Array


class _SoftmaxRows(Rows):
    """The state is each class's score at each sample, then λ. The classes' coefficients sum to 0."""

    def __init__(self, design: Array, is_own: Array, price: float) -> None:
        self.design, self.is_own = design, is_own
        self.contrasts = null_space(np.ones((1, len(self.is_own))))
        self.start = np.append(np.zeros(self.is_own.size), price)
        self.cost = np.zeros(self.contrasts.shape[1] * len(design) + 1)
        self.lift = np.eye(len(self.cost))

    def by_class(self, v: Array) -> Array:
        return self.contrasts @ v[:-1].reshape(self.contrasts.shape[1], -1)

    def change(self, step: Array) -> Array:
        return np.append(self.by_class(step) @ self.design, step[-1])

    def levels(self, state: Array, barrier: float) -> _Softmax:
        scores = state[:-1].reshape(self.is_own.shape)
        top = scores.max(axis=0)
        growth = np.exp(scores - top)
        total = growth.sum(axis=0)
        return _Softmax(np.log(total) + (top - (scores * self.is_own).sum(axis=0)), growth / total)

    def gradient(self, levels: _Softmax, loads: Array) -> Array:
        return np.append((self.contrasts.T @ (levels.shares - self.is_own) * loads) @ self.design.T, 0.0)

    def hessian(self, levels: _Softmax, state: Array, mass: Array, gives: Array | None) -> Array:
        size, means, hessian = len(self.design), self.contrasts.T @ levels.shares, np.zeros_like(self.lift)
        errors = means - self.contrasts.T @ self.is_own
        for first, second in itertools.combinations_with_replacement(range(len(means)), 2):
            moment = (self.contrasts[:, first] * self.contrasts[:, second]) @ levels.shares
            weights = mass * (moment - means[first] * means[second])
            weights += 0 if gives is None else gives * errors[first] * errors[second]
            rows, columns = slice(first * size, (first + 1) * size), slice(second * size, (second + 1) * size)
            hessian[rows, columns] = hessian[columns, rows] = (self.design * weights) @ self.design.T
        return hessian


def solve_softmax(margins: Margins, is_own: Array, ambiguity_set: AmbiguitySet, deadline: Deadline) -> Saddle:
    """Multi-class logistic loss under a divergence. `is_own`, θ and the shares have one row a class."""
    frame = Preconditioner(margins, 1.0, 1.0)
    price = _reweighting_price(ambiguity_set, 0.3) or 1.0
    rows = _SoftmaxRows(frame.design, is_own, price)
    n_contrasts, d = rows.contrasts.shape[1], margins.n_features
    limits = Limits(np.zeros((0, len(rows.cost) - 1)), np.zeros(0), 0, [], 0.0, rows.cost[:-1])
    if margins.coef_bound:
        matrix = np.pad(np.kron(np.eye(n_contrasts), frame.basis[:d]), ((1, 0), (0, 0)))
        slack = np.append(margins.coef_bound, np.zeros(n_contrasts * d))
        limits = replace(limits, matrix=matrix, slack=slack, cones=[slice(0, len(slack))])
    point, _ = BarrierMethod(rows, with_price(limits, price, None), ambiguity_set, price, 1.0).run(deadline, 0.1)
    return Saddle(rows.by_class(point.v) @ frame.basis.T, point.mass, point.levels.shares, price=point.state[-1])
