"""Models with special ordered sets, against enumeration of the members that may be nonzero."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

import dromodels as dm
from dromodels.models import external
from tests.problems.user_models.supplier import BALLS, supplier, worst_bill


@pytest.fixture(autouse=True)
def only_cbc(monkeypatch):
    monkeypatch.setattr(external, "SOS_SOLVERS", ("cbc",))


def close(value):
    return pytest.approx(value, rel=1e-6)


def one_supplier():
    """The worst bill is 4.6 north + 5 south + the larger order. Splitting would cost 530, and north alone costs 560."""
    m = supplier(dm.WassersteinBall(1, norm=1))
    m.single = pyo.SOSConstraint(var=m.buy, sos=1)
    return m


def random_model(seed):
    """Two sets that share a member, in a shuffled order. Some members are negative, and one may be fixed."""
    rng = np.random.default_rng(seed)
    level = 1 + seed % 2
    rows = rng.normal(size=(3, 7))
    limits = rng.uniform(1, 3, 3)
    gains = rng.normal(size=7)
    bounds = np.c_[rng.choice([-2.0, 0.0], 7), np.full(7, 3.0)]
    sets = [rng.permutation(4), 3 + rng.permutation(4)]
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(7), bounds=lambda m, j: tuple(bounds[j]))
    m.rows = pyo.Constraint(range(3), rule=lambda m, i: sum(rows[i, j] * m.x[j] for j in m.x) <= limits[i])
    m.gain = pyo.Objective(expr=sum(gains[j] * m.x[j] for j in m.x), sense=pyo.maximize)
    m.sets = pyo.SOSConstraint(
        [0, 1], rule=lambda m, k: ([m.x[j] for j in sorted(sets[k])], np.argsort(sets[k]).tolist()), sos=level
    )
    if seed % 3 == 0:
        m.x[1].fix(0.25)
        bounds[1] = 0.25

    values = []
    for starts in itertools.product(range(5 - level), repeat=2):
        zeros = [j for members, i in zip(sets, starts, strict=True) for j in np.delete(members, range(i, i + level))]
        found = linprog(-gains, rows, limits, np.eye(7)[zeros], np.zeros(len(zeros)), bounds)
        values += [-found.fun] if found.success else []
    return m, max(values)


@pytest.mark.parametrize("seed", [*range(6), pytest.param(104, id="eight digits are too few")])
def test_random_sets(seed):
    m, best = random_model(seed)
    solution = dm.solve(m, "cbc")
    assert solution.status == "optimal"
    assert solution.value == close(best)


@pytest.mark.parametrize("solver", ["auto", "cbc"])
def test_a_robust_model_with_a_set(solver):
    m = one_supplier()
    solution = dm.solve(m, solver)
    assert (solution.status, solution.solver) == ("optimal", "cbc")
    assert solution.value == close(560)
    assert m.buy["south"].value == 0
    assert m.single.active


def test_a_piecewise_discount():
    m = supplier(BALLS["order 1"], upper=100)
    m.rebate = pyo.Var()
    m.discount = pyo.Piecewise(
        m.rebate, m.buy["south"], pw_pts=[0, 40, 80, 100], f_rule=[0, 0, 30, 31], pw_constr_type="EQ", pw_repn="SOS2"
    )
    m.cost.expr = m.risk.bound - m.rebate
    costs = [worst_bill("order 1", 100 - s, s) - np.interp(s, [0, 40, 80, 100], [0, 0, 30, 31]) for s in range(101)]
    solution = dm.solve(m)
    assert (solution.status, solution.value) == ("optimal", close(min(costs)))


@pytest.mark.parametrize(("number", "best"), [(1, 5), (-1, 7), (0, 11)], ids=["type 1", "type 2", "no set"])
def test_suffixes_declare_a_set(number, best):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(0, 1))
    m.gain = pyo.Objective(expr=5 * m.x[0] + 4 * m.x[1] + 2 * m.x[2], sense=pyo.maximize)
    m.sosno = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.ref = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.sosno[m.x] = number
    m.ref.update(zip(m.x.values(), [1, 3, 2], strict=True))
    assert dm.solve(m).value == close(best)


def test_a_member_that_stands_nowhere_else_keeps_its_bounds():
    m = supplier(BALLS["order 1"])
    m.blocker = pyo.Var(bounds=(1, 2))
    m.either = pyo.SOSConstraint(rule=lambda m: [m.blocker, m.buy["north"]], sos=1)
    assert dm.solve(m).value == close(worst_bill("order 1", 0, 100))


def test_an_optimum_of_doing_nothing():
    m = one_supplier()
    m.enough.deactivate()
    solution = dm.solve(m)
    assert (solution.status, solution.value) == ("optimal", 0)


def test_sets_that_no_point_meets():
    m = one_supplier()
    m.buy.setub(70)
    assert dm.solve(m).status == "infeasible"


def test_a_start_that_breaks_a_set_is_no_answer():
    m = one_supplier()
    m.buy.set_values({"north": 50, "south": 50})
    assert dm.solve(m).value == close(560)


class Careless:
    """A solver that ignores the sets, as one for nonlinear programs does."""

    def solve(self, model, **keywords):
        for constraint in model.component_objects(pyo.SOSConstraint, active=True):
            constraint.deactivate()
        return pyo.SolverFactory("glpk").solve(model, **keywords)


def test_no_point_that_breaks_a_set_is_returned():
    solution = dm.solve(one_supplier(), Careless())
    assert solution.status == "inaccurate"
    assert solution.value == close(560)
    assert solution.lower == close(530)


def test_a_ray_that_breaks_a_set_proves_nothing():
    m = pyo.ConcreteModel()
    m.x = pyo.Var([0, 1], domain=pyo.NonNegativeReals)
    m.near = pyo.Constraint(expr=(-1, m.x[0] - m.x[1], 1))
    m.either = pyo.SOSConstraint(var=m.x, sos=1)
    m.gain = pyo.Objective(expr=m.x[0] + m.x[1], sense=pyo.maximize)
    assert dm.solve(m, Careless()).status == "inaccurate"


def test_recourse_in_an_ignored_scenario_is_improved_within_its_set():
    demand = [2, 9]
    m = pyo.ConcreteModel()
    m.cheap = pyo.Var([0, 1], bounds=(0, 1))
    m.dear = pyo.Var([0, 1], bounds=(0, 50))
    m.met = pyo.Constraint([0, 1], rule=lambda m, s: m.cheap[s] + m.dear[s] >= demand[s])
    m.either = pyo.SOSConstraint([0, 1], rule=lambda m, s: [m.cheap[s], m.dear[s]], sos=1)
    losses = dm.ScenarioLoss([m.cheap[s] + 2 * m.dear[s] for s in (0, 1)])
    m.risk = dm.WorstCaseExpectation(loss=losses, ambiguity=dm.DivergenceBall(2, dm.TotalVariation()))
    m.cost = pyo.Objective(expr=m.risk.bound)
    assert dm.solve(m).decision["dear"] == {0: close(2), 1: close(9)}


@pytest.mark.parametrize("solver", ["highs", "clarabel", "glpk", "appsi_highs"])
def test_a_solver_without_sets_is_refused(solver):
    with pytest.raises(dm.InputError, match=f"single is a special ordered set, which {solver} cannot take"):
        dm.solve(one_supplier(), solver)


def test_auto_names_the_remedy_if_no_solver_is_installed(monkeypatch):
    monkeypatch.setattr(external, "SOS_SOLVERS", ("not_installed",))
    with pytest.raises(dm.InputError, match=r"no installed solver .*apt install coinor-cbc"):
        dm.solve(one_supplier())


def test_a_set_of_type_3_is_refused():
    m = one_supplier()
    m.third = pyo.SOSConstraint(var=m.buy, sos=3)
    with pytest.raises(dm.InputError, match="third is a special ordered set of type 3"):
        dm.solve(m)


def test_a_solved_model_can_be_cloned(caplog):
    m = one_supplier()
    dm.solve(m, "cbc")
    copy = m.clone()
    assert not caplog.records
    assert pyo.check_optimal_termination(pyo.SolverFactory("cbc").solve(copy))


def test_the_structured_solver_is_refused():
    with pytest.raises(dm.InputError, match="'structured' cannot take the special ordered set single"):
        dm.solve(one_supplier(), "structured")
