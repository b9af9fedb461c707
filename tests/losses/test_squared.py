"""`dm.Squared`: its c-transform against brute force, and as a block's loss."""

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from tests.helpers import BALLS, PENALTIES, balls, close, regression_data, solved, worst

SAMPLES = np.random.default_rng(0).uniform(-1, 1, (5, 2))
SCORE = dm.MaxAffine([[0.6, -0.3]], [0.2])
_AXIS = np.linspace(-4, 4, 801)
GRID = np.stack(np.meshgrid(_AXIS, _AXIS), axis=-1).reshape(-1, 2)


@pytest.mark.parametrize(
    ("penalty", "slope", "norm", "support"),
    [
        ("quadratic", [1.2, -0.6], 1, None),
        ("quadratic", [0.5, 0.9], 2, None),
        ("cubic", [0, 0], 3, None),
        ("exponential", [0, 0], 2, None),
        ("exponential", [-1, 0.2], np.inf, None),
        ("quadratic", [0, 0], 2, dm.Box(-1, 1.2)),
        ("linear", [0.5, 0.9], 1, dm.Box(-1, 3.5)),
    ],
)
def test_the_c_transform_is_the_maximum_over_a_grid(penalty, slope, norm, support):
    loss = dm.Squared(SCORE) + dm.MaxAffine([slope], [1.0])
    cost = dm.SoftBallCost(0.1, PENALTIES[penalty], norm)
    found = dm.FixedLoss(loss, SAMPLES, ambiguity=dm.TransportBall(0.1, cost), support=support).c_transform(0.9)
    points = GRID if support is None else GRID[((support.lower <= GRID) & (support.upper >= GRID)).all(axis=1)]
    losses = (points @ [0.6, -0.3] + 0.2) ** 2 + points @ slope + 1
    for sample, value in zip(SAMPLES, found, strict=True):
        beyond = np.maximum(np.linalg.norm(points - sample, norm, axis=1) - 0.1, 0)
        on_grid = (losses - 0.9 * PENALTIES[penalty].value(beyond)).max()
        assert on_grid - 1e-12 <= value <= on_grid + 0.01


@pytest.mark.parametrize(("power", "slope"), [(2, [0.5, 0.9]), (2.5, [0, 0]), (3, [1.2, -0.6]), (8, [0, 0])])
def test_under_a_pure_power_the_c_transform_is_the_maximum_over_a_grid(power, slope):
    loss = dm.Squared(SCORE) + dm.MaxAffine([slope], [1.0])
    ball = dm.TransportBall(0.1, dm.SoftBallCost(0, dm.PowerPenalty(1.5, power)))
    found = dm.FixedLoss(loss, SAMPLES, ambiguity=ball).c_transform(0.9)
    losses = (GRID @ [0.6, -0.3] + 0.2) ** 2 + GRID @ slope + 1
    for sample, value in zip(SAMPLES, found, strict=True):
        on_grid = (losses - 0.9 * 1.5 * np.linalg.norm(GRID - sample, axis=1) ** power).max()
        assert on_grid - 1e-12 <= value <= on_grid + 1e-3


@pytest.mark.parametrize(
    "box", [dm.Box([-1, -np.inf], [1.201, np.inf]), dm.Box([-1, -1], [1.201, np.inf])], ids=["strip", "half strip"]
)
def test_a_box_with_open_sides_stops_moves_at_a_price_that_would_not_without_it(box):
    """The square's curvature is 0.45, but only 0.09 along the open sides."""
    found = dm.FixedLoss(dm.Squared(SCORE), SAMPLES, ambiguity=dm.WassersteinBall(1, 2), support=box).c_transform(0.35)
    points = GRID[((box.lower <= GRID) & (box.upper >= GRID)).all(axis=1)]
    for sample, value in zip(SAMPLES, found, strict=True):
        on_grid = ((points @ [0.6, -0.3] + 0.2) ** 2 - 0.35 * ((points - sample) ** 2).sum(axis=1)).max()
        assert on_grid - 1e-12 <= value <= on_grid + 0.01


def test_a_loss_of_0_still_has_its_worst_case():
    loss = dm.Squared(dm.MaxAffine([[2.0]], [0.0]))
    assert worst(loss, np.zeros((3, 1)), dm.WassersteinBall(0.5, 2)).value == close(1, 1e-9)
    # The cost's linear part is not paid by a vanishing mass that goes far.
    solution = worst(loss, np.zeros((3, 1)), dm.TransportBall(0.25, dm.SoftBallCost(0, dm.PowerPenalty(1, 2, 5))))
    assert (solution.value, solution.distribution.attained) == (close(1), False)


def test_it_can_be_called_on_samples():
    assert (3 * dm.Squared(SCORE) - 1)(SAMPLES) == close(3 * SCORE(SAMPLES) ** 2 - 1, 1e-12)


def regression_model(x, y, ball, **options):
    m = pyo.ConcreteModel()
    m.coef = pyo.Var(range(x.shape[1]))
    m.intercept = pyo.Var()
    m.x = pyo.Param(range(x.shape[1]), mutable=True, initialize=0)
    m.y = pyo.Param(mutable=True, initialize=0)
    loss = dm.Squared(m.y - sum(m.coef[j] * m.x[j] for j in m.coef) - m.intercept)
    m.risk = dm.WorstCaseExpectation(
        loss=loss, uncertain_params=[m.x, m.y], samples=np.c_[x, y], ambiguity=ball, **options
    )
    m.objective = pyo.Objective(expr=m.risk.bound)
    return m


@pytest.mark.parametrize(
    "ball", balls("order 2", "order inf, norm 3", "total variation", "exponential", "KL, quadratic")
)
def test_a_block_matches_the_ready_problem(ball):
    x, y = regression_data(0, rows=15, columns=2)
    assert solved(regression_model(x, y, ball)).value == close(solved(dm.LeastSquares(x, y, ambiguity=ball)).value)


def test_a_block_is_verified_and_has_a_primal():
    m = regression_model(*regression_data(1, rows=10, columns=2), BALLS["order 2"])
    result = dm.verify(m)
    assert result.verified, result
    assert solved(m.risk.primal_model()).value == close(result.value)


def plan(loss_of, ball, domain=pyo.Reals, block=dm.WorstCaseExpectation, **options):
    """Two amounts against two uncertain demands."""
    m = pyo.ConcreteModel()
    m.make = pyo.Var([0, 1], domain=domain)
    m.demand = pyo.Param([0, 1], mutable=True, initialize=0)
    m.weight = pyo.Param(mutable=True, initialize=2)
    m.risk = block(loss=loss_of(m), uncertain_params=m.demand, samples=10 * SAMPLES, ambiguity=ball, **options)
    m.objective = pyo.Objective(expr=m.risk.bound)
    return m


def tracking(m):
    return sum(m.weight * dm.Squared(m.demand[j] - m.make[j]) for j in m.make)


def test_squares_of_separate_coordinates_share_the_radius_and_follow_their_factor():
    m = plan(tracking, dm.WassersteinBall(1.5, 2))
    root = np.sqrt(100 * SAMPLES.var(axis=0).sum()) + 1.5
    assert solved(m).value == close(2 * root**2)
    m.weight = 3
    result = dm.verify(m)
    assert result.verified, result
    assert result.value == close(3 * root**2)


def test_integers():
    m = plan(tracking, dm.WassersteinBall(1.5, 2), pyo.Integers)
    best = np.round(10 * SAMPLES.mean(axis=0))
    assert solved(m).value == close(2 * (np.sqrt(((10 * SAMPLES - best) ** 2).sum(axis=1).mean()) + 1.5) ** 2)


@pytest.mark.parametrize(
    "loss_of",
    [
        lambda m: dm.Squared(m.demand[0] - m.make[0]) + m.demand[1] * m.make[0],
        lambda m: m.demand[1] * m.make[0] + dm.Squared(m.make[0] - 1) - m.make[0],
        lambda m: 0.1 * dm.Squared(m.demand[0] * m.make[0] - m.make[1]) - m.demand[0] * m.make[0],
    ],
    ids=["another coordinate", "a certain square", "mean and variance"],
)
def test_a_square_plus_an_affine_loss_is_verified(loss_of):
    result = dm.verify(plan(loss_of, dm.WassersteinBall(0.5, 2)))
    assert result.verified, result


def test_without_an_explicit_dual_it_is_still_solved():
    m = plan(lambda m: dm.Squared(sum(m.demand.values()) - m.make[0]) + m.demand[1] * m.make[0], BALLS["order 2"])
    value = solved(m).value
    best = m.make[0].value
    for other in (best - 0.1, best + 0.1):
        assert dm.evaluate(m, {"make": {0: other}}).value > value
    with pytest.raises(dm.InputError, match="no explicit dual"):
        dm.verify(m)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: plan(tracking, dm.WassersteinBall(1)), "infinite"),
        (lambda: plan(tracking, dm.WassersteinBall(1, 2, 1)), "does not split.*its norm.*a block of its own"),
        (lambda: plan(lambda m: tracking(m) + dm.Squared(m.demand[1]), BALLS["order 2"]), "hold column 1"),
        (lambda: plan(lambda m: tracking(m) + dm.Maximum(m.demand[0], 0), BALLS["KL"]), "not to a maximum"),
        (lambda: plan(lambda m: -tracking(m), BALLS["KL"]), "concave"),
        (lambda: plan(lambda m: m.demand[0] ** 2, BALLS["KL"]), "dm.Squared"),
        (lambda: plan(tracking, BALLS["KL"], block=dm.WorstCaseCVaR, cvar_level=0.5), "Squared"),
        (lambda: plan(tracking, BALLS["KL"], block=dm.ChanceConstraint, probability=0.5), "Squared"),
        (lambda: dm.Squared(dm.MaxAffine([1, -1], [0, 0])), "must be affine"),
        (lambda: plan(lambda m: pyo.sqrt(tracking(m)), BALLS["KL"]), "take the root of the result"),
        (lambda: dm.Squared(SCORE) ** 0.5, "take the root of the result"),
        (lambda: dm.Squared(SCORE) * dm.Squared(SCORE), "A product of maxima or squares"),
        (lambda: plan(lambda m: dm.Squared(m.make), BALLS["KL"]), "For their sum of squares"),
        (lambda: plan(lambda m: m.make[0] * tracking(m), BALLS["KL"]), "a square times the variable"),
        (lambda: plan(lambda m: m.demand[0] * tracking(m), BALLS["KL"]), "a square in the loss is multiplied"),
    ],
)
def test_what_is_refused(build, message):
    with pytest.raises(dm.InputError, match=message):
        build()
