"""Integer decisions: HiGHS or a solver of the user's chooses them, and cutting planes stand in for the cones.

Each round fixes those integers and solves what is left exactly. That gives a feasible point, and
multipliers y with y·v ≥ 0 on each cone, which are the next cuts. They make the linear model exact
for those integers, so no choice is made twice (Lubin, Yamangil, Bent and Vielma's outer
approximation).
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from dromodels.controls import BranchAndBound, current_controls
from dromodels.convex.cones import SECOND_ORDER
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.conic import highs
from dromodels.solvers.conic.cone_functions import derivatives
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.sparse_rows import with_entries

SolveContinuous = Callable[[Program, Deadline], Outcome]

# Well inside the tolerance of the verdict, which may measure the gap against less than the whole objective.
_GAP = 2e-8
# How many times their scaled size our own variables may reach in the master.
_BOX = 1e4
_CAUTIOUS_BOX = 1e6
# A cut whose multipliers are this far below the largest is noise.
_NEGLIGIBLE_CUT = 1e-10
# In a cut of length 1 on scaled columns, a smaller coefficient is noise, and misleads HiGHS's presolve.
_NEGLIGIBLE_COEFFICIENT = 2e-9


def solve(program: Program, deadline: Deadline, continuous: SolveContinuous, cautious: bool) -> Outcome:
    """`continuous` solves the programs in which no integer is free. `cautious` closes the gap entirely.

    The bound is infinite if branch and bound finds that no integers fit.
    """
    relaxed = continuous(program.continuous(), deadline)
    name = "highs" if program.is_linear else f"highs+{relaxed.solver}"
    if relaxed.x is None or relaxed.status == Status.TIME_LIMIT:
        return Outcome(name, relaxed.status, message=relaxed.message)
    found = _outer_approximation(program, relaxed, deadline, continuous, cautious)
    # In units in which even the relaxation's bound cannot be checked, branch and bound is not to be trusted.
    if relaxed.bound == -np.inf:
        return replace(found, solver=name, bound=-np.inf, x=relaxed.x if found.x is None else found.x)
    return replace(found, solver=name, bound=max(found.bound, relaxed.bound), bound_source="branch and bound")


def _outer_approximation(
    program: Program, relaxed: Outcome, deadline: Deadline, continuous: SolveContinuous, cautious: bool
) -> Outcome:
    master = program if program.is_linear else _boxed(_first_model(program, relaxed), relaxed, cautious)
    best: Outcome | None = None
    least = np.inf
    bound = -np.inf
    # The checked bound of each choice of integers so far, and the least among those taken out of the master.
    tried: dict[tuple[float, ...], float] = {}
    excluded = np.inf
    controls = current_controls()
    search = controls.branch_and_bound or BranchAndBound(highs.solve)
    while True:
        chosen = search.solve(master, deadline, cautious)
        bound = max(bound, min(chosen.bound, excluded))
        if chosen.x is None:
            break
        x = np.where(program.integer, np.round(chosen.x), chosen.x)
        choice = tuple(x[program.integer].tolist())
        if choice in tried:
            # A loose gap, or a limit among the user's options, may have stopped the search short of a better choice.
            is_cut_short = chosen.status in (Status.FEASIBLE, Status.TIME_LIMIT) or controls.options_for("highs")
            if controls.early_stop.allows(bound, least) or is_cut_short:
                break
            is_priced = tried[choice] <= bound or math.isclose(tried[choice], bound, rel_tol=search.error)
            if is_priced or (program.integer & ~program.binary).any():
                break
            # The cuts for this choice are not exact enough to price it.
            excluded = min(excluded, tried[choice])
            master = _without_choice(master, x)
            continue
        # Past the time limit this last solve still runs, or the best integers would be lost.
        fixed = continuous(program.fixing(program.integer, x), deadline.with_grace())
        tried[choice] = fixed.bound
        found = replace(chosen, x=x) if fixed.x is None and program.is_linear else fixed
        if found.x is not None and program.objective(found.x) < least:
            best = found
            least = program.objective(found.x)
        if not cautious and controls.early_stop.allows(bound, least):
            break
        is_closed = least - bound <= max(_GAP, search.error) * abs(bound)
        if program.is_linear or deadline.passed or (is_closed and not cautious):
            break
        master = _with_cuts(master, program, fixed.cone_duals)

    if best is not None:
        status = Status.TIME_LIMIT if deadline.passed else Status.OPTIMAL
        return replace(best, status=status, bound=bound if bound < np.inf else -np.inf, message=chosen.message)
    if chosen.x is None:
        return replace(chosen, bound=bound)
    status = Status.TIME_LIMIT if deadline.passed else Status.INACCURATE
    return Outcome(fixed.solver, status, bound=bound, message=fixed.message)


def _without_choice(master: Program, x: Array) -> Program:
    """At least one binary must differ from its value in x."""
    signs = np.where(master.integer, 1 - 2 * x, 0.0)
    return master.with_rows(signs[None, :], lower=1 - x[master.integer].sum())


def _boxed(master: Program, relaxed: Outcome, cautious: bool) -> Program:
    """Far bounds on our own variables, which are prices and levels of the size of the loss.

    Cuts leave these directions that are flat but for rounding. Unbounded, they make HiGHS misjudge the whole program.
    """
    assert relaxed.x is not None
    reach = (_CAUTIOUS_BOX if cautious else _BOX) * np.abs(relaxed.x[master.own_columns]).max(initial=1.0)
    limits = np.where(master.own_columns, reach, np.inf)
    return replace(master, lower=np.maximum(master.lower, -limits), upper=np.minimum(master.upper, limits))


def _first_model(program: Program, relaxed: Outcome) -> Program:
    """The linear model around the solution without integers.

    Its own cuts leave directions in which the cost is flat to rounding, so cuts to either side are added.
    """
    assert relaxed.x is not None
    master = _with_cuts(program, program, relaxed.cone_duals)
    arguments = program.cone_arguments(relaxed.x)
    for factor in (0.3, 3.0):
        normals = np.zeros(len(arguments))
        for family in program.cones:
            if family.kind != SECOND_ORDER:
                inside_domain = 1e-6 * np.abs(family.of(arguments)).max() + 1e-300
                moved = np.maximum(family.of(arguments), inside_domain)
                moved[:, 1] *= factor
                family.of(normals)[:] = -derivatives(family, moved).gradients
        master = _with_cuts(master, program, normals)
    # The relaxation's bound keeps the linear model bounded. It is lowered so that it never binds at the optimum.
    floor = relaxed.bound - program.constant - 1e-4 * np.abs(program.cost) @ np.abs(relaxed.x)
    return master.with_rows(program.cost[None, :], lower=floor)


def _with_cuts(master: Program, program: Program, duals: Array) -> Program:
    if not duals.any():
        return master
    cones = program.cone_of_row
    norms = np.sqrt(np.bincount(cones, duals**2))
    weights = sparse.csr_array((duals / np.maximum(norms, 1e-300)[cones], (cones, np.arange(len(cones)))))
    weights = weights[np.flatnonzero(norms > _NEGLIGIBLE_CUT * norms.max())]
    cuts = (weights @ program.cone_matrix).tocsr()
    cuts = with_entries(cuts, np.where(np.abs(cuts.data) > _NEGLIGIBLE_COEFFICIENT, cuts.data, 0.0))
    return master.with_rows(cuts, lower=-weights @ program.cone_offset)
