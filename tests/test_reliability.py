"""Quick subsets of the random run and the fuzzing in `benchmarks/`."""

import pytest

from benchmarks import fuzzing, reliability


@pytest.mark.parametrize("first", [100, 140, 180])
def test_random_instances_are_certified_and_right(first):
    verdicts = [reliability.run(seed).verdict for seed in range(first, first + 40)]
    assert set(verdicts) <= {"certified, agrees", "certified, no reference"}
    assert verdicts.count("certified, agrees") >= 38


def test_readers_give_a_result_or_a_clear_error():
    tally, _ = fuzzing.fuzz(1500)
    assert len(tally) == 6
    assert min(tally.values()) > 50
