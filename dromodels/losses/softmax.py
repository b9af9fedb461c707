"""Logistic loss with more than two classes.

Where nothing moves by a norm, or the cost is linear with neither a δ nor a support, its c-transform is known. Otherwise
a sample's best move maximises a convex function of several leads, for which there is no quick exact method. It is then
bounded from above by letting every rival class gain its most at once, and from below by an attack.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import TINY, Transport
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import Array
from dromodels.losses.c_transform import CTransform, CTransformValue
from dromodels.losses.global_maximum import ConvexCost, global_maxima
from dromodels.losses.linear_moves import LinearMoves
from dromodels.losses.logistic import entropy, log_sum_exp
from dromodels.losses.logistic_loss import AlongSteepestPiece, LogisticLoss, SampledLogistic, is_curved
from dromodels.losses.loss import AttackEffort
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.pieces import Pieces
from dromodels.losses.sampling import blocks

# The attack starts from each sample, and far towards its steepest rival and its two likeliest ones.
_EFFORT = AttackEffort(n_starts=4, n_rounds=8, n_steps=5)
# The bound need not be exact, so its search stops at this share of the loss.
_BOUND_GAP = 1e-9


def is_exact(ambiguity_set: AmbiguitySet) -> bool:
    """Whether each sample stays, or goes endlessly far along one piece."""
    stage = ambiguity_set.transport_stage
    if not isinstance(stage, NormTransport):
        return True
    return stage.has_endless_moves and stage.transport.is_linear and not stage.transport.delta


@dataclass(frozen=True, eq=False)
class SoftmaxLoss(LogisticLoss):
    def on(self, ambiguity_set: AmbiguitySet) -> "SampledSoftmax":
        return SampledSoftmax(self, ambiguity_set)

    def approximation(self, ambiguity_set: AmbiguitySet) -> None:
        return None

    def note_on_dual(self, ambiguity_set: AmbiguitySet) -> str | None:
        if is_exact(ambiguity_set):
            return None
        return "This dual lets each rival class make a move of its own, so its value lies above the worst case."

    def is_worth_a_program(self, ambiguity_set: AmbiguitySet) -> bool:
        return is_exact(ambiguity_set)


@dataclass(frozen=True, eq=False)
class SampledSoftmax(SampledLogistic):
    @cached_property
    def slopes(self) -> Array:
        """Those of each piece."""
        return self.loss.terms[0].slopes_on(np.arange(self.ambiguity_set.samples.shape[1]))

    def c_transform_by_norm(self, transport: Transport) -> CTransform:
        return AllRivalsAtOnce(self, transport) if is_curved(transport) else AlongSteepestPiece(self, transport)

    def c_transforms_above(self) -> Iterator[CTransform]:
        stage = self.ambiguity_set.transport_stage
        if isinstance(stage, NormTransport) and stage.support is not None:
            yield EachRivalInBox(self, stage.transport)

    def why_inexact(self) -> str | None:
        if is_exact(self.ambiguity_set):
            return None
        return (
            "With more than two classes, logistic loss has no exact worst case under this ball: the value is proved, "
            "and the distribution is an attack. Hinge loss, a DivergenceBall, and order 1 without a support are exact."
        )

    def has_gradients(self) -> bool:
        return not is_exact(self.ambiguity_set)

    def with_gradients(self, points: Array, origins: Array) -> tuple[Array, Array]:
        (term,) = self.loss.terms
        leads = term.values(term.scores(points), origins)
        losses = log_sum_exp(leads)
        in_scores = np.zeros((len(points), len(term.directions)))
        for pieces, shares in zip(term.offered_at(origins), np.exp(leads - losses), strict=True):
            in_scores[np.arange(len(points)), term.score_of[pieces]] += shares * term.factors[pieces]
        return losses, in_scores @ term.directions

    @property
    def attack_effort(self) -> AttackEffort:
        return _EFFORT

    def attack_slopes(self, gradients: Array) -> Iterator[Array]:
        ambiguity_set = self.ambiguity_set
        assert ambiguity_set.transport is not None
        offered = self.loss.terms[0].offered_at(ambiguity_set.active)
        gains = ambiguity_set.transport.norm.dual(self.slopes)[offered]
        moved = self.piece_values[0][:, ambiguity_set.active] + ambiguity_set.common_distance * gains
        likeliest = np.argsort(np.where(gains > 0, -moved, np.inf), axis=0)
        for slots in (gains.argmax(axis=0), *likeliest[:-1]):
            yield self.slopes[offered[slots, np.arange(len(slots))]]

    def linearised(self, plan: TransportPlan) -> MaxAffineLoss:
        return self._asymptotes_and_samples() if is_exact(self.ambiguity_set) else self._tangents(plan)

    def _asymptotes_and_samples(self) -> MaxAffineLoss:
        """Under a linear cost, mass either stays where it is or runs off along an asymptote.

        So the loss at the sample, as a constant piece, is all that the asymptotes lack.
        """
        (term,) = self.loss.terms
        n_samples = len(self.losses)
        asymptotes_and_constants = Pieces(
            term.directions,
            term.offsets,
            term.columns,
            score_of=np.append(term.score_of, np.zeros(n_samples, int)),
            factors=np.append(term.factors, np.zeros(n_samples)),
            constants=np.append(term.constants, self.losses),
            offered=np.vstack([term.offered, len(term.factors) + np.arange(n_samples)]),
        )
        return MaxAffineLoss((asymptotes_and_constants,))

    def _tangents(self, plan: TransportPlan) -> MaxAffineLoss:
        """One piece for each atom. A sample without atoms takes no part, so any piece serves it."""
        (term,) = self.loss.terms
        plan = self.with_tangent_cuts(plan.take(plan.destinations.argsort(kind="stable")))
        shares = self._shares(plan)
        offered = term.offered_at(plan.destinations)
        slopes = np.einsum("kn,knd->nd", shares, self.slopes[offered])
        intercepts = (shares * term.intercepts()[offered]).sum(axis=0) + entropy(shares)
        counts = np.bincount(plan.destinations, minlength=len(self.losses))
        own = counts.cumsum() - counts + np.minimum(np.arange(counts.max())[:, None], counts - 1)
        return MaxAffineLoss((replace(Pieces.affine(slopes, intercepts), offered=np.maximum(own, 0)),))


class AllRivalsAtOnce(AlongSteepestPiece):
    """max over t of log Σₖ exp(leadₖ + gainₖ t) − λ cost(t), which lies above the c-transform under a curved cost."""

    def at(self, price: float) -> CTransformValue:
        transport = self.transport
        leads = self.piece_values(0, slice(None))
        gains = self.gains[0]
        longest = transport.step(gains.max(axis=0), price)
        slots = [gains.argmax(axis=0)]
        if not np.isfinite(longest).all():
            return CTransformValue(price, np.full(len(longest), np.inf), None, slots)

        def rise(distances: Array, samples: Array) -> Array:
            return np.logaddexp.reduce(leads[:, samples, None] + gains[:, samples, None] * distances)

        cost = ConvexCost(
            lambda distances: price * transport.cost(distances), lambda slopes: transport.step(slopes, price)
        )
        found = global_maxima(rise, cost, np.full(len(longest), transport.delta), longest, _BOUND_GAP)
        return CTransformValue(price, found.upper, transport.cost(found.arguments), slots)


class EachRivalInBox(AlongSteepestPiece):
    """Each rival makes its own best move within the box around the support, which lies above the c-transform."""

    def __init__(self, sampled_loss: SampledSoftmax, transport: Transport) -> None:
        super().__init__(sampled_loss, transport)
        self.slopes = sampled_loss.slopes
        self.linear_moves = LinearMoves.within_box(self.ambiguity_set, transport)
        self.lowest_price = 0.0

    def at(self, price: float) -> CTransformValue:
        ambiguity_set = self.ambiguity_set
        offered = self.terms[0].offered_at(ambiguity_set.active)
        leads = self.piece_values(0, slice(None)).copy()
        costs = np.empty(leads.shape)
        for block in blocks(leads.shape[1], len(leads) * self.slopes.shape[1]):
            starts = np.tile(ambiguity_set.samples[ambiguity_set.rows[block]], (len(leads), 1))
            net_gains, distances = self.linear_moves.ends(
                starts, self.slopes[offered[:, block].ravel()], max(price, TINY)
            )
            leads[:, block] += net_gains.reshape(len(leads), -1)
            costs[:, block] = self.transport.cost(distances).reshape(len(leads), -1)
        values = log_sum_exp(leads)
        if not np.isfinite(values).all():
            return CTransformValue(price, np.full(len(values), np.inf), None, [leads.argmax(axis=0)])
        return CTransformValue(price, values, (np.exp(leads - values) * costs).sum(axis=0), [leads.argmax(axis=0)])
