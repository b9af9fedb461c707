"""The one driver: it asks each route that takes a problem for candidates, until the problem's judge is content."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dromodels.controls import (
    DEFAULT_GAP,
    FINEST_GAP,
    Controls,
    EarlyStop,
    controlled_by,
    current_controls,
    is_solving,
)
from dromodels.inputs import InputError
from dromodels.interfaces import Judge, Problem, Request, Route, SampledProblem
from dromodels.progress import Progress, shown_progress
from dromodels.results.balls_in_use import BallInUse
from dromodels.results.solution import Solution, Status
from dromodels.routes.listing import ROUTES
from dromodels.threads import one_thread


# Overflow and 0/0 arise where a trial price or step is hopeless. The certificate judges the result.
@np.errstate(all="ignore")
def solve_problem(problem: Problem, request: Request) -> Solution:
    """Routes run under the request's controls. Everything else here only checks, and heeds nothing but the gap."""
    with one_thread(), shown_progress(tee=request.tee, is_nested=is_solving()) as progress:
        driver = Driver(problem, request, _controls_for(request, progress))
        with controlled_by(driver.controls.for_checking()):
            return driver.solve()


def _controls_for(request: Request, progress: Progress) -> Controls:
    gap = max(request.gap, FINEST_GAP)
    if is_solving():
        # A solve that serves another must be at least as exact.
        gap = min(gap, current_controls().gap)
    options = request.solver_options or {}
    return Controls(gap, request.solver, options, progress, EarlyStop.for_gap(gap), n_workers=request.n_workers)


@dataclass
class Driver:
    """Serves one call, which may search several variants of its problem.

    Once there is an answer, no route starts after the deadline, and one that refuses the problem only adds a note.
    """

    problem: Problem
    request: Request
    controls: Controls
    has_answer: bool = False
    refusals: list[str] = field(default_factory=list)

    def solve(self) -> Solution:
        certificate = self.problem.find_certificate(self)
        solution = self.problem.solution(certificate, self.request)
        if solution.status != Status.OPTIMAL or solution.gap > self.request.gap:
            solution = self._explained(solution, certificate)
        if self.controls.notes:
            solution = replace(solution, notes=(*solution.notes, *self.controls.notes))
        if isinstance(self.problem, SampledProblem):
            solution = replace(solution, balls=(BallInUse.of(self.problem.ambiguity_set, self.problem.columns),))
        return solution

    def _explained(self, solution: Solution, certificate: Any) -> Solution:
        """A solution that is not optimal, with the status and the notes that say why."""
        request = self.request
        status = solution.status
        is_gap_too_tight = min(request.gap, self.controls.gap) < solution.gap <= DEFAULT_GAP
        if is_gap_too_tight or (status == Status.INACCURATE and self._was_cut_short(solution)):
            status = Status.FEASIBLE
        if status in (Status.FEASIBLE, Status.INACCURATE) and request.deadline.passed:
            status = Status.TIME_LIMIT
        if is_gap_too_tight and status == Status.FEASIBLE:
            reasons = [
                f"The bounds agree to a gap of {solution.gap:.1e}. Rounding and the solvers' tolerances keep them from "
                "agreeing better, so a smaller gap cannot be certified. Ask for a larger one."
            ]
        else:
            reasons = self.problem.reasons(certificate, status, request)
        if request.solver_options and status == Status.INACCURATE:
            reasons.append("The solver_options may have stopped the solver early. To accept a wider gap, set gap.")
        return replace(solution, status=status, notes=(*solution.notes, *reasons, *self.refusals))

    def _was_cut_short(self, solution: Solution) -> bool:
        """Whether a decision's value is guaranteed, and the route that might have closed the gap refused to try."""
        return bool(self.refusals) and isinstance(self.problem, SampledProblem) and solution.upper < math.inf

    def search(self, problem: Problem, *, from_start: bool = True) -> Any:
        self.controls.progress.sign = problem.sign if problem is self.problem else None
        judge = problem.judge(self.request.deadline)
        request = self.request if from_start else replace(self.request, start=None)
        is_taken = False
        for route in ROUTES:
            if judge.is_settled or (is_taken and self.has_answer and request.deadline.passed):
                break
            if route.takes(problem, request):
                is_taken = True
                request = self._ask(route, problem, request, judge)
        if not (is_taken or judge.is_settled):
            raise InputError(
                f"No {request.solver} solver takes this problem with this ball and norm. Use solver='auto'."
            )
        return judge.certificate

    def _ask(self, route: Route, problem: Problem, request: Request, judge: Judge) -> Request:
        """Returns the request for the next route."""
        self.controls.progress.route(route.name)
        try:
            with controlled_by(route.controls_for(problem, request, self.controls)):
                for candidate in route.candidates(problem, request):
                    request = replace(request, earlier=candidate)
                    self._certify(candidate, judge)
                    if judge.is_settled or self._has_stopped_too_early(judge):
                        break
        except InputError as refusal:
            if not self.has_answer:
                raise
            self.refusals.append(str(refusal))
            return request
        if self._has_stopped_too_early(judge):
            self.controls.early_stop.tighten(judge.standing.gap / self.controls.gap)
            return self._ask(route, problem, request, judge)
        return request

    def _certify(self, candidate: Any, judge: Judge) -> None:
        with controlled_by(self.controls.for_checking()):
            judge.add(candidate)
        self.has_answer |= judge.has_answer
        self.controls.progress.bounds(judge.standing, "certified")

    def _has_stopped_too_early(self, judge: Judge) -> bool:
        """Whether branch and bound stopped at a gap that was small enough by its measure, but not by the judge's."""
        if self.controls.early_stop.reached is None or judge.is_settled or self.request.deadline.passed:
            return False
        return self.controls.gap < judge.standing.gap < math.inf
