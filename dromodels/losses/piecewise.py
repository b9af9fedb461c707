"""What losses have in common whose terms combine affine pieces, such as by their maximum."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.pieces import Pieces
from dromodels.losses.sampling import blocks, order_statistic, representatives


@dataclass(frozen=True, eq=False)
class PiecewiseLoss(Loss):
    """A sum of terms. Its scores are those of its terms, one term after another."""

    terms: tuple[Pieces, ...]

    def evaluated(self, values_of: Callable[[Array], Array]) -> Self:
        return replace(self, terms=tuple(term.evaluated(values_of) for term in self.terms))

    def shifted(self, offset: Array) -> Self:
        """The same loss as a function of z − offset."""
        return replace(self, terms=tuple(term.shifted(offset) for term in self.terms))

    @property
    def n_terms(self) -> int:
        return len(self.terms)

    @property
    def n_pieces(self) -> int:
        return sum(len(term.offered) for term in self.terms)


@dataclass(frozen=True, eq=False)
class SampledPieces(SampledLoss):
    """`piece_values` is the only array with an entry for each sample and piece. All else is computed in blocks."""

    loss: PiecewiseLoss

    @abstractmethod
    def combine(self, piece_values: Array) -> Array:
        """A term's value, from the pieces along the first axis."""

    @cached_property
    def piece_values(self) -> list[Array]:
        """For each term, the piece in each slot at each sample."""
        return [self._at_samples(term) for term in self.loss.terms]

    def _at_samples(self, term: Pieces) -> Array:
        samples = self.ambiguity_set.samples
        values = np.empty((len(term.offered), samples.shape[0]))
        for block in blocks(samples.shape[0], term.width):
            values[:, block] = term.values(term.scores(samples[block]), block)
        return values

    def piece_values_at(self, plan: TransportPlan, number: int, atoms: slice = slice(None)) -> Array:
        """For the term with this number, the piece in each slot at these atoms."""
        # Pieces are affine, so the points need not be formed.
        term = self.loss.terms[number]
        destinations = plan.destinations[atoms]
        values = self.piece_values[number].take(destinations, axis=1)
        if plan.moves is not None:
            values += term.rises(_score_changes(term, plan.moves.take(atoms)), destinations)
        return values

    def blocks_of(self, plan: TransportPlan) -> Iterator[tuple[int, slice, Array]]:
        """Each term's number with each block of atoms, and the term's pieces at those atoms."""
        for number, term in enumerate(self.loss.terms):
            for atoms in blocks(len(plan.mass), term.width):
                yield number, atoms, self.piece_values_at(plan, number, atoms)

    def evaluate_samples(self) -> Array:
        losses = np.zeros(self.ambiguity_set.samples.shape[0])
        for values in self.piece_values:
            for block in blocks(len(losses), len(values)):
                losses[block] += self.combine(values[:, block])
        return losses

    def evaluate_moved(self, plan: TransportPlan) -> Array:
        losses = np.zeros(len(plan.mass))
        for _, atoms, values in self.blocks_of(plan):
            losses[atoms] += self.combine(values)
        return losses

    def cancelled_size(self) -> float:
        rows = representatives(self.ambiguity_set.observed_rows)
        weights = self.ambiguity_set.point_weights[rows]
        weights = weights / weights.sum()
        magnitudes = abs(self.ambiguity_set.samples[rows])
        total = 0.0
        for term, all_values in zip(self.loss.terms, self.piece_values, strict=True):
            score_sizes = np.abs(term.directions) @ term.coordinates(magnitudes).T + np.abs(term.offsets)[:, None]
            values = all_values[:, rows]
            top = term.piece_in(values.argmax(axis=0), rows)
            top_score_sizes = score_sizes[term.score_of[top], np.arange(len(rows))]
            top_sizes = np.abs(term.factors[top]) * top_score_sizes + np.abs(term.constants[top])
            total += weights @ (top_sizes - np.abs(values.max(axis=0))).clip(min=0)
            # Rounding can also lift a piece that ties with the top one. The median ignores wild samples.
            total += np.abs(term.factors).max() * order_statistic(score_sizes.max(axis=0), 0.5)
        return float(total)


def _score_changes(term: Pieces, moves: Moves) -> Array:
    """How much each move changes each score."""
    directions = moves.directions
    if len(directions) < len(moves.direction_numbers):
        rates = (term.directions @ term.coordinates(directions).T).take(moves.direction_numbers, axis=1)
    elif len(term.columns) == directions.shape[1]:
        rates = term.directions @ directions[moves.direction_numbers].T
    else:
        rates = term.directions @ directions[np.ix_(moves.direction_numbers, term.columns)].T
    return rates * moves.steps
