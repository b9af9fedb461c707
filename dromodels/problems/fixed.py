"""A numeric loss in standard form. Every other problem becomes this once its decision is given."""

from collections.abc import Sequence
from dataclasses import dataclass

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array
from dromodels.interfaces import Decision
from dromodels.losses.pieces import Loss
from dromodels.problems.presolve.offsets import Shift, shifted
from dromodels.problems.presolve.variants import with_fields
from dromodels.problems.presolved import PresolvedProblem


class WithoutDecision(PresolvedProblem):
    terms: Loss

    def loss_of(self, decision: Decision) -> Loss:
        return self.terms

    def _absorbing(self, offsets: Array) -> Shift:
        terms = tuple(term.shifted(offsets) for term in self.terms)
        return Shift(self, with_fields(shifted(self, offsets), terms=terms), lambda _: {})


@dataclass(frozen=True, eq=False)
class Fixed(WithoutDecision):
    terms: Loss
    ambiguity_set: AmbiguitySet
    names: Sequence[str] | None = None

    @property
    def columns(self) -> Sequence[str] | None:
        return self.names
