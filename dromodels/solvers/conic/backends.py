"""Chooses the back ends for a program by what the whole of it holds, and prepares it for them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import InputError
from dromodels.results.solution import TOLERANCE, Status
from dromodels.solvers.conic import ipopt
from dromodels.solvers.conic.attempts import attempts
from dromodels.solvers.conic.big_m import without_big_m
from dromodels.solvers.conic.centring import Centred
from dromodels.solvers.conic.dual_bound import dual_bound
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.reformulation import without_fixed_columns
from dromodels.solvers.conic.residuals import largest_violation

# In a program that we solve for our own use, values under this share of their size count as noise.
_NOISE = 1e-2


def require_installed(solver: str) -> None:
    if solver == "ipopt" and not ipopt.is_installed():
        raise InputError(f"Ipopt was asked for, but cyipopt is not installed. {ipopt.HOW_TO_INSTALL}")


def outcomes(program: Program, solver: str, deadline: Deadline) -> Iterator[Outcome]:
    """What each suitable back end finds. The caller stops at the first that it can certify.

    Each `bound` is a lower bound on the optimum, and a status of `infeasible` or `unbounded` is proved.
    """
    require_installed(solver)
    backends = _backends_for(program, solver)
    if (program.lower > program.upper).any() or (program.row_lower > program.row_upper).any():
        yield Outcome("numpy", Status.INFEASIBLE, message="a lower limit is above its upper limit")
    elif program.integer.any():
        yield from without_big_m(program, partial(_prepared_outcomes, backends=backends, deadline=deadline), deadline)
    else:
        yield from _prepared_outcomes(program, backends, deadline)


def best_outcome(program: Program, deadline: Deadline, solver: str = "auto") -> Outcome | None:
    """A solution of a program that we solve for our own use. It is feasible, and optimal if the solvers can."""
    best = None
    for outcome in outcomes(program, solver, deadline):
        if outcome.x is None or largest_violation(program, outcome.x, _NOISE * outcome.sizes) > TOLERANCE:
            continue
        if outcome.status == Status.OPTIMAL:
            return outcome
        best = best or outcome
    return best


def checked_as_it_is(program: Program, outcome: Outcome) -> Outcome:
    """The outcome of a continuous program that was solved without any preparation, with the bound that it proves.

    Where a program needs an offset taken out, the offset could hide a reduced cost from that proof.
    """
    reduced, origin = without_fixed_columns(program)
    has_offset = origin[program.lower < program.upper].any() or Centred.of(reduced).program is not reduced
    return outcome if has_offset else replace(outcome, bound=dual_bound(program, outcome))


def _prepared_outcomes(program: Program, backends: list[str], deadline: Deadline) -> Iterator[Outcome]:
    reduced, origin = without_fixed_columns(program)
    if (reduced.lower == reduced.upper).all() and reduced.is_linear:
        yield _outcome_without_variables(reduced, origin)
        return
    centred = Centred.of(reduced)
    for outcome in attempts(centred.program, backends, deadline):
        outcome = centred.restored(outcome)
        if outcome.x is not None:
            outcome = replace(outcome, x=np.clip(origin + outcome.x, program.lower, program.upper))
        yield outcome


def _outcome_without_variables(reduced: Program, origin: np.ndarray) -> Outcome:
    """Every row that holds at the fixed values has been left out, so any that remains is broken."""
    if np.isfinite(reduced.row_lower).any() or np.isfinite(reduced.row_upper).any():
        return Outcome("numpy", Status.INFEASIBLE, message="the fixed values break a constraint")
    return Outcome("numpy", Status.OPTIMAL, origin, np.zeros(reduced.n_rows), bound=reduced.constant)


def _backends_for(program: Program, solver: str) -> list[str]:
    """The back ends for the continuous part. `check` is for verification, which prefers Ipopt on cones."""
    is_mixed = program.integer.any()
    if program.smooth is not None:
        return ["ipopt"]
    if solver in ("clarabel", "ipopt"):
        if is_mixed and (program.is_linear or solver == "ipopt"):
            raise InputError(f"The model has integer variables, which {solver} cannot take. Use solver='auto'.")
        return [solver]
    if program.is_linear:
        return ["highs"] if solver == "highs" or is_mixed else ["highs", "clarabel"]
    if is_mixed:
        return ["clarabel"]
    if solver == "highs":
        raise InputError(
            "HiGHS takes only linear programs, and this ball, norm or loss makes the program nonlinear. "
            "Use the solver auto, clarabel or ipopt."
        )
    order = ["ipopt", "clarabel"] if solver == "check" else ["clarabel", "ipopt"]
    return [name for name in order if name != "ipopt" or ipopt.is_installed()]
