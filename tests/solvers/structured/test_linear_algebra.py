"""The factorings and the cone algebra, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from dromodels.solvers.structured import second_order_cone as soc
from dromodels.solvers.structured.linear_algebra import Cholesky, weighted_gram, whitening
from dromodels.solvers.structured.newton import step_to_boundary

ROWS = np.random.default_rng(0).normal(size=(3, 20))
DESIGNS = {
    "full rank": ROWS,
    "units far apart": ROWS * [[1e-9], [1.0], [1e9]],
    "a row of zeros": np.vstack([ROWS, np.zeros(20)]),
    "a dependent row": np.vstack([ROWS, ROWS[0] - 2 * ROWS[1]]),
}


def inside_cone(rng):
    tail = rng.normal(size=3)
    return np.append(np.linalg.norm(tail) + rng.uniform(0.01, 1), tail)


def arrow(x):
    """The matrix of y ↦ x ∘ y."""
    matrix = x[0] * np.eye(len(x))
    matrix[0] = x
    matrix[:, 0] = x
    return matrix


@pytest.mark.parametrize("name", DESIGNS)
def test_whitening_gives_one_orthonormal_row_for_each_dimension(name):
    whitened = whitening(DESIGNS[name]).T @ DESIGNS[name]
    assert_allclose(whitened @ whitened.T, np.eye(3), atol=1e-12)


def test_weighted_gram_sums_over_several_blocks():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(3, 5000))
    weights = rng.random(5000)
    assert_allclose(weighted_gram(design, weights), np.einsum("in,n,jn->ij", design, weights, design))


def test_cholesky_solves_a_singular_but_consistent_system():
    matrix = np.ones((2, 2))
    assert_allclose(matrix @ Cholesky(matrix).solve(np.array([3.0, 3.0])), [3, 3])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [([-4, -1], 0.9 / 4), ([1, -40], 0.9 / 20), ([-0.5, 0], 1), ([1, 1], 1)],
    ids=["first blocks", "second blocks", "boundary beyond a full step", "no boundary"],
)
def test_step_to_the_boundary_of_the_orthant(changes, expected):
    assert step_to_boundary(np.array([1.0, 2.0]), np.array(changes), 0.9) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_step_to_the_boundary_of_the_cone_matches_root_finding(seed):
    rng = np.random.default_rng(seed)
    x = inside_cone(rng)
    change = np.append(0, 100 * rng.normal(size=3))
    longest = brentq(lambda step: x[0] - np.linalg.norm((x + step * change)[1:]), 0, 1, xtol=1e-15)
    assert soc.step_to_boundary(x, change, 0.9) == pytest.approx(0.9 * longest)
    assert soc.step_to_boundary(x, inside_cone(rng), 0.9) == 1


@pytest.mark.parametrize("seed", range(5))
def test_nesterov_todd_scaling_takes_slack_and_dual_to_one_point(seed):
    rng = np.random.default_rng(seed)
    dual = inside_cone(rng)
    scaling = soc.NesterovToddScaling(inside_cone(rng), dual)
    assert_allclose(np.linalg.solve(scaling.inverse_matrix, dual), scaling.scaled_point)
    y = rng.normal(size=4)
    assert_allclose(scaling.divide(y), np.linalg.solve(arrow(scaling.scaled_point), y))


def test_product_and_inverse_match_the_arrow_matrix():
    rng = np.random.default_rng(0)
    x = inside_cone(rng)
    y = rng.normal(size=4)
    assert_allclose(soc.product(x, y), arrow(x) @ y)
    assert_allclose(arrow(x) @ soc.inverse(x), [1, 0, 0, 0], atol=1e-14)
