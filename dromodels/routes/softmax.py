"""Newton's method for logistic loss with several classes, under a ball that only reweights."""

from abc import abstractmethod

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NoTransport
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Problem, Request
from dromodels.routes.margins import HasMargins
from dromodels.routes.structured import STRUCTURED, StructuredRoute


class HasClasses(HasMargins):
    """The decision is a row of coefficients and an intercept for each class."""

    @property
    @abstractmethod
    def is_softmax(self) -> bool: ...

    @abstractmethod
    def memberships(self) -> Array:
        """By class and sample, whether the sample has that class."""


class SoftmaxRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        if not (isinstance(problem, HasClasses) and problem.is_softmax):
            return False
        ambiguity_set = problem.ambiguity_set
        return isinstance(ambiguity_set.transport_stage, NoTransport) and ambiguity_set.reweighting_stage.is_smooth

    def candidate(self, problem: HasClasses, request: Request) -> Candidate:
        # Every solve lists this route, and few need its solver.
        from dromodels.solvers.structured.softmax import solve_softmax

        ambiguity_set = problem.ambiguity_set
        margins = problem.margins().take(ambiguity_set.active)
        saddle = solve_softmax(margins, problem.memberships()[:, ambiguity_set.active], ambiguity_set, request.deadline)
        rows = ambiguity_set.rows
        plan = TransportPlan(rows, rows, saddle.mass, np.zeros((1, len(rows)), int), shares=saddle.shares)
        coefficients, intercepts = np.hsplit(saddle.theta, [margins.n_features])
        decision = dict(zip(problem.axes, (coefficients, intercepts.sum(axis=1)), strict=True))
        return Candidate(decision, STRUCTURED, plan, saddle.price)
