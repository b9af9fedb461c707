"""Recourse that can fail: the decision serves every outcome in reach, or the result shows one that none can serve."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

import dromodels as dm
from benchmarks.two_stage.models import inventory, two_stage

DEMANDS = np.array([[2.0, 3, 1], [4, 1, 2], [1, 1, 5]])
SHIP_COSTS = np.array([[1.0, 2, 4], [3, 1, 1]])
# The first depot cannot reach the last town.
LANES = [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]


def depots(most_stock=30.0):
    """Nothing can be bought in a rush, so the stock must cover any demand."""
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(["a", "b", "c"], initialize=2.0, mutable=True)
    towns = list(m.demand.index_set())
    m.stock = pyo.Var([0, 1], bounds=(0, most_stock))
    m.ship = pyo.Var(LANES, domain=pyo.NonNegativeReals)
    m.held = pyo.Constraint([0, 1], rule=lambda m, i: sum(m.ship[i, :]) <= m.stock[i])
    m.served = pyo.Constraint(towns, rule=lambda m, town: sum(m.ship[:, towns.index(town)]) >= m.demand[town])
    m.cost = pyo.Objective(
        expr=2 * m.stock[0] + 3 * m.stock[1] + sum(SHIP_COSTS[lane] * m.ship[lane] for lane in LANES)
    )
    return m, m.demand, [m.ship]


def on_corners(corners_by_sample, prices_by_sample, budget):
    """The dual over these points, with a copy of the shipments for each: stock, λ, a level a sample, and the copies."""
    points = [
        (i, point, price)
        for i, each in enumerate(corners_by_sample)
        for point, price in zip(each, prices_by_sample[i], strict=True)
    ]
    width = 6 + len(LANES) * len(points)
    rows, limits = [], []
    for number, (i, point, price) in enumerate(points):
        ship = np.eye(width)[6 + len(LANES) * number :][: len(LANES)]
        unit = np.eye(width)
        rows += [sum(ship[k] for k, lane in enumerate(LANES) if lane[0] == depot) - unit[depot] for depot in (0, 1)]
        rows += [-sum(ship[k] for k, lane in enumerate(LANES) if lane[1] == town) for town in range(3)]
        rows.append([SHIP_COSTS[lane] for lane in LANES] @ ship - price * unit[2] - unit[3 + i])
        limits += [0, 0, *-np.array(point), 0]
    return linprog([2, 3, budget, 1 / 3, 1 / 3, 1 / 3, *np.zeros(width - 6)], rows, limits).fun


def test_a_wasserstein_ball_needs_a_recourse_on_the_whole_support():
    result = dm.verify(two_stage(depots(), DEMANDS, dm.WassersteinBall(0.8, 1, 1), support=dm.Box(0, 6)))
    corners = [list(itertools.product(*((0, value, 6) for value in sample))) for sample in DEMANDS]
    prices = [np.abs(np.array(each) - sample).sum(axis=1) for each, sample in zip(corners, DEMANDS, strict=True)]
    assert result.verified, result
    assert result.value == pytest.approx(on_corners(corners, prices, 0.8))
    assert sum(result.decision["stock"].values()) == pytest.approx(18)


@pytest.mark.parametrize("norm", [1, np.inf])
def test_a_hard_ball_needs_one_only_near_the_samples(norm):
    steps = np.vstack([np.eye(3), -np.eye(3)]) if norm == 1 else np.array(list(itertools.product((-1, 1), repeat=3)))
    result = dm.verify(two_stage(depots(), DEMANDS, dm.WassersteinBall(0.5, np.inf, norm)))
    assert result.verified, result
    assert result.value == pytest.approx(on_corners(DEMANDS[:, None] + 0.5 * steps, np.zeros((3, len(steps))), 0))


def test_a_polyhedron_needs_one_only_at_its_own_corners():
    support = dm.Polyhedron(np.vstack([-np.eye(3), np.ones(3)]), [0, 0, 0, 8])
    solution = dm.solve(two_stage(depots(), DEMANDS, dm.WassersteinBall(100, 1, 2), support=support))
    assert solution.status == "optimal"
    corners = [np.vstack([8 * np.eye(3)])] * 3
    levels = on_corners(corners, np.zeros((3, 3)), 0)
    assert solution.value == pytest.approx(levels)


@pytest.mark.parametrize(
    ("ball", "support"),
    [
        pytest.param(dm.WassersteinBall(0.1, 1, 1), dm.Box(0, 6), id="a box"),
        pytest.param(dm.WassersteinBall(0.1, 2, 2), None, id="no support"),
        pytest.param(dm.WassersteinBall(0.9, np.inf, 2), None, id="a hard ball"),
        pytest.param(dm.DivergenceBall(0.1, dm.KL()), None, id="the samples"),
        pytest.param(dm.TransportBall(0.1, dm.MatrixCost(1 - np.eye(3))), None, id="a cost matrix"),
    ],
)
def test_an_infeasible_problem_shows_an_outcome_that_no_stock_serves(ball, support):
    most_stock = 5.5 if isinstance(ball, dm.WassersteinBall) else 4.5
    parts = depots(most_stock)
    problem = two_stage(parts, DEMANDS, ball, support=support)
    solution = dm.solve(problem)
    assert solution.status == "infeasible"
    (outcome,) = solution.unserved
    a, b, c = outcome.values()
    assert c > most_stock or a + b + c > 2 * most_stock
    assert f"demand[c] = {c:.6g}" in solution.notes[0] and "served[c]" in solution.notes[0]
    assert problem.recourse({"stock": {0: most_stock, 1: most_stock}}, outcome).status == "infeasible"
    assert parts[0].stock[0].value is None


def test_a_decision_without_limits_cannot_keep_up_with_an_unbounded_support():
    solution = dm.solve(two_stage(depots(None), DEMANDS, dm.WassersteinBall(0.1)))
    assert solution.status == "infeasible"
    assert "rises" in solution.notes[0] and "bound the support" in solution.notes[0]


def blend():
    """There is no recourse. The mix must be strong enough, whatever the strength of its parts."""
    m = pyo.ConcreteModel()
    m.strength = pyo.Param([0, 1], initialize=2.0, mutable=True)
    m.amount = pyo.Var([0, 1], bounds=(0, 10))
    m.strong = pyo.Constraint(expr=sum(m.strength[j] * m.amount[j] for j in (0, 1)) >= 10)
    m.cost = pyo.Objective(expr=sum(m.amount.values()))
    return m, m.strength, []


def test_a_constraint_without_recourse_holds_wherever_the_ball_reaches():
    solution = dm.verify(two_stage(blend(), [[2.0, 2], [3, 2.5]], dm.WassersteinBall(0.5, np.inf, 2)))
    # Equal amounts t give 4t − 0.5 √2 t at worst.
    assert solution.verified, solution
    assert solution.value == pytest.approx(20 / (4 - 0.5 * np.sqrt(2)))


def test_a_forgotten_second_stage_variable_is_found_by_two_outcomes():
    m, demand, _ = inventory(1, 1, 1, 3)
    solution = dm.solve(two_stage((m, demand, []), [2.0, 5.0], dm.DivergenceBall(0.1, dm.KL())))
    assert solution.status == "infeasible"
    assert sorted(outcome["demand[0]"] for outcome in solution.unserved) == [2, 5]
    assert "balance[0]" in solution.notes[0] and "second_stage_variables" in solution.notes[0]


@pytest.mark.parametrize("is_first_stage", [True, False])
def test_a_missing_limit_in_either_stage_is_unbounded(is_first_stage):
    m, demand, recourse = depots()
    m.sell = pyo.Var(domain=pyo.NonNegativeReals)
    m.cost.expr = m.cost.expr - m.sell
    recourse += [] if is_first_stage else [m.sell]
    assert dm.solve(two_stage((m, demand, recourse), DEMANDS, dm.WassersteinBall(0.1, np.inf))).status == "unbounded"
