"""Two-stage problems against values from listed vertices, closed forms, published figures and brute force."""

import itertools

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp

import dromodels as dm
from benchmarks.two_stage import models
from benchmarks.two_stage.models import two_stage
from tests.workflow.two_stage.cases import CASES, name_of, problem_of

YIELDS = np.array([[3.0, 3.6, 24], [2.5, 3, 20], [2, 2.4, 16]])


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_reference_case_is_certified_and_verified(case):
    result = dm.verify(problem_of(case))
    assert result.verified, result
    assert result.value == pytest.approx(case["value"], rel=1e-6)
    assert result.distribution.expected_loss == pytest.approx(case["value"], rel=1e-6)


@pytest.mark.parametrize(
    ("ball", "profit", "acres"),
    [
        pytest.param(dm.WassersteinBall(0), 108390, [170, 80, 250], id="the sample average"),
        pytest.param(dm.DivergenceBall(2, dm.KL()), 59950, [100, 25, 375], id="every weighting"),
        pytest.param(dm.TransportBall(1, dm.MatrixCost(1 - np.eye(3))), 59950, [100, 25, 375], id="a cost matrix"),
    ],
)
def test_the_farmer_has_his_published_profit(ball, profit, acres):
    model, yields, recourse = models.farmer()
    model.profit = pyo.Objective(expr=-model.cost.expr, sense=pyo.maximize)
    model.cost.deactivate()
    solution = dm.solve(two_stage((model, yields, recourse), YIELDS, ball))
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(profit, rel=1e-6)
    assert list(solution.decision) == ["acres"]
    assert [variable.value for variable in model.acres.values()] == pytest.approx(acres, abs=1e-3)


def test_many_scenarios_under_kl_match_a_direct_search_on_the_dual():
    yields = YIELDS[1] * np.random.default_rng(3).uniform(0.7, 1.3, (700, 3))
    solution = dm.solve(two_stage(models.farmer(), yields, dm.DivergenceBall(0.1, dm.KL())))

    def dual(point):
        """All 500 acres are used."""
        acres = np.array([*point[:2], 500 - point[:2].sum()])
        surplus = yields * acres - [200, 240, 6000]
        trade = np.maximum(-surplus * [238, 210, 36], -surplus * [170, 150, 10]).sum(axis=1) - 36 * 6000
        price = 1e3 * point[2]
        return acres @ [150, 230, 260] + price * (0.1 + logsumexp(trade / price, b=1 / len(yields)))

    found = minimize(dual, [130, 90, 40], method="Nelder-Mead", options={"xatol": 1e-6, "fatol": 1e-6})
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(found.fun, rel=1e-6)


@pytest.mark.parametrize(("n_periods", "norm", "dual_norm"), [(52, 1, np.inf), (15, 2, 2), (15, np.inf, 1)])
def test_an_inventory_without_a_support_costs_its_mean_plus_its_steepest_slope(n_periods, norm, dual_norm):
    demands = np.random.default_rng(1).uniform(0, 10, (40, n_periods))
    ball = dm.WassersteinBall(0.7, order=1, norm=norm)
    solution = dm.solve(two_stage(models.inventory(n_periods, 1, 0.5, 3), demands, ball))
    orders = cp.Variable(n_periods, nonneg=True)
    stock = cp.cumsum(orders[None] - demands, axis=1)
    mean = cp.Problem(cp.Minimize(cp.sum(orders) + cp.sum(cp.maximum(0.5 * stock, -3 * stock)) / 40)).solve("HIGHS")
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(mean + 0.7 * np.linalg.norm(3 * np.arange(1, n_periods + 1), dual_norm))


def test_a_cost_that_does_not_split_gives_true_bounds_and_says_why():
    costs, demands = models.network_data(8, 6, seed=2)
    problem = two_stage(models.network(*costs), demands, dm.WassersteinBall(1, 2, np.inf))
    solution = dm.solve(problem)
    assert solution.status == "feasible"
    assert "does not split" in solution.notes[0]
    inside = dm.solve(problem.changed(ambiguity=dm.WassersteinBall(1, np.inf, np.inf)))
    around = dm.evaluate(problem, solution, ambiguity=dm.WassersteinBall(8, 1, 1))
    assert inside.value <= solution.lower < solution.upper <= around.value * (1 + 1e-6)


def purchase():
    """Contract now at 3, or buy later at two uncertain prices. The cheaper market has at most 4 to sell."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param(["near", "far"], initialize=3.0, mutable=True)
    m.need = pyo.Param(initialize=6.0, mutable=True)
    m.contract = pyo.Var(bounds=(0, 10))
    m.buy = pyo.Var(["near", "far"], bounds=lambda m, market: (0, 4 if market == "near" else None))
    m.enough = pyo.Constraint(expr=m.contract + sum(m.buy.values()) >= m.need)
    m.cost = pyo.Objective(expr=3 * m.contract + sum(m.price[market] * m.buy[market] for market in m.buy))
    return m


def purchase_cost(contract, near, far, need=6.0):
    short = np.maximum(need - contract, 0)
    from_near = np.where(near < far, np.minimum(short, 4), 0)
    return 3 * contract + near * from_near + far * (short - from_near)


def worst_on_grid(losses, costs, budget):
    """The largest mean loss if each sample spreads its mass over the grid."""
    n_samples, n_points = costs.shape
    rows = np.kron(np.eye(n_samples), np.ones(n_points))
    found = linprog(-np.tile(losses, n_samples), [costs.ravel()], [budget], rows, np.full(n_samples, 1 / n_samples))
    return -found.fun


PRICES = np.array([[1.0, 4], [3, 2.5], [2, 5]])


@pytest.mark.parametrize(("order", "norm"), [(1, 1), (1, 2), (2, 2)])
def test_uncertain_costs_match_a_search_over_a_grid(order, norm):
    m = purchase()
    ball = dm.WassersteinBall(0.5, order, norm)
    result = dm.verify(two_stage((m, m.price, [m.buy]), PRICES, ball, support=dm.Box(0, 6)))
    assert result.verified, result
    grid = np.array(list(itertools.product(np.linspace(0, 6, 61), repeat=2)))
    costs = np.linalg.norm(PRICES[:, None] - grid, norm, axis=2) ** order

    def worst(contract):
        return worst_on_grid(purchase_cost(contract, *grid.T), costs, 0.5**order)

    best = result.decision["contract"]
    assert worst(best) == pytest.approx(result.value, rel=2e-3)
    assert min(worst(best - 0.2), worst(best + 0.2)) > result.value * (1 - 2e-3)
    worst_case = result.distribution
    assert worst_case.losses == pytest.approx(purchase_cost(best, *worst_case.points.T))


def test_uncertain_costs_and_demand_together_match_a_search_over_a_grid():
    m = purchase()
    samples = np.column_stack([PRICES, [5, 7, 3]])
    support = dm.Box(0, [6, 6, 9])
    problem = two_stage((m, [m.price, m.need], [m.buy]), samples, dm.WassersteinBall(0.5, 1, 1), support=support)
    result = dm.verify(problem)
    assert result.verified, result
    # At order 1 and norm 1, the best moves end at a sample's own value, at a bound, or where the two prices meet.
    grid = np.array(list(itertools.product(np.linspace(0, 6, 13), np.linspace(0, 6, 13), range(10))))
    costs = np.abs(samples[:, None] - grid).sum(axis=2)
    values = [
        worst_on_grid(purchase_cost(result.decision["contract"] + step, *grid.T), costs, 0.5) for step in (0, -0.1, 0.1)
    ]
    assert values[0] == pytest.approx(result.value, rel=1e-6)
    assert min(values[1:]) >= result.value * (1 - 1e-6)


def trucks():
    """Whole trucks are hired once the load is known, and each carries an uncertain amount."""
    m = pyo.ConcreteModel()
    m.load_size = pyo.Param(initialize=10.0, mutable=True)
    m.payload = pyo.Param(initialize=3.0, mutable=True)
    m.own = pyo.Var(domain=pyo.NonNegativeIntegers)
    m.hired = pyo.Var(domain=pyo.NonNegativeIntegers)
    m.carried = pyo.Constraint(expr=3 * m.own + m.payload * m.hired >= m.load_size)
    m.cost = pyo.Objective(expr=2 * m.own + 3.5 * m.hired)
    return m, [m.load_size, m.payload], [m.hired]


LOADS = np.array([[4.0, 3], [11, 2.5], [17, 4], [8, 2]])


@pytest.mark.parametrize("level", [None, 0.6])
def test_integer_recourse_and_an_uncertain_matrix_match_enumeration(level):
    ball = dm.DivergenceBall(0.2, dm.TotalVariation())
    result = dm.verify(two_stage(trucks(), LOADS, ball, cvar_level=level))
    assert result.verified, result

    def worst(own):
        costs = 2 * own + 3.5 * np.ceil(np.maximum(LOADS[:, 0] - 3 * own, 0) / LOADS[:, 1])
        shares = dm.worst_case(dm.ScenarioLoss(costs), ball).distribution.sample_probabilities
        return (
            shares @ costs if level is None else min(t + shares @ np.maximum(costs - t, 0) / (1 - level) for t in costs)
        )

    assert result.value == pytest.approx(min(map(worst, range(8))))


def test_a_convex_first_stage_and_a_bound_that_is_uncertain():
    m = pyo.ConcreteModel()
    m.wind = pyo.Param(initialize=3.0, mutable=True)
    m.plan = pyo.Var(domain=pyo.NonNegativeReals)
    m.used = pyo.Var(domain=pyo.NonNegativeReals, bounds=(None, m.wind))
    m.shed = pyo.Var(domain=pyo.NonNegativeReals)
    m.balance = pyo.Constraint(expr=m.plan + m.used + m.shed == 10)
    m.cost = pyo.Objective(expr=2 * (m.plan**2 / 4 + 3 * m.shed))
    ball = dm.WassersteinBall(1, np.inf)
    solution = dm.solve(two_stage((m, m.wind, [m.used, m.shed]), [2.0, 4.0, 9.0], ball))
    # With winds of 1, 3 and 8, the marginal cost `plan` meets 6 times the two thirds of them that shed.
    assert solution.status == "optimal"
    assert m.plan.value == pytest.approx(4, abs=1e-2)
    assert solution.value == pytest.approx(8 + 6 * (5 + 3) / 3)
    assert m.used.upper is m.wind


def test_threads_give_the_same_answer():
    costs, demands = models.network_data(9, 100, seed=4)
    problem = two_stage(models.network(*costs), demands, dm.WassersteinBall(0.5, 1, 1), support=dm.Box(0, 10))
    assert dm.solve(problem, n_jobs=2).value == pytest.approx(dm.solve(problem).value, rel=1e-6)


def test_one_sample_in_a_hard_ball_gives_the_worst_case_over_a_box():
    demands = np.array([[4.0, 6.0]])
    ball = dm.WassersteinBall(1, np.inf, np.inf, units=[2, 3])
    parts = models.network([3, 3], [5, 5], [[0, 1], [1, 0]])
    # The worst outcome is the top corner, and stock is cheaper than a rush.
    assert dm.solve(two_stage(parts, demands, ball)).value == pytest.approx(3 * (6 + 9))
