"""Sparse and wide tables, against the same tables in dense form and against `linprog`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import dromodels as dm
from dromodels import sparsity
from dromodels.problems import scales
from tests.helpers import quantile_regression_by_lp


@pytest.fixture
def always_sparse(monkeypatch):
    monkeypatch.setattr(sparsity, "_LEAST_CELLS", 0)
    monkeypatch.setattr(sparsity, "_MOST_DENSITY", 1.0)


def factors(n_rows, levels, n_numeric=2, seed=0):
    """All levels of each factor, a column of zeros, and some numbers."""
    rng = np.random.default_rng(seed)
    dummies = [sparse.eye_array(count, format="csr")[rng.integers(count, size=n_rows)] for count in levels]
    numbers = sparse.csr_array(np.c_[np.zeros(n_rows), rng.normal(size=(n_rows, n_numeric))])
    x = sparse.hstack([*dummies, numbers], format="csr")
    return x, x @ rng.normal(size=x.shape[1]) + rng.standard_t(3, n_rows)


def scattered(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    x = sparse.random_array((n_rows, n_columns), density=0.09, format="csr", rng=rng)
    return x, x[:, :5].sum(axis=1) + 0.1 * rng.normal(size=n_rows)


TABLES = {"two factors": factors(150, [30, 15]), "wide": scattered(40, 120)}
PROBLEMS = {
    "quantile": lambda x, y, **options: dm.QuantileRegression(x, y, quantile=0.7, **options),
    "squares": dm.LeastSquares,
    "hinge": lambda x, y, **options: dm.Classification(x, y > np.median(y), loss_function="hinge", **options),
}


def certified(problem):
    solution = dm.solve(problem, "structured")
    assert solution.status == "optimal", solution
    return solution


@pytest.mark.usefixtures("always_sparse")
@pytest.mark.parametrize(("radius", "norm"), [(0, 2), (0.05, 1), (0.05, 2), (0.05, 3), (0.02, np.inf)])
@pytest.mark.parametrize("kind", PROBLEMS)
@pytest.mark.parametrize("table", TABLES)
def test_the_sparse_form_has_the_value_of_the_dense_one(table, kind, radius, norm):
    x, y = TABLES[table]
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    options = {"ambiguity": dm.WassersteinBall(radius, 1 if kind == "hinge" else 2, norm), "weights": weights}
    problem = PROBLEMS[kind](x, y, **options)
    assert sparse.issparse(problem.x)
    expected = certified(PROBLEMS[kind](x.toarray(), y, **options)).value
    assert certified(problem).value == pytest.approx(expected, rel=1e-6, abs=1e-9)


@pytest.mark.usefixtures("always_sparse")
@pytest.mark.parametrize("form", [sparse.coo_matrix, sparse.csr_array.toarray], ids=["sparse", "dense"])
@pytest.mark.parametrize("table", TABLES)
def test_the_lasso_matches_linprog(table, form):
    x, y = TABLES[table]
    ball = dm.WassersteinBall(0.02, 1, np.inf)
    found = certified(dm.QuantileRegression(form(x), y, quantile=0.7, ambiguity=ball, perturb="features")).value
    expected = quantile_regression_by_lp(x.toarray(), y, 0.7, np.full(len(y), 1 / len(y)), 0.7 * 0.02)
    assert found == pytest.approx(expected, rel=1e-7)


@pytest.mark.usefixtures("always_sparse")
@pytest.mark.parametrize("table", TABLES)
def test_offsets_outliers_and_frozen_columns_leave_it_sparse(table):
    x, y = TABLES[table]
    x = sparse.hstack([x, sparse.csr_array(1.7e9 + np.arange(len(y))[:, None])])
    y = np.append(1e12, y[1:])
    units = np.arange(x.shape[1] + 1) % 7 / 3
    options = {"quantile": 0.5, "ambiguity": dm.WassersteinBall(0.05, 2, units=units)}
    found, expected = (certified(dm.QuantileRegression(each, y, **options)) for each in (x, x.toarray()))
    assert sparse.issparse(found.distribution.ambiguity_set.samples)
    assert_allclose(found.decision["coef"][units[:-1] > 0], expected.decision["coef"][units[:-1] > 0], atol=1e-4)


@pytest.mark.usefixtures("always_sparse")
def test_the_note_names_the_same_collinear_columns():
    x, y = factors(120, [11], seed=2)
    options = {"ambiguity": dm.WassersteinBall(0)}
    notes = [certified(dm.LeastSquares(each, y, **options)).notes for each in (x, x.toarray())]
    assert notes[0] == notes[1]
    assert "x11 and 1 more" in notes[0][0]


@pytest.mark.usefixtures("always_sparse")
def test_what_needs_a_dense_table_makes_one(tmp_path):
    x, y = factors(30, [12])
    problem = dm.QuantileRegression(x, y, quantile=0.7, ambiguity=dm.WassersteinBall(0.05, 2))
    solution = certified(problem)
    assert dm.verify(problem).verified
    assert dm.solve(problem, "clarabel").value == pytest.approx(solution.value, rel=1e-6)
    assert solution.distribution.to_frame().shape[1] == 5 + x.shape[1] + 1
    assert isinstance(problem.changed(ambiguity=dm.DivergenceBall(0.1, dm.KL())).x, np.ndarray)
    dm.save(problem, tmp_path / "sparse.dat")
    assert_allclose(dm.load(tmp_path / "sparse.dat").x, x.toarray())
    dm.report(problem, tmp_path / "sparse.html")
    assert dm.choose_radius(problem, [0, 0.05, 0.5], cv=2).solution.status == "optimal"
    assert dm.evaluate(problem, solution, held_out=(x, y)).value == pytest.approx(problem.score(solution.decision))


@pytest.mark.usefixtures("always_sparse")
def test_the_scales_of_columns_are_those_of_the_dense_form():
    rng = np.random.default_rng(0)
    table = rng.standard_cauchy((200, 12)) * (rng.random((200, 12)) < np.linspace(0, 1.1, 12))
    table[:, -3:] += 500 * (table[:, -3:] != 0)
    weights = rng.integers(0, 3, 200) / 1.0
    weights /= weights.sum()
    for function in (scales.clipped, scales.standard_deviations, scales.wild_rows):
        found = sparsity.dense(function(sparse.csr_array(table), weights))
        assert_allclose(found, function(table, weights), rtol=1e-9, atol=1e-12)


@pytest.mark.usefixtures("always_sparse")
@pytest.mark.parametrize(
    "estimator",
    [dm.RobustQuantileRegressor(0.7), dm.RobustLinearRegressor(0.1), dm.RobustClassifier("hinge", radius=0.02)],
)
def test_estimators_take_sparse_arrays_and_frames(estimator):
    x, y = factors(200, [25])
    y = y > 0 if isinstance(estimator, dm.RobustClassifier) else y
    frame = pd.DataFrame(x.toarray()).astype(dict.fromkeys(range(25), pd.SparseDtype(float, 0)))
    expected = estimator.fit(x.toarray(), y).coef_
    for table in (x, frame):
        estimator.fit(table, y)
        assert sparse.issparse(estimator.solution_.distribution.ambiguity_set.samples)
        # The pilot of the automatic units is only solved roughly on a sparse table.
        assert_allclose(estimator.coef_, expected, atol=0.03)
        assert estimator.score(table, y) == pytest.approx(estimator.score(x.toarray(), y))


def test_a_factor_with_more_levels_than_a_dense_model_may_have_takes_little_memory():
    x, y = factors(12_000, [6000])
    tracemalloc.start()
    certified(dm.QuantileRegression(x, y, quantile=0.7, ambiguity=dm.WassersteinBall(1e-3, 2)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * x.shape[0] * x.shape[1] / 10


def test_refusals_name_the_cell_or_the_limit():
    x, y = factors(20_000, [7000, 7000])
    with pytest.raises(dm.InputError, match="dense equations, and the limit is 5,000"):
        dm.LeastSquares(x, y, ambiguity=dm.WassersteinBall(0.1, 2))
    with pytest.raises(dm.InputError, match="Under this loss, ball and support, x is sparse, but is made dense"):
        dm.LeastSquares(x, y, ambiguity=dm.DivergenceBall(0.1, dm.KL()))
    x[7, -1] = np.nan
    with pytest.raises(dm.InputError, match="x at row 7, column 14002 is missing"):
        dm.LeastSquares(x, y, ambiguity=dm.WassersteinBall(0))
