"""Quadratics at any size and in any units. Their squares are evaluated directly, so no solver blurs the digits."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pyomo.environ as pyo
import pytest

from dromodels.models.convexity import NotProved, factoring, upper_estimate
from tests.models.conic_oracle import Restatement

UNIX_TIME = 1.7e9


def variables_at(values):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(values)), initialize=dict(enumerate(map(float, values))))
    return m, list(m.x.values())


def double_sum(matrix, x):
    return sum(x[i] * float(matrix[i, j]) * x[j] for i, j in zip(*np.nonzero(matrix), strict=True))


def restated(expression):
    """The value of the restatement of a quadratic or of a norm, and the number of coefficients in its cone."""
    form = Restatement()
    estimate = upper_estimate(expression, form)
    entries = form.cones[0].arguments[1:]
    norm = math.hypot(*map(form.at_values, entries))
    (weight,) = (weight for column, weight in estimate.coefficients.items() if column in form.auxiliary)
    value = form.at_values(estimate) + weight * (norm if len(form.cones) == 1 else norm**2)
    return value, sum(len(entry.coefficients) for entry in entries)


def is_proved(expression):
    try:
        upper_estimate(expression, Restatement())
    except NotProved:
        return False
    return True


def variance_from_moments(returns, x):
    gains = [sum(float(entry) * share for entry, share in zip(row, x, strict=True)) for row in returns]
    return sum(gain**2 for gain in gains) / len(gains) - (sum(gains) / len(gains)) ** 2


def row_by_row(returns, x):
    covariance = np.cov(returns.T, bias=True).tolist()
    return sum(x[i] * sum(entry * x[j] for j, entry in enumerate(row)) for i, row in enumerate(covariance))


VARIANCES = {
    "double sum": lambda returns, x: double_sum(np.cov(returns.T, bias=True), x),
    "row by row": row_by_row,
    "mean square less squared mean": variance_from_moments,
}


@pytest.mark.parametrize("writing", VARIANCES)
@pytest.mark.parametrize(("n_samples", "n_assets"), [(3, 3), (3, 12), (200, 5), (20, 60)])
@pytest.mark.parametrize("root", [False, True], ids=["variance", "volatility"])
def test_sample_covariances_in_mixed_units(writing, n_samples, n_assets, root):
    rng = np.random.default_rng(n_samples)
    units = 10 ** rng.uniform(-8, 8, n_assets)
    returns = rng.normal(0.01, 0.02, (n_samples, n_assets)) * units
    shares = rng.normal(size=n_assets) / units
    _, x = variables_at(shares)
    variance = VARIANCES[writing](returns, x)
    expected = np.std(returns @ shares) if root else np.var(returns @ shares)
    assert restated(pyo.sqrt(variance) if root else variance)[0] == pytest.approx(expected, rel=1e-10)


def test_a_riskless_asset_whose_variance_cancels():
    returns = np.c_[np.random.default_rng(0).normal(1.01, 0.02, (50, 2)), np.full(50, 1.003)]
    _, x = variables_at([0.2, 0.3, 0.5])
    assert restated(variance_from_moments(returns, x))[0] == pytest.approx(np.var(returns @ [0.2, 0.3, 0.5]), rel=1e-9)


@pytest.mark.parametrize("size", [2, 5, 60])
@pytest.mark.parametrize("spread", [0, 9], ids=["like units", "mixed units"])
@pytest.mark.parametrize("smallest", [1e-11, 0, -1e-11])
def test_the_sign_of_the_smallest_eigenvalue_decides(size, spread, smallest):
    rng = np.random.default_rng(size)
    vectors = np.linalg.qr(rng.normal(size=(size, size)))[0]
    units = 10 ** rng.uniform(-spread, spread, size)
    matrix = (vectors * np.r_[smallest, rng.uniform(0.5, 2, size - 1)]) @ vectors.T * np.outer(units, units)
    _, x = variables_at(np.ones(size))
    assert is_proved(double_sum(matrix, x)) == (smallest >= 0)


BARELY_NOT_CONVEX = {
    "a tiny negative square": lambda x, y, z: x**2 - 1e-30 * y**2,
    "a tiny product with no square": lambda x, y, z: x**2 + 1e-30 * x * y,
    "a correlation just above 1": lambda x, y, z: x**2 + (2 + 1e-13) * x * y + y**2,
    "a product of nearly parallel terms": lambda x, y, z: (x + y) * (x + (1 + 1e-10) * y),
    "a negative square behind a huge penalty": lambda x, y, z: 1e18 * (x + y) ** 2 - y**2,
    "a product behind a huge penalty": lambda x, y, z: 1e18 * (x - y) ** 2 + 1e18 * (x + z) ** 2 + y * z,
    "a root of a square less 1, far from 0": lambda x, y, z: pyo.sqrt((x + y - UNIX_TIME) ** 2 - 1),
    "a root of a square less a trifle": lambda x, y, z: pyo.sqrt(x**2 + y**2 - 1e-30),
}


@pytest.mark.parametrize("name", BARELY_NOT_CONVEX)
def test_a_small_concave_part_is_not_rounding(name):
    _, x = variables_at(np.ones(3))
    assert not is_proved(BARELY_NOT_CONVEX[name](*x))


T = int(UNIX_TIME)
FAR_FROM_ZERO = {
    "squares": lambda t, u, x: (t - T) ** 2 + 3 * (u - t - 60) ** 2,
    "cross term": lambda t, u, x: (t - T) ** 2 + (t - T) * (u - T) + (u - T) ** 2,
    "product of two delays": lambda t, u, x: (t - T) * (t - T - 60),
    "beside a part that is multiplied out": lambda t, u, x: (x + t - T) ** 2 + x * (x + u - t) + (u - t) * (u - t + x),
    "multiplied out itself": lambda t, u, x: 2 * (t - T) ** 2 + 2 * (u - T - 5) ** 2 - (t - u) ** 2 / 2,
}


@pytest.mark.parametrize("name", FAR_FROM_ZERO)
def test_unix_times_keep_their_digits(name):
    point = [T + Fraction(5, 2), T + Fraction(25, 4), Fraction(1, 2)]
    _, x = variables_at(point)
    assert restated(FAR_FROM_ZERO[name](*x))[0] == pytest.approx(float(FAR_FROM_ZERO[name](*point)), rel=1e-5)


SPARSE = {
    "diagonal": lambda x: sum((j + 1) * (v - 1) ** 2 for j, v in enumerate(x)),
    "diagonal of products": lambda x: sum(v * (v - 1) for v in x),
    "differences": lambda x: sum((a - b) ** 2 for a, b in pairwise(x)),
    "pairs": lambda x: sum(a**2 + 3 * a * b + 4 * b**2 for a, b in zip(x[::2], x[1::2], strict=True)),
    "differences multiplied out": lambda x: sum(a * a - 2 * a * b + b * b for a, b in pairwise(x)),
    "banded and not dominant": lambda x: (
        sum(3 * v**2 for v in x)
        + sum(3 * a * b for a, b in pairwise(x))
        + sum(2 * a * b for a, b in zip(x, x[2:], strict=False))
    ),
    "a square of a long sum": lambda x: (sum(x) - 1) ** 2 + sum(v**2 for v in x),
    "norm": lambda x: pyo.sqrt(sum((v - 1) ** 2 for v in x)),
}


@pytest.mark.parametrize("name", SPARSE)
def test_sparse_quadratics_stay_sparse(name):
    size = factoring.LARGEST_DENSE + 2
    _, x = variables_at(np.random.default_rng(0).normal(size=size))
    expression = SPARSE[name](x)
    value, n_coefficients = restated(expression)
    assert value == pytest.approx(pyo.value(expression), rel=1e-10)
    assert n_coefficients <= 4 * size


@pytest.mark.parametrize("shift", [1e-3, 1e-11, 0, -1e-11, -1e-3])
@pytest.mark.parametrize("seed", range(3))
def test_sparse_matrices_on_either_side_of_singular(seed, shift):
    rng = np.random.default_rng(seed)
    size = 120
    links = np.diag(rng.normal(size=size - 1), 1) + np.triu(
        rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.02)
    )
    matrix = links + links.T
    matrix += (shift - np.linalg.eigvalsh(matrix)[0]) * np.eye(size)
    point = rng.normal(size=size)
    _, x = variables_at(point)
    if shift < 0:
        assert not is_proved(double_sum(matrix, x))
    else:
        assert restated(double_sum(matrix, x))[0] == pytest.approx(point @ matrix @ point, rel=1e-10)


def test_a_dense_matrix_beyond_the_limit_is_refused_before_it_is_formed():
    _, x = variables_at(np.ones(3000))
    with pytest.raises(NotProved, match=r"links 3,000 variables.*limit is 2,000"):
        upper_estimate(sum(v**2 for v in x) - sum(x) ** 2 / len(x), Restatement())
