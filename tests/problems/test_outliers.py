"""The height of an outlier changes neither the verdict nor the decision."""

import numpy as np
import pytest
from scipy.optimize import brentq, linprog
from scipy.special import rel_entr

import dromodels as dm
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.problems.presolve import pulling_in
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.pulled import Pulled
from tests.helpers import check_loss, close, regression_data, solved

X, Y = regression_data(1, 60, 2)
DEMAND = np.random.default_rng(2).gamma(9, 2, (41, 2))
RETURNS = np.random.default_rng(3).normal([0.01, 0.012, 0.011], 0.03, (60, 3))
SOFT = dm.SoftBallCost(0.05, dm.PowerPenalty())
# Under these, the exact decision is the same for every height that the fit does not reach.
BALLS = {
    "radius 0": dm.WassersteinBall(0),
    "order 1": dm.WassersteinBall(0.05, 1, 1),
    "order 2": dm.WassersteinBall(0.1, 2),
    "order 3, norm 3": dm.WassersteinBall(0.1, 3, 3),
    "order inf": dm.WassersteinBall(0.1, np.inf),
    "soft ball": dm.TransportBall(0.02, SOFT),
    "total variation": dm.DivergenceBall(0.05, dm.TotalVariation()),
}
OUTLIERS = {"one": [1], "below": [-1], "several": [1, -0.5, 0.25, 1]}


def with_first(values, first):
    changed = np.array(values)
    changed[: len(first)] = first
    return changed


def numbers(problem):
    return solved(problem).to_frame()["value"].to_numpy()


def plain_fit(x, y, quantile, weights):
    """The coefficients and the intercept: the multipliers of the textbook dual LP."""
    design = np.c_[x, np.ones(len(x))]
    bounds = np.c_[(quantile - 1) * weights, quantile * weights]
    return -linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=bounds).eqlin.marginals


@pytest.mark.parametrize("height", [1e6, 1e15, 1e90])
@pytest.mark.parametrize("outliers", OUTLIERS)
@pytest.mark.parametrize("ball", BALLS)
def test_regression(ball, outliers, height):
    def problem(height):
        y = with_first(Y, height * np.array(OUTLIERS[outliers]))
        return dm.QuantileRegression(X, y, quantile=0.7, ambiguity=BALLS[ball])

    assert numbers(problem(height)) == close(numbers(problem(60)), 1e-4)


@pytest.mark.parametrize(("quantile", "n_wild"), [(0.5, 1), (0.9, 4), (0.1, 36)])
def test_plain_regression_matches_the_linear_program(quantile, n_wild):
    y = with_first(Y, np.full(n_wild, 1e12))
    problem = dm.QuantileRegression(X, y, quantile=quantile, ambiguity=dm.WassersteinBall(0))
    expected = plain_fit(X, np.minimum(y, 1e3), quantile, np.ones(60))
    solution = solved(problem)
    assert solution.to_frame()["value"].to_numpy() == close(expected)
    assert solution.value == close(check_loss(y - X @ expected[:2] - expected[2], quantile).mean(), 1e-12)
    assert solution.distribution.points[0, -1] == 1e12


def test_under_kl_the_outlier_takes_all_the_mass_that_the_radius_buys():
    mass = brentq(lambda p: rel_entr([p, 1 - p], [1 / 60, 59 / 60]).sum() - 0.1, 1 / 60, 0.5)
    expected = plain_fit(X, with_first(Y, [1e3]), 0.7, with_first(np.full(60, (1 - mass) / 59), [mass]))
    problem = dm.QuantileRegression(X, with_first(Y, [1e13]), quantile=0.7, ambiguity=dm.DivergenceBall(0.1, dm.KL()))
    assert numbers(problem) == close(expected, 1e-5)


def test_a_far_target_that_the_fit_reaches_is_not_an_outlier():
    group = np.arange(60) < 9
    x = np.c_[X, group]
    y = with_first(Y + 1e6 * group, [1e15])
    expected = plain_fit(x, with_first(Y, [1e3]), 0.5, np.ones(60))
    found = numbers(dm.QuantileRegression(x, y, quantile=0.5, ambiguity=dm.WassersteinBall(0)))
    assert found - [0, 0, 1e6, 0] == close(expected, 1e-4)


def test_a_constant_target_with_one_outlier():
    problem = dm.QuantileRegression(X, with_first(np.zeros(60), [1e14]), quantile=0.5, ambiguity=dm.WassersteinBall(0))
    assert numbers(problem) == close(np.zeros(3))


def test_fixed_design_without_features_takes_the_quantile():
    y = with_first(Y, [1e14, -1e9])
    problem = dm.FixedDesign(X[:, :0], y, quantile=0.71, ambiguity=dm.WassersteinBall(0.5, np.inf))
    assert numbers(problem) == close([np.sort(y)[42] + 0.5 * (2 * 0.71 - 1)])


def test_a_decision_that_an_outlier_blurs_is_not_optimal(monkeypatch):
    monkeypatch.setattr(pulling_in, "_solve_pulled_in", lambda *_: None)
    solution = dm.solve(dm.QuantileRegression(X, with_first(Y, [1e15]), quantile=0.7, ambiguity=BALLS["order 2"]))
    assert solution.status == "inaccurate"
    assert "Row 0 holds a value far beyond the others" in solution.notes[-1]


@pytest.mark.parametrize("ball", [*BALLS.values(), dm.WassersteinBall(1, 2)], ids=[*BALLS, "wide"])
@pytest.mark.parametrize("has_box", [False, True], ids=["free", "box at the outlier"])
def test_newsvendor(ball, has_box):
    def problem(height):
        demand = with_first(DEMAND, [[height, 20]])
        support = dm.Box(0, demand.max(axis=0)) if has_box else None
        return dm.Newsvendor(demand, holding=[1, 2], shortage=3, ambiguity=ball, support=support)

    assert numbers(problem(1e14)) == close(numbers(problem(300)), 1e-4)


def test_a_demand_far_beyond_the_capacity_leaves_the_other_item_its_quantile():
    demand = DEMAND * [1e12, 1]
    problem = dm.Newsvendor(demand, holding=1, shortage=[1, 4], capacity=50, ambiguity=dm.WassersteinBall(0, 2, 3))
    # The second item is ordered until a unit saves no more than it would on the first: 4 − 5 F = 1.
    order = np.sort(DEMAND[:, 1])[24]
    for solver in ("auto", "highs"):
        assert np.asarray(solved(problem, solver).decision["quantities"]) == close([50 - order, order])


@pytest.mark.parametrize("ball", ["radius 0", "order 1", "order 2", "total variation"])
@pytest.mark.parametrize("row", [[-1, 0, 0], [1, 0, 0], [-1, -1, -1]], ids=["crash", "windfall", "all crash"])
def test_portfolio(ball, row):
    def problem(height):
        returns = with_first(RETURNS, [height * np.array(row)])
        small = BALLS[ball].with_radius(BALLS[ball].radius / 20)
        return dm.Portfolio(returns, risk_aversion=1, cvar_level=0.81, ambiguity=small)

    # Under order 2 the objective is smooth, so the gap fixes the shares only to its square root.
    assert numbers(problem(1e13)) == close(numbers(problem(30)), 1e-3)


@pytest.mark.parametrize("wild", [-1e9, -1e30])
def test_a_wild_sample_that_adds_no_loss_does_not_loosen_a_worst_case(wild):
    samples = [[wild, 0], [1, 1], [0.5, 2], [2, 0]]
    loss = dm.MaxAffine([[0, 0], [1, 1]], [0, 0])
    found = dm.worst_case(loss, samples, dm.WassersteinBall(5, np.inf, 2), support=dm.Box(None, [2, 9]))
    # Each sample goes to the bound on the first coordinate, and spends the rest of its 5 on the second.
    expected = (3 + np.sqrt(24) + 4 + np.sqrt(22.75) + 7) / 4
    assert (found.status, found.value) == ("optimal", close(expected))


def test_a_wild_gain_that_the_adversary_removes_does_not_loosen_a_worst_case():
    found = dm.worst_case(dm.ScenarioLoss([-1e15, 1, 2, 3]), dm.DivergenceBall(0.4, dm.TotalVariation()))
    assert (found.status, found.value) == ("optimal", close(0.1 * 1 + 0.25 * 2 + 0.65 * 3))


def test_a_capped_return_still_gives_another_asset_room_along_a_facet():
    returns = [[-1e6, -0.1], [-0.1, 0.3], [0.7, 0.2], [0.2, -1.1], [0.6, -0.3]]
    support = dm.Polyhedron([[3e-7, -1]], [1.2])
    ball = dm.WassersteinBall(2, 1, 1)
    solution = solved(dm.Portfolio(returns, risk_aversion=1, cvar_level=0.5, ambiguity=ball, support=support))
    # Only the second asset is held. It falls to the facet in every row, and after the crash that is 0.3 further.
    mean = (1.5 + 4 * 1.2) / 5
    tail_mean = (0.2 * 1.5 + 0.3 * 1.2) / 0.5
    assert solution.value == close(mean + tail_mean)


@pytest.mark.parametrize(
    ("move", "is_the_same"),
    [(1.0, True), (400.0, False), (1e3, False)],
    ids=["clear of both bounds", "beyond the true bound", "stopped by both, at different distances"],
)
def test_a_pulled_sample_may_not_use_room_that_the_true_one_lacks(move, is_the_same):
    demand = with_first(np.arange(11.0), [1e3])
    ball = dm.WassersteinBall(1)
    problem = dm.Newsvendor(demand[:, None], holding=1, shortage=1, ambiguity=ball, support=dm.Box(0, 1300))
    pulled = Pulled.of(Outliers.of(problem.targets()), limits=np.array([[294.0]]))
    assert pulled.problem.demand[0, 0] == 300
    rows = np.arange(11)
    moves = Moves.dense(with_first(np.zeros((11, 1)), [[move]]))
    plan = TransportPlan(rows, rows, np.full(11, 1 / 11), np.zeros((1, 11), int), moves)
    assert pulled.has_the_same_room(plan) == is_the_same
