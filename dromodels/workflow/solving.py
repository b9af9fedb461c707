"""The public calls that solve a problem."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Support
from dromodels.controls import DEFAULT_GAP
from dromodels.deadline import Deadline
from dromodels.inputs import InputError, as_choice, as_flag, as_number, require_type
from dromodels.interfaces import Request
from dromodels.problems.base import ReadyProblem
from dromodels.problems.fixed_loss import FixedLoss
from dromodels.results.solution import Solution
from dromodels.routes.driver import solve_problem
from dromodels.workflow.composite import Composite
from dromodels.workflow.parallel import count_workers

SOLVERS = ("auto", "structured", "highs", "ipopt", "clarabel")


def solve(
    problem: Any,
    solver: Any = "auto",
    time_limit: float | None = None,
    *,
    gap: float = DEFAULT_GAP,
    solver_options: Mapping[str, Any] | None = None,
    tee: bool = False,
    n_jobs: int | None = None,
) -> Solution:
    """Solve a ready problem; or a Pyomo model or a `TwoStage`, whose variables then hold the solution.

    `solver` is auto, structured, highs, ipopt or clarabel. For a model it may also be any Pyomo solver,
    by name or as an object. After `time_limit` seconds the best bounds so far are returned.
    `optimal` means within the relative `gap`. `solver_options` go to the solver that is named.
    `tee` prints the routes, the bounds and the solver's log. A model's import Suffix `dual` gets the shadow prices.
    `n_jobs` threads solve the subproblems of a `TwoStage`, or of a large sum of maxima.
    """
    if is_pyomo_model(problem):
        from dromodels.models.suffixes import clear_results

        # Even a refused argument must not leave the prices of an earlier solve.
        clear_results(problem)
    n_workers = 1 if n_jobs is None else count_workers(n_jobs)
    request = replace(as_request(solver, time_limit, gap, solver_options, tee), n_workers=n_workers)
    if isinstance(problem, Composite):
        return problem._solve(request)
    if is_pyomo_model(problem):
        from dromodels.workflow.user_models.solving import solve_model

        return solve_model(problem, request)
    require_problem(problem)
    as_choice("solver", solver, SOLVERS)
    return solve_problem(problem, request)


def as_request(
    solver: Any, time_limit: float | None, gap: float = DEFAULT_GAP, solver_options: Any = None, tee: bool = False
) -> Request:
    """The arguments of `solve`, checked. Which solvers there are depends on the problem, so that is not."""
    return Request(
        solver,
        Deadline.after(time_limit),
        gap=as_number("gap", gap, 0, 1),
        solver_options=_as_solver_options(solver_options, solver),
        tee=as_flag("tee", tee),
    )


def _as_solver_options(options: Any, solver: Any) -> dict[str, Any] | None:
    if options is None:
        return None
    if not (isinstance(options, Mapping) and all(isinstance(name, str) for name in options)):
        raise InputError(f"solver_options must be a dict by name, such as {{'threads': 2}}, but it is {options!r:.60}.")
    if options and solver in ("auto", "structured"):
        cause = "may run any of several solvers" if solver == "auto" else "has no options"
        raise InputError(
            f"Options go to one named solver, but the solver {solver!r} {cause}. "
            "Name the solver that they are for, such as highs, clarabel or ipopt."
        )
    return dict(options) or None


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
