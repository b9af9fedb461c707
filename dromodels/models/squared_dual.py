"""The dual's level for a term r² + k r + e, in which the score r and e are affine in the caller's variables.

A move of length δ + t raises the size of the score to at most P + g t, where P = |r + k/2| + δ g and g = ‖a‖_*. Since

    (P + g t)² = min over 0 < η < 1 of  P² / (1 − η) + g² t² / η,

and a power p ≥ 2 is convex in t², the best move is found by the conjugate of φ(x) = ψ(√x):

    sᵢ ≥ P² / (1 − η) + λ φ*(h / λ) − k²/4 + e,     h ≥ g² / η.

In the model η is `square_share`, h is `curvature`, and `excess` is P − (1 − η) |k| / 2, which makes k²/4 cancel.
Each sign of the score has a row of its own, whose multiplier is the mass that moves to that side.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn

from dromodels.ambiguity.transport import TINY
from dromodels.convex.cones import above
from dromodels.convex.penalties import PowerPenalty
from dromodels.inputs import Array, Expr, InputError, is_symbolic
from dromodels.losses.epigraph import Pair, PieceMoves, TermSolution
from dromodels.losses.pieces import Pieces
from dromodels.losses.square import Square, multiple_of
from dromodels.losses.squared import has_conic_cost
from dromodels.models.cones import ROTATED_EXPONENT, ConeWriter
from dromodels.models.declaring import constraints
from dromodels.models.dual_moves import state_gains
from dromodels.models.layout import Dot, Layout

_NO_PROGRAM = (
    "This squared loss has no explicit dual, which other solvers, files and verify need. It has one under a "
    "DivergenceBall or a MatrixCost; and without a support under a Wasserstein ball, a hard cost or a pure power, if "
    "what is added to the square is certain or a fixed multiple of what is squared. So leave out a support that does "
    "not bind, or use dm.solve, which needs no dual."
)


def squares_after_moves(
    block: Any, layout: Layout, square: Square, sides: Mapping[Pair, Expr], price: Expr, radius: Expr
) -> dict[Pair, Expr]:
    """The term after the best move to each side, less that move's price. `sides` holds −r and r at each point."""
    cones = ConeWriter(block, "square", block.PAIRS, doc="P² / (1 − η)", mixes_units=True)
    addends = _values_by_point(square.affine, layout)
    if not layout.moving_pairs and not _moves(square.affine, layout):
        return {pair: _over(cones.at(*pair), side, 1.0) + addends[pair[0]] for pair, side in sides.items()}

    multiple = _multiple(square, layout)
    if multiple is None or layout.n_facets or not has_conic_cost(layout.transport):
        raise InputError(_NO_PROGRAM)
    transport = layout.transport
    state_gains(block, layout)
    # A Wasserstein ball measures moves in radii.
    length = radius if layout.ambiguity_set.wasserstein_order else 1
    gains = {k: length * block.gain[k] for k in block.MOVES}
    shares: Mapping[Pair, Expr] = dict.fromkeys(sides, 0)
    conjugates: Mapping[Pair, Expr] = shares
    if not transport.is_hard:
        shares, conjugates = _state_curved_moves(block, layout, gains, length * price)

    half = abs(multiple) / 2
    levels = {}
    for (i, k), side in sides.items():
        sign = float(layout.term.factors[layout.pairs[i, k][1]])
        share = shares[i, k]
        excess = side + transport.delta / transport.length * gains[k] if transport.delta else side
        rest = addends[i] + conjugates[i, k]
        if not multiple:
            levels[i, k] = _over(cones.at(i, k), excess, 1 - share) + rest
            continue
        shifted = cones.at(i, k).variable("excess", signed=True)
        cones.at_most("covers_score", excess + (sign * multiple / 2 - half) + half * share, shifted)
        size = above(cones, "size", shifted, -shifted)
        levels[i, k] = (
            _over(cones, size, 1 - share) + 2 * half * shifted - half**2 * share + rest - sign * multiple * side
        )
    return levels


def _over(cones: ConeWriter, excess: Expr, divisor: Expr) -> Expr:
    """A variable that is at least (excess)₊² / divisor."""
    value = cones.variable("value")
    cones.power("cone", value, divisor, excess, ROTATED_EXPONENT)
    return value


def _state_curved_moves(
    block: Any, layout: Layout, gains: Mapping[Any, Expr], price: Expr
) -> tuple[Mapping[Pair, Expr], Mapping[Pair, Expr]]:
    """η and λ φ*(h / λ) for each pair."""
    penalty = layout.transport.penalty
    assert isinstance(penalty, PowerPenalty)
    in_squared_distance = PowerPenalty(penalty.scale, penalty.power / 2)
    non_negative = {"domain": pyo.NonNegativeReals, "initialize": 0.5}
    block.square_share = pyo.Var(block.PAIRS, doc="η, the move's share in the score after it", **non_negative)
    block.curvature = pyo.Var(block.PAIRS, doc="h, the rise per squared distance", **non_negative)
    growths = ConeWriter(block, "growth", block.PAIRS, doc="g² / η", mixes_units=True)

    @constraints(block, block.PAIRS)
    def covers_growth(i: Any, k: Any) -> Expr:
        """g² / η ≤ h"""
        return _over(growths.at(i, k), gains[k], block.square_share[i, k]) <= block.curvature[i, k]

    cones = ConeWriter(block, "penalty", block.PAIRS, doc="λ φ*(h / λ)")
    conjugates = {
        pair: in_squared_distance.conjugate_epigraph(cones.at(*pair), block.curvature[pair], price)
        for pair in block.PAIRS
    }
    return block.square_share, conjugates


def _values_by_point(piece: Pieces, layout: Layout) -> dict[Any, Expr]:
    product = Dot(piece.directions[0])
    (intercept,) = piece.intercepts().tolist()
    rows = piece.coordinates(layout.ambiguity_set.samples).tolist()
    return {layout.point_labels[point]: product(rows[point]) + intercept for point in layout.destinations.tolist()}


def _moves(piece: Pieces, layout: Layout) -> bool:
    return bool(Layout(piece, layout.ambiguity_set, layout.naming).is_moving.any())


def _multiple(square: Square, layout: Layout) -> float | None:
    """The number k for which the affine part's slope is k times the score's, at every decision."""
    units = layout.ambiguity_set.units
    by_product: dict[tuple[int, int | None], list[float]] = {}
    for row, slopes in enumerate(square.slopes(len(units))):
        for column in np.flatnonzero(units).tolist():
            for variable, coefficient in _coefficients(slopes[column]):
                if is_symbolic(coefficient):
                    # A Param may change, and then only a slope of 0 stays a multiple.
                    return None if _moves(square.affine, layout) else 0.0
                by_product.setdefault((column, variable), [0.0, 0.0])[row] += coefficient
    score_slope, affine_slope = np.array(list(by_product.values())).T
    return multiple_of(affine_slope, score_slope)


def _coefficients(entry: Expr) -> list[tuple[int | None, Expr]]:
    """By the variable's id, and None for the constant."""
    if not is_symbolic(entry):
        return [(None, entry)]
    form = generate_standard_repn(entry, compute_values=False, quadratic=False)
    return [(None, form.constant), *zip(map(id, form.linear_vars), form.linear_coefs, strict=True)]


def square_solution(block: Any, layout: Layout, mass: Array, multipliers: Callable[[Any], Array]) -> TermSolution:
    """The moves that a solved dual describes. The multiplier of `covers_growth` is mass times squared distance."""
    if not layout.moving_pairs:
        return TermSolution(mass, None)
    transport = layout.transport
    distances = np.full(mass.shape, transport.delta)
    if not transport.is_hard:
        mean_squares = np.maximum(multipliers(block.covers_growth), 0) / np.maximum(mass[layout.cells], TINY)
        distances[layout.cells] += transport.length * np.sqrt(mean_squares)
    direction = multipliers(block.defines_slope) / max(multipliers(block.covers_slope).sum(), TINY)
    signed_distances = layout.term.factors[layout.offered] * distances
    vectors = signed_distances[..., None] * direction * layout.units
    return TermSolution(mass, PieceMoves(vectors, layout.columns, np.flatnonzero(layout.is_moving)))
