"""A search over the budget's price, with a sort at each price, for a loss that is a sum over items."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Problem, Request, Route, SampledProblem
from dromodels.losses.max_affine import FEW_PIECES, n_multiplied
from dromodels.losses.pieces import Pieces
from dromodels.routes.structured import STRUCTURED, StructuredRoute
from dromodels.solvers.structured.newsvendor import NewsvendorSolver, splits_by_item


class HasItems(SampledProblem):
    """The decision is a quantity of each item. Each unit over or under its demand has a cost."""

    holding: Array
    shortage: Array
    capacity: float | None

    @abstractmethod
    def item_losses(self, quantities: Array) -> list[Pieces]: ...


class NewsvendorRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        return isinstance(problem, HasItems) and splits_by_item(problem.ambiguity_set)

    def candidates(self, problem: HasItems, request: Request) -> Iterator[Candidate]:
        capacity = np.inf if problem.capacity is None else problem.capacity
        solver = NewsvendorSolver(problem.ambiguity_set, np.array([-problem.holding, problem.shortage]), capacity)
        quantities, plan, price = solver.solve(request.deadline)
        decision = dict.fromkeys(problem.axes, quantities)
        yield Candidate(decision, STRUCTURED, plan, price, is_tidy=True, heeds_support=True)


class CoupledItemsRoute(Route):
    """Where a move ties many items together, the newsvendor is solved as a model with one block."""

    def takes(self, problem: Problem, request: Request) -> bool:
        if request.solver not in ("auto", STRUCTURED) or not isinstance(problem, HasItems):
            return False
        return n_multiplied(problem.item_losses(np.zeros(len(problem.holding))), problem.ambiguity_set) > FEW_PIECES

    def candidates(self, problem: HasItems, request: Request) -> Iterator[Candidate]:
        # Pyomo takes longer to import than the other routes take to finish.
        from dromodels.routes.coupled_maxima import coupled_candidates

        return coupled_candidates(problem, lambda decision: problem.item_losses(decision["quantities"]), request)
