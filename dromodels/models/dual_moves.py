"""The dual's price of moving: γᵢₖ·(d − Czᵢ) + δ gᵢₖ + λ ψ*(gᵢₖ / λ), with gᵢₖ ≥ ‖aₖ − Cᵀγᵢₖ‖_*."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Expr
from dromodels.models.cones import ConeWriter, bound_norm
from dromodels.models.declaring import constraints
from dromodels.models.layout import Dot, Layout


def gains_from_moving(block: Any, layout: Layout, price: Expr, radius: Expr) -> dict[tuple[Any, Any], Expr]:
    """What the best move adds to each (sample, piece) pair that moving can raise."""
    if not layout.moving_pairs:
        return {}
    transport = layout.transport
    move_of = state_gains(block, layout)

    # A Wasserstein ball measures moves in radii, so the radius multiplies what they add.
    length = radius if layout.ambiguity_set.wasserstein_order else 1
    cones = ConeWriter(block, "penalty", block.MOVES, doc="λ ψ*(g / λ)")
    conjugates = {
        move: length * _cost_conjugate(transport, cones.at(*move), block.gain[move], price)
        for move in dict.fromkeys(move_of.values())
    }
    gains = {pair: conjugates[move] for pair, move in move_of.items()}
    if layout.n_facets:
        slacks = layout.slacks.tolist()
        products = {move: Dot(block.facet_price[*move, facet] for facet in block.FACETS) for move in conjugates}
        for pair, (point, _) in layout.moving_pairs.items():
            gains[pair] = gains[pair] + products[move_of[pair]](slacks[point])
    return gains


def state_gains(block: Any, layout: Layout) -> dict[tuple[Any, Any], tuple[Any, ...]]:
    """Declare the gains g, and return the index of each moving pair's."""
    block.DIMS = pyo.Set(initialize=layout.column_labels, doc="the coordinates that can move")
    # Only a support makes a piece's best move depend on the sample.
    if layout.n_facets and not layout.shares_support_prices:
        block.MOVES = pyo.Set(initialize=list(layout.moving_pairs), dimen=2, doc="(i, k), where moving raises piece k")
        move_of = {pair: pair for pair in layout.moving_pairs}
    else:
        block.MOVES = pyo.Set(initialize=list(layout.moving_pieces), doc="k, the pieces that moving raises")
        move_of = {(i, k): (k,) for i, k in layout.moving_pairs}
    block.gain = pyo.Var(block.MOVES, domain=pyo.NonNegativeReals, initialize=1, doc="g, the rise per unit moved")
    if layout.n_facets:
        _gain_within_support(block, layout, layout.transport.norm.dual_order)
    else:
        _gain_without_support(block, layout, layout.transport.norm.dual_order)
    return move_of


def _cost_conjugate(transport: Transport, cones: ConeWriter, gain: Expr, price: Expr) -> Expr:
    """δ g + λ ψ*(g / λ)."""
    penalised = transport.penalty.conjugate_epigraph(cones, gain, price)
    return transport.delta / transport.length * gain + penalised if transport.delta else penalised


def _gain_without_support(block: Any, layout: Layout, dual_order: float) -> None:
    """gₖ ≥ ‖aₖ‖_*, with one norm for all the pieces that share a score."""
    term = layout.term
    scores = {layout.score_labels[score]: score for score in np.unique(term.score_of[layout.is_moving])}
    positions = dict(zip(layout.column_labels, range(len(layout.columns)), strict=True))
    slopes = term.directions[:, np.searchsorted(term.columns, layout.columns)] * layout.units
    block.SCORES = pyo.Set(initialize=list(scores), doc="the affine functions of a sample that the pieces are made of")
    block.slope = pyo.Var(block.SCORES, block.DIMS, initialize=0, doc="a, per unit")
    block.slope_norm = pyo.Var(block.SCORES, domain=pyo.NonNegativeReals, initialize=1, doc="‖a‖_*")

    @constraints(block, block.SCORES, block.DIMS)
    def defines_slope(score: Any, j: Any) -> Expr:
        """the score's slope in coordinate j"""
        return block.slope[score, j] == slopes[scores[score], positions[j]]

    bound_norm(block, "dual_norm", block.SCORES, block.DIMS, block.slope, block.slope_norm, dual_order)

    @constraints(block, block.MOVES)
    def covers_slope(k: Any) -> Expr:
        """‖aₖ‖_* ≤ gₖ"""
        piece = layout.moving_pieces[k]
        score = layout.score_labels[term.score_of[piece]]
        return abs(float(term.factors[piece])) * block.slope_norm[score] <= block.gain[k]


def _gain_within_support(block: Any, layout: Layout, dual_order: float) -> None:
    """gᵢₖ ≥ ‖aₖ − Cᵀγᵢₖ‖_*."""
    block.FACETS = pyo.Set(initialize=layout.facet_labels, doc="the rows of the support's Cz ≤ d")
    block.facet_price = pyo.Var(
        block.MOVES, block.FACETS, domain=pyo.NonNegativeReals, initialize=0, doc="γ, the price of each facet"
    )
    block.slope = pyo.Var(block.MOVES, block.DIMS, initialize=0, doc="a − Cᵀγ, per unit")
    slopes = dict(zip(layout.column_labels, layout.slopes(layout.term).T.tolist(), strict=True))
    normals = {
        j: [(facet, entry) for facet, entry in zip(layout.facet_labels, normal, strict=True) if entry]
        for j, normal in zip(layout.column_labels, layout.normals.T.tolist(), strict=True)
    }

    @constraints(block, block.MOVES, block.DIMS)
    def defines_slope(*index: Any) -> Expr:
        """the slope, plus what the support holds back, is aₖ"""
        *move, j = index
        held_back = sum(entry * block.facet_price[*move, facet] for facet, entry in normals[j])
        return block.slope[index] + held_back == slopes[j][layout.moving_pieces[move[-1]]]

    bound_norm(block, "dual_norm", block.MOVES, block.DIMS, block.slope, block.gain, dual_order)
