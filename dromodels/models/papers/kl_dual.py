"""The KL dual (10) of Birrell and Shen.

    inf over λ > 0  of  λr + λ log E[exp(L^c_λ / λ)]

The second term is at most t exactly if E[λ exp((L^c_λ − t) / λ)] ≤ λ, which takes one exponential cone a sample.
The conjugate f* is not used.
"""

from typing import Any

import pyomo.environ as pyo

from dromodels.convex.cones import EXPONENTIAL
from dromodels.models.cones import ConeConstraint
from dromodels.models.layout import without_collection
from dromodels.models.papers.c_transform import c_transform
from dromodels.models.statement import Statement


@without_collection()
def state_kl_dual(model: Any, statement: Statement) -> None:
    """Add the program to `model`, which holds any variables of the loss."""
    model.SAMPLES = pyo.Set(initialize=statement.samples, doc="i")
    model.price = pyo.Var(domain=pyo.NonNegativeReals, initialize=1, doc="λ")
    model.log_mean_exp = pyo.Var(initialize=0, doc="t = λ log E[exp(L^c_λ / λ)]")
    model.growth = pyo.Var(model.SAMPLES, domain=pyo.NonNegativeReals, initialize=1, doc="λ exp((L^c_λ(zᵢ) − t) / λ)")
    levels = c_transform(model, statement, model.price)

    model.covers_growth = ConeConstraint(model.SAMPLES, kind=EXPONENTIAL, doc="growthᵢ ≥ λ exp((L^c_λ(zᵢ) − t) / λ)")
    for i in model.SAMPLES:
        model.covers_growth.state(i, levels[i] - model.log_mean_exp, model.price, model.growth[i])

    mean_growth = pyo.quicksum(float(statement.weights[i]) * model.growth[i] for i in model.SAMPLES)
    model.limits_growth = pyo.Constraint(expr=mean_growth <= model.price, doc="E[growth] ≤ λ")
    model.worst_case = pyo.Objective(expr=model.price * statement.budget + model.log_mean_exp, doc="λr + t")
