"""Mehrotra's method against `linprog` and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from dromodels.convex.norms import conjugate_exponent
from dromodels.deadline import NEVER, Deadline
from dromodels.solvers.structured.mehrotra.constraints import central_constraints, side_duals
from dromodels.solvers.structured.mehrotra.designs import DenseDesign
from dromodels.solvers.structured.mehrotra.hinges import Hinges, central_split
from dromodels.solvers.structured.mehrotra.method import MehrotraMethod, Program
from dromodels.solvers.structured.mehrotra.norms import norm_term
from dromodels.solvers.structured.side_constraints import Block, SideConstraints

UNIT_BALL = Block(np.vstack([np.zeros(3), np.eye(3)]), np.array([1.0, 0, 0, 0]))


def minimise(program, deadline=NEVER):
    return MehrotraMethod(program, deadline, reduction=1e-12).run()


def constrained(linear, cones):
    return central_constraints(SideConstraints.from_blocks(3, linear, cones), mu=1.0)


def without_hinges(cost, linear, cones, hessian=None):
    return Program(DenseDesign(np.zeros((3, 0)), np.eye(3)), [], cost, constrained(linear, cones), hessian)


def test_central_split_keeps_its_precision_far_from_the_kink():
    margins = np.array([-1e8, -1.0, 0.0, 1e-9, 1e8])
    above, below = central_split(margins, 1e-9)
    assert_allclose(above - below, margins, rtol=1e-14)
    assert_allclose(1e-9 / above + 1e-9 / below, 1, rtol=1e-14)


@pytest.mark.parametrize("n_constraints", [0, 6])
@pytest.mark.parametrize("seed", range(3))
def test_solution_and_duals_match_linprog(seed, n_constraints):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(3, 30))
    margins = rng.normal(size=30) + design.sum(axis=0)
    weights = rng.uniform(0.5, 1.5, 30)
    cost = 0.3 * design @ weights
    side = Block(rng.normal(size=(n_constraints, 3)), np.full(n_constraints, 0.1))
    expected = linprog(
        np.r_[cost, weights],
        A_ub=np.block([[-design.T, -np.eye(30)], [-side.matrix, np.zeros((n_constraints, 30))]]),
        b_ub=np.r_[-margins, side.slack],
        bounds=[(None, None)] * 3 + [(0, None)] * 30,
    )
    hinges = Hinges(margins, weights, low=0.0, mu=1.0)
    program = Program(DenseDesign(design, np.eye(3)), [hinges], cost, constrained([side], []))
    assert_allclose(minimise(program), expected.x[:3], atol=1e-7)
    duals = np.r_[weights * hinges.shares, side_duals(program.constraints)]
    assert_allclose(duals, -expected.ineqlin.marginals, atol=1e-7)


def test_linear_cost_over_a_ball():
    cost = np.array([2.0, -1.0, 2.0])
    program = without_hinges(cost, [], [UNIT_BALL])
    assert_allclose(minimise(program), -cost / 3, atol=1e-7)
    assert_allclose(side_duals(program.constraints), [3, *cost], atol=1e-7)


def test_quadratic_cost_projects_onto_a_box():
    point = np.array([2.0, -3.0, 0.5])
    box = Block(np.vstack([np.eye(3), -np.eye(3)]), np.ones(6))
    assert_allclose(minimise(without_hinges(-point, [box], [], np.eye(3))), [1, -1, 0.5], atol=1e-7)


@pytest.mark.parametrize("weight", [0.3, 1.5, 10.0])
@pytest.mark.parametrize("order", [1, 1.1, 1.5, 2, 3, 12, np.inf])
def test_a_norm_and_its_subgradient_meet_moreaus_decomposition(order, weight):
    """min ½‖v − point‖² + weight · ‖v‖, whose minimiser is 0 for the largest weight."""
    point = np.array([2.0, -3.0, 0.1])
    term = norm_term(order, np.zeros(3), weight, mu=1.0, degree=0.5)
    v = minimise(Program(DenseDesign(-np.eye(3), np.eye(3)), [term], -point, hessian=np.eye(3)))
    assert_allclose(v + weight * term.subgradient, point, atol=1e-7)
    assert np.linalg.norm(term.subgradient, conjugate_exponent(order)) <= 1 + 1e-12
    assert term.subgradient @ v == pytest.approx(np.linalg.norm(v, order), abs=1e-8)


def test_a_passed_deadline_returns_the_start():
    assert not minimise(without_hinges(np.ones(3), [], [UNIT_BALL]), Deadline.after(0)).any()
