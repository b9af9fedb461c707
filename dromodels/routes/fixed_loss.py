"""With nothing to decide, the certificate's own search over the budget's price finds the worst case."""

from collections.abc import Iterator

from dromodels.interfaces import Candidate, Problem, Request, SampledProblem
from dromodels.routes.structured import STRUCTURED, StructuredRoute


class FixedLossRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        return isinstance(problem, SampledProblem) and not problem.axes

    def candidates(self, problem: SampledProblem, request: Request) -> Iterator[Candidate]:
        yield Candidate({}, STRUCTURED)
