"""Labelled data in ready problems and estimators, against closed forms and the same data as plain arrays."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyomo.environ as pyo
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score, train_test_split

import dromodels as dm
from tests.helpers import check_loss, close, solved

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(24, 4)) * [5, 1, 2, 3], columns=["sales", "price", "heat", "rain"])
TABLE.index = [f"day{number}" for number in RNG.permutation(24)]
X = TABLE[["price", "heat", "rain"]]
Y = TABLE["sales"]
ROTATED = X[["heat", "rain", "price"]]
WEIGHTS = pd.Series(RNG.random(24), TABLE.index)
STILL = dm.DivergenceBall(0, dm.KL())


def regression(x=X, y=Y, units=None, kind=dm.QuantileRegression, **options):
    return kind(x, y, quantile=0.7, ambiguity=dm.WassersteinBall(0.3, 2, units=units), **options)


def portfolio(returns=X, ambiguity=STILL, **options):
    return dm.Portfolio(returns, risk_aversion=0, cvar_level=0.5, ambiguity=ambiguity, **options)


PIECES = pd.DataFrame([[1.0, -2, 3], [0, 5, -1], [2, 2, 0]], ["low", "mid", "high"], X.columns)
INTERCEPTS = pd.Series([4.0, 0, -1], PIECES.index)
TURNED = PIECES[ROTATED.columns]
LOSSES = {
    "frame": (TURNED, INTERCEPTS.sort_index()),
    "dict of rows": (TURNED.to_dict("index"), INTERCEPTS.sort_index().to_dict()),
    "dict of columns": (TURNED.to_dict("list"), list(INTERCEPTS)),
    "dict of dicts by column": (TURNED.to_dict(), INTERCEPTS.sort_index()),
    "rows in different orders": ([TURNED.iloc[0], PIECES.iloc[1], dict(TURNED.iloc[2])], list(INTERCEPTS)),
    "keyed by pairs": (TURNED.stack().to_dict(), INTERCEPTS.sort_index()),
    "generators": ((iter(row) for row in PIECES.to_numpy()), iter(INTERCEPTS)),
}


@pytest.mark.parametrize(("slopes", "intercepts"), LOSSES.values(), ids=LOSSES)
def test_slopes_and_intercepts(slopes, intercepts):
    loss = dm.MaxAffine(slopes, intercepts)
    expected = (X @ PIECES.T + INTERCEPTS).max(axis=1)
    assert loss(X) == close(expected.to_numpy())
    assert dm.worst_case(loss, X, STILL).value == close(expected.mean())


def test_the_first_summand_names_unlabelled_columns():
    loss = dm.MaxAffine({"a": 1, "b": 10}, [0]) + dm.MaxAffine({"b": 100, "a": 1000}, [0])
    assert dm.worst_case(loss, [[1, 2]], STILL).value == close(1001 + 2 * 110)


def test_a_maximum_of_an_indexed_component_takes_its_entries():
    m = pyo.ConcreteModel()
    m.floor = pyo.Param([7, 8], initialize={7: 1, 8: 2})
    assert dm.worst_case(dm.MaxAffine([0], [0]) + dm.Maximum(m.floor), [0], STILL).value == close(2)


COSTS = pd.DataFrame([[0, 1, 50], [7, 0, 4], [9, 9, 0]], list("abc"), list("abc")).loc[list("bca"), list("cab")]
MATRICES = {
    "frame": COSTS,
    "dict of dicts": COSTS.to_dict("index"),
    "keyed by pairs": COSTS.stack().to_dict(),
    "polars": pl.DataFrame(COSTS.loc[COSTS.columns].to_dict("list")),
}


@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_a_cost_matrix_between_named_scenarios(matrix):
    # The budget moves half the mass from a to b, which gains 10 for each unit of cost.
    loss = dm.ScenarioLoss({"a": 0, "b": 10, "c": 12})
    ball = dm.TransportBall(0.5, dm.MatrixCost(matrix))
    assert dm.worst_case(loss, None, ball, {"c": 0, "b": 0.25, "a": 0.75}).value == close(2.5 + 5)


def test_named_candidates():
    cost = dm.CandidateCost({"far": 0, "other": 1, "own": 0}, {"own": 0, "far": 2, "other": 0})
    loss = dm.ScenarioLoss({"own": 1, "far": 9, "other": 3})
    assert dm.worst_case(loss, None, dm.TransportBall(0.5, cost), [3, 1]).value == close(1.5 + 0.25 * 8)


def test_the_cumulant_matches_weights_to_values():
    expected = np.log(WEIGHTS @ np.exp(Y) / WEIGHTS.sum())
    assert dm.KL().cumulant(Y, WEIGHTS.sort_index()) == close(expected)


def test_y_and_weights_follow_the_rows_of_x():
    problem = regression(y=Y.sort_index(), weights=WEIGHTS.sort_values().to_dict())
    assert problem.y == close(Y.to_numpy())
    assert problem.weights == close(WEIGHTS.to_numpy())
    classes = dm.Classification(X, (Y > 0).sort_index().to_dict(), loss_function="hinge", ambiguity=STILL)
    assert classes.y.tolist() == (Y > 0).tolist()


@pytest.mark.parametrize("reset", ["nothing", "x", "y"])
def test_a_training_split_with_a_reset_index(reset):
    x, _, y, _ = train_test_split(X.reset_index(drop=True), Y.reset_index(drop=True), random_state=0)
    x = x.reset_index(drop=True) if reset == "x" else x
    y = y.reset_index(drop=True) if reset == "y" else y
    assert regression(x, y).y == close(y.to_numpy())


DEVIATIONS = [*X.std(), Y.std()]
UNITS = {
    "y first": ({"units": TABLE.std()}, DEVIATIONS),
    "polars": ({"units": pl.DataFrame(TABLE.to_dict("list")).std()}, DEVIATIONS),
    "y without a name": ({"units": TABLE.std(), "y": Y.to_numpy()}, DEVIATIONS),
    "x without names": ({"units": TABLE.std(), "x": X.to_numpy()}, DEVIATIONS),
    "called y": ({"units": {"y": Y.std(), **ROTATED.std()}}, DEVIATIONS),
    "default labels": ({"units": pd.Series(DEVIATIONS)}, DEVIATIONS),
    "unrelated labels": ({"units": pd.Series(DEVIATIONS, list("uvwz"))}, DEVIATIONS),
    "y does not move": ({"units": ROTATED.std(), "perturb": "features"}, [*X.std(), 0]),
    "only y moves": ({"units": {"sales": 3}, "kind": dm.FixedDesign}, [1, 1, 1, 3]),
}


@pytest.mark.parametrize(("arguments", "expected"), UNITS.values(), ids=UNITS)
def test_a_regressions_units(arguments, expected):
    assert list(regression(**arguments).ambiguity.units) == close(expected)


def test_labels_survive_changing_pickling_and_saving(tmp_path):
    def parts(form):
        cost = dm.SoftBallCost(0.1, dm.PowerPenalty(), units=form(X.std()))
        return {"ambiguity": dm.TransportBall(0.1, cost), "weights": form(WEIGHTS), "support": dm.Box(form(X.min()))}

    expected = solved(portfolio(X.to_numpy(), **parts(pd.Series.to_numpy))).value
    problem = pickle.loads(pickle.dumps(portfolio())).changed(**parts(pd.Series.sort_index))
    dm.save(problem, tmp_path / "p.dat")
    assert solved(problem).value == close(expected)
    assert solved(dm.load(tmp_path / "p.dat")).value == close(expected)


def test_choosing_a_radius_keeps_labelled_units():
    curves = [
        dm.choose_radius(regression(units=units), [0.01, 1], cv=2).curve["score"] for units in (TABLE.std(), DEVIATIONS)
    ]
    assert list(curves[0]) == close(list(curves[1]))


HELD_OUT = {
    "pandas with more columns": TABLE.rename(columns=str.upper).iloc[:, ::-1],
    "pyarrow": pa.table(ROTATED.to_dict("list")),
    "dict of rows": ROTATED.to_dict("index"),
}


@pytest.mark.parametrize("table", HELD_OUT.values(), ids=HELD_OUT)
def test_held_out_tables_under_a_labelled_ball(table):
    allocation = pd.Series({"Rain": 0.5, "Price": 0.3, "Heat": 0.2})
    shares = np.array([0.3, 0.2, 0.5])
    ball = dm.WassersteinBall(0.1, 2, units=ROTATED.std())
    value = dm.evaluate(portfolio(X[:5]), allocation.to_dict(), held_out=table, ambiguity=ball).value
    assert value == close(-X.mean() @ shares + 0.1 * np.linalg.norm(X.std() * shares))


def test_held_out_rows_and_a_decision_from_another_order():
    decision = solved(regression(ROTATED)).decision
    residuals = Y - ROTATED @ np.asarray(decision["coef"]) - decision["intercept"]
    value = dm.evaluate(regression(X[:9], Y[:9]), decision, held_out=(ROTATED, Y.sort_index())).value
    assert value == close(check_loss(residuals, 0.7).mean())


@pytest.mark.parametrize("orient", ["dict", "index"])
def test_costs_show_which_way_round_a_dict_is(orient):
    problem = dm.Newsvendor(X.to_dict(orient), holding=1, shortage=dict(ROTATED.std()), ambiguity=STILL)
    assert problem.demand == close(X.to_numpy())
    assert problem.shortage == close(X.std().to_numpy())


SHUFFLED = Y.reset_index(drop=True).sample(frac=1, random_state=0)
REFUSED = {
    "no unit for y": (lambda: regression(units=X.std()), "none for y"),
    "a bound on y": (lambda: regression(support=dm.Box(TABLE.min())), "'sales' is extra"),
    "rows in part": (lambda: regression(X[1:], Y[:-1]), "only in part"),
    "a shuffled y for a renumbered x": (lambda: regression(X.reset_index(drop=True), SHUFFLED), "meant by position"),
    "a null class": (
        lambda: dm.Classification(
            [1, 2, 3], pa.array(["a", None, "b"]).dictionary_encode(), loss_function="hinge", ambiguity=STILL
        ),
        "y at row 1 is missing",
    ),
    "a null target": (lambda: dm.RobustClassifier().fit(X[:3], pl.Series([True, None, False])), "row 1 is missing"),
    "masked weights": (lambda: portfolio(weights=np.ma.masked_less(WEIGHTS, 0.5)), "weights at row .* is missing"),
    "a dict either way round": (lambda: portfolio(X.to_dict()), "columns or samples"),
    "two orders for unlabelled columns": (
        lambda: portfolio(X.to_numpy(), dm.WassersteinBall(1, units=X.std()), support=dm.Box(ROTATED.min())),
        "in different orders",
    ),
    "a misspelt change": (lambda: portfolio().changed(weight=WEIGHTS), "Did you mean 'weights'"),
    "changed returns": (lambda: portfolio().changed(returns=X), "not 'returns'.*build a new Portfolio"),
    "changed x": (lambda: regression().changed(x=X), "not 'x'"),
    "changed samples": (lambda: regression().changed(samples=TABLE), "build a new QuantileRegression"),
    "a support where none applies": (lambda: regression(kind=dm.FixedDesign).changed(support=dm.Box()), "'support'"),
    "a changed quantile": (lambda: regression().changed(quantile=95), "strictly between 0 and 1"),
}


@pytest.mark.parametrize(("call", "cause"), REFUSED.values(), ids=REFUSED)
def test_refusals(call, cause):
    with pytest.raises(dm.InputError, match=cause):
        call()


SPARSE_CALLS = {
    "fixed loss": lambda x: dm.worst_case(dm.MaxAffine(np.ones((1, 1000)), [0]), x, STILL),
    "portfolio": portfolio,
    "held out": lambda x: dm.evaluate(portfolio(), [1, 0, 0], held_out=x),
    "estimator": lambda x: dm.RobustClassifier().fit(x, np.arange(x.shape[0]) % 2),
}


@pytest.mark.parametrize("call", SPARSE_CALLS.values(), ids=SPARSE_CALLS)
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.dok_matrix])
def test_a_sparse_matrix_too_large_to_be_made_dense(call, kind):
    with pytest.raises(dm.InputError, match="with 1,000 columns the limit is 61,881"):
        call(kind((61_882, 1000)))


def test_a_newsvendor_takes_fewer_sparse_rows():
    with pytest.raises(dm.InputError, match="the limit is 20,764"):
        dm.Newsvendor(sparse.csr_array((30_000, 1000)), holding=1, shortage=1, ambiguity=STILL)


def test_a_regressor_matches_rows_columns_and_units():
    plain = dm.RobustQuantileRegressor(0.7, 0.3, units=DEVIATIONS)
    plain.fit(X.to_numpy(), Y.to_numpy(), WEIGHTS.to_numpy())
    model = dm.RobustQuantileRegressor(0.7, 0.3, units=TABLE.std()).fit(ROTATED, Y.sort_index(), WEIGHTS.sort_values())
    assert model.feature_names_in_.tolist() == list(ROTATED)
    for table in HELD_OUT.values():
        assert model.predict(table) == close(plain.predict(X.to_numpy()))
    assert model.score(X, Y.sort_index()) == close(plain.score(X.to_numpy(), Y.to_numpy()))
    drawn = dm.plots.quantile_bands(model, TABLE, Y.sort_index(), dm.plots.blank()).collections[0].get_offsets()
    assert list(drawn[:, 1]) == close(list(Y.iloc[np.argsort(model.predict(X))]))
    with pytest.raises(dm.InputError, match="are not the features"):
        model.predict(X.set_axis(["u", "v", "w"], axis=1))


def test_a_classifier_matches_rows_columns_and_units():
    labels = X["price"] + X["rain"] / 3 > Y / 9
    plain = dm.RobustClassifier("logistic", dm.WassersteinBall(0.05, units=[1, 0, 4]))
    plain.fit(X.to_numpy(), labels.to_numpy())
    ball = dm.WassersteinBall(0.05, units={"rain": 4, "price": 1, "heat": 0})
    model = dm.RobustClassifier("logistic", ball).fit(X, labels.sort_index())
    assert model.coef_ == close(plain.coef_)
    assert model.score(ROTATED, labels.sort_index()) == close(plain.score(X.to_numpy(), labels.to_numpy()))
    attacked = model.attacked_accuracy(ROTATED, labels.sort_index(), 0.3, sample_weight=WEIGHTS.sort_values())
    assert attacked == close(plain.attacked_accuracy(X.to_numpy(), labels.to_numpy(), 0.3, None, None, list(WEIGHTS)))


def test_cross_validation_of_a_renumbered_split_goes_by_position():
    x, _, y, _ = train_test_split(X.reset_index(drop=True), Y.reset_index(drop=True), random_state=0)
    model = dm.RobustQuantileRegressor(radius=0.1)
    scores = cross_val_score(model, x.reset_index(drop=True), y, cv=3, error_score="raise")
    assert scores == close(cross_val_score(model, x.to_numpy(), y.to_numpy(), cv=3))
