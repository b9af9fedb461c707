"""A numeric loss on an adversary's samples: its values at the samples and at a plan's atoms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.limits import require_within_limits
from dromodels.losses.pieces import Loss, Pieces
from dromodels.losses.sampling import blocks, order_statistic, representatives

# A gap of 1e-6 of this share of a sum's terms is a few dozen roundings, which no solver can beat.
_ROUNDING_SHARE = 1e-8


@dataclass(frozen=True, eq=False)
class SampledLoss:
    """The loss of one fixed decision, facing an adversary.

    `levels` is the only array with an entry for each sample and piece. All else is computed in blocks.
    """

    loss: Loss
    ambiguity_set: AmbiguitySet

    def __post_init__(self) -> None:
        require_within_limits(self.loss, self.ambiguity_set)

    @cached_property
    def levels(self) -> list[Array]:
        """For each term, the piece in each slot at each sample."""
        return [self._levels_of(term) for term in self.loss]

    def _levels_of(self, term: Pieces) -> Array:
        samples = self.ambiguity_set.samples
        levels = np.empty((len(term.offered), len(samples)))
        for block in blocks(len(samples), term.width):
            levels[:, block] = term.levels(term.scores(samples[block]), block)
        return levels

    @cached_property
    def losses(self) -> Array:
        """The loss at each sample."""
        losses = np.zeros(len(self.ambiguity_set.samples))
        for term, levels in zip(self.loss, self.levels, strict=True):
            for block in blocks(len(losses), len(levels)):
                losses[block] += term.combine(levels[:, block])
        return losses

    def levels_at(self, plan: TransportPlan) -> list[Array]:
        """For each term, the piece in each slot at each atom."""
        return [self._levels_at(plan, number, slice(None)) for number in range(len(self.loss))]

    def _levels_at(self, plan: TransportPlan, number: int, atoms: slice) -> Array:
        # Pieces are affine, so the points need not be formed.
        term = self.loss[number]
        destinations = plan.destinations[atoms]
        levels = self.levels[number].take(destinations, axis=1)
        if plan.moves is not None:
            levels += term.rises(_score_changes(term, plan.moves.take(atoms)), destinations)
        return levels

    def summed_at(self, plan: TransportPlan, value_of: Callable[[int, slice, Array], Array]) -> Array:
        """At each atom, the sum over the terms of `value_of(the term's number, the atoms, their levels)`."""
        total = np.zeros(len(plan.mass))
        for number, term in enumerate(self.loss):
            for atoms in blocks(len(total), term.width):
                total[atoms] += value_of(number, atoms, self._levels_at(plan, number, atoms))
        return total

    def losses_at(self, plan: TransportPlan) -> Array:
        """The loss at each atom."""
        if plan.moves is None:
            return self.losses[plan.destinations]
        return self.summed_at(plan, lambda number, _, levels: self.loss[number].combine(levels))

    @cached_property
    def _weights(self) -> Array:
        """A weight for each point. Where mass can land on more points than it starts from, they count equally."""
        n_points = len(self.ambiguity_set.samples)
        weights = self.ambiguity_set.weights
        return weights if len(weights) == n_points else np.full(n_points, 1 / n_points)

    @cached_property
    def mean_size(self) -> float:
        """The mean size of the loss."""
        return float(self._weights @ np.abs(self.losses))

    @cached_property
    def resolution(self) -> float:
        """The least size by which a gap is divided, so that an optimum of 0 can be certified despite rounding."""
        rows = representatives(np.flatnonzero(self._weights))
        shares = self._weights[rows] / self._weights[rows].sum()
        points = np.abs(self.ambiguity_set.samples[rows])
        total = 0.0
        for term, levels in zip(self.loss, self.levels, strict=True):
            scores = np.abs(term.directions) @ term.coordinates(points).T + np.abs(term.offsets)[:, None]
            some = levels[:, rows]
            top = term.piece_in(some.argmax(axis=0), rows)
            on_top = np.abs(term.factors[top]) * scores[term.score_of[top], np.arange(len(rows))]
            # Only where the terms cancel is their rounding large beside the loss.
            total += shares @ (on_top + np.abs(term.constants[top]) - np.abs(some.max(axis=0))).clip(min=0)
            # Rounding can also lift a piece that ties with the top one. The median ignores wild samples.
            total += np.abs(term.factors).max() * order_statistic(scores.max(axis=0), 0.5)
        return _ROUNDING_SHARE * float(total)

    @cached_property
    def size(self) -> float:
        """The size of the loss, against which its bounds are compared."""
        return max(self.mean_size, self.resolution)


def shifts_mass(ambiguity_set: AmbiguitySet) -> bool:
    """Whether the adversary can change how much mass a sample has."""
    return ambiguity_set.divergence is not None or ambiguity_set.arcs is not None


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
