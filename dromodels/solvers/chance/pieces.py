"""The pieces of a chance constraint's loss at each point, as affine functions of its arguments."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.losses.pieces import Pieces
from dromodels.results.solution import TOLERANCE
from dromodels.solvers.blocks.risk_term import Entries
from dromodels.solvers.chance.event import Event
from dromodels.solvers.chance.term import ChanceTerm

# Users fix variables at an earlier optimum, where a piece is 0 but for a solver's error. If it then holds no variable,
# nothing can make up for that error, so it is allowed this share of its spread.
_SETTLED_SHARE = 0.5 * TOLERANCE


class AffineRows(NamedTuple):
    """matrix @ arguments + constants."""

    matrix: sparse.csr_array
    constants: Array

    def take(self, rows: Array) -> "AffineRows":
        return AffineRows(self.matrix[rows], self.constants[rows])

    def scaled(self, factors: Array) -> "AffineRows":
        return AffineRows(sparse.csr_array(sparse.diags_array(factors) @ self.matrix), factors * self.constants)


@dataclass(frozen=True, eq=False)
class AffinePieces:
    """Piece k at point p is entry slopes[k] · z_p + entry intercepts[k, p]. A ScenarioLoss is one piece.

    A piece is fixed if the decision adds the same amount to it at every point, as to a right-hand side.
    """

    term: ChanceTerm
    entries: Entries
    slopes: Array
    intercepts: Array

    @classmethod
    def of(cls, term: ChanceTerm, maximum: Pieces, entries: Entries) -> "AffinePieces":
        """`maximum` is the term's whole loss, with the numbers of these entries."""
        n_points, n_columns = term.ambiguity_set.samples.shape
        slopes = np.zeros((len(maximum.offered), n_columns), np.intp)
        slopes[:, maximum.columns] = maximum.directions
        intercepts = np.broadcast_to(maximum.constants[maximum.offered], (len(slopes), n_points))
        return cls(term, entries, slopes, intercepts)

    def __len__(self) -> int:
        return len(self.slopes)

    @cached_property
    def combinations(self) -> sparse.csr_array:
        """The linear combinations of the arguments that occur, one a row."""
        return self.entries.matrix(len(self.term.is_integer))

    @cached_property
    def is_fixed(self) -> Array:
        amounts = self.entries.combination_of[self.intercepts]
        return ~self.entries.combination_of[self.slopes].any(axis=1) & (amounts == amounts[:, :1]).all(axis=1)

    @cached_property
    def is_certain(self) -> Array:
        """Whether each piece is the same for every outcome."""
        return self.is_fixed & ~self.slopes.any(axis=1) & (np.ptp(self.constant_part.values, axis=1) == 0)

    @cached_property
    def groups(self) -> list[Array]:
        """The fixed pieces. Those that are uncertain and have the same amount are together."""
        uncertain = np.flatnonzero(self.is_fixed & ~self.is_certain)
        amounts = self.entries.combination_of[self.intercepts[uncertain, 0]]
        return [*(uncertain[amounts == amount] for amount in np.unique(amounts)), *np.argwhere(self.is_certain)]

    @property
    def is_one_inequality(self) -> bool:
        """Whether the event comes to `amount + something random ≤ 0`, but for pieces that are certain."""
        return bool(self.is_fixed.all() and len(self.groups) - self.is_certain.sum() <= 1)

    @cached_property
    def constant_part(self) -> Event:
        """The event where all arguments are 0."""
        ambiguity_set = self.term.ambiguity_set
        slopes = self.entries.constants[self.slopes]
        values = slopes @ ambiguity_set.samples.T + self.entries.constants[self.intercepts]
        event = Event(ambiguity_set, values, slopes)
        is_settled = self.is_fixed & (self.entries.combination_of[self.intercepts[:, 0]] == 0)
        return event.lowered((_SETTLED_SHARE * event.spreads * is_settled)[:, None]) if is_settled.any() else event

    def rows_of_entries(self, numbers: Array) -> AffineRows:
        return AffineRows(self.combinations[self.entries.combination_of[numbers]], self.entries.constants[numbers])

    def amounts(self, pieces: Array) -> sparse.csr_array:
        """What the decision adds to these fixed pieces."""
        return self.rows_of_entries(self.intercepts[pieces, 0]).matrix

    def multiples(self, pieces: Array, points: Array) -> sparse.csr_array:
        """For each piece with its point, the multiple of each combination that it holds."""
        numbers = self.entries.combination_of[np.c_[self.slopes[pieces], self.intercepts[pieces, points]]]
        factors = np.c_[self.term.ambiguity_set.samples[points], np.ones(len(points))]
        places = np.nonzero(numbers)
        return sparse.csr_array(
            (factors[places], (places[0], numbers[places])), (len(points), self.combinations.shape[0])
        )

    def rows_at(self, pieces: Array, points: Array) -> AffineRows:
        """Each piece at its point."""
        matrix = self.multiples(pieces, points) @ self.combinations
        return AffineRows(matrix, self.constant_part.values[pieces, points])

    def have_one_norm(self, pieces: Array) -> bool:
        """Whether these pieces' slopes differ only in their signs, as those of a two-sided limit do."""
        first = self.rows_of_entries(self.slopes[pieces[0]])
        for piece in pieces[1:]:
            other = self.rows_of_entries(self.slopes[piece])
            if not any(_are_equal(first, other.scaled(np.full(len(other.constants), sign))) for sign in (1.0, -1.0)):
                return False
        return True


def _are_equal(one: AffineRows, other: AffineRows) -> bool:
    return (one.matrix != other.matrix).nnz == 0 and np.array_equal(one.constants, other.constants)
