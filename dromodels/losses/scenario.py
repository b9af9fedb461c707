"""A loss that is given point by point. Its scores are those values themselves."""

from collections.abc import Callable
from dataclasses import dataclass

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array, InputError
from dromodels.losses.c_transform import CTransform
from dromodels.losses.epigraph import Epigraph
from dromodels.losses.loss import Loss, SampledLoss
from dromodels.losses.pieces import Pieces

CANNOT_MOVE = (
    "A ScenarioLoss is known only at its own points, but this ball moves mass to others. Use a "
    "DivergenceBall, or a transport cost between the points: dm.MatrixCost or dm.CandidateCost."
)


@dataclass(frozen=True, eq=False)
class ListedLoss(Loss):
    values: Array

    def on(self, ambiguity_set: AmbiguitySet) -> "SampledScenarios":
        return SampledScenarios(self, ambiguity_set)

    def epigraph(self) -> Epigraph:
        return Epigraph((Pieces.listed(self.values),))

    def evaluated(self, values_of: Callable[[Array], Array]) -> "ListedLoss":
        return ListedLoss(values_of(self.values))


@dataclass(frozen=True, eq=False)
class SampledScenarios(SampledLoss):
    loss: ListedLoss

    def evaluate_samples(self) -> Array:
        return self.loss.values.copy()

    def evaluate_moved(self, plan: TransportPlan) -> Array:
        raise InputError(CANNOT_MOVE)

    def c_transform_by_norm(self, transport: Transport) -> CTransform:
        raise InputError(CANNOT_MOVE)

    def cut_derivatives(self, plan: TransportPlan, score_derivatives: Array) -> Array:
        return score_derivatives[plan.destinations]
