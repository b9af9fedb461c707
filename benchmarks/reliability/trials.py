"""The outcome of one trial."""

import traceback
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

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
