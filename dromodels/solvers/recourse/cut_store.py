"""The cuts of a master. Those that have long been slack give their places to new ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms, Terms
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.conic.sparse_rows import maxima_by

# While the cuts have fewer coefficients than this, a master is quick with all of them.
_FEW_COEFFICIENTS = 20_000
# A cut is forgotten after it has been slack for this many rounds.
_IDLE_ROUNDS = 4
_SLACK_ROUNDING = 1e-9
# A coefficient this small beside the others of its column is what rounding left of a sum.
_COEFFICIENT_ROUNDING = 1e-13
_NO_LEVEL = -1

# The places in a row that follow the user's columns: those of λ, ρ and τ, and the constant.
PRICE, BASELINE, THRESHOLD, CONSTANT = range(-4, 0)
N_OWN = 4


class Rows(NamedTuple):
    """Each row of coefficients is at most the level with its number. A limit has none, and is at most 0."""

    coefficients: Array
    levels: Array

    @classmethod
    def of_limits(cls, coefficients: Array) -> "Rows":
        return cls(coefficients, np.full(len(coefficients), _NO_LEVEL))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def is_limit(self) -> Array:
        return self.levels == _NO_LEVEL

    def excess(self, point: Array, levels: Array) -> Array:
        return self.coefficients @ point - np.append(levels, 0.0)[self.levels]

    def sizes(self, point: Array) -> Array:
        return np.abs(self.coefficients) @ np.abs(point)

    def take(self, numbers: Array) -> "Rows":
        return Rows(self.coefficients[numbers], self.levels[numbers])


class CutStore:
    """A slack row is basic, and so is the new one in its place. So the last basis still fits."""

    def __init__(self, columns: Array, *, forgets: bool) -> None:
        self.columns = columns
        self.rows = Rows(np.zeros((0, len(columns) + N_OWN)), np.zeros(0, np.intp))
        self.idle_rounds = np.zeros(0, int)
        self.forgets = forgets

    def state(self, statement: Statement, scalars: Sequence[Forms], levels: Forms) -> None:
        """`scalars` are λ, ρ and τ."""
        coefficients, numbers = self.rows
        if not len(numbers):
            return
        cuts = Forms([Terms(self.columns[None], coefficients[:, :-N_OWN])], coefficients[:, CONSTANT])
        for scalar, factors in zip(scalars, coefficients[:, PRICE:CONSTANT].T, strict=True):
            cuts += scalar * factors
        statement.at_most("cut", cuts, levels.take(numbers) * ~self.rows.is_limit)

    def heeded(self, point: Array, levels: Array) -> Array:
        """The levels, raised by as much as the solver's tolerance lets them break their cuts."""
        cuts = self.rows.take(~self.rows.is_limit)
        return levels + np.maximum(maxima_by(cuts.levels, cuts.excess(point, levels), len(levels), -np.inf), 0)

    def age(self, point: Array, levels: Array) -> None:
        is_slack = -self.rows.excess(point, levels) > _SLACK_ROUNDING * self.rows.sizes(point)
        self.idle_rounds = np.where(is_slack & ~self.rows.is_limit, self.idle_rounds + 1, 0)

    def add(self, rows: Rows) -> None:
        rows = rows.take(np.flatnonzero(np.isfinite(rows.coefficients).all(axis=1)))
        mixtures = rows.coefficients @ np.sqrt(np.arange(2, rows.coefficients.shape[1] + 2))
        rows = rows.take(np.unique(mixtures + 1j * rows.levels, return_index=True)[1])
        sizes = np.abs(rows.coefficients)
        rows.coefficients[sizes < _COEFFICIENT_ROUNDING * sizes.max(axis=0, initial=0.0)] = 0
        places = np.zeros(0, np.intp)
        if self.forgets and self.rows.coefficients.size > _FEW_COEFFICIENTS:
            idlest = np.argsort(-self.idle_rounds, kind="stable")[: len(rows.levels)]
            places = idlest[self.idle_rounds[idlest] >= _IDLE_ROUNDS]
        self.rows = Rows.joined([self.rows, rows.take(np.arange(len(places), len(rows.levels)))])
        self.rows.coefficients[places] = rows.coefficients[: len(places)]
        self.rows.levels[places] = rows.levels[: len(places)]
        self.idle_rounds = np.pad(self.idle_rounds, (0, len(rows.levels) - len(places)))
        self.idle_rounds[places] = 0
