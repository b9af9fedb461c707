"""Plan production within the machines' hours, before demand is known. The data is made up.

dromodels solve plan.py --data plan.dat --samples history.csv --set radius=5
"""

import pyomo.environ as pyo

import dromodels as dm

model = pyo.AbstractModel()
model.PRODUCTS = pyo.Set()
model.MACHINES = pyo.Set()
model.unit_cost = pyo.Param(model.PRODUCTS)
model.price = pyo.Param(model.PRODUCTS)
model.hours = pyo.Param(model.PRODUCTS, model.MACHINES)
model.available = pyo.Param(model.MACHINES)
model.radius = pyo.Param(within=pyo.NonNegativeReals)

# plan.dat holds a few weeks. --samples replaces them by the rows of a table with one column a product.
model.WEEKS = pyo.Set()
model.history = pyo.Param(model.WEEKS, model.PRODUCTS, within=pyo.NonNegativeReals)
model.demand = pyo.Param(model.PRODUCTS, mutable=True, doc="uncertain")

model.make = pyo.Var(model.PRODUCTS, domain=pyo.NonNegativeReals)


@model.Constraint(model.MACHINES)
def within_hours(m, machine):
    return sum(m.hours[p, machine] * m.make[p] for p in m.PRODUCTS) <= m.available[machine]


def minus_revenue(m):
    """We sell the lesser of what is made and what is wanted."""
    return sum(dm.Maximum(-m.price[p] * m.make[p], -m.price[p] * m.demand[p]) for p in m.PRODUCTS)


model.sales = dm.WorstCaseExpectation(
    loss=minus_revenue,
    uncertain_params=lambda m: m.demand,
    samples=lambda m: m.history,
    ambiguity=lambda m: dm.WassersteinBall(m.radius, order=2),
)


@model.Objective(sense=pyo.maximize)
def profit(m):
    return -m.sales.bound - sum(m.unit_cost[p] * m.make[p] for p in m.PRODUCTS)
