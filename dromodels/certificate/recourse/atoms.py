"""The points that the samples have been seen to move to. The worst case among them is the lower bound."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.costs import Arcs
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.losses.c_transform import AlongArcs
from dromodels.losses.loss import SampledLoss
from dromodels.losses.scenario import ListedLoss
from dromodels.results.distribution import Distribution
from dromodels.solvers.blocks.tail_search import DualPoint, best_dual_point, tail_values
from dromodels.solvers.recourse.loss import SampledRecourse
from dromodels.solvers.recourse.searching import Responses
from dromodels.solvers.recourse.term import Seen
from dromodels.solvers.structured.multiplier_search import MultiplierSearch

# A share of a sample's mass below this, with a move of ordinary length, is what a search leaves of a mixture.
_NEGLIGIBLE_SHARE = 1e-12


class _Layer(NamedTuple):
    """One atom for each sample."""

    points: Array
    costs: Array
    losses: Array


class AtomTable:
    """Each layer holds a response of every sample, in every term."""

    def __init__(self, sampled: SampledRecourse, cvar_level: float | None) -> None:
        self.sampled = sampled
        self.ambiguity_set = sampled.ambiguity_set
        self.cvar_level = cvar_level
        self.starts = self.ambiguity_set.samples[self.ambiguity_set.active]
        self.layers: list[_Layer] = []
        self.responses: list[Sequence[Responses]] = []

    def add(self, by_term: Sequence[Responses]) -> None:
        points = self.starts.copy()
        for stage, responses in zip(self.sampled.stages, by_term, strict=True):
            points[:, stage.term.columns] = responses.points
        costs = np.sum([responses.costs for responses in by_term], axis=0)
        self.layers.append(_Layer(points, costs, np.sum([responses.losses for responses in by_term], axis=0)))
        self.responses.append(by_term)

    def best_dual_point(self) -> DualPoint:
        """The multipliers of the worst case among the atoms, and its value."""
        transform = self._transform(self._column("losses"))
        return best_dual_point(self._sized(), transform, self.cvar_level, NEVER)

    def distribution(self, point: DualPoint, sample_losses: Array, names: Sequence[str] | None) -> Distribution | None:
        """The worst case among the atoms, if it lies in the ball. For a CVaR its losses are those of the tail."""
        ambiguity_set = self.ambiguity_set
        losses = self._averaged(self._column("losses"), point)
        sample_losses = self._averaged(sample_losses, point)
        among = self._worst_among(losses, point)
        atoms = among.destinations
        plan = replace(among, destinations=among.origins, costs=None)
        if ambiguity_set.transport is not None:
            plan = replace(plan, moves=Moves.dense(self._column("points")[atoms] - ambiguity_set.samples[plan.origins]))
            plan = replace(plan, attained=not ambiguity_set.transport_stage.escaping_atoms(plan).any())
        plan = ambiguity_set.repaired(plan)
        return (
            Distribution(plan, ambiguity_set, losses[atoms], sample_losses, names)
            if ambiguity_set.contains(plan)
            else None
        )

    def _averaged(self, losses: Array, point: DualPoint) -> Array:
        return losses if self.cvar_level is None else tail_values(losses, point.threshold, self.cvar_level)

    def _worst_among(self, losses: Array, point: DualPoint) -> TransportPlan:
        """A plan whose destinations number the atoms."""
        plan = MultiplierSearch(self._sized(), self._transform(losses), point.prices.of_budget).plan()
        spending = plan.mass * plan.costs / (self.ambiguity_set.budget or 1.0)
        return plan.take(np.maximum(plan.shares_of_origins(), spending) > _NEGLIGIBLE_SHARE)

    def remember_worst(self, point: DualPoint) -> None:
        """A master that is not optimal violates the cut of one of the worst case's atoms."""
        if self.ambiguity_set.transport is None:
            return
        atoms = self._worst_among(self._averaged(self._column("losses"), point), point).destinations
        used = np.unique(atoms % len(self.layers)).tolist()
        for number, stage in enumerate(self.sampled.stages):
            layers = (self.responses[layer][number] for layer in used)
            stage.memory.worst = [Seen(responses.vertices, responses.points) for responses in layers]

    def _column(self, name: str) -> Array:
        """By sample, and then by layer."""
        table = np.stack([getattr(layer, name) for layer in self.layers], axis=1)
        return table.reshape(len(self.starts) * len(self.layers), *table.shape[2:])

    def _transform(self, losses: Array) -> AlongArcs:
        origins = np.repeat(self.ambiguity_set.rows, len(self.layers))
        return AlongArcs(self.ambiguity_set, losses, Arcs(origins, np.arange(len(origins)), self._column("costs")))

    def _sized(self) -> SampledLoss:
        """A loss of the right size, by which the searches know when to stop."""
        losses = np.zeros(len(self.ambiguity_set.samples))
        losses[self.ambiguity_set.active] = self.layers[0].losses
        return ListedLoss(losses).on(self.ambiguity_set)
