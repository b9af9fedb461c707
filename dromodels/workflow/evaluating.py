"""The public call that scores a given decision."""

from dataclasses import replace
from typing import Any

from dromodels.deadline import Deadline
from dromodels.inputs import as_choice
from dromodels.interfaces import Request
from dromodels.results.solution import Solution
from dromodels.routes.driver import solve_problem
from dromodels.workflow.composite import Composite
from dromodels.workflow.solving import SOLVERS, is_pyomo_model, require_problem


def evaluate(
    problem: Any,
    decision: Any = None,
    *,
    ambiguity: Any = None,
    held_out: Any = None,
    solver: str = "auto",
    time_limit: float | None = None,
) -> Solution:
    """Score a given decision: by its worst case, under the problem's ball or under `ambiguity`.

    `held_out` replaces the samples by a table, or by (x, y). The score is then the plain objective on
    them, unless `ambiguity` is given too. The decision need not meet the problem's constraints; a note names a
    portfolio's limits that it breaks.

    `problem` may be a Pyomo model, which stays as it is. The decision is then the variables' current values, as far
    as it is not given; but in a model with recourse, what a given decision leaves out is optimised. `held_out` and
    `ambiguity` serve every block, or are dicts by block. The result has each block's own in `blocks`, and the
    constraints that fail in `broken`. For a `TwoStage` the decision is its first stage.
    """
    request = Request(as_choice("solver", solver, SOLVERS), Deadline.after(time_limit))
    if isinstance(problem, Composite):
        return problem._evaluate(decision, ambiguity, held_out, request)
    if is_pyomo_model(problem):
        from dromodels.workflow.user_models.evaluating import evaluate_model

        return evaluate_model(problem, decision, ambiguity, held_out, request)
    require_problem(problem)
    decision = problem.as_decision(decision)
    if held_out is not None:
        problem = problem.on_samples(held_out, ambiguity)
    elif ambiguity is not None:
        problem = problem.changed(ambiguity=ambiguity)
    solution = solve_problem(problem.with_decision(decision), request)
    solution = replace(solution, notes=(*solution.notes, *problem.notes_on(decision)))
    return solution if solution.decision else replace(solution, decision=problem.labelled(decision))
