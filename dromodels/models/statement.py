"""A worst-case problem as plain arrays, for the programs and formulas that `verify` checks an answer with.

This repeats what `AmbiguitySet` holds, on purpose: a check that read the solver's own translation of the ball would
share any error in it. Nothing here may use that translation or its `Norm`.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dromodels.convex.divergences import Divergence
from dromodels.convex.penalties import Penalty, PowerPenalty
from dromodels.inputs import Array


def dual_exponent(order: float) -> float:
    """The q with 1/order + 1/q = 1."""
    if order == 1:
        return math.inf
    return 1 / (1 - 1 / order)


class Term(NamedTuple):
    """The maximum of affine pieces, or their log-sum-exp if `is_smooth`. A loss is a sum of terms.

    If `is_squared`, the term is the square of its first piece plus its second.
    Piece k is factors[k] · directions[direction_of[k]] · z[columns] + intercepts[k]. Point i has the pieces
    offered[:, i]. Directions and intercepts are numbers, or affine in a model's variables.
    """

    columns: Array
    directions: Array
    direction_of: Array
    factors: Array
    intercepts: Array
    offered: Array
    is_smooth: bool
    is_squared: bool = False

    def pieces_at(self, points: Array, offered: Array) -> Array:
        """The values of the pieces offered[:, i] at points[i]."""
        scores = self.directions @ points[:, self.columns].T
        chosen = np.take_along_axis(scores, self.direction_of[offered], axis=0)
        return self.factors[offered] * chosen + self.intercepts[offered]

    def combine(self, pieces: Array) -> Array:
        """The term's value at each point, from the values of its pieces there."""
        if self.is_squared:
            return pieces[0] ** 2 + pieces[1]
        return np.logaddexp.reduce(pieces) if self.is_smooth else pieces.max(axis=0)


class Movement(NamedTuple):
    """A move Δ costs penalty((‖Δ / units‖ − delta)₊). Without a penalty, nothing moves beyond `delta`."""

    units: Array
    norm: float
    delta: float
    penalty: Penalty | None

    @property
    def is_curved(self) -> bool:
        """Whether a unit of distance costs more, the longer the move."""
        return self.penalty is not None and self.penalty.linear_rate is None

    @property
    def is_sum_over_coordinates(self) -> bool:
        if self.penalty is None:
            return self.norm == math.inf
        if self.delta > 0 or not isinstance(self.penalty, PowerPenalty):
            return False
        has_one_power = self.penalty.slope == 0 or self.penalty.power == 1
        return has_one_power and self.penalty.power == self.norm

    def movable(self, columns: Array) -> Array:
        return columns[self.units[columns] > 0]


class Facets(NamedTuple):
    """The support normals @ z ≤ bounds. `normals` is a sparse array."""

    normals: Any
    bounds: Array

    @property
    def is_box(self) -> bool:
        return bool((np.diff(self.normals.indptr) <= 1).all())


class Arc(NamedTuple):
    """An allowed move from a sample to a point."""

    sample: int
    point: int
    cost: float


@dataclass(frozen=True, eq=False)
class Statement:
    """sup of E[Σ terms], over the distributions that reweighting and moving can reach for `budget`.

    Mass moves by `movement`, within `facets`, or else along `arcs`. A part that is None is ruled out.
    """

    terms: list[Term]
    points: Array
    weights: Array
    budget: float
    divergence: Divergence | None
    movement: Movement | None
    facets: Facets | None
    arcs: list[Arc] | None

    @cached_property
    def samples(self) -> list[int]:
        """The samples of positive weight."""
        return np.flatnonzero(self.weights).tolist()

    @property
    def is_smooth(self) -> bool:
        return any(term.is_smooth for term in self.terms)

    @property
    def is_squared(self) -> bool:
        return any(term.is_squared for term in self.terms)

    @cached_property
    def losses(self) -> Array:
        """The loss at each point, if the terms are numeric."""
        return np.sum([term.combine(term.pieces_at(self.points, term.offered)) for term in self.terms], axis=0)

    @property
    def has_explicit_c_transform(self) -> bool:
        """Whether the best move from a sample adds the same to each piece, wherever the sample lies."""
        if self.is_squared:
            return False
        if self.movement is None:
            return True
        return self.facets is None and not (self.is_smooth and self.movement.is_curved)

    @property
    def has_separate_terms(self) -> bool:
        """Whether each term may be given moves of its own, as the programs and formulas assume."""
        if self.movement is None:
            return True
        movable = [self.movement.movable(term.columns) for term in self.terms]
        if sum(len(columns) > 0 for columns in movable) <= 1:
            return True
        share_no_column = np.bincount(np.concatenate(movable)).max() == 1
        is_box = self.facets is None or self.facets.is_box
        return bool(share_no_column and is_box and self.movement.is_sum_over_coordinates)
