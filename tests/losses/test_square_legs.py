"""The two paths of a square within a box, against a grid of moves and against the search over tangents."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

import dromodels as dm
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.losses.linear_moves import LinearMoves
from dromodels.losses.square_moves import AlongTangents, AlongTwoPaths
from tests.helpers import close, solved

PENALTIES = {
    "linear": dm.PowerPenalty(2.0, 1),
    "quadratic": dm.PowerPenalty(2.0, 2),
    "quadratic with a slope": dm.PowerPenalty(0.5, 2, slope=1.0),
}
COSTS = [1, 2, np.inf, *PENALTIES]
NORMS = [1, 2, np.inf]
PRICES = [0.05, 0.4, 1.5, 8.0]


def ball_of(cost, norm, units):
    """`cost` is an order, or the name of a penalty beyond some free distance."""
    if cost in PENALTIES:
        return dm.RegularizedBall(0.1, dm.KL(), dm.SoftBallCost(0.4, PENALTIES[cost], norm, units=units))
    return dm.WassersteinBall(0.7, cost, norm, units=units)


def term(cost, norm, units, box):
    """The set, the scores and the slopes. A third of the numbers lie on the box's sides."""
    rng = np.random.default_rng(len(units))
    samples = rng.normal(size=(25, len(units))).clip(-1, 1)
    ambiguity_set = AmbiguitySet.around(samples, ball_of(cost, norm, units), None, box)
    return ambiguity_set, rng.normal(size=25), np.outer([1, 0.6], rng.normal(size=len(units)))


def net_gains(transport, scores, slopes, moves, price):
    """The last two axes of `moves` are the samples and the coordinates."""
    rises = (scores + moves @ slopes[0]) ** 2 - scores**2 + moves @ slopes[1]
    # A move to the edge of a hard ball may pass it by rounding.
    return rises - price * transport.cost(transport.norm.value(moves) * (1 - 1e-13))


@pytest.mark.parametrize(("cost", "norm"), list(itertools.product(COSTS, NORMS)))
def test_the_best_move_is_attained_and_none_on_a_grid_is_better(cost, norm):
    ambiguity_set, scores, slopes = term(cost, norm, [1, 2], dm.Box(-1, 1))
    transport = ambiguity_set.transport
    paths = AlongTwoPaths(ambiguity_set, transport, scores, slopes)
    grid = np.array(list(itertools.product(np.linspace(-1, 1, 41), repeat=2)))[:, None] - ambiguity_set.samples
    for price in PRICES:
        best = paths.best(price)
        assert np.abs(ambiguity_set.samples + best.steps.T).max() <= 1 + 1e-14
        assert best.net_gains == pytest.approx(net_gains(transport, scores, slopes, best.steps.T, price), abs=1e-10)
        assert (best.net_gains >= net_gains(transport, scores, slopes, grid, price).max(axis=0) - 1e-10).all()


@pytest.mark.parametrize(("cost", "norm"), list(itertools.product(COSTS, NORMS)))
def test_the_search_over_tangents_agrees(cost, norm):
    """Under a linear cost, an open side would make the worst case infinite."""
    upper = 1 if cost in (1, "linear") else [1, np.inf, 1, np.inf, 1]
    ambiguity_set, scores, slopes = term(cost, norm, [1, 2, 0, 0.5, 1], dm.Box(-1, upper))
    transport = ambiguity_set.transport
    paths = AlongTwoPaths(ambiguity_set, transport, scores, slopes)
    tangents = AlongTangents(LinearMoves(ambiguity_set, transport), scores, slopes, None)
    for price in [*PRICES, 50.0]:
        found = paths.best(price)
        expected = tangents.best(price)
        assert (found is None) == (expected is None)
        assert found is None or found.net_gains == close(expected.net_gains, 1e-10)


def test_least_squares_at_order_and_norm_inf_in_a_large_table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1100, 20)).clip(-1, 1)
    y = x @ rng.normal(size=20) + rng.normal(size=len(x))
    ball = dm.WassersteinBall(0.1, np.inf, np.inf)
    found = solved(dm.LeastSquares(x, y, ambiguity=ball, perturb="features", support=dm.Box(-1, 1)))

    low = np.maximum(x - 0.1, -1)
    high = np.minimum(x + 0.1, 1)
    coef = cp.Variable(20)
    errors = cp.abs(y - (high + low) / 2 @ coef - cp.Variable()) + (high - low) / 2 @ cp.abs(coef)
    assert found.value == close(cp.Problem(cp.Minimize(cp.mean(cp.square(errors)))).solve("CLARABEL"))
