"""The dual of the worst case (Birrell and Shen, (4), (7) and (10)), as two stages.

    min  λr + ρ + Σᵢ wᵢ λ f*((sᵢ − ρ) / λ)                              reweighting
    s.t. sᵢ ≥ aₖ·zᵢ + bₖ + γᵢₖ·(d − Czᵢ) + δ gᵢₖ + λ ψ*(gᵢₖ / λ)        transport
         gᵢₖ ≥ ‖aₖ − Cᵀγᵢₖ‖_*,   γ ≥ 0,   λ ≥ 0

In the model λ is `price`, s is `level`, ρ is `baseline`, g is `gain` and γ is `facet_price`.
The slopes a and intercepts b may be affine in the caller's variables. `squared_dual.py` has the level of a square.
"""

from dataclasses import dataclass
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.reweighting_stages import DivergenceReweighting, ReweightingStage
from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.inputs import Expr
from dromodels.losses.epigraph import Epigraph
from dromodels.losses.loss import Loss
from dromodels.models.cones import ConeWriter
from dromodels.models.declaring import constraints
from dromodels.models.dual_moves import gains_from_moving
from dromodels.models.layout import Dot, Layout, layouts_of, term_blocks, without_collection
from dromodels.models.naming import Naming
from dromodels.models.squared_dual import squares_after_moves

_LEVEL = "sᵢ, the c-transform: the loss after the best move, less the price of that move"


@dataclass(frozen=True, eq=False)
class Dual:
    """A dual that has been stated in `block`. The least value of `objective` is the worst case."""

    block: Any
    objective: Expr
    epigraph: Epigraph
    layouts: list[Layout]
    term_blocks: list[Any]

    @property
    def formula(self) -> str:
        """The objective in the papers' letters."""
        for_budget = "λr + " if hasattr(self.block, "price") else ""
        return for_budget + ("ρ + Σᵢ wᵢ λ f*((sᵢ − ρ) / λ)" if hasattr(self.block, "baseline") else "Σᵢ wᵢ sᵢ")


@without_collection()
def state_dual(
    block: Any, loss: Loss, ambiguity_set: AmbiguitySet, naming: Naming | None = None, radius: Expr = None
) -> Dual:
    """Add the dual's variables and constraints to `block`. `radius` may be a mutable Param."""
    epigraph = loss.epigraph()
    layouts = layouts_of(epigraph.terms, ambiguity_set, naming)
    radius = ambiguity_set.budget if radius is None else radius
    labels = layouts[0].point_labels
    weights = {labels[i]: weight for i, weight in enumerate(ambiguity_set.weights.tolist()) if weight}
    block.SAMPLES = pyo.Set(initialize=list(weights), doc="i, the samples of positive weight")
    price = 0.0
    if ambiguity_set.is_priced:
        price = block.price = pyo.Var(domain=pyo.NonNegativeReals, initialize=1, doc="λ, the budget's price")

    between_points = isinstance(ambiguity_set.transport_stage, FiniteTransport)
    points = block.SAMPLES
    if between_points:
        points = block.POINTS = pyo.Set(initialize=layouts[0].points, doc="j, the points that mass can reach")
    parts = term_blocks(block, layouts)
    for part, layout in zip(parts, layouts, strict=True):
        state_transport(part, epigraph, layout, points, price, radius)
    levels = {i: sum(part.level[i] for part in parts) for i in points}
    if between_points:
        levels = _state_finite_transport(block, layouts[0], levels, price)
    objective = price * radius + state_reweighting(block, ambiguity_set.reweighting_stage, weights, levels, price)
    return Dual(block, objective, epigraph, layouts, parts)


def state_reweighting(
    block: Any, stage: ReweightingStage, weights: dict[Any, float], levels: dict[Any, Expr], price: Expr
) -> Expr:
    """ρ + Σᵢ wᵢ λ f*((sᵢ − ρ) / λ); without a divergence, the mean of s."""
    if not isinstance(stage, DivergenceReweighting):
        return pyo.quicksum(weights[i] * levels[i] for i in block.SAMPLES)
    block.baseline = pyo.Var(initialize=0, doc="ρ, the price of the total mass")
    cones = ConeWriter(block, "divergence", block.SAMPLES, doc="λ f*((sᵢ − ρ) / λ)")
    conjugates = {
        i: stage.divergence.conjugate_epigraph(cones.at(i), levels[i] - block.baseline, price) for i in block.SAMPLES
    }
    return block.baseline + pyo.quicksum(weights[i] * conjugates[i] for i in block.SAMPLES)


def state_transport(block: Any, epigraph: Epigraph, layout: Layout, points: Any, price: Expr, radius: Expr) -> None:
    """sᵢ ≥ each piece at point i, plus the most that moving adds to it at the price λ.

    Where nothing moves, as in a KL ball, that is just sᵢ ≥ aₖ·zᵢ + bₖ.
    """
    block.PAIRS = pyo.Set(initialize=list(layout.pairs), dimen=2, doc="(i, k): each point with each of its pieces")
    block.level = pyo.Var(points, initialize=0, doc=_LEVEL)
    scores = _scores(block, layout)
    factors = layout.term.factors.tolist()
    constants = layout.term.constants.tolist()
    score_labels = [layout.score_labels[score] for score in layout.term.score_of]

    def piece(i: Any, k: Any) -> Expr:
        _, number = layout.pairs[i, k]
        sloped = factors[number] * scores[i, score_labels[number]] if factors[number] else 0
        return sloped + constants[number]

    pieces = {pair: piece(*pair) for pair in layout.pairs}
    square = epigraph.square_of(layout.term)
    if square is not None:
        pieces = squares_after_moves(block, layout, square, pieces, price, radius)
    gains = gains_from_moving(block, layout, price, radius) if square is None else {}
    at_pairs = ConeWriter(block, epigraph.name, block.PAIRS, doc=epigraph.formula)
    at_points = ConeWriter(block, epigraph.name, points, doc=epigraph.formula)
    clearances = epigraph.clearances(list(layout.pairs), at_pairs.at, at_points.at)

    @constraints(block, block.PAIRS)
    def covers_loss(i: Any, k: Any) -> Expr:
        """aₖ·zᵢ + bₖ, plus the most that moving adds, ≤ sᵢ"""
        return pieces[i, k] + gains.get((i, k), 0) + clearances.get((i, k), 0) <= block.level[i]


def _scores(block: Any, layout: Layout) -> Any:
    """Each score that a point's pieces use. One that several pieces share is a variable."""
    term = layout.term
    samples = layout.ambiguity_set.samples
    score_of = term.score_of.tolist()
    factors = term.factors.tolist()
    uses = [(point, score_of[piece]) for point, piece in layout.pairs.values() if factors[piece]]
    keys = {(point, score): (layout.point_labels[point], layout.score_labels[score]) for point, score in uses}
    if object not in (term.directions.dtype, term.offsets.dtype):
        values = term.scores(samples)
        return {key: float(values[score, point]) for (point, score), key in keys.items()}

    products = [Dot(direction) for direction in term.directions]
    offsets = term.offsets.tolist()
    rows = term.coordinates(samples).tolist()
    scores = {key: products[score](rows[point]) + offsets[score] for (point, score), key in keys.items()}
    if len(scores) == len(uses):
        return scores
    block.SCORED = pyo.Set(initialize=list(scores), dimen=2, doc="each sample with each of its scores")
    block.score = pyo.Var(block.SCORED, initialize=0, doc="an affine function of the sample that pieces share")

    @constraints(block, block.SCORED)
    def defines_score(i: Any, score: Any) -> Expr:
        """the score at sample i"""
        return block.score[i, score] == scores[i, score]

    return block.score


def _state_finite_transport(block: Any, layout: Layout, losses: dict[Any, Expr], price: Expr) -> Any:
    costs = layout.arc_costs
    block.ARCS = pyo.Set(initialize=list(costs), dimen=2, doc="(i, j): the allowed moves")
    block.level = pyo.Var(block.SAMPLES, initialize=0, doc=_LEVEL)

    @constraints(block, block.ARCS)
    def covers_move(i: Any, j: Any) -> Expr:
        """Lⱼ − λ cᵢⱼ ≤ sᵢ"""
        return losses[j] - (costs[i, j] * price if costs[i, j] else 0) <= block.level[i]

    return block.level
