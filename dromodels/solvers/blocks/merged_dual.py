"""The dual on merged samples. A group splits where its mean hides what its samples do (Song and Luedtke's scheme)."""

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.linearised_dual import LinearisedDual, n_reweighted
from dromodels.solvers.blocks.merged_sum import Evaluation, MergedSum
from dromodels.solvers.blocks.partition import Partition
from dromodels.solvers.blocks.relaxation import DualRelaxation, Relaxation
from dromodels.solvers.blocks.reweighting_cuts import ReweightingCuts
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.statement import Statement

# Under a smooth divergence, each sample that matters ends up in a group of its own. With this many groups, the master's
# solution shows how many those are.
_TELLING_GROUPS = 60
# Cuts pay only if there are this many for each coordinate.
_SAMPLES_FOR_CUTS = 60
# Moves for each group make the master far larger. Up to this many times the tolerance, the judge is asked first.
_WORTH_OWN_MOVES = 30


class MergedDual(DualRelaxation):
    """Each maximum of a plain expectation has its own partition, since together they would split into too many groups.

    `is_continuous` says that the model has no integers.
    """

    def __init__(self, term: RiskTerm, n_user_columns: int, *, merges: bool, is_continuous: bool) -> None:
        super().__init__(term, n_user_columns)
        ambiguity_set = term.ambiguity_set
        self.may_linearise = is_continuous
        self.is_reweighted = ambiguity_set.reweighting_stage.draws_on_budget
        first_partition = Partition.coarse if merges else Partition.of_singletons
        weights = ambiguity_set.reweighting_stage.positive_weights
        merged = MergedSum.of(term, first_partition(ambiguity_set.samples[ambiguity_set.active], weights))
        self.sums = [merged] if self.is_reweighted or term.threshold is not None else merged.separated()

    @property
    def is_exact(self) -> bool:
        return all(each.is_exact for each in self.sums)

    def state(self, statement: Statement) -> None:
        self.entries = self.term.stated_entries(statement)
        price = self.state_price(statement)
        mean_level = Forms.of(0.0)
        for each in self.sums:
            levels = each.state(statement, self.entries, price)
            mean_level += self.state_mean(statement, levels, each.partition.weights, each.partition.parents)
        statement.at_most("bound", self.dual_objective(mean_level), self.bound)

    def tightened(self, x: Array, tolerance: float) -> Relaxation | None:
        if self.is_exact:
            return None
        entry_values = self.term.entries.at(x)
        evaluations = [each.evaluate(x, entry_values) for each in self.sums]
        levels = sum((evaluation.sample_levels for evaluation in evaluations[1:]), evaluations[0].sample_levels)
        shortfall, size, mass = self.shortfall(x, levels)
        if shortfall <= tolerance * size:
            return None
        if self.is_reweighted and (smoother := self._for_many_weights(x, evaluations[0])) is not None:
            return smoother
        is_changed = False
        for each, evaluation in zip(self.sums, evaluations, strict=True):
            is_changed |= self._split(each, x, evaluation, mass, tolerance * size / len(self.sums))
        if not is_changed and shortfall > _WORTH_OWN_MOVES * tolerance * size:
            # Each group's samples agree on their pieces, so what falls short is the moves that they share.
            return self.with_own_moves(x)
        return self.changed() if is_changed else None

    def with_own_moves(self, x: Array) -> Relaxation | None:
        """A relaxation in which the groups' moves differ, if the support makes them."""
        changes = [each.move_by_pair() for each in self.sums]
        return self.changed() if any(changes) else None

    def _split(self, merged: MergedSum, x: Array, evaluation: Evaluation, mass: Array, allowance: float) -> bool:
        """Split the groups that err by their samples' pieces; and by their weights and slacks, where those matter."""
        partition = merged.partition
        levels = evaluation.sample_levels
        mean_levels = partition.means_of(levels)
        errors = mean_levels - evaluation.group_levels
        labels = evaluation.labels
        is_wrong = np.zeros(len(partition), bool)
        if self.is_reweighted:
            worst_mass = partition.totals(mass)
            ratios = worst_mass / partition.weights
            errors *= np.maximum(ratios, 1)
            # A group's mass can change, but not how it is shared among its samples.
            from_shares = (partition.totals(mass * levels) - worst_mass * mean_levels) / partition.weights
            is_wrong = merged.is_material(from_shares, evaluation, allowance)
            dividing_ratios = np.where(is_wrong, ratios, np.inf)[partition.group_of]
            labels = 2 * labels + (mass > dividing_ratios * partition.sample_weights)
        is_wrong |= merged.is_material(errors, evaluation, allowance)
        alone = merged.most_confined(x, evaluation, is_wrong)
        if not (len(alone) or self.is_reweighted) and is_wrong.any():
            alone = merged.nearest_to_threshold(x, evaluation)
        return merged.split(evaluation, labels, is_wrong, alone)

    def _for_many_weights(self, x: Array, evaluation: Evaluation) -> Relaxation | None:
        """A better relaxation, if the worst case gives many samples weights of their own."""
        term = self.term
        merged = self.sums[0]
        if len(merged.partition) < _TELLING_GROUPS:
            return None
        # Groups hide how much the levels differ, so the master's price is too low.
        stage = term.ambiguity_set.reweighting_stage
        typical_price = stage.typical_price(evaluation.sample_levels, term.ambiguity_set.budget)
        price = max(float(self.price.at(x)[0]), typical_price, TINY)
        mass = stage.best(evaluation.sample_levels, price).mass
        if self.may_linearise and LinearisedDual.takes(term, merged, evaluation, mass):
            self.may_linearise = False
            return LinearisedDual(term, self.n_user_columns, merged, self.changed).anchored(x, evaluation, price, 0.0)
        if n_reweighted(term, merged, evaluation, mass) > _SAMPLES_FOR_CUTS * merged.partition.samples.shape[1]:
            return self.sturdier(x)
        return None

    def sturdier(self, x: Array) -> Relaxation | None:
        return ReweightingCuts.in_place_of(self, x)
