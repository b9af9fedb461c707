"""The forms in which limits are given, in Python and in files, and those that are refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import dromodels as dm
from tests.helpers import INSTANCES, solved
from tests.problems.portfolio.cases import RETURNS, RISKS, limits_at

LOWER = [0, -0.1, 0.2]
UPPER = [0.5, np.inf, 0.6]
BACKWARDS = {"c": 0.6, "b": np.inf, "a": 0.5}


def portfolio(assets="abc", **limits):
    return dm.Portfolio(RETURNS[list(assets)], ambiguity=dm.WassersteinBall(0.0002), **RISKS["cvar"], **limits)


@pytest.mark.parametrize(
    "bounds",
    [
        (LOWER, UPPER),
        (LOWER, BACKWARDS),
        (np.array(LOWER), pd.Series(BACKWARDS)),
        [(0, 0.5), (-0.1, None), (0.2, 0.6)],
        np.array([LOWER, UPPER]).T,
        {"c": (0.2, 0.6), "a": (0, 0.5), "b": (-0.1, None)},
        pd.DataFrame({"least": LOWER, "most": UPPER}, index=list("abc"))[::-1],
        dm.Box(LOWER, pd.Series(BACKWARDS)),
    ],
    ids=["lists", "a dict", "a series", "pairs", "rows of pairs", "a dict of pairs", "a frame", "a box"],
)
def test_forms_of_bounds(bounds):
    assert_array_equal(portfolio(bounds=bounds).bounds, [LOWER, UPPER])


def test_two_assets_tell_sides_from_pairs_by_their_brackets():
    assert_array_equal(portfolio("ab", bounds=([0, 0.1], [0.6, 0.9])).bounds, [[0, 0.1], [0.6, 0.9]])
    assert_array_equal(portfolio("ab", bounds=[(0, 0.6), (0.1, 0.9)]).bounds, [[0, 0.1], [0.6, 0.9]])
    with pytest.raises(dm.InputError, match="could be the two sides"):
        portfolio("ab", bounds=((0, 0.6), (0.1, 0.9)))


def test_labelled_limits_go_by_label():
    sectors = pd.get_dummies(pd.Series({"c": "oil", "a": "banks", "b": "oil"})).T
    problem = portfolio(
        limits=dm.Polyhedron(sectors, {"oil": 0.7, "banks": 0.4}),
        previous=pd.Series({"b": 0.2, "c": 0.3, "a": 0.5}),
        transaction_costs={"c": 0.003, "a": 0.001, "b": 0.002},
    )
    assert_array_equal(problem.limits.matrix, [[1, 0, 0], [0, 1, 1]])
    assert_array_equal(problem.limits.bound, [0.4, 0.7])
    assert_array_equal([problem.previous, problem.transaction_costs], [[0.5, 0.2, 0.3], [0.001, 0.002, 0.003]])
    assert list(problem.dual_model().limits) == ["banks", "oil"]


def test_an_earlier_solution_is_a_previous_allocation():
    allocation = solved(portfolio("cab")).decision["allocation"]
    assert_array_equal(portfolio(previous=allocation).previous, [allocation[asset] for asset in "abc"])


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"bounds": 0.2}, "must be a pair"),
        ({"bounds": (0, 0.1, 0.2)}, "3 entries for 3 assets"),
        ({"bounds": (0.3, 0.2)}, "leave 'a' no share"),
        ({"bounds": (0, [1, 1])}, "needs one for each of the 3 assets"),
        ({"bounds": (0, {"a": 1, "b": 1, "z": 1})}, "'c' is missing"),
        ({"bounds": (0, np.nan)}, "upper side of bounds"),
        ({"bounds": (None, None), "max_assets": 2}, "needs bounded positions"),
        ({"limits": [[1, 1, 0]]}, "dm.Polyhedron"),
        ({"limits": dm.Polyhedron([[1, 1]], [1])}, "limits has 2 columns"),
        ({"max_turnover": 0.2}, "max_turnover needs previous"),
        ({"transaction_costs": 0.001}, "transaction_costs needs previous"),
        ({"previous": 0, "transaction_costs": -1}, "transaction_costs"),
        ({"previous": [np.inf, 0, 0]}, "previous"),
        ({"previous": 0, "max_turnover": -1}, "max_turnover must be"),
        ({"min_return": "5%"}, "min_return must be"),
        ({"max_assets": 1.5}, "max_assets must be a whole number"),
    ],
)
def test_bad_limits_are_refused(limits, message):
    with pytest.raises(dm.InputError, match=message):
        portfolio(**limits)


@pytest.mark.parametrize("name", limits_at(0.0))
def test_limits_are_saved_whole(name, tmp_path):
    problem = portfolio("abcdef", **limits_at(0.0)[name])
    path = tmp_path / "saved.dat"
    dm.save(problem, path)
    for source in (path, dm.data_model().create_instance(str(path))):
        loaded = dm.load(source)
        for argument in ("bounds", "previous", "transaction_costs", "max_turnover", "min_return", "max_assets"):
            assert_array_equal(getattr(loaded, argument), getattr(problem, argument))
        assert_array_equal(np.column_stack(loaded.mandate.rows), np.column_stack(problem.mandate.rows))


def test_a_file_keeps_the_names_of_its_limits(tmp_path):
    dm.save(dm.load(INSTANCES / "portfolio_limits.dat"), tmp_path / "saved.dat")
    assert "set LIMITS := defensive growth;" in (tmp_path / "saved.dat").read_text()


def test_half_a_limit_in_a_file_is_refused(tmp_path):
    text = (INSTANCES / "portfolio_limits.dat").read_text()
    (tmp_path / "half.dat").write_text(text.replace("param limit_bound", "# "))
    with pytest.raises(dm.InputError, match="param limit_bound is missing"):
        dm.load(tmp_path / "half.dat")
