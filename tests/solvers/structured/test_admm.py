"""The rough fits of tables with many columns, against CVXPY and against the radius that exact fits choose."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import dromodels as dm
from dromodels.convex.norms import Norm
from dromodels.deadline import NEVER, Deadline
from dromodels.solvers.structured import admm
from dromodels.solvers.structured.batches import solve_samplings
from dromodels.solvers.structured.margins import Margins, TwoPieceLink

PENALTIES = np.array([0.1, 0.01, 0.0])


def table(n_rows=300, n_columns=30):
    rng = np.random.default_rng(3)
    x = sparse.csr_array((rng.random((n_rows, n_columns)) < 3 / n_columns).astype(float))
    return x, x @ rng.normal(size=n_columns), rng.standard_t(3, n_rows)


def margins_of(x, y):
    n_rows, n_columns = x.shape
    weights = np.resize([1.0, 3.0], n_rows) / (2 * n_rows)
    units = np.linspace(0, 1, n_columns + 1)
    return Margins(x, y, np.ones(n_rows), weights, TwoPieceLink(-0.3, 0.7), Norm(2, units))


def objective(margins, penalty, theta):
    residuals = margins.targets - margins.features @ theta[:-1] - theta[-1]
    gain = cp.norm(cp.multiply(margins.units, cp.hstack([theta[:-1], [1.0]])))
    return margins.weights @ cp.maximum(0.7 * residuals, -0.3 * residuals) + penalty * gain


@pytest.mark.parametrize("is_sparse", [True, False])
def test_the_objective_ends_near_its_least_value(is_sparse):
    x, signal, noise = table()
    margins = margins_of(x if is_sparse else x.toarray(), 1e3 * (signal + noise) + 1e6)
    for penalty, theta in zip(PENALTIES, admm.solve_by_admm(margins, PENALTIES, NEVER), strict=True):
        least = cp.Problem(cp.Minimize(objective(margins, penalty, cp.Variable(len(theta))))).solve("CLARABEL")
        assert objective(margins, penalty, theta).value == pytest.approx(least, rel=2e-3)


def test_an_exact_fit_is_found_exactly(monkeypatch):
    monkeypatch.setattr(admm, "_LEAST_SYSTEM_SIZE", 0)
    x, signal, _ = table()
    margins = margins_of(x, signal)
    (thetas,) = solve_samplings(margins, margins.weights[None], margins.units[None], PENALTIES, NEVER, 1e-7)
    assert margins.at(thetas[-1]) == pytest.approx(0, abs=1e-6)


def test_no_fit_is_reported_after_the_deadline():
    x, signal, noise = table()
    assert np.isnan(admm.solve_by_admm(margins_of(x, signal + noise), PENALTIES, Deadline.after(0))).all()


def test_the_estimator_chooses_the_radius_that_exact_fits_choose(monkeypatch):
    x, signal, noise = table(n_rows=600, n_columns=60)
    exact = dm.RobustQuantileRegressor().fit(x, signal + noise)
    monkeypatch.setattr(admm, "_LEAST_SYSTEM_SIZE", 0)
    rough = dm.RobustQuantileRegressor().fit(x, signal + noise)
    assert rough.solution_.status == "optimal"
    assert rough.radius_ == pytest.approx(exact.radius_, rel=0.03)
    assert rough.cv_results_["score"][1] != exact.cv_results_["score"][1]
