"""Place stock at four sites before demand is known. Then ship it between them, and rush in what is still missing.

The model is deterministic, and `dm.TwoStage` makes it robust without an edit. The data is made up.

dromodels solve network.py --set radius=2 --plot worst.png
"""

import math
from pathlib import Path

import pandas as pd
import pyomo.environ as pyo

import dromodels as dm

history = pd.read_csv(Path(__file__).with_name("demands.csv"), index_col="week")
places = {"north": (0, 4), "east": (3, 1), "south": (0, -3), "west": (-4, 0)}

model = pyo.ConcreteModel("network")
model.SITES = pyo.Set(initialize=list(places))
model.LANES = pyo.Set(initialize=[(i, j) for i in places for j in places if i != j])
model.demand = pyo.Param(model.SITES, initialize=history.mean().to_dict(), mutable=True)
model.rush_cost = pyo.Param(initialize=60, mutable=True)

model.stock = pyo.Var(model.SITES, bounds=(0, 40))
model.ship = pyo.Var(model.LANES, domain=pyo.NonNegativeReals)
model.rush = pyo.Var(model.SITES, domain=pyo.NonNegativeReals)


@model.Constraint(model.SITES)
def served(m, site):
    return m.stock[site] + sum(m.ship[:, site]) - sum(m.ship[site, :]) + m.rush[site] >= m.demand[site]


@model.Objective()
def cost(m):
    shipping = sum(math.dist(places[i], places[j]) * m.ship[i, j] for i, j in m.LANES)
    return 10 * sum(m.stock.values()) + shipping + m.rush_cost * sum(m.rush.values())


problem = dm.TwoStage(
    model,
    uncertain_params=model.demand,
    second_stage_variables=[model.ship, model.rush],
    samples=history,
    ambiguity=dm.WassersteinBall(1, order=2),
    support=dm.Box(0, 60),
)
