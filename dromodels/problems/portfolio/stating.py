"""A portfolio's allocation and its limits, as the variables and constraints of a Pyomo model."""

import math
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array, Expr
from dromodels.models.declaring import constraints
from dromodels.models.dual import state_dual
from dromodels.models.naming import Naming
from dromodels.problems.linear import variables
from dromodels.problems.portfolio.mandate import Mandate
from dromodels.problems.portfolio.risks import mean_loss


def state_allocation(model: Any, mandate: Mandate) -> tuple[Array, Expr]:
    """The allocation and its trading cost, under all limits but `min_return`."""
    domain = pyo.NonNegativeReals if (mandate.lower >= 0).all() else pyo.Reals
    allocation = variables(model, "allocation", mandate.assets, domain=domain, doc="each asset's share")
    if mandate.has_own_bounds:
        for share, low, high in zip(allocation, mandate.lower.tolist(), mandate.upper.tolist(), strict=True):
            share.bounds = (low, high)
            share.value = min(max(0.0, low), high)
    model.fully_invested = pyo.Constraint(expr=sum(allocation) == 1, doc="the shares sum to 1")
    if mandate.limits is not None:
        _state_limits(model, mandate, allocation)
    if mandate.max_assets is not None and mandate.counts_assets:
        _state_count(model, mandate, mandate.max_assets)
    return allocation, _state_trades(model, mandate)


def _state_limits(model: Any, mandate: Mandate, allocation: Array) -> None:
    rows = dict(zip(mandate.row_labels, zip(*mandate.rows, strict=True), strict=True))

    @constraints(model, list(rows))
    def limits(label: Any) -> Expr:
        """matrix @ allocation ≤ bound"""
        row, bound = rows[label]
        # A row of zeros keeps one term, since Pyomo refuses a constraint without a variable.
        used = np.flatnonzero(row) if row.any() else [0]
        return pyo.quicksum(float(row[j]) * allocation[j] for j in used) <= float(bound)


def _state_trades(model: Any, mandate: Mandate) -> Expr:
    """Returns the trading cost."""
    allocations = mandate.allocations()
    traded = [mandate.assets[j] for j in allocations.traded]
    if not traded:
        return 0.0
    previous = dict(zip(mandate.assets, allocations.previous.tolist(), strict=True))
    trades = variables(model, "trade", traded, domain=pyo.NonNegativeReals, doc="|allocation − previous|")

    @constraints(model, traded)
    def covers_purchase(asset: str) -> Expr:
        """allocation − previous ≤ trade"""
        return model.allocation[asset] - previous[asset] <= model.trade[asset]

    @constraints(model, traded)
    def covers_sale(asset: str) -> Expr:
        """previous − allocation ≤ trade"""
        return previous[asset] - model.allocation[asset] <= model.trade[asset]

    if allocations.max_turnover < math.inf:
        model.max_turnover = pyo.Constraint(expr=sum(trades) <= allocations.max_turnover, doc="the trades' sum")
    if not mandate.costs.any():
        return 0.0
    costs = mandate.costs[allocations.traded].tolist()
    total = pyo.quicksum(cost * trade for cost, trade in zip(costs, trades, strict=True) if cost)
    model.trading_cost = pyo.Expression(expr=total, doc="the transaction costs times the trades")
    return model.trading_cost


def _state_count(model: Any, mandate: Mandate, max_assets: int) -> None:
    lower, upper = mandate.allocations().enclosing_box
    longest = dict(zip(mandate.assets, np.maximum(upper, 0).tolist(), strict=True))
    shortest = dict(zip(mandate.assets, np.minimum(lower, 0).tolist(), strict=True))
    held = variables(model, "held", mandate.assets, domain=pyo.Binary, doc="1 if the asset may be held")
    model.max_assets = pyo.Constraint(expr=sum(held) <= max_assets, doc="the number of assets held")

    @constraints(model, list(mandate.assets))
    def long_if_held(asset: str) -> Expr:
        """no long position in an asset that is not held"""
        return model.allocation[asset] <= longest[asset] * model.held[asset]

    if (mandate.lower < 0).any():

        @constraints(model, list(mandate.assets))
        def short_if_held(asset: str) -> Expr:
            """no short position in an asset that is not held"""
            return model.allocation[asset] >= shortest[asset] * model.held[asset]


def state_min_return(model: Any, allocation: Array, floor: float, ambiguity_set: AmbiguitySet, naming: Naming) -> None:
    """The mean has a worst case of its own, and so a second dual."""
    model.worst_mean = pyo.Block(doc="the dual of the worst-case mean loss")
    dual = state_dual(model.worst_mean, mean_loss(allocation), ambiguity_set, naming)
    model.min_return = pyo.Constraint(expr=dual.objective <= -floor, doc="the worst-case mean loss ≤ −min_return")
