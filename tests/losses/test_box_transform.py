"""The c-transform within a box, under every norm and penalty."""

import cvxpy as cp
import numpy as np
import pytest

import dromodels as dm
from dromodels.ambiguity.transport import Transport
from dromodels.convex.norms import Norm
from dromodels.losses.box_paths import Paths
from tests.helpers import close, worst

NORMS = (1, 1.25, 2, 5, np.inf)
# δ, the penalty, and the penalty in CVXPY.
COSTS = {
    "linear": (0.0, dm.PowerPenalty(1, 1), lambda t: t),
    "linear beyond delta": (0.6, dm.PowerPenalty(1.5, 1), lambda t: 1.5 * t),
    "quadratic": (0.0, dm.PowerPenalty(0.5, 2), lambda t: 0.5 * t**2),
    "cubic with a slope": (0.2, dm.PowerPenalty(0.3, 3, 0.4), lambda t: 0.3 * t**3 + 0.4 * t),
    "exponential": (0.1, dm.ExponentialPenalty(0.5, 0.8), lambda t: 0.5 * (cp.exp(0.8 * t) - 1)),
    "hard": (0.9, dm.HardPenalty(), None),
}
every_cost = pytest.mark.parametrize(("delta", "penalty", "stated"), COSTS.values(), ids=COSTS)


def drawn_paths(count):
    """Gains with ties and zeros, and rooms of 0 and without end. No endless direction pays at a price of 1."""
    rng = np.random.default_rng(0)
    gains = rng.choice([0, 0.1, 0.3, 0.3, 0.7, 1.1, 2.3], (count, 4))
    rooms = rng.exponential(0.6, gains.shape)
    rooms[rng.random(gains.shape) < 0.15] = 0
    rooms[(rng.random(gains.shape) < 0.4) & (gains < 0.5) & (np.arange(4) > 0)] = np.inf
    return gains, np.where(gains > 0, rooms, 0.0)


def net_gains_by_cvxpy(gains, rooms, norm, delta, stated):
    moves = cp.Variable(gains.shape, bounds=[0, rooms])
    beyond = cp.Variable(len(gains), bounds=[0, np.inf if stated else 0])
    net_gains = cp.sum(cp.multiply(gains, moves), axis=1) - (stated(beyond) if stated else 0)
    limits = [cp.pnorm(move, norm) <= delta + each for move, each in zip(moves, beyond, strict=True)]
    cp.Problem(cp.Maximize(cp.sum(net_gains)), limits).solve(cp.CLARABEL)
    return net_gains.value


@every_cost
@pytest.mark.parametrize("norm", NORMS)
def test_the_best_move_gains_what_a_solver_finds(norm, delta, penalty, stated):
    gains, rooms = drawn_paths(12)
    ends = Paths(Transport(Norm(norm, np.ones(4)), delta, penalty), gains, rooms).ends(1.0)
    assert ends.net_gains == close(net_gains_by_cvxpy(gains, rooms, norm, delta, stated), 1e-5)


@every_cost
@pytest.mark.parametrize("norm", [*NORMS, 1.001, 300])
def test_a_move_within_the_box_attains_the_upper_bound(norm, delta, penalty, stated):
    gains, rooms = drawn_paths(2000)
    transport = Transport(Norm(norm, np.ones(4)), delta, penalty)
    paths = Paths(transport, gains, rooms)
    for price in (1.0, 2.5):
        ends = paths.ends(price)
        moves = paths.moves(ends)
        assert ((moves >= 0) & (moves <= rooms)).all()
        assert (transport.norm.value(moves) <= ends.distances * (1 + 1e-11)).all()
        assert (gains * moves).sum(axis=1) - price * transport.cost(ends.distances) == close(ends.net_gains, 1e-11)


def test_a_ray_slides_along_a_wall():
    """From the origin, x + y rises by min(t, 1) + √(t² − 1) on a move of length t, which is best at t = 3."""
    loss = dm.MaxAffine([[1.0, 1.0]], [0.0])
    solution = worst(loss, [[0.0, 0.0]], ambiguity=dm.WassersteinBall(3, 1, 2), support=dm.Box(upper=[1, np.inf]))
    assert solution.value == close(1 + np.sqrt(8))
