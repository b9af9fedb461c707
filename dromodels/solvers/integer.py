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
from dromodels.inputs import Array
from dromodels.models.cones import SECOND_ORDER
from dromodels.solvers import highs
from dromodels.solvers.checking import dual_bound
from dromodels.solvers.cone_functions import derivatives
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
        if relaxed.status == Status.TIME_LIMIT:
            return Outcome(name, Status.TIME_LIMIT)
        master = _first_model(program, relaxed)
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
        master = _with_cuts(master, program, fixed.cone_duals)
    if best is None:
        # Cuts relax the cones, so they can prove a model infeasible but not unbounded.
        is_proved = status == Status.INFEASIBLE or (status == Status.UNBOUNDED and program.is_linear)
        status = status if is_proved else Status.INACCURATE
        return Outcome(name, Status.TIME_LIMIT if deadline.passed else status, bound=bound)
    return replace(best, solver=name, status=Status.TIME_LIMIT if deadline.passed else Status.OPTIMAL, bound=bound)


def _first_model(program: Program, relaxed: Outcome) -> Program:
    """The linear model around the solution without integers.

    Its own cuts leave directions in which the cost is flat to rounding, so cuts to either side are added.
    """
    x = relaxed.x
    assert x is not None
    master, arguments = _with_cuts(program, program, relaxed.cone_duals), program.cone_matrix @ x + program.cone_offset
    for factor in (0.3, 3.0):
        normals = np.zeros(len(arguments))
        for family in program.cones:
            if family.kind != SECOND_ORDER:
                moved = np.maximum(family.of(arguments), 1e-6 * np.abs(family.of(arguments)).max() + 1e-300)
                moved[:, 1] *= factor
                family.of(normals)[:] = -derivatives(family, moved).gradients
        master = _with_cuts(master, program, normals)
    floor = dual_bound(program, relaxed, np.ones(len(x))) - program.constant - 1e-4 * np.abs(program.cost) @ np.abs(x)
    return master.with_rows(sparse.csr_array(program.cost[None, :]), np.array([floor]), np.array([np.inf]))


def _with_cuts(master: Program, program: Program, duals: Array) -> Program:
    if duals.any():
        cones = program.cone_of_row
        sizes = np.sqrt(np.bincount(cones, duals**2))
        weights = sparse.csr_array((duals / np.maximum(sizes, 1e-300)[cones], (cones, np.arange(len(cones)))))
        weights = weights[np.flatnonzero(sizes > 1e-10 * sizes.max())]
        lower = -weights @ program.cone_offset
        master = master.with_rows(weights @ program.cone_matrix, lower, np.full(len(lower), np.inf))
    return master
