"""Newton's method for hinge and logistic loss with more than two classes."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Problem, Request
from dromodels.routes.margins import HasMargins
from dromodels.routes.structured import STRUCTURED, StructuredRoute


class HasClasses(HasMargins):
    """Unless it has one margin, the decision is a row of coefficients and an intercept for each class."""

    @abstractmethod
    def memberships(self) -> Array:
        """By class and sample, whether the sample has that class."""


class ClassesRoute(StructuredRoute):
    def fits(self, problem: Problem) -> bool:
        if not isinstance(problem, HasClasses) or problem.has_one_margin:
            return False
        ambiguity_set = problem.ambiguity_set
        return (
            not isinstance(ambiguity_set.transport_stage, FiniteTransport) and ambiguity_set.reweighting_stage.is_smooth
        )

    def candidates(self, problem: HasClasses, request: Request) -> Iterator[Candidate]:
        # Every solve lists this route, and few need its solver.
        from dromodels.solvers.structured.classes import solve_classes

        margins = problem.margins()
        saddle = solve_classes(margins, problem.memberships(), problem.ambiguity_set, request.deadline)
        coefficients, intercepts = np.hsplit(saddle.theta, [margins.n_features])
        decision = dict(zip(problem.axes, (coefficients, intercepts.sum(axis=1)), strict=True))
        yield Candidate(decision, STRUCTURED, saddle.plan, saddle.price)
