"""What the structured solvers take beyond the certificate, as measured, in bytes a sample."""

import numpy as np

from dromodels.losses.limits import require_within_limits
from dromodels.problems.base import Problem
from dromodels.problems.classification import Classification
from dromodels.problems.linear import MarginProblem
from dromodels.problems.newsvendor import Newsvendor

# On a smaller table no solver is near the limit, and certifying its first candidate checks the loss.
_SMALL_TABLE = 100_000
_PER_SAMPLE = 450
_PER_COLUMN = 40
_PER_COLUMN_WHEN_MERGING = 10
_PER_ITEM = 110
_PER_CLASS = 250


def require_enough_memory(problem: Problem) -> None:
    """Refuse a problem that is too large, before any solver runs."""
    if problem.ambiguity_set.samples.size > _SMALL_TABLE:
        zeros = {name: np.zeros(tuple(map(len, axes)))[()] for name, axes in problem.axes.items()}
        require_within_limits(problem.loss_of(zeros), problem.ambiguity_set, _solver_bytes(problem))


def _solver_bytes(problem: Problem) -> int:
    n_columns = problem.ambiguity_set.samples.shape[1]
    if isinstance(problem, Newsvendor):
        return _PER_ITEM * n_columns
    if not isinstance(problem, MarginProblem):
        return 0
    if _merges_rows(problem):
        return _PER_COLUMN_WHEN_MERGING * n_columns
    n_further_classes = len(problem.classes) - 2 if isinstance(problem, Classification) else 0
    return _PER_SAMPLE + _PER_COLUMN * n_columns + _PER_CLASS * n_further_classes


def _merges_rows(problem: MarginProblem) -> bool:
    """Whether the problem is a penalised one, whose solver works on few of the rows."""
    ambiguity_set = problem.ambiguity_set
    if isinstance(problem, Classification) or ambiguity_set.divergence is not None:
        return False
    if ambiguity_set.transport is None or ambiguity_set.wasserstein_order == 1:
        return True
    return ambiguity_set.wasserstein_order is not None and getattr(problem, "fit_intercept", True)
