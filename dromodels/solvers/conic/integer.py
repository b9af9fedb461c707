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
    found = _OuterApproximation(program, relaxed, deadline, continuous, cautious).solve()
    # In units in which even the relaxation's bound cannot be checked, branch and bound is not to be trusted.
    if relaxed.bound == -np.inf:
        return replace(found, solver=name, bound=-np.inf, x=relaxed.x if found.x is None else found.x)
    return replace(found, solver=name, bound=max(found.bound, relaxed.bound), bound_source="branch and bound")


class _OuterApproximation:
    """`master` is the linear model so far. `bound` is proved, and `least` is the cost of the `best` point."""

    def __init__(
        self, program: Program, relaxed: Outcome, deadline: Deadline, continuous: SolveContinuous, cautious: bool
    ) -> None:
        self.program = program
        self.deadline = deadline
        self.continuous = continuous
        self.cautious = cautious
        self.controls = current_controls()
        self.search = self.controls.branch_and_bound or BranchAndBound(highs.solve)
        self.master = program if program.is_linear else _boxed(_first_model(program, relaxed), relaxed, cautious)
        self.best: Outcome | None = None
        self.least = np.inf
        self.bound = -np.inf
        # What each choice of integers so far led to, and the least bound among those taken out of the master.
        self.tried: dict[tuple[float, ...], Outcome] = {}
        self.excluded = np.inf

    def solve(self) -> Outcome:
        while True:
            chosen = self.search.solve(self.master, self.deadline, self.cautious)
            self.bound = max(self.bound, min(chosen.bound, self.excluded))
            if not self._improves_master(chosen):
                return self._outcome(chosen)

    def _improves_master(self, chosen: Outcome) -> bool:
        """Learn from the master's solution. Returns whether another round is called for."""
        if chosen.x is None:
            return False
        x = np.where(self.program.integer, np.round(chosen.x), chosen.x)
        choice = tuple(x[self.program.integer].tolist())
        if choice in self.tried:
            return self._excludes(chosen, x, self.tried[choice].bound)
        self.tried[choice] = self._completed(chosen, x)
        if self._is_finished():
            return False
        self.master = _with_cuts(self.master, self.program, self.tried[choice].cone_duals)
        return True

    def _completed(self, chosen: Outcome, x: Array) -> Outcome:
        """Solve for the rest, given the integers in x, and keep that point if it is the best."""
        program = self.program
        # Past the time limit this last solve still runs, or the best integers would be lost.
        fixed = self.continuous(program.fixing(program.integer, x), self.deadline.with_grace())
        found = replace(chosen, x=x) if fixed.x is None and program.is_linear else fixed
        if found.x is not None and program.objective(found.x) < self.least:
            self.best = found
            self.least = program.objective(found.x)
        return fixed

    def _is_finished(self) -> bool:
        is_closed = self.least - self.bound <= max(_GAP, self.search.error) * abs(self.bound)
        if not self.cautious and (self.controls.early_stop.allows(self.bound, self.least) or is_closed):
            return True
        return self.program.is_linear or self.deadline.passed

    def _excludes(self, chosen: Outcome, x: Array, proved: float) -> bool:
        """Take a repeated choice out of the master, if its cuts are too inexact to show the bound `proved` for it."""
        # A loose gap, or a limit among the user's options, may have stopped the search short of a better choice.
        is_cut_short = chosen.status in (Status.FEASIBLE, Status.TIME_LIMIT) or self.controls.options_for("highs")
        if self.controls.early_stop.allows(self.bound, self.least) or is_cut_short:
            return False
        is_priced = proved <= self.bound or math.isclose(proved, self.bound, rel_tol=self.search.error)
        if is_priced or (self.program.integer & ~self.program.binary).any():
            return False
        self.excluded = min(self.excluded, proved)
        self.master = _without_choice(self.master, x)
        return True

    def _outcome(self, chosen: Outcome) -> Outcome:
        """`chosen` is what the last master gave."""
        if self.best is not None:
            status = Status.TIME_LIMIT if self.deadline.passed else Status.OPTIMAL
            bound = self.bound if self.bound < np.inf else -np.inf
            return replace(self.best, status=status, bound=bound, message=chosen.message)
        if chosen.x is None:
            return replace(chosen, bound=self.bound)
        *_, last = self.tried.values()
        status = Status.TIME_LIMIT if self.deadline.passed else Status.INACCURATE
        return Outcome(last.solver, status, bound=self.bound, message=last.message)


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
