"""Chooses the back ends for a program by what the whole of it holds, and tries them in turn."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from dromodels.certify.solution import Status
from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.solvers import clarabel, highs, integer, ipopt
from dromodels.solvers.program import Outcome, Program
from dromodels.solvers.scaling import Scaled, variable_sizes

Backend = Callable[[Program, Deadline], Outcome]

_VARIANTS: dict[str, list[Backend]] = {
    "highs": [highs.solve, highs.solve],
    "clarabel": [clarabel.solve, partial(clarabel.solve, cautious=True)],
    "ipopt": [ipopt.solve, partial(ipopt.solve, cautious=True)],
}


def require_installed(solver: str) -> None:
    if solver == "ipopt" and not ipopt.is_installed():
        raise InputError(f"Ipopt was asked for, but cyipopt is not installed. {ipopt.HOW_TO_INSTALL}")


def _continuous_solvers(program: Program, solver: str) -> Iterator[str]:
    """`check` is for verification, which prefers Ipopt on nonlinear programs."""
    is_mixed = program.integer.any()
    if program.smooth is not None:
        if is_mixed or solver in ("highs", "clarabel") or not ipopt.is_installed():
            raise InputError(
                "The model has nonlinear terms of its own, other than convex quadratics. "
                + (
                    "With integer variables these need a Pyomo solver for such models: pass it as solver=."
                    if is_mixed
                    else f"These need Ipopt (solver='auto'), or a Pyomo solver. {ipopt.HOW_TO_INSTALL}"
                )
            )
        yield "ipopt"
    elif solver in ("clarabel", "ipopt"):
        if is_mixed and (program.is_linear or solver == "ipopt"):
            raise InputError(f"The model has integer variables, which {solver} cannot take. Use solver='auto'.")
        yield solver
    elif program.is_linear:
        yield from ["highs"] if solver == "highs" or is_mixed else ["highs", "clarabel"]
    elif is_mixed:
        yield "clarabel"
    elif solver == "highs":
        raise InputError(
            "HiGHS takes only linear programs, and this ball, norm or loss makes the program nonlinear. "
            "Use the solver auto, clarabel or ipopt."
        )
    else:
        order = ["ipopt", "clarabel"] if solver == "check" else ["clarabel", "ipopt"]
        yield from (name for name in order if name != "ipopt" or ipopt.is_installed())


def outcomes(program: Program, solver: str, deadline: Deadline) -> Iterator[Outcome]:
    """What each suitable back end finds. The caller stops at the first that it can certify."""
    require_installed(solver)
    names, estimated = list(_continuous_solvers(program, solver)), variable_sizes(program)
    sizes, x = estimated, None
    for attempt in range(3):
        for name in names:
            backend, scaled = _VARIANTS[name][attempt > 0], Scaled.of(program, sizes)
            if program.integer.any():
                outcome = scaled.restored(integer.solve(scaled.program, deadline, backend))
            else:
                outcome = scaled.restored(backend(scaled.program, deadline))
            yield outcome
            if outcome.status == Status.TIME_LIMIT or deadline.passed:
                return
            x = x if outcome.x is None else outcome.x
        # A rough solution shows the variables' sizes better than the coefficients do.
        sizes = np.ones(len(sizes)) if x is None else _sizes_at(program, x, estimated)


def _sizes_at(program: Program, x: np.ndarray, estimated: np.ndarray) -> np.ndarray:
    counts = np.maximum(np.bincount(program.groups), 1)
    sizes = np.clip(
        (np.bincount(program.groups, np.abs(x)) / counts)[program.groups], 1e-3 * estimated, 1e12 * estimated
    )
    return np.where(program.integer, 1.0, 2.0 ** np.round(np.log2(sizes)))
