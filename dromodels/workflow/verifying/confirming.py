"""Solves one program, and accepts its value only if the solver's own multipliers confirm it."""

import math
from dataclasses import replace

import numpy as np

from dromodels.controls import Controls, EarlyStop, controlled_by
from dromodels.deadline import Deadline
from dromodels.models.compiling import Compiled
from dromodels.results.solution import ROUNDING, TOLERANCE, relative_gap
from dromodels.solvers.conic.backends import outcomes
from dromodels.solvers.conic.dual_bound import dual_bound
from dromodels.solvers.conic.implied_bounds import implied_bounds
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.residuals import largest_violation, priced_violation

# Two checks may err in opposite directions, and the certified value has a gap too. So each gets a third.
_GOOD_ENOUGH = TOLERANCE / 3
# Each new search aims at a gap ten times smaller, so that few are needed.
_TIGHTENING = 5.0


def confirmed_value(
    compiled: Compiled, solver: str, deadline: Deadline, size: float, gap: float = TOLERANCE
) -> tuple[float, str | None]:
    """The objective at a feasible point that a checked bound meets, and who found it; or else NaN and None.

    The other checks' values play no part. Only branch and bound may stop at a wide `gap`.
    """
    if gap <= TOLERANCE or not compiled.program.integer.any():
        return _best_value(compiled, solver, deadline, size, TOLERANCE)
    early_stop = EarlyStop.for_gap(gap)
    while True:
        with controlled_by(Controls(gap, early_stop=early_stop)):
            value, finder = _best_value(compiled, solver, deadline, size, gap)
        if finder is not None or early_stop.reached is None or deadline.passed:
            return value, finder
        # Branch and bound measures its gap against the whole objective, which can be far more than `size`.
        early_stop.tighten(_TIGHTENING)


def _best_value(
    compiled: Compiled, solver: str, deadline: Deadline, size: float, widest_gap: float
) -> tuple[float, str | None]:
    program = compiled.program
    best: tuple[float, str | None] = (math.nan, None)
    least_gap = widest_gap
    for outcome in outcomes(program, solver, deadline):
        if outcome.x is None or (violation := largest_violation(program, outcome.x, outcome.sizes)) > TOLERANCE:
            continue
        objective = program.objective(outcome.x)
        bound = outcome.bound if outcome.bound > -math.inf else _bound_within_rows(program, outcome)
        # Beside an optimum of 0, even the price of rounding would be a gap.
        gain = priced_violation(program, outcome) if violation > ROUNDING else 0.0
        ends = (bound, objective, objective + gain)
        gap = relative_gap(min(ends), max(ends), size)
        if gap <= least_gap:
            best = (compiled.sign * objective, outcome.solver)
            least_gap = gap
        if least_gap <= _GOOD_ENOUGH or (best[1] is not None and widest_gap > TOLERANCE):
            break
    return best


def _bound_within_rows(program: Program, outcome: Outcome) -> float:
    """Where a loss is flat, a move's reduced cost is all noise. The budget and the support still limit that move."""
    lower, upper = implied_bounds(replace(program, own_rows=np.zeros(program.n_rows, bool)))
    return dual_bound(replace(program, lower=lower, upper=upper), outcome)
