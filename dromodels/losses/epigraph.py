"""A loss as the explicit dual states it: a level for each point, above affine pieces."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import Moves, TransportPlan, coupled
from dromodels.convex.cones import Cones
from dromodels.inputs import Array, Expr
from dromodels.losses.pieces import Pieces

# The labels of a point and of one of its pieces.
Pair = tuple[Any, Any]


class PieceMoves(NamedTuple):
    """`vectors[slot, i]` is the move in `columns` that point i makes on that piece. Only `pieces` can move."""

    vectors: Array
    columns: Array
    pieces: Array


class TermSolution(NamedTuple):
    """What the multipliers of a solved dual say of one term: mass[slot, i] of point i goes to that piece."""

    mass: Array
    moves: PieceMoves | None


@dataclass(frozen=True, eq=False)
class Epigraph:
    """The loss is the sum of its terms. A term is the least level that lies above each piece by its clearance.

    Here there are no clearances, so a term is the maximum of its pieces.
    """

    terms: tuple[Pieces, ...]

    # The prefix of the components that state the clearances, and the formula in their docs.
    name: ClassVar[str] = "maximum"
    formula: ClassVar[str] = "maxₖ pieceₖ"

    def clearances(
        self, pairs: Sequence[Pair], cones_at_pair: Callable[[Any, Any], Cones], cones_at_point: Callable[[Any], Cones]
    ) -> Mapping[Pair, Expr]:
        """State the clearances of one term. A pair that is left out has none."""
        return {}

    def square_of(self, term: Pieces) -> Any:
        """The `Square`, if this term stands for one by the two sides of its score. Otherwise None."""
        return None

    def plan(self, ambiguity_set: AmbiguitySet, solutions: Sequence[TermSolution]) -> TransportPlan:
        """The atoms at `ambiguity_set.destinations` that the multipliers describe. Each takes one piece a term."""
        positions, shares, slots = coupled([term.mass / term.mass.sum(axis=0) for term in solutions])
        points = ambiguity_set.destinations[positions]
        point_masses = solutions[0].mass.sum(axis=0)
        plan = TransportPlan(points, points, point_masses[positions] * shares, slots)
        if all(term.moves is None for term in solutions):
            return plan
        vectors = np.zeros((len(points), ambiguity_set.samples.shape[1]))
        for term, term_slots in zip(solutions, slots, strict=True):
            if term.moves is not None:
                vectors[:, term.moves.columns] += term.moves.vectors[term_slots, positions]
        return replace(plan, moves=Moves.dense(vectors))
