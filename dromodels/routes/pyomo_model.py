"""The routes for a user's Pyomo model. Each `bound` that they give holds for the model as written.

They import the solvers only when asked, so that listing them costs a ready problem nothing.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dromodels.controls import Controls
from dromodels.interfaces import Problem, Request, Route
from dromodels.results.solution import Status

# Where the optimal value is smooth, multipliers are only as exact as the root of the gap that they prove.
_GAP_FOR_PRICES = 1e-9


class HasModel(Problem):
    """`model` is a compiled `models.user_model.UserModel`."""

    model: Any
    # See `Controls`.
    only_counts: bool = False


def is_beyond_named_solver(problem: HasModel, request: Request) -> bool:
    """Whether the user names a solver that cannot take the model as it stands, and we can stand in."""
    if isinstance(request.solver, str):
        return False
    from dromodels.routes.named_search import needs_our_routes

    return needs_our_routes(problem.model, request.solver)


def _is_ours_to_solve(problem: HasModel, request: Request) -> bool:
    """We also step in where a named solver found no point or left the gap open, unless the user's limit stopped it."""
    if isinstance(request.solver, str) or is_beyond_named_solver(problem, request):
        return True
    earlier = request.earlier
    return earlier is not None and (earlier.x is None or earlier.status not in (Status.FEASIBLE, Status.TIME_LIMIT))


class _ConvexRoute(Route):
    """If the model is beyond the named solver, that still does any branch and bound."""

    def controls_for(self, problem: HasModel, request: Request, controls: Controls) -> Controls:
        if not (is_beyond_named_solver(problem, request) and problem.model.is_discrete):
            return controls
        from dromodels.routes.named_search import branch_and_bound

        return replace(controls, branch_and_bound=branch_and_bound(request))

    def candidates(self, problem: HasModel, request: Request) -> Iterator[Any]:
        outcomes = self._outcomes(problem.model, request)
        if not is_beyond_named_solver(problem, request):
            return outcomes
        from dromodels.routes.named_search import credited

        return credited(outcomes, problem.model, request.solver)

    @abstractmethod
    def _outcomes(self, model: Any, request: Request) -> Iterator[Any]: ...


class BlockRoute(_ConvexRoute):
    """Masters that do not grow with the samples, for a model that is proved convex."""

    def takes(self, problem: Problem, request: Request) -> bool:
        if not (isinstance(problem, HasModel) and problem.model.blocks and not problem.model.compiled.unproved):
            return False
        solvers = ("auto", "structured") if problem.model.has_explicit_duals else ("auto", "structured", "highs")
        return _is_ours_to_solve(problem, request) and _own_solver(request) in solvers

    def controls_for(self, problem: HasModel, request: Request, controls: Controls) -> Controls:
        if problem.model.needs_prices:
            controls = replace(controls, gap=min(controls.gap, _GAP_FOR_PRICES))
        return super().controls_for(problem, request, replace(controls, only_counts=problem.only_counts))

    def _outcomes(self, model: Any, request: Request) -> Iterator[Any]:
        from dromodels.solvers.blocks.solving import block_outcomes

        return block_outcomes(model.program, [each.term for each in model.blocks], request.deadline)


class ConicRoute(_ConvexRoute):
    """The part of the model that is proved convex, which is usually all of it."""

    def takes(self, problem: Problem, request: Request) -> bool:
        if not isinstance(problem, HasModel) or request.solver == "structured" or not problem.model.has_explicit_duals:
            return False
        # Stating the duals can take far longer than the time limit that another route has just used up.
        is_too_late = request.deadline.passed and BlockRoute().takes(problem, request)
        return not is_too_late and _is_ours_to_solve(problem, request)

    def _outcomes(self, model: Any, request: Request) -> Iterator[Any]:
        from dromodels.routes.model_outcomes import conic_outcomes

        return conic_outcomes(model, _own_solver(request), request.deadline)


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
