"""Blocks whose maxima have two pieces with fixed slopes, against brute force and the explicit dual."""

import math

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.deadline import NEVER
from dromodels.models.user_model import user_model
from dromodels.solvers.blocks.choosing import first_relaxations
from dromodels.solvers.blocks.sorted_kinks import SortedKinks

HOLDING = 1.0
SHORTAGE = 3.0
BALLS = {
    "radius 0": dm.WassersteinBall(0),
    "order 1": dm.WassersteinBall(0.7),
    "order 2": dm.WassersteinBall(0.7, order=2),
    "order inf": dm.WassersteinBall(0.7, order=math.inf, norm=math.inf),
    "soft ball": dm.TransportBall(0.3, dm.SoftBallCost(0.5, dm.PowerPenalty(power=2))),
}


def demands(seed, n_samples=400):
    """Whole numbers, so that many kinks coincide."""
    return np.random.default_rng(seed).poisson([20, 35], (n_samples, 2)).astype(float)


def shop(demand, ball, **options):
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(range(2), initialize=0, mutable=True)
    m.order = pyo.Var(range(2), domain=pyo.NonNegativeReals)
    unmet = [m.demand[j] - m.order[j] for j in range(2)]
    loss = sum(dm.Maximum(-HOLDING * each, SHORTAGE * each) for each in unmet)
    m.risk = dm.WorstCaseExpectation(loss=loss, uncertain_params=m.demand, samples=demand, ambiguity=ball, **options)
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


def relaxation_of(m):
    with user_model(m) as model:
        return first_relaxations(model.program, [each.term for each in model.blocks], NEVER)[0]


def least_mean_cost(demand, weights):
    """Some demand is a best order."""
    unmet = demand[:, None] - demand[None]
    costs = np.maximum(-HOLDING * unmet, SHORTAGE * unmet)
    return np.average(costs, axis=0, weights=weights).min(axis=0).sum()


@pytest.mark.parametrize("support", [None, dm.Box(0)], ids=["unbounded", "no negative demand"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_order_1_adds_the_steepest_slope_to_the_best_mean(offset, support):
    demand = demands(0)
    weights = np.random.default_rng(1).integers(0, 4, len(demand))
    m = shop(demand + offset, dm.WassersteinBall(0.7, norm=1), weights=weights, support=support)
    assert isinstance(relaxation_of(m), SortedKinks)
    solution = dm.solve(m, "structured")
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(least_mean_cost(demand, weights) + 0.7 * SHORTAGE, rel=1e-6)


@pytest.mark.parametrize("ball", ["radius 0", "order 2", "order inf"])
def test_separate_items_match_the_explicit_dual(ball):
    m = shop(demands(2, 60), BALLS[ball])
    m.capacity = pyo.Constraint(expr=sum(m.order.values()) <= 50)
    assert isinstance(relaxation_of(m), SortedKinks)
    solution = dm.solve(m, "structured")
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(dm.solve(m, "clarabel").value, rel=2e-6)


@pytest.mark.parametrize("ball", BALLS)
def test_a_kink_in_the_total_matches_the_explicit_dual(ball):
    m = pyo.ConcreteModel()
    m.stock = pyo.Var(bounds=(0, 100))
    loss = dm.MaxAffine([[-1, -0.5], [2, 4]], [m.stock, 10 - 3 * m.stock])
    m.risk = dm.WorstCaseExpectation(loss=loss, samples=demands(3, 60), ambiguity=BALLS[ball])
    m.cost = pyo.Objective(expr=m.risk.bound + 0.2 * m.stock)
    assert isinstance(relaxation_of(m), SortedKinks)
    solution = dm.solve(m, "structured")
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(dm.solve(m, "clarabel").value, rel=2e-6)


def test_a_box_that_stops_the_steepest_move_is_heeded():
    demand = demands(4, 60)
    m = shop(demand, dm.WassersteinBall(40, norm=1), support=dm.Box(0, demand.max()))
    assert not isinstance(relaxation_of(m), SortedKinks)
    assert dm.solve(m).value < least_mean_cost(demand, None) + 40 * SHORTAGE - 1
