"""A divergence ball around scenarios with integer recourse, as the means under a few of its distributions.

Each master is then as easy as the plain model, since the scenarios meet only in one weighted sum. The worst weights
differ little between good decisions, so the second or third master usually proves the optimum.
"""

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.scenario import ListedLoss
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.merged_sum import state_tail
from dromodels.solvers.blocks.relaxation import DualRelaxation, Relaxation
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.structured.multiplier_search import MultiplierSearch


class ScenarioCuts(DualRelaxation):
    """The scenarios' own weights stand in until there is a first worst case."""

    # Cuts at fractional points would only make the masters harder.
    gains_from_fractions = False

    def __init__(self, term: RiskTerm, n_user_columns: int) -> None:
        super().__init__(term, n_user_columns)
        assert isinstance(term.numbered_loss, ListedLoss)
        self.entry_numbers = term.numbered_loss.values
        self.distributions: list[Array] = []
        self.price = Forms.of(0.0)

    def state(self, statement: Statement) -> None:
        levels = self.term.stated_entries(statement).take(self.entry_numbers)
        if self.term.threshold is not None:
            levels = state_tail(statement, levels, self.threshold)
        for number, probabilities in enumerate(self.distributions or [self.term.ambiguity_set.weights]):
            statement.at_most(f"cut {number}", self.dual_objective(levels.mean(probabilities)), self.bound)

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        term = self.term
        ambiguity_set = term.ambiguity_set
        levels = term.entries.at(x)[self.entry_numbers]
        if term.threshold is not None:
            levels = np.maximum(levels, x[term.threshold])
        sampled_loss = ListedLoss(levels).on(ambiguity_set)
        plan = ambiguity_set.repaired(MultiplierSearch(sampled_loss, sampled_loss.c_transform()).plan())
        worst = plan.sample_masses(len(levels))
        # The solver's tolerance can leave a cut slightly violated, so only the gain over the known ones counts.
        known = max(each @ levels for each in self.distributions or [ambiguity_set.weights])
        self.last_worst_case = float(self.dual_objective(Forms.of(worst @ levels)).at(x)[0])
        shortfall = min(worst @ levels - known, (self.last_worst_case - x[term.bound]) / term.steepness)
        if shortfall <= tolerance * self.changeable_size(levels[ambiguity_set.active], 0.0):
            return None
        self.distributions.append(worst)
        return self.changed()
