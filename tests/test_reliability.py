"""Quick subsets of the random run and the fuzzing in `benchmarks/`."""

import numpy as np
import pytest

import dromodels as dm
from benchmarks import fuzzing, reliability
from dromodels.losses.logistic_chords import coarse_knots, refined


@pytest.mark.parametrize("first", [100, 140, 180])
def test_random_instances_are_certified_and_right(first):
    verdicts = [reliability.run(seed).verdict for seed in range(first, first + 40)]
    assert set(verdicts) <= {"certified, agrees", "certified, no reference"}
    assert verdicts.count("certified, agrees") >= 38


@pytest.mark.parametrize("seed", [157, 229, 397, 605, 733, 925])
def test_hard_logistic_instances(seed):
    assert reliability.run(seed).verdict.startswith("certified")


def test_a_tall_primal_does_not_crash_highs():
    assert reliability.run(1193).verdict == "certified, agrees"


def test_a_time_limit_ends_ipopt_on_a_large_degenerate_program():
    # Under MUMPS's default ordering, one factorisation of this instance's chords takes many minutes.
    problem = reliability.random_problem(469, 1.0)[0]
    stopped, solution = dm.verify(problem, time_limit=4), dm.solve(problem)
    assert stopped.lower <= solution.upper
    assert solution.lower <= stopped.upper


def test_a_sample_spread_over_all_its_chords_gains_few_knots():
    knots, chords = coarse_knots(1), np.arange(1, 9)
    margins = (knots[:-1, 0] + knots[1:, 0]) / 2
    assert len(knots) < len(refined(knots, np.zeros(8, int), chords, margins, np.ones(8))) <= len(knots) + 8


def test_readers_give_a_result_or_a_clear_error():
    tally, _ = fuzzing.fuzz(1500)
    assert len(tally) == 6
    assert min(tally.values()) > 50
