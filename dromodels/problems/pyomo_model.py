"""A user's own Pyomo model as a problem."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.certificate.user_model.judge import ModelJudge
from dromodels.certificate.user_model.reasons import reasons
from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.interfaces import Request, Search
from dromodels.losses.loss import Loss
from dromodels.models import external
from dromodels.models.suffixes import load_prices
from dromodels.models.user_model import UserModel, user_model
from dromodels.problems.fixed import Fixed
from dromodels.results.solution import Solution, Status
from dromodels.routes.driver import solve_problem
from dromodels.routes.pyomo_model import HasModel

_OWN_SOLVERS = ("auto", "structured", "highs", "ipopt", "clarabel")
_DISCRETE_HAS_NO_PRICES = (
    "The Suffix dual is empty, since a model with integers or special ordered sets has no shadow prices. "
    "Fix those variables at their values, deactivate the sets, and solve again."
)
_WITHOUT_MOVES = "Restate that, or use a ball that moves nothing, such as a DivergenceBall."
_NO_MULTIPLIERS = "The Suffix dual is empty, since no solver gave multipliers that belong to this answer."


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
        self.certificate: ModelJudge | None = None

    @property
    def sign(self) -> float:
        return self.model.compiled.sign

    def judge(self, deadline: Deadline) -> ModelJudge:
        return ModelJudge(self.model, _worst_case, deadline)

    def find_certificate(self, driver: Search) -> ModelJudge:
        if driver.request.solver == "structured":
            _require_structure(self.model, "The solver 'structured'", "Use solver='auto'.")
        elif not self.model.has_explicit_duals:
            _require_structure(self.model, "Under this ball, a second stage or a long sum of maxima", _WITHOUT_MOVES)
        judge = driver.search(self)
        judge.add_start()
        return judge

    def solution(self, certificate: ModelJudge, request: Request) -> Solution:
        """The variables, the blocks and any Suffix `dual` end with what is returned."""
        self.certificate = certificate
        solution = certificate.loaded_solution()
        self.holds_decision = not math.isnan(solution.value)
        if self.holds_decision and self.model.dual_suffixes:
            solution = replace(solution, notes=(*solution.notes, *self._load_prices(certificate)))
        return solution if self.model.compiled.sign > 0 else solution.negated()

    def _load_prices(self, certificate: ModelJudge) -> list[str]:
        """Returns the notes on why there are none."""
        prices = certificate.prices()
        if prices is None:
            return [_DISCRETE_HAS_NO_PRICES if self.model.is_discrete else _NO_MULTIPLIERS]
        load_prices(self.model.dual_suffixes, prices)
        return []

    def reasons(self, certificate: ModelJudge, status: Status, request: Request) -> list[str]:
        return reasons(certificate, status)


def _require_structure(model: UserModel, subject: str, remedy: str) -> None:
    compiled = model.compiled
    if not model.blocks:
        cause = "works on blocks such as dm.WorstCaseExpectation, and this model has no active one"
    elif compiled.special_sets:
        cause = f"cannot take the special ordered set {compiled.special_sets[0].name}"
    elif compiled.unproved:
        owner, reason = compiled.unproved[0]
        cause = f"needs a convex model, and {owner.name} is not proved convex: {reason}"
    else:
        return
    raise InputError(f"{subject} {cause}. {remedy}")


def _worst_case(loss: Loss, ambiguity_set: AmbiguitySet, names: Sequence[str] | None, request: Request) -> Solution:
    return solve_problem(Fixed(loss, ambiguity_set, names), request)
