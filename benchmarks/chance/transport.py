"""The transport problem of Chen, Kuhn and Wiesemann: all customers' demands must be met at once, often enough."""

from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo

import dromodels as dm

PROBABILITY = 0.9
N_PLANTS = 5


@dataclass(frozen=True)
class Network:
    costs: np.ndarray
    capacities: np.ndarray
    demands: np.ndarray

    @classmethod
    def drawn(cls, n_customers, n_samples, seed, is_skewed=False):
        """Sites lie in a square, and the plants have 50% to spare. Demands are uniform, or lognormal and correlated."""
        rng = np.random.default_rng(seed)
        plants = rng.uniform(0, 10, (N_PLANTS, 1, 2))
        customers = rng.uniform(0, 10, (n_customers, 2))
        means = rng.uniform(0, 10, n_customers)
        if is_skewed:
            demands = means * rng.lognormal(rng.normal(0, 0.15, (n_samples, 1)), 0.25, (n_samples, n_customers))
        else:
            demands = means * rng.uniform(0.8, 1.2, (n_samples, n_customers))
        shares = rng.uniform(0, 1, N_PLANTS)
        capacities = 1.5 * demands.sum(axis=1).max() * shares / shares.sum()
        return cls(np.linalg.norm(plants - customers, axis=2), capacities, demands)


def _shipping(network):
    m = pyo.ConcreteModel()
    m.PLANTS = pyo.RangeSet(0, N_PLANTS - 1)
    m.CUSTOMERS = pyo.RangeSet(0, network.demands.shape[1] - 1)
    m.ship = pyo.Var(m.PLANTS, m.CUSTOMERS, domain=pyo.NonNegativeReals)
    m.capacity = pyo.Constraint(m.PLANTS, rule=lambda m, i: sum(m.ship[i, :]) <= network.capacities[i])
    m.supply = pyo.Expression(m.CUSTOMERS, rule=lambda m, j: sum(m.ship[i, j] for i in m.PLANTS))
    m.cost = pyo.Objective(expr=sum(network.costs[i, j] * m.ship[i, j] for i, j in m.ship))
    return m


def pyomo_model(network, ball, method="auto"):
    m = _shipping(network)
    m.demand = pyo.Param(m.CUSTOMERS, initialize=0, mutable=True)
    m.served = dm.ChanceConstraint(
        loss=dm.Maximum(*(m.demand[j] - m.supply[j] for j in m.CUSTOMERS)),
        uncertain_params=m.demand,
        samples=network.demands,
        ambiguity=ball,
        probability=PROBABILITY,
        method=method,
    )
    return m


def plain_big_m(network, radius):
    """The program as those authors state it. M bounds every distance to failure, and every shortfall."""
    demands = network.demands.tolist()
    big_m = max(network.capacities.sum() - network.demands.min(), network.demands.max())
    m = _shipping(network)
    m.SAMPLES = pyo.RangeSet(0, len(demands) - 1)
    m.fails = pyo.Var(m.SAMPLES, domain=pyo.Binary)
    m.margin = pyo.Var(domain=pyo.NonNegativeReals)
    m.shortfall = pyo.Var(m.SAMPLES, domain=pyo.NonNegativeReals)
    m.safe = pyo.Constraint(expr=(1 - PROBABILITY) * m.margin - sum(m.shortfall.values()) / len(demands) >= radius)
    m.at_zero = pyo.Constraint(m.SAMPLES, rule=lambda m, i: big_m * (1 - m.fails[i]) >= m.margin - m.shortfall[i])

    @m.Constraint(m.SAMPLES, m.CUSTOMERS)
    def distance(m, i, j):
        return m.supply[j] - demands[i][j] + big_m * m.fails[i] >= m.margin - m.shortfall[i]

    return m
