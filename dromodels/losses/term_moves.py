"""Which pieces of a term moving can raise, along which coordinates, and which facets of the support can stop it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import Array
from dromodels.losses.pieces import Pieces, is_nonzero


@dataclass(frozen=True, eq=False)
class TermMoves:
    """It depends only on which of the term's slopes are 0, so it serves for every decision."""

    term: Pieces
    ambiguity_set: AmbiguitySet

    @property
    def transport(self) -> Transport:
        """Only a term that has moving pieces may be asked."""
        stage = self.ambiguity_set.transport_stage
        assert isinstance(stage, NormTransport)
        return stage.transport

    @cached_property
    def is_moving(self) -> Array:
        """Whether moving can raise each piece."""
        term = self.term
        if not isinstance(self.ambiguity_set.transport_stage, NormTransport):
            return np.zeros(len(term.factors), bool)
        sloped = is_nonzero(term.directions) @ (self.transport.norm.units[term.columns] > 0)
        n_uses = np.bincount(term.offered_at(self.ambiguity_set.destinations).ravel(), minlength=len(term.factors))
        return sloped[term.score_of] & (term.factors != 0) & (n_uses > 0)

    @cached_property
    def facets(self) -> tuple[Array, Array, Array]:
        """C and d of the facets that can stop a move, and the columns that C covers."""
        if self.ambiguity_set.support is not None and self.is_moving.any():
            matrix, bound, columns = self.ambiguity_set.facets_for(self.term.columns)
            if len(matrix):
                return matrix, bound, columns
        return np.zeros((0, len(self.term.columns))), np.zeros(0), self.term.columns

    @property
    def n_facets(self) -> int:
        return len(self.facets[0])

    @cached_property
    def units(self) -> Array:
        """The unit of each of `columns`."""
        return self.transport.norm.units[self.columns]

    @cached_property
    def is_movable(self) -> Array:
        """Which of the columns that the facets cover can move."""
        return self.transport.norm.units[self.facets[2]] > 0

    @cached_property
    def columns(self) -> Array:
        """The coordinates that can move."""
        return self.facets[2][self.is_movable]

    def slopes(self, term: Pieces) -> Array:
        """The slope of each piece of `term` on `columns`, per unit."""
        return term.slopes_on(self.facets[2])[:, self.is_movable] * self.units

    @cached_property
    def normals(self) -> Array:
        """The facets' normals on `columns`, per unit."""
        return self.facets[0][:, self.is_movable] * self.units

    def slacks_at(self, points: Array) -> Array:
        """The distance from each point to each facet."""
        matrix, bound, columns = self.facets
        return np.maximum(bound - points[:, columns] @ matrix.T, 0)

    @cached_property
    def shares_support_prices(self) -> bool:
        """Whether one γ for each piece serves every sample.

        With a linear cost in the 1-norm and a box, γ is the part of each slope above the price.
        """
        if not isinstance(self.ambiguity_set.support, Box) or self.transport.delta > 0:
            return False
        return self.transport.is_linear and (self.transport.norm.order == 1 or len(self.columns) == 1)
