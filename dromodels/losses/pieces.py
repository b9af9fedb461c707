"""A maximum of affine pieces, in the one form that every model and solver reads."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Polyhedron
from dromodels.inputs import Array, InputError, is_symbolic

MOST_PIECES = 4096


def entries(values: Any) -> Array:
    """A vector of floats, or of objects if any entry is a Pyomo expression."""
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
    """One term of a loss: the maximum, or with `smooth` the log-sum-exp, of affine pieces.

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
    smooth: bool = False
    # How a printed program names the pieces, and the score if there is only one.
    names: Sequence[str] | None = None
    score_name: str | None = None

    @classmethod
    def affine(cls, slopes: Array, intercepts: Array, columns: Array | None = None) -> "Pieces":
        """max over k of slopes[k] · z[columns] + intercepts[k]."""
        each = np.arange(len(slopes))
        columns = np.arange(slopes.shape[1]) if columns is None else columns
        return cls(slopes, 0.0 * each, columns, each, np.ones(len(each)), intercepts, each[:, None])

    @classmethod
    def of_score(
        cls, direction: Any, offset: Any, factors: Any, constants: Any, columns: Array | None = None
    ) -> "Pieces":
        """max over k of factors[k] · (direction · z[columns] + offset) + constants[k]."""
        direction, each = entries(direction)[None, :], np.arange(len(factors))
        columns = np.arange(direction.size) if columns is None else columns
        factors = np.array(factors, dtype=float)
        return cls(direction, entries([offset]), columns, 0 * each, factors, entries(constants), each[:, None])

    @classmethod
    def listed(cls, losses: Array) -> "Pieces":
        """A loss given point by point."""
        each = np.arange(len(losses))
        return cls(np.zeros((1, 0)), np.zeros(1), each[:0], 0 * each, 0.0 * each, losses, each[None, :])

    def named(self, score: str, *pieces: str) -> "Pieces":
        return replace(self, score_name=score, names=pieces)

    def offered_at(self, destinations: Array | slice) -> Array:
        """The columns of `offered` for these samples, or the one column that they share."""
        return self.offered if self.offered.shape[1] == 1 else self.offered[:, destinations]

    def piece_in(self, slots: Array, destinations: Array) -> Array:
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

    def levels(self, scores: Array, destinations: Array | slice) -> Array:
        """The piece in each slot, given the scores at points that have the pieces of `destinations`."""
        levels = self.rises(scores, destinations)
        levels += self.constants[self.offered_at(destinations)]
        return levels

    def combine(self, levels: Array) -> Array:
        """The term's value, from the pieces in its slots."""
        top = levels.max(axis=0)
        if not self.smooth:
            return top
        # Leaving out the top piece's own 1 keeps small losses accurate.
        below = levels < top
        return top + np.log1p((np.exp(levels - top) * below).sum(axis=0) + (len(levels) - 1 - below.sum(axis=0)))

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

    def trimmed(self) -> "Pieces":
        """The same term without the columns that it ignores."""
        used = is_nonzero(self.directions).any(axis=0)
        if used.all():
            return self
        return replace(self, directions=self.directions[:, used], columns=self.columns[used])


Loss = tuple[Pieces, ...]


def arrange(terms: Sequence[Pieces], ambiguity_set: AmbiguitySet) -> Loss:
    """A sum of maxima as terms whose worst cases are separate, given the budget's multiplier.

    Terms stay apart where that is exact. The others are multiplied out.
    """
    transport = ambiguity_set.transport
    if transport is None or len(terms) == 1:
        return tuple(terms)
    if not transport.splits_by_coordinate or isinstance(ambiguity_set.support, Polyhedron):
        return (multiplied_out(terms),)
    movable = set(np.flatnonzero(transport.norm.units).tolist())
    groups: list[tuple[set[int], list[Pieces]]] = []
    for term in itertools.chain.from_iterable(_by_coordinate(term.trimmed()) for term in terms):
        columns, members = movable & set(term.columns.tolist()), [term]
        for other in [group for group in groups if group[0] & columns]:
            groups.remove(other)
            columns, members = columns | other[0], other[1] + members
        groups.append((columns, members))
    return tuple(multiplied_out(members) if members[1:] else members[0] for _, members in groups)


def _by_coordinate(term: Pieces) -> list[Pieces]:
    """An affine term is a sum over coordinates, so it need not tie them together."""
    if len(term.factors) > 1 or len(term.columns) < 2:
        return [term]
    slopes, intercepts = term.slopes_on(term.columns), term.intercepts()
    return [
        Pieces.affine(slopes[:, [j]], np.zeros(1) if j else intercepts, term.columns[[j]])
        for j in range(len(term.columns))
    ]


_REMEDY = (
    "It splits exactly if the maxima share no coordinate, the support is a box or absent, and the ball is a "
    "Wasserstein ball with order equal to norm (such as order=1, norm=1). Any DivergenceBall also works."
)


def multiplied_out(terms: Sequence[Pieces], remedy: str = _REMEDY) -> Pieces:
    """A sum of maxima as one maximum."""
    count = math.prod(len(term.factors) for term in terms)
    if count > MOST_PIECES:
        raise InputError(
            f"Under this ball the sum of {len(terms)} maxima must be multiplied out, and it has about "
            f"2^{math.log2(count):.0f} pieces; the limit is {MOST_PIECES}. {remedy}"
        )
    columns = np.unique(np.concatenate([term.columns for term in terms]))
    slopes, intercepts = terms[0].slopes_on(columns), terms[0].intercepts()
    for term in terms[1:]:
        intercepts = (intercepts[:, None] + term.intercepts()).reshape(-1)
        slopes = (slopes[:, None] + term.slopes_on(columns)).reshape(len(intercepts), len(columns))
    return Pieces.affine(slopes, intercepts, columns)
