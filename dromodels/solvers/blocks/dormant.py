"""Leaves a block out of the master until a solution violates it. Of many limits, such as a grid's, few ever bind."""

from collections.abc import Callable

from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.solvers.blocks.relaxation import Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.blocks.tail_search import best_dual_point


class Dormant(Relaxation):
    """`woken` makes the relaxation that takes its place."""

    def __init__(self, term: RiskTerm, n_user_columns: int, woken: Callable[[], Relaxation]) -> None:
        super().__init__(term, n_user_columns)
        self.woken = woken

    def state(self, statement: Statement) -> None:
        """Nothing."""

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        # Without the support this is an upper bound, so at worst a block wakes too soon.
        sampled_loss = self.term.loss_at(x).on(self.term.ambiguity_set)
        point = best_dual_point(sampled_loss, sampled_loss.c_transform(), self.term.cvar_level, NEVER)
        worst_case = self.term.ambiguity_set.dual_value(point.values, point.prices)
        return None if worst_case <= x[self.term.bound] else self.woken()
