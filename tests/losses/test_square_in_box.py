"""The sort for a square within a box, against a list of every face of the box; and squares that no outcome changes."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest

import dromodels as dm
from dromodels.losses.square_in_box import SquareInBox
from dromodels.results.solution import TOLERANCE
from tests.helpers import close, solved


def best_on_any_face(score, a, c, lowest, highest, price):
    """Each coordinate is at a side or free, and the free ones are stationary."""
    hessian = 2 * (np.outer(a, a) - price * np.eye(len(a)))
    gradient = 2 * score * a + c
    best = -np.inf
    for choice in itertools.product(range(3), repeat=len(a)):
        is_free = np.array(choice) == 2
        move = np.choose(choice, [lowest, highest, 0 * a])
        move[is_free] = np.linalg.solve(hessian[np.ix_(is_free, is_free)], -(gradient + hessian @ move)[is_free])
        if (lowest <= move).all() and (move <= highest).all():
            best = max(best, gradient @ move + move @ hessian @ move / 2)
    return best


@pytest.mark.parametrize("seed", range(12))
def test_the_sort_finds_the_best_move(seed):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=3) * [1, 1, seed % 3 > 0]
    c = rng.normal(size=3) * (seed % 2)
    lowest, highest = rng.exponential(size=(2, 10, 3)) * (rng.random((2, 10, 3)) < 0.8) * [[[-1]], [[1]]]
    scores = rng.normal(size=10)
    price = 10 ** rng.uniform(-3, 1)
    reach = np.maximum(-lowest, highest) @ np.abs(a)
    gains, _ = SquareInBox(scores, a, c, lowest, highest, price).best_moves(-reach, reach)
    assert gains == close(
        [best_on_any_face(r, a, c, *box, price) for r, *box in zip(scores, lowest, highest, strict=True)], 1e-12
    )


def test_a_large_table_in_a_box_that_binds_is_certified():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (7000, 3))
    y = x @ [1, -2, 0.5] + rng.normal(0, 0.3, len(x))
    ball = dm.WassersteinBall(0.2, order=2, units=[1, 2, 0, 1])
    boxed = solved(dm.LeastSquares(x, y, ambiguity=ball, support=dm.Box(0, 1)))
    assert boxed.value < solved(dm.LeastSquares(x, y, ambiguity=ball)).value - 100 * TOLERANCE


@pytest.mark.parametrize("is_constant", [True, False], ids=["a Param", "a variable"])
def test_a_certain_square_in_a_block_is_the_same_square_outside_it(is_constant):
    def model(is_inside):
        m = pyo.ConcreteModel()
        m.x = pyo.Var([0, 1], bounds=(0, 5))
        m.z = pyo.Param([0, 1], mutable=True, initialize=0)
        m.fee = pyo.Param(mutable=True, initialize=1)
        certain = m.fee if is_constant else m.x[0] - m.fee
        affine = sum((m.z[j] - 1) * m.x[j] for j in m.x)
        m.risk = dm.WorstCaseExpectation(
            loss=affine + 3 * dm.Squared(certain) if is_inside else affine,
            uncertain_params=m.z,
            samples=np.random.default_rng(0).uniform(-1, 1, (30, 2)),
            ambiguity=dm.WassersteinBall(0.5, order=2),
            support=dm.Polyhedron([[1, 1]], [2]),
        )
        m.cost = pyo.Objective(expr=m.risk.bound + (0 if is_inside else 3 * certain**2))
        m.fee = 2
        return m

    assert solved(model(is_inside=True)).value == close(solved(model(is_inside=False)).value)


def test_no_price_near_the_lowest_gives_a_value_below_the_loss_at_the_sample():
    radius = 0.009829962248033908
    box = dm.Box(lower=[3.04057843, -2.1, 1.7])
    problem = dm.Portfolio(
        [box.lower], risk="variance", risk_aversion=1, ambiguity=dm.WassersteinBall(radius, 2), support=box
    )
    loss = problem.loss_of({"allocation": np.array([1.0, 0, 0]), "mean_loss": -3.0307484705506207})
    sampled_loss = loss.on(problem.ambiguity_set)
    transform = sampled_loss.c_transform_within_support()
    with np.errstate(all="ignore"):
        values = [transform.at(radius * (1 + 2.2e-16 * n)).values[0] for n in (*range(8), 1e7, 1e12)]
    assert min(values) >= sampled_loss.losses[0]
    assert values[-1] == pytest.approx(sampled_loss.losses[0])


@pytest.mark.parametrize("norm", [1, 2, 3])
def test_the_budget_that_a_side_leaves_goes_far_out_the_other_way(norm):
    """Both samples go to 0, which takes 2.5 of the budget 4. The rest adds just what it costs."""
    loss = dm.Squared(dm.MaxAffine([1], [-10]))
    solution = dm.worst_case(loss, [1, 2], dm.WassersteinBall(2, order=2, norm=norm), support=dm.Box(lower=0))
    assert (solution.status, solution.value) == ("optimal", close(100 + 1.5))
    assert not solution.distribution.attained
