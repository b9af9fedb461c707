"""Linear predictions by the quasi-Newton route, against their explicit duals."""

import numpy as np
import pytest
from scipy.optimize import minimize

import dromodels as dm
from dromodels.routes import dual_descent
from tests.helpers import close, solved

BALLS = {
    "order 2": dm.WassersteinBall(0.1, 2, 2),
    "order 1": dm.WassersteinBall(0.05, 1, 2),
    "hard": dm.WassersteinBall(0.05, np.inf, np.inf),
    "hard, norm 2": dm.WassersteinBall(0.05, np.inf, 2),
    "regularized": dm.RegularizedBall(0.02, dm.ChiSquared(), dm.SoftBallCost(0.02, dm.PowerPenalty(scale=20))),
}


def table(seed):
    rng = np.random.default_rng(seed)
    x = (1.4 * rng.uniform(size=(40, 3)) - 0.2).clip(0, 1)
    return x, (x - 0.5) @ [4, -3, 2] + rng.normal(size=40)


@pytest.mark.parametrize("name", BALLS)
@pytest.mark.parametrize("is_regression", [True, False])
def test_a_loss_with_kinks_in_a_box(name, is_regression, monkeypatch):
    x, y = table(seed=len(name))
    common = {"ambiguity": BALLS[name], "support": dm.Box(0, 1)}
    problem = dm.Classification(x, y > 0, loss_function="hinge", **common)
    if is_regression:
        problem = dm.QuantileRegression(x, 1e4 * y, quantile=0.8, perturb="features", **common)
    monkeypatch.setattr(dual_descent, "_FEWEST_CELLS", 0)
    found = dm.solve(problem, "structured")
    assert found.status == "optimal"
    assert found.value == pytest.approx(dm.solve(problem, "clarabel").value, rel=2e-6)


@pytest.mark.parametrize("name", BALLS)
def test_hinge_loss_with_three_classes_in_a_box(name, monkeypatch):
    x, y = table(seed=len(name))
    classes = np.digitize(y, [-1, 1])
    problem = dm.Classification(x[:, :2], classes, loss_function="hinge", ambiguity=BALLS[name], support=dm.Box(0, 1))
    monkeypatch.setattr(dual_descent, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(dual_descent, "_LEAST_ROWS_A_PARAMETER", 0)
    assert solved(problem, "structured").value == close(solved(problem, "clarabel").value, 2e-6)


@pytest.mark.parametrize("norm", [2, np.inf])
def test_order_1_where_the_target_and_a_feature_can_move_without_end(norm, monkeypatch):
    x, y = table(seed=1)
    ball = dm.WassersteinBall(0.05, 1, norm)
    problem = dm.QuantileRegression(x, y, quantile=0.8, ambiguity=ball, support=dm.Box(0, [1, 1, np.inf]))
    monkeypatch.setattr(dual_descent, "_FEWEST_CELLS", 0)
    assert solved(problem, "structured").value == close(solved(problem, "clarabel").value, 2e-6)


def test_logistic_loss_at_order_1_under_norm_3_is_the_penalised_fit():
    x, y = table(seed=0)
    signs = np.sign(y)
    problem = dm.Classification(x, signs, loss_function="logistic", ambiguity=dm.WassersteinBall(0.02, 1, 3))
    found = dm.solve(problem, "structured")

    def penalised(theta):
        return np.logaddexp(0, -signs * (x @ theta[:3] + theta[3])).mean() + 0.02 * np.linalg.norm(theta[:3], 1.5)

    assert found.status == "optimal"
    assert found.value == pytest.approx(minimize(penalised, np.ones(4), tol=1e-10).fun, rel=2e-6)
