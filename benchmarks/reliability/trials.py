"""The outcome of one trial."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import dromodels as dm

# Seconds for each tested solve.
TIME_LIMIT = 60


class Verdict(StrEnum):
    AGREES = "certified, agrees"
    BOUNDED = "no exact method, holds"
    NOT_CERTIFIED = "not certified"
    NO_REFERENCE = "no reference"
    WRONG = "WRONG"
    DUALITY_GAP = "PRIMAL AND DUAL DIFFER"
    CRASHED = "CRASHED"


# One of these fails a run.
FAILURES = (Verdict.WRONG, Verdict.DUALITY_GAP, Verdict.CRASHED)


@dataclass(frozen=True)
class Trial:
    seed: int
    subject: str
    verdict: Verdict
    reason: str
    seconds: float

    def __str__(self) -> str:
        details = " ".join(f"{self.reason} | {self.subject}".split())
        return f"{self.seed:5} {self.verdict:23}{self.seconds:5.1f} s  {details}"


def crash_report(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}: {error!s:.200}"


def scaled_trial(
    seed: int, scale: float, time_limit: float | None, draw: Callable, describe: Callable, judge: Callable
) -> Trial:
    """Solves `draw(seed, scale)`. The judge gets the solution, the scale, and the same draw in the unit 1."""
    subject = ""
    seconds = 0.0
    try:
        problem = draw(seed, scale)
        subject = f"x{scale:g} {describe(problem)}"
        started = time.perf_counter()
        solution = dm.solve(problem, time_limit=time_limit)
        seconds = time.perf_counter() - started
        return Trial(seed, subject, *judge(solution, scale, draw(seed, 1.0)), seconds)
    except Exception as error:
        return Trial(seed, subject, Verdict.CRASHED, crash_report(error), seconds)
