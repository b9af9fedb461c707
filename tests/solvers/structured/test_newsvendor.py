"""The orders at one price against `linprog`, whose duals are the shares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from dromodels.solvers.structured.newsvendor import best_orders

N_SAMPLES = 7
N_ITEMS = 3


@pytest.mark.parametrize("capacity", [1e3, 6.0, 0.5], ids=["ample", "binding", "enough for one item"])
@pytest.mark.parametrize("seed", range(3))
def test_orders_and_shares_match_linprog(seed, capacity):
    rng = np.random.default_rng(seed)
    slopes = np.array([-rng.uniform(1, 3, N_ITEMS), rng.uniform(2, 8, N_ITEMS)])
    intercepts = slopes[:, None] * rng.uniform(-3, 10, (N_SAMPLES, N_ITEMS))
    weights = rng.dirichlet(np.ones(N_SAMPLES))

    # The variables are the orders, and then each sample's cost for each item.
    n_costs = N_SAMPLES * N_ITEMS
    sides = [np.hstack([np.tile(np.diag(-side), (N_SAMPLES, 1)), -np.eye(n_costs)]) for side in slopes]
    expected = linprog(
        np.r_[np.zeros(N_ITEMS), np.repeat(weights, N_ITEMS)],
        A_ub=np.vstack([*sides, np.r_[np.ones(N_ITEMS), np.zeros(n_costs)]]),
        b_ub=np.r_[-intercepts.ravel(), capacity],
        bounds=[(0, None)] * N_ITEMS + [(None, None)] * n_costs,
    )
    quantities, shares = best_orders(intercepts, slopes, weights, capacity)
    assert_allclose(quantities, expected.x[:N_ITEMS], atol=1e-9)
    assert_allclose((shares * weights[:, None]).ravel(), -expected.ineqlin.marginals[:-1], atol=1e-9)
