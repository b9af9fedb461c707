"""Asks one solver after another for a candidate, until the certificate accepts one."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from dromodels.certificate.optimality import Certificate, Judge, better
from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.problems.base import Candidate, Decision, Problem
from dromodels.problems.presolve.loose_limits import meets_limits, with_all_facets, without_loose_limits
from dromodels.problems.presolve.outliers import Outliers


@dataclass
class Routes:
    """How one call solves its problem and that problem's variants. `start` is a nearby problem's decision.

    Once there is an answer, a refused route only adds to `refusals`, and no program is built after the deadline.
    """

    solver: str
    deadline: Deadline
    start: Decision | None = None
    has_answer: bool = False
    refusals: list[str] = field(default_factory=list)

    def solve(self, problem: Problem, outliers: Outliers | None = None) -> Certificate | None:
        """The best certificate found. Its gap does not count what `outliers` add to the loss."""
        relaxed = without_loose_limits(problem)
        found = None if relaxed is None else self._solve_as_stated(relaxed, outliers)
        if found is None or not meets_limits(problem, found):
            return self._solve_as_stated(problem, outliers)
        found = with_all_facets(problem, found)
        return found if found.is_optimal else better(found, self._solve_as_stated(problem, outliers))

    def _solve_as_stated(self, problem: Problem, outliers: Outliers | None) -> Certificate | None:
        judge = Judge(problem, outliers, self.deadline)
        try:
            for candidate in self.candidates(problem):
                self.has_answer = True
                best = judge.add(candidate)
                if best is not None and best.is_optimal:
                    break
        except InputError as refusal:
            if not self.has_answer:
                raise
            self.refusals.append(str(refusal))
        return judge.best

    def candidates(self, problem: Problem) -> Iterator[Candidate]:
        candidate = problem.structured(self.deadline, self.start) if self.solver in ("auto", "structured") else None
        if candidate is not None:
            yield candidate
        elif self.solver == "structured":
            raise InputError(
                "No structured solver takes this problem with this ball and norm. Use solver='auto', "
                "which falls back on a general one."
            )
        if self.solver != "structured" and not (self.has_answer and self.deadline.passed):
            from dromodels.problems.programs import general_candidates

            yield from general_candidates(problem, self.solver, self.deadline, candidate)
