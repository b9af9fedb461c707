"""Commit and schedule three generators on a ring of three buses, before the wind is known.

Then they adjust within the reserve that was bought, wind is spilled, or load is shed. The data is made up.

dromodels verify dispatch.py --set cvar_level=0.8
"""

from pathlib import Path

import pandas as pd
import pyomo.environ as pyo

import dromodels as dm

wind = pd.read_csv(Path(__file__).with_name("wind.csv"), index_col="hour")
generators = pd.DataFrame(
    {"bus": [0, 1, 2], "least": [40, 20, 5], "most": [150, 90, 60], "start": [300, 250, 80], "fuel": [18, 32, 70]},
    index=["coal", "gas", "peaker"],
)
farm_buses = {"coast": 1, "ridge": 2}
loads = [40, 70, 110]
RESERVE_COST = 6
SHED_COST = 500
LINE_LIMIT = 70

model = pyo.ConcreteModel("dispatch")
model.UNITS = pyo.Set(initialize=generators.index)
model.FARMS = pyo.Set(initialize=wind.columns)
model.BUSES = pyo.RangeSet(0, 2)
model.wind = pyo.Param(model.FARMS, initialize=wind.mean().to_dict(), mutable=True)

model.on = pyo.Var(model.UNITS, domain=pyo.Binary)
model.schedule = pyo.Var(model.UNITS, domain=pyo.NonNegativeReals)
model.reserve = pyo.Var(model.UNITS, domain=pyo.NonNegativeReals)
model.most = pyo.Constraint(model.UNITS, rule=lambda m, g: m.schedule[g] + m.reserve[g] <= generators.most[g] * m.on[g])
model.least = pyo.Constraint(
    model.UNITS, rule=lambda m, g: m.schedule[g] - m.reserve[g] >= generators.least[g] * m.on[g]
)

model.live = live = pyo.Block(doc="all that waits for the wind")
live.output = pyo.Var(model.UNITS)
live.wind_used = pyo.Var(model.FARMS, bounds=lambda _, farm: (0, model.wind[farm]))
live.shed = pyo.Var(model.BUSES, bounds=lambda _, bus: (0, loads[bus]))
live.flow = pyo.Var(model.BUSES, bounds=(-LINE_LIMIT, LINE_LIMIT), doc="from each bus to the next")
live.raised = pyo.Constraint(model.UNITS, rule=lambda b, g: b.output[g] <= model.schedule[g] + model.reserve[g])
live.lowered = pyo.Constraint(model.UNITS, rule=lambda b, g: b.output[g] >= model.schedule[g] - model.reserve[g])
live.around_the_ring = pyo.Constraint(expr=sum(live.flow.values()) == 0, doc="the lines have equal reactances")


@live.Constraint(model.BUSES)
def balance(b, bus):
    made = sum(b.output[g] for g in model.UNITS if generators.bus[g] == bus)
    blown = sum(b.wind_used[farm] for farm in model.FARMS if farm_buses[farm] == bus)
    return made + blown + b.shed[bus] + b.flow[(bus - 1) % 3] - b.flow[bus] == loads[bus]


@model.Objective()
def cost(m):
    ahead = sum(generators.start[g] * m.on[g] + RESERVE_COST * m.reserve[g] for g in m.UNITS)
    return ahead + sum(generators.fuel[g] * live.output[g] for g in m.UNITS) + SHED_COST * sum(live.shed.values())


problem = dm.TwoStage(
    model,
    uncertain_params=model.wind,
    second_stage_variables=[model.live],
    samples=wind,
    ambiguity=dm.WassersteinBall(3, order=1, norm=1),
    support=dm.Box(0, 80),
)
