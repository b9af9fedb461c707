"""The manual's supplier model, and its optimum by a search over the one free quantity."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import dromodels as dm

PRICES = pd.DataFrame({"north": [3.0, 6.0, 4.5, 5.5, 4.0], "south": [5.0, 4.5, 5.25, 4.75, 5.5]})
BALLS = {
    "order 1": dm.WassersteinBall(0.4, norm=1),
    "order 2": dm.WassersteinBall(0.6, order=2),
    "KL": dm.DivergenceBall(0.1, dm.KL()),
}


def supplier(ball=BALLS["order 2"], need=100, upper=None, domain=pyo.Reals, fee=0):
    m = pyo.ConcreteModel()
    m.price = pyo.Param(list(PRICES), initialize=5, mutable=True)
    m.buy = pyo.Var(list(PRICES), domain=domain, bounds=(0, upper))
    m.enough = pyo.Constraint(expr=sum(m.buy.values()) >= need)
    m.bill = pyo.Expression(expr=sum(m.price[s] * m.buy[s] for s in m.buy))
    m.risk = dm.WorstCaseExpectation(loss=m.bill + fee, uncertain_params=m.price, samples=PRICES, ambiguity=ball)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def worst_bill(kind, north, south, prices=PRICES):
    """The closed forms for an affine loss."""
    bills = prices.to_numpy() @ [north, south]
    radius = BALLS[kind].radius
    if kind == "order 1":
        return bills.mean() + radius * max(north, south)
    if kind == "order 2":
        return bills.mean() + radius * np.hypot(north, south)

    def kl_dual(log_price):
        return np.exp(log_price) * (radius + logsumexp(bills / np.exp(log_price), b=1 / len(bills)))

    return minimize_scalar(kl_dual, bounds=(-20, 20), method="bounded", options={"xatol": 1e-11}).fun


def least_bill(kind, need=100, whole=False, prices=PRICES):
    """The optimal order from the north, and its worst bill."""
    if whole:
        north = min(range(need + 1), key=lambda north: worst_bill(kind, north, need - north, prices))
        return north, worst_bill(kind, north, need - north, prices)
    found = minimize_scalar(
        lambda share: worst_bill(kind, share, 1 - share, prices),
        bounds=(0, 1),
        method="bounded",
        options={"xatol": 1e-12},
    )
    return need * found.x, need * found.fun


def plain_model(objective, *constraints, bounds=(None, None), start=None):
    """A model of two variables without a block."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=bounds, initialize=start)
    m.y = pyo.Var(bounds=bounds, initialize=start)
    m.cost = pyo.Objective(expr=objective(m.x, m.y))
    m.limit = pyo.ConstraintList()
    for constraint in constraints:
        m.limit.add(constraint(m.x, m.y))
    return m
