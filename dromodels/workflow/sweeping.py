"""The value and the decision along a list of radii."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dromodels.controls import DEFAULT_GAP
from dromodels.inputs import Array, InputError, as_vector, require_non_negative
from dromodels.results.solution import Solution, decision_rows
from dromodels.workflow.parallel import count_workers, run_all, with_progress
from dromodels.workflow.subjects import subject_of

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]
# The solutions along some radii.
Path = Callable[[Array], Iterator[Solution]]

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


def sweep(
    problem: Any,
    radii: Any,
    solver: Any = "auto",
    time_limit: float | None = None,
    n_jobs: int | None = None,
    *,
    blocks: Any = None,
    gap: float = DEFAULT_GAP,
    solver_options: Mapping[str, Any] | None = None,
    tee: bool = False,
) -> "pandas.DataFrame":
    """A data frame with one row a radius: status, value, bounds, gap and each number of the decision.

    `time_limit` is for each radius. `problem` may be a Pyomo model, which stays as it is. The radius is then that of
    `blocks`. By default it is the one mutable Param that stands as a radius, or else the radius of every block.
    `gap`, `solver_options` and `tee` are those of `solve`.
    """
    import pandas as pd

    radii = as_radii(radii)
    subject = subject_of(problem, blocks)
    path = partial(subject.path, solver=solver, time_limit=time_limit, gap=gap, solver_options=solver_options, tee=tee)
    frame = pd.DataFrame(_rows(path, radii, n_jobs))
    frame.insert(0, "radius", radii)
    return frame


def _rows(path: Path, radii: Array, n_jobs: int | None) -> list[Row]:
    n_workers = count_workers(n_jobs)
    if n_workers == 1:
        solutions = with_progress(path(radii), len(radii), "radii")
        return list(map(_row, solutions))
    stretches = np.array_split(radii, min(_STRETCHES_A_WORKER * n_workers, len(radii)))
    parts = run_all(partial(_stretch_rows, path), stretches, n_jobs, "radii")
    return [row for part in parts for row in part]


def _stretch_rows(path: Path, radii: Array) -> list[Row]:
    return list(map(_row, path(radii)))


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
