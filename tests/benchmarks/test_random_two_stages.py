"""A quick part of the random run on two-stage models, and a check that it can fail."""

from dataclasses import replace

import pytest

import dromodels as dm
from benchmarks.reliability import two_stage
from benchmarks.reliability.trials import Verdict


def test_random_two_stage_models_match_brute_force():
    trials = [two_stage.run(seed) for seed in range(24)]
    assert not [str(trial) for trial in trials if trial.verdict != Verdict.AGREES]


def test_huge_multipliers_of_a_poorly_scaled_node_prove_no_bound():
    assert two_stage.run(1417).verdict == Verdict.AGREES


@pytest.mark.parametrize("seed", [3003, 3018, 3048], ids=["no cost", "weights of 0", "a CVaR"])
def test_random_two_stage_models_verify(seed):
    problem, _ = two_stage.problem_of(two_stage.draw_instance(seed), seed)
    assert dm.verify(problem).verified


def test_a_wrong_value_is_found(monkeypatch):
    build = two_stage.problem_of
    monkeypatch.setattr(two_stage, "problem_of", lambda case, seed: build(replace(case, costs=1.01 * case.costs), seed))
    assert two_stage.run(1).verdict == Verdict.WRONG


def test_the_tip_of_a_cone_of_outcomes_does_not_spoil_the_list_of_pieces():
    assert two_stage.run(5233).verdict == Verdict.AGREES


def test_a_recourse_whose_cost_never_changes_is_certified():
    """The proof's allowance of 1e-10 is then all that separates the worst case from the mean."""
    trial = two_stage.run(3500077)
    assert trial.verdict == Verdict.AGREES, str(trial)


def test_the_worst_case_follows_a_steepest_piece_that_only_a_proof_finds():
    trial = two_stage.run(5000110)
    assert trial.verdict == Verdict.AGREES, str(trial)
