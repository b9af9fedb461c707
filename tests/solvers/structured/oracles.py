"""Finite differences and small random problems, for the tests of the structured solvers."""

import numpy as np

from dromodels.solvers.structured.allocations import Allocations, Rows
from dromodels.solvers.structured.margins import Margins

# The long-only allocations to the three features of `regression_margins`.
SIMPLEX = Allocations(
    lower=np.zeros(3),
    upper=np.full(3, np.inf),
    rows=Rows(np.zeros((0, 3)), np.zeros(0)),
    previous=np.zeros(3),
    costs=np.zeros(3),
    centre=np.full(3, 1 / 3),
)


def jacobian(function, point, step=1e-5):
    """Central differences. The first axis is the variable's."""
    changes = step * np.eye(len(point))
    return np.array([(function(point + change) - function(point - change)) / (2 * step) for change in changes])


def regression_margins(n_samples, link, norm=None, seed=0, **options):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n_samples, 3))
    targets = features @ [1.0, -0.5, 0.0] + rng.standard_t(3, n_samples)
    weights = rng.uniform(0.5, 1.5, n_samples)
    return Margins(features, targets, np.ones(n_samples), weights / weights.sum(), link, norm, **options)
