"""Checks that a model pushes each block's bound down. Pushed up, a bound says nothing about the worst case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array, InputError
from dromodels.models.compiling import Compiled
from dromodels.solvers.blocks.risk_term import RiskTerm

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


class _InNonlinearTerm(_PushedUp):
    """Such a term may gain, for all that we know."""


class Monotonicity:
    """Follows a rise of a block's bound through the model.

    `block_of_row` is −1, except in the rows that restate a scenario's nonlinear loss.
    """

    def __init__(self, compiled: Compiled, terms: Sequence[RiskTerm], block_of_row: Array, in_losses: Array) -> None:
        self.compiled = compiled
        self.program = program = compiled.program
        self.terms = terms
        self.block_of_row = block_of_row
        self.by_column = program.matrix.tocsc()
        self.is_nonlinear = (np.diff(program.cone_matrix.tocsc().indptr) > 0) | program.smooth_columns
        self.in_losses = in_losses

    def dependents(self, block: int) -> Dependents:
        """Refuses the model if anything in it gains from raising this block's bound."""
        bound = self.compiled.variables[self.terms[block].bound]
        try:
            return self._follow(self.terms[block].bound, 1.0, block, [])
        except _InNonlinearTerm:
            raise InputError(
                f"{bound.name} stands in a nonlinear expression, but a bound may only be used linearly. For a root, "
                f"minimise the bound itself and take the root afterwards, or write {bound.name} <= limit**2."
            ) from None
        except _PushedUp as culprit:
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
            raise _InNonlinearTerm
        found = Dependents(blocks=self._losses_raised_by(column, direction, block))
        entries = slice(*self.by_column.indptr[column : column + 2])
        rises = direction * self.by_column.data[entries]
        for row, rise in zip(self.by_column.indices[entries].tolist(), rises, strict=True):
            owner = self.block_of_row[row]
            is_equality = program.row_lower[row] == program.row_upper[row]
            if any(row == step.row for step in path):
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

    def _losses_raised_by(self, column: int, direction: float, block: int) -> set[int]:
        """The blocks whose losses hold the column. None of those may fall, and that of `block` may not change."""
        if not self.in_losses[column]:
            return set()
        step = np.zeros(self.program.n_columns)
        step[column] = direction
        readers = {number for number, term in enumerate(self.terms) if column in term.entries.columns}
        for number in readers:
            if number == block or not self.terms[number].rises_along(step):
                raise _PushedUp(self._loss_name(number))
        return readers

    def _through_definition(self, row: int, column: int, rise: float, block: int, path: list[Definition]) -> Dependents:
        """Some other variable of the equality must take up the rise, and nothing may gain from that either."""
        program = self.program
        entries = slice(*program.matrix.indptr[row : row + 2])
        others = zip(program.matrix.indices[entries].tolist(), program.matrix.data[entries], strict=True)
        for other, coefficient in sorted(others, key=lambda entry: self.in_losses[entry[0]]):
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
            return self._loss_name(self.block_of_row[row])
        return f"the {'objective' if owner is self.compiled.objective else 'constraint'} {owner.name}"

    def _loss_name(self, block: int) -> str:
        return f"the loss of {self.compiled.variables[self.terms[block].bound].parent_block().name}"
