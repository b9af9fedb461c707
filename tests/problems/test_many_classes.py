"""More than two classes: the structured solver against CVXPY, and the bounds of logistic loss against brute force."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import dromodels as dm
from tests.helpers import BALLS, balls, classification_data, close, solved

X, Y = classification_data(0, rows=24, columns=2, classes=3)
OWN = np.eye(3)[Y]


def losses_in_cvxpy(points, coef, intercept):
    scores = points @ coef.T + np.ones((len(Y), 1)) @ intercept
    return cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(OWN, scores), axis=1)


@pytest.mark.parametrize(("norm", "dual"), [(1, "inf"), (2, 2), (3, 1.5), (np.inf, 1)])
def test_order_1_penalises_the_largest_difference_between_two_classes(norm, dual):
    coef, intercept = cp.Variable((3, 2)), cp.Variable((1, 3))
    steepest = cp.maximum(*[cp.norm(coef[j] - coef[k], dual) for j, k in itertools.combinations(range(3), 2)])
    objective = cp.mean(losses_in_cvxpy(X, coef, intercept)) + 0.03 * steepest
    problem = dm.Classification(X, Y, loss_function="logistic", ambiguity=dm.WassersteinBall(0.03, 1, norm))
    assert solved(problem, "structured").value == close(cp.Problem(cp.Minimize(objective)).solve("CLARABEL"))


@pytest.mark.parametrize("ball", balls("order 1, norm 1", "order 3, norm inf", "alpha, linear", "Hellinger, hard"))
def test_hinge_loss_needs_no_general_solver(ball):
    x, y = classification_data(1, rows=150, columns=4, classes=5)
    weights = np.where(y == 2, 0, np.arange(150) % 4)
    problem = dm.Classification(x, y, loss_function="hinge", ambiguity=ball, weights=weights, coef_bound=20)
    assert solved(problem, "structured").value == close(solved(problem, "clarabel").value)


@pytest.mark.parametrize("seed", [1, 3])
def test_a_solve_of_few_newton_steps_still_proves_its_answer(seed):
    """With ordered classes one pair alone binds. The other pairs' estimated shares must have time to vanish."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(200, 5))
    y = np.digitize(x[:, 0] + generator.normal(size=200), [-1, 0, 1])
    solved(dm.Classification(x, y, loss_function="logistic", ambiguity=dm.WassersteinBall(0.03)), "structured")


def test_digits_are_certified_by_the_structured_solver():
    x, y = load_digits(return_X_y=True)
    solved(dm.Classification(x / 16, y, loss_function="logistic", ambiguity=dm.WassersteinBall(0.01)), "structured")


@pytest.mark.parametrize("support", [None, dm.Box(-1, 1)])
def test_the_bounds_hold_the_optimum_under_a_hard_ball(support):
    """A convex loss is highest at a corner, so a program over the four corners is exact."""
    coef, intercept = cp.Variable((3, 2)), cp.Variable((1, 3))
    corners = [X + 0.15 * np.array(signs) for signs in itertools.product([-1, 1], repeat=2)]
    corners = corners if support is None else np.clip(corners, -1, 1)
    objective = cp.mean(cp.maximum(*[losses_in_cvxpy(points, coef, intercept) for points in corners]))
    optimum = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
    ball = dm.WassersteinBall(0.15, np.inf, np.inf)
    solution = dm.solve(dm.Classification(X, Y, loss_function="logistic", ambiguity=ball, support=support))
    assert solution.status == "feasible"
    assert 0.9 * optimum < solution.lower <= optimum <= solution.upper < 1.1 * optimum
    coef.value, intercept.value = np.array(solution.decision["coef"]), np.array([solution.decision["intercept"]])
    assert solution.distribution.expected_loss == close(objective.value, 1e-4)


@pytest.mark.parametrize("ball", balls("order 2", "order 3, norm inf", "cubic", "exponential", "KL, quadratic"))
def test_the_worst_case_on_a_grid_lies_between_the_attack_and_the_bound(ball):
    x, y = X[:8], Y[:8]
    problem = dm.Classification(x, y, loss_function="logistic", ambiguity=ball, classes=[0, 1, 2])
    coef = np.array([[2.0, 0], [-1, 1.5], [-1, -1.5]])
    solution = dm.evaluate(problem, {"coef": coef, "intercept": np.zeros(3)})

    axis = np.sort(np.r_[-np.geomspace(0.01, 1.5, 45), np.geomspace(0.01, 1.5, 45)])
    moves = np.array([(0, 0), *itertools.product([0, *axis], repeat=2)])
    scores = (x[:, None] + moves) @ coef.T
    losses = logsumexp(scores, axis=2) - scores[np.arange(8), :, y]
    transport = problem.ambiguity_set.transport
    cost = dm.CandidateCost(
        np.repeat(np.arange(8), len(moves)), np.tile(transport.cost(transport.norm.value(moves)), 8)
    )
    on_grid = (
        dm.RegularizedBall(ball.radius, dm.KL(), cost)
        if hasattr(ball, "divergence")
        else dm.TransportBall(ball.radius, cost)
    )
    brute = dm.worst_case(dm.ScenarioLoss(losses.ravel()), ambiguity=on_grid).value
    assert solution.status == "feasible"
    assert brute <= solution.lower * (1 + 1e-4)
    assert solution.lower <= min(solution.upper, 1.01 * brute)


@pytest.mark.parametrize("ball", balls("linear", "quadratic", "Burg, quadratic"))
def test_every_ball_gives_a_decision_with_both_bounds(ball):
    problem = dm.Classification(X[:12], Y[:12], loss_function="logistic", ambiguity=ball)
    solution = dm.solve(problem)
    assert 0.7 * solution.upper < solution.lower <= solution.upper
    assert problem.ambiguity_set.contains(solution.distribution.plan)


def test_the_programs_bracket_the_value_and_verify_says_that_it_cannot_check():
    problem = dm.Classification(X[:12], Y[:12], loss_function="logistic", ambiguity=BALLS["order 2"])
    result = dm.verify(problem)
    assert "not checked: the status is feasible" in repr(result)
    dual = problem.dual_model()
    assert "above the worst case" in dual.doc
    assert solved(problem.primal_model()).value <= result.value <= solved(dual).value


def test_the_estimator_takes_every_ball_and_warns():
    with pytest.warns(ConvergenceWarning, match="no exact worst case"):
        model = dm.RobustClassifier("logistic", BALLS["quadratic"]).fit(X, Y)
    assert model.predict_proba(X).shape == (len(Y), 3)
