"""A robust knapsack that is small enough to enumerate, and on which branch and bound has to branch."""

import itertools

import numpy as np
import pyomo.environ as pyo

import dromodels as dm

N_ITEMS = 14
RADIUS = 1.0
_RANDOM = np.random.default_rng(3)
WEIGHTS = _RANDOM.integers(10, 100, (3, N_ITEMS))
CAPACITIES = WEIGHTS.sum(axis=1) // 2
PROFITS = WEIGHTS.mean(axis=0) + _RANDOM.normal(5, 3, (6, N_ITEMS))


def knapsack(norm=1, sure_profit=0.0):
    """Maximise the worst-case mean profit, over a Wasserstein ball of order 1."""
    m = pyo.ConcreteModel()
    m.take = pyo.Var(range(N_ITEMS), domain=pyo.Binary)
    m.fits = pyo.ConstraintList()
    for weights, capacity in zip(WEIGHTS.tolist(), CAPACITIES.tolist(), strict=True):
        m.fits.add(sum(weight * m.take[item] for item, weight in enumerate(weights)) <= capacity)
    loss = dm.MaxAffine([[-take for take in m.take.values()]], [-sure_profit])
    m.risk = dm.WorstCaseExpectation(loss=loss, samples=PROFITS, ambiguity=dm.WassersteinBall(RADIUS, norm=norm))
    m.profit = pyo.Objective(expr=-m.risk.bound, sense=pyo.maximize)
    return m


def best_profit(norm=1):
    """The mean less the radius times the dual norm, at the best of all choices that fit."""
    choices = np.array(list(itertools.product([0, 1], repeat=N_ITEMS)))
    choices = choices[(choices @ WEIGHTS.T <= CAPACITIES).all(axis=1)]
    dual_norms = np.linalg.norm(choices, {1: np.inf, 2: 2}[norm], axis=1)
    return (choices @ PROFITS.mean(axis=0) - RADIUS * dual_norms).max()
