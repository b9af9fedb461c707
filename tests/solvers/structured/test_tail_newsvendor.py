"""The linear program for a newsvendor under total variation, against its explicit dual."""

import numpy as np
import pytest

import dromodels as dm
from dromodels.routes import newsvendor
from tests.helpers import solved


@pytest.mark.parametrize("radius", [0.1, 0.9, 1, 3])
@pytest.mark.parametrize(("scale", "capacity"), [(1e-6, None), (1, 20), (1e6, 5e7)])
def test_it_agrees_with_the_explicit_dual(radius, scale, capacity, monkeypatch):
    rng = np.random.default_rng(2)
    # One item is mostly returned, and one has a certain demand. Whole demands give ties.
    demand = rng.gamma(4, 5, (40, 4)).round() * [1, 1, 0, 1] + [0, 0, 7, -45]
    problem = dm.Newsvendor(
        scale * demand,
        holding=[1, 4, 0.5, 2],
        shortage=[5, 2, 3, 0],
        capacity=capacity,
        weights=rng.uniform(size=40) * (rng.random(40) < 0.9),
        ambiguity=dm.DivergenceBall(radius, dm.TotalVariation()),
    )
    monkeypatch.setattr(newsvendor, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(newsvendor, "_by_descent", lambda *_: ())
    assert solved(problem, "structured").value == pytest.approx(solved(problem, "highs").value, rel=2e-6)
