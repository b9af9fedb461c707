"""`dm.solve` never states a block's dual, and everything else sees it without being told to."""

import io
import pickle

import pyomo.environ as pyo
import pytest
from pyomo.util.infeasible import find_infeasible_constraints
from pytest import approx

import dromodels as dm

# Buying 10 at a mean price of 5, which the ball raises by its radius.
WORST_BILL = 10 * (5 + 0.5)


def buyer():
    m = pyo.ConcreteModel()
    m.price = pyo.Param(initialize=5, mutable=True)
    m.buy = pyo.Var(bounds=(10, 20))
    m.farm = pyo.Block()
    m.farm.risk = dm.WorstCaseExpectation(
        loss=m.price * m.buy, uncertain_params=m.price, samples=[4, 5, 6], ambiguity=dm.WassersteinBall(0.5)
    )
    m.cost = pyo.Objective(expr=m.farm.risk.bound)
    return m


def test_solving_copying_and_updating_state_no_dual():
    m = buyer()
    assert dm.solve(m).value == approx(WORST_BILL)
    m.farm.risk.update(samples=[5, 6, 7])
    for each in (m, m.clone(), pickle.loads(pickle.dumps(m))):
        assert dm.solve(each).value == approx(WORST_BILL + 10)
        assert each.farm.risk.stated_dual is None


@pytest.mark.parametrize("solver", ["highs", "appsi_highs", "glpk"])
@pytest.mark.parametrize("copy", [lambda m: m, lambda m: m.clone()], ids=["itself", "a clone"])
def test_a_plain_solver_sees_the_dual(solver, copy):
    m = copy(buyer())
    pyo.SolverFactory(solver).solve(m)
    assert pyo.value(m.cost) == approx(WORST_BILL)


@pytest.mark.parametrize("extension", ["lp", "mps", "gms"])
def test_writers_see_the_dual(extension, tmp_path):
    path = tmp_path / f"model.{extension}"
    buyer().write(str(path), io_options={"symbolic_solver_labels": True})
    assert "covers_loss" in path.read_text()


def test_the_nl_writer_sees_the_dual(tmp_path):
    buyer().write(str(tmp_path / "model.nl"), io_options={"symbolic_solver_labels": True, "linear_presolve": False})
    assert "covers_loss" in (tmp_path / "model.row").read_text()


def test_printing_and_names_see_the_dual():
    printed = io.StringIO()
    buyer().pprint(ostream=printed)
    assert "covers_loss" in printed.getvalue()
    assert buyer().find_component("farm.risk.dual.price").doc.startswith("λ")


@pytest.mark.parametrize("is_stated_before", [False, True])
def test_after_a_solve_the_duals_variables_hold_its_solution(is_stated_before):
    m = buyer()
    if is_stated_before:
        m.farm.risk.dual.price.value = 99
    dm.solve(m)
    assert m.farm.risk.dual.price.value == approx(10)
    assert not list(find_infeasible_constraints(m))


def test_a_persistent_solver_follows_an_update():
    m = buyer()
    solver = pyo.SolverFactory("appsi_highs")
    solver.solve(m)
    m.farm.risk.update(ambiguity=dm.WassersteinBall(1.5))
    solver.solve(m)
    assert pyo.value(m.cost) == approx(WORST_BILL + 10)


def test_a_constraint_on_the_duals_variables_is_refused():
    m = buyer()
    m.cheap = pyo.Constraint(expr=m.farm.risk.dual.price <= 3)
    with pytest.raises(dm.InputError, match=r"farm\.risk\.dual\.price.*part of a block's dual"):
        dm.solve(m)


def test_members_that_share_their_data_part_when_one_is_updated():
    m = buyer()
    m.each = dm.WorstCaseExpectation(
        [1, 2],
        loss=lambda m, k: k * m.price * m.buy,
        uncertain_params=m.price,
        samples=[4, 6],
        ambiguity=dm.WassersteinBall(0),
    )
    m.each[1].update(samples=[1, 3])
    dm.solve(m)
    assert [m.each[k].bound.value for k in (1, 2)] == approx([20, 100])
