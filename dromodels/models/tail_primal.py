"""Turns the primal of an expectation into that of a CVaR, with no threshold in it.

CVaR_Q[L] is the largest mean of L over a part T of Q that has the mass 1 − level. So the adversary chooses T with Q:

    max  E_T[L] / (1 − level)   s.t.  Q in the ball,   0 ≤ T ≤ Q,   T has the mass 1 − level

Every feasible point bounds the worst-case CVaR from below.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import Expr
from dromodels.models.declaring import constraints

# Numbers by the label of a sample or a point.
ByLabel = Mapping[Any, float]

_TAIL_MASS = "the tail has the mass 1 − level"
_CVAR = "CVaR_Q[loss], the mean loss in the tail"


def state_tail_of_pieces(model: Any, mass: Any, weights: ByLabel, rest: Any, level: float) -> None:
    """For samples that move. The primal must be that of max(L / (1 − level), 0), whose piece 0 is labelled `rest`.

    `mass[i, k]` is the share of sample i that takes piece k. The tail is all that takes a piece of L.
    """
    in_tail = pyo.quicksum(weights[i] * share for (i, k), share in mass.items() if k != rest)
    model.tail_mass = pyo.Constraint(expr=in_tail == 1 - level, doc=_TAIL_MASS)
    model.expected_loss.doc = _CVAR


def state_tail_of_points(model: Any, weights: ByLabel, losses: ByLabel, level: float) -> None:
    """For mass that stays on the given points. The primal must be that of L."""
    probabilities = _probabilities(model, weights)
    model.POINTS = pyo.Set(initialize=list(probabilities), doc="j, the points that mass can reach")
    model.tail = pyo.Var(model.POINTS, domain=pyo.NonNegativeReals, initialize=0, doc="Tⱼ, the tail's mass at point j")
    model.tail_mass = pyo.Constraint(expr=pyo.quicksum(model.tail.values()) == 1 - level, doc=_TAIL_MASS)

    @constraints(model, model.POINTS)
    def within_distribution(j: Any) -> Expr:
        """Tⱼ ≤ Qⱼ"""
        return model.tail[j] <= probabilities[j]

    model.expected_loss.expr = pyo.quicksum(losses[j] / (1 - level) * model.tail[j] for j in model.POINTS)
    model.expected_loss.doc = _CVAR


def _probabilities(model: Any, weights: ByLabel) -> dict[Any, Expr]:
    """Qⱼ, from the mass that arrives along arcs if there are any, and else from the samples' ratios."""
    if model.component("mass") is None:
        return {i: weights[i] * model.ratio[i] for i in model.SAMPLES}
    arriving = defaultdict(list)
    for (i, j), share in model.mass.items():
        arriving[j].append(weights[i] * share)
    return {j: pyo.quicksum(masses) for j, masses in arriving.items()}
