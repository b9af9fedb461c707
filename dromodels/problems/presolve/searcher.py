"""Has the driver search a problem, first without its loose limits."""

from dataclasses import dataclass

from dromodels.certificate.optimality import Certificate, better
from dromodels.deadline import Deadline
from dromodels.interfaces import SampledProblem, Search
from dromodels.problems.presolve.loose_limits import meets_limits, with_all_facets, without_loose_limits
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.variants import with_fields


@dataclass(frozen=True)
class Searcher:
    """`from_start` is false for a shifted problem, in which the caller's start means nothing."""

    driver: Search
    from_start: bool = True

    @property
    def deadline(self) -> Deadline:
        return self.driver.request.deadline

    def solve(self, problem: SampledProblem, outliers: Outliers | None = None) -> Certificate | None:
        """The best certificate found. Its gap must also close beside the loss less what `outliers` add to it."""
        if outliers is not None:
            problem = with_fields(problem, outliers=outliers)
        relaxed = without_loose_limits(problem)
        found = None if relaxed is None else self._as_stated(relaxed)
        if found is not None:
            found = with_all_facets(problem, found)
            if not meets_limits(problem, found):
                # Drawn into the limits, the answer may still be good enough.
                found = problem.judge(self.deadline).add(found.candidate)
        if found is not None and found.is_optimal:
            return found
        return better(found, self._as_stated(problem))

    def _as_stated(self, problem: SampledProblem) -> Certificate | None:
        return self.driver.search(problem, from_start=self.from_start)
