"""Bootstrap errors against quantreg's and against closed forms."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError

import dromodels as dm
from tests.helpers import INSTANCES, classification_data, close, regression_data


def test_engels_errors_are_quantregs():
    engel = pd.read_csv(INSTANCES / "engel.csv")
    summary = dm.RobustQuantileRegressor(radius=0).fit(engel[["income"]], engel["foodexp"]).summary()
    assert list(summary.columns) == ["coef", "std_error", "lower", "upper"]
    assert summary["coef"].to_dict() == close({"income": 0.5601806, "intercept": 81.4822474})
    # From summary(rq(foodexp ~ income, 0.5, engel), se="boot", R=5000) in R.
    assert summary["std_error"].to_dict() == pytest.approx({"income": 0.03466, "intercept": 27.10}, rel=0.15)


def sandwich_errors(x, y, groups):
    """White's errors of least squares, with the scores summed within each group."""
    design = np.c_[x, np.ones(len(x))]
    bread = np.linalg.pinv(design)
    influences = pd.DataFrame(bread.T * (y - design @ bread @ y)[:, None]).groupby(groups).sum()
    return np.sqrt((influences**2).sum()).to_numpy()


@pytest.mark.parametrize("has_groups", [False, True])
def test_least_squares_has_the_sandwich_errors(has_groups):
    x, y = (np.repeat(each, 4, axis=0) for each in regression_data(0, 100, 2))
    groups = np.arange(400) // 4 if has_groups else None
    summary = dm.RobustLinearRegressor(0).fit(x, y, groups=groups).summary(0.9, n_resamples=200)
    expected = sandwich_errors(x, y, groups if has_groups else np.arange(400))
    assert summary["std_error"].to_numpy() == pytest.approx(expected, rel=0.15)
    margins = stats.t.ppf(0.95, 99 if has_groups else 399) * summary["std_error"].to_numpy()
    assert (summary["upper"] - summary["coef"]).to_numpy() == close(margins)
    assert (summary["coef"] - summary["lower"]).to_numpy() == close(margins)


def test_several_quantiles_and_classes_are_the_first_level():
    model = dm.RobustQuantileRegressor([0.9, 0.1], 0.1, units="auto").fit(*regression_data(1))
    summary = model.summary(n_resamples=3)
    assert list(summary.loc[0.1, "coef"]) == [*model.coef_[1], model.intercept_[1]]
    model = dm.RobustClassifier(radius=0.1, fit_intercept=False).fit(*classification_data(0, classes=3))
    summary = model.summary(n_resamples=3)
    assert summary.index.names == ["class", "feature"]
    assert summary.loc[2, "coef"].to_dict() == dict(zip(["x0", "x1", "x2"], model.coef_[2], strict=True))


def test_errors_do_not_depend_on_the_number_of_workers():
    model = dm.RobustLinearRegressor(0.1, units="auto").fit(*regression_data(2))
    serial = model.summary(n_resamples=60)
    with joblib.parallel_config("threading"):
        assert model.set_params(n_jobs=2).summary(n_resamples=60).equals(serial)
    assert not model.set_params(n_jobs=1, random_state=1).summary(n_resamples=60).equals(serial)


def test_a_resample_without_a_rare_category_does_not_make_up_its_coefficient():
    x, y = regression_data(3, 40, 1)
    is_rare = np.arange(40) < 2
    summary = dm.RobustLinearRegressor(0).fit(np.c_[x, is_rare], y + 1000 * is_rare).summary(n_resamples=40)
    # One resample in eight lacks both rows. A coefficient of 0 in those would give an error of over 300.
    assert summary.loc["x1", "std_error"] < 10


def test_slips_are_named():
    model = dm.RobustLinearRegressor(0)
    with pytest.raises(NotFittedError):
        model.summary()
    with pytest.raises(dm.InputError, match="confidence must be"):
        model.fit(*regression_data(0)).summary(95)
    with pytest.raises(dm.InputError, match="at least 2 groups"):
        model.fit(*regression_data(0), groups=np.zeros(40)).summary()


@pytest.mark.parametrize("as_table", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_rare", "groups"), [(1, None), (4, np.arange(40) // 4)])
def test_a_feature_of_one_row_or_group_has_no_error(n_rare, groups, as_table):
    x, y = regression_data(3, 40, 1)
    table = as_table(np.c_[x, np.arange(40) < n_rare])
    plain = dm.RobustLinearRegressor(0).fit(table, y, groups=groups).summary(n_resamples=10)
    assert plain.isna().sum(axis=1).to_dict() == {"x0": 0, "x1": 3, "intercept": 0}
    shrunk = dm.RobustLinearRegressor(0.1).fit(table, y, groups=groups).summary(n_resamples=10)
    assert shrunk.notna().all(axis=None)
