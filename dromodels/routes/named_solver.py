"""The route through any solver that Pyomo knows: one that the user names, or one that takes special ordered sets."""

from collections.abc import Iterator
from typing import Any

from dromodels.interfaces import Problem, Request, Route
from dromodels.routes.pyomo_model import HasModel, is_beyond_named_solver


class NamedSolverRoute(Route):
    def takes(self, problem: Problem, request: Request) -> bool:
        if not isinstance(problem, HasModel) or is_beyond_named_solver(problem, request):
            return False
        return not isinstance(request.solver, str) or bool(problem.model.compiled.special_sets)

    def candidates(self, problem: HasModel, request: Request) -> Iterator[Any]:
        # Listing the routes must not import Pyomo.
        from dromodels.routes.named_outcomes import named_outcomes

        return named_outcomes(problem.model, request)
