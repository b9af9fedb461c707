"""The one driver: it asks each route that takes a problem for candidates, until the problem's judge is content."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dromodels.inputs import InputError
from dromodels.interfaces import Judge, Problem, Request, Route
from dromodels.results.solution import Solution, Status
from dromodels.routes.listing import ROUTES


# Overflow and 0/0 arise where a trial price or step is hopeless. The certificate judges the result.
@np.errstate(all="ignore")
def solve_problem(problem: Problem, request: Request) -> Solution:
    driver = Driver(request)
    certificate = problem.find_certificate(driver)
    solution = problem.solution(certificate, request)
    if solution.status == Status.OPTIMAL:
        return solution
    status = solution.status
    if status in (Status.FEASIBLE, Status.INACCURATE) and request.deadline.passed:
        status = Status.TIME_LIMIT
    notes = (*solution.notes, *problem.reasons(certificate, status, request), *driver.refusals)
    return replace(solution, status=status, notes=notes)


@dataclass
class Driver:
    """Serves one call, which may search several variants of its problem.

    Once there is an answer, no route starts after the deadline, and one that refuses the problem only adds a note.
    """

    request: Request
    has_answer: bool = False
    refusals: list[str] = field(default_factory=list)

    def search(self, problem: Problem, *, from_start: bool = True) -> Any:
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
        try:
            for candidate in route.candidates(problem, request):
                request = replace(request, earlier=candidate)
                judge.add(candidate)
                self.has_answer |= judge.has_answer
                if judge.is_settled:
                    break
        except InputError as refusal:
            if not self.has_answer:
                raise
            self.refusals.append(str(refusal))
        return request
