"""Checks that a model pushes a block's bound down. Pushed up, the bound says nothing about the worst case."""

from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array, InputError
from dromodels.solvers.compiling import Compiled


class Definition(NamedTuple):
    """An equality row that defines a column from a bound, as `cost == first_stage + risk.bound` does."""

    row: int
    column: int


def require_pushed_down(compiled: Compiled, bound: int, own_rows: Array, in_losses: Array) -> list[Definition]:
    """Refuse a model that gains from raising the column `bound`. Returns the definitions that follow it.

    `own_rows` marks the blocks' rows. `in_losses` marks the columns that these involve.
    """
    program, by_column = compiled.program, compiled.program.matrix.tocsc()
    is_nonlinear = np.diff(program.cone_matrix.tocsc().indptr) > 0
    if program.smooth is not None:
        is_nonlinear[list(program.smooth.variables)] = True

    def follow(column: int, direction: float, path: list[Definition]) -> list[Definition] | str:
        """`column` moves in `direction` as the bound rises. Gives the name of what gains, if anything does."""
        if direction * program.cost[column] < 0:
            return f"the objective {compiled.objective.name}"
        if is_nonlinear[column]:
            return "a nonlinear expression"
        found, entries = [], slice(*by_column.indptr[column : column + 2])
        for row, entry in zip(by_column.indices[entries].tolist(), direction * by_column.data[entries], strict=True):
            if own_rows[row] or any(row == step.row for step in path):
                continue
            owner = compiled.constraints[row]
            culprit = f"the {'objective' if owner is compiled.objective else 'constraint'} {owner.name}"
            if program.row_lower[row] != program.row_upper[row]:
                if np.isfinite(program.row_lower[row] if entry > 0 else program.row_upper[row]):
                    return culprit
                continue
            cells = slice(*program.matrix.indptr[row : row + 2])
            for other, factor in zip(program.matrix.indices[cells].tolist(), program.matrix.data[cells], strict=True):
                if other != column and not (in_losses[other] or program.integer[other]) and len(path) < 8:
                    rest = follow(other, -np.sign(entry * factor), [*path, Definition(row, other)])
                    if not isinstance(rest, str):
                        found += [Definition(row, other), *rest]
                        break
            else:
                return culprit
        return found

    found = follow(bound, 1.0, [])
    if isinstance(found, str):
        raise InputError(
            f"{compiled.variables[bound].name} is pushed up by {found}, but it equals the worst case only where it is "
            "pushed down. Minimise it or bound it from above. To maximise a profit, give minus the profit as the loss "
            "and maximise minus the bound."
        )
    return found
