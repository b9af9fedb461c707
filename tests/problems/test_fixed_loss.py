"""The worst case of a fixed loss under every ball."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize_scalar
from scipy.special import logsumexp

import dromodels as dm
from tests.helpers import BALLS, DIVERGENCES, PENALTIES, balls, close, random_loss, wasserstein_distance, worst

seeds = st.integers(0, 10**6)
SUPPORTS = [None, dm.Box(-1, 1), dm.Box(lower=-1), dm.Polyhedron([[1, 1], [-1, 2], [0, -1]], [2, 3, 1])]
smooth_divergences = st.sampled_from([dm.KL(), dm.AlphaDivergence(1.5), dm.AlphaDivergence(3)])


@pytest.mark.parametrize("ball", balls())
@pytest.mark.parametrize("support", SUPPORTS, ids=["free", "box", "orthant", "polyhedron"])
def test_primal_equals_dual(ball, support):
    loss, samples = random_loss(1)
    result = dm.verify(dm.FixedLoss(loss, samples, ambiguity=ball.with_radius(8 * ball.radius), support=support))
    assert result.verified, result
    found = result.distribution
    assert found.probabilities @ loss(found.points) == close(result.value)
    assert found.reweighting_cost + found.transport_cost <= 8 * ball.radius * (1 + 1e-9)


@given(seeds, st.sampled_from([1, 2, 3]), st.sampled_from([1, 2, np.inf]))
def test_a_grid_of_destinations_gives_nearly_the_same(seed, order, norm):
    loss, samples = random_loss(seed, rows=3)
    grid = np.r_[samples, list(itertools.product(np.linspace(-1, 1, 41), repeat=2))]
    costs = np.linalg.norm(samples[:, None] - grid, norm, axis=2) ** order
    rows = np.kron(np.eye(3), np.ones(len(grid)))
    on_grid = -linprog(-np.tile(loss(grid), 3), [costs.ravel()], [0.5**order], rows, np.full(3, 1 / 3)).fun
    solution = worst(loss, samples, dm.WassersteinBall(0.5, order, norm), support=dm.Box(-1, 1))
    assert on_grid - 1e-7 <= solution.value <= on_grid + 0.06
    assert wasserstein_distance(solution.distribution, samples, order, norm) <= 0.5 * (1 + 1e-9)
    assert np.abs(solution.distribution.points).max() <= 1 + 1e-12


@given(seeds, st.sampled_from(list(BALLS.values())), st.sampled_from(SUPPORTS[:2]))
def test_the_value_rises_with_the_radius(seed, ball, support):
    values = [
        worst(*random_loss(seed), ball.with_radius(radius), support=support).value for radius in (0, 0.01, 0.3, 2)
    ]
    assert (np.diff(values) >= -2e-6 * np.abs(values).max()).all()


@given(
    seeds, st.sampled_from(list(DIVERGENCES.values())), st.sampled_from(list(PENALTIES.values())), st.floats(0.001, 1)
)
def test_the_regularized_ball_holds_both_of_its_parts(seed, divergence, penalty, radius):
    cost = dm.SoftBallCost(0.1, penalty)
    balls = (
        dm.RegularizedBall(radius, divergence, cost),
        dm.DivergenceBall(radius, divergence),
        dm.TransportBall(radius, cost),
    )
    both, *parts = (worst(*random_loss(seed), ball).value for ball in balls)
    assert both >= max(parts) - 1e-8


def bounded_example(seed, penalty):
    """A loss from 0 to `top` on a box, its Lipschitz constant, and its hard-ball transform."""
    loss, samples = random_loss(seed, rows=5)
    loss = dm.MaxAffine(np.r_[loss.slopes, [[0, 0]]], np.r_[loss.intercepts, 0])

    def stated(penalty):
        return dm.FixedLoss(
            loss, samples, ambiguity=dm.TransportBall(1, dm.SoftBallCost(0.2, penalty)), support=dm.Box(-1, 1)
        )

    top = loss(list(itertools.product([-1, 1], repeat=2))).max()
    return stated(penalty), top, np.linalg.norm(loss.slopes, axis=1).max(), stated(dm.HardPenalty()).c_transform(1)


@given(
    seeds,
    smooth_divergences,
    st.sampled_from([PENALTIES[name] for name in ("quadratic", "cubic", "exponential")]),
    st.floats(0.3, 30),
)
def test_lemmas_3_3_and_4_7(seed, divergence, penalty, price):
    problem, top, lipschitz, hard = bounded_example(seed, penalty)
    levels, moving = problem.c_transform(price), price * penalty.conjugate(np.array(lipschitz / price))
    assert (levels - hard >= -1e-7).all()
    assert (levels - hard <= moving + 1e-7).all()
    tilting = top * (divergence.conjugate_derivative(top / price + divergence.derivative(np.array(1.0))) - 1)
    assert abs(price * divergence.cumulant(levels / price) - hard.mean()) <= moving + tilting + 1e-7


@given(seeds, smooth_divergences)
def test_lemma_4_5_confines_the_cumulants_minimiser(seed, divergence):
    values = np.random.default_rng(seed).normal(size=6) * 3
    s0, edge = divergence.derivative(np.array([1.0, 6.0]))
    for low in (values.min() - s0, values.max() - edge):
        within = minimize_scalar(
            lambda nu: nu + divergence.conjugate(values - nu).mean(),
            bounds=(low - 1e-9, values.max() - s0),
            method="bounded",
            options={"xatol": 1e-11},
        )
        assert divergence.cumulant(values) == close(within.fun)
    assert dm.KL().cumulant(values) == close(logsumexp(values, b=1 / 6), 1e-12)


def test_c_transform_of_a_linear_loss():
    problem = dm.FixedLoss(dm.MaxAffine([[3, 4]], [1]), [[1, 1], [0, 2]], ambiguity=dm.WassersteinBall(0.3, 2))
    assert problem.c_transform(2) == close(np.array([8, 9]) + 25 / 8)


@pytest.mark.parametrize("divergence", [dm.KL(), dm.AlphaDivergence(2)])
def test_both_ends_of_the_price_range(divergence):
    problem, top, _, hard = bounded_example(4, dm.PowerPenalty())

    def value(radius):
        ball = dm.RegularizedBall(radius, divergence, problem.ambiguity.cost)
        return worst(problem.loss, problem.samples, ball, support=problem.support).value

    assert value(20) == close(top)
    assert value(0) == close(hard.mean())
    assert hard.mean() < value(1e-8) < hard.mean() + 1e-3
    assert hard.mean() > problem.loss(problem.samples).mean() + 0.05


@pytest.mark.parametrize("radius", [1e-8, 1e-4, 0.5, 50])
@pytest.mark.parametrize("count", [10, 5000])
def test_kl_with_large_losses(radius, count):
    spread = np.random.default_rng(0).normal(size=count) * 100

    def dual(log_price):
        return np.exp(log_price) * (radius + logsumexp(spread / np.exp(log_price), b=1 / count))

    expected = minimize_scalar(dual, bounds=(-30, 20), method="bounded", options={"xatol": 1e-10}).fun
    solution = worst(dm.ScenarioLoss(1e5 + spread), ambiguity=dm.DivergenceBall(radius, dm.KL()))
    assert solution.value - 1e5 == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("ball", balls("order 1", "alpha", "quadratic", "KL, quadratic", "Burg, quadratic"))
def test_a_loss_that_is_zero_everywhere(ball):
    assert worst(dm.MaxAffine([[0, 0]], [0]), [[1, 2], [3, 4]], ball).value == close(0)


def test_alpha_near_one_is_nearly_kl():
    loss = dm.ScenarioLoss(np.arange(20.0))
    near, exact = (worst(loss, dm.DivergenceBall(0.3, f)).value for f in (dm.AlphaDivergence(1.005), dm.KL()))
    assert near == pytest.approx(exact, abs=0.01)
    assert near != exact


def test_chi_squared_is_mean_plus_deviation():
    losses = np.array([1.0, 2, 4, 5])
    assert worst(dm.ScenarioLoss(losses), dm.DivergenceBall(0.04, dm.ChiSquared())).value == close(
        3 + 0.2 * losses.std()
    )


@pytest.mark.parametrize("ball", balls())
def test_weights_from_tiny_to_zero(ball):
    loss, samples = random_loss(2, rows=6)
    samples[0] *= 50
    weights = np.array([0, 1e-12, 1e-6, 0.1, 0.4, 0.5])
    solution = worst(loss, samples, ball, weights)
    assert solution.value == close(worst(loss, samples[1:], ball, weights[1:]).value)
    assert 0 not in solution.distribution.origins


def test_the_worst_case_shows_both_mechanisms():
    loss, samples = random_loss(3)
    found = worst(
        loss, samples, dm.RegularizedBall(0.2, dm.KL(), dm.SoftBallCost(0.1, dm.PowerPenalty(3)))
    ).distribution
    reweighted, lengths = found.sample_probabilities, np.linalg.norm(found.points - samples[found.origins], axis=1)
    assert found.reweighting_cost == close(reweighted @ np.log(8 * reweighted))
    assert found.transport_cost == close(found.probabilities @ (3 * (lengths - 0.1) ** 2))
    assert found.reweighting_cost + found.transport_cost == close(0.2)
    assert list(found.to_frame()) == ["origin", "weight", "probability", "distance", "loss", "x0", "x1"]


@pytest.mark.parametrize("support", [None, dm.Box(lower=0)])
def test_a_supremum_that_is_only_approached(support):
    loss = dm.MaxAffine([[-1, 0], [0, 2]], [0, -10])
    solution = worst(loss, [[0.5, 0], [1, 1]], dm.WassersteinBall(1, 1, 1), support=support)
    assert solution.value == close(-0.75 + 2)
    assert not solution.distribution.attained
    assert solution.distribution.probabilities @ loss(solution.distribution.points) == close(solution.value)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_candidate_points_equal_a_sparse_matrix(solver):
    rng = np.random.default_rng(0)
    origins, losses = np.r_[np.arange(5), rng.integers(5, size=12)], rng.normal(size=17)
    costs, matrix = np.r_[np.zeros(5), rng.random(12)], np.where(np.eye(17), 0, np.inf)
    matrix[origins, np.arange(17)] = costs
    own = worst(
        dm.ScenarioLoss(losses), dm.RegularizedBall(0.1, dm.KL(), dm.CandidateCost(origins, costs)), solver=solver
    )
    dense = worst(dm.ScenarioLoss(losses), None, dm.RegularizedBall(0.1, dm.KL(), dm.MatrixCost(matrix)), costs == 0)
    assert own.value == close(dense.value)
    assert own.distribution.probabilities @ losses[own.distribution.points] == close(own.value)


def test_many_candidates_need_no_square_matrix():
    count = 200_000
    cost = dm.CandidateCost(np.repeat(np.arange(count), 3), np.tile([0, 1, 4], count))
    assert worst(dm.ScenarioLoss(np.tile([0, 1, 1.5], count)), dm.TransportBall(2, cost)).value == close(1 + 0.5 / 3)


@pytest.mark.parametrize(
    "ball",
    [
        dm.WassersteinBall(0.6, 1, 1),
        dm.WassersteinBall(0.6, 2, 2),
        dm.WassersteinBall(0.6, np.inf, np.inf),
        *balls("order 1", "KL", "Hellinger", "cubic", "alpha, linear", "Burg, quadratic"),
    ],
    ids=str,
)
@pytest.mark.parametrize("support", [None, dm.Box(-1, 1)], ids=["free", "box"])
def test_a_sum_of_maxima_equals_its_expansion(ball, support):
    rng = np.random.default_rng(0)
    masks = [[1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1], [1, 1, 1, 1]]
    parts = [
        dm.MaxAffine(rng.normal(size=(k, 4)) * mask, rng.normal(size=k))
        for mask, k in zip(masks, [2, 3, 2, 2, 1], strict=True)
    ]
    slopes, intercepts = (
        [sum(each) for each in itertools.product(*(getattr(part, name) for part in parts))]
        for name in ("slopes", "intercepts")
    )
    samples = rng.uniform(-1, 1, (5, 4))
    solution = worst(sum(parts) + 1.5, samples, ball, support=support)
    assert solution.value == close(1.5 + worst(dm.MaxAffine(slopes, intercepts), samples, ball, support=support).value)
    assert solution.distribution.probabilities @ sum(parts)(solution.distribution.points) == close(solution.value - 1.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: dm.worst_case(dm.ScenarioLoss([1, 2]), None, BALLS["order 1, norm 1"]),
            "known only at its own points",
        ),
        (
            lambda: dm.worst_case(dm.MaxAffine([1], [0]), [[1, 2]], BALLS["order 1, norm 1"]),
            "1 slopes a piece, but the samples have 2",
        ),
        (lambda: dm.worst_case(dm.MaxAffine([1], [0]), [1], 0.1), "ambiguity must be an object such as"),
        (lambda: dm.worst_case(*random_loss(0), BALLS["order 1, norm 1"], solver="gurobi"), "solver must be one of"),
        (lambda: dm.DivergenceBall(1, dm.KL), "the class KL itself"),
        (lambda: dm.AlphaDivergence(1), "above 1"),
        (lambda: dm.MatrixCost([[0, 1], [1, 2]]), "row 1, column 1 is 2, but staying in place must be free"),
        (lambda: dm.CandidateCost([0, 1], [0, 1]), "Sample 1 has no candidate of cost 0"),
        (lambda: dm.Box(2, 1), "The box is empty"),
        (lambda: dm.MaxAffine([[1, 2], [3]], [0, 0]), "rows of different lengths"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(dm.InputError, match=message):
        call()
