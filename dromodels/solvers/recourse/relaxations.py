"""Chooses what stands for a recourse in a master. If only costs can move, a copy for each sample is exact."""

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.merged_sum import state_tail
from dromodels.solvers.blocks.relaxation import DualRelaxation, Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.conic.program import Program
from dromodels.solvers.recourse.cut_rows import CutRows
from dromodels.solvers.recourse.cut_store import N_OWN, CutStore, Rows
from dromodels.solvers.recourse.cuts import RecourseCuts
from dromodels.solvers.recourse.loss import RecourseLoss
from dromodels.solvers.recourse.stating import Sides, StatedCopies, as_forms, state_net_gains
from dromodels.solvers.recourse.term import Recourse


def recourse_relaxation(term: RiskTerm, program: Program, deadline: Deadline) -> Relaxation:
    loss = term.numbered_loss
    assert isinstance(loss, RecourseLoss)
    moves_only_costs = all(
        part.memory.cost_mover.transport and not part.memory.side_mover.transport for part in loss.terms
    )
    if moves_only_costs and loss.findings.history is None:
        return SampleCopies(term, program.n_columns)
    return RecourseCuts(term, program, deadline)


class SampleCopies(DualRelaxation):
    """See `uncertain_costs.py`. Only the conditions need cuts."""

    def __init__(self, term: RiskTerm, n_user_columns: int) -> None:
        super().__init__(term, n_user_columns)
        self.rows = CutRows(term, n_user_columns)
        self.limits = CutStore(self.rows.columns, forgets=False)
        self.last_point = np.zeros(0)

    @property
    def is_exact(self) -> bool:
        return not len(self.rows.loss.conditions.rhs)

    def state(self, statement: Statement) -> None:
        price = self.state_price(statement)
        by_term = (
            self._state_levels(statement, f"term {number}", part, price)
            for number, part in enumerate(self.rows.loss.terms)
        )
        total = sum(by_term, Forms.of(0.0))
        levels = statement.variables("level", len(total), signed=True)
        statement.at_most("level", total, levels)
        if self.term.threshold is not None:
            levels = state_tail(statement, levels, self.threshold)
        weights = self.term.ambiguity_set.reweighting_stage.positive_weights
        statement.at_most("bound", self.dual_objective(self.state_mean(statement, levels, weights, None)), self.bound)
        self.limits.state(statement, [Forms.of(0.0)] * 3, levels)

    def _state_levels(self, statement: Statement, name: str, part: Recourse, price: Forms) -> Forms:
        assert part.cost_slopes is not None
        mover = part.memory.cost_mover
        starts = mover.starts
        entries = self.term.entries
        copies = StatedCopies(statement, name, part.program, Sides.at(part.rhs, starts, entries, self.n_user_columns))
        direct = np.tile(part.rhs[-1, :-1], len(starts))
        direct_slopes = as_forms(
            entries.matrix(self.n_user_columns)[entries.combination_of[direct]], entries.constants[direct]
        )
        slopes = copies.cost_slopes(part.cost_slopes) + direct_slopes
        at_starts = copies.total_costs(part.variable_costs(starts))
        return at_starts + state_net_gains(statement, f"{name} move", slopes, mover.around(starts), price)

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        self.rows.loss.findings.price = float(self.price.at(x)[0])
        if self.is_exact or np.array_equal(x, self.last_point):
            return None
        self.last_point = x
        found = list(self.rows.failure_limits(self.rows.loss_at(np.append(x[self.rows.columns], np.zeros(N_OWN)))))
        if not found:
            return None
        self.limits.add(Rows.joined(found))
        return self.changed()
