"""Buy whole pallets from three suppliers, at prices that are not yet known. The data is made up.

dromodels solve suppliers.py --set radius=1
"""

from pathlib import Path

import pandas as pd
import pyomo.environ as pyo

import dromodels as dm

history = pd.read_csv(Path(__file__).with_name("prices.csv"))

model = pyo.ConcreteModel()
model.SUPPLIERS = pyo.Set(initialize=["north", "south", "coast"])
model.needed = pyo.Param(initialize=40, mutable=True)
model.price = pyo.Param(model.SUPPLIERS, mutable=True, doc="uncertain")

model.buy = pyo.Var(model.SUPPLIERS, domain=pyo.NonNegativeIntegers, bounds=(0, 30))
model.enough = pyo.Constraint(expr=sum(model.buy.values()) >= model.needed)

model.bill = dm.WorstCaseCVaR(
    loss=sum(model.price[s] * model.buy[s] for s in model.SUPPLIERS),
    uncertain_params=model.price,
    samples=history,
    ambiguity=dm.WassersteinBall(0.5, norm=1),
    cvar_level=0.75,
)
model.cost = pyo.Objective(expr=model.bill.bound)

if __name__ == "__main__":
    print(dm.solve(model))
