import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import dromodels as dm
from tests.helpers import BALLS, check_loss, classification_data, close, regression_data

ESTIMATORS = [
    dm.RobustQuantileRegressor(),
    dm.FixedDesignRegressor(),
    dm.RobustClassifier(radius=0.01),
    dm.RobustClassifier("hinge", dm.WassersteinBall(0.01)),
    dm.RobustLinearRegressor(cv=2),
]
CHECKS = [pair for estimator in ESTIMATORS for pair in estimator_checks_generator(estimator)]


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "check"), CHECKS, ids=[f"{each}-{check.func.__name__}" for each, check in CHECKS]
)
def test_scikit_learns_checks(estimator, check):
    if check.func.__name__ == "check_class_weight_classifiers":
        # Its classes' weights differ by 1e7, which leaves a loss of 1e-6. The fit may then say that its gap is 1e-5.
        warnings.simplefilter("ignore", ConvergenceWarning)
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_pipelines_and_grid_searches(estimator):
    is_classifier = isinstance(estimator, dm.RobustClassifier)
    x, y = (classification_data if is_classifier else regression_data)(0, 90)
    name, values = ("radius", [90, 0.01])
    if getattr(estimator, "ambiguity", None):
        name, values = "ambiguity", [dm.WassersteinBall(9), BALLS["order 2"]]
    pipeline = make_pipeline(StandardScaler(), clone(estimator))
    pipeline.set_params(**{f"{pipeline.steps[1][0]}__quantile": 0.8} if hasattr(estimator, "quantile") else {})
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__{name}": values}, cv=3).fit(x, y)
    assert search.best_index_ == 1
    assert (pickle.loads(pickle.dumps(search)).predict(x) == search.predict(x)).all()


@pytest.mark.parametrize("estimator", ESTIMATORS[:2], ids=str)
@pytest.mark.parametrize("rows", [8, 60])
def test_default_predictions_follow_any_change_of_units(estimator, rows):
    x, y = regression_data(1, rows + 5, 4)
    x[:, 3], scales, shifts = 2, np.array([1e6, -1e-5, 1, 3]), np.array([5, 0, 1e4, -6])
    estimator = clone(estimator).set_params(quantile=0.9)
    expected = estimator.fit(x[:rows], y[:rows]).predict(x)
    moved = estimator.fit(x[:rows] * scales + shifts, y[:rows] * 1e3 - 77).predict(x * scales + shifts)
    assert (moved + 77) / 1e3 == close(expected, 1e-5)


def test_the_chosen_radius_and_units_reproduce_the_fit():
    x, y = regression_data(2, 50)
    frame = pd.DataFrame(x * [1, 100, 1], columns=["a", "b", "c"])
    auto = dm.RobustQuantileRegressor([0.9, 0.5]).fit(frame, y)
    again = dm.RobustQuantileRegressor([0.9, 0.5], auto.radius_, units=auto.units_).fit(sparse.csr_array(frame), y)
    assert again.coef_ == close(auto.coef_, 1e-9)
    assert auto.solution_[0].decision["coef"]["b"] == auto.coef_[0, 1]
    curve = auto.cv_results_.query("quantile == 0.9")
    assert list(curve["radius"][curve["chosen"]]) == [auto.radius_[0]]
    assert len(dm.plots.validation_curve(auto, dm.plots.blank()).lines) == 4
    assert len(dm.plots.quantile_bands(auto, frame, y, dm.plots.blank()).lines) == 2


def test_quantiles_never_cross():
    x, y = regression_data(3, 25)
    model = dm.RobustQuantileRegressor([0.6, 0.4, 0.5], radius=0).fit(x, y)
    raw, predictions = 50 * x @ model.coef_.T + model.intercept_, model.predict(50 * x)
    assert (raw[:, 1] > raw[:, 0]).any()
    assert (np.diff(predictions[:, [1, 2, 0]]) >= 0).all()


def test_the_score_is_the_share_of_pinball_loss_removed():
    x, y = regression_data(4, 41)
    model = dm.RobustQuantileRegressor(0.5, 0.1).fit(x, y)
    assert model.score(x, y) == close(1 - np.abs(y - model.predict(x)).sum() / np.abs(y - np.median(y)).sum())


def paper_design(n_rows, seed):
    """Training and test data from section 5.2 of Zhang, Mao and Wang."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows + 10_000, 30))
    y = x @ rng.uniform(1, 5, 30) + 5 * rng.normal(size=len(x))
    return x[:n_rows], y[:n_rows], x[n_rows:], y[n_rows:]


def test_defaults_cover_on_small_samples():
    results = []
    for seed in range(12):
        x, y, new_x, new_y = paper_design(50, seed)
        residuals = [new_y - dm.RobustQuantileRegressor(0.9, radius).fit(x, y).predict(new_x) for radius in ("auto", 0)]
        results.append([(residuals[0] < 0).mean(), *(check_loss(each, 0.9).mean() for each in residuals)])
    coverage, robust, plain = np.mean(results, axis=0)
    assert coverage == pytest.approx(0.9, abs=0.04)
    assert robust < 0.7 * plain


@pytest.mark.parametrize(
    ("x", "y"), [([[1, 2]], [3]), ([[1], [2], [3]], [4, 4, 4]), ([[1], [2], [3]], [2, 4, 6]), regression_data(0, 4, 9)]
)
def test_tiny_tables(x, y):
    model = dm.RobustQuantileRegressor().fit(x, y)
    assert model.solution_.status == "optimal"
    assert np.abs(model.predict(x) - y).max() <= np.ptp(y) + 1e-6


@pytest.mark.parametrize("classes", [2, 3])
def test_attacked_accuracy_matches_a_search_over_the_corners(classes):
    x, y = classification_data(0, 60, 2, classes)
    model = dm.RobustClassifier("hinge", dm.WassersteinBall(0.05, np.inf, np.inf)).fit(x, y)
    corners = 0.2 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    survivors = np.all([model.predict(x + corner) == y for corner in corners], axis=0)
    assert 0 < model.attacked_accuracy(x, y, 0.2) == close(survivors.mean())
    assert model.attacked_accuracy(x, y, 0) == close(model.score(x, y))
    assert not hasattr(model, "predict_proba")


def test_empty_cells_are_refused_by_row_and_column():
    with pytest.raises(dm.InputError, match="row 1, column 'age' is missing"):
        dm.RobustQuantileRegressor().fit(pd.DataFrame({"age": [1, None, 3]}), [1, 2, 3])


def test_cross_validation_on_a_dask_cluster_gives_the_serial_result():
    x, y = regression_data(5, 60)
    serial = dm.RobustQuantileRegressor(0.8).fit(x, y)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client, joblib.parallel_config("dask"):
        spread = dm.RobustQuantileRegressor(0.8, n_jobs=-1).fit(x, y)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert spread.cv_results_.to_numpy(float) == close(serial.cv_results_.to_numpy(float), 1e-9)
    assert spread.coef_ == close(serial.coef_, 1e-9)


def test_the_linear_regressor_follows_units_and_can_be_reproduced():
    x, y = regression_data(6, 14, 8)
    scales = np.geomspace(1e-4, 1e4, 8)
    model = dm.RobustLinearRegressor(norm=np.inf).fit(x, y)
    assert model.radius_ == model.cv_results_.set_index("radius")["chosen"].idxmax() > 0
    rescaled = clone(model).fit(x * scales + 9, 50 * y)
    assert rescaled.predict(x * scales + 9) / 50 == close(model.predict(x), 1e-5)
    again = clone(model).set_params(radius=model.radius_, units=model.units_).fit(x, y)
    assert (again.coef_, again.cv_results_) == (close(model.coef_, 1e-9), None)
