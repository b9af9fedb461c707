"""What is drawn is what the decision does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import dromodels as dm
from tests.helpers import INSTANCES, close

IRIS = load_iris(as_frame=True)
FLOWERS = IRIS.data[::3]
SPECIES = IRIS.target_names[IRIS.target[::3]]
BALL = dm.WassersteinBall(0.1, np.inf)


def classified(x, y):
    solution = dm.solve(dm.Classification(x, y, loss_function="hinge", ambiguity=BALL, coef_bound=5))
    return solution, dm.plots.worst_case(solution, dm.plots.blank())


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_two_features_show_the_classes_and_the_boundary():
    solution, ax = classified(FLOWERS.iloc[:, 2:], np.where(SPECIES == "virginica", "$big", "small"))
    assert {r"\$big", "small", "boundary"} < set(legend_of(ax))
    *_, atoms, boundary = ax.collections
    on_boundary = boundary.get_paths()[0].vertices
    assert abs(on_boundary @ solution.decision["coef"] + solution.decision["intercept"]).max() < 1e-9
    assert len(np.unique(atoms.get_facecolors(), axis=0)) == 2


def test_with_more_features_a_sample_is_left_of_the_boundary_if_it_is_misclassified():
    solution, ax = classified(FLOWERS.iloc[:, :3], SPECIES)
    scores = FLOWERS.iloc[:, :3].to_numpy() @ np.asarray(solution.decision["coef"]).T + solution.decision["intercept"]
    is_wrong = (IRIS.target_names[scores.argmax(axis=1)] != SPECIES)[solution.distribution.origins]
    assert is_wrong.any()
    assert (ax.collections[1].get_offsets()[:, 0] < 0).tolist() == is_wrong.tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == list(IRIS.target_names)


def test_a_portfolio_is_drawn_by_its_return():
    problem = dm.load(INSTANCES / "portfolio.dat")
    solution = dm.solve(problem)
    returns, probabilities = dm.plots.worst_case(solution, dm.plots.blank()).collections[1].get_offsets().T
    assert sorted(set(returns)) == close(sorted(set(problem.returns @ solution.decision["allocation"])))
    assert probabilities[returns.argmax()] == close(1)


def test_the_comparison_has_both_decisions_and_both_scores():
    problem = dm.Newsvendor([6, 8, 11, 13], holding=1, shortage=4, ambiguity=dm.WassersteinBall(1, 2))
    bars, scores = dm.plots.comparison(problem, ax=dm.plots.blank(2))
    assert [bar.get_width() for bar in bars.patches] == close([13.75, 13], 1e-4)
    robust, plain = (line.get_ydata() for line in scores.lines)
    assert (*robust, plain[0]) == close((4.25, 5.5, 3.5), 1e-4)
    assert plain[1] == close(3.5 + (3 / 4 + 16 / 4) ** 0.5)


@pytest.fixture(scope="module")
def sales():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"price": generator.uniform(1, 5, 40), "day": generator.choice(["Mon", "Sat"], 40)})
    frame["sold"] = 30 - frame["price"] ** 2 + 9 * (frame["day"] == "Sat") + generator.normal(0, 2, 40)
    return frame.set_axis(generator.permutation(40))


def test_a_pipeline_with_several_features_has_a_bar_for_each_row(sales):
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["day"]), remainder=StandardScaler())
    pipeline = make_pipeline(encoder, dm.RobustQuantileRegressor([0.9, 0.1, 0.5], radius=0.05))
    x, y = sales[["price", "day"]], sales["sold"]
    high, low, middle = pipeline.fit(x, y).predict(x).T
    ax = dm.plots.quantile_bands(pipeline, x, y, dm.plots.blank())
    order = middle.argsort()
    assert list(ax.collections[0].get_offsets()[:, 1]) == close(list(y.iloc[order]))
    assert np.array(ax.collections[1].get_segments())[:, :, 1] == close(np.c_[low, high][order])
    assert all((np.diff(line.get_ydata()) >= 0).all() for line in ax.lines if line.get_linestyle() != "None")
    assert ax.get_title() == f"The 80% band holds {y.between(low - 1e-6, high + 1e-6).mean():.0%} of these rows"


def test_a_search_over_a_pipeline_of_one_feature_is_drawn_against_it(sales):
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), dm.RobustQuantileRegressor(cv=2))
    search = GridSearchCV(pipeline, {"polynomialfeatures__degree": [2]}, cv=2).fit(sales[["price"]], sales["sold"])
    ax = dm.plots.quantile_bands(search, sales[["price"]], sales["sold"], dm.plots.blank())
    prices, fitted = ax.lines[0].get_data()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("price", "sold")
    assert fitted == close(search.predict(pd.DataFrame({"price": prices})))
    chosen = dm.plots.validation_curve(search, dm.plots.blank()).lines[-1].get_xdata()[0]
    assert chosen == search.best_estimator_[-1].radius_
    assert "robust fit" in legend_of(dm.plots.worst_case(search, dm.plots.blank()))


def test_what_cannot_be_drawn_is_named(sales):
    with pytest.raises(dm.InputError, match="StandardScaler has no fitted quantiles"):
        dm.plots.quantile_bands(make_pipeline(StandardScaler()), sales[["price"]], sales["sold"])
    with pytest.raises(dm.InputError, match="no decision to compare"):
        dm.plots.comparison(dm.load(INSTANCES / "divergence.dat"))


def test_a_sweep_names_its_infeasible_radii_and_keeps_the_legend_off_the_lines():
    returns = np.random.default_rng(0).normal(0.01, 0.02, (30, 4))
    problem = dm.Portfolio(returns, risk_aversion=1, cvar_level=0.9, ambiguity=BALL, min_return=0)
    value, decision = dm.plots.sweep(dm.sweep(problem, [0, 0.001, 0.5]), dm.plots.blank(2))
    assert value.get_title() == "infeasible at radius 0.5"
    decision.figure.draw_without_rendering()
    assert not decision.get_legend().get_window_extent().overlaps(decision.get_window_extent())
