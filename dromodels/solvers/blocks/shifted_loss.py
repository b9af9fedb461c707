"""A loss to which the decision only adds a certain amount, as where the outcome is a right-hand side.

Its worst case is that amount plus a number that is found once, so the block is one row.
"""

import numpy as np

from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.blocks.tail_search import best_dual_point, exact_c_transform

# A search that leaves more than this share of the worst case open has failed.
_CLOSED = 1e-9


class ShiftedLoss(Relaxation):
    """`worst_case` is that of the loss without its variables."""

    def __init__(self, term: RiskTerm, n_user_columns: int, worst_case: float) -> None:
        super().__init__(term, n_user_columns)
        self.worst_case = worst_case

    @classmethod
    def of(cls, term: RiskTerm, n_user_columns: int) -> "ShiftedLoss | None":
        """None if the loss is not of this kind, or its worst case needs a solver."""
        if not _is_shifted(term):
            return None
        ambiguity_set = term.ambiguity_set
        loss = term.loss_with(term.entries.constants).on(ambiguity_set)
        transform = exact_c_transform(loss)
        if transform is None:
            return None
        point = best_dual_point(loss, transform, term.cvar_level, NEVER)
        upper = ambiguity_set.dual_value(point.values, point.prices)
        is_closed = abs(upper - point.attained) <= _CLOSED * np.abs(point.values - upper).mean()
        return cls(term, n_user_columns, min(point.attained, upper)) if is_closed else None

    @property
    def is_exact(self) -> bool:
        return True

    def state(self, statement: Statement) -> None:
        first_intercepts = np.array([pieces.constants[0] for pieces in self.term.numbered_loss.epigraph().terms])
        intercepts = self.term.entries.written_out().take(first_intercepts)
        amount = (intercepts - intercepts.constants).sums(1)
        statement.at_most("bound", amount + self.worst_case, self.bound)

    def tightened(self, x: Array, tolerance: float) -> None:
        return None


def _is_shifted(term: RiskTerm) -> bool:
    """Whether no slope holds a variable, and the pieces of each maximum hold the same ones."""
    if not isinstance(term.numbered_loss, MaxAffineLoss) or not term.has_free_threshold:
        return False
    combination_of = term.entries.combination_of
    return all(
        not combination_of[pieces.directions].any() and np.ptp(combination_of[pieces.constants]) == 0
        for pieces in term.numbered_loss.terms
    )
