"""The least probability of the event loss ≤ limit over a ball, as a program in masses and vector moves.

Sample i sends the mass wᵢ mᵢₖ to where piece k is above the limit, displaced by uᵢₖ / mᵢₖ.

    min  1 − Σᵢ wᵢ Σₖ mᵢₖ
    s.t. Σₖ mᵢₖ ≤ tᵢ,   mᵢₖ (aₖ·zᵢ + bₖ − limit) + aₖ·uᵢₖ ≥ 0,   C (mᵢₖ zᵢ + uᵢₖ) ≤ mᵢₖ d
         Σᵢ wᵢ tᵢ = 1,   Σᵢ wᵢ [f(tᵢ) + Σₖ mᵢₖ ψ((‖uᵢₖ‖ / mᵢₖ − δ)₊)] ≤ r

Where no move has a price, the points that can fail are found first, and the program is their indicator's. Like
`vector_primal.py`, this uses no dual norm, no distance to a half-space, and nothing of `solvers/chance`.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.deadline import NEVER
from dromodels.inputs import Array, Expr, InputError
from dromodels.models.compiling import Compiled
from dromodels.models.cones import ConeWriter, bound_norm
from dromodels.models.declaring import constraints
from dromodels.models.layout import MOST_COEFFICIENTS, Dot, without_collection
from dromodels.models.statement import Statement, Term
from dromodels.models.vector_primal import vector_primal
from dromodels.solvers.conic.backends import best_outcome

# A sample and a piece.
Pair = tuple[int, int]


@without_collection()
def probability_primal(statement: Statement, limits: Array) -> Any:
    """A ConcreteModel. A loss that moves must be one maximum. There is one limit, or one for each of its pieces."""
    movement = statement.movement
    first, *others = statement.terms
    needed_rises = limits[:, None] - (statement.losses if others else first.pieces_at(statement.points, first.offered))
    fails = needed_rises.min(axis=0) < 0
    moves = None if movement is None else _Moves(statement, needed_rises, fails)
    pairs = [] if moves is None else moves.pairs_that_can_fail()
    is_priced = movement is not None and movement.penalty is not None
    if not is_priced:
        fails[[sample for sample, _ in pairs]] = True
    model = vector_primal(replace(statement, terms=[listed_term(fails.astype(float))], movement=None, facets=None))
    failure = model.expected_loss.expr
    model.del_component("expected_loss")
    if moves is not None and is_priced and pairs:
        failure += moves.state_paid(model, pairs)
    model.probability = pyo.Objective(expr=1 - failure, doc="Q(loss ≤ 0)")
    return model


def listed_term(losses: Array) -> Term:
    """One constant piece for each point."""
    points = np.arange(len(losses))
    return Term(
        columns=np.arange(0),
        directions=np.zeros((1, 0)),
        direction_of=np.zeros_like(points),
        factors=np.zeros(len(points)),
        intercepts=losses,
        offered=points[None, :],
        is_smooth=False,
    )


class _Moves:
    """The moves of the samples that hold where they are. They are in the ball's units."""

    def __init__(self, statement: Statement, needed_rises: Array, fails: Array) -> None:
        assert statement.movement is not None
        self.statement = statement
        self.movement = statement.movement
        (term,) = statement.terms
        self.needed_rises = needed_rises
        self.slopes = np.zeros((len(term.factors), statement.points.shape[1]))
        self.slopes[:, term.columns] = term.factors[:, None] * term.directions[term.direction_of]
        self.slopes *= self.movement.units
        pieces = np.flatnonzero(self.slopes.any(axis=1)).tolist()
        self.pairs = [(sample, piece) for sample in statement.samples if not fails[sample] for piece in pieces]
        count = 10 * len(self.pairs) * (1 + max((len(self._columns(piece)) for piece in pieces), default=0))
        if count > MOST_COEFFICIENTS:
            raise InputError(
                f"The explicit program of a probability would hold about {count:,} coefficients, and the limit is "
                f"{MOST_COEFFICIENTS:,}. Use fewer samples or pieces."
            )

    def _columns(self, piece: int) -> Array:
        """To slide along a slanted facet, coordinates that the piece ignores must move too."""
        facets = self.statement.facets
        return np.flatnonzero(self.slopes[piece] if facets is None or facets.is_box else self.movement.units)

    def pairs_that_can_fail(self) -> list[Pair]:
        """A program in which every pair goes as high as it may shows which get above the limit."""
        is_priced = self.movement.penalty is not None
        if not self.pairs or (is_priced and self.statement.facets is None):
            return self.pairs
        model = pyo.ConcreteModel()
        model.PAIRS = pyo.Set(initialize=self.pairs, dimen=2)
        model.rise = pyo.Var(model.PAIRS, bounds=(0, 2), doc="over the rise that is needed, plus one of a unit move")
        rises = self._state_moves(model, dict.fromkeys(self.pairs, 1.0), has_length=not is_priced)
        units = {(i, k): self.needed_rises[k, i] + np.abs(self.slopes[k]).max() for i, k in self.pairs}
        model.rises = pyo.Constraint(model.PAIRS, rule=lambda m, i, k: m.rise[i, k] * units[i, k] <= rises[i, k])
        if not is_priced:
            model.travel.setub(self.movement.delta)
        model.total = pyo.Objective(expr=pyo.quicksum(model.rise.values()), sense=pyo.maximize)
        compiled = Compiled(model, [model])
        outcome = best_outcome(compiled.program, NEVER)
        if outcome is None or outcome.x is None:
            raise InputError("No solver found how far the samples can move. Bring the columns to similar sizes.")
        compiled.load(outcome.x)
        return [(i, k) for i, k in self.pairs if model.rise[i, k].value * units[i, k] > self.needed_rises[k, i]]

    def state_paid(self, model: Any, pairs: list[Pair]) -> Expr:
        """Returns the mass that moves to failure, and charges its moves to the budget."""
        weights = self.statement.weights.tolist()
        model.PAIRS = pyo.Set(initialize=pairs, dimen=2, doc="(sample, piece)")
        model.mass = pyo.Var(model.PAIRS, domain=pyo.NonNegativeReals, initialize=0, doc="mᵢₖ")
        model.beyond = pyo.Var(model.PAIRS, domain=pyo.NonNegativeReals, initialize=0, doc="(‖uᵢₖ‖ − δ mᵢₖ)₊")
        rises = self._state_moves(model, dict(model.mass.items()), has_length=True)
        model.MOVING = pyo.Set(
            initialize=list(dict.fromkeys(sample for sample, _ in pairs)), doc="the samples of PAIRS"
        )
        leaving: dict[int, Expr] = dict.fromkeys(model.MOVING, 0)
        for (sample, _), mass in model.mass.items():
            leaving[sample] += mass

        @constraints(model, model.MOVING)
        def conserves_mass(i: int) -> Expr:
            """Σₖ mᵢₖ ≤ tᵢ"""
            return leaving[i] <= model.ratio[i]

        @constraints(model, model.PAIRS)
        def reaches_failure(i: int, k: int) -> Expr:
            """mᵢₖ (aₖ·zᵢ + bₖ) + aₖ·uᵢₖ ≥ 0"""
            return rises[i, k] >= float(self.needed_rises[k, i]) * model.mass[i, k]

        @constraints(model, model.PAIRS)
        def free_within_delta(i: int, k: int) -> Expr:
            """Only travel beyond δ mᵢₖ is charged"""
            return model.travel[i, k] <= self.movement.delta * model.mass[i, k] + model.beyond[i, k]

        penalty = self.movement.penalty
        assert penalty is not None
        cones = ConeWriter(model, "penalty", model.PAIRS, doc="mᵢₖ ψ((‖uᵢₖ‖ / mᵢₖ − δ)₊)")
        costs = (weights[i] * penalty.epigraph(cones.at(i, k), model.beyond[i, k], model.mass[i, k]) for i, k in pairs)
        cost = pyo.quicksum(costs)
        if model.component("within_budget") is not None:
            cost += model.within_budget.body
            model.del_component("within_budget")
        model.within_budget = pyo.Constraint(
            expr=cost <= self.statement.budget, doc="reweighting and moving cost at most r"
        )
        return Dot(model.mass.values())([weights[sample] for sample, _ in pairs])

    def _state_moves(self, model: Any, masses: dict[Pair, Expr], *, has_length: bool) -> dict[Pair, Expr]:
        """Declare the moves u of these pairs, within the support, and perhaps travel ≥ ‖u‖. Returns each aₖ·uᵢₖ."""
        model.travel = pyo.Var(model.PAIRS, domain=pyo.NonNegativeReals, initialize=0, doc="‖uᵢₖ‖")
        pieces = sorted({piece for _, piece in masses})
        model.piece = pyo.Block(pieces, doc="the moves up one piece")
        rises: dict[Pair, Expr] = {}
        for piece, block in model.piece.items():
            columns = self._columns(piece)
            block.SAMPLES = pyo.Set(initialize=[i for i, k in masses if k == piece])
            block.DIMS = pyo.Set(initialize=columns.tolist(), doc="the coordinates that move")
            block.move = pyo.Var(block.SAMPLES, block.DIMS, initialize=0, doc="uᵢₖ, in units")
            along = {i: Dot(block.move[i, j] for j in block.DIMS) for i in block.SAMPLES}
            rises |= {(i, piece): along[i](self.slopes[piece, columns].tolist()) for i in block.SAMPLES}
            if has_length:
                travel = {i: model.travel[i, piece] for i in block.SAMPLES}
                bound_norm(block, "norm", block.SAMPLES, block.DIMS, block.move, travel, self.movement.norm)
            if self.statement.facets is not None:
                self._state_support(block, along, {i: masses[i, piece] for i in block.SAMPLES}, columns)
        return rises

    def _state_support(self, block: Any, along: dict[int, Dot], masses: dict[int, Expr], columns: Array) -> None:
        facets = self.statement.facets
        assert facets is not None
        normals = facets.normals[:, columns].toarray() * self.movement.units[columns]
        # Rounding can put a sample that lies on a facet just outside it.
        slacks = np.maximum(facets.bounds - self.statement.points @ facets.normals.T, 0)
        block.FACETS = pyo.Set(initialize=np.flatnonzero(normals.any(axis=1)).tolist(), doc="the rows of Cz ≤ d")

        @constraints(block, block.SAMPLES, block.FACETS)
        def stays_in_support(i: int, facet: int) -> Expr:
            """C uᵢₖ ≤ mᵢₖ (d − C zᵢ)"""
            return along[i](normals[facet].tolist()) <= float(slacks[i, facet]) * masses[i]
