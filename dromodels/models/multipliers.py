"""Reads a worst-case plan from the multipliers of a solved dual.

The multiplier of `covers_loss[i, k]` is the primal's wᵢ mᵢₖ, and that of `defines_slope` is its
wᵢ uᵢₖ. When the decision is optimised with the dual, the two together are a saddle point.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dromodels.ambiguity.transport_plan import VANISHING, Moves, TransportPlan, coupled
from dromodels.inputs import Array
from dromodels.models.dual import Dual
from dromodels.models.layout import Layout

# The multipliers of a constraint component, in its order; those of inequalities are positive.
Multipliers = Callable[[Any], Array]


def support_prices(dual: Dual) -> list[Array | None]:
    """γ for each term, by slot, sample and facet, from the values in the model."""
    found: list[Array | None] = []
    for block, layout in zip(dual.term_blocks, dual.layouts, strict=True):
        if not layout.n_facets:
            found.append(None)
            continue
        values = np.array([price.value for price in block.facet_price.values()]).reshape(-1, layout.n_facets)
        prices = np.zeros((*layout.offered.shape, layout.n_facets))
        moving = layout.is_moving[layout.offered]
        if layout.shares_support_prices:
            prices[moving] = values[np.cumsum(layout.is_moving)[layout.offered[moving]] - 1]
        else:
            prices[_moving_cells(layout)] = values
            for slot in range(1, len(prices)):
                repeats = layout.offered[slot] == layout.offered[slot - 1]
                prices[slot, repeats] = prices[slot - 1, repeats]
        found.append(prices)
    return found


def _moving_cells(layout: Layout) -> tuple[Array, Array]:
    slots, positions = layout.cells
    moving = layout.is_moving[layout.offered[slots, positions]]
    return slots[moving], positions[moving]


def saddle_plan(dual: Dual, multipliers: Multipliers) -> TransportPlan:
    """The plan that the multipliers describe. It may lie just outside the ball."""
    ambiguity_set, destinations = dual.layouts[0].ambiguity_set, dual.layouts[0].destinations
    masses = []
    for block, layout in zip(dual.term_blocks, dual.layouts, strict=True):
        masses.append(np.zeros(layout.offered.shape))
        masses[-1][layout.cells] = multipliers(block.covers_loss)
        masses[-1][0] += 1e-100
    # The caller's objective may weigh the bound by any factor.
    total = masses[0].sum()
    masses = [mass / total for mass in masses]
    shifts = [
        _shifts(block, layout, mass, lambda rows: multipliers(rows) / total)
        for block, layout, mass in zip(dual.term_blocks, dual.layouts, masses, strict=True)
    ]
    totals = masses[0].sum(axis=0)
    if dual.layouts[0].term.smooth:
        plan = _smooth_plan(dual.layouts[0], masses[0], shifts[0])
    else:
        positions, shares, slots = coupled([mass / mass.sum(axis=0) for mass in masses])
        plan = TransportPlan(destinations[positions], destinations[positions], totals[positions] * shares, slots)
        if any(shift is not None for shift in shifts):
            vectors = np.zeros((len(positions), ambiguity_set.samples.shape[1]))
            for layout, shift, chosen in zip(dual.layouts, shifts, slots, strict=True):
                if shift is not None:
                    vectors[:, layout.columns] += shift[chosen, positions]
            plan = replace(plan, moves=Moves.dense(vectors))
    if ambiguity_set.arcs is None:
        return plan
    # Each arc's mass splits among the atoms at its end.
    first = np.searchsorted(plan.destinations, ambiguity_set.arcs.destinations)
    counts = np.searchsorted(plan.destinations, ambiguity_set.arcs.destinations, side="right") - first
    arcs = np.repeat(np.arange(len(counts)), counts)
    plan = plan.take(first[arcs] + np.arange(len(arcs)) - (np.cumsum(counts) - counts)[arcs])
    mass = (
        multipliers(dual.block.covers_move)[arcs]
        / total
        * plan.mass
        / totals[np.searchsorted(destinations, plan.destinations)]
    )
    return replace(plan, origins=ambiguity_set.arcs.origins[arcs], mass=mass, costs=ambiguity_set.arcs.costs[arcs])


def _shifts(block: Any, layout: Layout, mass: Array, multipliers: Multipliers) -> Array | None:
    """The displacement of each slot of each sample. Gives `mass` a trace where a move has none."""
    if not layout.moving_pairs:
        return None
    term, offered = layout.term, layout.offered
    slots, positions = _moving_cells(layout)
    pieces = offered[slots, positions]
    moments = multipliers(block.defines_slope).reshape(-1, len(layout.columns))

    # A move with no mass is a direction of recession, so the piece's heaviest atom can make it.
    totals = mass.sum(axis=0)
    order = np.lexsort((mass[slots, positions] + VANISHING * totals[positions], pieces))
    heaviest = order[np.searchsorted(pieces[order], pieces, side="right") - 1]
    carriers = slots[heaviest], positions[heaviest]
    mass[carriers] = np.maximum(mass[carriers], VANISHING * totals[carriers[1]])
    held = mass[slots, positions]
    if layout.n_facets and not layout.shares_support_prices:
        light = held < VANISHING * totals[positions]
        np.add.at(moments, heaviest[light], moments[light])
        per_mass = np.where(light[:, None], 0, moments) / np.maximum(held, 1e-300)[:, None]
    else:
        moving = np.flatnonzero(layout.is_moving)
        if not layout.n_facets:
            travel, factors = multipliers(block.covers_slope), term.factors[moving]
            scores = np.unique(term.score_of[moving], return_inverse=True)[1]
            pulls = np.bincount(scores, np.abs(factors) * travel)[scores]
            moments = moments[scores] * (np.sign(factors) * travel / np.maximum(pulls, 1e-300))[:, None]
        pieces = np.searchsorted(moving, pieces)
        profile = _room_along(layout, layout.destinations[positions], moments[pieces])
        spread = np.zeros_like(moments)
        np.add.at(spread, pieces, held[:, None] * profile)
        per_mass = (moments / np.maximum(spread, 1e-200))[pieces] * profile
    shifts = np.zeros((*mass.shape, len(layout.columns)))
    shifts[slots, positions] = per_mass * layout.units
    return shifts


def _room_along(layout: Layout, destinations: Array, moments: Array) -> Array:
    """How a piece's total move is shared: by the room that each sample has, or else evenly."""
    profile = np.ones_like(moments)
    for normal, room in zip(layout.normals, layout.room.T, strict=True):
        j = np.abs(normal).argmax()
        profile[:, j] = np.where(moments[:, j] * normal[j] > 0, room[destinations], profile[:, j])
    return profile


def _smooth_plan(layout: Layout, mass: Array, shifts: Array | None) -> TransportPlan:
    """One atom a sample with the pieces mixed. What moves beyond δ does so on a vanishing mass."""
    destinations, totals, transport = layout.destinations, mass.sum(axis=0), layout.ambiguity_set.transport
    plan = TransportPlan(
        destinations, destinations, totals, np.zeros((1, len(destinations)), int), shares=mass / totals
    )
    if shifts is None or transport is None:
        return plan
    lengths = transport.norm.on(layout.columns).value(shifts)
    free = shifts * np.minimum(1, transport.delta / np.maximum(lengths, 1e-300))[..., None]
    vectors = np.zeros((len(destinations), layout.ambiguity_set.samples.shape[1]))
    vectors[:, layout.columns] = free.sum(axis=0)
    plan = replace(plan, moves=Moves.dense(vectors))
    if transport.is_hard:
        return plan
    for piece in np.flatnonzero(layout.is_moving):
        cells = layout.offered == piece
        slot, position = np.unravel_index(np.where(cells, totals, -1).argmax(), cells.shape)
        moment = np.zeros(vectors.shape[1])
        moment[layout.columns] = mass[cells] @ (shifts - free)[cells]
        plan = plan.with_ray(int(position), int(slot), moment)
    return plan
