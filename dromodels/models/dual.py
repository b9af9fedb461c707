"""The dual of the worst case (Birrell and Shen, (4), (7) and (10)), as two stages.

    min  λr + ρ + Σᵢ wᵢ λ f*((sᵢ − ρ) / λ)                              reweighting
    s.t. sᵢ ≥ aₖ·zᵢ + bₖ + γᵢₖ·(d − Czᵢ) + δ gᵢₖ + λ ψ*(gᵢₖ / λ)        transport
         gᵢₖ ≥ ‖aₖ − Cᵀγᵢₖ‖_*,   γ ≥ 0,   λ ≥ 0

In the model λ is `price`, s is `level`, ρ is `baseline`, g is `gain` and γ is `facet_price`.
The slopes a and intercepts b may be affine in the caller's variables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Expr
from dromodels.losses.pieces import Loss
from dromodels.models.cones import ConeWriter, bound_norm
from dromodels.models.declaring import constraints
from dromodels.models.layout import Dot, Layout, layouts_of, term_blocks, without_collection


@dataclass(frozen=True, eq=False)
class Dual:
    """A dual that has been stated in `block`. The least value of `objective` is the worst case."""

    block: Any
    objective: Expr
    layouts: list[Layout]
    term_blocks: list[Any]


@without_collection()
def state_dual(block: Any, loss: Loss, ambiguity_set: AmbiguitySet, radius: Expr = None) -> Dual:
    """Add the dual's variables and constraints to `block`. `radius` may be a mutable Param."""
    layouts = layouts_of(loss, ambiguity_set)
    radius = ambiguity_set.budget if radius is None else radius
    block.SAMPLES = pyo.Set(initialize=ambiguity_set.rows.tolist())
    price = 0.0
    if ambiguity_set.is_priced:
        price = block.price = pyo.Var(domain=pyo.NonNegativeReals, initialize=1, doc="λ, the budget's price")
    blocks = term_blocks(block, layouts)
    for term_block, layout in zip(blocks, layouts, strict=True):
        transport_stage(term_block, layout, price, radius)
    levels = {i: sum(part.level[i] for part in blocks) for i in layouts[0].destinations.tolist()}
    if ambiguity_set.arcs is not None:
        levels = _finite_transport_stage(block, ambiguity_set, levels, price)
    return Dual(block, price * radius + reweighting_stage(block, ambiguity_set, levels, price), layouts, blocks)


def reweighting_stage(block: Any, ambiguity_set: AmbiguitySet, levels: dict[int, Expr], price: Expr) -> Expr:
    """ρ + Σᵢ wᵢ λ f*((sᵢ − ρ) / λ); without a divergence, the mean of s."""
    weights, divergence = ambiguity_set.weights.tolist(), ambiguity_set.divergence
    if divergence is None:
        return pyo.quicksum(weights[i] * levels[i] for i in block.SAMPLES)
    block.baseline = pyo.Var(initialize=0, doc="ρ, the price of the total mass")
    cones = ConeWriter(block, "divergence", block.SAMPLES)
    conjugates = {
        i: divergence.conjugate_epigraph(cones.at(i), levels[i] - block.baseline, price) for i in block.SAMPLES
    }
    return block.baseline + pyo.quicksum(weights[i] * conjugates[i] for i in block.SAMPLES)


def transport_stage(block: Any, layout: Layout, price: Expr, radius: Expr) -> None:
    """sᵢ ≥ each piece at sample i, plus the most that moving adds to it at the price λ."""
    term = layout.term
    block.POINTS = pyo.Set(initialize=layout.destinations.tolist())
    block.PAIRS = pyo.Set(initialize=layout.pairs, dimen=2, doc="(sample, piece)")
    block.level = pyo.Var(block.POINTS, initialize=0, doc="sᵢ, the loss after the best move, less its price")
    scores, score_of = _scores(block, layout), term.score_of.tolist()
    factors, constants = term.factors.tolist(), term.constants.tolist()
    moving = _moving_gains(block, layout, price, radius)

    def piece(i: int, k: int) -> Expr:
        return (factors[k] and factors[k] * scores[i, score_of[k]]) + constants[k] + moving.get((i, k), 0)

    if term.smooth:
        _cover_log_sum_exp(block, layout, piece)
        return

    @constraints(block, block.PAIRS)
    def covers_loss(i: int, k: int) -> Expr:
        return piece(i, k) <= block.level[i]


def _cover_log_sum_exp(block: Any, layout: Layout, piece: Callable[[int, int], Expr]) -> None:
    # s ≥ log Σₖ exp(pieceₖ) says that the shares exp(pieceₖ − s) sum to at most 1.
    block.log_share = pyo.Var(block.PAIRS, initialize=0)

    @constraints(block, block.PAIRS)
    def covers_loss(i: int, k: int) -> Expr:
        return piece(i, k) <= block.level[i] + block.log_share[i, k]

    cones, totals = ConeWriter(block, "softmax", block.PAIRS), dict.fromkeys(block.POINTS, 0)
    for i, k in layout.pairs:
        share = cones.at(i, k).variable("share")
        cones.exponential("cone", block.log_share[i, k], 1.0, share)
        totals[i] += share

    @constraints(block, block.POINTS)
    def limits_shares(i: int) -> Expr:
        return totals[i] <= 1


def _scores(block: Any, layout: Layout) -> Any:
    """Each score that a sample's pieces use. One that several pieces share is a variable."""
    term, samples = layout.term, layout.ambiguity_set.samples
    score_of, factors = term.score_of.tolist(), term.factors.tolist()
    uses = [(i, score_of[k]) for i, k in layout.pairs if factors[k]]
    if object not in (term.directions.dtype, term.offsets.dtype):
        values = term.scores(samples)
        return {(i, score): float(values[score, i]) for i, score in uses}
    dots, offsets, rows = (
        list(map(Dot, term.directions)),
        term.offsets.tolist(),
        term.coordinates(samples).tolist(),
    )
    scores = {(i, score): dots[score](rows[i]) + offsets[score] for i, score in dict.fromkeys(uses)}
    if len(scores) == len(uses):
        return scores
    block.SCORED = pyo.Set(initialize=list(scores), dimen=2, doc="(sample, score)")
    block.score = pyo.Var(block.SCORED, initialize=0, doc="the residual, margin or return of a sample")

    @constraints(block, block.SCORED)
    def defines_score(i: int, score: int) -> Expr:
        return block.score[i, score] == scores[i, score]

    return block.score


def _moving_gains(block: Any, layout: Layout, price: Expr, radius: Expr) -> dict[tuple[int, int], Expr]:
    """γᵢₖ·(d − Czᵢ) + δ gᵢₖ + λ ψ*(gᵢₖ / λ) for each pair that moving can raise."""
    transport = layout.ambiguity_set.transport
    if transport is None or not layout.moving_pairs:
        return {}
    block.DIMS = pyo.Set(initialize=layout.columns.tolist())
    each_sample = layout.n_facets > 0 and not layout.shares_support_prices
    keys = {pair: pair if each_sample else pair[1:] for pair in layout.moving_pairs}
    moves = layout.moving_pairs if each_sample else np.flatnonzero(layout.is_moving).tolist()
    block.MOVES = pyo.Set(initialize=moves, dimen=2 if each_sample else 1)
    block.gain = pyo.Var(block.MOVES, domain=pyo.NonNegativeReals, initialize=1, doc="g, the rise per unit moved")
    if layout.n_facets:
        _gain_within_support(block, layout, transport.norm.dual_order)
    else:
        _gain_without_support(block, layout, transport.norm.dual_order)

    # A Wasserstein ball measures moves in radii, so the radius multiplies what they add.
    length = radius if layout.ambiguity_set.wasserstein_order else 1
    cones, free = ConeWriter(block, "penalty", block.MOVES), transport.delta / transport.length
    conjugates = {
        key: length * (free * gain + transport.penalty.conjugate_epigraph(cones.at(key), gain, price))
        for key, gain in block.gain.items()
    }
    gains = {pair: conjugates[key if each_sample else key[0]] for pair, key in keys.items()}
    if layout.n_facets:
        room = layout.room.tolist()
        dots = {key: Dot(block.facet_price[*key, f] for f in block.FACETS) for key in set(keys.values())}
        gains = {pair: gains[pair] + dots[key](room[pair[0]]) for pair, key in keys.items()}
    return gains


def _gain_without_support(block: Any, layout: Layout, dual_order: float) -> None:
    """gₖ ≥ ‖aₖ‖_*, with one norm for all the pieces that share a score."""
    term, columns = layout.term, layout.columns.tolist()
    slopes = term.directions[:, np.searchsorted(term.columns, columns)] * layout.units
    block.SCORES = pyo.Set(initialize=np.unique(term.score_of[layout.is_moving]).tolist())
    block.slope = pyo.Var(block.SCORES, block.DIMS, initialize=0, doc="a, per unit")
    block.slope_norm = pyo.Var(block.SCORES, domain=pyo.NonNegativeReals, initialize=1, doc="‖a‖_*")
    position = {column: j for j, column in enumerate(columns)}

    @constraints(block, block.SCORES, block.DIMS)
    def defines_slope(score: int, j: int) -> Expr:
        return block.slope[score, j] == slopes[score, position[j]]

    bound_norm(block, "dual_norm", block.SCORES, block.DIMS, block.slope, block.slope_norm, dual_order)

    @constraints(block, block.MOVES)
    def covers_slope(k: int) -> Expr:
        return abs(float(term.factors[k])) * block.slope_norm[int(term.score_of[k])] <= block.gain[k]


def _gain_within_support(block: Any, layout: Layout, dual_order: float) -> None:
    """gᵢₖ ≥ ‖aₖ − Cᵀγᵢₖ‖_*."""
    block.FACETS = pyo.Set(initialize=range(layout.n_facets))
    block.facet_price = pyo.Var(block.MOVES, block.FACETS, domain=pyo.NonNegativeReals, initialize=0, doc="γ")
    block.slope = pyo.Var(block.MOVES, block.DIMS, initialize=0, doc="a − Cᵀγ, per unit")
    columns = layout.columns.tolist()
    slopes = dict(zip(columns, layout.slopes(layout.term).T.tolist(), strict=True))
    normals = {
        j: [(f, entry) for f, entry in enumerate(normal) if entry]
        for j, normal in zip(columns, layout.normals.T.tolist(), strict=True)
    }

    @constraints(block, block.MOVES, block.DIMS)
    def defines_slope(*index: int) -> Expr:
        *move, j = index
        held_back = sum(entry * block.facet_price[*move, f] for f, entry in normals[j])
        return block.slope[index] + held_back == slopes[j][move[-1]]

    bound_norm(block, "dual_norm", block.MOVES, block.DIMS, block.slope, block.gain, dual_order)


def _finite_transport_stage(block: Any, ambiguity_set: AmbiguitySet, losses: dict[int, Expr], price: Expr) -> Any:
    """sᵢ ≥ Lⱼ − λ cᵢⱼ for each allowed move from sample i to point j."""
    assert ambiguity_set.arcs is not None
    origins, destinations, costs = (column.tolist() for column in ambiguity_set.arcs)
    cost = dict(zip(zip(origins, destinations, strict=True), costs, strict=True))
    block.ARCS = pyo.Set(initialize=list(cost), dimen=2, doc="(from, to)")
    block.level = pyo.Var(block.SAMPLES, initialize=0, doc="sᵢ, the loss after the best move, less its price")

    @constraints(block, block.ARCS)
    def covers_move(i: int, j: int) -> Expr:
        return losses[j] - cost[i, j] * price <= block.level[i]

    return block.level
