"""Two-class logistic loss within a box, against a grid of moves and against the explicit programs."""

import itertools

import numpy as np
import pytest

import dromodels as dm

BOX = dm.Box(0, 1)
BALLS = {
    "order 1": dm.WassersteinBall(0.1, 1, 1),
    "order 1, norm 2": dm.WassersteinBall(0.1, 1, 2),
    "order 2": dm.WassersteinBall(0.2, 2, 2),
    "order 3, norm inf": dm.WassersteinBall(0.15, 3, np.inf),
    "hard": dm.WassersteinBall(0.15, np.inf, 2),
}


def classification(n_rows, n_features, ball, seed, **options):
    """A seventh of the entries lie on each side of the box."""
    rng = np.random.default_rng(seed)
    x = (1.4 * rng.uniform(size=(n_rows, n_features)) - 0.2).clip(0, 1)
    y = (x - 0.5) @ rng.normal(0, 4, n_features) + rng.logistic(size=n_rows) > 0
    return dm.Classification(x, y, loss_function="logistic", ambiguity=ball, support=BOX, **options)


@pytest.mark.parametrize("name", BALLS)
@pytest.mark.parametrize("price", [0.5, 4.0])
def test_the_c_transform_is_the_best_of_all_moves(name, price):
    problem = classification(12, 2, BALLS[name], seed=1)
    # So steep a margin gives some samples two local maxima.
    coef, intercept = np.array([9.0, -6.0]), -1.0
    sampled_loss = problem.loss_of({"coef": coef, "intercept": intercept}).on(problem.ambiguity_set)
    found = sampled_loss.c_transform_within_support().at(price).values

    ball = problem.ambiguity
    grid = np.array(list(itertools.product(np.linspace(0, 1, 201), repeat=2)))
    for sample, label, value in zip(problem.x, problem.y, found, strict=True):
        points = np.vstack([sample, grid])
        losses = np.logaddexp(0, (points @ coef + intercept) * (-1 if label else 1))
        ratios = np.linalg.norm(points - sample, ball.norm, axis=1) / ball.radius
        costs = np.where(ratios <= 1, 0, np.inf) if ball.order == np.inf else ball.radius * ratios**ball.order
        best = (losses - price * costs).max()
        assert best - 1e-12 <= value <= best + 0.04


@pytest.mark.parametrize("name", ["order 1", "order 2", "hard"])
def test_the_fit_is_that_of_the_explicit_programs(name):
    problem = classification(12, 2, BALLS[name].with_radius(0.05), seed=4, coef_bound=3)
    result = dm.verify(problem)
    assert result.verified, result
    assert result.solver == "structured"
    assert result.value < dm.solve(problem.changed(support=None)).value - 1e-4


@pytest.mark.parametrize("name", BALLS)
def test_hundreds_of_rows_need_no_explicit_program(name):
    solution = dm.solve(classification(300, 6, BALLS[name], seed=3), "structured")
    assert solution.status == "optimal"
    assert ((solution.distribution.points >= 0) & (solution.distribution.points <= 1 + 1e-12)).all()


def test_a_sample_whose_loss_underflows_stays_where_it_is():
    problem = classification(12, 2, dm.WassersteinBall(1e-3, 5, 3), seed=1)
    sampled_loss = problem.loss_of({"coef": np.array([9e3, -6e3]), "intercept": -1e3}).on(problem.ambiguity_set)
    transform = sampled_loss.c_transform_within_support()
    moved = transform.at(1e3)
    is_safe = sampled_loss.losses == 0
    assert is_safe.any()
    assert not transform.steps(moved)[:, is_safe].any()
