"""Small models that the tests of the workflow share."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo

import dromodels as dm

ASSETS = ["bonds", "stocks", "gold"]
RETURNS = pd.DataFrame(np.random.default_rng(3).normal([0.02, 0.2, 0.08], [0.05, 0.3, 0.2], (24, 3)), columns=ASSETS)
DEMAND = np.array([12.0, 30, 18, 25, 9, 41, 22, 15, 27, 20, 33, 17])
BALL = dm.WassersteinBall(0.02, order=1, norm=1)


def allocation():
    """Shares that sum to 1, and their loss in the uncertain returns. There is no objective yet."""
    m = pyo.ConcreteModel()
    m.returns = pyo.Param(ASSETS, initialize=0, mutable=True)
    m.share = pyo.Var(ASSETS, bounds=(0, 1))
    m.invested = pyo.Constraint(rule=lambda m: sum(m.share.values()) == 1)
    m.loss = pyo.Expression(rule=lambda m: -sum(m.returns[asset] * m.share[asset] for asset in ASSETS))
    return m


def on_returns(m, ball=BALL, samples=RETURNS, **others):
    return {"loss": m.loss, "uncertain_params": m.returns, "samples": samples, "ambiguity": ball, **others}


def least_cvar(ball=BALL, **others):
    m = allocation()
    m.risk = dm.WorstCaseCVaR(cvar_level=0.7, **on_returns(m, ball, **others))
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def capped_return(ball=BALL, cap=0.15, **others):
    """The largest worst-case mean return, through a definition, with a cap on the CVaR."""
    m = allocation()
    m.mean = dm.WorstCaseExpectation(**on_returns(m, ball, **others))
    m.tail = dm.WorstCaseCVaR(cvar_level=0.7, **on_returns(m, ball, **others))
    m.capped = pyo.Constraint(expr=m.tail.bound <= cap)
    m.gain = pyo.Var()
    m.defines_gain = pyo.Constraint(expr=2 * m.gain + 2 * m.mean.bound == 2)
    m.wealth = pyo.Objective(expr=m.gain, sense=pyo.maximize)
    return m


def newsvendor(ball, demand=DEMAND, domain=pyo.NonNegativeReals, **others):
    """Each unit left over costs 1, and each unit short 3."""
    m = pyo.ConcreteModel()
    m.order = pyo.Var(domain=domain)
    loss = dm.MaxAffine([-1, 3], [m.order, -3 * m.order])
    m.risk = dm.WorstCaseExpectation(loss=loss, samples=demand, ambiguity=ball, **others)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def two_stage_newsvendor(ball, power=1, **others):
    """The same costs, with what is left over and what is short as recourse."""
    m = pyo.ConcreteModel()
    m.order = pyo.Var(domain=pyo.NonNegativeReals)
    m.left = pyo.Var(range(len(DEMAND)), domain=pyo.NonNegativeReals)
    m.short = pyo.Var(range(len(DEMAND)), domain=pyo.NonNegativeReals)
    m.balance = pyo.Constraint(m.left.index_set(), rule=lambda m, s: m.order + m.short[s] - m.left[s] == DEMAND[s])
    costs = [m.left[s] + 3 * m.short[s] ** power for s in m.left]
    m.risk = dm.WorstCaseExpectation(loss=dm.ScenarioLoss(costs), ambiguity=ball, **others)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def service(radius=0.5, demand=DEMAND, most=None):
    """The least stock whose expected shortage is at most 2."""
    m = pyo.ConcreteModel()
    m.stock = pyo.Var(bounds=(0, most))
    loss = dm.MaxAffine([1, 0], [-m.stock, 0])
    m.short = dm.WorstCaseExpectation(loss=loss, samples=demand, ambiguity=dm.WassersteinBall(radius))
    m.served = pyo.Constraint(expr=m.short.bound <= 2)
    m.cost = pyo.Objective(expr=m.stock)
    return m


def sites(demand):
    """A whole stock for each site, under an indexed chance constraint."""
    m = pyo.ConcreteModel()
    m.stock = pyo.Var(list(demand), domain=pyo.NonNegativeIntegers)
    m.safe = dm.ChanceConstraint(
        list(demand),
        loss=lambda m, site: dm.MaxAffine([1], [-m.stock[site]]),
        samples=demand,
        ambiguity=dm.WassersteinBall(0.2),
        probability=0.75,
        method="cvar",
    )
    m.cost = pyo.Objective(expr=sum(m.stock.values()))
    return m


def shares_of(m):
    return np.array([m.share[asset].value for asset in ASSETS])


def cvar(losses, level):
    """The least value of Rockafellar and Uryasev's function, which has its kinks at the losses."""
    losses = np.asarray(losses)
    return min(threshold + np.maximum(losses - threshold, 0).mean() / (1 - level) for threshold in losses)


def state_of(m):
    """All that a user can see of a model's values and blocks."""
    values = {variable.name: variable.value for variable in m.component_data_objects(pyo.Var)}
    params = {param.name: param.extract_values() for param in m.component_objects(pyo.Param)}
    blocks = {each.name: (each.inputs, each.solution) for each in m.block_data_objects() if hasattr(each, "inputs")}
    return values, params, blocks
