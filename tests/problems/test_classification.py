import itertools

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import dromodels as dm
from benchmarks import data
from tests.helpers import BALLS, balls, classification_data, close, solved


def problem(x, y, loss_function, ball, **options):
    return dm.Classification(x, y, loss_function=loss_function, ambiguity=ball, **options)


@pytest.mark.parametrize("ball", balls())
@pytest.mark.parametrize(("loss_function", "classes"), [("hinge", 2), ("hinge", 3), ("logistic", 2)])
def test_every_ball_verifies(ball, loss_function, classes):
    result = dm.verify(problem(*classification_data(0, 20, 2, classes), loss_function, ball))
    assert result.verified, result


@pytest.mark.parametrize("ball", balls("order 1, norm 1", "order 2", "order inf, norm 3", "KL, quadratic"))
@pytest.mark.parametrize("loss_function", ["hinge", "logistic"])
def test_a_box_that_binds(ball, loss_function):
    x, y = classification_data(1, 10, 2)
    x, ball = np.clip(1.5 * x, -1, 1), ball.with_radius(2 * ball.radius)
    result = dm.verify(problem(x, y, loss_function, ball, support=dm.Box(-1, 1), coef_bound=3))
    assert result.verified, result
    assert np.abs(result.distribution.points).max() <= 1 + 1e-12
    assert (loss_function == "logistic") == any("chords" in note for note in result.notes)


@pytest.mark.parametrize(
    "ball", balls("order 1, norm 1", "order 1", "KL", "alpha", "chi squared", "total variation", "Hellinger", "Burg")
)
def test_multi_class_logistic_verifies_where_it_can(ball):
    assert dm.verify(problem(*classification_data(0, 24, 2, 3), "logistic", ball)).verified


@pytest.mark.parametrize("classes", [2, 4])
def test_radius_zero_is_logistic_regression(classes):
    x, y = classification_data(2, 200, 3, classes)
    peer = LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cg").fit(x, y)
    solution = solved(problem(x, y, "logistic", dm.DivergenceBall(0, dm.KL())))
    assert solution.value == close(log_loss(y, peer.predict_proba(x)))
    assert np.asarray(solution.decision["coef"]) == close(peer.coef_.squeeze(), 1e-4)


@pytest.mark.parametrize("slope", [0.5, 6])
def test_logistic_worst_case_matches_a_grid_with_two_local_maxima(slope):
    x, moves = np.array([0.3, 1.0, -0.5, -2.0]), np.linspace(0, 6, 6001)
    solution = dm.evaluate(problem(x, x > 0, "logistic", dm.WassersteinBall(0.5, 2)), {"coef": [slope], "intercept": 0})
    losses = np.logaddexp(0, slope * (moves - np.abs(x)[:, None]))
    cost = dm.CandidateCost(np.repeat(np.arange(4), len(moves)), np.tile(moves**2, 4))
    assert solution.value == close(
        dm.worst_case(dm.ScenarioLoss(losses.ravel()), dm.TransportBall(0.25, cost)).value, 1e-5
    )


@pytest.mark.parametrize(
    ("rows", "radius", "loss_function"), list(itertools.product([2000, 5000], [0.01, 0.1], ["hinge", "logistic"]))
)
@pytest.mark.parametrize("moves", [False, True], ids=["kl", "regularized"])
def test_large_kl_problems_are_certified_on_twenty_seeds(rows, radius, loss_function, moves):
    cost = dm.SoftBallCost(0.02, dm.PowerPenalty(10))
    ball = dm.RegularizedBall(radius, dm.KL(), cost) if moves else dm.DivergenceBall(radius, dm.KL())
    for seed in range(20):
        solution = solved(problem(*data.classification(rows, 20, seed), loss_function, ball), "structured")
        assert np.linalg.norm(solution.decision["coef"]) > 0.3
        assert solution.notes == ()


def test_the_larger_label_is_positive():
    x = [0, 1, 2, 3, 4, 5]
    assert (
        solved(problem(x, ["no", "no", "yes", "no", "yes", "yes"], "hinge", BALLS["order 1, norm 1"])).decision["coef"][
            0
        ]
        > 0
    )
    assert solved(problem(x, [10, 10, 9, 10, 9, 9], "hinge", BALLS["order 1, norm 1"])).decision["coef"][0] < 0


def test_labels_never_move_along_a_cost_matrix():
    x, y = np.array([-1.0, -2, 1, 2]), [0, 0, 1, 1]
    stated = problem(x, y, "hinge", dm.TransportBall(9, dm.MatrixCost(1 - np.eye(4))))
    assert dm.evaluate(stated, {"coef": [0.25], "intercept": 0.1}).value == close((0.85 + 0.65) / 2)


def test_a_candidate_is_reached_only_from_a_sample_of_its_class():
    x, y = np.array([-2.0, -1, 2, 1, -5]), [0, 0, 1, 1, 0]
    cost = dm.CandidateCost(origins=[0, 0, 1, 1, 1], costs=[0, 1, 0, 1, 1])
    stated = problem(x, y, "hinge", dm.TransportBall(9, cost))
    assert dm.evaluate(stated, {"coef": [0.25], "intercept": 0.1}).value == close((0.85 + 0.65) / 2)
    assert dm.verify(stated).verified


@pytest.mark.parametrize("ball", [dm.WassersteinBall(0), BALLS["KL"]], ids=str)
def test_separable_data_is_said_to_have_no_minimiser(ball):
    x, y = load_iris(return_X_y=True)
    for rows in (slice(100), slice(150)):
        assert "no minimiser. Set coef_bound" in dm.solve(problem(x[rows], y[rows], "logistic", ball)).notes[0]
    bounded = solved(problem(x[:100], y[:100], "logistic", ball, coef_bound=2))
    assert (np.linalg.norm(bounded.decision["coef"]), bounded.notes) == (close(2), ())


@pytest.mark.parametrize(
    ("y", "message"), [([1, 1, 1], "only one class"), ([0, np.nan, 1], "row 1 is missing"), ([0, 1], "needs 3 labels")]
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(dm.InputError, match=message):
        problem([1, 2, 3], y, "hinge", BALLS["order 1, norm 1"])
