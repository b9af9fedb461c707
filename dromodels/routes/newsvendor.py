"""A search over the budget's price, with a sort at each price, for a loss that is a sum over items."""

import numpy as np

from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Problem, Request, SampledProblem
from dromodels.routes.structured import STRUCTURED, StructuredRoute
from dromodels.solvers.structured.newsvendor import NewsvendorSolver, splits_by_item


class HasItems(SampledProblem):
    """The decision is a quantity of each item. Each unit over or under its demand has a cost."""

    holding: Array
    shortage: Array
    capacity: float | None


class NewsvendorRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        return isinstance(problem, HasItems) and splits_by_item(problem.ambiguity_set)

    def candidate(self, problem: HasItems, request: Request) -> Candidate:
        capacity = np.inf if problem.capacity is None else problem.capacity
        solver = NewsvendorSolver(problem.ambiguity_set, np.array([-problem.holding, problem.shortage]), capacity)
        quantities, plan, price = solver.solve(request.deadline)
        decision = dict.fromkeys(problem.axes, quantities)
        return Candidate(decision, STRUCTURED, plan, price, is_tidy=True, heeds_support=True)
