"""One scaled linear program after another, each by HiGHS's simplex method from a given basis."""

from functools import cached_property
from typing import NamedTuple

import highspy
import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.results.solution import Status
from dromodels.solvers.conic.highs import BEYOND_RANGE, configured, outcome_of, pass_model, run_interruptibly
from dromodels.solvers.conic.program import Outcome, Program

# Whether a column or a row is basic, in HiGHS's terms. It finds the right bound of one that is not.
_BASIS_STATUS = np.array([highspy.HighsBasisStatus.kNonbasic, highspy.HighsBasisStatus.kBasic], object)
# With fewer coefficients a run takes milliseconds. The presolve, HiGHS's own scaling and a watch for Ctrl-C then cost
# more than they are worth.
_SMALL_PROGRAM = 10_000
# With this many columns for each row, the presolve takes longer to compare the columns than the pivots take.
_WIDE = 4
_UNPREPARED: dict[str, str | int] = {"presolve": "off", "simplex_scale_strategy": 0}
# Steepest-edge weights for a given basis take longer to compute than the few pivots that follow. Devex's do not.
_DEVEX: dict[str, str | int] = {"simplex_dual_edge_weight_strategy": 1}


class Basis(NamedTuple):
    """Which columns and rows are basic."""

    columns: Array
    rows: Array


class Simplex:
    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline

    @cached_property
    def _for_few_pivots(self) -> highspy.Highs:
        """Making a HiGHS takes as long as a small run."""
        return self._configured(_UNPREPARED | _DEVEX)

    def _configured(self, options: dict[str, str | int]) -> highspy.Highs:
        highs = configured(self.deadline, has_integers=False)
        for name, value in options.items():
            highs.setOptionValue(name, value)
        return highs

    def solve(self, program: Program, basis: Basis | None) -> tuple[Outcome, Basis | None]:
        """The outcome, and its basis if it is optimal. HiGHS repairs a given basis that does not quite fit."""
        is_small = program.matrix.nnz < _SMALL_PROGRAM
        has_few_pivots = is_small or program.n_columns > _WIDE * program.n_rows
        highs = self._for_few_pivots if has_few_pivots else self._configured({} if basis is None else _DEVEX)
        if pass_model(highs, program) != highspy.HighsStatus.kOk:
            return BEYOND_RANGE, None
        if basis is not None:
            start = highspy.HighsBasis()
            start.col_status = _BASIS_STATUS[basis.columns.view(np.int8)].tolist()
            start.row_status = _BASIS_STATUS[basis.rows.view(np.int8)].tolist()
            start.alien = bool(basis.columns.sum() + basis.rows.sum() != program.n_rows)
            highs.setBasis(start)
        if is_small:
            highs.run()
        else:
            run_interruptibly(highs)
        outcome = outcome_of(highs, program, self.deadline, cautious=False)
        if outcome.status != Status.OPTIMAL:
            return outcome, None
        # HiGHS numbers row i as −1 − i.
        is_basic = np.zeros(program.n_columns + program.n_rows, bool)
        is_basic[highs.getBasicVariables()[1]] = True
        return outcome, Basis(is_basic[: program.n_columns], is_basic[: program.n_columns - 1 : -1].copy())
