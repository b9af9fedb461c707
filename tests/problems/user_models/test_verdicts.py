"""Each status is proved, or comes with a reason; and no solve loses the user's plan."""

import math
import subprocess
import sys

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.helpers import close, solved
from tests.problems.user_models.supplier import BALLS, PRICES, plain_model, supplier, worst_bill

CONVEX = {
    "squares that reach 0": (lambda x, y: x**2 + y**2, [], 0),
    "shifted squares": (lambda x, y: (x - 3) ** 2 + (y + 1) ** 2, [], 0),
    "absolute values": (lambda x, y: abs(x - 3) + 2 * abs(y), [lambda x, y: x + y <= 1], 2),
    "a distance": (lambda x, y: pyo.sqrt((x - 3) ** 2 + (y - 4) ** 2), [lambda x, y: x**2 + y**2 <= 1], 4),
    "logarithms": (lambda x, y: -pyo.log(x) - pyo.log(y), [lambda x, y: x + y <= 2e8], -2 * math.log(1e8)),
    "exponentials": (lambda x, y: pyo.exp(x) + pyo.exp(y), [lambda x, y: x + y >= 60], 2 * math.exp(30)),
    "a definition that is pushed down": (lambda x, y: y - x, [lambda x, y: y == x**2], -0.25),
}


@pytest.mark.parametrize(("objective", "constraints", "optimum"), CONVEX.values(), ids=CONVEX)
def test_convex_terms_are_certified(objective, constraints, optimum):
    assert solved(plain_model(objective, *constraints)).value == close(optimum)


def test_a_sum_of_many_squares():
    targets = np.random.default_rng(0).normal(size=4000)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(4000), domain=pyo.NonNegativeReals)
    m.cost = pyo.Objective(expr=sum((m.x[j] - targets[j]) ** 2 for j in m.x))
    assert solved(m).value == close((np.minimum(targets, 0) ** 2).sum())


def test_a_local_optimum_is_only_feasible():
    solution = dm.solve(plain_model(lambda x, y: x + y, lambda x, y: x**2 + y**2 >= 4, bounds=(0, 5)))
    assert solution.status == "feasible"
    assert solution.lower <= 2 <= solution.upper + 1e-6
    assert "limit[1] is not proved convex" in solution.notes[0]


def test_local_infeasibility_proves_nothing():
    m = plain_model(lambda x, y: x**2 + y**2, lambda x, y: x**3 - 3 * x >= 3, start=-1)
    solution = dm.solve(m)
    assert solution.status in ("feasible", "inaccurate")
    assert "ipopt says" in " ".join(solution.notes)


def test_a_nonconvex_model_is_infeasible_if_its_convex_part_is():
    m = plain_model(lambda x, y: x * y, lambda x, y: x + y >= 11, bounds=(0, 5))
    assert dm.solve(m).status == "infeasible"


def test_an_objective_that_falls_without_a_ray_gets_no_bound():
    solution = dm.solve(plain_model(lambda x, y: y - pyo.log(x), bounds=(0, None)), "clarabel")
    assert (solution.status, solution.lower) == ("inaccurate", -math.inf)


@pytest.mark.parametrize("solver", ["auto", "clarabel", "ipopt", "appsi_highs"])
def test_infeasible_and_unbounded_name_their_causes(solver):
    m = supplier(BALLS["order 1"])
    m.unrelated = pyo.Constraint(expr=m.buy["south"] <= 1e6)
    m.budget = pyo.Constraint(expr=m.risk.bound <= 400)
    solution = dm.solve(m, solver)
    assert solution.status == "infeasible"
    assert [name in solution.notes[0] for name in ("enough", "budget", "unrelated")] == [True, True, False]
    m.budget.deactivate()
    m.cost.expr = m.risk.bound - 9 * m.buy["north"]
    solution = dm.solve(m, solver)
    assert solution.status == "unbounded"
    assert "buy[north]" in solution.notes[0]


@pytest.mark.parametrize("kind", BALLS)
def test_a_ray_without_a_feasible_point_is_not_unbounded(kind):
    m = supplier(BALLS[kind])
    m.free = pyo.Var()
    m.few = pyo.Constraint(expr=sum(m.buy.values()) <= 99)
    m.cost.expr = m.risk.bound + m.free
    assert dm.solve(m).status == "infeasible"


@pytest.mark.parametrize("kind", BALLS)
def test_no_whole_numbers_fit(kind):
    m = supplier(BALLS[kind], domain=pyo.Integers, upper=200)
    m.half = pyo.Constraint(expr=2 * m.buy["north"] - 2 * m.buy["south"] == 1)
    assert dm.solve(m).status == "infeasible"


@pytest.mark.parametrize("edit", [lambda x: x.setlb(200), lambda x: x.fix(200)], ids=["bounds cross", "fixed outside"])
def test_a_variable_that_can_take_no_value_is_named(edit):
    m = supplier(upper=100)
    edit(m.buy["north"])
    solution = dm.solve(m)
    assert solution.status == "infeasible"
    assert "buy[north]" in solution.notes[0]


def test_an_undefined_derivative_does_not_crash_python():
    code = (
        "import pyomo.environ as p, dromodels as dm; m = p.ConcreteModel(); m.x = p.Var([0, 1], initialize=0);"
        "m.o = p.Objective(expr=p.sqrt(m.x[0]**2 + m.x[1]**2) + p.cos(m.x[0]) + (m.x[1] - 2)**2);"
        "print(dm.solve(m).status)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "feasible\n"


def test_a_stray_ipopt_opt_is_not_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ipopt.opt").write_text("max_iter 0\noutput_file log.txt\n")
    solved(supplier(), "ipopt")
    assert not (tmp_path / "log.txt").exists()


def test_a_feasible_plan_survives_a_time_limit_of_zero():
    m = supplier(domain=pyo.Integers)
    m.buy.set_values({"north": 40, "south": 60})
    solution = dm.solve(m, time_limit=0)
    assert (solution.status, solution.decision["buy"]) == ("time_limit", {"north": 40, "south": 60})
    assert solution.value == pyo.value(m.cost) == close(worst_bill("order 2", 40, 60))


def test_a_plans_cvar_is_found_without_a_solver():
    m = supplier()
    ball = dm.WassersteinBall(0.1, norm=1)
    m.tail = dm.WorstCaseCVaR(loss=m.bill, uncertain_params=m.price, samples=PRICES, ambiguity=ball, cvar_level=0.6)
    m.cost.expr = m.tail.bound
    m.buy.set_values({"north": 100, "south": 0})
    assert dm.solve(m, time_limit=0).value == close(100 * ((6 + 5.5) / 2 + 0.1 / 0.4))


def test_an_infeasible_plan_is_left_alone_and_not_returned():
    m = supplier(domain=pyo.Integers)
    m.buy.set_values({"north": 1, "south": 2})
    solution = dm.solve(m, time_limit=0)
    assert (solution.status, solution.decision, m.buy["south"].value) == ("time_limit", {}, 2)
    assert "time limit" in solution.notes[0]


def test_a_local_solve_never_replaces_a_better_plan():
    # Ipopt moves a start away from its bounds, and so out of this narrow valley at x = 0.
    m = plain_model(lambda x, y: (x - 1) ** 2 + y - 5 * pyo.exp(-1e8 * x**2), bounds=(0, 5), start=0)
    solution = dm.solve(m)
    assert (solution.status, solution.value, m.x.value) == ("feasible", close(-4), close(0))


def test_a_refusal_during_the_solve_leaves_the_values():
    m = plain_model(lambda x, y: x * y, bounds=(0, 5), start=3)
    m.x.domain = pyo.Integers
    with pytest.raises(dm.InputError, match=r"cost has nonlinear terms.*integer"):
        dm.solve(m)
    assert (m.x.value, m.y.value) == (3, 3)


def test_an_explicit_dual_past_the_limit_is_refused():
    m = pyo.ConcreteModel()
    m.x = pyo.Var()
    ball = dm.TransportBall(1, dm.MatrixCost(1 - np.eye(1600)))
    m.risk = dm.WorstCaseExpectation(loss=dm.ScenarioLoss([m.x + j for j in range(1600)]), ambiguity=ball)
    with pytest.raises(dm.InputError, match="the limit is 5,000,000"):
        m.pprint()
