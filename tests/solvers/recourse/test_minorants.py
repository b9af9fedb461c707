"""Proofs under costs that do not split by coordinate."""

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from benchmarks.two_stage import models
from benchmarks.two_stage.models import two_stage
from dromodels.certificate.recourse import proofs

ORDERS_AND_NORMS = [(1, 2), (1, 3), (2, 3), (1.5, 2), (2, 1), (3, 2), (np.inf, 2), (np.inf, 1), (np.inf, 1.5)]


def small_network(seed):
    costs, demands = models.network_data(3, 4, seed)
    return models.network(*costs), demands


@pytest.mark.parametrize(("seed", "order", "norm"), [(seed, *each) for seed, each in enumerate(ORDERS_AND_NORMS)])
def test_branching_agrees_with_a_list_of_all_pieces(seed, order, norm, monkeypatch):
    ball = dm.WassersteinBall(0.8, order, norm, units=[1, 0.5, 2])
    problem = two_stage(*small_network(seed), ball, support=dm.Box(0, 10))
    listed = dm.solve(problem)
    monkeypatch.setattr(proofs, "listing", lambda *_: None)
    branched = dm.solve(problem)
    assert listed.status == branched.status == "optimal"
    assert branched.value == pytest.approx(listed.value, rel=2e-6)


def test_the_default_ball_in_a_box_is_certified_beyond_any_list():
    demands = np.random.default_rng(3).uniform(0, 10, (10, 15))
    problem = two_stage(models.inventory(15, 1, 0.5, 3), demands, dm.WassersteinBall(1), support=dm.Box(0, 10))
    solution = dm.solve(problem)
    assert solution.status == "optimal"
    inside, around = (dm.solve(problem.changed(ambiguity=dm.WassersteinBall(radius, 1, 1))) for radius in (1, 15**0.5))
    assert inside.value < solution.value < around.value


def test_a_proof_that_needs_too_many_cells_gives_true_bounds(monkeypatch):
    costs, demands = models.network_data(8, 6, seed=2)
    problem = two_stage(models.network(*costs), demands, dm.WassersteinBall(1, np.inf, 2))
    exact = dm.solve(problem)
    monkeypatch.setattr(proofs, "_CELLS_FOR_A_PROOF", 0)
    monkeypatch.setattr(proofs, "CELLS_FOR_A_BRACKET", 3)
    bracket = dm.solve(problem)
    assert (exact.status, bracket.status) == ("optimal", "feasible")
    assert bracket.lower <= exact.upper < bracket.upper
    assert "only bracketed" in bracket.notes[0]


def test_sales_up_to_the_demand_have_finite_slopes_and_so_a_proof(monkeypatch):
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(range(3), initialize=5.0, mutable=True)
    m.stock = pyo.Var(bounds=(0, 30))
    m.sold = pyo.Var(range(3), bounds=lambda m, shop: (0, m.demand[shop]))
    m.supply = pyo.Constraint(expr=sum(m.sold.values()) <= m.stock)
    m.profit = pyo.Objective(expr=sum((3 + shop) * m.sold[shop] for shop in range(3)) - 2 * m.stock, sense=pyo.maximize)
    demands = np.random.default_rng(5).uniform(0, 4, (5, 3))
    problem = two_stage((m, m.demand, m.sold), demands, dm.WassersteinBall(1.5), support=dm.Box(0, 10))
    listed = dm.solve(problem)
    monkeypatch.setattr(proofs, "listing", lambda *_: None)
    branched = dm.solve(problem)
    assert listed.status == branched.status == "optimal"
    assert branched.value == pytest.approx(listed.value, rel=2e-6)
