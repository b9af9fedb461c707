"""Solves one program, and accepts its value only if the solver's own multipliers confirm it."""

import math

from dromodels.deadline import Deadline
from dromodels.models.compiling import Compiled
from dromodels.results.solution import TOLERANCE, relative_gap
from dromodels.solvers.conic.backends import outcomes
from dromodels.solvers.conic.residuals import largest_violation

# Two checks may err in opposite directions, and the certified value has a gap too. So each gets a third.
_GOOD_ENOUGH = TOLERANCE / 3


def confirmed_value(compiled: Compiled, solver: str, deadline: Deadline, size: float) -> tuple[float, str | None]:
    """The objective at a feasible point that a checked bound meets, and who found it; or else NaN and None.

    The other checks' values play no part.
    """
    program = compiled.program
    best: tuple[float, str | None] = (math.nan, None)
    least_gap = TOLERANCE
    for outcome in outcomes(program, solver, deadline):
        if outcome.x is None or largest_violation(program, outcome.x, outcome.sizes) > TOLERANCE:
            continue
        objective = program.objective(outcome.x)
        gap = abs(relative_gap(outcome.bound, objective, size))
        if gap <= least_gap:
            best = (compiled.sign * objective, outcome.solver)
            least_gap = gap
        if least_gap <= _GOOD_ENOUGH:
            break
    return best
