"""The descent for a newsvendor under a divergence, against its explicit dual."""

import numpy as np
import pytest

import dromodels as dm
from dromodels.routes import newsvendor

DIVERGENCES = [dm.KL(), dm.ChiSquared(), dm.TotalVariation(), dm.Hellinger()]


@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_the_explicit_dual(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    scale = 10.0 ** rng.integers(-3, 6)
    # The last item is mostly returned, so its order is 0. Whole demands give ties.
    demand = scale * (rng.gamma(4, 5, (40, 4)).round() - [0, 0, 0, 45])
    problem = dm.Newsvendor(
        demand,
        holding=rng.uniform(0.2, 2, 4),
        shortage=rng.uniform(1, 6, 4),
        capacity=50 * scale if seed >= 4 else None,
        weights=rng.uniform(size=40) * (rng.random(40) < 0.9),
        ambiguity=dm.DivergenceBall(0.1, DIVERGENCES[seed % 4]),
    )
    monkeypatch.setattr(newsvendor, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(newsvendor, "_MOST_ITEMS_IN_TAIL", 0)
    found = dm.solve(problem, "structured")
    assert found.status == "optimal"
    assert found.value == pytest.approx(dm.solve(problem, "clarabel").value, rel=2e-6)
