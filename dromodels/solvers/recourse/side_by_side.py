"""Copies of one linear program, side by side in a HiGHS model that stays alive.

A call of HiGHS takes longer than the few pivots that a small program needs from its last basis. So it solves many.
"""

from functools import cached_property
from typing import Any, NamedTuple

import highspy
import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.recourse.program import RecourseProgram

# In the units of `Scales`.
FEASIBILITY = 1e-9
_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "primal_feasibility_tolerance": FEASIBILITY,
    "dual_feasibility_tolerance": FEASIBILITY,
    "small_matrix_value": 1e-12,
    "infinite_bound": np.inf,
    "simplex_scale_strategy": 0,
    # Devex. Steepest-edge weights take longer to keep than they save.
    "simplex_dual_edge_weight_strategy": 1,
}


class Data(NamedTuple):
    """A row for each copy. Costs and bounds may have one row for all."""

    row_lower: Array
    row_upper: Array
    costs: Array
    lower: Array
    upper: Array

    def take(self, copies: slice) -> "Data":
        return Data(*(part if len(part) == 1 else part[copies] for part in self))


class Scales(NamedTuple):
    """The sizes of a typical right-hand side and of a typical cost, in the program's units."""

    sides: float
    costs: float


class Optima(NamedTuple):
    y: Array
    duals: Array


class SideBySide:
    def __init__(self, program: RecourseProgram, n_copies: int) -> None:
        self.program = program
        self.n_copies = n_copies
        n_rows, n_columns = program.matrix.shape
        self._held = Data(*(np.zeros(n_copies * size) for size in (n_rows, n_rows, n_columns, n_columns, n_columns)))

    def __reduce__(self) -> tuple[Any, ...]:
        """HiGHS cannot be copied, and is made anew."""
        return SideBySide, (self.program, self.n_copies)

    def solve(self, data: Data, scales: Scales) -> Optima | None:
        """None unless every copy has an optimum."""
        program = self.program
        units = program.units
        count = len(data.row_lower)
        if not program.n_columns:
            is_met = np.maximum(data.row_lower, -data.row_upper) <= FEASIBILITY * scales.sides * units.rows
            return Optima(np.zeros((count, 0)), np.zeros((count, program.n_rows))) if is_met.all() else None
        self._pass(data, scales)
        if not self._finds_optimum():
            # A copy without a solution must not stay on as a spare.
            self._pass(Data(*(np.zeros((self.n_copies, len(part) // self.n_copies)) for part in self._held)), scales)
            return None
        found = self._highs.getSolution()
        y = _by_copy(found.col_value, count, scales.sides * units.columns)
        return Optima(np.clip(y, data.lower, data.upper), _by_copy(found.row_dual, count, scales.costs / units.rows))

    def _finds_optimum(self) -> bool:
        highs = self._highs
        highs.run()
        if highs.getModelStatus() not in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kInfeasible):
            highs.clearSolver()
            highs.run()
        return highs.getModelStatus() == highspy.HighsModelStatus.kOptimal

    def _pass(self, data: Data, scales: Scales) -> None:
        """Only what has changed is passed. Spare copies keep their last data, for which they are optimal already."""
        units = self.program.units
        count = len(data.row_lower)
        row_units = scales.sides * units.rows
        column_units = scales.sides * units.columns
        divisors = (row_units, row_units, scales.costs / units.columns, column_units, column_units)
        new = [np.broadcast_to(part / by, (count, len(by))).ravel() for part, by in zip(data, divisors, strict=True)]
        pairs = list(zip(new, self._held, strict=True))
        _change(self._highs.changeRowsBounds, pairs[:2])
        _change(self._highs.changeColsCost, pairs[2:3])
        _change(self._highs.changeColsBounds, pairs[3:])

    @cached_property
    def _highs(self) -> highspy.Highs:
        program = self.program
        matrix = program.matrix
        entry_rows = np.repeat(program.units.rows, np.diff(matrix.indptr))
        entries = np.tile(matrix.data * program.units.columns[matrix.indices] / entry_rows, self.n_copies)
        each = np.arange(self.n_copies, dtype=np.int32)[:, None]
        starts = (matrix.indptr[:-1] + matrix.nnz * each).ravel()
        columns = (matrix.indices + program.n_columns * each).ravel()
        highs = highspy.Highs()
        for option, value in _OPTIONS.items():
            highs.setOptionValue(option, value)
        n_columns = self.n_copies * program.n_columns
        highs.addVars(n_columns, np.zeros(n_columns), np.zeros(n_columns))
        highs.addRows(len(starts), np.zeros(len(starts)), np.zeros(len(starts)), len(entries), starts, columns, entries)
        return highs


def _change(method: Any, pairs: list[tuple[Array, Array]]) -> None:
    """Each pair has new values for the first entries, and those that the model holds."""
    places = np.flatnonzero(np.any([new != held[: len(new)] for new, held in pairs], axis=0)).astype(np.int32)
    if len(places):
        method(len(places), places, *(new[places] for new, _ in pairs))
    for new, held in pairs:
        held[places] = new[places]


def _by_copy(values: list[float], count: int, units: Array) -> Array:
    return np.fromiter(values, float, count * len(units)).reshape(count, len(units)) * units
