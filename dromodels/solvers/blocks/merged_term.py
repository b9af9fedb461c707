"""One maximum of a loss on merged samples: its c-transform at each group's mean.

A maximum of affine pieces is convex, so its value at a mean is at most its mean (Jensen), and equal to it if all the
group's samples take the same piece. A support breaks that convexity. So a group has, to each facet, the least slack of
its samples; they can all make any move that this leaves.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.sampling import blocks
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.partition import Partition
from dromodels.solvers.blocks.stated_pieces import StatedPieces
from dromodels.solvers.blocks.statement import Statement

# Up to this many pieces, every group has a row for each. Beyond, it gets those that its samples have taken.
_FEW_PIECES = 4
_NO_PAIR = -1
# Beside the highest price of a facet, an interior-point method leaves less than this on those that stop nothing.
_NEGLIGIBLE_PRICE = 1e-4


class Pairs(NamedTuple):
    """The groups and the pieces that have a row. Pairs are only appended, each with the pair that it was split from."""

    groups: Array
    pieces: Array
    parents: Array


class MergedTerm:
    """At first all groups share one move for each piece, and the least slack of all samples.

    That is exact if the support stops no move. With `moves_by_pair` each group has moves of its own.
    """

    def __init__(self, pieces: StatedPieces, partition: Partition) -> None:
        self.pieces = pieces
        self.samples = partition.samples
        self.moves_by_pair = False
        n_groups = len(partition)
        self.pairs = Pairs(np.arange(n_groups), np.full(n_groups, len(pieces) - 1), np.full(n_groups, _NO_PAIR))
        if len(pieces) <= _FEW_PIECES or partition.merges_nothing:
            self._offer_every_piece(n_groups)
        if partition.merges_nothing:
            self.move_by_pair(partition)

    def has_every_pair(self, partition: Partition) -> bool:
        return len(self.pairs.groups) == len(partition) * len(self.pieces)

    def is_exact(self, partition: Partition) -> bool:
        has_every_slack = self.moves_by_pair or not self.pieces.has_own_slacks
        return partition.merges_nothing and self.has_every_pair(partition) and has_every_slack

    @property
    def move_pieces(self) -> Array:
        """The piece of each move."""
        return self.pairs.pieces if self.moves_by_pair else np.arange(len(self.pieces))

    @property
    def pair_moves(self) -> Array:
        """The move of each pair."""
        return np.arange(len(self.pairs.pieces)) if self.moves_by_pair else self.pairs.pieces

    def pair_numbers(self, n_groups: int) -> Array:
        """By group and piece."""
        numbers = np.full((n_groups, len(self.pieces)), _NO_PAIR, np.int32)
        numbers[self.pairs.groups, self.pairs.pieces] = np.arange(len(self.pairs.groups))
        return numbers

    def state(self, statement: Statement, entries: Forms, partition: Partition, price: Forms) -> Forms:
        """Each pair's piece at its group's mean, plus the most that moving adds."""
        groups, pieces, _ = self.pairs
        self.pieces.state_moves(statement, entries, price, self.move_pieces)
        slacks = self._group_slacks(partition)[groups]
        return self.pieces.at_points(entries, pieces, partition.means[groups], self.pair_moves, slacks)

    def _group_slacks(self, partition: Partition) -> Array:
        if not self.pieces.has_own_slacks:
            return self.pieces.moves.slacks_at(partition.means)
        if self.moves_by_pair:
            return partition.minima(self._sample_slacks)
        return np.broadcast_to(self._least_slacks, (len(partition), len(self._least_slacks)))

    @cached_property
    def _sample_slacks(self) -> Array:
        return self.pieces.moves.slacks_at(self.samples)

    @cached_property
    def _least_slacks(self) -> Array:
        moves = self.pieces.moves
        by_block = blocks(len(self.samples), moves.n_facets)
        return np.min([moves.slacks_at(self.samples[block]).min(axis=0) for block in by_block], axis=0)

    def at_samples(self, x: Array, entry_values: Array, partition: Partition) -> tuple[Array, Array]:
        """Each sample's c-transform at the master's multipliers, and the piece that it takes."""
        pieces = self.pieces
        if not self.moves_by_pair or pieces.gains is None:
            return pieces.at_samples(x, entry_values, self.samples)
        conjugates = pieces.gains.conjugates.at(x)
        facet_prices = pieces.gains.facet_prices_at(x)
        values = (
            entry_values[pieces.slopes] @ pieces.coordinates(self.samples).T + entry_values[pieces.intercepts, None]
        )
        for piece, pairs in enumerate(self.pair_numbers(len(partition))[partition.group_of].T):
            values[piece] += conjugates[pairs] + np.einsum("if,if->i", facet_prices[pairs], self._sample_slacks)
        return values.max(axis=0), values.argmax(axis=0)

    def priced_slacks(self, x: Array, partition: Partition, samples: Array) -> Array:
        """Each of these samples' least slack to a facet that has a price in its group. Infinite if none has."""
        assert self.pieces.gains is not None
        facet_prices = self.pieces.gains.facet_prices_at(x)[self.pair_numbers(len(partition))].max(axis=1)
        is_priced = facet_prices > _NEGLIGIBLE_PRICE * facet_prices.max(axis=1, keepdims=True)
        return np.where(is_priced[partition.group_of[samples]], self._sample_slacks[samples], np.inf).min(axis=1)

    def follow(self, partition: Partition) -> None:
        """Give each new group the pairs of the group that it was split from."""
        assert partition.parents is not None
        n_earlier = self.pairs.groups.max() + 1
        inherited = self.pair_numbers(n_earlier)[partition.parents[n_earlier:]]
        groups, pieces = np.nonzero(inherited != _NO_PAIR)
        self._append(n_earlier + groups, pieces, inherited[groups, pieces])

    def offer(self, groups: Array, pieces: Array, n_groups: int) -> bool:
        """Add those of these pairs that are missing. Returns whether any was."""
        is_missing = self.pair_numbers(n_groups)[groups, pieces] == _NO_PAIR
        missing = np.unique(groups[is_missing] * len(self.pieces) + pieces[is_missing])
        self._append(*np.divmod(missing, len(self.pieces)), np.full(len(missing), _NO_PAIR))
        return len(missing) > 0

    def move_by_pair(self, partition: Partition) -> bool:
        """Give each group its own moves, if the support makes them differ. Returns whether that is a change."""
        if self.moves_by_pair or not self.pieces.has_own_slacks:
            return False
        self.moves_by_pair = True
        self._offer_every_piece(len(partition))
        return True

    def _offer_every_piece(self, n_groups: int) -> None:
        groups, pieces = np.nonzero(self.pair_numbers(n_groups) == _NO_PAIR)
        self._append(groups, pieces, np.full(len(groups), _NO_PAIR))

    def _append(self, groups: Array, pieces: Array, parents: Array) -> None:
        self.pairs = Pairs(*map(np.concatenate, zip(self.pairs, (groups, pieces, parents), strict=True)))
