"""Quick parts of the random run on ready problems, and of the fuzzing."""

import pytest

from benchmarks import fuzzing
from benchmarks.reliability import ready_problems
from benchmarks.reliability.trials import Verdict


@pytest.mark.parametrize("first", [100, 140, 180])
def test_random_instances_are_certified_and_right(first, monkeypatch):
    # The verdict must not depend on the machine's speed.
    monkeypatch.setattr(ready_problems, "TIME_LIMIT", None)
    trials = [ready_problems.run(seed) for seed in range(first, first + 40)]
    exact = [trial for trial in trials if trial.verdict != Verdict.BOUNDED]
    assert not [str(trial) for trial in exact if trial.verdict not in (Verdict.AGREES, Verdict.NO_REFERENCE)]
    assert sum(trial.verdict == Verdict.AGREES for trial in exact) >= len(exact) - 2 >= 35


def test_readers_give_a_result_or_a_clear_error():
    # Any other exception ends the fuzzing. Each reader must also have met both kinds of file.
    tally, _ = fuzzing.fuzz(1500)
    readers = [reader.__name__ for reader in fuzzing.originals()]
    assert min(tally[reader, result] for reader in readers for result in ("read", "refused")) > 50
