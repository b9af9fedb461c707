"""The barrier method under total variation, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

import dromodels as dm
from tests.helpers import close, regression_data, solved

LOSSES = {
    "logistic": lambda fit, y: cp.logistic(-cp.multiply(np.sign(y), fit)),
    "hinge": lambda fit, y: cp.pos(1 - cp.multiply(np.sign(y), fit)),
    "median": lambda fit, y: cp.abs(y - fit) / 2,
    "squares": lambda fit, y: cp.square(y - fit),
}


def problem_of(name, x, y, **common):
    if name == "median":
        return dm.QuantileRegression(x, y, quantile=0.5, **common)
    if name == "squares":
        return dm.LeastSquares(x, y, **common)
    return dm.Classification(x, np.sign(y), loss_function=name, **common)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("radius", [0.01, 0.1])
def test_the_mass_of_the_lowest_losses_goes_to_the_highest(name, radius):
    x, y = regression_data(seed=3, rows=60)
    y = y - np.median(y)
    weights = np.random.default_rng(3).dirichlet(np.full(len(y), 3))
    losses = LOSSES[name](x @ cp.Variable(x.shape[1]) + cp.Variable(), y)
    floor = cp.Variable()
    worst = radius * cp.max(losses) + (1 - radius) * floor + weights @ cp.pos(losses - floor)

    problem = problem_of(name, x, y, weights=weights, ambiguity=dm.DivergenceBall(radius, dm.TotalVariation()))
    assert solved(problem, "structured").value == close(cp.Problem(cp.Minimize(worst)).solve("CLARABEL"))
