"""The public call that scores a given decision."""

from dataclasses import replace
from typing import Any

from dromodels.ambiguity.balls import Ball
from dromodels.deadline import Deadline
from dromodels.inputs import as_choice
from dromodels.interfaces import Request
from dromodels.problems.base import ReadyProblem
from dromodels.results.solution import Solution
from dromodels.routes.driver import solve_problem
from dromodels.workflow.solving import SOLVERS, require_problem


def evaluate(
    problem: ReadyProblem,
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
    request = Request(as_choice("solver", solver, SOLVERS), Deadline.after(time_limit))
    decision = problem.as_decision(decision)
    if held_out is not None:
        problem = problem.on_samples(held_out, ambiguity)
    elif ambiguity is not None:
        problem = problem.changed(ambiguity=ambiguity)
    solution = solve_problem(problem.with_decision(decision), request)
    return solution if solution.decision else replace(solution, decision=problem.labelled(decision))
