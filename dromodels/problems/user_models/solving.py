"""Solves a user's Pyomo model: the routes propose points and bounds until the best of each meet."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.certificate.user_model.assessing import Assessment, Assessor
from dromodels.certificate.user_model.reasons import solver_words, why_no_optimum, why_not_closed, why_stopped
from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.models import external
from dromodels.models.user_model import UserModel, user_model
from dromodels.problems.user_models.routes import OWN_SOLVERS, model_outcomes
from dromodels.results.solution import TOLERANCE, Solution, Status
from dromodels.solvers.conic.program import Outcome


@np.errstate(all="ignore")
def solve_model(model: Any, solver: Any, deadline: Deadline) -> Solution:
    """The variables end with the returned decision. If there is none, or on any error, they keep their values."""
    if not (isinstance(solver, str) and solver in OWN_SOLVERS):
        solver = external.require(solver, OWN_SOLVERS)
    with user_model(model) as problem:
        before = problem.saved_values()
        solution = None
        try:
            solution = _Search(problem, solver, deadline).solution()
        finally:
            if solution is None or math.isnan(solution.value):
                for variable, value in before:
                    variable.set_value(value, skip_validation=True)
        return solution if problem.compiled.sign > 0 else solution.negated()


class _Search:
    """Keeps the best feasible point and every lower bound. The objective is minimised here."""

    def __init__(self, model: UserModel, solver: Any, deadline: Deadline) -> None:
        self.model = model
        self.solver = solver
        self.deadline = deadline
        self.best: Assessment | None = None
        self.bounds: list[float] = []
        self.last: Outcome | None = None
        self.broken: str | None = None

    def solution(self) -> Solution:
        model = self.model
        for each in model.blocks:
            each.block.solution = None
        if contradiction := model.contradiction():
            return Solution(Status.INFEASIBLE, solver="numpy", notes=(contradiction,))
        model.fill_cancelled_variables()
        assessor = Assessor(model)
        refusals = []
        try:
            verdict = self._try_routes(assessor)
        except InputError as refusal:
            if self.best is None and (self.last is None or isinstance(self.solver, str)):
                raise
            verdict = None
            refusals.append(str(refusal))
        if not self._closes(self.best) and not (verdict and verdict.status == Status.UNBOUNDED):
            self._keep(assessor.of_start(self.deadline))
        if verdict is not None and (self.best is None or verdict.status == Status.UNBOUNDED):
            return Solution(verdict.status, solver=verdict.solver, notes=(why_no_optimum(model, verdict),))
        return self._explained(self._loaded(), refusals)

    def _try_routes(self, assessor: Assessor) -> Outcome | None:
        """Returns the outcome that proves that there is no optimum, if one does."""
        for outcome in model_outcomes(self.model, self.solver, self.deadline):
            self.last = outcome
            if outcome.status in (Status.INFEASIBLE, Status.UNBOUNDED):
                return outcome
            self.bounds.append(outcome.bound)
            if outcome.x is not None:
                self._keep(assessor.of_outcome(outcome, self.deadline))
            is_local_optimum = self.model.compiled.unproved and outcome.status == Status.OPTIMAL and not self.broken
            if self._closes(self.best) or (is_local_optimum and outcome.bound == -math.inf):
                break
        return None

    def _keep(self, found: Assessment | None) -> None:
        if found is None:
            return
        self.broken = found.broken
        if found.broken is None and (self.best is None or found.upper <= self.best.upper or self._closes(found)):
            self.best = found

    def _lower(self, best: Assessment | None) -> float:
        """The best bound that no feasible point contradicts."""
        ceiling = math.inf if best is None else best.upper + TOLERANCE * best.scale
        return max((bound for bound in self.bounds if bound <= ceiling and bound < math.inf), default=-math.inf)

    def _closes(self, best: Assessment | None) -> bool:
        return (
            best is not None and Solution.on_scale(self._lower(best), best.upper, best.scale).status == Status.OPTIMAL
        )

    def _loaded(self) -> Solution:
        best = self.best
        if best is None:
            return Solution(Status.INACCURATE, self._lower(best), solver=self.last.solver if self.last else "")
        self.model.compiled.load(best.x)
        for block, worst_case in best.worst_cases.items():
            block.solution = worst_case
        distribution = self.model.blocks[0].block.distribution if len(self.model.blocks) == 1 else None
        fields = {"decision": self.model.decision(), "distribution": distribution, "solver": best.solver}
        return Solution.on_scale(self._lower(best), best.upper, best.scale, **fields)

    def _explained(self, solution: Solution, refusals: list[str]) -> Solution:
        if solution.status == Status.OPTIMAL:
            if isinstance(self.solver, str) and not self.model.program.integer.any():
                return solution
            source = "branch and bound" if isinstance(self.solver, str) else solution.solver
            note = f"The bound on the best possible objective rests on the word of {source}."
            return replace(solution, notes=(note,))
        has_point = self.best is not None
        obstacle = why_not_closed(self.model)
        if self.deadline.passed:
            status = Status.TIME_LIMIT
        else:
            status = Status.FEASIBLE if has_point and obstacle else Status.INACCURATE
        notes = [obstacle] if obstacle else []
        if status != Status.FEASIBLE:
            notes.insert(0, why_stopped(status, self.last, self.broken, has_point))
        elif self.last is not None:
            notes[0] += solver_words(self.last)
        if solution.solver == "start":
            notes.append("No solver improved on the values that the model held, so they stay.")
        return replace(solution, status=status, notes=(*notes, *refusals))
