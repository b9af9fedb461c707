"""A chance constraint as numbers: a loss whose entries are affine in some arguments, a ball, and the risk ε."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array
from dromodels.losses.loss import Loss
from dromodels.results.solution import ROUNDING
from dromodels.solvers.blocks.risk_term import Entries
from dromodels.solvers.chance.event import Event

# An error in a piece is measured against its spread among the samples, which no offset in a variable can hide. But a
# decision can make that spread nearly 0, so it counts as at least this share of the variables' terms.
_LEAST_SHARE_OF_TERMS = 1e-4
# Distances are computed from the pieces, with a few more roundings.
_ROUNDINGS = 10 * ROUNDING


@dataclass(frozen=True, eq=False)
class ChanceTerm:
    """`numbered_loss` has the numbers of `entries`, as a RiskTerm's does. Where samples move it is one maximum."""

    numbered_loss: Loss
    entries: Entries
    ambiguity_set: AmbiguitySet
    risk: float
    is_integer: Array

    def loss_at(self, x: Array) -> Loss:
        return self.numbered_loss.evaluated(self.entries.at(x).take)

    def event_at(self, x: Array) -> Event:
        loss = self.loss_at(x)
        samples = self.ambiguity_set.samples
        values = _pieces_at(loss, samples)
        if self.ambiguity_set.transport is None:
            return Event(self.ambiguity_set, values, np.zeros((len(values), 0)))
        return Event(self.ambiguity_set, values, loss.epigraph().terms[0].slopes_on(np.arange(samples.shape[1])))

    def error_sizes(self, x: Array, event: Event) -> tuple[Array, Array]:
        """For each piece at each point: what an error is measured against, and its rounding. Integers are exact."""
        unsigned = self._unsigned_entries
        magnitudes = np.abs(self.ambiguity_set.samples)
        terms, all_terms = (
            _pieces_at(self.numbered_loss.evaluated(sizes.take), magnitudes)
            for sizes in (unsigned.along(np.abs(x) * ~self.is_integer), unsigned.at(np.abs(x)))
        )
        spreads = event.spreads[:, None]
        sizes = np.where(spreads > 0, np.maximum(spreads, _LEAST_SHARE_OF_TERMS * terms), terms)
        return sizes, _ROUNDINGS * all_terms

    @cached_property
    def _unsigned_entries(self) -> Entries:
        entries = self.entries
        return replace(entries, constants=np.abs(entries.constants), coefficients=np.abs(entries.coefficients))


def _pieces_at(loss: Loss, points: Array) -> Array:
    """Each piece at each point. A sum of maxima counts as one piece."""
    by_term = [term.values(term.scores(points), slice(None)) for term in loss.epigraph().terms]
    return by_term[0] if len(by_term) == 1 else np.sum([values.max(axis=0) for values in by_term], axis=0)[None, :]
