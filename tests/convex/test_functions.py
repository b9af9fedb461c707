from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dromodels as dm
from dromodels.convex.norms import Norm
from dromodels.losses.logistic import fine_chords, softplus
from tests.helpers import DIVERGENCES, PENALTIES, close


@pytest.mark.parametrize(
    "function", [*DIVERGENCES.values(), dm.AlphaDivergence(3), *PENALTIES.values(), dm.PowerPenalty(2, 1.5)], ids=str
)
def test_built_in_functions_pass_the_check(function):
    assert dm.check_convex(function) is None


@pytest.mark.parametrize("function", [*DIVERGENCES.values(), PENALTIES["cubic"], PENALTIES["exponential"]], ids=str)
def test_conjugates_match_a_grid_search(function):
    points, slopes = np.linspace(1e-9, 12, 400_001), np.array([-3, -0.6, -0.2 if function == dm.Burg() else 0.4])
    slopes = slopes + 5 * isinstance(function, dm.Penalty)
    assert function.conjugate(slopes) == close((slopes[:, None] * points - function.value(points)).max(axis=1), 1e-4)


@dataclass(frozen=True)
class WrongConjugate(dm.ChiSquared):
    def conjugate(self, slope):
        return slope + slope**2 / 4


@dataclass(frozen=True)
class WrongEpigraph(dm.PowerPenalty):
    def epigraph(self, cones, travel, mass):
        return super().epigraph(cones, travel, 1.0)


@pytest.mark.parametrize(
    ("function", "message"), [(WrongConjugate(), "Fenchel-Young"), (WrongEpigraph(), "epigraph equals value")]
)
def test_the_check_finds_mistakes(function, message):
    with pytest.raises(dm.InputError, match=message):
        dm.check_convex(function)


@given(st.integers(0, 10**6), st.sampled_from([1, 1.0001, 1.5, 2, 300, np.inf]), st.sampled_from([1e-80, 1, 1e80]))
def test_the_steepest_move_attains_the_dual_norm(seed, order, scale):
    rng = np.random.default_rng(seed)
    norm, slope = Norm(order, np.array([0, 1, 0.3, 5])), rng.normal(size=4) * scale
    move, others = norm.steepest(slope), rng.normal(size=(50, 4)) * norm.units
    assert [norm.value(move), move @ slope / norm.dual(slope)] == close([1, 1], 1e-10)
    assert (others @ slope <= norm.value(others) * norm.dual(slope)).all()


def test_chords_lie_just_above_the_logistic_loss():
    slopes, intercepts = fine_chords(256)
    margins = np.linspace(-30, 30, 5001)
    excess = (margins[:, None] * slopes + intercepts).max(axis=1) - softplus(margins)
    assert -1e-14 <= excess.min() <= excess.max() <= (np.pi / 256) ** 2 / 4 * 1.001
