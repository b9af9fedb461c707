"""The closed form for many affine losses, against the search that serves every loss."""

import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import dromodels as dm


def solved_blocks(samples, slopes, levels, **data):
    """One block for each row of slopes, all on the same data, at the decision 2."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(2, 3))
    rows = range(len(slopes))
    data |= {"samples": samples, "loss": lambda m, row: dm.MaxAffine([[a * m.x for a in slopes[row]]], [m.x - 1])}
    m.tail = dm.WorstCaseCVaR(rows, cvar_level=dict(enumerate(levels)), **data)
    m.mean = dm.WorstCaseExpectation(rows, **data)
    m.cost = pyo.Objective(expr=m.x)
    assert dm.solve(m).status == "optimal"
    return [(m.tail[row], m.mean[row]) for row in rows]


@pytest.mark.parametrize(("order", "norm"), [(1, 1), (1, 2), (2, 2), (3, np.inf), (np.inf, 2)])
def test_blocks_together_have_the_worst_cases_of_each_alone(order, norm):
    rng = np.random.default_rng(7)
    samples = rng.normal(size=(17, 3))
    slopes = rng.normal(size=(3, 3)) * [1, 1, 0]
    levels = [0.5, 0.83, 0.99]
    ball = dm.WassersteinBall(0.3, order, norm, units=[1, 2, 0.5])
    data = {"ambiguity": ball, "weights": rng.integers(0, 4, 17)}
    for row, together in enumerate(solved_blocks(samples, slopes, levels, **data)):
        (alone,) = solved_blocks(samples, slopes[[row]], [levels[row]], **data)
        for block, reference in zip(together, alone, strict=True):
            assert block.bound.value == approx(reference.bound.value, rel=1e-7)
            assert block.solution.status == "optimal"
            assert block.solution.value == approx(reference.bound.value, rel=1e-7)
