"""Penalised margin problems, whole and reduced, against `linprog` and their optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dromodels.convex.norms import Norm
from dromodels.deadline import NEVER
from dromodels.solvers.structured import sample_reduction
from dromodels.solvers.structured.estimate import Fit, estimate_fit
from dromodels.solvers.structured.margins import TwoPieceLink
from dromodels.solvers.structured.penalised import solve_cold
from dromodels.solvers.structured.sample_reduction import solve_penalised
from tests.helpers import check_loss, quantile_regression_by_lp
from tests.solvers.structured.oracles import SIMPLEX, regression_margins

QUANTILE = 0.8
SLOPES = TwoPieceLink(QUANTILE - 1, QUANTILE)
PENALTY = 0.05
# Features move in the ∞-norm and the target stays, so the penalty is the lasso's.
LASSO = Norm(np.inf, np.array([1.0, 1.0, 1.0, 0.0]))


def assert_solves_lasso(margins, theta):
    found = margins.weights @ check_loss(margins.at(theta), QUANTILE) + PENALTY * np.abs(theta[:3]).sum()
    expected = quantile_regression_by_lp(margins.features, margins.targets, QUANTILE, margins.weights, PENALTY)
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("n_samples", "start"),
    [(40, None), (1500, None), (1500, np.array([0.9, -0.4, 0.0, 7.0]))],
    ids=["whole", "reduced", "reduced from a start"],
)
def test_lasso_matches_linprog(n_samples, start):
    margins = regression_margins(n_samples, SLOPES, LASSO)
    assert_solves_lasso(margins, solve_penalised(margins, PENALTY, NEVER, start).theta)


@pytest.mark.parametrize("error", [0.05, 0.3, 5.0])
def test_a_poor_estimate_does_not_change_the_solution(monkeypatch, error):
    margins = regression_margins(1500, SLOPES, LASSO)
    theta = solve_cold(margins, PENALTY, NEVER).theta + error
    values = margins.at(theta)
    monkeypatch.setattr(sample_reduction, "estimate_fit", lambda *_: Fit(theta, values, np.abs(values)))
    assert_solves_lasso(margins, solve_penalised(margins, PENALTY, NEVER).theta)


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_shares_and_direction_prove_optimality(order):
    units = np.array([1.0, 2.0, 0.5, 0.7])
    margins = regression_margins(1500, SLOPES, Norm(order, units))
    saddle = solve_penalised(margins, PENALTY, NEVER)
    # The duals are feasible and stationary, and their objective meets the primal one.
    slopes = margins.weights * (SLOPES[0] + saddle.shares)
    assert np.linalg.norm(saddle.direction / units, order) <= 1 + 1e-12
    assert_allclose(np.append(slopes @ margins.features + PENALTY * saddle.direction[:3], slopes.sum()), 0, atol=1e-9)
    primal = margins.weights @ check_loss(margins.at(saddle.theta), QUANTILE) + PENALTY * margins.gain(saddle.theta)
    assert slopes @ margins.targets + PENALTY * saddle.direction[3] == pytest.approx(primal, rel=1e-9)


@pytest.mark.parametrize(
    ("order", "options"),
    [(2, {}), (np.inf, {}), (2, {"coef_bound": 0.5}), (1, {"allocations": SIMPLEX})],
    ids=["ridge", "lasso", "bounded", "simplex"],
)
def test_huber_estimate_puts_few_samples_on_the_wrong_side(order, options):
    margins = regression_margins(5000, SLOPES, Norm(order, np.ones(4)), **options)
    exact = margins.at(solve_cold(margins, PENALTY, NEVER).theta)
    estimated = estimate_fit(margins, PENALTY, NEVER, None, n_kept=60).values
    assert np.count_nonzero(np.sign(estimated) != np.sign(exact)) <= 60
