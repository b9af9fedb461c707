"""Order and norm ∞ in a box, by the interior-point method alone, against the explicit dual."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_digits

import dromodels as dm
from dromodels.deadline import NEVER
from dromodels.interfaces import Request
from dromodels.routes.intervals import IntervalsRoute
from tests.helpers import close, solved


def table(seed):
    """A third of the numbers lie on the box's sides. Some samples have no weight."""
    rng = np.random.default_rng(seed)
    x = (1.5 * rng.uniform(size=(40, 3)) - 0.25).clip(0, 1)
    y = (x - 0.5) @ [4, -3, 2] + rng.normal(size=40)
    return x, y, rng.uniform(size=40) * (rng.random(40) < 0.9)


def assert_agrees_with_the_explicit_dual(problem):
    assert solved(problem, "structured").value == close(solved(problem, "clarabel").value)


@pytest.mark.parametrize("options", [{}, {"coef_bound": 2.0}, {"fit_intercept": False}], ids=str)
def test_hinge_loss(options):
    x, y, weights = table(seed=1)
    ball = dm.WassersteinBall(0.05, np.inf, np.inf, units=[1, 2, 0])
    common = {"ambiguity": ball, "support": dm.Box(0, 1), "weights": weights}
    assert_agrees_with_the_explicit_dual(dm.Classification(x, y > 0, loss_function="hinge", **common, **options))


@pytest.mark.parametrize("radius", [0.02, 0.2])
def test_logistic_loss_is_cvxpy(radius):
    x, y, weights = table(seed=3)
    ball = dm.WassersteinBall(radius, np.inf, np.inf)
    problem = dm.Classification(
        x, y > 0, loss_function="logistic", ambiguity=ball, support=dm.Box(0, 1), weights=weights
    )
    judge = problem.judge(NEVER)
    judge.add(next(IntervalsRoute().candidates(problem, Request("structured"))))

    signs = np.sign(y)
    ends = signs[:, None] * np.array([np.maximum(x - radius, 0), np.minimum(x + radius, 1)])
    gains, costs = cp.Variable(3, nonneg=True), cp.Variable(3, nonneg=True)
    margins = ends.min(axis=0) @ gains - ends.max(axis=0) @ costs + signs * cp.Variable()
    expected = cp.Problem(cp.Minimize(weights / weights.sum() @ cp.logistic(-margins))).solve("CLARABEL")
    assert judge.is_settled
    assert judge.standing.upper == close(expected)


@pytest.mark.parametrize("options", [{"quantile": 0.2}, {"quantile": 0.5, "perturb": "features"}], ids=str)
def test_quantile_regression(options):
    x, y, weights = table(seed=2)
    ball = dm.WassersteinBall(0.1, np.inf, np.inf)
    common = {"ambiguity": ball, "support": dm.Box(0, [1, 1, np.inf]), "weights": weights}
    assert_agrees_with_the_explicit_dual(dm.QuantileRegression(x, y, **common, **options))


def test_constant_columns_on_the_sides_of_the_box_change_nothing():
    x, y = load_digits(return_X_y=True)
    x = x[:300] / 16
    common = {"loss_function": "hinge", "ambiguity": dm.WassersteinBall(0.1, np.inf, np.inf), "support": dm.Box(0, 1)}
    with_constants = dm.Classification(np.c_[x, np.ones(300)], y[:300] % 2, **common)
    without = dm.Classification(x[:, x.any(axis=0)], y[:300] % 2, **common)
    found = next(IntervalsRoute().candidates(with_constants, Request("structured")))
    points = found.plan.points(with_constants.samples)
    assert not np.ptp(points[:, np.ptp(with_constants.samples, axis=0) == 0], axis=0).any()
    assert solved(with_constants, "structured").value == close(solved(without, "clarabel").value)
