"""Each search lands on the side where its condition holds."""

import math

import numpy as np
import pytest

import dromodels as dm
from dromodels.guarantees.search import least, least_for_each


@pytest.mark.parametrize("threshold", [1e-250, 0.3, 1.0, 7e11, 1e149])
def test_least_is_just_above_the_threshold(threshold):
    assert threshold < least(lambda number: number > threshold, 1e-300, 1e150) < threshold * (1 + 1e-11)


def test_least_at_the_ends_of_its_range():
    assert least(lambda number: True, 1, 10) == 1
    assert least(lambda number: False, 1, 10) == math.inf


def test_least_for_each_is_just_above_each_threshold_within_its_range():
    thresholds = np.array([1e-30, 1e-7, 1.0, 42.0, 1e30])
    found = least_for_each(np.greater, thresholds, 1e-20, 1e20)
    assert found == pytest.approx([1e-20, 1e-7, 1.0, 42.0, 1e20], rel=1e-12, abs=0)
    assert (found > thresholds)[:-1].all()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_deviation_follows_the_unit_of_the_loss(unit):
    def deviation(size):
        constants = {"loss_bound": 2 * size, "lipschitz_x": size, "lipschitz_theta": size, "n_parameters": 2}
        return dm.guarantees.transport_bound(1000, 0.95, dm.PowerPenalty(), max_cost=3, **constants).deviation

    assert deviation(unit) / unit == pytest.approx(deviation(1), rel=1e-6)
