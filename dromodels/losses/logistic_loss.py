"""Logistic loss: the log-sum-exp of one term's pieces, which are each class's lead over the sample's own.

An atom's cut is σ·pieces + entropy(σ), for the probabilities σ that the plan's shares give.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import TINY, Transport
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.convex.cones import Cones
from dromodels.inputs import Array, Expr
from dromodels.losses.box_transform import WithinBox, stops_linear_moves
from dromodels.losses.c_transform import CTransform
from dromodels.losses.epigraph import Epigraph, Pair, PieceMoves, TermSolution
from dromodels.losses.logistic import entropy, log_sum_exp
from dromodels.losses.logistic_box import LogisticInBox
from dromodels.losses.logistic_chords import AlongChords, Chords, coarse_knots, n_fine_chords, tangents
from dromodels.losses.logistic_facets import BelowLines
from dromodels.losses.logistic_shares import AlongShares
from dromodels.losses.loss import Approximation, SupportPrices
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.losses.piecewise import PiecewiseLoss, SampledPieces
from dromodels.losses.slope_transform import AlongSlopes, columns_of

# The other cuts are tangents whose log-odds of one class differ from the plan's by these amounts.
_LOG_ODDS_CHANGES = (-0.3, -3e-3, 3e-3, 0.3)
# Branch and bound takes about as long for one sample as a pass over this many chords.
_CHORDS_A_SAMPLE = 150


@dataclass(frozen=True, eq=False)
class LogisticLoss(PiecewiseLoss):
    """For two classes. `SoftmaxLoss` takes more."""

    def on(self, ambiguity_set: AmbiguitySet) -> "SampledLogistic":
        return SampledLogistic(self, ambiguity_set)

    def epigraph(self) -> Epigraph:
        return LogSumExpEpigraph(self.terms)

    def approximation(self, ambiguity_set: AmbiguitySet) -> Chords | None:
        stage = ambiguity_set.transport_stage
        if isinstance(stage, NormTransport) and (stage.support is not None or is_curved(stage.transport)):
            return Chords(coarse_knots(len(ambiguity_set.samples)))
        return None


def is_curved(transport: Transport) -> bool:
    """Whether the best distance depends on the margin. Otherwise it is δ, or endless."""
    return not (transport.is_hard or transport.is_linear)


@dataclass(frozen=True, eq=False)
class SampledLogistic(SampledPieces):
    def combine(self, piece_values: Array) -> Array:
        return log_sum_exp(piece_values)

    @property
    def has_one_margin(self) -> bool:
        return len(self.loss.terms[0].offered) == 2

    def c_transform_by_norm(self, transport: Transport) -> CTransform:
        if not is_curved(transport):
            return AlongSteepestPiece(self, transport)
        has_few_samples = len(self.ambiguity_set.rows) * _CHORDS_A_SAMPLE < n_fine_chords(self.size)
        return (AlongShares if has_few_samples else AlongChords)(self, transport)

    def c_transform_within_support(self) -> CTransform | None:
        if not stops_linear_moves(self.ambiguity_set) or not self.has_one_margin:
            return None
        of_pieces = MaxAffineLoss(self.loss.terms).on(self.ambiguity_set).c_transform_within_support()
        return LogisticInBox(of_pieces) if isinstance(of_pieces, WithinBox) else None

    def c_transform_with(self, support_prices: SupportPrices, approximation: Approximation | None) -> CTransform:
        if isinstance(approximation, Chords):
            # Chords lie above the loss, and so does their c-transform.
            return approximation.of(self.loss).on(self.ambiguity_set).c_transform_with(support_prices, None)
        (prices,) = support_prices
        transport = self.ambiguity_set.transport
        if prices is None or transport is None or not self.has_one_margin:
            return self.c_transform()
        return BelowLines(self, transport, prices)

    def _shares(self, plan: TransportPlan) -> Array:
        """A plan that names no cuts takes the tangents."""
        return self._softmax(plan) if plan.shares is None else plan.shares

    def _softmax(self, plan: TransportPlan) -> Array:
        piece_values = self.piece_values_at(plan, 0)
        odds = np.exp(piece_values - piece_values.max(axis=0))
        return odds / odds.sum(axis=0)

    def cut_values(self, plan: TransportPlan) -> Array:
        all_shares = self._shares(plan)
        values = np.empty(len(plan.mass))
        for _, atoms, piece_values in self.blocks_of(plan):
            shares = all_shares[:, atoms]
            values[atoms] = (shares * piece_values).sum(axis=0) + entropy(shares)
        return values

    def cut_derivatives(self, plan: TransportPlan, score_derivatives: Array) -> Array:
        (term,) = self.loss.terms
        by_slot = term.derivatives(score_derivatives)[term.offered_at(plan.destinations)]
        return np.einsum("kn,knc->nc", self._shares(plan), by_slot)

    def with_tangent_cuts(self, plan: TransportPlan) -> TransportPlan:
        return replace(plan, shares=self._softmax(plan))

    def with_other_cuts(self, plan: TransportPlan) -> TransportPlan:
        shares = self._shares(plan)
        variants = [shares]
        for slot in range(1, len(shares)):
            for change in _LOG_ODDS_CHANGES:
                variant = shares.copy()
                variant[slot] *= np.exp(change)
                variants.append(variant)
        odds = np.concatenate(variants, axis=1)
        return replace(plan.repeated(len(variants)), shares=odds / odds.sum(axis=0))

    def with_rounded_cuts(self, plan: TransportPlan, negligible: float) -> TransportPlan:
        shares = self._shares(plan)
        kept = np.where(shares >= negligible, shares, 0.0)
        return replace(plan, shares=kept / kept.sum(axis=0))

    def linearised(self, plan: TransportPlan) -> MaxAffineLoss:
        return tangents(self, plan)


class AlongSteepestPiece(AlongSlopes):
    """The c-transform under a hard or linear penalty: each sample moves δ up its steepest piece."""

    def best_pieces(self, term: int, samples: slice, conjugates: Array) -> tuple[Array, Array]:
        steepest = columns_of(self.gains[term], samples).argmax(axis=0)
        return log_sum_exp(self.piece_values(term, samples) + conjugates), steepest

    def is_on_piece(self, shortfalls: Array) -> Array:
        """The pieces are asymptotes, which the loss never reaches."""
        return np.zeros(len(shortfalls), bool)


@dataclass(frozen=True, eq=False)
class LogSumExpEpigraph(Epigraph):
    """s ≥ log Σₖ exp(pieceₖ) says that the shares exp(pieceₖ − s) sum to at most 1."""

    name = "softmax"
    formula = "log Σₖ exp(pieceₖ)"

    def clearances(
        self, pairs: Sequence[Pair], cones_at_pair: Callable[[Any, Any], Cones], cones_at_point: Callable[[Any], Cones]
    ) -> Mapping[Pair, Expr]:
        clearances = {}
        shares_of = defaultdict(list)
        for point, piece in pairs:
            cones = cones_at_pair(point, piece)
            log_share = cones.variable("log_share", signed=True)
            share = cones.variable("share")
            cones.exponential("cone", log_share, 1.0, share)
            clearances[point, piece] = -log_share
            shares_of[point].append(share)
        for point, shares in shares_of.items():
            cones_at_point(point).at_most("total", sum(shares), 1)
        return clearances

    def plan(self, ambiguity_set: AmbiguitySet, solutions: Sequence[TermSolution]) -> TransportPlan:
        """One atom a point, whose cut mixes the pieces."""
        ((mass, moves),) = solutions
        points = ambiguity_set.destinations
        totals = mass.sum(axis=0)
        plan = TransportPlan(points, points, totals, np.zeros((1, len(points)), int), shares=mass / totals)
        stage = ambiguity_set.transport_stage
        if moves is None or not isinstance(stage, NormTransport):
            return plan
        return self._moved(plan, mass, moves, stage)

    def _moved(self, plan: TransportPlan, mass: Array, moves: PieceMoves, stage: NormTransport) -> TransportPlan:
        """Each atom makes the free part of its moves. What goes beyond δ does so on a vanishing mass."""
        n_columns = stage.samples.shape[1]
        lengths = stage.transport.norm.on(moves.columns).value(moves.vectors)
        free = moves.vectors * np.minimum(1, stage.transport.delta / np.maximum(lengths, TINY))[..., None]
        vectors = np.zeros((len(plan.mass), n_columns))
        vectors[:, moves.columns] = free.sum(axis=0)
        moved = replace(plan, moves=Moves.dense(vectors))
        if stage.transport.is_hard:
            return moved
        offered = np.broadcast_to(self.terms[0].offered_at(plan.destinations), mass.shape)
        beyond = moves.vectors - free
        for piece in moves.pieces:
            holds_piece = offered == piece
            slot, heaviest = np.unravel_index(np.where(holds_piece, plan.mass, -1).argmax(), mass.shape)
            moment = np.zeros(n_columns)
            moment[moves.columns] = mass[holds_piece] @ beyond[holds_piece]
            moved = moved.with_ray(int(heaviest), int(slot), moment)
        return moved
