import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize_scalar

import dromodels as dm
from dromodels.deadline import NEVER
from dromodels.losses.binding import bind
from dromodels.solvers.blocks.tail_search import best_dual_point
from tests.solvers.blocks.test_merged_samples import BALLS


@pytest.mark.parametrize("ball", BALLS.values(), ids=BALLS)
def test_the_worst_cvar_is_the_least_over_all_thresholds(ball):
    rng = np.random.default_rng(0)
    # Rounding makes ties, also at the threshold.
    samples = rng.normal(size=(60, 2)).round(1)
    weights = rng.integers(0, 5, 60)
    slopes = np.array([[1.0, -1.0], [0.5, 2.0]])
    intercepts = np.array([0.0, -0.5])

    def at_threshold(threshold):
        tail = dm.MaxAffine(np.r_[5 * slopes, [[0, 0]]], [*(5 * intercepts - 4 * threshold), threshold])
        return dm.worst_case(tail, samples, ball, weights).value

    least = minimize_scalar(at_threshold, bounds=(-2, 8), options={"xatol": 1e-9}).fun
    loss, ambiguity_set = bind(dm.MaxAffine(slopes, intercepts), samples, ball, weights, None, None)
    sampled_loss = loss.on(ambiguity_set)
    with np.errstate(all="ignore"):
        point = best_dual_point(sampled_loss, sampled_loss.c_transform(), 0.8, NEVER)
    assert ambiguity_set.dual_value(point.values, point.prices) == approx(least, rel=1e-7)
    assert at_threshold(point.threshold) == approx(least, rel=1e-7)
