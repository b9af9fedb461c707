"""A random two-stage model as arrays, and as the deterministic Pyomo model that a user would write.

min c·x + q(z)·y   s.t.   W y ≥ h + T x + (H + G x) z,   0 ≤ x ≤ 10,   0 ≤ y ≤ u,   with q(z) = q + Q z
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

import dromodels as dm
from benchmarks.reliability.balls import random_ball

LARGEST_ORDER = 10.0


@dataclass(frozen=True, eq=False)
class Instance:
    """`first_costs` are c, `costs` q, `cost_slopes` Q, `matrix` W, `constants` h, `by_decision` T, `by_outcome` H, and
    `by_both` G, with the axes row, coordinate and decision.
    """

    first_costs: np.ndarray
    is_integer: np.ndarray
    costs: np.ndarray
    cost_slopes: np.ndarray
    upper: np.ndarray
    matrix: np.ndarray
    constants: np.ndarray
    by_decision: np.ndarray
    by_outcome: np.ndarray
    by_both: np.ndarray
    is_equality: np.ndarray
    samples: np.ndarray
    weights: np.ndarray | None
    ball: Any
    support: Any
    cvar_level: float | None

    def __str__(self) -> str:
        traits = {
            "integers": self.is_integer.any(),
            "products": self.by_both.any(),
            "costs": self.cost_slopes.any(),
            "CVaR": self.cvar_level,
            type(self.support).__name__: self.support,
        }
        present = [name for name, is_so in traits.items() if is_so]
        return f"{self.matrix.shape}, {self.samples.shape}, {present}, {self.ball!r:.200}"

    def sides(self, x, z):
        """The right-hand sides, for numbers or Pyomo components."""
        return [
            constant + dot(by_decision, x) + sum(z[j] * (by_outcome[j] + dot(by_both[j], x)) for j in used)
            for constant, by_decision, by_outcome, by_both in zip(
                self.constants, self.by_decision, self.by_outcome, self.by_both, strict=True
            )
            for used in [np.flatnonzero((by_outcome != 0) | by_both.any(axis=1))]
        ]


def dot(coefficients, entries):
    return sum(float(coefficient) * entries[j] for j, coefficient in enumerate(coefficients) if coefficient)


def draw_instance(seed: int) -> Instance:
    rng = np.random.default_rng([seed, 14])
    n_rows, n_recourse, n_first, n_columns, n_samples = rng.integers([1, 0, 1, 1, 1], [5, 4, 4, 5, 9])

    def sparse(*shape, share=0.6):
        return rng.integers(-3, 4, shape) / 2 * (rng.random(shape) < share)

    # A penalty for breaking each row in each direction makes the recourse complete. Some models lack a few.
    is_equality = rng.random(n_rows) < 0.25
    penalties = np.hstack([np.eye(n_rows), -np.eye(n_rows)[:, is_equality]])
    penalties = penalties[:, rng.random(penalties.shape[1]) < rng.choice([1, 1, 0.7])]
    costs = np.append(rng.uniform(0, 3, n_recourse), rng.uniform(3, 9, penalties.shape[1]))
    upper = np.append(np.where(rng.random(n_recourse) < 0.3, 3.0, np.inf), np.full(penalties.shape[1], np.inf))
    costs[np.isfinite(upper)] -= 1.5
    by_outcome = sparse(n_rows, n_columns, share=rng.choice([0.3, 0.8]))
    by_outcome[0, 0] = 1
    by_both = sparse(n_rows, n_columns, n_first, share=rng.choice([0, 0, 0.3])) / 4
    samples = rng.uniform(0, 4, (n_samples, n_columns)).round(rng.choice([0, 2]))
    ball = random_ball(rng, n_samples, n_columns, 1.0, finite=False)
    support = _support(rng, samples)
    cost_slopes = np.zeros((len(costs), n_columns))
    if rng.random() < 0.15 and len(costs):
        # The reference knows uncertain costs only where each sample has a ball of its own.
        is_cost = np.arange(n_columns) < rng.integers(1, n_columns + 1)
        cost_slopes[:, is_cost] = np.abs(sparse(len(costs), is_cost.sum()))
        cost_slopes[-1, 0] = 1
        by_outcome[:, is_cost] = by_both[:, is_cost] = 0
        ball = dm.WassersteinBall(rng.uniform(0.1, 1), np.inf, rng.choice([1, 2, np.inf]) if is_cost.all() else np.inf)
        support = dm.Box(0, 5)
    return Instance(
        first_costs=rng.uniform(-1, 3, n_first),
        is_integer=rng.random(n_first) < rng.choice([0, 0, 0.6]),
        costs=costs,
        cost_slopes=cost_slopes,
        upper=upper,
        matrix=np.hstack([sparse(n_rows, n_recourse), penalties]),
        constants=rng.uniform(-3, 3, n_rows),
        by_decision=sparse(n_rows, n_first),
        by_outcome=by_outcome,
        by_both=by_both,
        is_equality=is_equality,
        samples=samples,
        weights=rng.integers(0, 4, n_samples) + np.eye(n_samples)[0] if rng.random() < 0.3 else None,
        ball=ball,
        support=support,
        cvar_level=rng.choice([0.5, 0.9]) if rng.random() < 0.25 and not cost_slopes.any() else None,
    )


def _support(rng, samples):
    n_columns = samples.shape[1]
    normals = np.vstack([-np.eye(n_columns), rng.uniform(0.2, 1, (2, n_columns))])
    polyhedron = dm.Polyhedron(normals, (samples @ normals.T).max(axis=0) + rng.uniform(0, 1, len(normals)))
    cone = dm.Polyhedron(normals[:-1] * -np.sign(normals[:-1]), np.zeros(len(normals) - 1))
    return [None, None, dm.Box(0, 5), dm.Box(0, 4), dm.Box(0), polyhedron, cone][rng.integers(7)]


def problem_of(instance: Instance, seed: int) -> tuple[Any, float]:
    """The model in random units and either sense, and the factor by which that multiplies its value."""
    rng = np.random.default_rng([seed, 15])
    n_rows, n_recourse = instance.matrix.shape
    spread = rng.choice([0, 0, 4])
    row_units, recourse_units, (factor,) = (
        10.0 ** rng.uniform(-spread, spread, count) for count in (n_rows, n_recourse, 1)
    )
    factor *= rng.choice([1, -1])
    m = pyo.ConcreteModel()
    m.z = pyo.Param(range(instance.samples.shape[1]), initialize=1.0, mutable=True)
    domains = [pyo.Integers if is_integer else pyo.Reals for is_integer in instance.is_integer]
    m.x = pyo.Var(range(len(domains)), domain=lambda m, j: domains[j], bounds=(0, LARGEST_ORDER))
    m.y = pyo.Var(range(n_recourse), bounds=lambda m, j: (0, instance.upper[j] / recourse_units[j]))
    y = [unit * m.y[j] for j, unit in enumerate(recourse_units.tolist())]
    # Pyomo refuses a constraint that holds only numbers.
    m.zero = pyo.Param(initialize=0, mutable=True)
    m.rows = pyo.ConstraintList()
    for row, side, unit, is_equality in zip(
        instance.matrix, instance.sides(m.x, m.z), row_units.tolist(), instance.is_equality, strict=True
    ):
        excess = unit * (side - dot(row, y)) + m.zero
        m.rows.add((0 if is_equality else None, excess, 0))
    second_cost = sum(
        (cost + dot(slopes, m.z)) * y[j]
        for j, (cost, slopes) in enumerate(zip(instance.costs.tolist(), instance.cost_slopes, strict=True))
    )
    sense = pyo.minimize if factor > 0 else pyo.maximize
    m.cost = pyo.Objective(expr=float(factor) * (dot(instance.first_costs, m.x) + second_cost), sense=sense)
    problem = dm.TwoStage(
        m,
        uncertain_params=m.z,
        second_stage_variables=[m.y],
        samples=instance.samples,
        ambiguity=instance.ball,
        weights=instance.weights,
        support=instance.support,
        cvar_level=instance.cvar_level,
    )
    return problem, factor
