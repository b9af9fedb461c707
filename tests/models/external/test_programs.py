"""A matrix program reaches a named solver whole, and comes back with a valid bound."""

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.contrib import appsi
from pyomo.contrib.solver.common.factory import SolverFactory as NewSolverFactory
from pyomo.opt import SolverResults

import dromodels as dm
from dromodels.convex.cones import SECOND_ORDER
from dromodels.interfaces import Request
from dromodels.models import external
from dromodels.models.compiling import Compiled
from dromodels.results.solution import Status
from tests.problems.user_models.supplier import plain_model

SOLVERS = ["cbc", "glpk", "appsi_highs"]


def two_products(domain=pyo.Reals):
    """min 100 − 3x − 2y. The vertex is (3, 1.5), and the best whole point is (3, 1)."""
    m = plain_model(
        lambda x, y: 100 - 3 * x - 2 * y,
        lambda x, y: (1, x + 2 * y, 6),
        lambda x, y: -2 * x - y >= -7.5,
        lambda x, y: x <= 50,
        bounds=(0, None),
    )
    m.x.domain = m.y.domain = domain
    return m


def outcome_of(program, solver, special_sets=()):
    return external.program_outcome(program, external.find(solver), Request(), special_sets)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_linear_program_has_multipliers_in_our_signs(solver):
    outcome = outcome_of(Compiled(two_products()).program.without_rows(np.array([False, False, True])), solver)
    assert outcome.x == pytest.approx([3, 1.5])
    assert 88 - 1e-5 <= outcome.bound <= 88
    assert outcome.row_duals == pytest.approx([-1 / 3, 4 / 3, 0])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_integers_whatever_the_size_of_the_costs(solver, unit):
    program = Compiled(two_products(pyo.Integers)).program
    outcome = outcome_of(program.minimising(unit * program.cost), solver)
    assert outcome.x == pytest.approx([3, 1])
    assert -11 - 1e-5 <= outcome.bound / unit <= -11


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("row", [[1.0, 1.0], [0.0, 0.0]], ids=["a row", "a row without variables"])
def test_an_infeasible_program_has_an_infinite_bound(solver, row):
    outcome = outcome_of(Compiled(two_products(pyo.Integers)).program.with_rows(np.array([row]), lower=5), solver)
    assert (outcome.status, outcome.bound) == (Status.INFEASIBLE, np.inf)


@pytest.mark.parametrize(("least", "status"), [(-1, Status.UNBOUNDED), (1, Status.INFEASIBLE)])
def test_a_presolve_that_cannot_tell_infeasible_from_unbounded(least, status):
    class Undecided:
        def solve(self, model, **keywords):
            results = pyo.SolverFactory("cbc").solve(model, **keywords)
            if results.solver.termination_condition != "optimal":
                results.solver.termination_condition = pyo.TerminationCondition.infeasibleOrUnbounded
            return results

    m = plain_model(lambda x, y: -x, lambda x, y: x <= y, lambda x, y: x - y >= least, bounds=(0, None))
    assert outcome_of(Compiled(m).program, Undecided()).status == status


def test_special_ordered_sets():
    m = two_products()
    m.either = pyo.SOSConstraint(rule=lambda m: [m.x, m.y], sos=1)
    compiled = Compiled(m)
    outcome = outcome_of(compiled.program, "cbc", compiled.special_sets)
    assert outcome.x.tolist() == [pytest.approx(3.75), 0]
    assert 88.75 - 1e-5 <= outcome.bound <= 88.75


@pytest.mark.parametrize(
    ("limit", "least"),
    [(lambda x, y: (x - 1) ** 2 + (2 * y) ** 2 <= 4, -1 - 5**0.5), (lambda x, y: x**2 <= -y, -0.25)],
    ids=["ellipse", "parabola"],
)
def test_cones_are_stated_as_they_are_in_the_program(limit, least):
    class OurOwnSolver:
        def solve(self, model, **_):
            dm.solve(model)
            self.value = -model.x[0]() - model.x[1]()
            return SolverResults()

    solver = OurOwnSolver()
    outcome_of(Compiled(plain_model(lambda x, y: -x - y, limit)).program, solver)
    assert solver.value == pytest.approx(least)


@pytest.mark.parametrize(
    ("solver", "expected"),
    [
        (pyo.SolverFactory("glpk"), {external.INTEGERS}),
        (pyo.SolverFactory("cbc"), {external.INTEGERS, external.SOS}),
        (appsi.solvers.Highs(), {external.INTEGERS}),
        (NewSolverFactory("gurobi_direct"), {external.INTEGERS}),
        (pyo.SolverFactory("gurobi_direct"), {external.INTEGERS, external.SOS, SECOND_ORDER, external.ROTATED}),
        (object(), set()),
    ],
    ids=["glpk", "cbc", "highs", "gurobi's linear interface", "gurobi", "unknown"],
)
def test_what_a_solver_takes(solver, expected):
    assert external.takes(solver) == expected
