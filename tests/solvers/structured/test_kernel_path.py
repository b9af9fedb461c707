"""The active-set method on wide tables, against weak duality."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from dromodels.convex.norms import Norm
from dromodels.deadline import NEVER
from dromodels.solvers.structured import kernel_path
from dromodels.solvers.structured.batches import solve_path
from dromodels.solvers.structured.kernel_path import solve_kernel_path
from dromodels.solvers.structured.margins import Margins, TwoPieceLink
from dromodels.solvers.structured.penalised import FULL_REDUCTION

SLOPES = TwoPieceLink(-0.3, 0.7)
PENALTIES = np.array([0.4, 1e-3, 0.1, 0.25])


def wide_margins(*, frozen=(), has_intercept=True, as_table=np.asarray, repeats_a_row=False):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, 70)) * (rng.random((30, 70)) < 0.5)
    if repeats_a_row:
        features[1] = features[0]
    targets = features[:, :3] @ [3.0, -2.0, 1.0] + rng.normal(size=30)
    weights = rng.dirichlet(np.full(30, 10))
    units = rng.uniform(0.5, 2, 71)
    units[list(frozen)] = 0
    intercept_column = np.ones(30) if has_intercept else None
    return Margins(as_table(features), targets, intercept_column, weights, SLOPES, Norm(2, units))


def assert_is_optimal(saddle, margins, penalty):
    """The duals are feasible and stationary, and their objective meets the primal one."""
    can_move = margins.units > 0
    assert 0 <= saddle.shares.min() <= saddle.shares.max() <= 1
    assert np.linalg.norm(saddle.direction[can_move] / margins.units[can_move]) <= 1 + 1e-9
    slopes = margins.weights * (SLOPES.low + saddle.shares)
    assert_allclose(slopes @ margins.features + penalty * saddle.direction[:-1], 0, atol=1e-8)
    assert not margins.has_intercept or abs(slopes.sum()) < 1e-9
    gain = np.linalg.norm(margins.units * np.append(saddle.theta[:70], 1))
    primal = margins.weights @ SLOPES.at(margins.at(saddle.theta)) + penalty * gain
    assert slopes @ margins.targets + penalty * saddle.direction[-1] == pytest.approx(primal, rel=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"frozen": [0, 5]},
        {"frozen": [70]},
        {"has_intercept": False},
        {"as_table": sparse.csr_array},
        {"repeats_a_row": True},
    ],
    ids=["plain", "free features", "a fixed target", "no intercept", "sparse", "a repeated row"],
)
def test_it_reaches_every_penalty(options):
    margins = wide_margins(**options)
    found = solve_kernel_path(margins, PENALTIES, NEVER)
    for penalty in PENALTIES:
        assert_is_optimal(found[penalty], margins, penalty)


def test_interior_points_solve_what_it_leaves(monkeypatch):
    monkeypatch.setattr(kernel_path, "_MOST_STEPS", 1)
    margins = wide_margins()
    assert 0 < len(solve_kernel_path(margins, PENALTIES, NEVER)) < len(PENALTIES)
    for penalty, saddle in zip(PENALTIES, solve_path(margins, PENALTIES, NEVER, FULL_REDUCTION), strict=True):
        assert_is_optimal(saddle, margins, penalty)
