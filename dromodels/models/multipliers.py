"""Reads a worst-case plan from the multipliers of a solved dual.

The multiplier of `covers_loss[i, k]` is the primal's mass wᵢ mᵢₖ, and that of `defines_slope` is its moment wᵢ uᵢₖ:
mass times move. When the decision is optimised with the dual, the two together are a saddle point.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.ambiguity.costs import Arcs
from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import VANISHING, TransportPlan
from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.inputs import Array
from dromodels.losses.epigraph import PieceMoves, TermSolution
from dromodels.losses.loss import SupportPrices
from dromodels.models.dual import Dual
from dromodels.models.layout import Layout
from dromodels.models.squared_dual import square_solution
from dromodels.solvers.blocks.support_prices import heaviest_of_same_piece

# The multipliers of a constraint component, in its order; those of inequalities are positive.
Multipliers = Callable[[Any], Array]

# Every point gets this much mass, so that its shares are defined.
_LEAST_MASS = 1e-100
# Stands in for 0 as the divisor of a moment, and leaves the quotient room to be scaled.
_LEAST_DIVISOR = 1e-200


def support_prices(dual: Dual) -> SupportPrices:
    """γ for each term, by slot, sample and facet, from the values in the model."""
    by_term = zip(dual.term_blocks, dual.layouts, strict=True)
    return [_facet_prices(block, layout) if layout.n_facets else None for block, layout in by_term]


def _facet_prices(block: Any, layout: Layout) -> Array:
    values = np.array([price.value for price in block.facet_price.values()]).reshape(-1, layout.n_facets)
    prices = np.zeros((*layout.offered.shape, layout.n_facets))
    if layout.shares_support_prices:
        is_moving = layout.is_moving[layout.offered]
        number_among_moving = np.cumsum(layout.is_moving) - 1
        prices[is_moving] = values[number_among_moving[layout.offered[is_moving]]]
        return prices
    prices[_moving_cells(layout)] = values
    for slot in range(1, len(prices)):
        is_repeat = layout.offered[slot] == layout.offered[slot - 1]
        prices[slot, is_repeat] = prices[slot - 1, is_repeat]
    return prices


def _moving_cells(layout: Layout) -> tuple[Array, Array]:
    """The slot and the position of each (point, piece) pair that can move."""
    slots, positions = layout.cells
    is_moving = layout.is_moving[layout.offered[slots, positions]]
    return slots[is_moving], positions[is_moving]


def saddle_plan(dual: Dual, multipliers: Multipliers) -> TransportPlan:
    """The plan that the multipliers describe. It may lie just outside the ball."""
    ambiguity_set = dual.layouts[0].ambiguity_set
    # The caller's objective may weigh the bound by any factor.
    total_mass = multipliers(dual.term_blocks[0].covers_loss).sum() + _LEAST_MASS * len(dual.layouts[0].destinations)

    def normalised(constraint: Any) -> Array:
        return multipliers(constraint) / total_mass

    solutions = []
    for block, layout in zip(dual.term_blocks, dual.layouts, strict=True):
        mass = np.zeros(layout.offered.shape)
        mass[layout.cells] = multipliers(block.covers_loss)
        mass[0] += _LEAST_MASS
        read = _term_solution if dual.epigraph.square_of(layout.term) is None else square_solution
        solutions.append(read(block, layout, mass / total_mass, normalised))
    plan = dual.epigraph.plan(ambiguity_set, solutions)
    stage = ambiguity_set.transport_stage
    if isinstance(stage, FiniteTransport):
        return _along_arcs(plan, stage.arcs, normalised(dual.block.covers_move))
    return plan


def _along_arcs(plan: TransportPlan, arcs: Arcs, flows: Array) -> TransportPlan:
    """Each arc's flow splits among the plan's atoms at its end, as their mass does."""
    first_atoms = np.searchsorted(plan.destinations, arcs.destinations)
    n_atoms = np.searchsorted(plan.destinations, arcs.destinations, side="right") - first_atoms
    arc_of = np.repeat(np.arange(len(flows)), n_atoms)
    rank_in_arc = np.arange(len(arc_of)) - (np.cumsum(n_atoms) - n_atoms)[arc_of]
    atoms = first_atoms[arc_of] + rank_in_arc
    mass = flows[arc_of] * plan.shares_of_origins()[atoms]
    return replace(plan.take(atoms), origins=arcs.origins[arc_of], mass=mass, costs=arcs.costs[arc_of])


def _term_solution(block: Any, layout: Layout, mass: Array, multipliers: Multipliers) -> TermSolution:
    """The move of each slot of each point is its moment over its mass. This may add a little to `mass`."""
    if not layout.moving_pairs:
        return TermSolution(mass, None)
    slots, positions = _moving_cells(layout)
    pieces = layout.offered[slots, positions]
    moments = multipliers(block.defines_slope).reshape(-1, len(layout.columns))

    # A moment with no mass is a direction of recession, so the piece's heaviest atom can carry it.
    vanishing = VANISHING * mass.sum(axis=0)[positions]
    carriers = heaviest_of_same_piece(pieces, mass[slots, positions] + vanishing)
    carrier_cells = slots[carriers], positions[carriers]
    mass[carrier_cells] = np.maximum(mass[carrier_cells], vanishing[carriers])
    pair_mass = mass[slots, positions]

    if layout.n_facets and not layout.shares_support_prices:
        # Each pair has a moment of its own.
        is_light = pair_mass < vanishing
        np.add.at(moments, carriers[is_light], moments[is_light])
        moves = np.where(is_light[:, None], 0, moments) / np.maximum(pair_mass, TINY)[:, None]
    else:
        # Each piece has one moment, which its pairs share.
        if not layout.n_facets:
            moments = _moments_by_piece(layout, moments, multipliers(block.covers_slope))
        moves = _shared_moves(layout, moments, pieces, layout.destinations[positions], pair_mass)
    vectors = np.zeros((*mass.shape, len(layout.columns)))
    vectors[slots, positions] = moves * layout.units
    return TermSolution(mass, PieceMoves(vectors, layout.columns, np.flatnonzero(layout.is_moving)))


def _moments_by_piece(layout: Layout, score_moments: Array, travel: Array) -> Array:
    """Pieces that share a score share its moment, by how far each travels."""
    factors = layout.term.factors[layout.is_moving]
    _, score_of = np.unique(layout.term.score_of[layout.is_moving], return_inverse=True)
    score_travel = np.bincount(score_of, np.abs(factors) * travel)[score_of]
    shares = np.sign(factors) * travel / np.maximum(score_travel, TINY)
    return score_moments[score_of] * shares[:, None]


def _shared_moves(layout: Layout, moments: Array, pieces: Array, points: Array, mass: Array) -> Array:
    """Each pair's part of its piece's moment: in proportion to its slack in a box, or else even."""
    piece_of = np.searchsorted(np.flatnonzero(layout.is_moving), pieces)
    proportions = np.ones((len(pieces), moments.shape[1]))
    for normal, slacks in zip(layout.normals, layout.slacks.T, strict=True):
        column = np.abs(normal).argmax()
        is_towards_facet = moments[piece_of, column] * normal[column] > 0
        proportions[is_towards_facet, column] = slacks[points[is_towards_facet]]
    totals = np.zeros_like(moments)
    np.add.at(totals, piece_of, mass[:, None] * proportions)
    return (moments / np.maximum(totals, _LEAST_DIVISOR))[piece_of] * proportions
