"""Mean-variance portfolios with more assets than days, where short positions can hedge every sample."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import dromodels as dm
from benchmarks.portfolios import cvxpy_portfolio, daily_returns
from dromodels.problems.portfolio import lower_bound
from tests.helpers import solved
from tests.problems.portfolio.cases import TIGHT, allocation_of

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
RETURNS = daily_returns(16, 40, seed=5)
AVERSION = 3
DUAL_ORDER = {1: np.inf, 2: 2, np.inf: 1}
# Radii that move a position of equal shares about equally far.
RADIUS_SCALE = {1: 5.0, 2: 1.0, np.inf: 0.2}


def arguments_for(radius, norm, **limits):
    ball = dm.WassersteinBall(radius * RADIUS_SCALE[norm], order=2, norm=norm)
    return {"risk": "variance", "risk_aversion": AVERSION, "ambiguity": ball, **limits}


def worst_case(allocation, ball):
    """The ball spends its reach on the mean loss and on the standard deviation, in the ratio of the worst angle."""
    gains = RETURNS @ allocation
    reach = ball.radius * np.linalg.norm(allocation, DUAL_ORDER[ball.norm])

    def utility(angle):
        return gains.mean() - reach * np.cos(angle) - AVERSION * (gains.std() + reach * np.sin(angle)) ** 2

    return -minimize_scalar(utility, bounds=(0, np.pi / 2), options={"xatol": 1e-10}).fun


def by_cvxpy(arguments):
    problem = cvxpy_portfolio(RETURNS, **arguments)
    problem.solve("CLARABEL", **TIGHT)
    return problem.var_dict["allocation"].value


@pytest.mark.parametrize("norm", DUAL_ORDER)
@pytest.mark.parametrize("radius", [0.002, 0.02])
@pytest.mark.parametrize("bounds", [(None, None), (-1, 1), (-0.1, 0.3), (0, None)], ids=str)
def test_every_norm_is_cvxpy_on_the_structured_route(bounds, radius, norm):
    arguments = arguments_for(radius, norm, bounds=bounds)
    solution = solved(dm.Portfolio(RETURNS, **arguments))
    assert solution.solver == "structured"
    assert solution.value == pytest.approx(worst_case(allocation_of(solution), arguments["ambiguity"]), rel=1e-6)
    assert solution.value == pytest.approx(worst_case(by_cvxpy(arguments), arguments["ambiguity"]), rel=1e-6)


@pytest.mark.parametrize("norm", DUAL_ORDER)
def test_a_small_ball_leaves_no_variance_and_a_large_one_some(norm):
    def deviation(radius):
        problem = dm.Portfolio(RETURNS, **arguments_for(radius, norm, bounds=(None, None)))
        return (RETURNS @ allocation_of(solved(problem))).std()

    assert deviation(0.002) < 1e-9
    assert deviation(0.02) > 1e-4


@pytest.mark.parametrize("norm", DUAL_ORDER)
def test_trading_costs_and_turnover_limit_the_hedge(norm):
    previous = np.full(40, 1 / 40)
    limits = {"bounds": (None, None), "previous": previous, "transaction_costs": 0.0005, "max_turnover": 20}
    arguments = arguments_for(0.002, norm, **limits)
    theirs = by_cvxpy(arguments)
    assert np.abs(theirs - previous).sum() == pytest.approx(20)
    expected = worst_case(theirs, arguments["ambiguity"]) + 0.0005 * 20
    assert solved(dm.Portfolio(RETURNS, **arguments)).value == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("norm", DUAL_ORDER)
def test_an_allocation_lies_in_the_box_for_its_own_worst_case(norm):
    arguments = arguments_for(0.002, norm, bounds=(None, None))
    problem = dm.Portfolio(RETURNS, **arguments)
    hedge = by_cvxpy(arguments) - 1 / 40
    one_pair = np.eye(40)[0] - np.eye(40)[1]
    for change in [hedge, 2 * hedge, -100 * hedge, 1e5 * one_pair]:
        allocation = 1 / 40 + change
        lower, upper = lower_bound.box_of_optima(problem, worst_case(allocation, arguments["ambiguity"]))
        assert (lower < allocation).all() and (allocation < upper).all()


def test_a_refit_that_finds_nothing_keeps_the_first_bound(monkeypatch):
    refits = []
    monkeypatch.setattr(lower_bound, "saddles", lambda *arguments: iter(refits.append(arguments) or ()))
    monkeypatch.setattr(lower_bound, "closed_gap", lambda: -1)
    arguments = arguments_for(0.002, 2, bounds=(-1, 1))
    solution = dm.solve(dm.Portfolio(RETURNS, **arguments))
    assert refits
    assert solution.value == pytest.approx(worst_case(by_cvxpy(arguments), arguments["ambiguity"]), rel=1e-6)
