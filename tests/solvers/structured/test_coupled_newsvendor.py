"""The descent for a newsvendor whose items a move ties together, against its multiplied-out dual."""

import numpy as np
import pytest

import dromodels as dm
from dromodels.losses import max_affine
from dromodels.routes import newsvendor
from tests.helpers import solved

COSTS = [(1, 2), (2, 1), (np.inf, 1), (2, np.inf), (np.inf, 2)]


@pytest.mark.parametrize(("order", "norm"), COSTS)
@pytest.mark.parametrize("capacity", [None, 30])
def test_it_agrees_with_the_explicit_dual(order, norm, capacity, monkeypatch):
    rng = np.random.default_rng(5)
    # The last item is mostly returned, so its order is 0. Whole demands give ties.
    problem = dm.Newsvendor(
        rng.gamma(4, 5, (20, 3)).round() - [0, 0, 45],
        holding=[1, 4, 0.5],
        shortage=[5, 2, 3],
        capacity=capacity,
        weights=rng.uniform(size=20) * (rng.random(20) < 0.9),
        ambiguity=dm.WassersteinBall(3, order, norm),
    )
    expected = pytest.approx(solved(problem, "clarabel").value, rel=2e-6)
    monkeypatch.setattr(newsvendor, "_FEWEST_CELLS", 0)
    assert solved(problem, "structured").value == expected
    # The certificate then works on the sides too.
    monkeypatch.setattr(max_affine, "MOST_PIECES", 4)
    assert solved(problem, "structured").value == expected
