"""The cones' functions against the cones' definitions, and their derivatives against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dromodels.convex.cones import EXPONENTIAL, POWER, SECOND_ORDER
from dromodels.solvers.conic.cone_functions import derivatives, hessian_pattern
from dromodels.solvers.conic.program import ConeFamily
from tests.solvers.structured.oracles import jacobian

MEMBERSHIP = {
    POWER: lambda x, y, z: z <= x**0.3 * y**0.7,
    EXPONENTIAL: lambda x, y, z: y * np.exp(x / y) <= z,
    SECOND_ORDER: lambda x, y, z: np.hypot(y, z) <= x,
}
POINTS = np.random.default_rng(0).uniform(0.2, 3, (50, 3))


def family_of(kind):
    return ConeFamily(kind, exponent=0.3, size=3, start=0, n_cones=len(POINTS))


@pytest.mark.parametrize("kind", MEMBERSHIP)
def test_the_function_is_negative_exactly_inside_the_cone(kind):
    inside = MEMBERSHIP[kind](*POINTS.T)
    assert 0 < inside.sum() < len(POINTS)
    assert np.array_equal(derivatives(family_of(kind), POINTS).values <= 0, inside)


@pytest.mark.parametrize("kind", MEMBERSHIP)
def test_derivatives_match_finite_differences(kind):
    def shifted(change):
        return derivatives(family_of(kind), POINTS + change)

    origin = np.zeros(3)
    found = shifted(origin)
    assert_allclose(found.gradients.T, jacobian(lambda at: shifted(at).values, origin), rtol=1e-6, atol=1e-9)
    rows, columns = hessian_pattern(family_of(kind))
    hessians = np.zeros((3, 3, len(POINTS)))
    hessians[rows, columns] = found.hessians.T
    hessians[columns, rows] = found.hessians.T
    assert_allclose(hessians, jacobian(lambda at: shifted(at).gradients.T, origin), rtol=1e-6, atol=1e-9)
