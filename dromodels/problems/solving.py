"""The public calls that solve: they try routes in turn until our certificate accepts one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.certify.bounds import Bracket
from dromodels.certify.exposure import Exposure
from dromodels.certify.solution import Solution, Status
from dromodels.deadline import Deadline
from dromodels.inputs import LARGEST_ENTRY, InputError, as_choice, require_type
from dromodels.problems.base import Candidate, Decision, Labels, LowerBound, Problem
from dromodels.problems.certifying import bracket_of
from dromodels.problems.fixed_loss import Fixed, FixedLoss

SOLVERS = ("auto", "structured", "highs", "ipopt", "clarabel")


def solve(problem: Any, solver: Any = "auto", time_limit: float | None = None) -> Solution:
    """Solve a ready problem, or a Pyomo model, whose variables then hold the solution.

    `solver` is auto, structured, highs, ipopt or clarabel. For a model it may also be any Pyomo solver,
    by name or as an object. After `time_limit` seconds the best bounds so far are returned.
    """
    deadline = Deadline.after(time_limit)
    if hasattr(problem, "component_data_objects"):
        from dromodels.problems.user_models.solving import solve_model

        return solve_model(problem, solver, deadline)
    require_problem(problem)
    return solve_problem(problem, as_choice("solver", solver, SOLVERS), deadline)


def require_problem(problem: object) -> None:
    require_type("problem", problem, Problem, "dm.QuantileRegression(...) or dm.load(path)")


def worst_case(
    loss: Any,
    samples: Any = None,
    ambiguity: Ball | None = None,
    weights: Any = None,
    support: Support | None = None,
    *,
    solver: str = "auto",
    time_limit: float | None = None,
) -> Solution:
    """The largest expected value of a fixed loss over the ball, and a distribution that has it."""
    if ambiguity is None and isinstance(samples, Ball):
        samples, ambiguity = None, samples
    problem = FixedLoss(loss, samples, ambiguity=ambiguity, weights=weights, support=support)  # type: ignore[arg-type]
    return solve(problem, solver, time_limit)


def evaluate(
    problem: Problem,
    decision: Any = None,
    *,
    ambiguity: Ball | None = None,
    held_out: Any = None,
    solver: str = "auto",
    time_limit: float | None = None,
) -> Solution:
    """Score a given decision: by its worst case, under the problem's ball or under `ambiguity`.

    `held_out` replaces the samples by a table, or by (x, y). The score is then the plain objective on
    them, unless `ambiguity` is given too. The decision need not meet the problem's constraints.
    """
    require_problem(problem)
    deadline, decision = Deadline.after(time_limit), problem.as_decision(decision)
    as_choice("solver", solver, SOLVERS)
    if held_out is not None:
        from dromodels.problems.held_out import with_samples

        problem = with_samples(problem, held_out, ambiguity)
    elif ambiguity is not None:
        problem = problem.changed(ambiguity=ambiguity)
    if len(decision) < len(problem.axes):
        return solve_problem(problem.changed(held=decision["allocation"]), solver, deadline)
    fixed = Fixed(problem.loss_of(decision), problem.adversary, Labels(problem.columns))
    return replace(solve_problem(fixed, solver, deadline), decision=problem.labelled(decision))


def _candidates(problem: Problem, solver: str, deadline: Deadline, start: Decision | None) -> Iterator[Candidate]:
    candidate = problem.structured(deadline, start) if solver in ("auto", "structured") else None
    if candidate is not None:
        yield candidate
    if solver == "structured" and candidate is None:
        raise InputError(
            "No structured solver takes this problem with this ball and norm. Use solver='auto', "
            "which falls back on a general one."
        )
    if solver != "structured" and not (candidate and deadline.passed):
        from dromodels.problems.programs import general_candidates

        yield from general_candidates(problem, solver, deadline, candidate)


# Overflow and 0/0 arise where a trial price or step is hopeless. The certificate judges the result.
@np.errstate(all="ignore")
def solve_problem(
    problem: Problem,
    solver: str,
    deadline: Deadline,
    start: Decision | None = None,
    first: Candidate | None = None,
) -> Solution:
    """`start` is a nearby problem's decision. `first` is a candidate to try before any solver runs."""
    inner, restore = problem.centred()
    solution, lower, notes = Solution(Status.INACCURATE, solver=solver), LowerBound(-math.inf), list[str]()
    best: tuple[Bracket, dict[str, Any]] | None = None
    for candidate in _after(first, _candidates(inner, solver, deadline, start if inner is problem else None), notes):
        decision = inner.feasible(candidate.decision)
        if not all(np.abs(part).max(initial=0) <= LARGEST_ENTRY for part in decision.values()):
            continue
        candidate = replace(candidate, plan=candidate.plan and candidate.plan.repaired(inner.adversary))
        shown = restore(decision)
        bracket = bracket_of(Exposure(problem.loss_of(shown), problem.adversary), candidate, problem.columns)
        exposure = bracket.exposure if inner is problem else Exposure(inner.loss_of(decision), inner.adversary)
        lower = max(lower, _lower_bound(inner, exposure, candidate, decision, bracket))
        if best is None or bracket.upper < best[0].upper or best[0].solution(solver).status != Status.OPTIMAL:
            caveats = tuple(problem.caveats(bracket.exposure, candidate))
            best = (
                bracket,
                {"decision": problem.labelled(shown), "solver": candidate.solver, "notes": caveats},
            )
        bracket, fields = best
        found = Solution.between(
            lower.value, bracket.upper, bracket.exposure.size, distribution=bracket.distribution, **fields
        )
        found = replace(found, notes=found.notes + lower.notes) if lower.notes else found
        if found.status == bracket.solution(solver).status == Status.OPTIMAL:
            return found
        solution = solution if solution.gap < found.gap else found
    if solver == "structured" and problem.adversary.support is not None:
        notes.append("The structured solver ignores the support, which binds here. Use solver='auto'.")
    status = Status.TIME_LIMIT if deadline.passed else Status.INACCURATE
    return replace(solution, status=status, notes=(*solution.notes, *notes))


def _lower_bound(
    problem: Problem, exposure: Exposure, candidate: Candidate, decision: Decision, bracket: Bracket
) -> LowerBound:
    if not problem.axes:
        return LowerBound(bracket.lower)
    plan, shown = candidate.plan, bracket.distribution
    if plan is None or not ((shown and shown.plan is plan) or plan.lies_in_ball(problem.adversary)):
        return LowerBound(-math.inf)
    return problem.lower_bound(exposure, plan, decision, bracket.upper)


def _after(first: Candidate | None, candidates: Iterator[Candidate], notes: list[str]) -> Iterator[Candidate]:
    """Once there is an answer, a route that is refused becomes a note on it."""
    seen = first
    if first is not None:
        yield first
    try:
        for seen in candidates:
            yield seen
    except InputError as refusal:
        if seen is None:
            raise
        notes.append(str(refusal))
