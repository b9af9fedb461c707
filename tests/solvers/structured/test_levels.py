"""The links' levels against brute force, and their derivatives against finite differences."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dromodels as dm
from dromodels.ambiguity.ambiguity_set import Transport
from dromodels.convex.norms import Norm
from dromodels.solvers.structured.logistic_levels import logistic_levels
from dromodels.solvers.structured.two_piece_levels import two_piece_levels
from tests.solvers.structured.oracles import jacobian

MARGINS = np.array([-9.0, -4.2, -3.9, -1.0, 0.0, 0.4, 3.0])
GAIN = 1.3
NORM = Norm(2, np.ones(1))
QUADRATIC = Transport(NORM, 0.0, dm.PowerPenalty(1, 2))
# At this price a logistic level has two local maxima, which tie at a margin near −4.2.
LOW_PRICE = 0.1
COSTS = {
    "no transport": (None, 1.0),
    "hard ball": (Transport(NORM, 0.2, dm.HardPenalty()), 1.0),
    "quadratic": (QUADRATIC, 1.0),
    "quadratic, cheap": (QUADRATIC, LOW_PRICE),
    "exponential beyond a free distance": (Transport(NORM, 0.2, dm.ExponentialPenalty(0.5, 2)), 0.3),
}
LINKS = {
    "two pieces": (partial(two_piece_levels, (-0.3, 0.7)), lambda m: np.maximum(-0.3 * m, 0.7 * m)),
    "logistic": (logistic_levels, lambda m: np.logaddexp(0, m)),
}


def hessians(levels, gain, price):
    """One 3 × 3 matrix for each sample, along the last axis."""
    vector = np.array([0, 1, -gain / price])
    result = np.outer(vector, vector)[..., None] * levels.gain_curvatures
    for rows, curvatures, vectors in levels.terms:
        result[..., rows] += curvatures * vectors[:, None] * vectors[None, :]
    return result


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("link", LINKS)
def test_levels_match_a_search_over_moves(link, cost):
    levels_of, loss = LINKS[link]
    transport, price = COSTS[cost]
    expected = loss(MARGINS)
    if transport is not None:
        moves = np.arange(-20_000, 20_001)[:, None] / 2000
        expected = (loss(MARGINS + GAIN * moves) - price * transport.cost(np.abs(moves))).max(axis=0)
    assert_allclose(levels_of(transport, MARGINS, GAIN, price, 1e-12).values, expected, atol=1e-6)


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("link", LINKS)
def test_derivatives_match_finite_differences(link, cost):
    levels_of, _ = LINKS[link]
    transport, price = COSTS[cost]

    def shifted(change):
        return levels_of(transport, MARGINS + change[0], GAIN + change[1], price + change[2], 0.01)

    origin = np.zeros(3)
    levels = shifted(origin)
    assert_allclose(levels.gradients, jacobian(lambda at: shifted(at).values, origin, 1e-6), rtol=1e-6, atol=1e-7)
    expected = jacobian(lambda at: shifted(at).gradients, origin, 1e-6)
    assert_allclose(hessians(levels, GAIN, price), expected, rtol=1e-4, atol=1e-6)


def test_tied_moves_split_the_mass():
    """By symmetry, the short and the long move tie where the margin is −g² / 4λ."""
    tie = np.array([-(GAIN**2) / (4 * LOW_PRICE)])
    second = logistic_levels(QUADRATIC, tie, GAIN, LOW_PRICE, 1e-6).second_moves
    assert_allclose(second.fractions, [0.5], atol=1e-6)
