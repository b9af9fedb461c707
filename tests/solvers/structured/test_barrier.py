"""The barrier function's derivatives against finite differences, and the method against Theorem 1 and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp

import dromodels as dm
from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.convex.norms import Norm
from dromodels.deadline import NEVER
from dromodels.solvers.structured.barrier_function import BarrierFunction, with_price
from dromodels.solvers.structured.class_levels import ClassLevelFunction
from dromodels.solvers.structured.class_links import HingeLink, SoftmaxLink
from dromodels.solvers.structured.classes import WithPremium, solve_classes
from dromodels.solvers.structured.logistic_levels import LogisticLevelFunction
from dromodels.solvers.structured.margin_constraints import side_constraints
from dromodels.solvers.structured.margin_dual import solve_dual
from dromodels.solvers.structured.margins import LogisticLink, SquaredLink, TwoPieceLink
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.saddle import saddles
from dromodels.solvers.structured.side_constraints import SideConstraints
from dromodels.solvers.structured.squared_levels import SquaredLevelFunction
from dromodels.solvers.structured.two_piece_levels import TwoPieceLevelFunction
from tests.solvers.structured.oracles import SIMPLEX, jacobian, regression_margins

MU = 0.05
PRICE = 2.0
SLOPES = TwoPieceLink(-0.3, 0.7)
KL_BALL = dm.DivergenceBall(0.1, dm.KL())
BALLS = {
    "KL": KL_BALL,
    "Burg": dm.DivergenceBall(0.1, dm.Burg()),
    "Wasserstein, norm 1": dm.WassersteinBall(0.3, 2, 1),
    "Wasserstein, norm ∞": dm.WassersteinBall(0.3, 3, np.inf),
    "both stages, norm 2": dm.RegularizedBall(0.1, dm.ChiSquared(), dm.SoftBallCost(0.05, dm.PowerPenalty(1, 2), 2)),
}
IS_OWN_CLASS = np.arange(3)[:, None] == np.arange(30) % 3


def around(margins, ball):
    return AmbiguitySet.around(np.c_[margins.features, margins.targets], ball, margins.weights)


def assert_derivatives_match(function):
    levels = function.level_function
    constraints = function.constraints

    def point_at(v):
        state = levels.initial_state + levels.state_change(v)
        return function.at(v, state, constraints.slack + constraints.matrix @ v, MU)

    v = np.random.default_rng(0).uniform(-0.05, 0.05, len(levels.cost))
    gradient = function.gradient(point_at(v), MU)
    assert_allclose(gradient, jacobian(lambda at: point_at(at).value, v), rtol=1e-6, atol=1e-8)
    hessian = function.hessian(point_at(v), MU, np.full(constraints.count, MU))
    assert_allclose(hessian, jacobian(lambda at: function.gradient(point_at(at), MU), v), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize(
    ("level_type", "link", "options"),
    [
        (TwoPieceLevelFunction, SLOPES, {"allocations": SIMPLEX, "intercept_cost": 0.1}),
        (LogisticLevelFunction, LogisticLink(), {"coef_bound": 0.5}),
        (SquaredLevelFunction, SquaredLink(0.02, 0.03), {}),
    ],
    ids=["two pieces on a simplex", "logistic in a ball", "a square"],
)
def test_derivatives_of_a_margin_problem(level_type, link, options, ball):
    ambiguity_set = around(regression_margins(30, link), BALLS[ball])
    transport = ambiguity_set.transport
    margins = regression_margins(30, link, transport and transport.norm, **options)
    preconditioner = Preconditioner(margins, distance=0.5, typical_margin=1.0)
    origin = preconditioner.starting_point()
    constraints = with_price(side_constraints(preconditioner, origin, slack=0.5), PRICE)
    level_function = level_type(preconditioner, origin, constraints, transport, PRICE)
    assert_derivatives_match(BarrierFunction(level_function, constraints, ambiguity_set, scale=1.0))


@pytest.mark.parametrize("link_type", [HingeLink, SoftmaxLink])
@pytest.mark.parametrize(
    "ball",
    [
        *BALLS.values(),
        dm.WassersteinBall(0.3, 1, 1),
        dm.RegularizedBall(0.1, dm.KL(), dm.SoftBallCost(0.1, dm.PowerPenalty(2, 1), 3)),
    ],
    ids=[*BALLS, "order 1, norm 1", "a linear cost, norm 3"],
)
def test_derivatives_with_three_classes(link_type, ball):
    ambiguity_set = around(regression_margins(30, LogisticLink()), ball)
    transport = ambiguity_set.transport
    preconditioner = Preconditioner(regression_margins(30, LogisticLink(), transport and transport.norm), 0.5, 1.0)
    classes = np.arange(30) // 10
    link = link_type(transport, np.arange(3)[:, None] == classes)
    level_function = ClassLevelFunction(preconditioner, classes, link, ambiguity_set, PRICE)
    constraints = with_price(SideConstraints.from_blocks(len(level_function.cost) - 1, [], []), PRICE)
    assert_derivatives_match(WithPremium(level_function, constraints, ambiguity_set, scale=1.0))


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_dual_has_the_value_that_theorem_1_gives(order, norm):
    margins = regression_margins(30, SLOPES, Norm(norm, np.ones(4)))
    ambiguity_set = around(margins, dm.WassersteinBall(0.2, order, norm))

    def dual(saddle):
        conjugates = ambiguity_set.transport.conjugate(np.abs(SLOPES) * margins.gain(saddle.theta), saddle.price)
        levels = (np.outer(margins.at(saddle.theta), SLOPES) + conjugates).max(axis=1)
        return saddle.price * ambiguity_set.budget + margins.weights @ levels

    expected = next(saddles(margins, ambiguity_set, NEVER))
    found = solve_dual(margins, ambiguity_set, NEVER)
    assert dual(found) - dual(expected) == pytest.approx(0, abs=1e-8)
    assert found.ray == pytest.approx(expected.ray, rel=1e-5)


def test_softmax_under_kl_matches_the_log_sum_exp_dual():
    margins = regression_margins(30, LogisticLink())

    def dual(theta, price):
        scores = theta.reshape(3, 4) @ margins.design()
        losses = logsumexp(scores, axis=0) - scores.T[IS_OWN_CLASS.T]
        return price * (KL_BALL.radius + logsumexp(losses / price, b=margins.weights))

    # A feature that predicts the class keeps the optimum away from θ = 0, where the dual has a kink.
    margins.features[:, 0] += np.arange(30) % 3
    expected = minimize(lambda x: dual(x[:-1], np.exp(x[-1])), np.zeros(13), tol=1e-10).fun
    saddle = solve_classes(margins, IS_OWN_CLASS, around(margins, KL_BALL), NEVER)
    assert dual(saddle.theta, saddle.price) == pytest.approx(expected, rel=1e-7)
