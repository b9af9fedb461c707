"""Maxima that share a partition of the samples, summed, and for a CVaR raised to its threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.merged_term import MergedTerm
from dromodels.solvers.blocks.partition import Partition
from dromodels.solvers.blocks.risk_term import RiskTerm
from dromodels.solvers.blocks.stated_pieces import StatedPieces
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.conic.sparse_rows import maxima_by

# Labels of several terms' pieces are combined by this odd factor. They may overflow, and then very rarely collide.
_LABEL_FACTOR = 1_000_003
# With fewer groups and samples than these, a round is mostly overhead, and it pays to split in four.
_FEW_GROUPS = 250
_FEW_SAMPLES = 20_000
# Up to this many groups a solution says little. So they split into bands, at these multiples of the tail from the top.
_FIRST_GROUPS = 25
_BANDS = np.array([10, 5, 2.5, 1.4, 0.6])
# With this many groups the solution has nearly settled. Then as many samples again are set apart at the threshold.
_SETTLING_GROUPS = 45
# A support may stop a few samples or all. Each round sets this many times as many apart as the last.
_CONFINED_GROWTH = 6
# A group's error is rounding if it is below this share of its level.
_ROUNDING = 1e-13


class Evaluation(NamedTuple):
    """The sum at each sample and each group. Samples with the same label take the same `choices` of pieces."""

    sample_levels: Array
    group_levels: Array
    labels: Array
    choices: list[Array]
    # The samples' levels before they are raised to a threshold.
    heights: Array


class MergedSum:
    """With a `threshold` column τ, the level is max(sum, τ). `tail_mass` is below 1 if so much will end above τ."""

    def __init__(
        self, terms: Sequence[MergedTerm], partition: Partition, threshold: int | None, tail_mass: float = 1.0
    ) -> None:
        self.terms = terms
        self.partition = partition
        self.threshold = threshold
        self.tail_mass = tail_mass
        self._pieces: list[Forms] = []
        self._n_confined = _CONFINED_GROWTH

    @classmethod
    def of(cls, term: RiskTerm, partition: Partition) -> "MergedSum":
        terms = [MergedTerm(pieces, partition) for pieces in StatedPieces.of(term)]
        is_reweighted = term.ambiguity_set.reweighting_stage.draws_on_budget
        return cls(terms, partition, term.threshold, 1.0 if is_reweighted else 1 / term.steepness)

    def separated(self) -> list["MergedSum"]:
        """Each maximum by itself."""
        return [MergedSum([term], self.partition, self.threshold) for term in self.terms]

    @property
    def is_exact(self) -> bool:
        return all(term.is_exact(self.partition) for term in self.terms)

    def state(self, statement: Statement, entries: Forms, price: Forms) -> Forms:
        """A form for each group whose least value is the group's level."""
        self._pieces = [term.state(statement, entries, self.partition, price) for term in self.terms]
        if self.threshold is None:
            return self._sum_of_maxima(statement)
        threshold = Forms.of_columns(np.array([self.threshold]))
        if len(self.terms) > 1:
            return state_tail(statement, self._sum_of_maxima(statement), threshold, self.partition.parents)
        term = self.terms[0]
        excess = self._levels(statement, term, signed=False)
        above = self._pieces[0] - threshold
        statement.at_most(f"{term.pieces.name} covers", above, excess.take(term.pairs.groups), term.pairs.parents)
        return threshold + excess

    def _sum_of_maxima(self, statement: Statement) -> Forms:
        maxima = (self._maximum(statement, term, pieces) for term, pieces in zip(self.terms, self._pieces, strict=True))
        return sum(maxima, Forms.of(0.0))

    def _maximum(self, statement: Statement, term: MergedTerm, pieces: Forms) -> Forms:
        groups, piece_numbers, parents = term.pairs
        if term.pieces.has_own_slacks:
            # Every pair gets a row, whose multiplier shows how much mass moves.
            levels = self._levels(statement, term, signed=True)
            statement.at_most(f"{term.pieces.name} covers", pieces, levels.take(groups), parents)
            return levels

        # As the excess over its last piece, a maximum needs one row less for each group.
        is_last = piece_numbers == len(term.pieces) - 1
        floors = pieces.take(np.flatnonzero(is_last))
        if len(term.pieces) == 1:
            return floors
        levels = floors + self._levels(statement, term, signed=False)
        others = np.flatnonzero(~is_last)
        row_of_pair = np.append(np.cumsum(~is_last) - 1, -1)
        row_parents = row_of_pair[parents[others]]
        if len(others):
            statement.at_most(
                f"{term.pieces.name} covers", pieces.take(others), levels.take(groups[others]), row_parents
            )
        return levels

    def _levels(self, statement: Statement, term: MergedTerm, *, signed: bool) -> Forms:
        partition = self.partition
        return statement.variables(
            f"{term.pieces.name} level", len(partition), signed=signed, parents=partition.parents
        )

    def evaluate(self, x: Array, entry_values: Array) -> Evaluation:
        n_groups = len(self.partition)
        by_term = [term.at_samples(x, entry_values, self.partition) for term in self.terms]
        sample_levels, labels = by_term[0]
        for values, choices in by_term[1:]:
            sample_levels = sample_levels + values
            labels = labels * _LABEL_FACTOR + choices
        group_levels = np.zeros(n_groups)
        for term, pieces in zip(self.terms, self._pieces, strict=True):
            group_levels += maxima_by(term.pairs.groups, pieces.at(x), n_groups, -np.inf)
        heights = sample_levels
        if self.threshold is not None:
            threshold = x[self.threshold]
            labels = (labels + 1) * (sample_levels > threshold)
            sample_levels = np.maximum(sample_levels, threshold)
            group_levels = np.maximum(group_levels, threshold)
        return Evaluation(sample_levels, group_levels, labels, [choices for _, choices in by_term], heights)

    def is_sloped(self, evaluation: Evaluation) -> Array:
        """Which samples take pieces of the loss, and not the threshold."""
        return (evaluation.labels != 0) | (self.threshold is None)

    def is_material(self, errors: Array, evaluation: Evaluation, allowance: float) -> Array:
        """Whether the error in each group's level is more than rounding, and more than its share of the allowance."""
        weights = self.partition.weights
        return (weights * errors > allowance / len(weights)) & (errors > _ROUNDING * np.abs(evaluation.group_levels))

    def move_by_pair(self) -> bool:
        """Returns whether any maximum has changed."""
        changes = [term.move_by_pair(self.partition) for term in self.terms]
        return any(changes)

    def most_confined(self, x: Array, evaluation: Evaluation, groups: Array) -> Array:
        """The samples in the masked groups that have the least slack to a facet with a price. Ever more are named."""
        by_pair = [term for term in self.terms if term.moves_by_pair]
        if not by_pair:
            return np.zeros(0, np.intp)
        samples = np.flatnonzero(groups[self.partition.group_of] & self.is_sloped(evaluation))
        slacks = np.min([term.priced_slacks(x, self.partition, samples) for term in by_pair], axis=0)
        samples = samples[slacks.argsort(kind="stable")[: np.isfinite(slacks).sum()]]
        self._n_confined *= _CONFINED_GROWTH
        return samples[: self._n_confined]

    def nearest_to_threshold(self, x: Array, evaluation: Evaluation) -> Array:
        """The samples that are likeliest to change sides next, while a round costs more than their rows would."""
        is_cheap = _SETTLING_GROUPS < len(self.partition) < _FEW_GROUPS and len(evaluation.heights) < _FEW_SAMPLES
        if self.threshold is None or not is_cheap:
            return np.zeros(0, np.intp)
        return np.abs(evaluation.heights - x[self.threshold]).argpartition(_SETTLING_GROUPS)[:_SETTLING_GROUPS]

    def split(self, evaluation: Evaluation, labels: Array, groups: Array, alone: Array) -> bool:
        """Divide the masked groups by the labels, and offer them their samples' pieces. Returns whether that is new.

        The samples in `alone` each get a group of their own.
        """
        earlier = self.partition
        if self.tail_mass < 1 and len(earlier) < _FIRST_GROUPS and len(labels) < _FEW_SAMPLES:
            labels = labels * (len(_BANDS) + 1) + self._bands(evaluation.heights)
        elif len(earlier) < _FEW_GROUPS and len(labels) < _FEW_SAMPLES:
            # What a group with one label lacks is a piece or a move, and halving gives it neither.
            labels = earlier.halved(labels, np.where(_is_in_mixed_group(earlier, labels), evaluation.heights, 0.0))
        self.partition = earlier.split(labels, groups, alone)
        is_changed = self.partition is not earlier
        for term, choices in zip(self.terms, evaluation.choices, strict=True):
            if self.partition is not earlier:
                term.follow(self.partition)
            if not term.has_every_pair(self.partition):
                is_offered = groups[earlier.group_of] & self.is_sloped(evaluation)
                is_changed |= term.offer(self.partition.group_of[is_offered], choices[is_offered], len(self.partition))
        return is_changed

    def _bands(self, heights: Array) -> Array:
        """The band that each sample lies in. They are narrowest where the tail will begin."""
        depths = np.minimum(self.tail_mass * _BANDS, 1)
        return np.searchsorted(np.sort(heights)[((1 - depths) * (len(heights) - 1)).astype(int)], heights)


def _is_in_mixed_group(partition: Partition, labels: Array) -> Array:
    """Whether each sample's group has more than one label."""
    some_labels = np.empty(len(partition), labels.dtype)
    some_labels[partition.group_of] = labels
    return (partition.totals(labels != some_labels[partition.group_of]) > 0)[partition.group_of]


def state_tail(statement: Statement, levels: Forms, threshold: Forms, parents: Array | None = None) -> Forms:
    """max(level, τ)."""
    excess = statement.variables("excess", len(levels), parents=parents)
    statement.at_most("excess", levels - threshold, excess, parents)
    return threshold + excess
