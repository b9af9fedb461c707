"""Checks that a model pushes each block's bound down. Pushed up, a bound says nothing about the worst case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array, InputError
from dromodels.models.compiling import Compiled

# The search for definitions branches at each equality, so it is cut off at this depth.
_LONGEST_CHAIN = 8


class Definition(NamedTuple):
    """An equality row that defines a column from a bound, as `cost == first_stage + risk.bound` does."""

    row: int
    column: int


@dataclass
class Dependents:
    """What must be recomputed when a bound is: definitions in order, and the blocks whose losses hold it."""

    definitions: list[Definition] = field(default_factory=list)
    blocks: set[int] = field(default_factory=set)


class _PushedUp(Exception):
    """Holds the name of what gains as the bound rises."""


class Monotonicity:
    """Follows a rise of a block's bound through the model. `block_of_row` is −1 for the user's rows."""

    def __init__(self, compiled: Compiled, bounds: Sequence[int], block_of_row: Array) -> None:
        self.compiled = compiled
        self.program = program = compiled.program
        self.bounds = bounds
        self.block_of_row = block_of_row
        self.by_column = program.matrix.tocsc()
        self.is_nonlinear = (np.diff(program.cone_matrix.tocsc().indptr) > 0) | program.smooth_columns
        self.in_blocks = abs(program.matrix).T @ program.own_rows > 0

    def dependents(self, block: int) -> Dependents:
        """Refuses the model if anything in it gains from raising this block's bound."""
        try:
            return self._follow(self.bounds[block], 1.0, block, [])
        except _PushedUp as culprit:
            bound = self.compiled.variables[self.bounds[block]]
            raise InputError(
                f"{bound.name} is pushed up by {culprit}, but it equals the worst case only where it is pushed down. "
                "Minimise it or bound it from above. To maximise a profit, give minus the profit as the loss and "
                "maximise minus the bound."
            ) from None

    def _follow(self, column: int, direction: float, block: int, path: list[Definition]) -> Dependents:
        """`column` moves in `direction` as the bound of `block` rises. `path` led to it."""
        program = self.program
        if direction * program.cost[column] < 0:
            raise _PushedUp(f"the objective {self.compiled.objective.name}")
        if self.is_nonlinear[column]:
            raise _PushedUp("a nonlinear expression")
        found = Dependents()
        entries = slice(*self.by_column.indptr[column : column + 2])
        rises = direction * self.by_column.data[entries]
        for row, rise in zip(self.by_column.indices[entries].tolist(), rises, strict=True):
            owner = self.block_of_row[row]
            is_equality = program.row_lower[row] == program.row_upper[row]
            if any(row == step.row for step in path) or (owner == block and not path and is_equality):
                continue
            if is_equality and owner < 0:
                defined = self._through_definition(row, column, rise, block, path)
                found.definitions += defined.definitions
                found.blocks |= defined.blocks
            elif owner == block or np.isfinite(program.row_lower[row] if rise > 0 else program.row_upper[row]):
                raise _PushedUp(self._name_of(row))
            elif owner >= 0:
                found.blocks.add(int(owner))
        return found

    def _through_definition(self, row: int, column: int, rise: float, block: int, path: list[Definition]) -> Dependents:
        """Some other variable of the equality must take up the rise, and nothing may gain from that either."""
        program = self.program
        entries = slice(*program.matrix.indptr[row : row + 2])
        others = zip(program.matrix.indices[entries].tolist(), program.matrix.data[entries], strict=True)
        for other, coefficient in sorted(others, key=lambda entry: self.in_blocks[entry[0]]):
            if other == column or program.integer[other] or program.own_columns[other] or len(path) >= _LONGEST_CHAIN:
                continue
            step = Definition(row, other)
            try:
                rest = self._follow(other, -np.sign(rise * coefficient), block, [*path, step])
            except _PushedUp:
                continue
            return Dependents([step, *rest.definitions], rest.blocks)
        raise _PushedUp(self._name_of(row))

    def _name_of(self, row: int) -> str:
        owner = self.compiled.owners[row]
        if self.block_of_row[row] >= 0:
            return f"the loss of {self.compiled.variables[self.bounds[self.block_of_row[row]]].parent_block().name}"
        return f"the {'objective' if owner is self.compiled.objective else 'constraint'} {owner.name}"
