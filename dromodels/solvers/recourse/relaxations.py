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
from dromodels.solvers.recourse.affine_rules import FoundRules, Rules, suits_rules
from dromodels.solvers.recourse.cut_rows import CutRows
from dromodels.solvers.recourse.cut_store import N_OWN, CutStore, Rows
from dromodels.solvers.recourse.cuts import RecourseCuts
from dromodels.solvers.recourse.loss import RecourseLoss
from dromodels.solvers.recourse.stating import Sides, StatedCopies, as_forms, state_net_gains
from dromodels.solvers.recourse.term import Recourse

# Where a move can be endless, the price must exceed a rule's slope by more than a solver's error.
_PRICE_MARGIN = 1e-7


def recourse_relaxation(term: RiskTerm, program: Program, deadline: Deadline) -> Relaxation:
    loss = term.numbered_loss
    assert isinstance(loss, RecourseLoss)
    moves_only_costs = all(
        part.memory.cost_mover.transport and not part.memory.side_mover.transport for part in loss.terms
    )
    if moves_only_costs and loss.findings.history is None:
        return SampleCopies(term, program.n_columns)
    return RecourseCuts(term, program, deadline)


class _ForEachSample(DualRelaxation):
    def state_bound(self, statement: Statement, transforms: Forms) -> Forms:
        """The dual with these c-transforms of the samples. Returns its levels."""
        levels = statement.variables("level", len(transforms), signed=True)
        statement.at_most("level", transforms, levels)
        if self.term.threshold is not None:
            levels = state_tail(statement, levels, self.threshold)
        weights = self.term.ambiguity_set.reweighting_stage.positive_weights
        statement.at_most("bound", self.dual_objective(self.state_mean(statement, levels, weights, None)), self.bound)
        return levels


class SampleCopies(_ForEachSample):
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
        levels = self.state_bound(statement, sum(by_term, Forms.of(0.0)))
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


class UnderRules(_ForEachSample):
    """See `affine_rules.py`. This is a restriction, so a master with it gives a decision and no bound."""

    def __init__(self, term: RiskTerm, n_user_columns: int, loss: RecourseLoss) -> None:
        super().__init__(term, n_user_columns)
        self.findings = loss.findings
        self.rules = Rules(loss.terms[0], term.entries, n_user_columns)

    @classmethod
    def if_needed(cls, term: RiskTerm, n_user_columns: int) -> "UnderRules | None":
        """For a recourse whose last decision got no upper bound."""
        loss = term.numbered_loss
        if not (isinstance(loss, RecourseLoss) and loss.n_terms == 1 and loss.findings.bounds is not None):
            return None
        is_needed = loss.findings.bounds.upper == np.inf and suits_rules(loss.terms[0])
        return cls(term, n_user_columns, loss) if is_needed else None

    def state(self, statement: Statement) -> None:
        rules = self.rules
        self.columns = statement.columns("rule", rules.n_columns, signed=True)
        excesses, owners = rules.excesses()
        reach = rules.reach.around(rules.reach.starts[owners])
        gains = state_net_gains(statement, "reach", excesses.slopes, reach, Forms.of(0.0))
        statement.at_most("served", excesses.values + gains, 0.0)
        costs = rules.costs()
        moves = rules.mover.around(rules.mover.starts)
        gains = state_net_gains(statement, "move", costs.slopes, moves, self.state_price(statement))
        self.state_bound(statement, costs.values + gains)

    def tightened(self, x: Array, tolerance: float) -> None:
        return None

    def offer(self, x: Array) -> None:
        """Hand the rules at x to the certificate."""
        price = max(float(self.price.at(x)[0]), 0.0) * (1 + _PRICE_MARGIN)
        threshold = 0.0 if self.term.threshold is None else float(x[self.term.threshold])
        self.findings.rules = FoundRules(x[self.columns], price, threshold)
        self.findings.bounded_at = None
