"""Keeps the best feasible point of a user's model and every lower bound, until the two meet."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

from dromodels.certificate.user_model.assessing import Assessment, Assessor
from dromodels.certificate.user_model.prices import Pricing, shadow_prices
from dromodels.certificate.user_model.worst_cases import SolveFixed
from dromodels.deadline import Deadline
from dromodels.models.user_model import UserModel
from dromodels.progress import Bounds
from dromodels.results.solution import TOLERANCE, Solution, Status
from dromodels.solvers.conic.big_m import big_m_rows
from dromodels.solvers.conic.program import Outcome


class ModelJudge:
    """The objective is minimised here. `verdict` is an outcome that proves that there is no optimum."""

    def __init__(self, model: UserModel, solve_fixed: SolveFixed, deadline: Deadline) -> None:
        self.model = model
        self.deadline = deadline
        self.best: Assessment | None = None
        # Each lower bound, with whose word it rests on, if anybody's.
        self.bounds: dict[float, str] = {}
        self.verdict: Outcome | None = None
        self.last: Outcome | None = None
        self.broken: str | None = None
        self.pricing = Pricing(model) if model.needs_prices else None
        self.contradiction = model.contradiction()
        for each in model.blocks:
            each.block.keep_solution(None)
        if self.contradiction is not None:
            self.verdict = Outcome("numpy", Status.INFEASIBLE)
            return
        model.fill_cancelled_variables()
        self.assessor = Assessor(model, solve_fixed)

    @property
    def certificate(self) -> "ModelJudge":
        return self

    @property
    def standing(self) -> Bounds:
        if self.best is None:
            return Bounds(self._lower(None))
        proved = Solution.on_scale(self._lower(self.best), self.best.upper, self.best.scale)
        return Bounds(proved.lower, proved.upper, proved.gap)

    @property
    def has_answer(self) -> bool:
        return self.best is not None

    @property
    def is_settled(self) -> bool:
        if self.verdict is not None:
            return True
        if self._closes(self.best):
            # A named solver may give no multipliers, and then our own routes must.
            return self.pricing is None or self._priced_outcome() is not None
        return self._has_local_optimum()

    def add(self, outcome: Outcome) -> None:
        if outcome.status == Status.UNBOUNDED and self.model.compiled.special_sets:
            # The ray is one of the model without its sets.
            return
        self.last = outcome
        if outcome.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            self.verdict = outcome
            return
        self.bounds[outcome.bound] = outcome.bound_source
        found = None
        if outcome.x is not None and not self._closes(self.best):
            found = self.assessor.of_outcome(outcome, self.deadline)
            self._keep(found)
        if self.pricing is not None:
            self.pricing.add(outcome, found)

    def add_start(self) -> None:
        """The plan that the model held competes too, unless the question is closed."""
        is_unbounded = self.verdict is not None and self.verdict.status == Status.UNBOUNDED
        if not (self.contradiction or is_unbounded or self._closes(self.best)):
            self._keep(self.assessor.of_start(self.deadline))
        if self.best is not None and not is_unbounded:
            self.verdict = None

    @cached_property
    def big_m_names(self) -> list[str]:
        """The constraints whose M was too large, if that is what keeps the gap open."""
        program = self.model.program
        return [self.model.compiled.owners[row].name for row in big_m_rows(program)] if program.integer.any() else []

    def why_inexact(self) -> str | None:
        """Why some block's worst case at the best point may have no exact method."""
        if self.best is None:
            return None
        for each in self.model.blocks:
            if reason := each.term.loss_at(self.best.x).on(each.term.ambiguity_set).why_inexact():
                return f"In {each.block.name}: {reason}"
        return None

    def loaded_solution(self) -> Solution:
        """What is proved. The best point, if there is one, is loaded into the model."""
        model = self.model
        best = self.best
        if self.verdict is not None:
            return Solution(self.verdict.status, solver=self.verdict.solver)
        if best is None:
            return Solution(Status.INACCURATE, self._lower(None), solver=self.last.solver if self.last else "")
        model.compiled.load(best.x)
        for block, worst_case in best.worst_cases.items():
            block.keep_solution(worst_case.solution)
        solution = Solution.on_scale(
            self._lower(best),
            best.upper,
            best.scale,
            decision=model.decision(),
            distribution=model.blocks[0].block.distribution if len(model.blocks) == 1 else None,
            solver=best.solver,
        )
        if solution.status != Status.OPTIMAL:
            has_obstacle = model.compiled.unproved or self.big_m_names or self.why_inexact()
            return replace(solution, status=Status.FEASIBLE) if has_obstacle else solution
        if source := self.bounds[self._lower(best)]:
            note = f"The bound on the best possible objective rests on the word of {source}."
            return replace(solution, notes=(note,))
        return solution

    def prices(self) -> dict[Any, float] | None:
        """The shadow prices at the best point, if they were asked for and some solver's multipliers belong to it."""
        outcome = self._priced_outcome()
        return None if outcome is None else shadow_prices(self.model.compiled, outcome)

    def _priced_outcome(self) -> Outcome | None:
        return None if self.pricing is None or self.best is None else self.pricing.outcome_for(self.best)

    def _keep(self, found: Assessment | None) -> None:
        if found is None:
            return
        self.broken = found.broken
        if found.broken is None and (self.best is None or found.upper <= self.best.upper or self._closes(found)):
            self.best = found

    def _lower(self, best: Assessment | None) -> float:
        """The best bound that this feasible point does not contradict."""
        ceiling = math.inf if best is None else best.upper + TOLERANCE * best.scale
        return max((bound for bound in self.bounds if bound <= ceiling and bound < math.inf), default=-math.inf)

    def _closes(self, best: Assessment | None) -> bool:
        if best is None:
            return False
        return Solution.on_scale(self._lower(best), best.upper, best.scale).status == Status.OPTIMAL

    def _has_local_optimum(self) -> bool:
        last = self.last
        if not self.model.compiled.unproved or last is None or self.broken is not None:
            return False
        return last.status == Status.OPTIMAL and last.bound == -math.inf
