"""Instances that the random run found hard. The values are those of the explicit primal and dual, in plain units."""

import numpy as np
import pytest

import dromodels as dm
from benchmarks.reliability.ready_problems import random_problem
from dromodels.losses.logistic_chords import coarse_knots, refined
from tests.helpers import DATA, solved

HARD = DATA / "hard"
VALUES = {
    "logistic_hellinger_box": 0.649591987,
    "logistic_order_2_large_units": 0.14555756,
    "logistic_exponential_penalty": 0.00762418,
    "logistic_nearly_separable": 1.17074875e-4,
    "logistic_nearly_separable_box": 1.0622508e-5,
    "logistic_regularized_hellinger": 0.09484595,
    "moves_longer_than_the_spread": 20462.6137,
}


@pytest.mark.parametrize("name", VALUES)
def test_certified_and_right(name):
    assert solved(dm.load(HARD / f"{name}.dat")).value == pytest.approx(VALUES[name], rel=3e-6)


def test_the_dual_gets_as_many_chords_as_it_needs():
    assert dm.verify(dm.load(HARD / "logistic_many_chords.dat")).verified


def test_the_primal_finds_a_worst_case_on_samples_of_weight_1e_minus_12():
    assert dm.verify(dm.load(HARD / "light_samples.dat")).verified


def test_a_tall_primal_does_not_crash_highs():
    assert dm.verify(dm.load(HARD / "tall_cost_matrix.dat")).verified


def test_a_time_limit_ends_ipopt_on_a_large_degenerate_program():
    # Under MUMPS's default ordering, one factorisation of this instance's chords takes many minutes.
    problem = dm.load(HARD / "logistic_degenerate_polyhedron.dat")
    stopped = dm.verify(problem, time_limit=4)
    solution = dm.solve(problem)
    assert stopped.lower <= solution.upper
    assert solution.lower <= stopped.upper


def test_a_sample_spread_over_all_its_chords_gains_few_knots():
    knots = coarse_knots(1)
    chords = np.arange(1, 9)
    margins = (knots[:-1, 0] + knots[1:, 0]) / 2
    assert len(knots) < len(refined(knots, np.zeros(8, int), chords, margins, np.ones(8))) <= len(knots) + 8


@pytest.mark.parametrize("seed", [2000908, 2001540, 2002268])
def test_three_classes_in_a_polyhedron_are_certified(seed):
    """Reducing the solvers' masses cannot cancel their last gradient, of about 1e-10."""
    problem, _ = random_problem(seed, 1.0)
    assert solved(problem).value == pytest.approx(dm.solve(problem.dual_model()).value, rel=1e-6, abs=1e-9)
