"""The same jobs by other tools."""

import numpy as np
import pyomo.environ as pyo

from benchmarks.two_stage import models


def rsome_network(costs, demands, radius, follows_distance):
    """Order 1 and norm 1 on [0, 10], with each sample's recourse affine in the demand.

    If it also `follows_distance` from the sample, as in RSOME's manual, the rules are far better and far slower.
    """
    import rsome
    from rsome import dro

    stock_cost, rush_cost, ship_cost = map(np.array, costs)
    n_samples, n_sites = demands.shape
    model = dro.Model(n_samples)
    demand = model.rvar(n_sites)
    distance = model.rvar()
    ambiguity = model.ambiguity()
    for row in range(n_samples):
        ambiguity[row].suppset(demand >= 0, demand <= 10, rsome.norm(demand - demands[row], 1) <= distance)
    ambiguity.exptset(rsome.E(distance) <= radius)
    ambiguity.probset(model.p == 1 / n_samples)
    stock = model.dvar(n_sites)
    ship = model.dvar((n_sites, n_sites))
    rush = model.dvar(n_sites)
    for recourse in (ship, rush):
        recourse.adapt(demand)
        if follows_distance:
            recourse.adapt(distance)
        for row in range(n_samples):
            recourse.adapt(row)
    model.minsup(stock_cost @ stock + rsome.E((ship_cost * ship).sum() + rush_cost @ rush), ambiguity)
    model.st(stock + rush + ship.sum(axis=0) - ship.sum(axis=1) >= demand, ship >= 0, rush >= 0)
    model.st(stock >= 0, stock <= 10)
    model.solve(display=False)
    return model.get()


def extensive_farmer(yields):
    """The plain mean over a block for each scenario, by Pyomo and HiGHS."""
    m = pyo.ConcreteModel()
    crops = ["wheat", "corn", "beets"]
    m.acres = pyo.Var(crops, domain=pyo.NonNegativeReals)
    m.land = pyo.Constraint(expr=sum(m.acres.values()) <= 500)
    m.scenario = pyo.Block(range(len(yields)))
    for block, row in zip(m.scenario.values(), yields.tolist(), strict=True):
        models.state_farmers_recourse(block, m.acres, dict(zip(crops, row, strict=True)))
    trade = pyo.quicksum(block.trade for block in m.scenario.values())
    m.cost = pyo.Objective(expr=models.planting_cost(m.acres) + trade / len(yields))
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m))
