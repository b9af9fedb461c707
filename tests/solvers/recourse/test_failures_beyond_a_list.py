"""Recourse that can fail, under costs that do not split. A list of all pieces and rays gives the true values."""

import numpy as np
import pytest

import dromodels as dm
from benchmarks.two_stage import models
from benchmarks.two_stage.models import two_stage
from dromodels.solvers.recourse import affine_rules, listing, relaxations

CAPPED_TOTAL = dm.Polyhedron(np.vstack([np.eye(3), -np.eye(3), np.ones(3)]), [10, 10, 10, 0, 0, 0, 24])
# Demands may be as low as they like.
OPEN_BELOW = dm.Polyhedron(np.vstack([np.eye(3), np.ones(3)]), [10, 10, 10, 24])


def network_without_rush(seed, n_sites=3, lane_capacity=None):
    costs, demands = models.network_data(n_sites, 3, seed)
    m, demand, recourse = models.network(*costs)
    m.rush.fix(0)
    m.ship.setub(lane_capacity)
    return (m, demand, recourse), demands.clip(0, 7.5)


def without_a_list(problem, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(listing, "_MOST_DIMENSIONS", 0)
        return dm.solve(problem)


@pytest.mark.parametrize(("seed", "norm"), list(enumerate([2, 3, 1.5])))
def test_a_hard_ball_is_proved_on_the_faces_of_its_rays(seed, norm, monkeypatch):
    problem = two_stage(*network_without_rush(seed), dm.WassersteinBall(1.5, np.inf, norm, units=[1, 0.5, 1.5]))
    listed = dm.solve(problem)
    branched = without_a_list(problem, monkeypatch)
    assert listed.status == branched.status == "optimal"
    assert branched.value == pytest.approx(listed.value, rel=2e-6)


def test_the_stock_of_a_large_network_just_covers_a_hard_ball():
    parts, demands = network_without_rush(4, n_sites=9)
    solution = dm.solve(two_stage(parts, demands, dm.WassersteinBall(1, np.inf, 2)))
    assert solution.status == "optimal"
    # A move of length 1 adds at most √9 to the total demand.
    assert sum(solution.decision["stock"].values()) == pytest.approx(demands.sum(axis=1).max() + 3)


@pytest.mark.parametrize(
    ("ball", "support", "cvar_level"),
    [
        pytest.param(dm.WassersteinBall(0.5, 1, 1), CAPPED_TOTAL, None, id="order 1"),
        pytest.param(dm.WassersteinBall(0.5, 2, 2), CAPPED_TOTAL, 0.5, id="order 2, CVaR"),
        pytest.param(dm.WassersteinBall(3, np.inf, 2), CAPPED_TOTAL, None, id="a hard ball"),
        pytest.param(dm.WassersteinBall(0.5, 1, 2), OPEN_BELOW, None, id="endless moves"),
    ],
)
def test_affine_rules_give_a_decision_with_true_bounds_in_a_polyhedron(ball, support, cvar_level, monkeypatch):
    problem = two_stage(*network_without_rush(5, lane_capacity=4), ball, support=support, cvar_level=cvar_level)
    listed = dm.solve(problem)
    ruled = without_a_list(problem, monkeypatch)
    assert listed.status == "optimal"
    assert ruled.status in ("feasible", "optimal")
    worst_case = dm.evaluate(problem, ruled)
    assert worst_case.status == "optimal"
    assert ruled.lower - 1e-4 <= listed.value <= worst_case.value + 1e-4 <= ruled.upper + 2e-4 < 1.3 * listed.value


def test_a_rule_that_breaks_a_limit_proves_nothing(monkeypatch):
    def halved(coefficients, price, threshold):
        return affine_rules.FoundRules(coefficients / 2, price, threshold)

    monkeypatch.setattr(relaxations, "FoundRules", halved)
    problem = two_stage(*network_without_rush(5), dm.WassersteinBall(0.5, 1, 1), support=CAPPED_TOTAL)
    assert without_a_list(problem, monkeypatch).upper == np.inf
