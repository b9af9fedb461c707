"""Portfolios and newsvendors; scoring decisions, sweeping and choosing the radius."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import dromodels as dm
from benchmarks import data
from tests.helpers import BALLS, REFERENCE, check_loss, close, regression_data, solved

RETURNS = pd.DataFrame(data.returns(30, 3), columns=["a", "b", "c"])
DEMAND, HOLDING, SHORTAGE = data.newsvendor(8, 2)
MATRIX_BALL = dm.RegularizedBall(0.1, dm.KL(), dm.MatrixCost(np.abs(np.subtract.outer(np.arange(8), np.arange(8)))))


def portfolio(ball=BALLS["order 2"], returns=RETURNS, **options):
    return dm.Portfolio(returns, **{"risk_aversion": 2, "cvar_level": 0.95, "ambiguity": ball, **options})


def newsvendor(ball, **options):
    return dm.Newsvendor(DEMAND / 50, holding=HOLDING, shortage=SHORTAGE, ambiguity=ball, **options)


@pytest.mark.parametrize("ball", [*BALLS.values(), MATRIX_BALL], ids=lambda ball: str(ball)[:99])
@pytest.mark.parametrize("support", [None, dm.Box(0, 2)], ids=["free", "box"])
def test_every_ball_verifies(ball, support):
    assert dm.verify(newsvendor(ball, capacity=2, support=support)).verified
    assert dm.verify(portfolio(ball, DEMAND / 50, support=support, cvar_level=0.7)).verified


def test_a_large_radius_gives_equal_weights():
    assert np.asarray(solved(portfolio(dm.WassersteinBall(10, 1, 1))).decision["allocation"]) == close([1 / 3] * 3)


@pytest.mark.parametrize("ball", [dm.WassersteinBall(0.01, 1, 1), dm.WassersteinBall(0.01, 2, 2)], ids=str)
def test_a_tall_portfolio_needs_no_general_solver(ball):
    returns = data.returns(400_000, 20)
    solution = solved(portfolio(ball, returns, cvar_level=0.8, risk_aversion=10), "structured")
    assert solution.value == close(
        solved(portfolio(ball, returns[:20_000], cvar_level=0.8, risk_aversion=10)).value, 0.02
    )


def test_the_newsvendor_orders_the_critical_quantile():
    solution = solved(dm.Newsvendor(np.arange(1, 11), holding=1, shortage=3, ambiguity=dm.WassersteinBall(0)))
    assert solution.decision["quantities"][0] == close(8)


@pytest.mark.parametrize(("order", "radius"), [(1, 1500), (2, 150)])
def test_fifty_items_with_a_capacity_and_a_box_that_binds(order, radius):
    demand, holding, shortage = data.newsvendor(200, 50)
    ball = dm.WassersteinBall(radius, order, order)
    problem = dm.Newsvendor(
        demand, holding=holding, shortage=shortage, capacity=3000, ambiguity=ball, support=dm.Box(0, 100)
    )
    solution = solved(problem)
    excess = solution.distribution.points - solution.decision["quantities"]
    assert solution.distribution.probabilities @ np.maximum(shortage * excess, -holding * excess).sum(axis=1) == close(
        solution.value
    )
    assert solution.decision["quantities"].sum() == close(3000)
    assert dm.evaluate(problem.changed(support=None), solution).value > 1.01 * solution.value


def test_a_sum_that_does_not_split_has_no_explicit_program():
    with pytest.raises(dm.InputError, match=r"2\^50 pieces; the limit is 4096.*order equal to norm"):
        dm.Newsvendor(np.ones((3, 50)), holding=1, shortage=1, ambiguity=dm.WassersteinBall(1)).dual_model()


def test_costs_follow_their_labels():
    frame, costs = pd.DataFrame(DEMAND, columns=["a", "b"]), pd.Series(SHORTAGE[::-1], ["b", "a"])
    assert dm.Newsvendor(
        frame, holding={"b": 2, "a": 1}, shortage=costs, ambiguity=BALLS["order 1, norm 1"]
    ).shortage == close(SHORTAGE)


@pytest.mark.parametrize(
    "ball", [dm.WassersteinBall(0), BALLS["order 2"], BALLS["order inf, norm 3"], BALLS["KL"]], ids=str
)
def test_a_given_allocation_gets_its_best_threshold(ball):
    problem, allocation = portfolio(ball), {"c": 0.2, "a": 0.5, "b": 0.3}
    solution = dm.evaluate(problem, {"allocation": allocation})
    assert solution.status == "optimal"
    assert solution.decision["allocation"].to_dict() == allocation
    alone = portfolio(ball, RETURNS @ [0.5, 0.3, 0.2])
    if isinstance(ball, dm.WassersteinBall):
        stretch = np.linalg.norm([0.5, 0.3, 0.2], ball.norm / (ball.norm - 1))
        alone = alone.changed(ambiguity=ball.with_radius(ball.radius * stretch))
    assert solution.value == close(solved(alone).value)


def test_held_out_scores_are_the_plain_objective():
    losses = np.sort(-RETURNS["a"].to_numpy())
    problem = portfolio(returns=RETURNS[:10], support=dm.Box(RETURNS[:10].min()))
    score = dm.evaluate(problem, [1, 0, 0], held_out=RETURNS[["c", "b", "a"]]).value
    assert score == close(losses.mean() + 2 * (losses[-1] + losses[-2] / 2) / 1.5)
    x, y = regression_data(0)
    fitted = dm.QuantileRegression(x[:20], y[:20], quantile=0.8, ambiguity=BALLS["order 2"])
    decision = solved(fitted).decision
    expected = check_loss(y[20:] - x[20:] @ decision["coef"] - decision["intercept"], 0.8).mean()
    assert dm.evaluate(fitted, decision, held_out=(x[20:], y[20:])).value == close(expected)


def test_a_misspelt_decision_is_refused():
    with pytest.raises(dm.InputError, match="Did you mean 'allocation'"):
        dm.evaluate(portfolio(), {"allocations": [1, 0, 0]})


@pytest.mark.parametrize(
    "problem",
    [
        dm.QuantileRegression(*regression_data(0, 3000), quantile=0.9, ambiguity=BALLS["order 2"]),
        dm.QuantileRegression(*regression_data(0, 3000), quantile=0.2, ambiguity=BALLS["order 3, norm inf"]),
        portfolio(BALLS["order 1, norm 1"], data.returns(3000, 5)),
        dm.load(REFERENCE / "logistic_kl.dat"),
    ],
)
def test_a_sweep_up_and_down_equals_fresh_solves(problem):
    radii = [0, 0.001, 0.002, 0.05, 1, 0.05, 0]
    frame = dm.sweep(problem, radii)
    fresh = [solved(problem.changed(ambiguity=problem.ambiguity.with_radius(radius))) for radius in radii]
    assert set(frame["status"]) == {"optimal"}
    assert list(frame["value"]) == close([each.value for each in fresh])
    assert list(frame.iloc[3, 6:]) == close(list(fresh[3].to_frame()["value"]), 1e-4)


def test_parallel_sweeps_equal_serial_ones():
    frames = [dm.sweep(portfolio(), np.linspace(0, 0.1, 5), n_jobs=jobs) for jobs in (None, 2)]
    assert list(frames[1]["value"]) == close(list(frames[0]["value"]))


@pytest.mark.parametrize("options", [{"cv": 2, "time_ordered": True}, {"cv": TimeSeriesSplit(2)}])
def test_time_ordered_validation_never_looks_ahead(options):
    choice = dm.choose_radius(portfolio(), [0.001, 0.1], **options)
    for radius, score in zip([0.001, 0.1], choice.curve["score"], strict=True):
        fits = {end: portfolio(BALLS["order 2"].with_radius(radius), RETURNS[:end]) for end in (10, 20)}
        scores = [
            dm.evaluate(fit, solved(fit).decision["allocation"], held_out=RETURNS[end : end + 10]).value
            for end, fit in fits.items()
        ]
        assert score == close(np.mean(scores), 1e-5)
    assert choice.radius == choice.curve["radius"][choice.curve["score"].argmin()]


@pytest.mark.parametrize("name", ["hinge_soft_ball", "newsvendor_chi2", "quantile_p1_l1", "portfolio_kl"])
def test_default_radii_serve_any_problem(name):
    choice = dm.choose_radius(dm.load(REFERENCE / f"{name}.dat"), cv=2)
    assert choice.solution.status == "optimal"
    assert choice.curve["value"].is_monotonic_increasing or (choice.curve["value"].diff().dropna() > -1e-6).all()


def test_the_bootstrap_takes_the_smallest_reliable_radius():
    options = {"method": "bootstrap", "confidence": 0.8, "n_resamples": 20}
    choice = dm.choose_radius(portfolio(BALLS["order 1, norm 1"]), [0, 0.001, 0.003, 0.01, 0.1], **options)
    assert list(choice.curve["reliability"] >= 0.8) == list(choice.curve["radius"] >= choice.radius)
    assert 0 < choice.radius < 0.1
    with pytest.raises(dm.InputError, match="Give larger radii"):
        dm.choose_radius(portfolio(BALLS["order 1, norm 1"]), [0], **options)
