"""One maximum on merged samples within a box: each group also has its samples' mean moves at some earlier points."""

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.blocks.box_moves import BoxMoves
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.merged_term import MergedTerm
from dromodels.solvers.blocks.partition import Partition
from dromodels.solvers.blocks.stated_pieces import StatedPieces
from dromodels.solvers.blocks.statement import Statement


class TangentTerm(MergedTerm):
    """Each of the `tangents` gives every pair a row. Once there are `latest` moves, they give the samples' levels."""

    def __init__(self, pieces: StatedPieces, partition: Partition) -> None:
        super().__init__(pieces, partition)
        self.tangents: list[BoxMoves] = []
        self.latest: BoxMoves | None = None

    def state(self, statement: Statement, entries: Forms, partition: Partition, price: Forms) -> Forms:
        # The shared move stays, since it keeps the price high enough that no move is endless.
        with_shared_move = super().state(statement, entries, partition, price)
        if not self.tangents:
            return with_shared_move
        groups, pieces, parents = self.pairs
        name = self.pieces.name
        values = statement.variables(f"{name} moved", len(groups), signed=True, parents=parents)
        statement.at_most(f"{name} shared move", with_shared_move, values, parents)
        self.pieces.state_slope_sizes(statement, entries)
        unmoved = self.pieces.unmoved(entries, pieces, partition.means[groups])
        averaging = partition.averaging
        for number, moves in enumerate(self.tangents):
            sums = np.array([averaging @ of_piece for of_piece in moves.tangents])
            with_moves = unmoved + self.pieces.net_gains(entries, price, pieces, sums[pieces, groups])
            statement.at_most(f"{name} tangent {number}", with_moves, values, parents)
        return values

    def at_samples(self, x: Array, entry_values: Array, partition: Partition) -> tuple[Array, Array]:
        if self.latest is None:
            return super().at_samples(x, entry_values, partition)
        return self.latest.levels, self.latest.choices
