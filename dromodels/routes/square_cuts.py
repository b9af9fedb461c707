"""Cutting planes for a ready problem with a squared loss. They take every ball and every support."""

from collections.abc import Iterator

from dromodels.interfaces import Candidate, Problem, Request, Route, SampledProblem
from dromodels.losses.squared import SquaredLoss

# Up to this many numbers in the samples, an exact dual is solved sooner than a dozen masters.
_SMALL_TABLE = 5_000
# Each cut has a row for each column, so a dozen of them are smaller than the dual only for a table this tall.
_ROWS_PER_COLUMN = 12


class SquareCutsRoute(Route):
    """The list of routes has it twice: before the explicit dual if that is inexact or large, and otherwise after it."""

    def __init__(self, *, before_dual: bool) -> None:
        self.before_dual = before_dual

    def takes(self, problem: Problem, request: Request) -> bool:
        if not (isinstance(problem, SampledProblem) and problem.axes and request.solver == "auto"):
            return False
        loss = problem.loss_of(problem.zero_decision())
        if not (isinstance(loss, SquaredLoss) and problem.is_bounded_by_plans):
            return False
        ambiguity_set = problem.ambiguity_set
        n_rows, n_columns = ambiguity_set.samples.shape
        is_large = n_rows * n_columns > _SMALL_TABLE and n_rows > _ROWS_PER_COLUMN * n_columns
        is_better = is_large or loss.approximation(ambiguity_set) is not None
        return is_better == self.before_dual

    def candidates(self, problem: SampledProblem, request: Request) -> Iterator[Candidate]:
        # Listing the routes must not import Pyomo.
        from dromodels.routes.square_master import cut_candidates

        return cut_candidates(problem, request)
