"""Says what stayed open in a ready problem that is not solved, and what to try."""

from dromodels.certify.solution import Status
from dromodels.problems.base import Problem
from dromodels.problems.certificate import Certificate


def reason(problem: Problem, found: Certificate | None, solver: str, status: Status) -> str:
    return ""
