"""What the routes to the NumPy solvers have in common."""

from abc import abstractmethod

from dromodels.interfaces import Problem, Request, Route

STRUCTURED = "structured"


class StructuredRoute(Route):
    """It may ignore the support. If that does not bind, the certificate accepts it."""

    def takes(self, problem: Problem, request: Request) -> bool:
        return request.solver in ("auto", STRUCTURED) and self.fits(problem)

    @abstractmethod
    def fits(self, problem: Problem) -> bool: ...
