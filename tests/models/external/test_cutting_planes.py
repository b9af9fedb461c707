"""A solver that cannot take a convex model's nonlinear terms still does its branch and bound."""

import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.models import external
from dromodels.solvers.conic import highs
from tests.models.external.solvers import SOLVERS, market_split
from tests.problems.user_models.supplier import BALLS, least_bill, plain_model, supplier


@pytest.fixture
def without_our_search(monkeypatch):
    solve = highs.solve

    def continuous_only(program, *arguments):
        assert not program.integer.any()
        return solve(program, *arguments)

    monkeypatch.setattr(highs, "solve", continuous_only)


@pytest.mark.usefixtures("without_our_search")
@pytest.mark.parametrize("kind", ["order 2", "KL"])
@pytest.mark.parametrize("name", ["cbc", "glpk", "contrib"])
def test_the_named_solver_chooses_the_integers(name, kind):
    solver = SOLVERS[name]()
    solution = dm.solve(supplier(BALLS[kind], domain=pyo.Integers), solver)
    assert (solution.status, solution.solver) == ("optimal", f"{external.name_of(solver)}+clarabel")
    assert solution.value == pytest.approx(least_bill(kind, whole=True)[1])


@pytest.mark.usefixtures("without_our_search")
@pytest.mark.parametrize("term", [abs, lambda u: u**2, pyo.exp], ids=["abs", "square", "exp"])
def test_a_model_without_blocks(term):
    def cost(x, y):
        return term(x - 2.3) + term(1.6 - y) - 0.4 * x + 0.3 * y

    m = plain_model(cost, bounds=(-5, 5))
    m.x.domain = m.y.domain = pyo.Integers
    solution = dm.solve(m, "glpk")
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(min(cost(x, y) for x in range(-5, 6) for y in range(-5, 6)))


def test_no_whole_point_fits():
    m = supplier(BALLS["KL"], domain=pyo.Integers, upper=200)
    m.odd = pyo.Constraint(expr=2 * m.buy["north"] == 101)
    assert dm.solve(m, "cbc").status == "infeasible"


def test_options_and_tee_reach_the_solver(capfd):
    m = supplier(BALLS["KL"], domain=pyo.Integers)
    dm.solve(m, "glpk", solver_options={"seed": 77}, tee=True)
    assert "--seed 77" in " ".join(capfd.readouterr().out.split())
    with pytest.raises(dm.InputError, match="Invalid option '--colour'"):
        dm.solve(m, "glpk", solver_options={"colour": 1})


def test_the_time_limit_ends_a_hard_search():
    m = market_split()
    m.cost.set_value(m.cost.expr + m.fee**2)
    solution = dm.solve(m, "cbc", time_limit=0.5)
    assert solution.status == "time_limit"
    assert solution.lower <= 30 <= solution.upper


def test_without_integers_we_stand_in_and_say_so():
    solution = dm.solve(supplier(BALLS["KL"]), "glpk")
    assert (solution.status, solution.solver) == ("optimal", "clarabel")
    assert solution.value == pytest.approx(least_bill("KL")[1])
    assert any(note.startswith("glpk cannot take") for note in solution.notes)
