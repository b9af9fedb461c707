"""The classifier's default radius, its class weights, and the quick fits to its folds."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_sample_weight_equivalence_on_dense_data

import dromodels as dm
from benchmarks.forecasts.classes import trial
from dromodels.deadline import NEVER
from dromodels.estimators.logistic_path import has_logistic_path, logistic_path
from tests.helpers import classification_data, close, solved

X, Y = classification_data(0, 60)


@pytest.mark.parametrize(("classes", "options"), [(2, {}), (3, {"loss_function": "hinge", "cv": 2})])
def test_the_default_follows_units_and_can_be_reproduced(classes, options):
    x, y = classification_data(1, 40, classes=classes)
    model = dm.RobustClassifier(**options).fit(x, y)
    moved = x * [1e5, -1e-4, 1] + [7, 0, 1e3]
    assert dm.RobustClassifier(**options).fit(moved, y).decision_function(moved) == close(
        model.decision_function(x), 1e-4
    )
    for units in (model.units_, "auto"):
        assert dm.RobustClassifier(radius=model.radius_, units=units, **options).fit(x, y).coef_ == close(model.coef_)


def test_the_default_resists_wrong_labels_as_logistic_regression_cv_does():
    x, y = load_breast_cancer(return_X_y=True)
    samples = (np.split(np.random.default_rng(seed).permutation(len(y)), [50]) for seed in range(8))
    ours, peers = np.mean([trial(0.2, x[train], y[train], x[test], y[test]) for train, test in samples], axis=0)
    assert ours > peers - 0.01


def test_the_default_treats_weights_as_repeats():
    check_sample_weight_equivalence_on_dense_data("RobustClassifier", dm.RobustClassifier())


@pytest.mark.parametrize("ball", [None, dm.WassersteinBall(9, 2), dm.DivergenceBall(9, dm.KL())], ids=str)
def test_a_radius_replaces_that_of_the_ball(ball):
    expected = dm.RobustClassifier(ambiguity=(ball or dm.WassersteinBall(1)).with_radius(0.05)).fit(X, Y)
    model = dm.RobustClassifier(ambiguity=ball, radius=0.05).fit(X, Y)
    assert (model.coef_, model.radius_, model.cv_results_) == (close(expected.coef_), 0.05, None)


def test_the_radius_of_any_ball_can_be_chosen():
    model = dm.RobustClassifier(ambiguity=dm.DivergenceBall(9, dm.KL()), radius="auto", cv=2).fit(X, Y)
    expected = dm.RobustClassifier(ambiguity=dm.DivergenceBall(model.radius_, dm.KL())).fit(X, Y)
    assert model.radius_ < 1
    assert model.coef_ == close(expected.coef_)


@pytest.mark.parametrize("class_weight", ["balanced", {"no": 3}, {"no": 0.5, "yes": 2, "absent": 1}], ids=str)
def test_class_weights_are_scikit_learns(class_weight):
    y = np.where(Y & (X[:, 0] > -0.5), "yes", "no")
    weights = np.arange(60) % 3 + 1
    expected = LogisticRegression(C=1e12, class_weight=class_weight, tol=1e-10).fit(X, y, weights)
    model = dm.RobustClassifier(radius=0, class_weight=class_weight).fit(X, y, weights)
    assert model.predict_proba(X) == close(expected.predict_proba(X), 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": "balance"}, "Did you mean 'balanced'"),
        ({"class_weight": {"1": 2}}, "has '1', which is not one of the classes"),
        ({"class_weight": {1: -2}}, r"class_weight\[1\] must be"),
        ({"radius": -1}, "radius must be"),
        ({"ambiguity": 0.1}, "ambiguity must be"),
        ({"ambiguity": dm.DivergenceBall(1, dm.KL()), "units": "auto"}, "this DivergenceBall has none"),
    ],
)
def test_slips_are_named(options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.RobustClassifier(**options).fit(X, Y)


@pytest.mark.parametrize("seed", range(8))
def test_the_quick_path_has_the_certified_values(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(8, 40), rng.integers(1, 30)
    x, y = classification_data(seed, n_rows, n_columns)
    units = 10 ** rng.uniform(-3, 3, n_columns)
    options = {"ambiguity": dm.WassersteinBall(1, units=units), "weights": rng.integers(0, 3, n_rows)}
    problem = dm.Classification((x + 50) * units, y, loss_function="logistic", **options)
    radii = rng.permutation([3, 0.1, 0.01, 0.001])
    assert has_logistic_path(problem, radii)
    for radius, (theta, value) in zip(radii, logistic_path(problem, radii, NEVER), strict=True):
        decision = {"coef": theta[:-1], "intercept": theta[-1]}
        assert value == close(solved(problem.at_radius(radius)).value)
        assert value == close(problem.score(decision) + radius * np.linalg.norm(theta[:-1] * units))
