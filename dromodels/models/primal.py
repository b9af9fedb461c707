"""The worst case of a fixed loss as a finite convex program, in two stages.

Sample i sends the mass wᵢ mᵢₖ to piece k, displaced by uᵢₖ / mᵢₖ (the finite reduction of Zhang,
Mao and Wang, with mass times displacement as the variable so that it is convex).

    max  Σᵢ wᵢ Σₖ [mᵢₖ (aₖ·zᵢ + bₖ) + aₖ·uᵢₖ]
    s.t. tᵢ = Σₖ mᵢₖ,   Σᵢ wᵢ tᵢ = 1,   m ≥ 0,   C (mᵢₖ zᵢ + uᵢₖ) ≤ mᵢₖ d
         Σᵢ wᵢ [f(tᵢ) + Σₖ mᵢₖ ψ((‖uᵢₖ‖ / mᵢₖ − δ)₊)] ≤ r

In the model t is `ratio`, m is `mass`, u is `move` and ‖u‖ is `travel`. No conjugate is used.
"""

from collections import defaultdict
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.reweighting_stages import DivergenceReweighting
from dromodels.ambiguity.transport import Transport
from dromodels.ambiguity.transport_stages import FiniteTransport, NormTransport, NoTransport
from dromodels.inputs import Array, Expr, is_symbolic
from dromodels.losses.loss import SampledLoss
from dromodels.losses.max_affine import SampledMaxAffine
from dromodels.models.cones import ConeWriter, bound_norm
from dromodels.models.declaring import constraints
from dromodels.models.layout import Dot, Layout, layouts_of, term_blocks, without_collection
from dromodels.models.naming import Naming

Weights = dict[Any, float]

TANGENTS_NOTE = "The loss is curved, so this program holds its tangents at the worst case, and has that worst case."
_MASS = "mᵢₖ, the share of sample i that takes piece k"
_RATIO = "tᵢ, new weight over old"


@without_collection()
def state_primal(model: Any, sampled_loss: SampledLoss, naming: Naming | None = None) -> None:
    """Add the primal and its objective to `model`. A loss that moves must be a sum of maxima."""
    ambiguity_set = sampled_loss.ambiguity_set
    layouts = layouts_of(sampled_loss.loss.epigraph().terms, ambiguity_set, naming)
    labels = layouts[0].point_labels
    weights = {labels[i]: weight for i, weight in enumerate(ambiguity_set.weights.tolist()) if weight}
    model.SAMPLES = pyo.Set(initialize=list(weights), doc="i, the samples of positive weight")
    ratios, spent = state_reweighting(model, ambiguity_set, weights)

    losses = dict(zip(labels, sampled_loss.losses.tolist(), strict=True))
    match ambiguity_set.transport_stage:
        case NormTransport():
            assert isinstance(sampled_loss, SampledMaxAffine)
            parts = zip(term_blocks(model, layouts), layouts, sampled_loss.piece_values, strict=True)
            stages = [
                state_transport(part, layout, model.SAMPLES, weights, values, ratios) for part, layout, values in parts
            ]
        case FiniteTransport():
            stages = [_state_finite_transport(model, layouts[0], weights, losses, ratios)]
        case _:
            stages = [(pyo.quicksum(weights[i] * losses[i] * ratios[i] for i in model.SAMPLES if losses[i]), 0)]
    spent += sum(cost for _, cost in stages)
    if is_symbolic(spent):
        model.within_budget = pyo.Constraint(
            expr=spent <= ambiguity_set.budget, doc="what the adversary spends is at most r"
        )
    expected_loss = sum(loss for loss, _ in stages)
    model.expected_loss = pyo.Objective(expr=expected_loss, sense=pyo.maximize, doc="E_Q[loss]")


def state_reweighting(model: Any, ambiguity_set: AmbiguitySet, weights: Weights) -> tuple[Any, Expr]:
    """The ratios t, and Σᵢ wᵢ f(tᵢ). Without a divergence they are fixed at 1."""
    stage = ambiguity_set.reweighting_stage
    if not isinstance(stage, DivergenceReweighting):
        if not isinstance(ambiguity_set.transport_stage, NoTransport):
            return dict.fromkeys(model.SAMPLES, 1), 0
        # Without these the program would have no variables.
        model.ratio = pyo.Var(model.SAMPLES, bounds=(1, 1), initialize=1, doc=_RATIO)
        return model.ratio, 0
    model.ratio = pyo.Var(model.SAMPLES, bounds=(0, None), initialize=1, doc=_RATIO)
    total = pyo.quicksum(weights[i] * model.ratio[i] for i in model.SAMPLES)
    model.total_mass = pyo.Constraint(expr=total == 1, doc="Σᵢ wᵢ tᵢ = 1")
    cones = ConeWriter(model, "divergence", model.SAMPLES, doc="f(tᵢ)")
    costs = {i: stage.divergence.epigraph(cones.at(i), model.ratio[i]) for i in model.SAMPLES}
    return model.ratio, pyo.quicksum(weights[i] * costs[i] for i in model.SAMPLES)


def state_transport(
    block: Any, layout: Layout, samples: Any, weights: Weights, piece_values: Array, ratios: Any
) -> tuple[Expr, Expr]:
    """The expected value of one term after splitting and moving the samples, and what that costs."""
    transport = layout.transport
    block.PAIRS = pyo.Set(initialize=list(layout.pairs), dimen=2, doc="(i, k): each sample with each of its pieces")
    block.mass = pyo.Var(block.PAIRS, domain=pyo.NonNegativeReals, initialize=1 / len(piece_values), doc=_MASS)
    _conserve_mass(block, samples, ratios)
    slots, positions = layout.cells
    at_samples = zip(layout.pairs, piece_values[slots, layout.destinations[positions]].tolist(), strict=True)
    loss = pyo.quicksum(weights[i] * value * block.mass[i, k] for (i, k), value in at_samples if value)
    if not layout.moving_pairs:
        return loss, 0

    block.MOVES = pyo.Set(initialize=list(layout.moving_pairs), dimen=2, doc="(i, k), where moving raises piece k")
    block.travel = pyo.Var(block.MOVES, domain=pyo.NonNegativeReals, initialize=0, doc="‖uᵢₖ‖")
    if layout.n_facets:
        rises = _moves_within_support(block, layout, transport.norm.order)
    else:
        # Nothing stops a move along the piece's steepest direction, so its length describes it.
        columns = layout.term.columns
        gains = transport.norm.on(columns).dual(layout.term.slopes_on(columns)).tolist()
        rises = {pair: gains[piece] * block.travel[pair] for pair, (_, piece) in layout.moving_pairs.items()}
    loss += pyo.quicksum(weights[i] * rise for (i, _), rise in rises.items())
    return loss, _transport_cost(block, transport, weights)


def _transport_cost(block: Any, transport: Transport, weights: Weights) -> Expr:
    """Σᵢₖ wᵢ mᵢₖ ψ((‖uᵢₖ‖ / mᵢₖ − δ)₊)."""
    beyond = block.travel
    if transport.delta > 0:
        beyond = defaultdict(int)
        if not transport.is_hard:
            beyond = block.beyond = pyo.Var(block.MOVES, domain=pyo.NonNegativeReals, initialize=0, doc="travel past δ")

        @constraints(block, block.MOVES)
        def free_within_delta(i: Any, k: Any) -> Expr:
            """‖uᵢₖ‖ ≤ δ mᵢₖ, plus what is paid for"""
            return block.travel[i, k] <= transport.delta * block.mass[i, k] + beyond[i, k]

    if transport.is_hard:
        return 0
    cones = ConeWriter(block, "penalty", block.MOVES, doc="m ψ(travel / m)")
    costs = {
        pair: transport.penalty.epigraph(cones.at(*pair), beyond[pair] / transport.length, block.mass[pair])
        for pair in block.MOVES
    }
    return pyo.quicksum(weights[i] * transport.length * cost for (i, _), cost in costs.items())


def _conserve_mass(block: Any, samples: Any, ratios: Any) -> None:
    leaving = defaultdict(list)
    for (i, _), part in block.mass.items():
        leaving[i].append(part)

    @constraints(block, samples)
    def conserves_mass(i: Any) -> Expr:
        """the parts of sample i sum to tᵢ"""
        return sum(leaving[i]) == ratios[i]


def _moves_within_support(block: Any, layout: Layout, order: float) -> dict[tuple[Any, Any], Expr]:
    """aₖ·uᵢₖ for moves that end inside the support."""
    block.DIMS = pyo.Set(initialize=layout.column_labels, doc="the coordinates that can move")
    block.FACETS = pyo.Set(initialize=layout.facet_labels, doc="the rows of the support's Cz ≤ d")
    block.move = pyo.Var(block.MOVES, block.DIMS, initialize=0, doc="uᵢₖ, in units")
    bound_norm(block, "norm", block.MOVES, block.DIMS, block.move, block.travel, order)
    along = {pair: Dot(block.move[*pair, j] for j in block.DIMS) for pair in block.MOVES}
    facet_numbers = {facet: number for number, facet in enumerate(layout.facet_labels)}
    normals = layout.normals.tolist()
    slacks = layout.slacks.tolist()

    @constraints(block, block.MOVES, block.FACETS)
    def stays_in_support(i: Any, k: Any, facet: Any) -> Expr:
        """C uᵢₖ ≤ mᵢₖ (d − Czᵢ)"""
        point, _ = layout.pairs[i, k]
        slack = slacks[point][facet_numbers[facet]]
        return along[i, k](normals[facet_numbers[facet]]) <= (slack * block.mass[i, k] if slack else 0)

    slopes = layout.slopes(layout.term).tolist()
    return {pair: along[pair](slopes[piece]) for pair, (_, piece) in layout.moving_pairs.items()}


def _state_finite_transport(
    model: Any, layout: Layout, weights: Weights, losses: dict[Any, float], ratios: Any
) -> tuple[Expr, Expr]:
    """Sample i sends the mass wᵢ mᵢⱼ to point j, at the cost cᵢⱼ."""
    costs = layout.arc_costs
    model.ARCS = pyo.Set(initialize=list(costs), dimen=2, doc="(i, j): the allowed moves")
    model.mass = pyo.Var(
        model.ARCS, domain=pyo.NonNegativeReals, initialize=0, doc="mᵢⱼ, the share of sample i that goes to j"
    )
    _conserve_mass(model, model.SAMPLES, ratios)
    total = Dot(model.mass.values())
    return total([weights[i] * losses[j] for i, j in costs]), total([weights[i] * costs[i, j] for i, j in costs])
