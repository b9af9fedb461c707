"""Deterministic models as people write them. Each function returns the model, its uncertain Param and its recourse."""

import numpy as np
import pyomo.environ as pyo

import dromodels as dm


def network(stock_cost, rush_cost, ship_cost):
    """Stock is placed first. Then it is shipped between sites, and what is still missing is rushed in."""
    m = pyo.ConcreteModel("network")
    m.SITES = pyo.RangeSet(0, len(stock_cost) - 1)
    m.LANES = pyo.Set(initialize=[(i, j) for i in m.SITES for j in m.SITES if i != j])
    m.demand = pyo.Param(m.SITES, initialize=5.0, mutable=True)
    m.stock = pyo.Var(m.SITES, bounds=(0, 10))
    m.ship = pyo.Var(m.LANES, domain=pyo.NonNegativeReals)
    m.rush = pyo.Var(m.SITES, domain=pyo.NonNegativeReals)

    @m.Constraint(m.SITES)
    def served(m, j):
        net_inflow = sum(m.ship[i, j] - m.ship[j, i] for i in m.SITES if i != j)
        return m.stock[j] + m.rush[j] + net_inflow >= m.demand[j]

    at_sites = sum(stock_cost[j] * m.stock[j] + rush_cost[j] * m.rush[j] for j in m.SITES)
    m.cost = pyo.Objective(expr=at_sites + sum(ship_cost[i][j] * m.ship[i, j] for i, j in m.LANES))
    return m, m.demand, [m.ship, m.rush]


def facilities(open_cost, capacity, ship_cost, unmet_cost):
    """Plants are opened first, and then serve the towns as far as they can."""
    m = pyo.ConcreteModel("facilities")
    m.PLANTS = pyo.RangeSet(0, len(open_cost) - 1)
    m.TOWNS = pyo.RangeSet(0, len(ship_cost[0]) - 1)
    m.demand = pyo.Param(m.TOWNS, initialize=5.0, mutable=True)
    m.open = pyo.Var(m.PLANTS, domain=pyo.Binary)
    m.ship = pyo.Var(m.PLANTS, m.TOWNS, domain=pyo.NonNegativeReals)
    m.unmet = pyo.Var(m.TOWNS, domain=pyo.NonNegativeReals)
    m.fits = pyo.Constraint(m.PLANTS, rule=lambda m, i: sum(m.ship[i, :]) <= capacity[i] * m.open[i])
    m.served = pyo.Constraint(m.TOWNS, rule=lambda m, j: sum(m.ship[:, j]) + m.unmet[j] >= m.demand[j])
    shipping = sum(ship_cost[i][j] * m.ship[i, j] for i, j in m.ship)
    opening = sum(open_cost[i] * m.open[i] for i in m.PLANTS)
    m.cost = pyo.Objective(expr=opening + shipping + unmet_cost * sum(m.unmet.values()))
    return m, m.demand, [m.ship, m.unmet]


def farmer():
    """Birge and Louveaux's farmer, as a cost. The yields multiply the acres."""
    m = pyo.ConcreteModel("farmer")
    m.CROPS = pyo.Set(initialize=["wheat", "corn", "beets"])
    m.crop_yield = pyo.Param(m.CROPS, initialize={"wheat": 2.5, "corn": 3.0, "beets": 20.0}, mutable=True)
    m.acres = pyo.Var(m.CROPS, domain=pyo.NonNegativeReals)
    m.land = pyo.Constraint(expr=sum(m.acres.values()) <= 500)
    state_farmers_recourse(m, m.acres, m.crop_yield)
    m.cost = pyo.Objective(expr=planting_cost(m.acres) + m.trade)
    return m, m.crop_yield, [m.buy, m.sell, m.dump]


def planting_cost(acres):
    return 150 * acres["wheat"] + 230 * acres["corn"] + 260 * acres["beets"]


def state_farmers_recourse(block, acres, yields):
    block.buy = pyo.Var(["wheat", "corn"], domain=pyo.NonNegativeReals)
    block.sell = pyo.Var(["wheat", "corn", "beets"], bounds=lambda _, crop: (0, 6000 if crop == "beets" else None))
    block.dump = pyo.Var(domain=pyo.NonNegativeReals)
    buy, sell = block.buy, block.sell
    block.wheat = pyo.Constraint(expr=yields["wheat"] * acres["wheat"] + buy["wheat"] - sell["wheat"] >= 200)
    block.corn = pyo.Constraint(expr=yields["corn"] * acres["corn"] + buy["corn"] - sell["corn"] >= 240)
    block.beets = pyo.Constraint(expr=sell["beets"] + block.dump <= yields["beets"] * acres["beets"])
    sales = 170 * sell["wheat"] + 150 * sell["corn"] + 36 * sell["beets"] + 10 * block.dump
    block.trade = pyo.Expression(expr=238 * buy["wheat"] + 210 * buy["corn"] - sales)


def inventory(n_periods, order_cost, holding, backlog):
    """All orders are placed first. Each period's stock or backlog follows from the last."""
    m = pyo.ConcreteModel("inventory")
    m.PERIODS = pyo.RangeSet(0, n_periods - 1)
    m.demand = pyo.Param(m.PERIODS, initialize=5.0, mutable=True)
    m.order = pyo.Var(m.PERIODS, domain=pyo.NonNegativeReals)
    m.held = pyo.Var(m.PERIODS, domain=pyo.NonNegativeReals)
    m.owed = pyo.Var(m.PERIODS, domain=pyo.NonNegativeReals)

    @m.Constraint(m.PERIODS)
    def balance(m, t):
        before = m.held[t - 1] - m.owed[t - 1] if t else 0
        return m.held[t] - m.owed[t] == before + m.order[t] - m.demand[t]

    costs = (order_cost * m.order[t] + holding * m.held[t] + backlog * m.owed[t] for t in m.PERIODS)
    m.cost = pyo.Objective(expr=sum(costs))
    return m, m.demand, [m.held, m.owed]


def network_data(n_sites, n_samples, seed):
    """Sites in a square, with demands in [0, 10] that share a common factor."""
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, 10, (n_sites, 2))
    costs = rng.uniform(8, 12, n_sites), rng.uniform(40, 50, n_sites), np.linalg.norm(places[:, None] - places, axis=2)
    demands = 5 + rng.normal(0, 1, (n_samples, 1)) + rng.normal(0, 2, (n_samples, n_sites))
    return [each.tolist() for each in costs], demands.clip(0, 10)


def two_stage(parts, samples, ambiguity, **options):
    """`parts` are what each of the functions above returns."""
    model, uncertain, recourse = parts
    return dm.TwoStage(
        model,
        uncertain_params=uncertain,
        second_stage_variables=recourse,
        samples=samples,
        ambiguity=ambiguity,
        **options,
    )
