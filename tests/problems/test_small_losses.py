"""Linear models on which general solvers' tolerances leave a gap."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import dromodels as dm
from tests.helpers import DATA, solved

PAIR = {"x": [[-1.0], [1.0]], "y": [0, 1]}


@pytest.mark.parametrize("support", [None, dm.Polyhedron([[1.0], [-1.0]], [3, 3])], ids=["free", "polyhedron"])
def test_separable_classes_under_a_tiny_ball(support):
    """By symmetry the intercept is 0. A share (radius / t)² of the mass moves t, and the rest stays."""
    radius = 1e-3
    ball = dm.WassersteinBall(radius, order=2)

    def worst_case(coef):
        def gain(t):
            return (radius / t) ** 2 * (np.logaddexp(0, coef * (t - 1)) - np.logaddexp(0, -coef))

        return np.logaddexp(0, -coef) - minimize_scalar(lambda t: -gain(t), bounds=(1.5, 4)).fun

    expected = minimize_scalar(worst_case, bounds=(8, 30)).fun
    found = solved(dm.Classification(**PAIR, loss_function="logistic", ambiguity=ball, support=support))
    assert found.value == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    "ball", [dm.WassersteinBall(0.1, 1.2, 3), dm.WassersteinBall(0.1, 1, 2)], ids=["curved", "linear"]
)
def test_logistic_loss_in_a_polyhedron_is_that_in_the_same_box(ball):
    rng = np.random.default_rng(3)
    x = (1.4 * rng.uniform(size=(16, 2)) - 0.2).clip(0, 1)
    y = (x - 0.5) @ [9, -7] + rng.normal(size=16) > 0
    square = dm.Polyhedron(np.vstack([np.eye(2), -np.eye(2)]), [1, 1, 0, 0])
    in_polyhedron, in_box, free = (
        solved(dm.Classification(x, y, loss_function="logistic", ambiguity=ball, support=support))
        for support in (square, dm.Box(0, 1), None)
    )
    assert in_polyhedron.solver == "structured"
    assert in_polyhedron.value == pytest.approx(in_box.value, rel=2e-6)
    assert in_box.value < 0.999 * free.value


def test_least_squares_in_large_units_under_total_variation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 2))
    y = x @ [1, -2] + rng.normal(size=20)
    ball = dm.DivergenceBall(0.1, dm.TotalVariation())
    found = solved(dm.LeastSquares(1e8 * x, 1e8 * y, ambiguity=ball))
    assert found.value == pytest.approx(
        1e16 * solved(dm.LeastSquares(x, y, ambiguity=ball), "clarabel").value, rel=2e-6
    )


@pytest.mark.parametrize(
    ("name", "primal"),
    [("hinge_three_separable_classes", 0.08042369), ("exact_fit_but_for_light_samples", 1.6345757e-17)],
)
def test_a_lower_bound_that_no_solvers_plan_gives(name, primal):
    assert solved(dm.load(DATA / "hard" / f"{name}.dat")).value == pytest.approx(primal, rel=3e-6, abs=0)
