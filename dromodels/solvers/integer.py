"""Integer decisions: HiGHS chooses them, and cutting planes stand in for the cones.

Each round fixes HiGHS's integers and solves what is left exactly. That gives a feasible point, and
multipliers y with y·v ≥ 0 on each cone, which are the next cuts. They make the linear model exact
for those integers, so no choice is made twice (Lubin, Yamangil, Bent and Vielma's outer
approximation).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from dromodels.certify.solution import Status
from dromodels.deadline import Deadline
from dromodels.solvers import highs
from dromodels.solvers.program import Outcome, Program

_GAP = 2e-7


def solve(program: Program, deadline: Deadline, continuous: Callable[[Program, Deadline], Outcome]) -> Outcome:
    """`continuous` solves the programs in which no integer is free."""
    master, best, bound, name = program, None, -np.inf, "highs"
    if not program.is_linear:
        relaxed = continuous(replace(program, integer=program.integer & False), deadline)
        name = f"highs+{relaxed.solver}"
        if relaxed.x is None:
            return replace(relaxed, solver=name)
        master = _with_cuts(master, program, relaxed)
    tried, value = set(), np.inf
    while True:
        chosen = highs.solve(master, deadline)
        bound, status = max(bound, chosen.bound), chosen.status
        if chosen.x is None:
            break
        x = np.where(program.integer, np.round(chosen.x), chosen.x)
        if (choice := (x[program.integer] + 0.0).tobytes()) in tried:
            break
        tried.add(choice)
        # Past the time limit this last solve still runs, or the best integers would be lost.
        fixed = continuous(program.fixing(program.integer, x), Deadline.after(max(deadline.remaining, 1)))
        found = replace(chosen, x=x) if fixed.x is None and program.is_linear else fixed
        if found.x is not None and program.objective(found.x) < value:
            best, value = found, program.objective(found.x)
        if program.is_linear or deadline.passed or value - bound <= _GAP * abs(bound):
            break
        master = _with_cuts(master, program, fixed)
    if best is None:
        status = status if status != Status.OPTIMAL else Status.INACCURATE
        return Outcome(name, Status.TIME_LIMIT if deadline.passed else status, bound=bound)
    return replace(best, solver=name, status=Status.TIME_LIMIT if deadline.passed else Status.OPTIMAL, bound=bound)


def _with_cuts(master: Program, program: Program, outcome: Outcome) -> Program:
    if len(outcome.cone_duals):
        cones, duals = program.cone_of_row, outcome.cone_duals
        sizes = np.sqrt(np.bincount(cones, duals**2))
        weights = sparse.csr_array((duals / np.maximum(sizes, 1e-300)[cones], (cones, np.arange(len(cones)))))
        weights = weights[np.flatnonzero(sizes > 1e-10 * sizes.max())]
        lower = -weights @ program.cone_offset
        master = master.with_rows(weights @ program.cone_matrix, lower, np.full(len(lower), np.inf))
    return master
