"""Solvers of each of Pyomo's interfaces, and a model that none of them finishes quickly."""

import numpy as np
import pyomo.environ as pyo
from pyomo.contrib import appsi
from pyomo.contrib.solver.common.factory import SolverFactory as NewSolverFactory

SOLVERS = {
    "cbc": lambda: pyo.SolverFactory("cbc"),
    "glpk": lambda: pyo.SolverFactory("glpk"),
    "appsi": appsi.solvers.Highs,
    "appsi as legacy": lambda: pyo.SolverFactory("appsi_highs"),
    "contrib": lambda: NewSolverFactory("highs"),
    "contrib as legacy": lambda: pyo.SolverFactory("highs"),
}


def market_split(sense=pyo.minimize, constant=0.0):
    """Cornuéjols and Dawande's hard family, with a planted split. So the optimum is `constant`, plus or minus 5."""
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 100, (6, 50))
    targets = weights @ rng.integers(0, 2, 50)
    m = pyo.ConcreteModel()
    m.take = pyo.Var(range(50), domain=pyo.Binary)
    m.miss = pyo.Var(range(6), [-1, 1], domain=pyo.NonNegativeReals)
    m.fee = pyo.Var(bounds=(5, 6))

    @m.Constraint(range(6))
    def split(m, i):
        return sum(weights[i, j] * m.take[j] for j in m.take) + m.miss[i, 1] - m.miss[i, -1] == targets[i]

    m.cost = pyo.Objective(expr=constant + sense * (m.fee + sum(m.miss.values())), sense=sense)
    return m
