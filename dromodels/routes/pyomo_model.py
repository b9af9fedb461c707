"""The routes for a user's Pyomo model. Each `bound` that they give holds for the model as written.

They import the solvers only when asked, so that listing them costs a ready problem nothing.
"""

from collections.abc import Iterator
from typing import Any

from dromodels.interfaces import Problem, Request, Route
from dromodels.results.solution import Status


class HasModel(Problem):
    """`model` is a compiled `models.user_model.UserModel`."""

    model: Any


def _is_ours_to_solve(request: Request) -> bool:
    """We also step in where a named solver found no point or left the gap open, unless the user's limit stopped it."""
    if isinstance(request.solver, str):
        return True
    earlier = request.earlier
    return earlier is not None and (earlier.x is None or earlier.status not in (Status.FEASIBLE, Status.TIME_LIMIT))


class BlockRoute(Route):
    """Masters that do not grow with the samples, for a model that is proved convex."""

    def takes(self, problem: Problem, request: Request) -> bool:
        if not (isinstance(problem, HasModel) and problem.model.blocks and not problem.model.compiled.unproved):
            return False
        return _is_ours_to_solve(request) and _own_solver(request) in ("auto", "structured")

    def candidates(self, problem: HasModel, request: Request) -> Iterator[Any]:
        from dromodels.solvers.blocks.solving import block_outcomes

        return block_outcomes(problem.model.program, [each.term for each in problem.model.blocks], request.deadline)


class ConicRoute(Route):
    """The part of the model that is proved convex, which is usually all of it."""

    def takes(self, problem: Problem, request: Request) -> bool:
        return isinstance(problem, HasModel) and _is_ours_to_solve(request) and request.solver != "structured"

    def candidates(self, problem: HasModel, request: Request) -> Iterator[Any]:
        from dromodels.routes.model_outcomes import conic_outcomes

        return conic_outcomes(problem.model, _own_solver(request), request.deadline)


class LocalRoute(Route):
    """Ipopt, for a feasible point of a model that is not proved convex."""

    def takes(self, problem: Problem, request: Request) -> bool:
        return (
            isinstance(problem, HasModel)
            and bool(problem.model.compiled.unproved)
            and ConicRoute().takes(problem, request)
        )

    def candidates(self, problem: HasModel, request: Request) -> Iterator[Any]:
        from dromodels.routes.model_outcomes import local_outcomes

        return local_outcomes(problem.model, _own_solver(request), request.deadline)


def _own_solver(request: Request) -> str:
    return request.solver if isinstance(request.solver, str) else "auto"
