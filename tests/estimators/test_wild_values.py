"""One wild value moves neither the scales nor the choice of a radius."""

import numpy as np
import pytest

import dromodels as dm
from dromodels.problems.scales import standard_deviations, wild_rows
from dromodels.workflow.radius import default_radii
from tests.helpers import close, regression_data

RNG = np.random.default_rng(0)
COLUMNS = {
    "uniform": RNG.random(60),
    "balanced dummy": np.arange(60.0) % 2,
    "rare dummy": np.eye(60)[7],
    "counts with many zeros": RNG.poisson(0.3, 60).astype(float),
    "constant": np.full(60, 0.1),
}


def scale(column, weights=None):
    weights = np.ones(len(column)) if weights is None else weights
    return standard_deviations(column[:, None], weights / weights.sum())[0]


def with_first(values, first):
    changed = np.array(values)
    changed.flat[0] = first
    return changed


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_an_ordinary_column_has_its_standard_deviation(column):
    assert scale(column) == close(column.std(), 1e-12)
    assert not wild_rows(column[:, None], np.ones(60)).any()


@pytest.mark.parametrize("name", ["uniform", "balanced dummy", "rare dummy", "counts with many zeros"])
def test_a_wild_value_hardly_moves_a_scale(name):
    column = COLUMNS[name]
    assert scale(with_first(column, 1e12)) == close(scale(with_first(column, 1e3)), 1e-12)
    assert scale(with_first(column, 1e12)) < 5 * column.std()
    assert list(np.flatnonzero(wild_rows(with_first(column, -1e3)[:, None], np.ones(60)))) == [0]


@pytest.mark.parametrize("seed", range(20))
def test_scales_follow_units_and_treat_weights_as_repeats(seed):
    rng = np.random.default_rng(seed)
    column = np.round(rng.standard_cauchy(rng.integers(3, 30)))
    counts = with_first(rng.integers(0, 4, len(column)), 1)
    expected = scale(np.repeat(column, counts))
    assert scale(column, counts) == close(expected, 1e-9)
    assert scale(1e4 - 0.3 * column, counts) == close(0.3 * expected, 1e-9)


@pytest.mark.parametrize("wild", [1e5, -1e15])
def test_a_wild_target_leaves_the_forecast_as_a_mild_one_does(wild):
    x, y = regression_data(0, 81, 4)
    tops = (40 * np.sign(wild), 1e8 * np.sign(wild), wild)
    mild, high, far = (dm.RobustQuantileRegressor(0.9).fit(x, with_first(y, top)) for top in tops)
    assert far.radius_ == close(high.radius_)
    assert far.predict(x) == close(high.predict(x), 1e-5)
    # The mild one is not pulled in. Its loss is the same at every radius, but counts in how noisy the scores are.
    assert far.radius_ == pytest.approx(mild.radius_, rel=0.01)


def test_a_wild_feature_does_not_choose_the_radius():
    x, y = regression_data(0, 80, 4)
    mild, far = (dm.RobustQuantileRegressor(0.9).fit(with_first(x, top), y) for top in (1e4, 1e12))
    assert far.units_ == close(mild.units_)
    assert far.radius_ == close(mild.radius_)
    assert far.cv_results_["score"].max() < 2 * np.abs(y).mean()


def test_radius_zero_wins_where_any_other_does_harm():
    x = np.random.default_rng(0).normal(size=(40, 2))
    model = dm.RobustQuantileRegressor(0.9).fit(x, x @ [1, 2])
    assert model.radius_ == 0
    assert model.coef_ == close([1, 2])


@pytest.mark.parametrize("method", ["cv", "bootstrap"])
def test_choose_radius_ignores_the_height_of_a_demand(method):
    demand = np.random.default_rng(1).gamma(9, 2, (30, 2))
    options = {"holding": 1, "shortage": 4, "ambiguity": dm.WassersteinBall(1, 2)}
    problems = [dm.Newsvendor(with_first(demand, top), **options) for top in (1e6, 1e14)]
    mild, far = (dm.choose_radius(each, method=method, cv=3, n_resamples=4, confidence=0.5) for each in problems)
    assert far.curve.to_numpy() == close(mild.curve.to_numpy())
    assert far.radius == mild.radius
    assert default_radii(problems[1]).max() < 1.5 * default_radii(dm.Newsvendor(demand, **options)).max()
