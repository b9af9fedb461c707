"""Whether a distribution lies in the ball and the support as the user gave them.

The primal shows what a decision guarantees. But a ball that was read too large can lead to a decision, such as
coefficients of 0, whose worst case is the same under every ball. The solver's distribution then gives it away.
"""

import math

import numpy as np

from dromodels.inputs import Array
from dromodels.models.statement import Facets, Movement, Statement
from dromodels.problems.closed_forms import row_norms
from dromodels.results.distribution import Distribution
from dromodels.results.solution import ROUNDING, TOLERANCE


def lies_in_ball(distribution: Distribution, statement: Statement) -> bool:
    cost = _reweighting_cost(distribution, statement) + _transport_cost(distribution, statement)
    # A divergence sums terms of both signs and of size 1, so its rounding does not shrink with the budget.
    rounding = 0.0 if statement.divergence is None else ROUNDING
    is_affordable = cost <= statement.budget * (1 + TOLERANCE) + rounding
    return is_affordable and (statement.facets is None or _is_inside(distribution.points, statement.facets))


def _reweighting_cost(distribution: Distribution, statement: Statement) -> float:
    masses = np.bincount(distribution.origins, distribution.probabilities, len(statement.weights))
    if masses[statement.weights == 0].any():
        return math.inf
    weights = statement.weights[statement.samples]
    ratios = masses[statement.samples] / weights
    if statement.divergence is None:
        return 0.0 if np.abs(ratios - 1).max() <= TOLERANCE else math.inf
    return float(weights @ statement.divergence.value(ratios))


def _transport_cost(distribution: Distribution, statement: Statement) -> float:
    if statement.arcs is not None:
        cost_of = {(arc.sample, arc.point): arc.cost for arc in statement.arcs}
        moves = zip(distribution.origins.tolist(), distribution.plan.destinations.tolist(), strict=True)
        costs = np.array([cost_of.get(move, math.inf) for move in moves])
    elif statement.movement is not None:
        costs = move_costs(statement.points[distribution.origins], distribution.points, statement.movement)
    else:
        return 0.0 if distribution.plan.moves is None else math.inf
    has_mass = distribution.probabilities > 0
    return float(distribution.probabilities[has_mass] @ costs[has_mass])


def move_costs(starts: Array, ends: Array, movement: Movement, slack: float = TOLERANCE) -> Array:
    """The cost of each move, less what the rounding of its ends and the relative slack can account for."""
    steps = np.maximum(np.abs(ends - starts) - ROUNDING * np.abs(starts), 0)
    is_frozen = movement.units == 0
    distances = row_norms(steps[:, ~is_frozen] / movement.units[~is_frozen], movement.norm)
    beyond = np.maximum(distances * (1 - slack) - movement.delta, 0)
    costs = np.where(beyond > 0, math.inf, 0.0) if movement.penalty is None else movement.penalty.value(beyond)
    return np.where(steps[:, is_frozen].any(axis=1), math.inf, costs)


def _is_inside(points: Array, facets: Facets) -> bool:
    sizes = np.abs(points) @ abs(facets.normals).T + np.abs(facets.bounds)
    return bool((points @ facets.normals.T - facets.bounds <= TOLERANCE * sizes).all())
