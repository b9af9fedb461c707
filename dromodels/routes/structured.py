"""What the routes to the NumPy solvers have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

from dromodels.interfaces import Candidate, Problem, Request, Route

STRUCTURED = "structured"


class StructuredRoute(Route):
    """It gives one candidate, and may ignore the support. If that does not bind, the certificate accepts it."""

    def takes(self, problem: Problem, request: Request) -> bool:
        return request.solver in ("auto", STRUCTURED) and self.fits(problem)

    def candidates(self, problem: Any, request: Request) -> Iterator[Candidate]:
        yield self.candidate(problem, request)

    @abstractmethod
    def fits(self, problem: Problem) -> bool: ...

    @abstractmethod
    def candidate(self, problem: Any, request: Request) -> Candidate: ...
