"""The value and the decision along a list of radii."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array, InputError, as_choice, as_vector, is_symbolic, require_non_negative
from dromodels.interfaces import Request
from dromodels.problems.base import ReadyProblem
from dromodels.results.solution import Solution, decision_rows
from dromodels.routes.driver import solve_problem
from dromodels.workflow.parallel import count_workers, run_all, with_progress
from dromodels.workflow.solving import SOLVERS, is_pyomo_model, require_problem, solve

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]

# The columns before those of the decision, after the radius.
_FACTS = ("status", "value", "lower", "upper", "gap")
# Each stretch of radii starts cold, but with only one a worker, the slowest would keep the others waiting.
_STRETCHES_A_WORKER = 2


def as_radii(radii: Any) -> Array:
    # NumPy takes a generator or a set for one object.
    if np.ndim(radii) == 0 and np.iterable(radii):
        radii = list(radii)
    radii = as_vector("radii", radii)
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
        solution = solve_problem(problem.at_radius(radius), Request(solver, Deadline.after(time_limit), start))
        start = {name: np.asarray(part) for name, part in solution.decision.items()} or None
        yield solution


def sweep(
    problem: Any, radii: Any, solver: Any = "auto", time_limit: float | None = None, n_jobs: int | None = None
) -> "pandas.DataFrame":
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
        rows = _problem_rows(problem, radii, solver, time_limit, n_jobs)
    frame = pd.DataFrame(rows)
    frame.insert(0, "radius", radii)
    return frame


def _row(solution: Solution) -> Row:
    row = {name: getattr(solution, name) for name in _FACTS}
    row["status"] = str(solution.status)
    for name, label, value in decision_rows(solution.decision):
        if label:
            row[f"{name}[{label}]"] = value
        elif name in ("radius", *_FACTS):
            row[f"decision.{name}"] = value
        else:
            row[name] = value
    return row


def _problem_rows(
    problem: ReadyProblem, radii: Array, solver: str, time_limit: float | None, n_jobs: int | None
) -> list[Row]:
    n_workers = count_workers(n_jobs)
    if n_workers == 1:
        solutions = with_progress(path(problem, radii, solver, time_limit), len(radii), "radii")
        return list(map(_row, solutions))
    stretches = np.array_split(radii, min(_STRETCHES_A_WORKER * n_workers, len(radii)))
    parts = run_all(partial(_stretch_rows, problem, solver, time_limit), stretches, n_jobs, "radii")
    return [row for part in parts for row in part]


def _stretch_rows(problem: ReadyProblem, solver: str, time_limit: float | None, radii: Array) -> list[Row]:
    return list(map(_row, path(problem, radii, solver, time_limit)))


def _model_rows(model: Any, radii: Array, solver: Any, time_limit: float | None) -> Iterator[Row]:
    param = _radius_param(model)
    for radius in radii.tolist():
        param.set_value(radius)
        yield _row(solve(model, solver, time_limit))


def _radius_param(model: Any) -> Any:
    """The one mutable Param that the model's blocks have as their radius."""
    from dromodels.models.risk import RiskData

    radii = [block.inputs.ball.radius for block in model.block_data_objects(active=True) if isinstance(block, RiskData)]
    params = {id(radius): radius for radius in radii if is_symbolic(radius) and radius.is_parameter_type()}
    if len(params) != 1:
        raise InputError(
            f"To sweep a model, its blocks need one mutable Param as their radius, but they have {len(params)}."
        )
    (param,) = params.values()
    return param
