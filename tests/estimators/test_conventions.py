"""What all the estimators share: the floor, the automatic units, groups, seeds and time limits."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from mapie.regression import ConformalizedQuantileRegressor
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.preprocessing import scale

import dromodels as dm
from benchmarks.forecasts.lasso import lasso_path
from dromodels.estimators.fitting import Fitter, Settings
from dromodels.workflow.splits import folds
from tests.helpers import check_loss, classification_data, close, regression_data

X, Y = regression_data(0, 30, 2)
GROUPS = np.repeat(list("abcdef"), 5)
COUNTS = np.random.default_rng(0).poisson(np.exp(X[:, 0] - 0.5))


def linear(**options):
    """The quickest estimator that searches."""
    return dm.RobustLinearRegressor(**{"cv": 3} | options)


@pytest.mark.parametrize(
    "estimator",
    [dm.RobustQuantileRegressor(0.05, cv=2), dm.FixedDesignRegressor([0.05, 0.5], 0.1), linear(radius=0)],
    ids=str,
)
def test_forecasts_of_counts_stop_at_zero(estimator):
    model = clone(estimator).fit(X, COUNTS)
    line = 3 * X @ model.coef_.T + model.intercept_
    assert line.min() < 0
    assert model.predict(3 * X) == close(np.maximum(line, 0))


@pytest.mark.parametrize(
    ("shift", "non_negative", "floor"), [(0, False, -np.inf), (-0.1, "auto", -np.inf), (-0.1, True, 0)]
)
def test_the_floor_can_be_set(shift, non_negative, floor):
    expected = LinearRegression().fit(X, COUNTS + shift).predict(X)
    model = linear(radius=0, non_negative=non_negative).fit(X, COUNTS + shift)
    assert model.predict(X) == close(np.maximum(expected, floor))


def test_a_row_without_weight_does_not_lift_the_floor():
    assert linear(radius=0).fit(X, np.r_[-1, COUNTS[1:]], sample_weight=np.arange(30)).floor_ == 0


def test_the_curve_is_the_loss_of_fits_that_never_saw_the_test_rows():
    train, test = np.arange(20), np.arange(20, 30)
    y = np.clip(Y + 1, 0, 2)
    model = dm.RobustQuantileRegressor(0.3, cv=[(train, test)]).fit(X, y)
    # The deviations come from all rows, and the features' importances from the training rows alone.
    units = Fitter(model._fits[0].problem, Settings(automatic_units=True)).sampling(train).units
    for row in model.cv_results_.iloc[[3, 8]].itertuples():
        refit = dm.RobustQuantileRegressor(0.3, row.radius, units=units).fit(X[train], y[train])
        assert row.score == close(check_loss(y[test] - refit.predict(X[test]), 0.3).mean(), 1e-5)
    assert units != close(model.units_, 1e-2)


def test_a_feature_that_matters_gets_the_shorter_unit():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(40, 60))
    y = 5 * x[:, 7] + rng.uniform(size=40)
    model = dm.RobustQuantileRegressor(radius=0.1, units="auto").fit(x, y)
    factors = model.units_ / np.c_[x, y].std(axis=0)
    assert factors[7] < np.delete(factors[:-1], 7).min() / 3
    assert factors[-1] == close(1)


def test_units_stay_standard_deviations_if_too_many_features_matter():
    x = np.random.default_rng(0).uniform(size=(30, 25))
    model = dm.RobustQuantileRegressor(radius=0.1, units="auto").fit(x, x.sum(axis=1))
    assert model.units_[:-1] == close(x.std(axis=0))


def test_automatic_units_reproduce_a_chosen_radius():
    model = linear().fit(X, Y)
    assert model.radius_ == float(f"{model.radius_:.3g}")
    assert linear(radius=model.radius_, units="auto").fit(X, Y).coef_ == close(model.coef_, 1e-12)


def test_large_whole_weights_are_not_repeats():
    weights = np.arange(1.0, 31)
    assert linear().fit(X, Y, 1e6 * weights).coef_ == close(linear().fit(X, Y, weights / 7).coef_)


@pytest.mark.parametrize("seed", range(5))
def test_a_number_of_folds_keeps_groups_whole(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 7, 30)
    splits = folds(dm.LeastSquares(X, Y, ambiguity=dm.WassersteinBall(0)), 3, False, rng, groups)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(30))
    assert [set(groups[train]) & set(groups[test]) for train, test in splits] == [set()] * 3


def test_groups_reach_a_splitter_and_go_by_label():
    expected = linear(cv=list(GroupKFold(3).split(X, Y, GROUPS))).fit(X, Y).cv_results_
    backwards = pd.Series(GROUPS, index=[f"r{row}" for row in range(30)])[::-1]
    model = linear(cv=GroupKFold(3)).fit(pd.DataFrame(X, index=backwards.index[::-1]), Y, groups=backwards)
    assert model.cv_results_["score"].to_numpy() == close(expected["score"].to_numpy())


def test_groups_can_be_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        model = linear(cv=GroupKFold(2)).set_fit_request(groups=True)
        assert np.isfinite(cross_val_score(model, X, Y, cv=GroupKFold(2), params={"groups": GROUPS})).all()


def test_seeds_and_folds_are_read_as_in_scikit_learn():
    def scores(**options):
        return list(linear(**{"cv": 2} | options).fit(X, Y).cv_results_["score"])

    assert scores(cv=None) == scores(cv=5)
    assert scores(random_state=1) != scores(random_state=2)
    state = np.random.RandomState(0)
    assert scores(random_state=np.random.RandomState(0)) == scores(random_state=state) != scores(random_state=state)
    assert scores(random_state=None) != scores(random_state=None)


@pytest.mark.parametrize("estimator", [dm.RobustQuantileRegressor([0.1, 0.9]), dm.RobustClassifier()], ids=str)
def test_a_fit_that_is_out_of_time_says_so_and_still_predicts(estimator):
    x, y = classification_data(0)
    with pytest.warns(ConvergenceWarning, match="radius is partly a guess. Raise time_limit"):
        model = clone(estimator).set_params(time_limit=0).fit(x, y)
    assert model.cv_results_["score"].isna().all()
    assert np.isfinite(model.predict(x)).all()


def test_a_loose_time_limit_changes_nothing():
    assert list(linear(time_limit=1e4).fit(X, Y).coef_) == list(linear().fit(X, Y).coef_)


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"order": 1}, None, "Use an order of at least 2, or fit the median with RobustQuantileRegressor"),
        ({"non_negative": "yes"}, None, "True, False or 'auto'"),
        ({"units": "sd"}, None, "must be one of 'auto'"),
        ({"time_limit": -1}, None, "time_limit must be"),
        ({"random_state": "0"}, None, "random_state must be"),
        ({"cv": GroupKFold(2)}, None, "'groups' parameter should not be None"),
        ({}, [1, 2], "needs 30 labels"),
        ({}, ["a"] * 29 + [None], "groups at row 29 is missing"),
        ({}, ["a"] * 30, "at least 2 groups"),
    ],
)
def test_slips_are_named(options, groups, message):
    with pytest.raises(dm.InputError, match=message):
        linear(**options).fit(X, Y, groups=groups)


def test_mapie_conformalizes_the_regressor():
    x, y = regression_data(1, 1500)
    estimator = dm.RobustQuantileRegressor(radius=0.5, units="auto")
    mapie = ConformalizedQuantileRegressor(estimator.for_mapie(), confidence_level=0.8)
    centre, band = mapie.fit(x[:40], y[:40]).conformalize(x[40:700], y[40:700]).predict_interval(x[700:])
    assert centre == close(estimator.fit(x[:40], y[:40]).predict(x[700:]))
    assert np.mean((band[:, 0, 0] <= y[700:]) & (y[700:] <= band[:, 1, 0])) == pytest.approx(0.8, abs=0.05)


def test_the_benchmarks_lasso_is_scikit_learns():
    penalties = [0.1, 0.01, 0]
    expected = [QuantileRegressor(quantile=0.85, alpha=each).fit(scale(X), Y).predict(scale(X)) for each in penalties]
    assert lasso_path(X, Y, 0.85, penalties, X) == close(np.array(expected))


def test_the_search_goes_on_to_larger_radii_while_they_help():
    # Repeats make the typical radius small, but tell nothing more about 12 features that do not matter.
    rng = np.random.default_rng(0)
    model = linear().fit(rng.normal(size=(20, 12)), rng.normal(size=20), sample_weight=np.full(20, 10))
    scores = model.cv_results_["score"].to_numpy()
    assert model.cv_results_["radius"].max() > 5
    assert scores[-1] == pytest.approx(scores.min(), rel=0.01)
