"""Two-sided terms that are multiplied out for explicit programs. In a box, choosing sides is still far quicker."""

from dataclasses import dataclass, replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.losses.c_transform import Atoms, CTransform
from dromodels.losses.max_affine import MaxAffineLoss, SampledMaxAffine
from dromodels.losses.pieces import Pieces
from dromodels.losses.side_transform import AlongSidesInBox


@dataclass(frozen=True, eq=False)
class MultipliedSides(MaxAffineLoss):
    """Its one term is the sum of `summands`. `AlongSidesInBox` must take them, and the loss must not be changed."""

    summands: tuple[Pieces, ...]

    def on(self, ambiguity_set: AmbiguitySet) -> "_SampledMultipliedSides":
        return _SampledMultipliedSides(self, ambiguity_set)


@dataclass(frozen=True, eq=False)
class _SampledMultipliedSides(SampledMaxAffine):
    loss: MultipliedSides

    def c_transform_within_support(self) -> CTransform:
        return _OnMultipliedPieces.of(MaxAffineLoss(self.loss.summands).on(self.ambiguity_set))


class _OnMultipliedPieces(AlongSidesInBox):
    def plan(self, atoms: Atoms) -> TransportPlan:
        return on_multiplied_pieces(super().plan(atoms))

    def plan_at_lowest_price(self, atoms: Atoms, unspent: float) -> TransportPlan:
        return on_multiplied_pieces(self.with_ray(super().plan(atoms), unspent))


def on_multiplied_pieces(plan: TransportPlan) -> TransportPlan:
    """In the one term, the summands' slots are the binary digits of a slot."""
    digits = 2 ** np.arange(len(plan.slots))[None, ::-1]
    return replace(plan, slots=digits @ plan.slots)
