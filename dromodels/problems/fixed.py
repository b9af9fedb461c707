"""A numeric loss in standard form. Every other problem becomes this once its decision is given."""

from collections.abc import Sequence
from dataclasses import dataclass

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array
from dromodels.interfaces import Decision
from dromodels.losses.loss import Loss
from dromodels.losses.piecewise import PiecewiseLoss
from dromodels.losses.squared import SquaredLoss
from dromodels.problems.presolve.offsets import Shift, shifted
from dromodels.problems.presolve.variants import with_fields
from dromodels.problems.presolved import PresolvedProblem


class WithoutDecision(PresolvedProblem):
    standard_loss: Loss

    def loss_of(self, decision: Decision) -> Loss:
        return self.standard_loss

    def _absorbing(self, offsets: Array) -> Shift | None:
        if not isinstance(self.standard_loss, PiecewiseLoss | SquaredLoss):
            return None
        centred = with_fields(shifted(self, offsets), standard_loss=self.standard_loss.shifted(offsets))
        return Shift(self, centred, lambda _: {})


@dataclass(frozen=True, eq=False)
class Fixed(WithoutDecision):
    standard_loss: Loss
    ambiguity_set: AmbiguitySet
    names: Sequence[str] | None = None

    @property
    def columns(self) -> Sequence[str] | None:
        return self.names
