"""Solves one master after another quickly: in the units of the first, and from the basis of the last.

Nothing here is checked. These solutions only show where the relaxations must be tightened.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import maximum_bipartite_matching

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.blocks.master import FamilyKey, Master
from dromodels.solvers.blocks.statement import Family
from dromodels.solvers.conic import clarabel
from dromodels.solvers.conic.backends import outcomes
from dromodels.solvers.conic.loose_limits import solve_scaled
from dromodels.solvers.conic.program import Outcome, Program
from dromodels.solvers.conic.simplex import Basis, Simplex
from dromodels.solvers.conic.sizes import variable_sizes

# An unbounded master is solved within this many times its columns' sizes; and if need be, again that much wider.
_BOX = 1e3
_WIDEST_BOX = 1e9
# Without a basis, the simplex method's time grows with the square of the samples' rows, and Clarabel's in proportion.
_MOST_ROWS_FOR_SIMPLEX = 6_000


class Limits(NamedTuple):
    """Limits on the user's columns."""

    lower: Array
    upper: Array

    @classmethod
    def holding(cls, users: Program, x: Array) -> "Limits":
        """The user's own, with the integers held at their values in x."""
        held = users.fixing(users.integer, x[: users.n_columns].round())
        return cls(held.lower, held.upper)

    def applied_to(self, program: Program) -> Program:
        lower = np.append(self.lower, program.lower[len(self.lower) :])
        return replace(program, lower=lower, upper=np.append(self.upper, program.upper[len(self.upper) :]))


class _ByColumn(NamedTuple):
    """One value for each column of a master."""

    master: Master
    values: Array


class WarmSolver:
    """`loss_columns` are the user's columns on which the blocks' losses depend."""

    def __init__(self, loss_columns: Array, deadline: Deadline) -> None:
        self.loss_columns = loss_columns
        self.deadline = deadline
        self._simplex = Simplex(deadline)
        self._uses_simplex = True
        self._box = _BOX
        # Whether the last master was unbounded without it.
        self.needed_box = False
        self._sized: _ByColumn | None = None
        self._basis: tuple[Master, Basis] | None = None
        self._bound_prices: dict[int, float] = {}

    def solve(self, master: Master, limits: Limits | None, *, is_only_one: bool = False) -> Outcome:
        """The master with its integers relaxed, and within these limits. Only its `infeasible` is proved.

        If it `is_only_one`, no later master needs its basis.
        """
        self._uses_simplex = not is_only_one or master.n_rows - master.users.n_rows <= _MOST_ROWS_FOR_SIMPLEX
        program = master.program if limits is None else limits.applied_to(master.program)
        # The cost of a fixed column is a constant, which would only loosen the solver's tolerances.
        cost = np.where(master.program.lower < master.program.upper, program.cost, 0.0)
        program = replace(program.continuous(), cost=cost, proximal=master.proximal(self._bound_prices))
        outcome = self._solved(master, program)
        self.needed_box = outcome.status == Status.UNBOUNDED
        if self.needed_box:
            boxed = self._solved(master, self._boxed(master, program))
            outcome = outcome if boxed.x is None else boxed
        if outcome.row_duals is not None:
            self._bound_prices = master.bound_prices(outcome.row_duals)
        return outcome

    def widen_box(self) -> bool:
        """Returns whether it was not yet the widest."""
        self._box *= _BOX
        return self._box <= _WIDEST_BOX

    def _boxed(self, master: Master, program: Program) -> Program:
        """The program with limits on all that a block's bound depends on."""
        is_boxed = np.arange(program.n_columns) >= master.users.n_columns
        is_boxed[self.loss_columns] = True
        # Ours follow the user's, so they get more room.
        reach = np.where(is_boxed, self._box * self.sizes(master), np.inf)
        reach[master.users.n_columns :] *= _BOX
        nearest = np.clip(0.0, program.lower, program.upper)
        lower = np.maximum(program.lower, nearest - reach)
        return replace(program, lower=lower, upper=np.minimum(program.upper, nearest + reach))

    def _solved(self, master: Master, program: Program) -> Outcome:
        solve = partial(self._solved_in_units, master)
        outcome, _ = solve_scaled(program, self.sizes(master), np.zeros(program.n_columns), solve, self.deadline)
        if outcome.status != Status.INFEASIBLE:
            return outcome
        # Poor units can make it seem so. Clarabel makes all its attempts first, since Ipopt is slow to give up.
        plain = replace(program, proximal=None)
        solvers = ("auto",) if plain.is_linear else ("clarabel", "auto")
        careful = (each for solver in solvers for each in outcomes(plain, solver, self.deadline))
        return next((each for each in careful if each.status != Status.INACCURATE), Outcome("numpy", Status.INACCURATE))

    def _solved_in_units(self, master: Master, scaled: Program) -> Outcome:
        if self._uses_simplex and scaled.is_linear and scaled.proximal is None:
            outcome, basis = self._simplex.solve(scaled, self._basis_for(master))
            self._basis = None if basis is None else (master, basis)
            return outcome
        for cautious in (False, True):
            outcome = clarabel.solve(scaled, self.deadline, cautious)
            if outcome.message == clarabel.ALMOST_SOLVED:
                return replace(outcome, status=Status.OPTIMAL)
            if outcome.status != Status.INACCURATE:
                break
        return outcome

    def sizes(self, master: Master) -> Array:
        """They are estimated anew only if the master has a new kind of column."""
        if self._sized is None or not master.column_families.keys() <= self._sized.master.column_families.keys():
            self._sized = _ByColumn(master, variable_sizes(master.program))
        sized, known = self._sized
        sizes = np.ones(master.n_columns)
        sizes[: master.users.n_columns] = known[: master.users.n_columns]
        for key, family in master.column_families.items():
            earlier = known[sized.column_families[key].members]
            sizes[family.members] = earlier if len(earlier) == family.size else earlier[0]
        return sizes

    def _basis_for(self, master: Master) -> Basis | None:
        if self._basis is None:
            return None
        earlier, basis = self._basis
        columns = np.zeros(master.n_columns, bool)
        rows = np.ones(master.n_rows, bool)
        columns[: master.users.n_columns] = basis.columns[: master.users.n_columns]
        rows[: master.users.n_rows] = basis.rows[: master.users.n_rows]
        is_new_column = _inherit(columns, master.column_families, basis.columns, earlier.column_families)
        is_new_row = _inherit(rows, master.row_families, basis.rows, earlier.row_families)

        # A group on a kink has more tight rows than basic columns. What splits off from it may keep only one for each.
        tight = np.flatnonzero(is_new_row & ~rows)
        entering = np.flatnonzero(is_new_column & columns)
        if len(tight) == len(entering):
            return Basis(columns, rows)
        partners = np.full(len(tight), -1)
        if len(tight) and len(entering):
            partners = maximum_bipartite_matching(master.program.matrix[tight][:, entering], perm_type="column")
        rows[tight[partners < 0]] = True
        columns[entering] = False
        columns[entering[partners[partners >= 0]]] = True
        return Basis(columns, rows)


def _inherit(
    is_basic: Array, families: dict[FamilyKey, Family], was_basic: Array, earlier: dict[FamilyKey, Family]
) -> Array:
    """Earlier members keep their place in the basis, and a new one takes its parent's. Returns which are new."""
    is_new = np.zeros(len(is_basic), bool)
    for key in families.keys() & earlier.keys():
        family = families[key]
        before = was_basic[earlier[key].members]
        now = is_basic[family.members]
        now[: len(before)] = before[: len(now)]
        is_new[family.members][len(before) :] = True
        if family.parents is not None and len(now) > len(before):
            parents = family.parents[len(before) :]
            has_parent = (parents >= 0) & (parents < len(before))
            now[len(before) :][has_parent] = before[parents[has_parent]]
    return is_new
