"""Leaves a block out of the master until a solution violates it. Of many limits, such as a grid's, few ever bind."""

from collections.abc import Callable, Sequence

import numpy as np

from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.losses.scenario import ListedLoss
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.blocks.tail_search import best_dual_point
from dromodels.solvers.conic.program import Program
from dromodels.solvers.conic.sparse_rows import maxima_by

# The worst case is guessed to reach this many times the samples' mean magnitude.
_FARTHEST_SAMPLE = 5.0
# The tolerance falls below this once the judge has rejected a point. Then nothing is guessed.
_THOROUGH = 1e-8


class Dormant(Relaxation):
    """`woken` makes the relaxation that takes its place."""

    def __init__(self, term: RiskTerm, n_user_columns: int, woken: Callable[[], Relaxation]) -> None:
        super().__init__(term, n_user_columns)
        self.woken = woken
        self.last_entry_values: Array | None = None

    def state(self, statement: Statement) -> None:
        """Nothing."""

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        term = self.term
        entry_values = term.entries.at(x)
        if tolerance > _THOROUGH and self._seems_slack(entry_values, x[term.bound]):
            return None
        # Without the support this is an upper bound, so at worst a block wakes too soon.
        sampled_loss = term.loss_with(entry_values).on(term.ambiguity_set)
        point = best_dual_point(sampled_loss, sampled_loss.c_transform(), term.cvar_level, NEVER)
        self.last_worst_case = term.ambiguity_set.dual_value(point.values, point.prices)
        self.last_entry_values = entry_values
        return None if self.last_worst_case <= x[term.bound] else self.woken()

    def _seems_slack(self, entry_values: Array, bound: float) -> bool:
        """Whether the loss has changed too little since the last look to have used up its slack. It is a guess."""
        if self.last_entry_values is None:
            return False
        changes = np.abs(entry_values - self.last_entry_values)
        if isinstance(self.term.numbered_loss, ListedLoss):
            return self.last_worst_case + changes.max() <= bound
        typical_sample = self.term.ambiguity_set.mean_magnitudes
        rise = 0.0
        for pieces in self.term.numbered_loss.epigraph().terms:
            from_slopes = changes[pieces.directions] @ typical_sample[pieces.columns]
            rise += _FARTHEST_SAMPLE * from_slopes.max() + changes[pieces.constants].max()
        return self.last_worst_case + rise <= bound


def may_be_dormant(program: Program, terms: Sequence[RiskTerm]) -> Array:
    """Whether each term's bound stands only in inequalities of the user's."""
    is_pushed = (program.cost != 0) | (abs(program.matrix).T @ (program.row_lower == program.row_upper) > 0)
    is_pushed |= program.in_own_constraints
    for term in terms:
        is_pushed[term.entries.columns] = True
    return ~is_pushed[[term.bound for term in terms]]


def with_highest_bounds(program: Program, x: Array, bounds: Sequence[int]) -> Array:
    """x with these columns raised as far as the program allows. Those in one row share its slack evenly."""
    entries = program.matrix[:, bounds].tocoo()
    activities = program.matrix @ x[: program.n_columns]
    slacks_above = (program.row_upper - activities)[entries.row]
    slacks_below = (activities - program.row_lower)[entries.row]
    slacks = np.maximum(np.where(entries.data > 0, slacks_above, slacks_below), 0)
    rises = slacks / np.abs(entries.data) / np.bincount(entries.row)[entries.row]
    raised = x.copy()
    raised[bounds] = np.minimum(x[bounds] - maxima_by(entries.col, -rises, len(bounds), -np.inf), program.upper[bounds])
    return raised
