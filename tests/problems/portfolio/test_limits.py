"""Limits under other balls, limits that only just hold or conflict, and the calls that take a portfolio."""

import pickle
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import dromodels as dm
from benchmarks.portfolios import cvxpy_portfolio, daily_returns
from benchmarks.reliability import portfolios
from benchmarks.reliability.trials import Verdict
from dromodels.problems.portfolio import as_model
from tests.helpers import solved
from tests.problems.portfolio.cases import PREVIOUS, RETURNS, RISKS, SECTORS, allocation_of, limits_at

BALL = dm.WassersteinBall(0.0002, order=2)
TOGETHER = limits_at(min_return=0.0)["together"]


def portfolio(returns=RETURNS, risk="cvar", ambiguity=BALL, **limits):
    return dm.Portfolio(returns, ambiguity=ambiguity, **RISKS[risk], **limits)


def test_random_portfolios_are_certified_and_right(monkeypatch):
    monkeypatch.setattr(portfolios, "TIME_LIMIT", None)
    # A square within a support can take seconds.
    drawn = {seed: portfolios.random_portfolio(seed, 1.0) for seed in range(315, 335)}
    trials = [portfolios.run(seed) for seed, each in drawn.items() if each.risk == "cvar" or each.support is None]
    assert not [str(trial) for trial in trials if trial.verdict not in (Verdict.AGREES, Verdict.NO_REFERENCE)]
    assert sum(trial.verdict == Verdict.AGREES for trial in trials) >= 14


def test_a_least_return_under_kl_binds_at_the_formula():
    problem = portfolio(ambiguity=dm.DivergenceBall(0.0005, dm.KL()), min_return=-0.0001)
    losses = -RETURNS.to_numpy() @ allocation_of(solved(problem))

    def dual(price):
        return price * (0.0005 + logsumexp(losses / price) - np.log(len(losses)))

    assert -minimize_scalar(dual, bounds=(0.01, 10)).fun == pytest.approx(-0.0001, abs=1e-8)


def test_a_support_that_stops_the_fall_lets_the_least_return_hold():
    returns = [[0.01, 0.05], [0.01, -0.03]]
    options = {"ambiguity": dm.WassersteinBall(0.02, 1, 1), "min_return": 0.005}
    assert dm.solve(portfolio(returns, **options)).status == "infeasible"
    # Only the second asset can fall, and by 0.02 in the mean.
    allocation = allocation_of(solved(portfolio(returns, support=dm.Box([0.01, -1]), **options)))
    assert allocation[1] <= 0.25 + 1e-9


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"bounds": (0, 1 / 6)}, np.full(6, 1 / 6)),
        ({"bounds": (np.nextafter(PREVIOUS, 1), None), "limits": dm.Polyhedron(np.eye(6), PREVIOUS)}, PREVIOUS),
        ({"previous": PREVIOUS, "max_turnover": 0}, PREVIOUS),
        ({"bounds": (PREVIOUS, PREVIOUS)}, PREVIOUS),
        ({"previous": PREVIOUS, "transaction_costs": 0.5}, PREVIOUS),
    ],
    ids=[
        "caps that sum to 1",
        "floors that sum to 1 but for rounding",
        "no turnover",
        "bounds that meet",
        "high costs",
    ],
)
def test_limits_that_leave_one_allocation(limits, expected):
    assert_allclose(allocation_of(solved(portfolio(**limits))), expected, atol=1e-12)


def test_cutting_planes_keep_a_given_allocation():
    # Under order 1 only the box keeps a square finite, and cutting planes solve it. They start from a decision of 0.
    options = {"ambiguity": dm.WassersteinBall(0.001), "support": dm.Box(-0.2, 0.2)}
    only = solved(portfolio(RETURNS[:8], "variance", bounds=(PREVIOUS, PREVIOUS), **options))
    scored = dm.evaluate(portfolio(RETURNS[:8], "variance", **options), PREVIOUS)
    assert_allclose([allocation_of(only), allocation_of(scored)], [PREVIOUS, PREVIOUS])


def test_far_bounds_are_as_good_as_none():
    far = solved(portfolio(risk="variance", bounds=(-1e9, 1e9), previous=PREVIOUS, max_turnover=1e20))
    free = solved(portfolio(risk="variance", bounds=(None, None)))
    assert (far.solver, far.value) == ("structured", pytest.approx(free.value, rel=1e-6))


def test_equalities_stay_on_the_structured_route():
    exactly = dm.Polyhedron([[1, 1, 0, 0, 0, 0], [-2, -2, 0, 0, 0, 0]], [0.4, -0.8])
    problem = portfolio(limits=exactly, bounds=(0, [1, 1, 0, 1, 1, 1]))
    solution = solved(problem)
    allocation = allocation_of(solution)
    assert (solution.solver, allocation[:2].sum(), allocation[2]) == ("structured", pytest.approx(0.4), 0)
    assert solution.value == pytest.approx(solved(problem, "clarabel").value, rel=1e-6)


@pytest.mark.parametrize(
    ("limits", "named"),
    [
        ({"bounds": (0, 0.1), "limits": SECTORS}, "meets the upper bounds, which sum to 0.6. "),
        ({"bounds": (0, 0.3), "max_assets": 3, "min_return": -1}, "all of: the upper bounds; max_assets = 3. "),
        ({"limits": SECTORS, "previous": PREVIOUS, "max_turnover": 0.3}, "all of: limits[0]; max_turnover = 0.3. "),
        ({"min_return": 0.01, "limits": SECTORS}, "all of: the lower bounds of 0; min_return = 0.01. "),
    ],
)
def test_limits_that_conflict_are_named_and_no_others(limits, named):
    solution = dm.solve(portfolio(**limits))
    assert (solution.status, solution.decision) == ("infeasible", {})
    assert named in solution.notes[0]


def test_too_high_a_least_return_comes_with_the_highest():
    note = dm.solve(portfolio(ambiguity=dm.WassersteinBall(0), min_return=0.01)).notes[0]
    assert f"no worst-case mean return is above {RETURNS.mean().max():.6g}." in note


@pytest.mark.parametrize("risk", RISKS)
def test_an_arbitrage_without_bounds_is_unbounded(risk):
    solution = dm.solve(portfolio([[0.02, 0.01], [0, -0.01]], risk, dm.WassersteinBall(0), bounds=(None, None)))
    assert solution.status == "unbounded"
    assert "Give bounds" in solution.notes[0]


def test_more_assets_than_days_leave_a_gain_without_variance_unless_returns_can_move():
    returns = daily_returns(24, 50, seed=5)
    arguments = {"risk": "variance", "risk_aversion": 3, "bounds": (None, None)}
    assert dm.solve(dm.Portfolio(returns, ambiguity=dm.WassersteinBall(0), **arguments)).status == "unbounded"
    arguments["ambiguity"] = dm.WassersteinBall(0.002, order=2)
    solution = solved(dm.Portfolio(returns, **arguments))
    assert solution.value == pytest.approx(cvxpy_portfolio(returns, **arguments).solve("CLARABEL"), rel=1e-5)


def test_a_sure_gain_under_a_regularized_ball_in_a_box_is_unbounded():
    problem = portfolios.random_portfolio(3100496, 1.0)
    assert dm.solve(problem, "structured").status == "unbounded"


@pytest.mark.parametrize("max_assets", [None, 4])
def test_an_offset_in_all_returns_changes_no_allocation(max_assets):
    limits = TOGETHER | {"max_assets": max_assets}
    gross = portfolio(RETURNS + 100, **limits | {"min_return": limits["min_return"] + 100})
    assert_allclose(allocation_of(solved(gross)), allocation_of(solved(portfolio(**limits))), atol=1e-4)


def test_a_wild_return_only_keeps_its_asset_at_its_lower_bound():
    limits = {"bounds": (0, 0.3), "previous": PREVIOUS, "transaction_costs": 0.001}
    wild = RETURNS.copy()
    wild.iloc[5, 0] = -1e9
    without = portfolio(**limits | {"bounds": (0, [0] + [0.3] * 5)})
    assert_allclose(allocation_of(solved(portfolio(wild, **limits))), allocation_of(solved(without)), atol=1e-4)


@pytest.mark.parametrize("risk", RISKS)
def test_verify_states_the_limits_in_the_dual(risk):
    problem = portfolio(RETURNS[:30], risk, **TOGETHER | {"min_return": -0.003, "max_assets": 5})
    verification = dm.verify(problem)
    assert verification.verified, verification
    stated = dict(verification.components["dual"])["constraints"]
    assert [name for name in ("limits", "max_turnover", "min_return", "max_assets") if name not in stated] == []


def test_the_exported_dual_has_the_same_optimum(tmp_path):
    import highspy

    problem = portfolio(ambiguity=dm.WassersteinBall(0.0002, 1, 1), **TOGETHER, max_assets=4)
    dm.export(problem.dual_model(), tmp_path / "dual.lp")
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(tmp_path / "dual.lp"))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(solved(problem).value, rel=1e-6)


@pytest.mark.parametrize("risk", RISKS)
def test_evaluate_charges_the_costs_and_names_what_is_broken(risk):
    problem = portfolio(risk=risk, **TOGETHER)
    solution = solved(problem)
    for decision in (solution, solution.decision["allocation"]):
        scored = dm.evaluate(problem, decision)
        assert (scored.value, scored.notes) == (pytest.approx(solution.value, rel=1e-6), ())

    last = np.eye(6)[-1]
    cost = TOGETHER["transaction_costs"] @ np.abs(last - PREVIOUS)
    for options in ({}, {"held_out": RETURNS[:50]}):
        scored = dm.evaluate(problem, last, **options)
        assert scored.value == pytest.approx(dm.evaluate(portfolio(risk=risk), last, **options).value + cost)
        assert [word for word in ("'f'", "row 1", "max_turnover") if word not in scored.notes[0]] == []


def test_a_sweep_turns_infeasible_where_the_least_return_fails():
    problem = portfolio(**TOGETHER)
    frame = dm.sweep(problem, [0, 0.0001, 0.0002, 0.01, 0.0001])
    assert list(frame.status) == ["optimal"] * 3 + ["infeasible", "optimal"]
    assert frame.value[2] == pytest.approx(solved(problem).value, rel=1e-6)


def test_choose_radius_keeps_the_limits_and_scores_the_costs():
    problem = portfolio(bounds=(PREVIOUS - 0.05, PREVIOUS + 0.05), previous=0, transaction_costs=0.01)
    choice = dm.choose_radius(problem, [0, 0.001], cv=3)
    assert np.abs(allocation_of(choice.solution) - PREVIOUS).max() <= 0.05 + 1e-12
    free_of_cost = dm.choose_radius(replace(problem, transaction_costs=0), [0, 0.001], cv=3)
    assert_allclose(choice.curve.score, free_of_cost.curve.score + 0.01, rtol=1e-5)


def test_limits_survive_pickling():
    problem = portfolio(**TOGETHER)
    assert solved(pickle.loads(pickle.dumps(problem))).value == solved(problem).value


def test_prices_and_amounts_of_money_are_noted():
    (note,) = dm.solve(portfolio(100 * (1 + RETURNS).cumprod())).notes
    assert "look like prices" in note
    assert not dm.solve(portfolio(1 + RETURNS)).notes
    (note,) = dm.solve(portfolio(previous=100 * PREVIOUS, transaction_costs=0.001)).notes
    assert "previous sums to 100" in note


def test_too_little_turnover_to_invest_cash_is_explained():
    (note,) = dm.solve(portfolio(previous=0, max_turnover=0.5)).notes
    assert "max_turnover = 0.5, since it takes 1 to get there from a sum of 0" in note


def test_setting_the_variance_drops_a_files_cvar_level(tmp_path):
    dm.save(portfolio(), tmp_path / "cvar.dat")
    assert dm.load(tmp_path / "cvar.dat", settings={"risk": "variance"}).is_squared
    with pytest.raises(dm.InputError, match="cvar_level plays no part"):
        dm.load(tmp_path / "cvar.dat", settings={"risk": "variance", "cvar_level": 0.9})


def test_limits_for_only_some_assets_are_told_to_name_all():
    with pytest.raises(dm.InputError, match=r"'b' is missing\. Give an entry for every label"):
        portfolio(bounds={"a": (0, 0.1)})


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("risk", RISKS)
def test_a_number_of_assets_has_an_allocation_before_branch_and_bound_finds_one(risk, offset, monkeypatch):
    ball = dm.DivergenceBall(0.002, dm.KL())
    problem = portfolio(RETURNS + offset, risk, ball, bounds=(-0.1, 0.6), max_assets=2)
    pairs = [np.isin(range(6), pair) for pair in combinations(range(6), 2)]
    best = min(dm.solve(replace(problem, bounds=(0, 0.6 * pair), max_assets=None)).value for pair in pairs)
    monkeypatch.setattr(as_model, "solve_as_model", lambda *_, **__: None)
    solution = dm.solve(problem)
    assert np.count_nonzero(allocation_of(solution)) == 2
    assert not dm.evaluate(problem, solution.decision).notes
    assert solution.status != "optimal"
    assert solution.lower < best <= solution.value + 1e-8


@pytest.mark.parametrize("ball", [(0.004, 1, 2), (0.004, 2, 2), (0.03, 2, 1), (0.004, np.inf, np.inf)], ids=str)
def test_a_box_that_binds_needs_no_explicit_dual(ball):
    floor = RETURNS.quantile(0.1).min()
    problem = portfolio(RETURNS.clip(lower=floor), ambiguity=dm.WassersteinBall(*ball))
    boxed = problem.changed(support=dm.Box(floor))
    solution = solved(boxed, "structured")
    assert solution.value == pytest.approx(solved(boxed, "clarabel").value, rel=2e-6)
    assert solution.value < 0.99 * solved(problem).value
    assert dm.evaluate(boxed, {"allocation": allocation_of(solution)}).value == pytest.approx(solution.value)
