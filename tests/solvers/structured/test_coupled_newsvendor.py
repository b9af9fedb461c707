"""The descent for a newsvendor whose items a move ties together, against its multiplied-out dual."""

import numpy as np
import pytest

import dromodels as dm
from dromodels.losses import max_affine, side_branching, side_choice
from dromodels.routes import newsvendor
from tests.helpers import solved

COSTS = [(1, 2), (2, 1), (np.inf, 1), (2, np.inf), (np.inf, 2)]


def assert_agrees_with_explicit_dual(problem, monkeypatch):
    expected = pytest.approx(solved(problem, "clarabel").value, rel=2e-6)
    monkeypatch.setattr(newsvendor, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(newsvendor.CoupledItemsRoute, "takes", lambda *_: False)
    assert solved(problem, "structured").value == expected
    # The certificate then works on the sides too.
    monkeypatch.setattr(max_affine, "MOST_PIECES", 4)
    assert solved(problem, "structured").value == expected


@pytest.mark.parametrize(("order", "norm"), COSTS)
@pytest.mark.parametrize("capacity", [None, 30])
def test_it_agrees_with_the_explicit_dual(order, norm, capacity, monkeypatch):
    rng = np.random.default_rng(5)
    # The last item is mostly returned, so its order is 0. Whole demands give ties.
    problem = dm.Newsvendor(
        rng.gamma(4, 5, (20, 3)).round() - [0, 0, 45],
        holding=[1, 4, 0.5],
        shortage=[5, 2, 3],
        capacity=capacity,
        weights=rng.uniform(size=20) * (rng.random(20) < 0.9),
        ambiguity=dm.WassersteinBall(3, order, norm),
    )
    assert_agrees_with_explicit_dual(problem, monkeypatch)


def in_box(ball, box, n_items=3):
    """One item's holding cost is above its shortage cost, so its steep side leads to the floor."""
    rng = np.random.default_rng(6)
    return dm.Newsvendor(
        rng.gamma(3, 3, (12, n_items)).round().clip(0, 15),
        holding=np.resize([1, 4, 0.5], n_items),
        shortage=np.resize([5, 2, 3], n_items),
        capacity=8 * n_items,
        weights=rng.uniform(size=12),
        ambiguity=ball,
        support=box,
    )


@pytest.mark.parametrize(("order", "norm"), [*COSTS, (1, np.inf)])
@pytest.mark.parametrize("upper", [15, np.inf])
def test_it_heeds_a_box(order, norm, upper, monkeypatch):
    assert_agrees_with_explicit_dual(in_box(dm.WassersteinBall(3, order, norm), dm.Box(0, upper)), monkeypatch)


@pytest.mark.parametrize(("delta", "power", "norm"), [(1, 2, 2), (0, 2, 2), (1, 2, 1), (1, 2, np.inf), (0, 1, 2)])
@pytest.mark.parametrize("box", [None, dm.Box(0, 15)], ids=["free", "box"])
def test_it_reweights_the_moved_samples(delta, power, norm, box, monkeypatch):
    cost = dm.SoftBallCost(delta, dm.PowerPenalty(0.1, power), norm)
    assert_agrees_with_explicit_dual(in_box(dm.RegularizedBall(0.2, dm.KL(), cost), box), monkeypatch)


@pytest.mark.parametrize(("order", "upper"), [(1, np.inf), (np.inf, 15)])
def test_many_multiplied_pieces_are_certified_by_their_sides(order, upper, monkeypatch):
    assert_agrees_with_explicit_dual(in_box(dm.WassersteinBall(3, order, 2), dm.Box(0, upper), 6), monkeypatch)


def test_an_order_for_a_certain_demand_is_certified(monkeypatch):
    ball = dm.WassersteinBall(2, 2, 1, units=[1, 1, 0])
    problem = dm.Newsvendor([[3, 5, 7], [6, 2, 7]], holding=[1, 4, 2], shortage=3, ambiguity=ball)
    assert_agrees_with_explicit_dual(problem, monkeypatch)


def test_a_floor_under_many_items_lowers_the_value():
    problem = in_box(dm.WassersteinBall(2, 2, np.inf), None, n_items=15)
    assert solved(problem.changed(support=dm.Box(lower=0))).value < solved(problem).value


def test_a_polyhedron_never_raises_the_value():
    problem = in_box(dm.WassersteinBall(2, 2, np.inf), None, n_items=15)
    floors = dm.Polyhedron(-np.eye(15), np.zeros(15))
    assert dm.solve(problem.changed(support=floors)).value <= solved(problem).value * (1 + 1e-9)


def test_knapsack_problems_that_are_cut_short_leave_true_bounds(monkeypatch):
    rng = np.random.default_rng(1)
    holding = rng.uniform(1, 3, 15)
    # Each item's regret is then in proportion to its rise, as in a subset-sum problem.
    demand = 10.0 * (rng.random((6, 15)) < 0.4)
    problem = dm.Newsvendor(demand, holding=holding, shortage=holding + 3, ambiguity=dm.WassersteinBall(45, np.inf, 2))
    monkeypatch.setattr(side_choice, "_MOST_IN_DOUBT", 0)
    monkeypatch.setattr(side_branching, "_MOST_NODES", 0)
    found = dm.solve(problem)

    every = np.where(np.indices((2,) * 15).reshape(15, -1).T, holding + 3, -holding)
    highest = (demand - found.decision["quantities"]) @ every.T + 45 * np.linalg.norm(every, axis=1)
    assert found.status == "feasible"
    assert found.lower <= highest.max(axis=1).mean() <= found.upper <= 1.02 * found.lower
