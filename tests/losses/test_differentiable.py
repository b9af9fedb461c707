"""`dm.DifferentiableLoss`: on linear models against the exact worst case, and on others against the ball's limits."""

import numpy as np
import pytest
from scipy.special import expit

import dromodels as dm
from tests.helpers import BALLS, DIVERGENCES, PENALTIES, balls, classification_data, close, regression_data, worst

X, LABELS = classification_data(0, rows=30)
COEF = np.array([1.5, -2.0, 0.5])
SIGNS = 1 - 2.0 * LABELS
EVERY_PAIR = [
    pytest.param(dm.RegularizedBall(0.05, divergence, dm.SoftBallCost(0.1, penalty)), id=f"{first}, {second}")
    for first, divergence in DIVERGENCES.items()
    for second, penalty in PENALTIES.items()
]


def logistic(points, origins):
    margins = SIGNS[origins] * (points @ COEF + 0.2)
    return np.logaddexp(0, margins), np.outer(SIGNS[origins] * expit(margins), COEF)


def exact_logistic(ball, **options):
    solution = dm.evaluate(
        dm.Classification(X, LABELS, loss_function="logistic", ambiguity=ball, **options),
        {"coef": COEF, "intercept": 0.2},
    )
    assert solution.status == "optimal"
    return solution.value


@pytest.mark.parametrize("ball", [*balls(), *EVERY_PAIR])
def test_a_linear_classifier_comes_within_1e_4_of_the_exact_worst_case(ball):
    exact = exact_logistic(ball)
    assert exact * (1 - 1e-4) <= dm.worst_case(dm.DifferentiableLoss(logistic), X, ball).value <= exact * (1 + 1e-9)


@pytest.mark.parametrize("ball", balls("order 2", "order inf, norm 3", "exponential", "chi squared, cubic"))
def test_so_does_a_linear_regression(ball):
    x, y = regression_data(0)
    slope = np.append(-COEF, 1)

    def squared(points, _):
        return (points @ slope) ** 2, 2 * np.outer(points @ slope, slope)

    exact = worst(dm.Squared(dm.MaxAffine([slope], [0])), np.c_[x, y], ball).value
    assert dm.worst_case(dm.DifferentiableLoss(squared), np.c_[x, y], ball).value == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_an_affine_loss_in_a_box_with_units_and_weights(order, norm):
    ball = dm.WassersteinBall(0.6, order, norm, units=[1, 0.5, 0])
    arguments = (X, ball, np.arange(len(X)), dm.Box(-1, 1))
    loss = dm.DifferentiableLoss(lambda points, _: (points @ COEF + 3, np.tile(COEF, (len(points), 1))))
    assert dm.worst_case(loss, *arguments).value == pytest.approx(
        worst(dm.MaxAffine([COEF], [3]), *arguments).value, rel=1e-4
    )


def bumpy(points, _):
    return np.sin(3 * points).sum(axis=1) + 3, 3 * np.cos(3 * points)


@pytest.mark.parametrize("norm", [1, 3, np.inf])
@pytest.mark.parametrize("support", [dm.Box(-1, 1), dm.Polyhedron([[1, 1, 1], [-1, 2, 0]], [X.sum(axis=1).max(), 3])])
def test_an_attack_lies_in_the_ball_and_the_support(norm, support):
    ball = dm.RegularizedBall(0.1, dm.KL(), dm.SoftBallCost(0.2, dm.PowerPenalty(), norm))
    solution = dm.worst_case(dm.DifferentiableLoss(bumpy, n_rounds=3, n_steps=4), X, ball, support=support)
    attack = solution.distribution
    assert (solution.status, solution.value, solution.upper) == ("feasible", solution.lower, np.inf)
    assert solution.value == close(attack.probabilities @ bumpy(attack.points, None)[0], 1e-12)
    assert solution.value > bumpy(X, None)[0].mean() + 0.5
    masses = np.bincount(attack.origins, attack.probabilities)
    beyond = np.maximum(np.linalg.norm(attack.points - X[attack.origins], norm, axis=1) - 0.2, 0)
    assert masses.sum() == close(1, 1e-12)
    assert masses @ np.log(masses * len(X)) + attack.probabilities @ beyond**2 <= 0.1 + 1e-12
    if isinstance(support, dm.Box):
        assert np.abs(attack.points).max() <= 1 + 1e-12
    else:
        assert (attack.points @ support.matrix.T <= support.bound + 1e-11).all()


def test_where_nothing_moves_it_is_exact():
    assert worst(dm.DifferentiableLoss(logistic), X, BALLS["KL"]).value == close(exact_logistic(BALLS["KL"]), 1e-9)


def test_the_effort_limits_the_calls():
    calls = []
    loss = dm.DifferentiableLoss(lambda *pair: calls.append(1) or bumpy(*pair), n_starts=1, n_rounds=2, n_steps=3)
    dm.worst_case(loss, X, BALLS["order 2"])
    # Beside the steps: the samples' losses, their gradients, and the check of the result.
    assert len(calls) <= 2 * 3 + 3


def test_points_without_a_value_are_avoided():
    loss = dm.DifferentiableLoss(
        lambda points, _: (np.sqrt(points[:, 0] + 1.5), np.eye(3)[0] / np.sqrt(points + 1.5)[:, :1] / 2)
    )
    assert np.isfinite(dm.worst_case(loss, X, BALLS["order 1"]).value)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda points, _: points.sum(axis=1), "Return both"),
        (lambda points, _: (points.mean(), points), "Do not sum or average"),
        (lambda points, _: (points[:, 0], COEF), "not by the model's parameters"),
        (lambda points, _: (np.full(len(points), np.nan), points), "row 0 is not a finite number"),
        (3.0, "needs a function"),
    ],
)
def test_a_faulty_function_is_named(function, message):
    with pytest.raises(dm.InputError, match=message):
        dm.worst_case(dm.DifferentiableLoss(function), X, BALLS["order 2"])


def test_an_error_in_the_function_says_how_it_was_called():
    loss = dm.DifferentiableLoss(lambda points: bumpy(points, None))
    with pytest.raises(TypeError) as raised:
        dm.worst_case(loss, X, BALLS["order 2"])
    assert "function(points, origins) with points of shape (30, 3)" in raised.value.__notes__[0]


@pytest.mark.parametrize("loss", [dm.DifferentiableLoss(logistic), dm.ScenarioLoss(SIGNS)])
def test_held_out_rows_are_not_scored_as_the_samples(loss):
    with pytest.raises(dm.InputError, match="cannot score held-out rows"):
        dm.evaluate(dm.FixedLoss(loss, X, ambiguity=BALLS["KL"]), held_out=X[::-1])


def test_it_has_no_program():
    problem = dm.FixedLoss(dm.DifferentiableLoss(bumpy), X, ambiguity=BALLS["order 2"])
    for call in (problem.dual_model, problem.primal_model, lambda: dm.solve(problem, "clarabel")):
        with pytest.raises(dm.InputError, match="no explicit program"):
            call()
    assert not dm.verify(problem).verified
