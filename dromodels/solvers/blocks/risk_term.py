"""A block as numbers: a loss whose entries are affine in a program's columns, and the ball around its samples."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import sparse

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array
from dromodels.losses.loss import Loss
from dromodels.losses.term_moves import TermMoves
from dromodels.solvers.blocks.forms import Forms, Terms
from dromodels.solvers.blocks.partition import has_offset
from dromodels.solvers.blocks.statement import Statement


@dataclass(frozen=True, eq=False)
class Entries:
    """Entry e is constants[e] plus the linear combination with the number combination_of[e]. Entry 0 is always 0.

    Term t adds coefficients[t] · x[columns[t]] to the combination owners[t]. Combination 0 is empty.
    """

    constants: Array
    combination_of: Array
    owners: Array
    columns: Array
    coefficients: Array

    @classmethod
    def of(cls, linear_parts: Iterable[Mapping[int, float]], constants: Iterable[float]) -> "Entries":
        """Equal linear parts become one combination, as when a total of the outcomes multiplies a decision."""
        numbers: dict[tuple[tuple[int, ...], tuple[float, ...]], int] = {((), ()): 0}
        combination_of = [
            numbers.setdefault((tuple(part), tuple(part.values())), len(numbers)) for part in linear_parts
        ]
        return cls(
            np.fromiter(constants, float),
            np.array(combination_of),
            np.repeat(np.arange(len(numbers)), [len(columns) for columns, _ in numbers]),
            np.fromiter(chain.from_iterable(columns for columns, _ in numbers), np.intp),
            np.fromiter(chain.from_iterable(coefficients for _, coefficients in numbers), float),
        )

    @classmethod
    def constant(cls, values: Array) -> "Entries":
        no_terms = np.zeros(0, np.intp)
        return cls(values, np.zeros(len(values), np.intp), no_terms, no_terms, np.zeros(0))

    def at(self, x: Array) -> Array:
        return self.constants + self.along(x)

    def along(self, direction: Array) -> Array:
        """How much each entry changes as x moves by `direction`."""
        return np.bincount(self.owners, self.coefficients * direction[self.columns], 1)[self.combination_of]

    def matrix(self, n_columns: int) -> sparse.csr_array:
        """The combinations, one a row."""
        return sparse.csr_array(
            (self.coefficients, (self.owners, self.columns)), (self.combination_of.max() + 1, n_columns)
        )

    @cached_property
    def lengths(self) -> Array:
        """The number of terms in each combination."""
        return np.bincount(self.owners, minlength=1)

    def written_out(self) -> Forms:
        """The entries with all their terms."""
        lengths = self.lengths
        positions = np.arange(len(self.owners)) - (lengths.cumsum() - lengths)[self.owners]
        shape = (len(lengths), max(lengths.max(), 1))
        terms = Terms(np.zeros(shape, np.intp), np.zeros(shape))
        terms.columns[self.owners, positions] = self.columns
        terms.coefficients[self.owners, positions] = self.coefficients
        return Forms([terms], np.zeros(len(lengths))).take(self.combination_of) + self.constants

    def abbreviated(self, statement: Statement) -> Forms:
        """The entries as forms of one term each. A longer combination gets a column, which keeps many rows short."""
        lengths = self.lengths
        columns = np.zeros(len(lengths), np.intp)
        coefficients = np.zeros(len(lengths))
        columns[self.owners] = self.columns
        coefficients[self.owners] = self.coefficients
        long = np.flatnonzero(lengths > 1)
        columns[long] = statement.columns(COMBINATIONS, len(long), signed=True)
        coefficients[long] = 1
        for length, numbers, terms in self._long_combinations:
            statement.equal(f"{COMBINATIONS} of {length}", terms, Forms.of_columns(columns[numbers]))
        terms_of_entries = Terms(columns[self.combination_of, None], coefficients[self.combination_of, None])
        return Forms([terms_of_entries], self.constants)

    @cached_property
    def _long_combinations(self) -> list[tuple[int, Array, Forms]]:
        """Each length above 1, with the numbers of its combinations and their forms."""
        lengths = self.lengths
        found = []
        for length in np.unique(lengths[lengths > 1]).tolist():
            is_member = lengths[self.owners] == length
            terms = Terms(self.columns[is_member].reshape(-1, length), self.coefficients[is_member].reshape(-1, length))
            found.append((length, np.flatnonzero(lengths == length), Forms([terms], np.zeros(len(terms.columns)))))
        return found


# The family of the columns that stand for combinations.
COMBINATIONS = "combination"
# Combinations of at most this many terms are not worth a column.
_FEW_TERMS = 3


@dataclass(frozen=True, eq=False)
class RiskTerm:
    """x[bound] ≥ the worst-case expected loss; or the worst-case CVaR, with x[threshold] as its τ.

    `numbered_loss` has, in place of each slope and intercept, its number among the `entries`.
    """

    numbered_loss: Loss
    entries: Entries
    ambiguity_set: AmbiguitySet
    bound: int
    threshold: int | None = None
    cvar_level: float | None = None
    # False if the user's own constraints or objective hold τ, which then need not be the best.
    has_free_threshold: bool = True

    @property
    def steepness(self) -> float:
        """How many times a rise of the loss in the tail counts."""
        return 1.0 if self.cvar_level is None else 1 / (1 - self.cvar_level)

    @property
    def columns(self) -> Array:
        """The program's columns on which the dual's value depends, perhaps with repeats."""
        return self.entries.columns if self.threshold is None else np.append(self.entries.columns, self.threshold)

    def stated_entries(self, statement: Statement) -> Forms:
        return self.entries.abbreviated(statement) if self._written_out is None else self._written_out

    @cached_property
    def _written_out(self) -> Forms | None:
        """An offset in the samples cancels against the intercepts only where the two meet in the same row."""
        if self.entries.lengths.max() <= _FEW_TERMS or has_offset(self.ambiguity_set.samples):
            return self.entries.written_out()
        return None

    def loss_with(self, entry_values: Array) -> Loss:
        return self.numbered_loss.evaluated(entry_values.take)

    def loss_at(self, x: Array) -> Loss:
        return self.loss_with(self.entries.at(x))

    def rises_along(self, direction: Array) -> bool:
        """Whether no piece of the loss falls, at any point that the ball can reach, as x moves this way."""
        ambiguity_set = self.ambiguity_set
        points = ambiguity_set.destinations
        for change in self.loss_with(self.entries.along(direction)).rising_parts():
            at_points = change.values(change.scores(ambiguity_set.samples[points]), points)
            if TermMoves(change, ambiguity_set).is_moving.any() or (at_points < 0).any():
                return False
        return True

    def recession(self) -> "RiskTerm":
        """The block for the loss's own rise along a ray."""
        entries = replace(self.entries, constants=0 * self.entries.constants)
        return replace(self, numbered_loss=self.numbered_loss.recession(), entries=entries)

    def alone_at(self, x: Array) -> "RiskTerm":
        """The block with its loss fixed at x, in a program whose columns are its bound and its threshold."""
        threshold = None if self.threshold is None else 1
        return replace(self, entries=Entries.constant(self.entries.at(x)), bound=0, threshold=threshold)
