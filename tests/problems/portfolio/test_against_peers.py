"""Each limit against skfolio at radius 0, and against CVXPY at a positive radius."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from skfolio import RiskMeasure
from skfolio.optimization import MeanRisk, ObjectiveFunction

import dromodels as dm
from benchmarks.portfolios import all_limits, cvxpy_portfolio, daily_returns
from dromodels.problems.portfolio import searching
from tests.helpers import solved
from tests.problems.portfolio.cases import ASSETS, RETURNS, RISKS, TIGHT, allocation_of, limits_at

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
AT_RADIUS_ZERO = limits_at(min_return=0.00025)
AT_A_RADIUS = limits_at(min_return=0.0)


def cases(limits):
    """CVXPY has no solver here for a square with integers."""
    return [(name, risk) for name in limits for risk in RISKS if (name, risk) != ("three assets", "variance")]


def by_skfolio(risk, *, bounds=(0, None), limits=None, previous=None, transaction_costs=0, **others):
    aversion = RISKS[risk]["risk_aversion"]
    if risk == "cvar":
        # skfolio charges the costs to the mean and again to the CVaR.
        options = {"risk_measure": RiskMeasure.CVAR, "risk_aversion": aversion, "cvar_beta": 0.9}
        transaction_costs = transaction_costs / (1 + aversion)
    else:
        # Its variance divides by n − 1.
        options = {"risk_measure": RiskMeasure.VARIANCE, "risk_aversion": aversion * (1 - 1 / len(RETURNS))}
    if limits is not None:
        options |= {"left_inequality": limits.matrix, "right_inequality": limits.bound}
    # Its own max_turnover is for each asset, and its min_return is after costs.
    added = []
    if "max_turnover" in others:
        added.append(lambda share: cp.norm1(share - previous) <= others["max_turnover"])
    if "min_return" in others and np.any(transaction_costs):
        added.append(lambda share: RETURNS.mean().to_numpy() @ share >= others["min_return"])
    else:
        options["min_return"] = others.get("min_return")
    solver = {"solver": "HIGHS"} if "max_assets" in others else {"solver_params": TIGHT}
    model = MeanRisk(
        objective_function=ObjectiveFunction.MAXIMIZE_UTILITY,
        min_weights=bounds[0],
        max_weights=bounds[1],
        previous_weights=previous,
        transaction_costs=transaction_costs,
        cardinality=others.get("max_assets"),
        add_constraints=lambda share: [constraint(share) for constraint in added],
        **options,
        **solver,
    )
    return model.fit(RETURNS).weights_


@pytest.mark.parametrize(("name", "risk"), cases(AT_RADIUS_ZERO))
def test_radius_zero_is_skfolio(name, risk):
    problem = dm.Portfolio(RETURNS, ambiguity=dm.WassersteinBall(0), **RISKS[risk], **AT_RADIUS_ZERO[name])
    solution = solved(problem)
    theirs = by_skfolio(risk, **AT_RADIUS_ZERO[name])
    assert_allclose(allocation_of(solution), theirs, atol=1e-5)
    assert solution.value == pytest.approx(problem.score({"allocation": theirs}), rel=1e-6)


@pytest.mark.parametrize(("name", "risk"), cases(AT_A_RADIUS))
def test_a_positive_radius_is_cvxpy(name, risk):
    is_linear = name == "three assets"
    for norm in [1] if is_linear else [1, 2, np.inf]:
        ball = dm.WassersteinBall(0.0002, order=1 if risk == "cvar" and norm != 2 else 2, norm=norm)
        arguments = {"ambiguity": ball, **RISKS[risk], **AT_A_RADIUS[name]}
        theirs = cvxpy_portfolio(RETURNS.to_numpy(), **arguments)
        # CVXPY multiplies 0 by the infinite bounds of its variables.
        with np.errstate(invalid="ignore"):
            theirs.solve("HIGHS", mip_rel_gap=0) if is_linear else theirs.solve("CLARABEL", **TIGHT)
        assert solved(dm.Portfolio(RETURNS, **arguments)).value == pytest.approx(theirs.value, rel=1e-6)


@pytest.mark.parametrize("name", ["caps", "sectors", "turnover", "costs", "least return", "three assets", "together"])
def test_the_limits_of_these_tests_bind(name):
    for ball, limits in [(dm.WassersteinBall(0), AT_RADIUS_ZERO), (dm.WassersteinBall(0.0002, 2), AT_A_RADIUS)]:
        free = solved(dm.Portfolio(RETURNS, ambiguity=ball, **RISKS["cvar"]))
        limited = solved(dm.Portfolio(RETURNS, ambiguity=ball, **RISKS["cvar"], **limits[name]))
        assert np.abs(allocation_of(free) - allocation_of(limited)).max() > 0.01


def test_a_number_of_assets_under_the_variance_is_the_best_of_all_choices():
    options = {"ambiguity": dm.WassersteinBall(0.0002, 2), **RISKS["variance"]}
    pairs = [[first, second] for first in ASSETS for second in ASSETS if first < second]
    best = min(solved(dm.Portfolio(RETURNS[pair], **options)).value for pair in pairs)
    assert solved(dm.Portfolio(RETURNS, max_assets=2, **options)).value == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("order", [1, 2])
def test_many_days_stay_on_the_structured_route(order):
    returns = daily_returns(2500, 8, seed=order)
    ball = dm.WassersteinBall(0.0005, order, order)
    arguments = {"ambiguity": ball, **RISKS["cvar"], **all_limits(returns, ball, seed=order)}
    solution = solved(dm.Portfolio(returns, support=dm.Box(-1), **arguments))
    assert solution.solver == "structured"
    assert solution.value == pytest.approx(cvxpy_portfolio(returns, **arguments).solve("CLARABEL", **TIGHT), rel=1e-6)


@pytest.mark.parametrize("radius", [0, 0.0005])
@pytest.mark.parametrize(("n_days", "n_assets"), [(40, 90), (150, 25)])
@pytest.mark.parametrize("risk", RISKS)
def test_a_short_tail_and_a_variance_need_no_point_inside_the_limits(risk, n_days, n_assets, radius, monkeypatch):
    monkeypatch.delattr(searching, "centre_of")
    returns = daily_returns(n_days, n_assets, seed=n_days)
    order = 1 if risk == "cvar" else 2
    ball = dm.WassersteinBall(radius, order, order)
    arguments = {"ambiguity": ball, **RISKS[risk], **all_limits(returns, ball, seed=n_assets)}
    solution = solved(dm.Portfolio(returns, **arguments))
    assert solution.solver == "structured"
    assert solution.value == pytest.approx(cvxpy_portfolio(returns, **arguments).solve("CLARABEL", **TIGHT), rel=1e-6)
