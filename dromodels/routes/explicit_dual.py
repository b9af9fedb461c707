"""The general route for one loss and one ambiguity set: state the dual in Pyomo, and give it to a conic solver."""

from collections.abc import Iterator

from dromodels.interfaces import Candidate, Problem, Request, Route, SampledProblem
from dromodels.routes.structured import STRUCTURED


class ExplicitDualRoute(Route):
    def takes(self, problem: Problem, request: Request) -> bool:
        return isinstance(problem, SampledProblem) and request.solver != STRUCTURED

    def candidates(self, problem: SampledProblem, request: Request) -> Iterator[Candidate]:
        # Pyomo takes longer to import than the structured routes take to finish.
        from dromodels.routes.stated_dual import dual_candidates

        return dual_candidates(problem, request)
