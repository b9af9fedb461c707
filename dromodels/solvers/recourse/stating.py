"""States copies of a second stage, and what moving adds to an affine piece, in a master or by themselves."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.losses.pieces import Pieces
from dromodels.losses.term_moves import TermMoves
from dromodels.solvers.blocks.forms import Forms, Terms
from dromodels.solvers.blocks.master import Master, least_bound
from dromodels.solvers.blocks.risk_term import Entries
from dromodels.solvers.blocks.stated_pieces import StatedPieces
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.conic.backends import best_outcome
from dromodels.solvers.conic.sparse_rows import widened
from dromodels.solvers.recourse.program import RecourseProgram


class Sides(NamedTuple):
    """Right-hand sides b, one after another: matrix @ (a master's columns) + constants."""

    matrix: sparse.csr_array
    constants: Array

    @classmethod
    def of_numbers(cls, sides: Array) -> "Sides":
        return cls(sparse.csr_array((sides.size, 0)), sides.ravel())

    @classmethod
    def at(cls, rhs: Array, points: Array, entries: Entries, n_columns: int) -> "Sides":
        """rhs @ (z, 1) for each point z. `rhs` numbers the entries."""
        return cls.at_outcomes(rhs, np.column_stack([points, np.ones(len(points))]), entries, n_columns)

    @classmethod
    def at_outcomes(cls, rhs: Array, outcomes: Array, entries: Entries, n_columns: int) -> "Sides":
        """An outcome is a point followed by 1, or a direction followed by 0."""
        rows, columns = np.nonzero(entries.combination_of[rhs])
        places = (np.arange(len(outcomes))[:, None] * len(rhs) + rows).ravel()
        combinations = np.tile(entries.combination_of[rhs[rows, columns]], len(outcomes))
        by_combination = entries.matrix(n_columns)
        shape = (len(outcomes) * len(rhs), by_combination.shape[0])
        multiples = sparse.csr_array((outcomes[:, columns].ravel(), (places, combinations)), shape)
        return cls(multiples @ by_combination, (outcomes @ entries.constants[rhs].T).ravel())

    def take(self, numbers: Array) -> "Sides":
        return Sides(self.matrix[numbers], self.constants[numbers])


def as_forms(matrix: sparse.csr_array, constants: Array) -> Forms:
    lengths = np.diff(matrix.indptr)
    is_entry = np.arange(max(lengths.max(initial=0), 1)) < lengths[:, None]
    terms = Terms(np.zeros(is_entry.shape, np.intp), np.zeros(is_entry.shape))
    terms.columns[is_entry] = matrix.indices
    terms.coefficients[is_entry] = matrix.data
    return Forms([terms], constants)


class StatedCopies:
    """Each copy's b ends with the amount that is added to its cost.

    `columns` has each copy's variables in `units`, since the columns of one family must be of one size.
    """

    def __init__(
        self, statement: Statement, name: str, program: RecourseProgram, sides: Sides, upper: Array | None = None
    ) -> None:
        self.count = len(sides.constants) // (program.n_rows + 1)
        self.units = program.units.columns
        self.columns = np.empty((self.count, program.n_columns), np.intp)
        for is_signed in (False, True):
            chosen = (program.lower != 0) == is_signed
            numbers = statement.columns(
                f"{name} recourse {is_signed}", self.count * int(chosen.sum()), signed=is_signed
            )
            self.columns[:, chosen] = numbers.reshape(self.count, -1)
        self.width = statement.first_column + statement.n_columns
        is_amount = np.arange(len(sides.constants)) % (program.n_rows + 1) == program.n_rows
        self.amounts = as_forms(*sides.take(np.flatnonzero(is_amount)))
        shifts = sides.take(np.flatnonzero(~is_amount))
        activities = Sides(self.for_each(program.matrix) - widened(shifts.matrix, self.width), -shifts.constants)
        _state_limits(
            statement,
            f"{name} row",
            activities,
            *(np.tile(each, self.count) for each in (program.row_lower, program.row_upper)),
        )
        variables = Sides(self.for_each(sparse.eye_array(program.n_columns, format="csr")), np.zeros(self.columns.size))
        lower = np.tile(np.where(program.lower == 0, -np.inf, program.lower), self.count)
        upper = np.broadcast_to(program.upper if upper is None else upper, self.columns.shape).ravel()
        _state_limits(statement, f"{name} bound", variables, lower, upper)

    def for_each(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """matrix @ y, for one copy after another."""
        starts = np.append(0, matrix.indptr[1:] + matrix.nnz * np.arange(self.count)[:, None])
        entries = matrix.data * self.units[matrix.indices]
        parts = np.tile(entries, self.count), self.columns[:, matrix.indices].ravel(), starts
        return sparse.csr_array(parts, (self.count * matrix.shape[0], self.width))

    def total_costs(self, costs: Array) -> Forms:
        """`costs` has a row for each copy, or one for all."""
        return Forms([Terms(self.columns, np.atleast_2d(costs) * self.units)], np.zeros(self.count)) + self.amounts

    def cost_slopes(self, slopes: sparse.csr_array) -> Forms:
        """How each copy's cost changes with each coordinate, given that of each variable's cost."""
        return as_forms(self.for_each(slopes.T.tocsr()), np.zeros(self.count * slopes.shape[1]))


def _state_limits(statement: Statement, name: str, rows: Sides, lower: Array, upper: Array) -> None:
    """Forms are as wide as their longest, so rows of like length make a family."""
    lengths = np.log2(np.diff(rows.matrix.indptr) + 1).astype(int) // 2
    is_equality = lower == upper
    kinds = {
        "equals": is_equality,
        "below": np.isfinite(upper) & ~is_equality,
        "above": np.isfinite(lower) & ~is_equality,
    }
    for kind, is_of_kind in kinds.items():
        for length in np.unique(lengths[is_of_kind]).tolist():
            chosen = np.flatnonzero(is_of_kind & (lengths == length))
            forms = as_forms(*rows.take(chosen))
            if kind == "equals":
                statement.equal(f"{name} {kind} {length}", forms, Forms.of(upper[chosen]))
            else:
                excess = forms - upper[chosen] if kind == "below" else lower[chosen] - forms
                statement.at_most(f"{name} {kind} {length}", excess, 0.0)


def state_net_gains(statement: Statement, name: str, slopes: Forms, ambiguity_set: AmbiguitySet, price: Forms) -> Forms:
    """The most that slope·Δ − λ c(Δ) can be for each sample, whose slopes follow one another.

    The multipliers of the rows `name` are the moves.
    """
    samples = ambiguity_set.samples
    each = np.arange(len(samples))
    columns = statement.variables(f"{name} own slope", len(slopes), signed=True)
    statement.equal(name, columns, slopes)
    numbers = 1 + np.arange(samples.size).reshape(samples.shape)
    pieces = StatedPieces(name, TermMoves(Pieces.affine(numbers, 0 * each), ambiguity_set))
    entries = columns.take(np.append(0, np.arange(samples.size))) * np.append(0.0, np.ones(samples.size))
    pieces.state_moves(statement, entries, price, each)
    return pieces.at_points(entries, each, 0 * samples, each, pieces.moves.slacks_at(samples))


class Minimum(NamedTuple):
    """The columns at which a sum of forms is least, and the moves that `state_net_gains` had there."""

    x: Array
    moves: Array


def minimum_of(statement: Statement, levels: Forms, name: str) -> Minimum | None:
    """The statement stands alone, after one column for the total. None if the solvers find no optimum."""
    statement.at_most("total", levels.sums(1), Forms.of_columns(np.zeros(1, np.intp)))
    master = Master(least_bound(1), [statement])
    outcome = best_outcome(master.program, NEVER)
    if outcome is None or outcome.x is None or outcome.row_duals is None:
        return None
    return Minimum(outcome.x, outcome.row_duals[master.row_families[0, name].members].reshape(len(levels), -1))
