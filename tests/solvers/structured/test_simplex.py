"""The simplex method for plain quantile regression, against `linprog` and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dromodels.deadline import NEVER
from dromodels.solvers.structured import simplex
from dromodels.solvers.structured.margins import Margins, TwoPieceLink
from dromodels.solvers.structured.penalised import solve_cold
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.simplex import solve_by_simplex
from tests.helpers import check_loss, quantile_regression_by_lp
from tests.solvers.structured.oracles import regression_margins

QUANTILE = 0.8
SLOPES = TwoPieceLink(QUANTILE - 1, QUANTILE)


def by_simplex(margins, *, must_be_unique=True):
    preconditioner = Preconditioner(margins, 0.0, 1.0)
    return solve_by_simplex(preconditioner, preconditioner.starting_point(), 0.5, NEVER, must_be_unique=must_be_unique)


def assert_is_optimal(saddle, margins):
    expected = quantile_regression_by_lp(margins.features, margins.targets, QUANTILE, margins.weights, 0.0)
    assert margins.weights @ check_loss(margins.at(saddle.theta), QUANTILE) == pytest.approx(expected, rel=1e-9)
    slopes = margins.weights * (SLOPES.low + saddle.shares)
    assert 0 <= saddle.shares.min() <= saddle.shares.max() <= 1
    assert_allclose(margins.weighted_sum(slopes), 0, atol=1e-10)
    assert slopes @ margins.targets == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("n_smoothings", [0, 20], ids=["by pivots alone", "smoothed"])
@pytest.mark.parametrize("seed", range(3))
def test_it_matches_linprog(monkeypatch, n_smoothings, seed):
    monkeypatch.setattr(simplex, "_MOST_SMOOTHINGS", n_smoothings)
    margins = regression_margins(80, SLOPES, seed=seed)
    assert_is_optimal(by_simplex(margins), margins)


def test_it_takes_collinear_columns():
    margins = regression_margins(80, SLOPES)
    margins = replace(margins, features=margins.features[:, [0, 1, 1]])
    assert_is_optimal(by_simplex(margins), margins)


def test_ties_are_left_to_the_interior_point_method():
    margins = regression_margins(80, SLOPES).take(np.tile(np.arange(80), 2))
    margins = replace(margins, weights=margins.weights / 2)
    assert by_simplex(margins) is None
    assert_is_optimal(solve_cold(margins, 0.0, NEVER), margins)


def test_the_median_of_an_even_number_is_amid_two_samples():
    targets = np.array([0.0, 1.0, 2.0, 5.0, 11.0, 30.0])
    margins = Margins(np.zeros((6, 0)), targets, np.ones(6), np.full(6, 1 / 6), TwoPieceLink(-0.5, 0.5))
    assert by_simplex(margins) is None
    assert by_simplex(margins, must_be_unique=False).theta == pytest.approx([3.5])
