"""The affine pieces of one term of a loss, in the one form that every model and solver reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dromodels.inputs import Array, is_symbolic


def entries(values: Any) -> Array:
    """A vector of floats, or of objects if any entry is a Pyomo expression."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return np.array(values, dtype=float)
    values = list(values)
    if not any(map(is_symbolic, values)):
        return np.array(values, dtype=float)
    vector = np.empty(len(values), dtype=object)
    for position, value in enumerate(values):
        vector[position] = value if is_symbolic(value) else float(value)
    return vector


def is_nonzero(values: Array) -> Array:
    """Which entries are not the number 0."""
    if values.dtype != object:
        return values != 0
    return np.array([is_symbolic(value) or value != 0 for value in values.flat], bool).reshape(values.shape)


@dataclass(frozen=True, eq=False)
class Pieces:
    """Affine functions of z. The loss that holds them says how they combine, such as by their maximum.

    Score b is directions[b] · z[columns] + offsets[b]. Piece k is factors[k] times the score
    score_of[k], plus constants[k]. Pieces that share a score share its norm and its row of data.
    Directions, offsets and constants may be affine in a decision.

    `offered[slot, i]` is the piece in that slot of sample i. It has one column if all samples
    have the same pieces. A sample with fewer pieces than others repeats one.
    """

    directions: Array
    offsets: Array
    columns: Array
    score_of: Array
    factors: Array
    constants: Array
    offered: Array
    # How a printed program names the pieces, and the score if there is only one.
    names: Sequence[str] | None = None
    score_name: str | None = None

    @classmethod
    def affine(cls, slopes: Array, intercepts: Array, columns: Array | None = None) -> "Pieces":
        """Piece k is slopes[k] · z[columns] + intercepts[k]."""
        each = np.arange(len(slopes))
        columns = np.arange(slopes.shape[1]) if columns is None else columns
        return cls(slopes, np.zeros(len(each)), columns, each, np.ones(len(each)), intercepts, each[:, None])

    @classmethod
    def of_score(
        cls, direction: Any, offset: Any, factors: Any, constants: Any, columns: Array | None = None
    ) -> "Pieces":
        """Piece k is factors[k] · (direction · z[columns] + offset) + constants[k]."""
        direction = entries(direction)[None, :]
        each = np.arange(len(factors))
        columns = np.arange(direction.size) if columns is None else columns
        factors = np.array(factors, dtype=float)
        score_of = np.zeros_like(each)
        return cls(direction, entries([offset]), columns, score_of, factors, entries(constants), each[:, None])

    @classmethod
    def listed(cls, losses: Array) -> "Pieces":
        """One constant piece for each point."""
        each = np.arange(len(losses))
        return cls(
            directions=np.zeros((1, 0)),
            offsets=np.zeros(1),
            columns=np.arange(0),
            score_of=np.zeros_like(each),
            factors=np.zeros(len(each)),
            constants=losses,
            offered=each[None, :],
        )

    def named(self, score: str, *pieces: str) -> "Pieces":
        return replace(self, score_name=score, names=pieces)

    def offered_at(self, destinations: Array | slice) -> Array:
        """The columns of `offered` for these samples, or the one column that they share."""
        return self.offered if self.offered.shape[1] == 1 else self.offered[:, destinations]

    def piece_in(self, slots: Array, destinations: Array) -> Array:
        """The piece in one slot of each of these samples."""
        return self.offered[:, 0][slots] if self.offered.shape[1] == 1 else self.offered[slots, destinations]

    def coordinates(self, points: Array) -> Array:
        """The columns that this term reads, without a copy if those are all."""
        return points if len(self.columns) == points.shape[1] else points[:, self.columns]

    def scores(self, points: Array) -> Array:
        """Each score at each point."""
        return self.directions @ self.coordinates(points).T + self.offsets[:, None]

    @property
    def width(self) -> int:
        """How many numbers it takes to evaluate the term at one point."""
        return len(self.directions) + len(self.offered)

    def rises(self, scores: Array, destinations: Array | slice) -> Array:
        """What these scores add to the piece in each slot, at points that have the pieces of `destinations`."""
        offered = self.offered_at(destinations)
        if len(scores) > 1 and offered.shape[1] == 1:
            scores = scores[self.score_of[offered[:, 0]]]
        elif len(scores) > 1:
            scores = np.take_along_axis(scores, self.score_of[offered], axis=0)
        return self.factors[offered] * scores

    def values(self, scores: Array, destinations: Array | slice) -> Array:
        """The piece in each slot, given the scores at points that have the pieces of `destinations`."""
        values = self.rises(scores, destinations)
        values += self.constants[self.offered_at(destinations)]
        return values

    def derivatives(self, score_derivatives: Array) -> Array:
        """The chain rule: a row of derivatives for each piece, given such a row for each score."""
        return self.factors[:, None] * score_derivatives[self.score_of]

    def slopes_on(self, columns: Array) -> Array:
        """The slope of each piece on `columns`, which include the term's own."""
        slopes = np.zeros((len(self.factors), len(columns)), dtype=self.directions.dtype)
        own = np.searchsorted(columns, self.columns)
        slopes[:, own] = self.factors[:, None] * self.directions[self.score_of]
        return slopes

    def intercepts(self) -> Array:
        return self.factors * self.offsets[self.score_of] + self.constants

    def shifted(self, offset: Array) -> "Pieces":
        """The same term as a function of z − offset."""
        scores = self.scores(offset[None, :])[:, 0]
        constants = self.constants + self.factors * scores[self.score_of]
        return replace(self, offsets=np.zeros(len(scores)), constants=constants)

    def evaluated(self, values_of: Callable[[Array], Array]) -> "Pieces":
        """The same term with `values_of` each array that may hold variables."""
        return replace(
            self,
            directions=values_of(self.directions),
            offsets=values_of(self.offsets),
            constants=values_of(self.constants),
        )

    def trimmed(self) -> "Pieces":
        """The same term without the columns that it ignores."""
        used = is_nonzero(self.directions).any(axis=0)
        if used.all():
            return self
        return replace(self, directions=self.directions[:, used], columns=self.columns[used])
