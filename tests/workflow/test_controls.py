"""The gap and the solver's options."""

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.controls import Controls, controlled_by
from dromodels.results.solution import Solution
from tests.helpers import REFERENCE, REFERENCE_VALUES, close
from tests.workflow.knapsack import CAPACITIES, WEIGHTS, best_profit, knapsack


def reference(name):
    return dm.load(REFERENCE / f"{name}.dat"), REFERENCE_VALUES[f"{name}.dat"]


@pytest.mark.parametrize("norm", [1, 2], ids=["linear", "conic"])
def test_a_loose_gap_stops_branch_and_bound_with_true_bounds(norm):
    solution = dm.solve(knapsack(norm), gap=0.1)
    assert solution.status == "optimal"
    assert 1e-4 < solution.gap <= 0.1
    assert solution.lower - 1e-6 <= best_profit(norm) <= solution.upper
    assert (WEIGHTS @ list(solution.decision["take"].values()) <= CAPACITIES).all()


def test_a_constant_in_the_loss_does_not_widen_a_loose_gap():
    solution = dm.solve(knapsack(sure_profit=1e5), gap=0.03)
    assert solution.status == "optimal"
    assert 1e-4 < solution.gap <= 0.03
    assert solution.value - 1e5 >= 0.96 * best_profit()


def test_a_loose_gap_stops_the_refinement_of_a_loss(capsys):
    x = np.random.default_rng(0).uniform(-1, 1, (12, 2))
    y = x[:, 0] + x[:, 1] ** 2 > np.tile([0.0, 0.9], 6)
    problem = dm.Classification(
        x, y, loss_function="logistic", ambiguity=dm.WassersteinBall(0.2, 2), support=dm.Box(-1, 1)
    )
    exact = dm.solve(problem, "clarabel", tee=True)
    n_exact_rounds = capsys.readouterr().out.count("certified")
    loose = dm.solve(problem, "clarabel", gap=0.02, tee=True)
    assert capsys.readouterr().out.count("certified") < n_exact_rounds
    assert loose.status == "optimal"
    assert loose.lower <= exact.value <= loose.upper


def test_a_loose_gap_does_not_loosen_a_constraint():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(initialize=0.99)
    m.enough = pyo.Constraint(expr=m.x >= 1)
    m.risk = dm.WorstCaseExpectation(loss=dm.MaxAffine([m.x], [0]), samples=[1, 2], ambiguity=dm.WassersteinBall(0.1))
    m.cost = pyo.Objective(expr=m.risk.bound)
    assert dm.solve(m, time_limit=0, gap=0.5).decision.get("x", 1) >= 1 - 1e-6


@pytest.mark.parametrize("name", ["portfolio_kl", "quantile_p2_l2", "newsvendor_chi2", "wasserstein_p2_l2_box"])
def test_a_tight_gap_is_reached(name):
    problem, value = reference(name)
    solution = dm.solve(problem, gap=1e-9)
    assert solution.status == "optimal"
    assert solution.gap <= 1e-9
    assert solution.value == close(value)


def test_a_gap_beyond_the_solver_gives_a_feasible_answer_and_says_why():
    solution = dm.solve(knapsack(), gap=0)
    assert solution.status == "feasible"
    assert solution.value == close(best_profit())
    assert "a smaller gap cannot be certified" in solution.notes[0]


@pytest.mark.parametrize(
    ("gap", "lower", "status"),
    [(1e-6, 1 + 1e-8, "optimal"), (1e-10, 1 + 1e-8, "inaccurate"), (0.1, 1.01, "inaccurate"), (0.1, 0.95, "optimal")],
    ids=["crossed by rounding", "crossed by more than a tight gap", "crossed within a loose gap", "loose gap"],
)
def test_crossed_bounds_prove_no_more_than_they_agree(gap, lower, status):
    with controlled_by(Controls(gap)):
        assert Solution.on_scale(lower, 1.0, 1.0).status == status


@pytest.mark.parametrize(
    ("solver", "options"),
    [("highs", {"simplex_iteration_limit": 1}), ("clarabel", {"max_iter": 2}), ("ipopt", {"max_iter": np.int64(2)})],
)
def test_options_reach_the_solver(solver, options):
    problem, _ = reference("portfolio_p1")
    solution = dm.solve(problem, solver, solver_options=options)
    assert solution.status == "inaccurate"
    assert "solver_options" in solution.notes[-1]
    assert dm.solve(problem, solver).status == "optimal"


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("highs", {"primal_feasibility_tolerance": 0.5, "dual_feasibility_tolerance": 0.5}),
        ("highs", {"small_matrix_value": 0.1}),
        ("highs", {"threads": 1, "time_limit": 60, "presolve": "off"}),
        ("clarabel", {"tol_gap_abs": 1, "tol_gap_rel": 1, "tol_feas": 1}),
        ("ipopt", {"tol": 1, "compl_inf_tol": 1, "constr_viol_tol": 1, "max_cpu_time": 60}),
    ],
)
def test_no_option_makes_a_bound_false(solver, options):
    problem, value = reference("portfolio_p1")
    solution = dm.solve(problem, solver, solver_options=options)
    assert solution.lower - 1e-6 <= value <= solution.upper + 1e-6
    assert solution.status != "optimal" or solution.value == close(value)


@pytest.mark.parametrize(
    "option",
    [("mip_feasibility_tolerance", 0.4), ("objective_bound", -1e9), ("solve_relaxation", True)],
    ids=lambda option: option[0],
)
def test_branch_and_bound_gets_no_option_that_could_falsify_it(option):
    solution = dm.solve(knapsack(), "highs", solver_options=dict([option]))
    assert solution.status != "optimal" or solution.value == close(best_profit())
    assert solution.lower - 1e-6 <= best_profit() <= solution.upper + 1e-6


@pytest.mark.parametrize("norm", [1, 2], ids=["linear", "conic"])
@pytest.mark.parametrize("options", [{"mip_rel_gap": 0.5}, {"mip_max_improving_sols": 1}], ids=str)
def test_a_search_that_an_option_ends_is_not_optimal(norm, options):
    solution = dm.solve(knapsack(norm), "highs", solver_options=options)
    assert solution.status == "inaccurate"
    assert solution.lower - 1e-6 <= best_profit(norm) <= solution.upper < np.inf


def test_a_withheld_option_is_named():
    solution = dm.solve(knapsack(), "highs", solver_options={"mip_feasibility_tolerance": 0.4, "random_seed": 1})
    assert "ran without mip_feasibility_tolerance," in solution.notes[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gap": -1}, "gap must be a number from 0 to 1"),
        ({"gap": 5}, "gap must be a number from 0 to 1"),
        ({"tee": "yes"}, "tee must be True or False"),
        ({"solver_options": {"threads": 1}}, "'auto' may run any of several solvers. Name the solver"),
        ({"solver": "structured", "solver_options": {"threads": 1}}, "has no options"),
        ({"solver": "highs", "solver_options": "threads=1"}, "must be a dict"),
        ({"solver": "highs", "solver_options": {"thread": 1}}, "no option 'thread'. Did you mean 'threads'"),
        ({"solver": "highs", "solver_options": {"presolve": "of"}}, "presolve of highs cannot be 'of'"),
        ({"solver": "highs", "solver_options": {"threads": [1]}}, "Give a number, a truth value or text"),
        ({"solver": "clarabel", "solver_options": {"maxiter": 1}}, "Did you mean 'max_iter'"),
        ({"solver": "clarabel", "solver_options": {"max_iter": -1}}, "cannot be -1. Its default is 200"),
        ({"solver": "clarabel", "solver_options": {"direct_solve_method": "x"}}, "cannot be 'x'"),
        ({"solver": "ipopt", "solver_options": {"maxiter": 1}}, "Did you mean 'max_iter'"),
    ],
    ids=str,
)
def test_refusals(arguments, message):
    with pytest.raises(dm.InputError, match=message):
        dm.solve(reference("portfolio_p1")[0], **arguments)
