"""Users' own Pyomo models, for the benchmarks and the tests."""

import numpy as np
import pyomo.environ as pyo

import dromodels as dm


def mean_cvar_model(returns, ball, support=None, aversion=10, level=0.8):
    m, steep = pyo.ConcreteModel(), aversion / (1 - level)
    m.x, m.tau = pyo.Var(range(returns.shape[1]), domain=pyo.NonNegativeReals), pyo.Var()
    m.invested = pyo.Constraint(expr=sum(m.x.values()) == 1)
    slopes = [[-x for x in m.x.values()], [-(1 + steep) * x for x in m.x.values()]]
    loss = dm.MaxAffine(slopes, [aversion * m.tau, (aversion - steep) * m.tau])
    m.risk = dm.WorstCaseExpectation(loss=loss, samples=returns, ambiguity=ball, support=support)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def facilities(ball):
    rng, m = np.random.default_rng(0), pyo.ConcreteModel()
    rates, sites, towns = rng.uniform(0.2, 3, (10, 20)), range(10), range(20)
    m.open, m.serve = pyo.Var(sites, domain=pyo.Binary), pyo.Var(sites, towns, bounds=(0, 1))
    m.once = pyo.Constraint(towns, rule=lambda m, j: sum(m.serve[:, j]) == 1)
    m.only_open = pyo.Constraint(sites, towns, rule=lambda m, f, j: m.serve[f, j] <= m.open[f])
    loss = dm.MaxAffine([[sum(rates[f, j] * m.serve[f, j] for f in sites) for j in towns]], [0])
    m.risk = dm.WorstCaseExpectation(loss=loss, samples=rng.uniform(0, 3, (100, 20)), ambiguity=ball)
    m.cost = pyo.Objective(expr=4 * sum(m.open.values()) + m.risk.bound)
    return m
