"""Theorem 1 of Zhang, Mao and Wang: Wasserstein robust quantile regression is a regularized regression.

    min over β, s̄  of  E[ℓ_α(Y − β·X − s̄)] + c ε ‖(β, −1)‖_*,     c = (αᵠ (1 − α) + α (1 − α)ᵠ)^(1/q)

It has the robust problem's value and coefficients. The robust intercept is s̄ plus a shift.
"""

from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import Array, Expr
from dromodels.models.declaring import constraints
from dromodels.models.layout import Dot, without_collection
from dromodels.models.papers.dual_norm import dual_norm
from dromodels.models.statement import dual_exponent


def penalty_constant(quantile: float, order: float) -> float:
    """c. The larger of α and 1 − α is factored out, since αᵠ underflows at orders near 1."""
    q = dual_exponent(order)
    larger = max(quantile, 1 - quantile)
    smaller = min(quantile, 1 - quantile)
    return larger * (smaller + larger * (smaller / larger) ** q) ** (1 / q)


@without_collection()
def regularized_regression(
    x: Array, y: Array, weights: Array, *, quantile: float, radius: float, order: float, norm: float, units: Array
) -> Any:
    """The program as a ConcreteModel. Moves have the length ‖Δ / units‖, and y's unit is the last."""
    model = pyo.ConcreteModel("regularized regression")
    model.SAMPLES = pyo.Set(initialize=weights.nonzero()[0].tolist(), doc="i")
    model.FEATURES = pyo.Set(initialize=range(x.shape[1]), doc="j")
    model.coef = pyo.Var(model.FEATURES, initialize=0, doc="β")
    model.intercept = pyo.Var(initialize=0, doc="s̄")
    model.above = pyo.Var(model.SAMPLES, domain=pyo.NonNegativeReals, initialize=0, doc="(yᵢ − β·xᵢ − s̄)₊")
    model.below = pyo.Var(model.SAMPLES, domain=pyo.NonNegativeReals, initialize=0, doc="(β·xᵢ + s̄ − yᵢ)₊")
    times_coef = Dot(model.coef.values())

    @constraints(model, model.SAMPLES)
    def splits_residual(i: int) -> Expr:
        """A residual is its positive part less its negative part"""
        return times_coef(x[i].tolist()) + model.intercept + model.above[i] - model.below[i] == float(y[i])

    check_loss = pyo.quicksum(
        float(weights[i]) * (quantile * model.above[i] + (1 - quantile) * model.below[i]) for i in model.SAMPLES
    )
    slope_norm = dual_norm(model, {0: [*model.coef.values(), -1.0]}, radius * units, norm)[0]
    model.regularized_loss = pyo.Objective(
        expr=check_loss + penalty_constant(quantile, order) * slope_norm,
        doc="E[ℓ_α(Y − β·X − s̄)] + c ‖ε (β, −1)‖_*",
    )
    return model
