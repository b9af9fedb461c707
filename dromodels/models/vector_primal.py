"""The primal that `verify` solves. Every move is a vector, measured in the ball's own norm.

Sample i sends the mass wᵢ mᵢₖ to piece k. That mass travels in groups: group g has the mass M_g, and all of it is
displaced by u_g / M_g.

    max  Σᵢ wᵢ Σₖ mᵢₖ (aₖ·zᵢ + bₖ) + Σ_g a_g·u_g
    s.t. tᵢ = Σₖ mᵢₖ,   Σᵢ wᵢ tᵢ = 1,   m ≥ 0,   C (M_g zᵢ + u_g) ≤ M_g d
         Σᵢ wᵢ f(tᵢ) + Σ_g M_g ψ((‖u_g‖ / M_g − δ)₊) ≤ r

Under a support, a group is the mass that one sample sends to one piece. Without one it is all the mass on a piece:
ψ and the norm are convex, so by Jensen's inequality it costs least to move all of that mass alike.

No dual norm and no conjugate is used, and nothing of `AmbiguitySet`.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from scipy.special import entr, softmax

from dromodels.inputs import Array, Expr, is_symbolic
from dromodels.models.cones import ConeWriter, bound_norm
from dromodels.models.declaring import constraints
from dromodels.models.layout import Dot, without_collection
from dromodels.models.statement import Facets, Movement, Statement, Term


class Atoms(NamedTuple):
    """Points, each with the sample that it came from."""

    points: Array
    origins: Array


class _Branch(NamedTuple):
    """A piece that a sample can send mass to. It has `value` there, and its slope is `factor` times a direction."""

    sample: int
    piece: int
    value: float
    direction: int
    factor: float


class _Group(NamedTuple):
    """Branches that move alike. The group's variables are per unit of `weight`, which keeps them near 1."""

    branches: list[_Branch]
    weight: float
    direction: int
    factor: float


class _Stage(NamedTuple):
    expected_loss: Expr
    cost: Expr


@without_collection()
def vector_primal(statement: Statement, tangent_points: Atoms | None = None) -> Any:
    """The worst case of a numeric loss as a ConcreteModel.

    A log-sum-exp that moves is replaced by lines below it, which touch it at `tangent_points`. Poor points can only
    lower the optimum.
    """
    model = pyo.ConcreteModel("primal")
    model.SAMPLES = pyo.Set(initialize=statement.samples, doc="i")
    reweighting_cost = _reweighting_stage(model, statement)
    if statement.arcs is not None:
        stages = [_arc_stage(model, statement)]
    elif statement.movement is not None:
        model.term = pyo.Block(range(len(statement.terms)), doc="one term of the loss")
        stages = [
            _transport_stage(model.term[number], statement, term, tangent_points)
            for number, term in enumerate(statement.terms)
        ]
    else:
        weighted_losses = (statement.weights * statement.losses)[statement.samples]
        stages = [_Stage(Dot(model.ratio.values())(weighted_losses.tolist()), 0)]

    cost = reweighting_cost + sum(stage.cost for stage in stages)
    if is_symbolic(cost):
        model.within_budget = pyo.Constraint(expr=cost <= statement.budget, doc="reweighting and moving cost at most r")
    expected_loss = sum(stage.expected_loss for stage in stages)
    model.expected_loss = pyo.Objective(expr=expected_loss, sense=pyo.maximize, doc="E_Q[L]")
    return model


def _reweighting_stage(model: Any, statement: Statement) -> Expr:
    """Declare the ratios t, and return Σᵢ wᵢ f(tᵢ)."""
    model.ratio = pyo.Var(model.SAMPLES, domain=pyo.NonNegativeReals, initialize=1, doc="tᵢ, new weight over old")
    if statement.divergence is None:
        model.ratio.fix(1)
        return 0
    weights = statement.weights.tolist()
    total = pyo.quicksum(weights[i] * model.ratio[i] for i in model.SAMPLES)
    model.total_mass = pyo.Constraint(expr=total == 1, doc="Σᵢ wᵢ tᵢ = 1")
    cones = ConeWriter(model, "divergence", model.SAMPLES, doc="f(tᵢ)")
    return pyo.quicksum(weights[i] * statement.divergence.epigraph(cones.at(i), model.ratio[i]) for i in model.SAMPLES)


def _split_samples(block: Any, pairs: list[tuple[int, int]]) -> None:
    """Declare the mass that each sample sends to each of its pieces or points."""
    model = block.model()
    block.PAIRS = pyo.Set(initialize=pairs, dimen=2, doc="(sample, piece or point)")
    block.mass = pyo.Var(block.PAIRS, domain=pyo.NonNegativeReals, initialize=0, doc="mᵢₖ")
    leaving = defaultdict(list)
    for (sample, _), mass in block.mass.items():
        leaving[sample].append(mass)

    @constraints(block, model.SAMPLES)
    def conserves_mass(i: int) -> Expr:
        """Σₖ mᵢₖ = tᵢ"""
        return sum(leaving[i]) == model.ratio[i]


def _arc_stage(model: Any, statement: Statement) -> _Stage:
    """Sample i sends the mass wᵢ mᵢⱼ to point j, at the cost cᵢⱼ."""
    arcs = statement.arcs
    assert arcs is not None
    _split_samples(model, [(arc.sample, arc.point) for arc in arcs])
    weights = statement.weights.tolist()
    losses = statement.losses.tolist()
    total = Dot(model.mass.values())
    return _Stage(
        expected_loss=total([weights[arc.sample] * losses[arc.point] for arc in arcs]),
        cost=total([weights[arc.sample] * arc.cost for arc in arcs]),
    )


def _transport_stage(block: Any, statement: Statement, term: Term, tangent_points: Atoms | None) -> _Stage:
    """The expected value of one term after splitting and moving the samples, and what that costs."""
    assert statement.movement is not None
    branches = _branches_below(statement, term, tangent_points) if term.is_smooth else _branches(statement, term)
    _split_samples(block, [(branch.sample, branch.piece) for branch in branches])
    weights = statement.weights.tolist()
    at_samples = Dot(block.mass.values())([weights[branch.sample] * branch.value for branch in branches])

    columns, facets = _columns_and_facets(statement, term)
    slopes = _slopes_per_unit(term, statement.movement, columns)
    n_sloped = np.count_nonzero(slopes, axis=1).tolist()
    moving = [branch for branch in branches if branch.factor and n_sloped[branch.direction]]
    if not moving:
        return _Stage(at_samples, 0)

    groups = _grouped(moving, weights, by_sample=facets is not None)
    cost = _travel_cost(block, statement.movement, groups, weights)
    block.DIMS = pyo.Set(initialize=columns.tolist(), doc="the coordinates that move")
    if facets is None:
        rise = _free_moves(block, statement.movement, groups, slopes)
    else:
        rise = _moves_within_support(block, statement, groups, slopes, facets)
    return _Stage(at_samples + rise, cost)


def _branches(statement: Statement, term: Term) -> list[_Branch]:
    """Each piece of each sample, once."""
    values = term.pieces_at(statement.points, term.offered).T.tolist()
    offered = term.offered.T.tolist()
    direction_of = term.direction_of.tolist()
    factors = term.factors.tolist()
    return [
        _Branch(i, k, value, direction_of[k], factors[k])
        for i in statement.samples
        for k, value in dict(zip(offered[i], values[i], strict=True)).items()
    ]


def _branches_below(statement: Statement, term: Term, tangent_points: Atoms | None) -> list[_Branch]:
    """Under a log-sum-exp, mass stays where it is, follows an asymptote, or follows a tangent.

    Only two classes need tangents. More classes come with a linear cost, under which mass stays or goes far.
    """
    asymptotes = [branch for branch in _branches(statement, term) if branch.factor]
    values = term.pieces_at(statement.points, term.offered)
    losses = term.combine(values).tolist()
    staying = len(term.factors)
    branches = asymptotes + [_Branch(i, staying, losses[i], 0, 0.0) for i in statement.samples]
    if tangent_points is None or len(term.offered) > 2:
        return branches

    # For all probabilities σ, log Σₖ exp(vₖ) ≥ σ·v + entropy(σ), with equality at σ = softmax(v).
    origins = tangent_points.origins
    offered = term.offered[:, origins]
    shares = softmax(term.pieces_at(tangent_points.points, offered), axis=0)
    heights = (shares * values[:, origins] + entr(shares)).sum(axis=0).tolist()
    factors = (shares * term.factors[offered]).sum(axis=0).tolist()
    return branches + [
        _Branch(i, staying + 1 + atom, heights[atom], 0, factors[atom])
        for atom, i in enumerate(origins.tolist())
        if statement.weights[i] > 0
    ]


def _columns_and_facets(statement: Statement, term: Term) -> tuple[Array, Facets | None]:
    """The coordinates that are worth moving, and the facets that can stop them."""
    assert statement.movement is not None
    facets = statement.facets
    # To slide along a slanted facet, coordinates that the term ignores must move too.
    is_slanted = facets is not None and not facets.is_box
    columns = statement.movement.movable(np.arange(statement.points.shape[1]) if is_slanted else term.columns)
    if facets is None:
        return columns, None
    involved = np.unique(facets.normals[:, columns].nonzero()[0])
    if not len(involved):
        return columns, None
    return columns, Facets(facets.normals[involved], facets.bounds[involved])


def _slopes_per_unit(term: Term, movement: Movement, columns: Array) -> Array:
    """What a move of one unit in each of `columns` adds along each of the term's directions."""
    slopes = np.zeros((len(term.directions), len(columns)))
    slopes[:, np.isin(columns, term.columns)] = term.directions[:, np.isin(term.columns, columns)]
    return slopes * movement.units[columns]


def _grouped(branches: list[_Branch], weights: list[float], by_sample: bool) -> list[_Group]:
    alike = defaultdict(list)
    for branch in branches:
        alike[branch.piece, branch.sample if by_sample else None].append(branch)
    return [
        _Group(members, sum(weights[branch.sample] for branch in members), members[0].direction, members[0].factor)
        for members in alike.values()
    ]


def _travel_cost(block: Any, movement: Movement, groups: list[_Group], weights: list[float]) -> Expr:
    """Declare each group's mass M and its travel ‖u‖, and return Σ M ψ((‖u‖ / M − δ)₊)."""
    block.GROUPS = pyo.Set(initialize=range(len(groups)), doc="g, mass that moves alike")
    block.group_mass = pyo.Var(block.GROUPS, domain=pyo.NonNegativeReals, initialize=1, doc="M_g")
    block.travel = pyo.Var(block.GROUPS, domain=pyo.NonNegativeReals, initialize=0, doc="‖u_g‖")

    @constraints(block, block.GROUPS)
    def gathers_mass(g: int) -> Expr:
        """M_g = Σ wᵢ mᵢₖ over the group"""
        group = groups[g]
        masses = Dot(block.mass[branch.sample, branch.piece] for branch in group.branches)
        return block.group_mass[g] == masses([weights[branch.sample] / group.weight for branch in group.branches])

    if movement.penalty is None:

        @constraints(block, block.GROUPS)
        def stays_within_delta(g: int) -> Expr:
            """‖u_g‖ ≤ δ M_g"""
            return block.travel[g] <= movement.delta * block.group_mass[g]

        return 0

    charged = block.travel
    if movement.delta > 0:
        block.beyond = pyo.Var(block.GROUPS, domain=pyo.NonNegativeReals, initialize=0, doc="(‖u_g‖ − δ M_g)₊")
        charged = block.beyond

        @constraints(block, block.GROUPS)
        def free_within_delta(g: int) -> Expr:
            """Only travel beyond δ M_g is charged"""
            return block.travel[g] <= movement.delta * block.group_mass[g] + block.beyond[g]

    cones = ConeWriter(block, "penalty", block.GROUPS, doc="M_g ψ((‖u_g‖ / M_g − δ)₊)")
    return pyo.quicksum(
        group.weight * movement.penalty.epigraph(cones.at(g), charged[g], block.group_mass[g])
        for g, group in enumerate(groups)
    )


def _free_moves(block: Any, movement: Movement, groups: list[_Group], slopes: Array) -> Expr:
    """Σ a_g·u_g without a support.

    Groups whose slopes are multiples c_g of one direction share the vector Σ c_g u_g. It can be any vector that is no
    longer than Σ |c_g| ‖u_g‖, since a sum of balls of one norm is a ball.
    """
    travels = defaultdict(list)
    for g, group in enumerate(groups):
        travels[group.direction].append(group.weight * abs(group.factor) * block.travel[g])
    block.DIRECTIONS = pyo.Set(initialize=list(travels), doc="the slopes, up to a factor")
    block.move = pyo.Var(block.DIRECTIONS, block.DIMS, initialize=0, doc="Σ c_g u_g, in units")
    block.length = pyo.Var(block.DIRECTIONS, domain=pyo.NonNegativeReals, initialize=0, doc="Σ |c_g| ‖u_g‖")

    @constraints(block, block.DIRECTIONS)
    def gathers_travel(direction: int) -> Expr:
        """The lengths of parallel moves add up"""
        return block.length[direction] == pyo.quicksum(travels[direction])

    bound_norm(block, "norm", block.DIRECTIONS, block.DIMS, block.move, block.length, movement.norm)
    return pyo.quicksum(
        Dot(block.move[direction, j] for j in block.DIMS)(slopes[direction].tolist()) for direction in travels
    )


def _moves_within_support(
    block: Any, statement: Statement, groups: list[_Group], slopes: Array, facets: Facets
) -> Expr:
    """Σ a_g·u_g for moves that end inside the support."""
    movement = statement.movement
    assert movement is not None
    block.FACETS = pyo.Set(initialize=range(len(facets.bounds)), doc="the rows of Cz ≤ d")
    block.move = pyo.Var(block.GROUPS, block.DIMS, initialize=0, doc="u_g, in units")
    bound_norm(block, "norm", block.GROUPS, block.DIMS, block.move, block.travel, movement.norm)
    along = [Dot(block.move[g, j] for j in block.DIMS) for g in block.GROUPS]

    columns = list(block.DIMS)
    normals = (facets.normals[:, columns].toarray() * movement.units[columns]).tolist()
    # Rounding can put a sample that lies on a facet just outside it.
    slacks = np.maximum(facets.bounds - statement.points @ facets.normals.T, 0).tolist()

    @constraints(block, block.GROUPS, block.FACETS)
    def stays_in_support(g: int, facet: int) -> Expr:
        """C u_g ≤ M_g (d − C zᵢ)"""
        sample = groups[g].branches[0].sample
        return along[g](normals[facet]) <= slacks[sample][facet] * block.group_mass[g]

    return pyo.quicksum(
        along[g]((group.weight * group.factor * slopes[group.direction]).tolist()) for g, group in enumerate(groups)
    )
