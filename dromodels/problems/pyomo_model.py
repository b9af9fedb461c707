"""A user's own Pyomo model as a problem."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.certificate.user_model.judge import ModelJudge
from dromodels.certificate.user_model.reasons import reasons
from dromodels.deadline import Deadline
from dromodels.interfaces import Request, Search
from dromodels.losses.loss import Loss
from dromodels.models import external
from dromodels.models.user_model import UserModel, user_model
from dromodels.problems.fixed import Fixed
from dromodels.results.solution import Solution, Status
from dromodels.routes.driver import solve_problem
from dromodels.routes.pyomo_model import HasModel

_OWN_SOLVERS = ("auto", "highs", "ipopt", "clarabel")


def as_model_solver(solver: Any) -> Any:
    """The name of one of our back ends, or else a Pyomo solver object."""
    return solver if isinstance(solver, str) and solver in _OWN_SOLVERS else external.require(solver, _OWN_SOLVERS)


@contextmanager
def model_problem(model: Any) -> Iterator["ModelProblem"]:
    """The model as it stands now. If no decision is returned, or on any error, its variables keep their values."""
    with user_model(model) as compiled:
        before = compiled.saved_values()
        problem = ModelProblem(compiled)
        try:
            yield problem
        finally:
            if not problem.holds_decision:
                for variable, value in before:
                    variable.set_value(value, skip_validation=True)


class ModelProblem(HasModel):
    """Its certificate is its judge, which knows every bound and the best point."""

    def __init__(self, model: UserModel) -> None:
        self.model = model
        self.holds_decision = False

    @property
    def sign(self) -> float:
        return self.model.compiled.sign

    def judge(self, deadline: Deadline) -> ModelJudge:
        return ModelJudge(self.model, _worst_case, deadline)

    def find_certificate(self, driver: Search) -> ModelJudge:
        judge = driver.search(self)
        judge.add_start()
        return judge

    def solution(self, certificate: ModelJudge, request: Request) -> Solution:
        """The variables and the blocks end with what is returned."""
        solution = certificate.loaded_solution(has_named_solver=not isinstance(request.solver, str))
        self.holds_decision = not math.isnan(solution.value)
        return solution if self.model.compiled.sign > 0 else solution.negated()

    def reasons(self, certificate: ModelJudge, status: Status, request: Request) -> list[str]:
        return reasons(certificate, status)


def _worst_case(loss: Loss, ambiguity_set: AmbiguitySet, names: Sequence[str] | None, request: Request) -> Solution:
    return solve_problem(Fixed(loss, ambiguity_set, names), request)
