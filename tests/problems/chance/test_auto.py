"""The default method where it does not branch, and chance constraints among the rest of a model."""

import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import dromodels as dm
from benchmarks.blocks import power_flow
from dromodels.solvers.conic import attempts
from tests.problems.chance.cases import case_named, model_of, unbounded_purchase


@pytest.fixture
def without_branching(monkeypatch):
    monkeypatch.setattr("dromodels.problems.chance.proving.FEW_BINARIES", 0)


@pytest.mark.parametrize(("model", "number"), [("transport", 2), ("blend", 1), ("blend", 3), ("blend", 4)])
def test_convex_steps_gain_most_of_what_the_cvar_loses(without_branching, model, number):
    case = case_named(model, number)
    m = model_of(case)
    solution = dm.solve(m)
    by_cvar = dm.solve(model_of(case, method="cvar")).value
    assert solution.status == "feasible"
    assert "method='exact'" in solution.notes[0]
    assert 0 < solution.lower <= case["value"] <= solution.upper * (1 + 1e-6)
    assert solution.upper - case["value"] < (by_cvar - case["value"]) / 2
    assert m.safe.worst_probability >= case["probability"]


def test_a_ball_without_an_exact_form_is_feasible_and_nearly_binds():
    case = case_named("transport", 1)
    m = model_of(case, ambiguity=dm.WassersteinBall(0.2, order=2))
    solution = dm.solve(m)
    assert solution.status == "feasible"
    assert "no exact form" in solution.notes[0]
    assert 0.8 <= m.safe.worst_probability < 0.805
    # The ball of order 2 lies within that of order 1, and holds that of order ∞.
    inner, outer = (dm.solve(model_of(case, ambiguity=dm.WassersteinBall(0.2, order))).value for order in (np.inf, 1))
    assert inner <= solution.lower <= solution.upper <= outer


@pytest.mark.parametrize("branches", [True, False])
def test_a_model_that_only_the_cvar_makes_infeasible_is_solved(monkeypatch, branches):
    if not branches:
        monkeypatch.setattr("dromodels.problems.chance.proving._FEW_ROWS", 0)
    case = case_named("blend", 4)
    models = [model_of(case, method=method) for method in ("cvar", "auto")]
    for m in models:
        m.budget = pyo.Constraint(expr=m.cost.expr <= 1.07 * case["value"])
    by_cvar, solution = map(dm.solve, models)
    assert by_cvar.status == "infeasible"
    assert solution.status == ("optimal" if branches else "feasible")
    assert models[1].safe.worst_probability >= 0.8


@pytest.mark.parametrize("model", ["reserve", "transport"])
def test_infeasible_is_said_when_the_chance_constraint_is(model):
    case = case_named(model, 3)
    m = model_of(case)
    m.budget = pyo.Constraint(expr=m.cost.expr <= 0.999 * case["value"])
    solution = dm.solve(m)
    assert solution.status == "infeasible"
    assert "chance_forms" not in solution.notes[0]
    assert m.safe.worst_probability is None


def test_a_missing_bound_leaves_a_feasible_decision_and_a_note():
    solution = dm.solve(unbounded_purchase("auto"))
    assert (solution.status, solution.value) == ("feasible", approx(5))
    assert solution.upper > 5
    assert "buy[corn] has no upper bound" in solution.notes[0]


def test_an_unbounded_model_is_said_to_be():
    m = model_of(case_named("transport", 1))
    m.gift = pyo.Var(domain=pyo.NonNegativeReals)
    m.cost.expr -= m.gift
    assert dm.solve(m).status == "unbounded"


def test_branching_that_takes_too_long_is_stopped(monkeypatch):
    monkeypatch.setattr("dromodels.problems.chance.proving.PATIENCE", 0)
    monkeypatch.setattr("dromodels.problems.chance.proving._PATIENCE_FACTOR", 0)
    case = case_named("blend", 1)
    solution = dm.solve(model_of(case))
    assert solution.status == "feasible"
    assert "took too long" in solution.notes[0]
    assert 0 < solution.lower <= case["value"] <= solution.upper * (1 + 1e-6)


def test_a_time_limit_keeps_the_plan_that_the_model_held():
    m = model_of(case_named("blend", 1))
    m.x.set_values(dict.fromkeys(m.x, 10))
    solution = dm.solve(m, time_limit=0)
    assert solution.status == "time_limit"
    assert solution.value == approx(10 * sum(case_named("blend", 1)["price"]))
    assert m.safe.worst_probability >= 0.8


def test_a_wide_gap_is_met():
    case = case_named("transport", 1)
    solution = dm.solve(model_of(case), gap=0.1)
    assert solution.status == "optimal"
    assert solution.lower <= case["value"] * (1 + 1e-9) and solution.gap <= 0.1


def test_of_many_line_limits_all_hold_and_the_cost_is_no_higher():
    grid = power_flow.Grid.drawn(1, n_buses=24, n_lines=34, n_generators=10, n_farms=3, n_samples=120)
    m = power_flow.pyomo_model(grid, "auto")
    solution = dm.solve(m)
    assert solution.lower <= solution.upper <= dm.solve(power_flow.pyomo_model(grid, "cvar")).value * (1 + 1e-10)
    assert min(m.safe.worst_probability.values()) == approx(0.95, abs=1e-6)
    assert max(block.bound.value for block in m.safe.values()) == approx(0, abs=1e-6)


def test_other_blocks_integers_and_maximising():
    """By enumeration, each stock is scored apart from the model's solve."""
    demand = np.random.default_rng(5).gamma(4, 1, (20, 2)).round(1)
    ball = dm.WassersteinBall(0.02, norm=1)
    m = pyo.ConcreteModel()
    m.stock = pyo.Var(range(2), domain=pyo.NonNegativeIntegers, bounds=(0, 12))
    shortages = [dm.MaxAffine([np.eye(2)[j], [0, 0]], [-m.stock[j], 0]) for j in range(2)]
    m.lost = dm.WorstCaseExpectation(loss=shortages[0] + shortages[1], samples=demand, ambiguity=ball)
    joint = dm.MaxAffine(np.eye(2), [-m.stock[0], -m.stock[1]])
    m.served = dm.ChanceConstraint(loss=joint, samples=demand, ambiguity=ball, probability=0.75)
    m.profit = pyo.Objective(expr=30 - m.stock[0] - 1.3 * m.stock[1] - 2 * m.lost.bound, sense=pyo.maximize)

    def profit(stock):
        nearest = np.sort(np.maximum((stock - demand).min(axis=1), 0))[:5]
        lost = np.maximum(demand - stock, 0).sum(axis=1).mean() + 0.02
        return 30 - stock @ [1, 1.3] - 2 * lost if nearest.sum() >= 20 * 0.02 - 1e-12 else -np.inf

    solution = dm.solve(m)
    assert (solution.status, solution.value) == (
        "optimal",
        approx(max(map(profit, np.mgrid[:13, :13].reshape(2, -1).T))),
    )
    assert set(solution.decision) == {"stock"}
    assert m.lost.solution.value == approx(m.lost.bound.value)


def test_recourse_is_at_its_best_in_the_scenarios_that_may_fail():
    demand = [3, 9, 5, 20, 7]
    m = pyo.ConcreteModel()
    m.make = pyo.Var(domain=pyo.NonNegativeReals)
    m.rush = pyo.Var(range(5), bounds=(0, 50))
    m.met = pyo.Constraint(range(5), rule=lambda m, s: m.make + m.rush[s] >= demand[s])
    losses = dm.ScenarioLoss([m.rush[s] - 2 for s in range(5)])
    m.little_rush = dm.ChanceConstraint(loss=losses, ambiguity=dm.DivergenceBall(0, dm.KL()), probability=0.8)
    m.cost = pyo.Objective(expr=m.make)
    assert dm.solve(m).value == approx(7)
    assert [each.value for each in m.rush.values()] == approx([0, 2, 0, 13, 0])


def test_convex_losses_by_scenario():
    """The smallest interval that holds four of five points."""
    m = pyo.ConcreteModel()
    m.centre = pyo.Var(bounds=(0, 20))
    m.square = pyo.Var(bounds=(0, 400))
    losses = dm.ScenarioLoss([(m.centre - point) ** 2 - m.square for point in [1, 3, 4, 7, 19]])
    m.covers = dm.ChanceConstraint(loss=losses, ambiguity=dm.DivergenceBall(0, dm.KL()), probability=0.8)
    m.size = pyo.Objective(expr=m.square)
    solution = dm.solve(m)
    assert (solution.status, solution.value) == ("optimal", approx(9, rel=1e-6))


@pytest.mark.parametrize("solver", ["highs", "structured", "glpk"])
@pytest.mark.parametrize("number", [1, 4], ids=["order 1", "KL"])
def test_named_solvers(solver, number):
    case = case_named("transport", number)
    solution = dm.solve(model_of(case), solver)
    assert (solution.status, solution.value) == ("optimal", approx(case["value"], rel=1e-6))


def test_a_solver_without_binaries_leaves_the_default_feasible_and_refuses_the_exact_form():
    case = case_named("blend", 0)
    solution = dm.solve(model_of(case), "clarabel")
    assert solution.status == "feasible"
    assert solution.lower <= case["value"] <= solution.upper
    with pytest.raises(dm.InputError, match="exact form of safe needs binaries, which clarabel cannot take"):
        dm.solve(model_of(case, method="exact"), "clarabel")


def test_the_bound_cannot_stand_in_the_model():
    m = model_of(case_named("reserve", 1))
    m.cost.expr += m.safe.bound
    with pytest.raises(dm.InputError, match=r"uses the bound or the threshold of safe.*method='cvar'"):
        dm.solve(m)


def test_shadow_prices_are_those_of_the_one_row_or_absent_with_a_note():
    reserve, joint = model_of(case_named("reserve", 1)), model_of(case_named("transport", 1))
    for m in (reserve, joint):
        m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    # The second solve starts from a plan that it cannot improve on.
    for _ in range(2):
        assert dm.solve(reserve).solver == "highs"
        assert dict(reserve.dual) == {reserve.safe.holds: approx(-1)}
    assert "no shadow prices" in dm.solve(joint).notes[-1]
    assert not joint.dual


@pytest.mark.parametrize("model", ["reserve", "transport", "blend"])
def test_variables_that_are_fixed_at_an_optimum_stay_feasible_and_lower_ones_do_not(model):
    m = model_of(case_named(model, 2))
    value = dm.solve(m).value
    for variable in m.x.values():
        variable.fix(variable.value * (1 - 1e-10))
    m.extra = pyo.Var(bounds=(1, 2))
    m.cost.expr += m.extra
    solution = dm.solve(m)
    assert (solution.status, solution.value) == ("optimal", approx(value + 1))
    for variable in m.x.values():
        variable.fix(variable.value * 0.99)
    solution = dm.solve(m)
    assert solution.status == "infeasible"
    assert "safe" in solution.notes[0]


def test_an_exact_form_beyond_the_limit_is_refused():
    samples = np.random.default_rng(0).lognormal(0, 0.3, (26_000, 4))
    with pytest.raises(dm.InputError, match="26,000 rows with binaries, and the limit is 25,000"):
        dm.solve(model_of(case_named("blend", 0), samples=samples, method="exact"))


def covering(demands, prices, domain, **arguments):
    """Each column of the demands must be covered, all together."""
    m = pyo.ConcreteModel()
    columns = range(len(prices))
    m.demand = pyo.Param(columns, initialize=0, mutable=True)
    m.x = pyo.Var(columns, domain=domain)
    m.cost = pyo.Objective(expr=sum(prices[j] * m.x[j] for j in columns))
    loss = dm.Maximum(*(m.demand[j] - m.x[j] for j in columns))
    m.safe = dm.ChanceConstraint(loss=loss, uncertain_params=m.demand, samples=demands, **arguments)
    return m


def staffing(order, support):
    needs = np.random.default_rng(3).poisson([8, 11, 5], (30, 3))
    ball = dm.WassersteinBall(0.5, order)
    return covering(needs, [100, 110, 145], pyo.NonNegativeIntegers, ambiguity=ball, probability=0.8, support=support)


def test_a_relaxations_decision_on_the_edge_of_the_support_is_kept():
    m = staffing(1, dm.Box(0, [13, 22, 11]))
    solution = dm.solve(m)
    # Trying all whole numbers gives (13, 17, 11).
    assert (solution.status, solution.value) == ("optimal", approx(4765))
    assert m.safe.worst_probability >= 0.8


def test_infeasible_nodes_are_closed_without_ipopt(monkeypatch):
    monkeypatch.setitem(attempts._BACKENDS, "ipopt", lambda *_: pytest.fail("Ipopt was asked"))
    # The box does not bind, and this is the cost without it.
    assert dm.solve(staffing(2, dm.Box(0))).value == approx(4655)


def test_steps_from_the_relaxation_beat_equal_stocks():
    demands = np.random.default_rng(1).gamma(6, 4, (365, 24))
    m = covering(demands, [1] * 24, pyo.NonNegativeReals, ambiguity=dm.WassersteinBall(0.05), probability=0.9)
    # The least equal stocks that are safe, by a search on their one level.
    assert dm.solve(m).value < 24 * 59.82
    assert m.safe.worst_probability >= 0.9
