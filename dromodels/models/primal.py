"""The worst case of a fixed loss as a finite convex program, in two stages.

Sample i sends the mass wᵢ mᵢₖ to piece k, displaced by uᵢₖ / mᵢₖ (the finite reduction of Zhang,
Mao and Wang, with mass times displacement as the variable so that it is convex).

    max  Σᵢ wᵢ Σₖ [mᵢₖ (aₖ·zᵢ + bₖ) + aₖ·uᵢₖ]
    s.t. tᵢ = Σₖ mᵢₖ,   Σᵢ wᵢ tᵢ = 1,   m ≥ 0,   C (mᵢₖ zᵢ + uᵢₖ) ≤ mᵢₖ d
         Σᵢ wᵢ [f(tᵢ) + Σₖ mᵢₖ ψ((‖uᵢₖ‖ / mᵢₖ − δ)₊)] ≤ r

In the model t is `ratio`, m is `mass`, u is `move` and ‖u‖ is `travel`. No conjugate is used, so
agreement with the dual is evidence for both.
"""

from collections import defaultdict
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array, Expr, is_symbolic
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.models.cones import ConeWriter, bound_norm
from dromodels.models.declaring import constraints
from dromodels.models.layout import Dot, Layout, layouts_of, term_blocks, without_collection


@without_collection()
def state_primal(model: Any, sampled_loss: SampledLoss) -> None:
    """Add the primal and its objective to `model`. A loss that moves must be piecewise linear."""
    ambiguity_set = sampled_loss.ambiguity_set
    layouts = layouts_of(sampled_loss.loss, ambiguity_set)
    model.SAMPLES = pyo.Set(initialize=ambiguity_set.rows.tolist())
    ratios, spent = reweighting_stage(model, ambiguity_set)
    weights = ambiguity_set.weights.tolist()
    if ambiguity_set.arcs is not None:
        stages = [_finite_transport_stage(model, ambiguity_set, sampled_loss.losses, ratios)]
    elif ambiguity_set.transport is None:
        losses = sampled_loss.losses.tolist()
        stages = [(pyo.quicksum(weights[i] * losses[i] * ratios[i] for i in model.SAMPLES), 0)]
    else:
        parts = zip(term_blocks(model, layouts), layouts, sampled_loss.levels, strict=True)
        stages = [transport_stage(block, layout, levels, ratios) for block, layout, levels in parts]
    spent += sum(cost for _, cost in stages)
    if is_symbolic(spent):
        model.within_budget = pyo.Constraint(expr=spent <= ambiguity_set.budget)
    model.expected_loss = pyo.Objective(expr=sum(loss for loss, _ in stages), sense=pyo.maximize)


def reweighting_stage(model: Any, ambiguity_set: AmbiguitySet) -> tuple[Any, Expr]:
    """The ratios t, and Σᵢ wᵢ f(tᵢ). Without a divergence they are fixed at 1."""
    weights, divergence = ambiguity_set.weights.tolist(), ambiguity_set.divergence
    if divergence is None and (ambiguity_set.transport or ambiguity_set.arcs):
        return dict.fromkeys(model.SAMPLES, 1), 0
    bounds = (0, None) if divergence else (1, 1)
    model.ratio = pyo.Var(model.SAMPLES, bounds=bounds, initialize=1, doc="tᵢ, new weight over old")
    if divergence is None:
        return model.ratio, 0
    model.total_mass = pyo.Constraint(expr=pyo.quicksum(weights[i] * model.ratio[i] for i in model.SAMPLES) == 1)
    cones = ConeWriter(model, "divergence", model.SAMPLES)
    costs = {i: divergence.epigraph(cones.at(i), model.ratio[i]) for i in model.SAMPLES}
    return model.ratio, pyo.quicksum(weights[i] * costs[i] for i in model.SAMPLES)


def transport_stage(block: Any, layout: Layout, levels: Array, ratios: Any) -> tuple[Expr, Expr]:
    """The expected value of one term after splitting and moving the samples, and what that costs."""
    transport, weights = layout.ambiguity_set.transport, layout.ambiguity_set.weights.tolist()
    assert transport is not None
    block.PAIRS = pyo.Set(initialize=layout.pairs, dimen=2, doc="(sample, piece)")
    block.MOVES = pyo.Set(initialize=layout.moving_pairs, dimen=2)
    block.mass = pyo.Var(block.PAIRS, domain=pyo.NonNegativeReals, initialize=1 / len(levels), doc="mᵢₖ")
    _conserve_mass(block, block.mass, ratios)
    slots, positions = layout.cells
    at_sample = zip(layout.pairs, levels[slots, layout.destinations[positions]].tolist(), strict=True)
    loss = pyo.quicksum(weights[i] * level * block.mass[i, k] for (i, k), level in at_sample)
    if not layout.moving_pairs:
        return loss, 0

    block.travel = pyo.Var(block.MOVES, domain=pyo.NonNegativeReals, initialize=0, doc="‖uᵢₖ‖")
    if layout.n_facets:
        rises = _moves_within_support(block, layout, transport.norm.order)
    else:
        # Nothing stops a move along the piece's steepest direction, so its length describes it.
        gains = transport.norm.on(layout.term.columns).dual(layout.term.slopes_on(layout.term.columns)).tolist()
        rises = {(i, k): gains[k] * block.travel[i, k] for i, k in block.MOVES}
    loss += pyo.quicksum(weights[i] * rise for (i, _), rise in rises.items())

    beyond = block.travel
    if transport.delta > 0:
        beyond = defaultdict(int)
        if not transport.is_hard:
            beyond = block.beyond = pyo.Var(block.MOVES, domain=pyo.NonNegativeReals, initialize=0)

        @constraints(block, block.MOVES)
        def free_within_delta(i: int, k: int) -> Expr:
            return block.travel[i, k] <= transport.delta * block.mass[i, k] + beyond[i, k]

    if transport.is_hard:
        return loss, 0
    cones, length = ConeWriter(block, "penalty", block.MOVES), transport.length
    costs = {
        pair: transport.penalty.epigraph(cones.at(pair), beyond[pair] / length, block.mass[pair])
        for pair in block.MOVES
    }
    return loss, pyo.quicksum(weights[i] * length * cost for (i, _), cost in costs.items())


def _conserve_mass(block: Any, parts: Any, ratios: Any) -> None:
    leaving = defaultdict(list)
    for (i, _), part in parts.items():
        leaving[i].append(part)

    @constraints(block, list(leaving))
    def conserves_mass(i: int) -> Expr:
        return sum(leaving[i]) == ratios[i]


def _moves_within_support(block: Any, layout: Layout, order: float) -> dict[tuple[int, int], Expr]:
    """aₖ·uᵢₖ for moves that end inside the support."""
    block.DIMS = pyo.Set(initialize=layout.columns.tolist())
    block.FACETS = pyo.Set(initialize=range(layout.n_facets))
    block.move = pyo.Var(block.MOVES, block.DIMS, initialize=0, doc="uᵢₖ, in units")
    bound_norm(block, "norm", block.MOVES, block.DIMS, block.move, block.travel, order)
    along = {pair: Dot(block.move[*pair, j] for j in block.DIMS) for pair in block.MOVES}
    normals, room, slopes = layout.normals.tolist(), layout.room.tolist(), layout.slopes(layout.term).tolist()

    @constraints(block, block.MOVES, block.FACETS)
    def stays_in_support(i: int, k: int, facet: int) -> Expr:
        return along[i, k](normals[facet]) <= room[i][facet] * block.mass[i, k]

    return {(i, k): dot(slopes[k]) for (i, k), dot in along.items()}


def _finite_transport_stage(model: Any, ambiguity_set: AmbiguitySet, losses: Array, ratios: Any) -> tuple[Expr, Expr]:
    """Sample i sends the mass wᵢ mᵢⱼ to point j, at the cost cᵢⱼ."""
    assert ambiguity_set.arcs is not None
    origins, destinations, costs = ambiguity_set.arcs
    model.ARCS = pyo.Set(
        initialize=list(zip(origins.tolist(), destinations.tolist(), strict=True)), dimen=2, doc="(from, to)"
    )
    model.mass = pyo.Var(model.ARCS, domain=pyo.NonNegativeReals, initialize=0, doc="mᵢⱼ")
    _conserve_mass(model, model.mass, ratios)
    total, weights = Dot(model.mass.values()), ambiguity_set.weights[origins]
    return total((weights * losses[destinations]).tolist()), total((weights * costs).tolist())
