"""The hard-ball form (59) of Birrell and Shen: adversarial training, with no multiplier.

    E[sup of L(x̃, y) over ‖x − x̃‖ ≤ δ]

Within δ, a piece of slope a rises by δ ‖a‖_*.
"""

from typing import Any

import pyomo.environ as pyo

from dromodels.models.layout import without_collection
from dromodels.models.papers.c_transform import c_transform
from dromodels.models.statement import Statement


@without_collection()
def state_hard_ball(model: Any, statement: Statement) -> None:
    """Add the program to `model`, which holds any variables of the loss."""
    worst_within_delta = c_transform(model, statement, price=0)
    mean = pyo.quicksum(float(statement.weights[i]) * worst_within_delta[i] for i in statement.samples)
    model.worst_case = pyo.Objective(expr=mean, doc="E[sup of L within δ]")
