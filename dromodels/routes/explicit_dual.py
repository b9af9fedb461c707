"""The general route for one loss and one ambiguity set: state the dual in Pyomo, and give it to a conic solver."""

from collections.abc import Iterator

from dromodels.interfaces import Candidate, Problem, Request, Route, SampledProblem
from dromodels.routes.structured import STRUCTURED


class ExplicitDualRoute(Route):
    def takes(self, problem: Problem, request: Request) -> bool:
        if not isinstance(problem, SampledProblem) or request.solver == STRUCTURED or not problem.is_bounded_by_plans:
            return False
        if request.solver != "auto" or request.earlier is None:
            return True
        return problem.loss_of(problem.zero_decision()).is_worth_a_program(problem.ambiguity_set)

    def candidates(self, problem: SampledProblem, request: Request) -> Iterator[Candidate]:
        # Pyomo takes longer to import than the structured routes take to finish.
        from dromodels.routes.stated_dual import dual_candidates

        return dual_candidates(problem, request)
