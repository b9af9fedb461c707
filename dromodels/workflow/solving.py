"""The public calls that solve a problem."""

from typing import Any

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.deadline import Deadline
from dromodels.inputs import as_choice, require_type
from dromodels.interfaces import Request
from dromodels.problems.base import ReadyProblem
from dromodels.problems.fixed_loss import FixedLoss
from dromodels.results.solution import Solution
from dromodels.routes.driver import solve_problem

SOLVERS = ("auto", "structured", "highs", "ipopt", "clarabel")


def solve(problem: Any, solver: Any = "auto", time_limit: float | None = None) -> Solution:
    """Solve a ready problem, or a Pyomo model, whose variables then hold the solution.

    `solver` is auto, structured, highs, ipopt or clarabel. For a model it may also be any Pyomo solver,
    by name or as an object. After `time_limit` seconds the best bounds so far are returned.
    """
    deadline = Deadline.after(time_limit)
    if is_pyomo_model(problem):
        from dromodels.problems.pyomo_model import as_model_solver, model_problem

        request = Request(as_model_solver(solver), deadline)
        with model_problem(problem) as opened:
            return solve_problem(opened, request)
    require_problem(problem)
    return solve_problem(problem, Request(as_choice("solver", solver, SOLVERS), deadline))


def is_pyomo_model(item: object) -> bool:
    """Asked without importing Pyomo."""
    return hasattr(item, "component_data_objects")


def require_problem(problem: object) -> None:
    require_type("problem", problem, ReadyProblem, "dm.QuantileRegression(...) or dm.load(path)")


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
        ambiguity = samples
        samples = None
    problem = FixedLoss(loss, samples, ambiguity=ambiguity, weights=weights, support=support)  # type: ignore[arg-type]
    return solve(problem, solver, time_limit)
