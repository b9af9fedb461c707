"""A ready problem as the subject of the workflow."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dromodels.ambiguity.costs import CandidateCost
from dromodels.inputs import Array, InputError, as_choice
from dromodels.interfaces import Candidate
from dromodels.problems.base import ReadyProblem
from dromodels.problems.describe import described
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.pulled import Pulled
from dromodels.problems.presolve.variants import with_ambiguity_set
from dromodels.results.solution import Solution
from dromodels.routes.driver import solve_problem
from dromodels.routes.margin_batches import MarginBatches
from dromodels.routes.structured import STRUCTURED
from dromodels.threads import one_thread
from dromodels.workflow.radius_scale import radius_scale
from dromodels.workflow.solving import SOLVERS, as_request, solve
from dromodels.workflow.subject import CANNOT_SPLIT_CANDIDATES, SampleRows, Split, Subject, Trial


@dataclass(frozen=True, eq=False)
class ReadySubject(Subject):
    problem: ReadyProblem

    def path(
        self, radii: Array, solver: Any = "auto", time_limit: float | None = None, **controls: Any
    ) -> Iterator[Solution]:
        as_choice("solver", solver, SOLVERS)
        is_batched = solver in ("auto", STRUCTURED) and time_limit in (None, math.inf) and np.count_nonzero(radii) > 1
        batches = batches_for(self.problem) if is_batched else None
        hints = iter(()) if batches is None else batches.candidates(radii[radii > 0])
        problem = self.problem if batches is None else self.problem.knowing_outliers()
        start = None
        for radius in radii.tolist():
            request = as_request(solver, time_limit, **controls)
            with one_thread():
                hint = next(hints, None) if radius else None
            solution = solve_problem(problem.at_radius(radius), replace(request, start=start, hint=hint))
            start = {name: np.asarray(part) for name, part in solution.decision.items()} or None
            yield solution

    def radius_scale(self) -> float:
        return radius_scale(self.problem.at_radius(1.0).ambiguity_set)

    def sample_rows(self) -> SampleRows:
        problem = self.problem
        _, cost = problem.ambiguity.stages()
        if isinstance(cost, CandidateCost):
            raise InputError(CANNOT_SPLIT_CANDIDATES)
        ambiguity_set = problem.ambiguity_set
        return SampleRows(ambiguity_set.samples, ambiguity_set.weights, problem.observed_y, problem.strata)

    def usable(self, splits: list[Split]) -> list[Split]:
        """Without the test rows that hold a wild feature or return, whose loss alone would choose the radius."""
        is_wild = self.problem.rows_with_wild_features()
        trimmed = [Split(train, test[~is_wild[test]]) for train, test in splits]
        return [split for split in trimmed if self.problem.ambiguity_set.weights[split.test].any()] or splits

    def for_validation(self, **controls: Any) -> Self:
        return replace(self, problem=_with_targets_pulled_in(self.problem, **controls))

    def trials(self, radii: Array, split: Split, **controls: Any) -> list[Trial]:
        problem = self.problem
        test = problem.on_rows(split.test)
        fits = ReadySubject(problem.on_rows(split.train)).path(radii, **controls)
        return [
            Trial.undecided(fit)
            if problem.axes and not fit.decision
            else Trial(fit.value, test.score(problem.as_decision(fit)), fit.status)
            for fit in fits
        ]

    def described(self) -> list[str]:
        return [described(self.problem)]

    def details(self, solution: Solution) -> list[tuple[str, str]]:
        return self.problem.details(solution)

    def around_own_radius(self) -> tuple[Subject, float]:
        return self, self.problem.ambiguity.radius


def batches_for(problem: ReadyProblem) -> MarginBatches | None:
    """None if batches do not take the problem, or if it needs the presolve, which they lack."""
    batches = MarginBatches.of(problem.at_radius(1.0))
    if batches is None or problem.centring() is not None:
        return None
    outliers = Outliers.of(problem.targets())
    return None if outliers is not None and outliers.dominate else batches


@np.errstate(all="ignore")
def _with_targets_pulled_in(problem: ReadyProblem, **controls: Any) -> ReadyProblem:
    """The problem to validate on. A wild target keeps its side of the fit, but its height cannot swamp the scores."""
    outliers = Outliers.of(problem.at_radius(0.0).targets())
    pulled = Pulled.of(outliers) if outliers is not None and outliers.dominate else None
    while pulled is not None:
        solution = solve(pulled.problem, **controls)
        if not solution.decision:
            break
        is_reached = pulled.reached(Candidate(problem.as_decision(solution), solution.solver))
        if not is_reached.any():
            return with_ambiguity_set(problem, samples=pulled.problem.ambiguity_set.samples)
        pulled = pulled.let_out(is_reached)
    return problem
