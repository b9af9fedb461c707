"""The value of a small two-stage model by brute force: every vertex and ray of the dual is listed, and written out.

The result is an ordinary model with blocks, whose explicit dual a named back end solves.
"""

import itertools

import numpy as np
import pyomo.environ as pyo

import dromodels as dm
from benchmarks.reliability.trials import TIME_LIMIT
from benchmarks.reliability.two_stage.drawing import LARGEST_ORDER, Instance, dot
from dromodels.ambiguity.ambiguity_set import AmbiguitySet

# Every bounded support lies within this distance of the samples.
WHOLE_SUPPORT = 100.0


def reference_solution(instance: Instance) -> dm.Solution:
    m = pyo.ConcreteModel()
    m.z = pyo.Param(range(instance.samples.shape[1]), initialize=0.0, mutable=True)
    domains = [pyo.Integers if is_integer else pyo.Reals for is_integer in instance.is_integer]
    m.x = pyo.Var(range(len(domains)), domain=lambda m, j: domains[j], bounds=(0, LARGEST_ORDER))
    m.limits = pyo.ConstraintList()
    risk = _by_copies(m, instance) if instance.cost_slopes.any() else _by_vertices(m, instance)
    m.cost = pyo.Objective(expr=dot(instance.first_costs, m.x) + risk)
    try:
        return dm.solve(m, "highs", TIME_LIMIT)
    except dm.InputError:
        solution = dm.solve(m, "clarabel", TIME_LIMIT)
        return dm.solve(m, "auto", TIME_LIMIT) if solution.status == "inaccurate" else solution


def _by_vertices(m, instance):
    """Π = {(π, μ) ≥ 0 : Wᵀπ − μ ≤ q}, where μ prices the upper bounds, and an equality's π has either sign."""
    is_bounded = np.isfinite(instance.upper)
    columns = np.hstack([instance.matrix.T, -np.eye(len(is_bounded))[:, is_bounded]])
    sides = [*instance.sides(m.x, m.z), *-instance.upper[is_bounded]]
    is_signed = np.append(instance.is_equality, np.zeros(is_bounded.sum(), bool))
    # A dual of either sign is the difference of two.
    folding = np.hstack([np.eye(len(sides)), -np.eye(len(sides))[:, is_signed]])
    rows = np.vstack([columns @ folding, -np.eye(folding.shape[1])])
    rays = vertices(np.vstack([rows, np.ones(rows.shape[1])]), np.eye(len(rows) + 1)[-1]) @ folding.T
    for number, ray in enumerate(ray for ray in rays if np.abs(ray).max() > 1e-9):
        _require_everywhere(m, instance, f"ray_{number}", dot(ray, sides))
    duals = vertices(rows, np.append(instance.costs, np.zeros(rows.shape[1]))) @ folding.T
    pieces = [dot(dual, sides) for dual in duals]
    data = {"samples": instance.samples, "weights": instance.weights, "support": instance.support}
    arguments = {"loss": dm.Maximum(pieces), "uncertain_params": m.z, "ambiguity": instance.ball, **data}
    level = instance.cvar_level
    m.risk = dm.WorstCaseExpectation(**arguments) if level is None else dm.WorstCaseCVaR(cvar_level=level, **arguments)
    return m.risk.bound


def vertices(rows, limits):
    """Those of {v : rows @ v ≤ limits}."""
    choices = np.array(list(itertools.combinations(range(len(rows)), rows.shape[1])))
    choices = choices[np.abs(np.linalg.det(rows[choices])) > 1e-9]
    points = np.linalg.solve(rows[choices], limits[choices][..., None])[..., 0]
    points = points[(points @ rows.T <= limits + 1e-9).all(axis=1)]
    return np.where(np.abs(points) < 1e-11, 0, points)[np.unique(points.round(9), axis=0, return_index=True)[1]]


def _require_everywhere(m, instance, name, excess):
    """excess ≤ 0 wherever the ball reaches."""
    reached = AmbiguitySet.around(instance.samples, instance.ball, instance.weights, instance.support)
    starts = instance.samples[reached.destinations]
    transport = reached.transport

    def highest(suffix, distance, norm):
        ball = dm.WassersteinBall(distance, np.inf, norm, None if transport is None else transport.norm.units)
        data = {"samples": starts, "ambiguity": ball, "support": instance.support, "uncertain_params": m.z}
        m.add_component(
            name + suffix, dm.WorstCaseCVaR(loss=dm.Maximum(excess), cvar_level=1 - 0.5 / len(starts), **data)
        )
        return m.component(name + suffix).bound

    if transport is None or transport.is_hard:
        m.limits.add(highest("", transport.delta if transport else 0, transport.norm.order if transport else 1) <= 0)
    else:
        # A linear function that is at most 0 this far out does not rise at all, within the reference's accuracy.
        m.limits.add(highest("", WHOLE_SUPPORT * 1e5 if _is_unbounded(instance) else WHOLE_SUPPORT, np.inf) <= 0)


def _is_unbounded(instance):
    support = instance.support
    if isinstance(support, dm.Polyhedron):
        return not support.bound.any()
    return support is None or support.upper is None


def _by_copies(m, instance):
    """Each sample has its own ball. Its costs get a block, at each corner of the other coordinates."""
    is_side = instance.by_outcome.any(axis=0) | instance.by_both.any(axis=(0, 2))
    ball = dm.WassersteinBall(instance.ball.radius, np.inf, instance.ball.norm, 1.0 * ~is_side)
    weights = np.ones(len(instance.samples)) if instance.weights is None else instance.weights
    m.level = pyo.Var(np.flatnonzero(weights).tolist())
    for i in m.level:
        sample = instance.samples[i]
        ends = [
            np.clip(value + ball.radius * np.array([-1, 1]), 0, 5) if moves else [value]
            for value, moves in zip(sample, is_side, strict=True)
        ]
        for number, corner in enumerate(itertools.product(*ends)):
            copy = pyo.Block(concrete=True)
            m.add_component(f"copy_{i}_{number}", copy)
            copy.y = pyo.Var(range(len(instance.costs)), bounds=lambda _, j: (0, instance.upper[j]))
            for row, side, is_equality in zip(
                instance.matrix, instance.sides(m.x, corner), instance.is_equality, strict=True
            ):
                m.limits.add((0 if is_equality else None, side - dot(row, copy.y) + 0 * m.x[0], 0))
            loss = dm.MaxAffine(
                [[dot(slopes, copy.y) for slopes in instance.cost_slopes.T]], [dot(instance.costs, copy.y)]
            )
            copy.risk = dm.WorstCaseExpectation(loss=loss, samples=[corner], ambiguity=ball, support=instance.support)
            m.limits.add(copy.risk.bound <= m.level[i])
    return dot(weights / weights.sum(), m.level)
