"""Stock up now, and rush in what is lacking once demand is known: two stages, with a scenario for each row.

The data is made up.

dromodels solve rush.py --samples history.csv
"""

import pyomo.environ as pyo

import dromodels as dm

model = pyo.AbstractModel()
model.PRODUCTS = pyo.Set(initialize=["chairs", "tables"])
model.unit_cost = pyo.Param(model.PRODUCTS, initialize={"chairs": 18, "tables": 55})
model.markup = pyo.Param(initialize=1.8, doc="the cost of a rushed unit, over that of a stocked one")

# Nothing here gives this set members, so --samples does, and fills the Param that it indexes.
model.SCENARIOS = pyo.Set()
model.demand = pyo.Param(model.SCENARIOS, model.PRODUCTS)

model.stock = pyo.Var(model.PRODUCTS, domain=pyo.NonNegativeReals)
model.rush = pyo.Var(model.SCENARIOS, model.PRODUCTS, domain=pyo.NonNegativeReals)


@model.Constraint(model.SCENARIOS, model.PRODUCTS)
def meets_demand(m, s, p):
    return m.stock[p] + m.rush[s, p] >= m.demand[s, p]


def rush_costs(m):
    return dm.ScenarioLoss([m.markup * sum(m.unit_cost[p] * m.rush[s, p] for p in m.PRODUCTS) for s in m.SCENARIOS])


model.recourse = dm.WorstCaseExpectation(loss=rush_costs, ambiguity=dm.DivergenceBall(0.1, dm.KL()))


@model.Objective()
def cost(m):
    return sum(m.unit_cost[p] * m.stock[p] for p in m.PRODUCTS) + m.recourse.bound
