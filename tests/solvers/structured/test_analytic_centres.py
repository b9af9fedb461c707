"""Cuts at analytic centres, on functions whose minima are known."""

import numpy as np
import pytest

from dromodels.deadline import NEVER
from dromodels.solvers.structured.analytic_centres import AnalyticCentres
from dromodels.solvers.structured.quasi_newton import Cut

TARGET = np.array([300.0, -2.0, 0.5])
# The function is a million times steeper in one direction than in another.
STRETCH = np.array([[1e-3, 0, 0], [1, 1, 0], [0, 1e3, 1e3]])


def kinked(point):
    residuals = STRETCH @ (point - TARGET)
    return Cut(point, 1 + np.abs(residuals).sum(), np.sign(residuals) @ STRETCH)


def curved(point):
    residuals = STRETCH @ (point - TARGET)
    return Cut(point, 1 + residuals @ residuals, 2 * residuals @ STRETCH)


@pytest.mark.parametrize("cut_at", [kinked, curved])
def test_a_flat_mixture_proves_a_minimum_far_outside_the_first_box(cut_at):
    centres = AnalyticCentres(cut_at, np.zeros(3), reach=1.0)
    found = next(centres.mixtures(1e-7, lambda _: 0.0, NEVER))
    at_target = [cut.value + cut.gradient @ (TARGET - cut.point) for cut in found.cuts]
    assert centres.best.value == pytest.approx(1, abs=1e-7)
    assert found.shares @ at_target == pytest.approx(1, abs=1e-7)
    assert np.abs(found.shares @ [cut.gradient for cut in found.cuts]).max() < 1e-9
    assert len(found.cuts) <= 5
