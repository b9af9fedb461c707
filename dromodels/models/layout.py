"""Which samples, pieces and coordinates of a term appear in a program."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr.numeric_expr import LinearExpression, MonomialTermExpression

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box, Polyhedron
from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.inputs import Array, Expr, InputError, is_symbolic
from dromodels.losses.pieces import Pieces
from dromodels.losses.term_moves import TermMoves
from dromodels.models.naming import Naming, labels_for

# Pyomo's objects, the matrices and a solver's copies take up to 1.1 kB a coefficient, so this fits in 8 GB.
MOST_COEFFICIENTS = 5_000_000


@dataclass(frozen=True, eq=False)
class Layout(TermMoves):
    """The index sets of one term of a loss under one ambiguity set, with their labels."""

    naming: Naming

    @cached_property
    def destinations(self) -> Array:
        """The points at which the term is evaluated."""
        return self.ambiguity_set.destinations

    @cached_property
    def offered(self) -> Array:
        return np.broadcast_to(
            self.term.offered_at(self.destinations), (len(self.term.offered), len(self.destinations))
        )

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The slot and the position in `destinations` of each (point, piece) pair, without repeats."""
        fresh = np.diff(self.offered, axis=0, prepend=-1) != 0
        positions, slots = np.nonzero(fresh.T)
        return slots, positions

    @cached_property
    def pairs(self) -> dict[tuple[Any, Any], tuple[int, int]]:
        """The numbers of each (point, piece) pair, by its labels."""
        numbers = zip(self.destinations[self.cells[1]].tolist(), self.offered[self.cells].tolist(), strict=True)
        return {(self.point_labels[point], self.piece_labels[piece]): (point, piece) for point, piece in numbers}

    @cached_property
    def moving_pairs(self) -> dict[tuple[Any, Any], tuple[int, int]]:
        return {labels: numbers for labels, numbers in self.pairs.items() if self.is_moving[numbers[1]]}

    @cached_property
    def moving_pieces(self) -> dict[Any, int]:
        return {self.piece_labels[piece]: piece for piece in np.flatnonzero(self.is_moving).tolist()}

    @cached_property
    def point_labels(self) -> list[Any]:
        return labels_for(self.naming.samples, len(self.ambiguity_set.samples))

    @property
    def points(self) -> list[Any]:
        """The labels of `destinations`."""
        return [self.point_labels[point] for point in self.destinations]

    @cached_property
    def piece_labels(self) -> list[Any]:
        return labels_for(self.term.names, len(self.term.factors), "piece")

    @cached_property
    def score_labels(self) -> list[Any]:
        """A score that has no name of its own goes by that of its piece."""
        count = len(self.term.directions)
        if self.term.score_name is not None and count == 1:
            return [self.term.score_name]
        is_one_a_piece = np.array_equal(self.term.score_of[:count], np.arange(count))
        return self.piece_labels[:count] if is_one_a_piece else labels_for(None, count, "score")

    @cached_property
    def all_column_labels(self) -> list[Any]:
        return labels_for(self.naming.columns, self.ambiguity_set.samples.shape[1], "z")

    @cached_property
    def column_labels(self) -> list[Any]:
        """The labels of `columns`."""
        return [self.all_column_labels[column] for column in self.columns]

    @cached_property
    def facet_labels(self) -> list[Any]:
        """A side of a box is named after its coordinate."""
        names = None
        if isinstance(self.ambiguity_set.support, Box):
            coordinates = np.abs(self.normals).argmax(axis=1)
            sides = np.where(self.normals.sum(axis=1) > 0, "upper", "lower")
            names = [f"{side}_{self.column_labels[j]}" for side, j in zip(sides, coordinates, strict=True)]
        elif isinstance(self.ambiguity_set.support, Polyhedron):
            names = self.ambiguity_set.support.facet_labels(self.columns)
        return labels_for(names, self.n_facets, "facet")

    @cached_property
    def arc_costs(self) -> dict[tuple[Any, Any], float]:
        """The cost of each allowed move between finitely many points, by the labels of its ends."""
        stage = self.ambiguity_set.transport_stage
        assert isinstance(stage, FiniteTransport)
        labels = self.point_labels
        arcs = zip(*(column.tolist() for column in stage.arcs), strict=True)
        return {(labels[origin], labels[destination]): cost for origin, destination, cost in arcs}

    @cached_property
    def slacks(self) -> Array:
        """The distance from each sample to each facet."""
        return self.slacks_at(self.ambiguity_set.samples)

    def n_coefficients(self) -> int:
        """About how many numbers the term puts into a program."""
        n_pairs = len(self.term.offered) * len(self.destinations)
        n_scores = min(len(self.term.directions), len(self.term.offered)) * len(self.destinations)
        count = 5 * n_pairs + n_scores * len(self.term.columns)
        if self.n_facets:
            count += n_pairs * (self.n_facets if self.shares_support_prices else 10 * self.normals.shape[1])
            count += 0 if self.shares_support_prices else n_pairs * 2 * int(np.count_nonzero(self.normals))
        return int(count)


@contextmanager
def without_collection() -> Iterator[None]:
    """Building a model makes many objects and no garbage, so collecting meanwhile only costs time."""
    with PauseGC():
        yield


def layouts_of(terms: Sequence[Pieces], ambiguity_set: AmbiguitySet, naming: Naming | None = None) -> list[Layout]:
    """The layout of each term, unless the program would be too large to build."""
    layouts = [Layout(term, ambiguity_set, naming or Naming()) for term in terms]
    count = sum(layout.n_coefficients() for layout in layouts)
    if isinstance(ambiguity_set.transport_stage, FiniteTransport):
        count += 5 * len(ambiguity_set.transport_stage.arcs.costs)
    if count > MOST_COEFFICIENTS:
        raise InputError(
            f"The explicit Pyomo program would hold about {count:,} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS:,}. Use fewer samples or pieces, or drop the support."
        )
    return layouts


def term_blocks(block: Any, layouts: list[Layout]) -> list[Any]:
    """Where each term is stated: in `block` itself if there is only one."""
    if len(layouts) == 1 and not isinstance(layouts[0].ambiguity_set.transport_stage, FiniteTransport):
        return [block]
    # A term that reads one coordinate, such as an item's demand, is named after it.
    names = [each.all_column_labels[each.term.columns[0]] for each in layouts if len(each.term.columns) == 1]
    block.term = pyo.Block(labels_for(names, len(layouts), "term"), doc="each maximum of the loss")
    return list(block.term.values())


class Dot:
    """Products of rows of numbers with one vector of numbers or expressions.

    Pyomo's operators are several times slower than assembling a linear expression directly.
    """

    def __init__(self, vector: Any) -> None:
        self.monomials: list[tuple[int, float, Any]] = []
        self.others: list[tuple[int, Expr]] = []
        for position, entry in enumerate(vector):
            if is_symbolic(entry) and entry.is_variable_type():
                self.monomials.append((position, 1.0, entry))
            elif type(entry) is MonomialTermExpression and not is_symbolic(entry.args[0]):
                self.monomials.append((position, entry.args[0], entry.args[1]))
            elif is_symbolic(entry) or entry:
                self.others.append((position, entry if is_symbolic(entry) else float(entry)))

    def __call__(self, row: list[float]) -> Expr:
        terms = [MonomialTermExpression((factor * row[j], var)) for j, factor, var in self.monomials if row[j]]
        return sum((row[j] * entry for j, entry in self.others if row[j]), LinearExpression(terms) if terms else 0)
