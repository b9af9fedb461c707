"""A problem with one loss, certified by our own bounds after its offsets, outliers and loose limits are taken out."""

import math
from dataclasses import replace
from typing import Any, Self

from dromodels.certificate.optimality import Certificate, Judge, better
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Decision, LossSizes, Request, SampledProblem, Search
from dromodels.losses.loss import SampledLoss
from dromodels.problems.presolve.offsets import Shift, large_offsets
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.pulling_in import solve_past_outliers
from dromodels.problems.presolve.searcher import Searcher
from dromodels.problems.presolve.targets import Targets
from dromodels.problems.presolve.variants import with_fields
from dromodels.problems.reasons import ignores_support, reason
from dromodels.results.solution import Labelled, Solution, Status

# On a smaller table no solver is near the memory limit, and certifying the first candidate checks the loss.
_SMALL_TABLE = 100_000
# An exact fit, or an allocation to cash, has no loss. Its gap is judged against this share of the data's variation.
SMALL_SHARE = 1e-2
# General solvers reach an optimum of 0 to this many times the rounding of its terms.
_NEAR_ZERO = 100


class PresolvedProblem(SampledProblem):
    """Subclasses are frozen dataclasses. `outliers` is set only on the variants that the presolve makes."""

    outliers: Outliers | None = None
    _knows_outliers = False

    def judge(self, deadline: Deadline) -> Judge:
        return Judge(self, deadline, None if self.outliers is None else self.outliers.gap_without_them)

    def find_certificate(self, driver: Search) -> Certificate | None:
        if self.ambiguity_set.samples.size > _SMALL_TABLE:
            self.loss_of(self.zero_decision()).require_within_limits(self.ambiguity_set, self.solver_bytes())
        shift = self.centring()
        hint = driver.request.hint
        given = None if hint is None else self._judged(hint, shift, driver.request.deadline)
        if given is not None and given.is_optimal:
            return given
        found = None
        if shift is not None:
            found = shift.restated(shift.problem.solve_without_shifting(Searcher(driver, from_start=False)))
        return better(given, found or self.solve_without_shifting(Searcher(driver)))

    def _judged(self, hint: Candidate, shift: Shift | None, deadline: Deadline) -> Certificate | None:
        """As for any candidate, outliers must not hide a gap, nor an offset's rounding a move beyond a facet."""
        if shift is None:
            return self.knowing_outliers().judge(deadline).add(hint)
        centred = replace(hint, decision=shift.centred(hint.decision))
        return shift.restated(shift.problem.knowing_outliers().judge(deadline).add(centred))

    def knowing_outliers(self) -> Self:
        """The problem with its `outliers` set. They are the same at every radius, so a path finds them once."""
        if self._knows_outliers:
            return self
        return with_fields(self, outliers=Outliers.of(self.targets()), _knows_outliers=True)

    def solve_without_shifting(self, searcher: Searcher) -> Certificate | None:
        """With no outliers and no loose limits, this comes down to the driver's search."""
        return solve_past_outliers(self, self.targets(), searcher)

    def solution(self, certificate: Certificate | None, request: Request) -> Solution:
        if certificate is None:
            return Solution(Status.INACCURATE, solver=request.solver)
        notes = self.caveats(certificate.bounds.sampled_loss, certificate.candidate)
        solution = certificate.solution(self.labelled(certificate.candidate.decision), notes)
        sampled_loss = certificate.bounds.sampled_loss
        if not sampled_loss.is_bounded_above and solution.upper == math.inf and solution.distribution is not None:
            return replace(
                solution, status=Status.FEASIBLE, lower=certificate.bounds.lower, value=certificate.bounds.lower
            )
        is_inexact = sampled_loss.why_inexact() is not None and solution.upper < math.inf
        if solution.status == Status.INACCURATE and (is_inexact or ignores_support(self, request.solver)):
            return replace(solution, status=Status.FEASIBLE)
        return solution

    def reasons(self, certificate: Certificate | None, status: Status, request: Request) -> list[str]:
        return [reason(self, certificate, request.solver, status, self.advice())]

    def labelled(self, decision: Decision) -> dict[str, Any]:
        return {
            name: Labelled(decision[name], *axes) if axes else float(decision[name]) for name, axes in self.axes.items()
        }

    def gap_size(self, sizes: LossSizes) -> float:
        near_zero = _NEAR_ZERO * sizes.sampled_loss.resolution
        targets = self.targets() if sizes.size < near_zero else None
        if targets is None:
            return sizes.size
        variation = float(abs(targets.slopes).max(axis=0) @ targets.spreads)
        return max(sizes.size, min(near_zero, SMALL_SHARE * variation))

    def centring(self) -> Shift | None:
        """None if the samples have no large offset that a decision can absorb."""
        offsets = large_offsets(self.ambiguity_set)
        return self._absorbing(offsets) if offsets.any() else None

    # What a particular problem can add.

    def _absorbing(self, offsets: Array) -> Shift | None:
        """The problem with these offsets taken out of the samples and into the decision, if it can be."""
        return None

    def targets(self) -> Targets | None:
        """The numbers in a sample that the decision tries to match, if there are any."""
        return None

    def solver_bytes(self) -> int:
        """The memory a sample that the structured solvers take beyond the certificate, as measured."""
        return 0

    def caveats(self, sampled_loss: SampledLoss, candidate: Candidate) -> list[str]:
        return []

    def advice(self) -> str | None:
        """What to try if a decision's worst case is known, but nothing proves that decision the best."""
        return None
