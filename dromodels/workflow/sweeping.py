"""The value and the decision along a list of radii."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_choice, as_vector, is_symbolic, require_non_negative
from dromodels.interfaces import Request
from dromodels.problems.base import ReadyProblem
from dromodels.results.solution import Solution, decision_rows
from dromodels.routes.driver import solve_problem
from dromodels.workflow.parallel import count_workers, run_all, with_progress
from dromodels.workflow.solving import SOLVERS, is_pyomo_model, require_problem, solve


def as_radii(radii: Any) -> Array:
    radii = as_vector("radii", radii if np.ndim(radii) or not np.iterable(radii) else list(radii))
    require_non_negative("radii", radii)
    if not len(radii):
        raise InputError("radii is empty. Give at least one radius.")
    return radii


def path(
    problem: ReadyProblem, radii: Array, solver: str = "auto", time_limit: float | None = None
) -> Iterator[Solution]:
    """The solution at each radius, each started from the one before."""
    start = None
    for radius in radii.tolist():
        moved = problem.changed(ambiguity=problem.ambiguity.with_radius(radius))
        solution = solve_problem(moved, Request(solver, Deadline.after(time_limit), start))
        start = {name: np.asarray(part) for name, part in solution.decision.items()} or None
        yield solution


def _row(solution: Solution) -> dict[str, Any]:
    facts = {
        "status": str(solution.status),
        **{name: getattr(solution, name) for name in ("value", "lower", "upper", "gap")},
    }
    names = {name: f"decision.{name}" if name in (*facts, "radius") else name for name in solution.decision}
    return facts | {
        f"{name}[{label}]" if label else names[name]: value for name, label, value in decision_rows(solution.decision)
    }


def _rows(problem: ReadyProblem, solver: str, time_limit: float | None, radii: Array) -> list[dict[str, Any]]:
    return list(map(_row, path(problem, radii, solver, time_limit)))


def sweep(
    problem: Any, radii: Any, solver: Any = "auto", time_limit: float | None = None, n_jobs: int | None = None
) -> Any:
    """A data frame with one row a radius: status, value, bounds, gap and each number of the decision.

    `problem` may be a Pyomo model whose blocks have a mutable radius. `time_limit` is for each radius.
    """
    import pandas as pd

    radii = as_radii(radii)
    if is_pyomo_model(problem):
        rows = list(with_progress(_model_rows(problem.clone(), radii, solver, time_limit), len(radii), "radii"))
    else:
        require_problem(problem)
        as_choice("solver", solver, SOLVERS)
        if (workers := count_workers(n_jobs)) == 1:
            rows = list(map(_row, with_progress(path(problem, radii, solver, time_limit), len(radii), "radii")))
        else:
            stretches = np.array_split(radii, min(2 * workers, len(radii)))
            rows = [
                row
                for part in run_all(partial(_rows, problem, solver, time_limit), stretches, n_jobs, "radii")
                for row in part
            ]
    frame = pd.DataFrame(rows)
    frame.insert(0, "radius", radii)
    return frame


def _model_rows(model: Any, radii: Array, solver: Any, time_limit: float | None) -> Iterator[dict[str, Any]]:
    from dromodels.models.risk import RiskData

    found = [block.inputs.ball.radius for block in model.block_data_objects(active=True) if isinstance(block, RiskData)]
    params = {id(radius): radius for radius in found if is_symbolic(radius) and radius.is_parameter_type()}
    if len(params) != 1:
        raise InputError(
            f"To sweep a model, its blocks need one mutable Param as their radius, but they have {len(params)}."
        )
    for radius in radii.tolist():
        next(iter(params.values())).set_value(radius)
        yield _row(solve(model, solver, time_limit))
