"""A primal-dual interior-point method for tall problems with one kink a row.

    min  cost·v + ½ vᵀHv + Σᵢ wᵢ (mᵢ − xᵢ·v)₊   subject to a few side constraints

Row i is split as above − below, and its multiplier is the share π of its mass on the rising side.
Eliminating these leaves one small system, Xᵀ D X, for each of Mehrotra's predictor-corrector steps.
Second-order cones use Nesterov and Todd's scaling.
"""

import math
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.preconditioner import Limits, cholesky, weighted_gram

# The side constraints together weigh this much in the barrier, against 1 for all the rows.
SIDE_WEIGHT = 0.5


class Iterate(NamedTuple):
    v: Array
    shares: Array
    duals: Array


def centred_split(margins: Array, barrier: float) -> tuple[Array, Array]:
    """above and below with above − below = m and μ / above + μ / below = 1."""
    sizes = np.abs(margins)
    near = barrier + 2 * barrier**2 / (np.hypot(sizes, 2 * barrier) + sizes)
    return near + np.maximum(margins, 0), near - np.minimum(margins, 0)


def _determinant(vector: Array) -> float:
    tail = math.sqrt(vector[1:] @ vector[1:])
    return (vector[0] - tail) * (vector[0] + tail)


def reflected(vector: Array) -> Array:
    mirror = -vector
    mirror[0] = vector[0]
    return mirror


def cone_inverse(vector: Array) -> Array:
    """The inverse in the cone's Jordan algebra: minus the gradient of its barrier."""
    return reflected(vector) / _determinant(vector)


def cone_shrinkage(vector: Array, change: Array) -> float:
    """1 over the longest step along `change` that stays in the cone; at most 0 if all do."""
    size = math.sqrt(max(_determinant(vector), 1e-300))
    unit = vector / size
    along = unit[0] * change[0] - unit[1:] @ change[1:]
    across = change[1:] - (along + change[0]) / (unit[0] + 1) * unit[1:]
    return (math.sqrt(across @ across) - along) / size


class _ScaledCone:
    """W with W z = W⁻¹ s =: λ, for one cone's slack s and multiplier z."""

    def __init__(self, slack: Array, dual: Array) -> None:
        slack_size, dual_size = math.sqrt(_determinant(slack)), math.sqrt(_determinant(dual))
        w = reflected(slack) / slack_size + dual / dual_size
        w /= math.sqrt(2 + 2 * (slack @ dual) / (slack_size * dual_size))
        inverse = np.outer(w, w / (1 + w[0]))
        inverse.flat[:: len(w) + 1] += 1
        inverse[0] = inverse[:, 0] = w
        self.inverse = inverse * math.sqrt(dual_size / slack_size)
        self.point, self.determinant = self.inverse @ slack, slack_size * dual_size

    def corrected(self, goal: float, slack_change: Array, trust: float) -> Array:
        """W⁻¹ (λ \\ (goal · e − trust · Δs ∘ Δz)), for the predictor's Δs and Δz in scaled form."""
        point, first = self.point, self.inverse @ slack_change
        second = trust * (-point - first)
        product = -first[0] * second - second[0] * first
        product[0] = goal - first @ second
        head = (point[0] * product[0] - point[1:] @ product[1:]) / self.determinant
        quotient = (product - head * point) / point[0]
        quotient[0] = head
        return self.inverse @ quotient


def minimise(
    design: Array,
    margins: Array,
    weights: Array,
    cost: Array,
    limits: Limits,
    *,
    barrier: float,
    gap: float,
    deadline: Deadline,
    curvature: Array | None = None,
) -> Iterate:
    """Start at v = 0 with the barrier parameter `barrier`, and stop when it has fallen by `gap`.

    `design` has one column a row of the problem, and covers the first entries of v.
    """
    (size, n_rows), n_linear = design.shape, limits.n_linear
    matrix, linear = limits.matrix, limits.matrix[:n_linear]
    side = SIDE_WEIGHT * (weights.sum() or 1.0) / max(limits.count, 1)
    # All scalar pairs are in two arrays, so that each step costs few NumPy calls.
    slacks = np.concatenate([*centred_split(margins, barrier), limits.slack[:n_linear]])
    duals = barrier / slacks
    pair_weights = np.concatenate([weights, weights, np.full(n_linear, side)])
    total_weight = pair_weights.sum() + side * len(limits.cones)
    cones = [
        (matrix[rows], limits.slack[rows].copy(), barrier * cone_inverse(limits.slack[rows])) for rows in limits.cones
    ]
    above, below, rest = slice(n_rows), slice(n_rows, 2 * n_rows), slice(2 * n_rows, None)
    v = np.zeros(len(cost))
    infeasibility, floor = 1.0, gap * barrier
    aims: list[Array | None]

    for _ in range(100):
        products = slacks * duals
        level = (products @ pair_weights + side * sum(s @ z for _, s, z in cones)) / (total_weight or 1.0)
        if (level <= floor and infeasibility <= gap) or level <= 1e-4 * floor or deadline.passed:
            break
        if any(min(_determinant(s) / s[0] ** 2, _determinant(z) / z[0] ** 2) < 1e-15 for _, s, z in cones):
            break
        resistance = slacks / duals
        give = 1 / (resistance[above] + resistance[below])
        newton = weighted_gram(design, weights * give)
        gradient = cost.copy()
        gradient[:size] -= design @ (weights * duals[below])
        scalings = [_ScaledCone(s, z) for _, s, z in cones]
        if limits.count or curvature is not None:
            parts = [linear / np.sqrt(resistance[rest])[:, None]]
            parts += [scaling.inverse @ rows for scaling, (rows, _, _) in zip(scalings, cones, strict=True)]
            stacked = np.concatenate(parts)
            newton, own = side * (stacked.T @ stacked), newton
            newton[:size, :size] += own
            if curvature is not None:
                newton[:size, :size] += curvature
                gradient[:size] += curvature @ v[:size]
        solve = cholesky(newton)

        # The predictor aims at products of 0. The corrector aims at a level that it showed is in reach.
        wanted, aims = -slacks, [None] * len(cones)
        for is_corrector in (False, True):
            drift = (wanted[below] - wanted[above]) * give
            right = -gradient
            right[:size] += design @ (weights * drift)
            if n_linear and is_corrector:
                right += side * ((duals[rest] + wanted[rest] / resistance[rest]) @ linear)
            for aim, (rows, _, _) in zip(aims, cones, strict=True):
                right += 0 if aim is None else side * (aim @ rows)
            step = solve(right)
            share_change = drift - give * (step[:size] @ design)
            dual_change = np.concatenate([-share_change, share_change, duals[rest]])
            slack_change = wanted - resistance * dual_change
            if n_linear:
                slack_change[rest] = linear @ step
                dual_change[rest] = (wanted[rest] - slack_change[rest]) / resistance[rest]
            primal = -(slack_change / slacks).min(initial=0.0)
            dual = -(dual_change / duals).min(initial=0.0)
            changes = []
            for aim, scaling, (rows, s, z) in zip(aims, scalings, cones, strict=True):
                ds = rows @ step
                dz = (-z if aim is None else aim - z) - scaling.inverse @ (scaling.inverse @ ds)
                primal, dual = max(primal, cone_shrinkage(s, ds)), max(dual, cone_shrinkage(z, dz))
                changes.append((ds, dz))
            if curvature is not None:
                primal = dual = max(primal, dual)
            share = (0.99 if cones and level > 1e-4 * barrier else 0.9995) if is_corrector else 1.0
            primal, dual = share / max(primal, share), share / max(dual, share)
            if is_corrector:
                break
            reached = ((slacks + primal * slack_change) * (duals + dual * dual_change)) @ pair_weights
            for (_, s, z), (ds, dz) in zip(cones, changes, strict=True):
                reached += side * (s + primal * ds) @ (z + dual * dz)
            goal = level * (reached / total_weight / level) ** 3
            # The second-order term of a step that was cut short would mislead, so it is scaled down too.
            wanted = (goal - primal * dual * slack_change * dual_change) / duals - slacks
            aims = [
                scaling.corrected(goal, ds, primal * dual) for scaling, (ds, _) in zip(scalings, changes, strict=True)
            ]
        if not math.isfinite(step.sum() + primal + dual):
            break
        v += primal * step
        slacks += primal * slack_change
        duals += dual * dual_change
        for (_, s, z), (ds, dz) in zip(cones, changes, strict=True):
            s += primal * ds
            z += dual * dz
        infeasibility *= 1 - dual
    return Iterate(v, duals[below], side * np.concatenate([duals[rest], *(z for _, _, z in cones)]))
