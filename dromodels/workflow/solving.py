"""The public calls that solve a ready problem.

Offsets, outliers and loose limits are taken out first. Routes are then tried until our certificate accepts one.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.certificate.optimality import Certificate, Judge, better
from dromodels.deadline import Deadline
from dromodels.inputs import as_choice, require_type
from dromodels.problems.base import Candidate, Decision, Labels, Problem
from dromodels.problems.fixed_loss import Fixed, FixedLoss
from dromodels.problems.memory import require_enough_memory
from dromodels.problems.portfolio import Portfolio
from dromodels.problems.presolve.offsets import centring
from dromodels.problems.presolve.pulling_in import solve_past_outliers
from dromodels.problems.presolve.wild_returns import solve_portfolio
from dromodels.problems.reasons import reason
from dromodels.problems.routes import Routes
from dromodels.results.solution import Solution, Status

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
        from dromodels.workflow.held_out import with_samples

        problem = with_samples(problem, held_out, ambiguity)
    elif ambiguity is not None:
        problem = problem.changed(ambiguity=ambiguity)
    if len(decision) < len(problem.axes):
        return solve_problem(problem.changed(held=decision["allocation"]), solver, deadline)
    fixed = Fixed(problem.loss_of(decision), problem.ambiguity_set, Labels(problem.columns))
    return replace(solve_problem(fixed, solver, deadline), decision=problem.labelled(decision))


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
    require_enough_memory(problem)
    given = None if first is None else Judge(problem, None, deadline).add(first)
    if given is not None and given.is_optimal:
        return _solution(problem, given, solver, deadline, [])
    shift = centring(problem)
    routes = Routes(solver, deadline, start if shift is None else None, has_answer=given is not None)
    found = None if shift is None else shift.restated(_solve_centred(shift.problem, routes))
    if found is None:
        found = _solve_centred(problem, routes)
    return _solution(problem, better(given, found), solver, deadline, routes.refusals)


def _solve_centred(problem: Problem, routes: Routes) -> Certificate | None:
    if isinstance(problem, Portfolio) and problem.held is None:
        return solve_portfolio(problem, routes)
    return solve_past_outliers(problem, routes)


def _solution(
    problem: Problem, found: Certificate | None, solver: str, deadline: Deadline, refusals: list[str]
) -> Solution:
    solution = Solution(Status.INACCURATE, solver=solver) if found is None else found.solution(problem)
    if solution.status == Status.OPTIMAL:
        return solution
    status = Status.TIME_LIMIT if deadline.passed else Status.INACCURATE
    notes = (*solution.notes, reason(problem, found, solver, status), *refusals)
    return replace(solution, status=status, notes=notes)
