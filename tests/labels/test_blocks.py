"""Labelled data in users' own models. The expected values are closed forms."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.models.block_inputs import aligned_inputs
from tests.helpers import close, solved

SITES = ["north", "south", "west"]
DAYS = ["mon", "tue", "wed", "thu"]
PRICES = pd.DataFrame([[4.0, 6, 9], [5, 7, 8], [3, 9, 7], [2, 8, 12]], DAYS, SITES)
# A rotation, so that applying the inverse order by mistake shows.
ROTATED = PRICES[["south", "west", "north"]]
BOUGHT = np.array([1.0, 10, 100])
WEIGHTS = pd.Series([0.1, 0.2, 0.3, 0.4], DAYS)
UNITS = pd.Series([3.0, 2, 0.5], SITES)
STILL = dm.WassersteinBall(0)


def param(values, mutable=False):
    model = pyo.ConcreteModel()
    model.data = pyo.Param(list(values), initialize=values, mutable=mutable)
    # A component holds only a weak reference to its model.
    model.data.keeps_alive = model
    return model.data


def bill(samples, ambiguity=STILL, index=SITES, loss=None, **options):
    """The worst-case cost of buying fixed amounts."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param(index, initialize=0, mutable=True)
    loss = loss or sum(amount * m.price[site] for amount, site in zip(BOUGHT, index, strict=True))
    m.risk = dm.WorstCaseExpectation(
        loss=loss, uncertain_params=m.price, samples=samples, ambiguity=ambiguity, **options
    )
    m.cost = pyo.Objective(expr=m.risk.bound)
    return solved(m).value


TABLES = {
    "pandas": ROTATED,
    "polars": pl.DataFrame(ROTATED.to_dict("list")),
    "pyarrow": pa.table(ROTATED.to_dict("list")),
    "record batch": pa.record_batch(ROTATED.to_dict("list")),
    "structured array": ROTATED.to_records(),
    "dict of columns": ROTATED.to_dict("list"),
    "dict of series": ROTATED.to_dict("series"),
    "dict of dicts by column": ROTATED.to_dict(),
    "dict of dicts by row": ROTATED.to_dict("index"),
    "dict of lists by row": PRICES.T.to_dict("list"),
    "list of dicts": [PRICES.iloc[0].to_dict(), *ROTATED.iloc[1:].to_dict("records")],
    "keyed by day and site": ROTATED.stack().to_dict(),
    "keyed by site and day": ROTATED.unstack().to_dict(),
    "stacked series": ROTATED.stack(),
    "Param": param(ROTATED.stack().to_dict()),
    "mutable Param": param(ROTATED.stack().to_dict(), mutable=True),
    "full names": ROTATED.rename(columns="Price[{}]".format),
    "two header rows": pd.concat({"price": ROTATED}, axis=1),
    "extra columns": ROTATED.assign(note="fine", when=pd.Timestamp("2024-01-01"), east=np.nan),
    "unrelated names": PRICES.set_axis(["a", "b", "c"], axis=1),
    "default names": pd.DataFrame(PRICES.to_numpy()),
}


@pytest.mark.parametrize("samples", TABLES.values(), ids=TABLES)
def test_samples_in_any_container(samples):
    assert bill(samples, weights=WEIGHTS.to_numpy()) == close(WEIGHTS @ PRICES @ BOUGHT)


@pytest.mark.parametrize(
    "index", [[1, 2, 3], [2024, 2023, 2025], [("a", 1), ("b", 1), ("a", 2)]], ids=["count", "years", "pairs"]
)
@pytest.mark.parametrize("form", ["frame", "keyed", "by row"])
def test_params_with_other_indices(index, form):
    frame = PRICES.set_axis(index, axis=1).set_axis([1, 2, 3, 4]).iloc[:, [1, 2, 0]]
    rows = frame.to_dict("index")
    keyed = {(day, *np.atleast_1d(np.array(site, object))): rows[day][site] for day in rows for site in frame}
    assert bill({"frame": frame, "keyed": keyed, "by row": rows}[form], index=index) == close(PRICES.mean() @ BOUGHT)


def test_several_params_with_one_index_need_their_full_names():
    m = pyo.ConcreteModel()
    m.price = pyo.Param(["north"], mutable=True)
    m.toll = pyo.Param(["north"], mutable=True)
    m.rate = pyo.Param(mutable=True)
    params = [m.price["north"], m.toll["north"], m.rate]
    named = ROTATED.set_axis(["toll[north]", "Rate", "price[north]"], axis=1)
    assert aligned_inputs(0, params, named, STILL, None, None).samples == close(PRICES.to_numpy())
    with pytest.raises(dm.InputError, match="'north' could stand for several"):
        aligned_inputs(0, params, ROTATED.set_axis(["north", "rate", "other"], axis=1), STILL, None, None)


VECTORS = {
    "series": lambda series: series,
    "dict": pd.Series.to_dict,
    "Param": lambda series: param(series.to_dict()),
    "mutable Param": lambda series: param(series.to_dict(), mutable=True),
    "one column": pd.Series.to_frame,
    "one row of polars": lambda series: pl.DataFrame([series.to_dict()]),
}


@pytest.mark.parametrize("form", VECTORS.values(), ids=VECTORS)
def test_units_and_weights(form):
    ball = dm.WassersteinBall(0.5, 2, units=form(UNITS.iloc[[2, 0, 1]]))
    value = bill(ROTATED, ball, weights=form(WEIGHTS.iloc[[1, 2, 3, 0]]))
    assert value == close(WEIGHTS @ PRICES @ BOUGHT + 0.5 * np.linalg.norm(UNITS * BOUGHT))


@pytest.mark.parametrize("form", VECTORS.values(), ids=VECTORS)
def test_a_large_ball_reaches_the_corner_of_a_box(form):
    box = dm.Box(form(ROTATED.min()), form(pd.Series({"west": 20.0, "north": 6, "south": 10})))
    assert bill(PRICES.to_numpy(), dm.WassersteinBall(99, 1, 1), support=box) == close(BOUGHT @ [6, 10, 20])


FACETS = pd.DataFrame([[0.0, 0, 1], [1, 0, 0], [0, 2, 0]], ["n", "s", "w"], ROTATED.columns)
POLYHEDRA = {
    "frame": (FACETS, pd.Series({"w": 40, "n": 6, "s": 10})),
    "dict of rows": (FACETS.to_dict("index"), {"w": 40, "n": 6, "s": 10}),
    "dict of columns": (FACETS.to_dict("list"), [6, 10, 40]),
    "list of dicts": (FACETS.to_dict("records"), [6, 10, 40]),
    "keyed by pairs": (FACETS.stack().to_dict(), {"w": 40, "n": 6, "s": 10}),
    "polars": (pl.DataFrame(FACETS.to_dict("list")), [6, 10, 40]),
}


@pytest.mark.parametrize(("matrix", "bound"), POLYHEDRA.values(), ids=POLYHEDRA)
def test_a_large_ball_reaches_the_corner_of_a_polyhedron(matrix, bound):
    value = bill(PRICES, dm.WassersteinBall(99, 1, 1), support=dm.Polyhedron(matrix, bound))
    assert value == close(BOUGHT @ [6, 10, 20])


def test_arguments_may_use_the_samples_own_names():
    samples = PRICES.set_axis(["a", "b", "c"], axis=1)
    ball = dm.WassersteinBall(0.5, 2, units={"c": 0.5, "a": 3, "b": 2})
    assert bill(samples, ball) == close(PRICES.mean() @ BOUGHT + 0.5 * np.linalg.norm(UNITS * BOUGHT))


def test_columns_that_are_left_out_name_the_rows_and_may_have_units():
    samples = pl.DataFrame({"day": DAYS, "east": [1, 2, 3, 4], **ROTATED.to_dict("list")})
    ball = dm.WassersteinBall(0.5, 2, units={"east": 7, **UNITS})
    value = bill(samples, ball, weights=WEIGHTS.sort_index())
    assert value == close(WEIGHTS @ PRICES @ BOUGHT + 0.5 * np.linalg.norm(UNITS * BOUGHT))


@pytest.mark.parametrize("samples", [PRICES, ROTATED], ids=["in order", "rotated"])
def test_an_indexed_variable_as_slopes(samples):
    m = pyo.ConcreteModel()
    m.buy = pyo.Var(SITES, bounds=lambda m, site: (BOUGHT[SITES.index(site)], None))
    m.risk = dm.WorstCaseExpectation(loss=dm.MaxAffine([m.buy, [0, 0, 0]], [0, 0]), samples=samples, ambiguity=STILL)
    m.cost = pyo.Objective(expr=m.risk.bound)
    assert solved(m).value == close(PRICES.mean() @ BOUGHT)


def test_scenarios_of_an_indexed_expression_under_a_mutable_radius():
    m = pyo.ConcreteModel()
    m.radius = pyo.Param(initialize=0, mutable=True)
    m.spend = pyo.Var(DAYS, bounds=lambda m, day: (PRICES["west"][day], None))
    ball = dm.DivergenceBall(m.radius, dm.TotalVariation())
    m.risk = dm.WorstCaseExpectation(loss=dm.ScenarioLoss(m.spend), weights=WEIGHTS.sort_index(), ambiguity=ball)
    m.cost = pyo.Objective(expr=m.risk.bound)
    m.radius = 0.1
    assert solved(m.clone()).value == close(WEIGHTS @ PRICES["west"] + 0.1 * (12 - 7))


def test_a_block_learns_which_mutable_params_it_copied():
    samples = param(PRICES.stack().to_dict(), mutable=True)
    weights = param(WEIGHTS.to_dict(), mutable=True)
    units = param(UNITS.to_dict(), mutable=True)
    upper = param(PRICES.max().to_dict(), mutable=True)
    inputs = aligned_inputs(0, None, samples, dm.WassersteinBall(1, units=units), weights, dm.Box(0, upper))
    expected = {id(entry): entry.value for data in (samples, weights, units, upper) for entry in data.values()}
    assert {id(entry): value for entry, value in inputs.copied} == expected


def test_a_support_whose_param_has_changed_is_refused():
    upper = param(PRICES.max().to_dict(), mutable=True)
    box = dm.Box(0, upper)
    upper["west"] = 77
    with pytest.raises(dm.InputError, match=r"data\[west\] has changed"):
        bill(PRICES, support=box)


def test_labelled_balls_hash_compare_and_pickle():
    ball = dm.WassersteinBall(1, units=UNITS)
    again = pickle.loads(pickle.dumps(ball.with_radius(2))).with_radius(1)
    relabelled = dm.WassersteinBall(1, units=UNITS.set_axis(ROTATED.columns))
    assert len({ball, again, relabelled}) == 2
    assert again == ball


MISSING = {
    "masked": np.ma.masked_equal(PRICES.to_numpy(), 9),
    "list of masked rows": list(np.ma.masked_equal(PRICES.to_numpy(), 9)),
    "masked records": np.ma.array(PRICES.to_records(index=False), mask=[(0, 0, 1), *[(0, 0, 0)] * 3]),
    "pandas": PRICES.astype("Int64").replace(9, pd.NA),
    "polars": pl.DataFrame({**PRICES.to_dict("list"), "west": [None, True, False, True]}),
    "pyarrow": pa.table({**PRICES.to_dict("list"), "west": [None, 8, 7, 12]}),
    "absent key": {key: value for key, value in PRICES.stack().items() if key != ("mon", "west")},
}


@pytest.mark.parametrize("samples", MISSING.values(), ids=MISSING)
def test_missing_cells(samples):
    with pytest.raises(dm.InputError, match=r"row (0|'mon'), column (2|'west') is missing"):
        bill(samples)


REFUSED = {
    "a transposed square": ({"samples": PRICES[:3].T}, "Transpose it"),
    "a square dict of unknown keys": ({"samples": PRICES[:3].T.to_dict("list")}, "columns or samples"),
    "a column twice": ({"samples": PRICES[[*SITES, "west"]]}, "'west' is there twice"),
    "one default column too many": ({"samples": pd.DataFrame(np.eye(4)), "index": [0, 1, 2]}, "has 4 columns"),
    "dates for numbers": (
        {"samples": pl.DataFrame(PRICES.to_dict("list")).cast({"west": pl.Int32}).cast({"west": pl.Date})},
        "not a number",
    ),
    "a lazy frame": ({"samples": pl.LazyFrame(PRICES.to_dict("list"))}, "Collect it"),
    "a bound on one site only": ({"samples": PRICES, "support": dm.Box(0, {"west": 20})}, "'north' is missing"),
    "crossed bounds": ({"samples": PRICES, "support": dm.Box(UNITS, ROTATED.min() * 0 + 2.5)}, "The box is empty"),
    "a weight for no row": ({"samples": PRICES, "weights": {**WEIGHTS, "fri": 1}}, "'fri' is extra"),
    "keys for unlabelled rows": ({"samples": PRICES.to_numpy(), "weights": dict(WEIGHTS)}, "have no labels"),
    "a plain row among labelled ones": (
        {"samples": PRICES, "loss": dm.MaxAffine([ROTATED.iloc[0], [1, 2, 3]], [0, 0])},
        "may be meant by position",
    ),
}


@pytest.mark.parametrize(("arguments", "cause"), REFUSED.values(), ids=REFUSED)
def test_refusals(arguments, cause):
    with pytest.raises(dm.InputError, match=cause):
        bill(**arguments)
