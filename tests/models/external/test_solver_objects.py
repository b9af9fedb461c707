"""Solvers of all three Pyomo interfaces solve a user's model, and their bounds are right."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.interfaces import Request
from dromodels.models import external
from dromodels.models.compiling import Compiled
from tests.models.external.solvers import SOLVERS, market_split
from tests.models.external.test_programs import two_products
from tests.problems.user_models.supplier import BALLS, PRICES, least_bill, plain_model, supplier

every_solver = pytest.mark.parametrize("name", SOLVERS)
three_solvers = pytest.mark.parametrize("name", ["cbc", "glpk", "appsi"])
both_senses = pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize], ids=["min", "max"])


def close(value):
    return pytest.approx(value, rel=1e-6)


def knapsack(unit=1.0, constant=0.0):
    """A model to maximise, and its optimum by enumeration."""
    rng = np.random.default_rng(4)
    weights = rng.uniform(10, 30, 12)
    gains = unit * (weights + rng.uniform(0, 2, 12))
    m = pyo.ConcreteModel()
    m.take = pyo.Var(range(12), domain=pyo.Binary)
    m.fits = pyo.Constraint(expr=sum(weights[j] * m.take[j] for j in m.take) <= 111)
    m.gain = pyo.Objective(expr=constant + sum(gains[j] * m.take[j] for j in m.take), sense=pyo.maximize)
    choices = np.array(list(itertools.product([0, 1], repeat=12)))
    return m, constant + (choices @ gains)[choices @ weights <= 111].max()


@every_solver
def test_a_second_solve_sees_the_changed_model(name):
    solver = SOLVERS[name]()
    m = supplier(BALLS["order 1"], domain=pyo.Integers)
    solution = dm.solve(m, solver)
    assert (solution.status, solution.solver) == ("optimal", external.name_of(solver))
    assert solution.value == close(least_bill("order 1", whole=True)[1])

    m.enough.set_value(sum(m.buy.values()) >= 31)
    m.risk.update(samples=PRICES * [1, 2])
    solution = dm.solve(m, solver)
    assert solution.value == close(least_bill("order 1", 31, whole=True, prices=PRICES * [1, 2])[1])
    assert solution.status == "optimal"


@three_solvers
@pytest.mark.parametrize(("unit", "constant"), [(1, -1000), (1, 1e8), (1e-7, 0)], ids=["plain", "constant", "tiny"])
def test_maximising(name, unit, constant):
    m, best = knapsack(unit, constant)
    solver = SOLVERS[name]()
    solution = dm.solve(m, solver)
    assert (solution.status, solution.solver) == ("optimal", external.name_of(solver))
    assert solution.value - constant == close(best - constant)
    assert m.gain.active
    assert len(list(m.component_objects())) == 3


@three_solvers
def test_a_search_that_stops_at_a_wide_gap_keeps_a_true_bound(name):
    m, best = knapsack(constant=40)
    solution = dm.solve(m, SOLVERS[name](), gap=0.3)
    assert solution.status == "optimal"
    assert solution.lower <= best + 1e-9 < solution.upper


@pytest.mark.parametrize(("name", "option"), [("cbc", "ratio"), ("glpk", "mipgap"), ("contrib", "mip_rel_gap")])
def test_the_users_own_gap_wins_and_proves_nothing(name, option):
    m, best = knapsack()
    solution = dm.solve(m, SOLVERS[name](), solver_options={option: 0.3})
    assert solution.status == "inaccurate"
    assert solution.lower <= best + 1e-9 < solution.upper < 1.5 * best
    assert "the gap that your options allow" in solution.notes[0]


@pytest.mark.parametrize(
    ("name", "sense"),
    [
        ("cbc", pyo.minimize),
        ("cbc", pyo.maximize),
        ("glpk", pyo.maximize),
        ("appsi as legacy", pyo.maximize),
        ("contrib as legacy", pyo.minimize),
    ],
)
def test_the_bound_at_a_time_limit(name, sense):
    solution = dm.solve(market_split(sense, -300), SOLVERS[name](), time_limit=0.6)
    assert solution.status == "time_limit"
    assert solution.lower <= -300 + 5 * sense <= solution.upper
    # The relaxation already proves the optimum.
    assert (solution.lower if sense == pyo.minimize else solution.upper) == pytest.approx(-300 + 5 * sense, abs=0.01)


@every_solver
def test_the_solver_object_is_left_as_it_was(name):
    solver = SOLVERS[name]()

    def settings():
        config = solver.config.value() if hasattr(solver, "config") else None
        return dict(getattr(solver, "options", {})), dict(getattr(solver, "highs_options", {})), config

    before = settings()
    options = {"cbc": {"cuts": "off"}, "glpk": {"nointopt": ""}}.get(name, {"presolve": "off"})
    dm.solve(knapsack()[0], solver, time_limit=50, gap=0.1, solver_options=options)
    assert settings() == before


@pytest.mark.parametrize("name", ["appsi as legacy", "contrib as legacy"])
def test_a_persistent_solver_keeps_its_instance_and_none_of_our_options(name):
    solver = SOLVERS[name]()
    m, best = knapsack()
    solver.solve(m)
    highs = solver._solver_model
    dm.solve(m, solver, time_limit=50, solver_options={"mip_max_nodes": 0})
    results = solver.solve(m)
    assert solver._solver_model is highs
    assert highs.getOptionValue("time_limit")[1] == np.inf
    assert results.problem.lower_bound == pytest.approx(best, rel=1e-4)


@every_solver
def test_tee_shows_the_solvers_log(name, capfd):
    dm.solve(two_products(), SOLVERS[name]())
    assert capfd.readouterr() == ("", "")
    dm.solve(two_products(), SOLVERS[name](), tee=True)
    assert {"cbc": "CBC MILP Solver", "glpk": "GLPSOL"}.get(name, "Model status") in capfd.readouterr().out


@every_solver
@both_senses
def test_multipliers_are_those_of_the_minimisation(name, sense):
    m = two_products()
    m.cost.set_value(sense * m.cost.expr)
    m.cost.sense = sense
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    outcome = external.model_outcome(m, Compiled(m), SOLVERS[name](), Request())
    duals = [outcome.constraint_duals.get(each, 0) for each in m.component_data_objects(pyo.Constraint)]
    assert duals == pytest.approx([-1 / 3, 4 / 3, 0])


@every_solver
def test_import_suffixes_do_not_stop_a_search(name):
    m, best = knapsack()
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    m.slack = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    assert dm.solve(m, SOLVERS[name]()).value == close(best)
    assert m.dual.active
    assert m.slack.active


@three_solvers
def test_verdicts_are_proved_by_our_own_routes(name):
    assert dm.solve(supplier(BALLS["order 1"], upper=10), SOLVERS[name]()).status == "infeasible"
    assert dm.solve(plain_model(lambda x, y: x - y, lambda x, y: x <= y), SOLVERS[name]()).status == "unbounded"


def test_the_word_of_an_unknown_solver_is_no_bound():
    class Hasty:
        def solve(self, model, **keywords):
            results = pyo.SolverFactory("cbc").solve(model, options={"ratio": 0.5}, **keywords)
            results.problem.upper_bound = results.problem.lower_bound
            return results

    m, best = knapsack()
    assert dm.solve(m, Hasty()).value == close(best)


def test_a_refusal_quotes_the_solver_and_leaves_the_model_whole():
    m, _ = knapsack()
    with pytest.raises(dm.InputError, match=r"glpk cannot take .*Invalid option '--colour'"):
        dm.solve(m, "glpk", solver_options={"colour": 1})
    m.round = pyo.Constraint(expr=pyo.exp(m.take[0]) * m.take[1] <= 1)
    with pytest.raises(dm.InputError, match=r"cbc cannot take .*round"):
        dm.solve(m, "cbc")
    assert m.gain.active
