"""Two classic two-stage models, with recourse variables for each scenario and made-up scenarios."""

import numpy as np
import pyomo.environ as pyo

import dromodels as dm

# The farmer's data are those of Birge and Louveaux, Introduction to Stochastic Programming, section 1.1.
CROPS = range(3)
MEAN_YIELDS = [2.5, 3.0, 20.0]
PLANTING_COSTS = [150, 230, 260]
NEEDS = [200, 240, 0]
BUYING_PRICES = [238, 210, 1000]
SELLING_PRICES = [170, 150, 36]
BEETS = 2
BEET_QUOTA = 6000
PRICE_BEYOND_QUOTA = 10
LAND = 500

OVERFLOW_COST = 1000


def relative_yields(n_scenarios, seed):
    return np.random.default_rng(seed).uniform(0.7, 1.3, (n_scenarios, len(CROPS)))


def distances(points):
    return np.abs(points[:, None] - points).sum(axis=2)


def farmer(relative, ball):
    yields = (relative * MEAN_YIELDS).tolist()
    m = pyo.ConcreteModel()
    m.SCENARIOS = pyo.RangeSet(0, len(yields) - 1)
    m.acres = pyo.Var(CROPS, domain=pyo.NonNegativeReals)
    m.bought = pyo.Var(m.SCENARIOS, CROPS, domain=pyo.NonNegativeReals)
    m.sold = pyo.Var(m.SCENARIOS, CROPS, bounds=lambda m, s, crop: (0, BEET_QUOTA if crop == BEETS else None))
    m.dumped = pyo.Var(m.SCENARIOS, domain=pyo.NonNegativeReals)
    m.land = pyo.Constraint(expr=sum(m.acres.values()) <= LAND)

    @m.Constraint(m.SCENARIOS, CROPS)
    def enough(m, s, crop):
        gone = m.sold[s, crop] + (m.dumped[s] if crop == BEETS else 0)
        return yields[s][crop] * m.acres[crop] + m.bought[s, crop] - gone >= NEEDS[crop]

    def trade(s):
        net = sum(BUYING_PRICES[crop] * m.bought[s, crop] - SELLING_PRICES[crop] * m.sold[s, crop] for crop in CROPS)
        return net - PRICE_BEYOND_QUOTA * m.dumped[s]

    m.risk = dm.WorstCaseExpectation(loss=dm.ScenarioLoss([trade(s) for s in m.SCENARIOS]), ambiguity=ball)
    m.cost = pyo.Objective(expr=sum(PLANTING_COSTS[crop] * m.acres[crop] for crop in CROPS) + m.risk.bound)
    return m


def server_location(ball, seed, n_servers=5, n_clients=25, n_scenarios=50):
    """Drawn as Ntaimo and Sen's instances are. Without a ball the model has the plain mean, and no block."""
    rng = np.random.default_rng(seed)
    fixed_costs = rng.integers(40, 81, n_servers).tolist()
    demands = rng.integers(0, 26, (n_clients, n_servers))
    capacity = 1.5 * demands.max(axis=1).sum() / n_servers
    demands = demands.tolist()
    is_present = rng.integers(0, 2, (n_scenarios, n_clients)).tolist()
    m = pyo.ConcreteModel()
    m.SERVERS = pyo.RangeSet(0, n_servers - 1)
    m.CLIENTS = pyo.RangeSet(0, n_clients - 1)
    m.SCENARIOS = pyo.RangeSet(0, n_scenarios - 1)
    m.open = pyo.Var(m.SERVERS, domain=pyo.Binary)
    m.serves = pyo.Var(m.SCENARIOS, m.CLIENTS, m.SERVERS, domain=pyo.Binary)
    m.overflow = pyo.Var(m.SCENARIOS, m.SERVERS, domain=pyo.NonNegativeReals)

    @m.Constraint(m.SCENARIOS, m.CLIENTS)
    def served(m, s, i):
        return sum(m.serves[s, i, j] for j in m.SERVERS) == is_present[s][i]

    @m.Constraint(m.SCENARIOS, m.SERVERS)
    def fits(m, s, j):
        return sum(demands[i][j] * m.serves[s, i, j] for i in m.CLIENTS) <= capacity * m.open[j] + m.overflow[s, j]

    @m.Expression(m.SCENARIOS)
    def recourse(m, s):
        revenue = sum(demands[i][j] * m.serves[s, i, j] for i in m.CLIENTS for j in m.SERVERS)
        return OVERFLOW_COST * sum(m.overflow[s, j] for j in m.SERVERS) - revenue

    losses = list(m.recourse.values())
    if ball is not None:
        m.risk = dm.WorstCaseExpectation(loss=dm.ScenarioLoss(losses), ambiguity=ball)
    second_stage = sum(losses) / n_scenarios if ball is None else m.risk.bound
    m.fixed_cost = pyo.Expression(expr=sum(fixed_costs[j] * m.open[j] for j in m.SERVERS))
    m.cost = pyo.Objective(expr=m.fixed_cost + second_stage)
    return m
