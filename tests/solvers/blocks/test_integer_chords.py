"""Blocks that each depend on one integer, against the best of all whole numbers."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import minimize_scalar

import dromodels as dm
from dromodels.deadline import NEVER
from dromodels.models.user_model import user_model
from dromodels.solvers.blocks.choosing import first_relaxations
from dromodels.solvers.blocks.integer_chords import IntegerChords
from tests.helpers import solved, worst

SHORTAGES = [2.0, 5.0, 3.5]
CAPACITY = 9
CASES = {
    "order 2": (dm.WassersteinBall(0.7, order=2), None),
    "order 2 in a box": (dm.WassersteinBall(1.5, order=2), dm.Box(0, 7)),
    "KL": (dm.DivergenceBall(0.2, dm.KL()), None),
    "total variation": (dm.DivergenceBall(0.2, dm.TotalVariation()), None),
    "regularized": (dm.RegularizedBall(0.1, dm.ChiSquared(), dm.SoftBallCost(0.2, dm.PowerPenalty())), None),
}


def stock_model(demand, ball, support, cvar_level=None):
    m = pyo.ConcreteModel()
    items = range(demand.shape[1])
    m.stock = pyo.Var(items, domain=pyo.NonNegativeIntegers)
    arguments = {
        "loss": lambda m, j: dm.MaxAffine([-1, SHORTAGES[j % 3]], [m.stock[j], -SHORTAGES[j % 3] * m.stock[j]]),
        "samples": lambda m, j: demand[:, j],
        "ambiguity": ball,
        "support": support,
    }
    if cvar_level is None:
        m.risk = dm.WorstCaseExpectation(items, **arguments)
    else:
        m.risk = dm.WorstCaseCVaR(items, cvar_level=cvar_level, **arguments)
    m.capacity = pyo.Constraint(expr=sum(m.stock.values()) <= CAPACITY * len(items) // 3)
    m.cost = pyo.Objective(expr=sum(m.risk[j].bound for j in items))
    return m


def worst_risk(stock, shortage, demand, ball, support, cvar_level):
    slopes = np.array([-1, shortage])
    if cvar_level is None:
        return worst(dm.MaxAffine(slopes, -slopes * stock), demand, ball, support=support).value

    def at_threshold(threshold):
        excess = dm.MaxAffine([*slopes, 0], [*(-slopes * stock - threshold), 0])
        return threshold + worst(excess, demand, ball, support=support).value / (1 - cvar_level)

    return minimize_scalar(at_threshold, bounds=(0, 60), options={"xatol": 1e-8}).fun


def stock_costs(demand, *arguments):
    """A row for each item, and a column for each stock."""
    by_item = zip(itertools.cycle(SHORTAGES), demand.T)
    return np.array([[worst_risk(stock, *item, *arguments) for stock in range(9)] for item in by_item])


def least_total(costs):
    splits = (each for each in itertools.product(range(costs.shape[1]), repeat=3) if sum(each) <= CAPACITY)
    return min(costs[range(3), split].sum() for split in splits)


@pytest.mark.parametrize(("name", "cvar_level"), [(name, None) for name in CASES] + [("order 2", 0.7), ("KL", 0.7)])
def test_the_optimum_is_the_best_of_all_stocks(name, cvar_level):
    demand = np.random.default_rng(4).uniform(0, 7, (12, 3))
    m = stock_model(demand, *CASES[name], cvar_level)
    with user_model(m) as opened:
        relaxations = first_relaxations(opened.program, [each.term for each in opened.blocks], NEVER)
    assert all(isinstance(each, IntegerChords) for each in relaxations)
    costs = stock_costs(demand, *CASES[name], cvar_level)
    assert solved(m, "structured").value == pytest.approx(least_total(costs), rel=1e-6)


@pytest.mark.parametrize(("offset", "limit"), [(0, 1e12), (10**8, 1e13), (10**6, 1e30)])
@pytest.mark.parametrize("name", ["order 2", "KL"])
def test_chords_from_far_out_do_not_cut_off_the_optimum(name, offset, limit):
    demand = np.random.default_rng(6).integers(0, 56, (12, 3)) / 8
    m = stock_model(demand + offset, *CASES[name])
    m.capacity.set_value(sum(m.stock.values()) <= limit)
    best_stocks = stock_costs(demand, *CASES[name], None).argmin(axis=1)
    assert list(solved(m).decision["stock"].values()) == list(best_stocks + offset)


def test_many_items_are_stocked_as_the_greedy_method_does():
    demand = np.random.default_rng(5).uniform(0, 7, (15, 45))
    costs = stock_costs(demand, *CASES["order 2"], None)
    best_units = np.sort(np.diff(costs).ravel())[: CAPACITY * 15]
    expected = costs[:, 0].sum() + best_units.clip(max=0).sum()
    assert solved(stock_model(demand, *CASES["order 2"]), "structured").value == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("loss_of", [lambda gap: dm.Maximum(gap, -3 * gap), dm.Squared], ids=["maximum", "square"])
@pytest.mark.parametrize(("first_lot", "lot"), [(0.5, 1.25), (8, -0.75)])
def test_stock_that_comes_in_lots(first_lot, lot, loss_of, name):
    ball, support = CASES[name]
    demand = np.random.default_rng(6).uniform(0, 7, (12, 3))
    m = pyo.ConcreteModel()
    m.lots = pyo.Var(range(3), domain=pyo.NonNegativeIntegers, bounds=(0, 8))
    m.stock = pyo.Var(range(3))
    m.demand = pyo.Param(range(3), mutable=True, initialize=0)
    m.in_lots = pyo.Constraint(range(3), rule=lambda m, j: 2 * m.stock[j] == 2 * first_lot + 2 * lot * m.lots[j])
    m.capacity = pyo.Constraint(expr=sum(m.lots.values()) <= CAPACITY)
    m.risk = dm.WorstCaseExpectation(
        range(3),
        loss=lambda m, j: loss_of(m.stock[j] - m.demand[j]),
        uncertain_params=lambda m, j: m.demand[j],
        samples=lambda m, j: demand[:, j],
        ambiguity=ball,
        support=support,
    )
    m.cost = pyo.Objective(expr=sum(m.risk[j].bound for j in range(3)))
    with user_model(m) as opened:
        relaxations = first_relaxations(opened.program, [each.term for each in opened.blocks], NEVER)
    assert all(isinstance(each, IntegerChords) for each in relaxations)

    def cost(stock, item):
        gap = dm.MaxAffine([[-1]], [stock])
        loss = dm.Squared(gap) if loss_of is dm.Squared else dm.MaxAffine([-1, 3], [stock, -3 * stock])
        return worst(loss, item, ball, support=support).value

    costs = np.array([[cost(first_lot + lot * count, item) for count in range(9)] for item in demand.T])
    assert solved(m).value == pytest.approx(least_total(costs), rel=1e-6)
