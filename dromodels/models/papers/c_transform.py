"""The c-transform (5) of Birrell and Shen, which their programs (10) and (59) hold.

    L^c_λ(zᵢ) = sup over z of L(z) − λ c(zᵢ, z)

Without a support, the best move adds δ ‖a‖_* + λ ψ*(‖a‖_* / λ) to a piece of slope a.
"""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import Expr
from dromodels.models.cones import ConeWriter
from dromodels.models.declaring import constraints
from dromodels.models.layout import Dot
from dromodels.models.papers.dual_norm import dual_norm
from dromodels.models.statement import Movement, Statement, Term


def c_transform(model: Any, statement: Statement, price: Expr) -> dict[int, Expr]:
    """For each sample, an expression whose least value is L^c_λ(zᵢ), with λ = `price`."""
    arcs = statement.arcs
    points = statement.samples if arcs is None else sorted({arc.point for arc in arcs})
    model.POINTS = pyo.Set(initialize=points, doc="where the loss is evaluated")
    model.term = pyo.Block(range(len(statement.terms)), doc="one term of the loss")
    for block, term in zip(model.term.values(), statement.terms, strict=True):
        _cover_term(block, statement, term, price)
    levels = {i: sum(block.level[i] for block in model.term.values()) for i in points}
    if arcs is None:
        return levels

    model.level = pyo.Var(statement.samples, initialize=0, doc="L^c_λ(zᵢ)")

    @constraints(model, range(len(arcs)))
    def covers_move(number: int) -> Expr:
        """L^c_λ(zᵢ) ≥ L(zⱼ) − λ cᵢⱼ"""
        arc = arcs[number]
        return levels[arc.point] - arc.cost * price <= model.level[arc.sample]

    return dict(model.level.items())


def _cover_term(block: Any, statement: Statement, term: Term, price: Expr) -> None:
    points = list(block.model().POINTS)
    offered = {i: np.unique(term.offered[:, i]).tolist() for i in points}
    rises = _rises(block, statement.movement, term, sorted(set().union(*offered.values())), price)
    directions = [Dot(direction) for direction in term.directions]
    coordinates = statement.points[:, term.columns].tolist()
    factors = term.factors.tolist()
    intercepts = term.intercepts.tolist()

    def moved_piece(i: int, k: int) -> Expr:
        score = directions[term.direction_of[k]](coordinates[i]) if factors[k] else 0
        return factors[k] * score + intercepts[k] + rises.get(k, 0)

    block.level = pyo.Var(points, initialize=0, doc="the term after the best move, less the move's price")
    if term.is_smooth:

        @constraints(block, points)
        def covers_log_sum_exp(i: int) -> Expr:
            """The level is at least the log-sum-exp of the pieces"""
            return pyo.quicksum(pyo.exp(moved_piece(i, k) - block.level[i]) for k in offered[i]) <= 1

    else:

        @constraints(block, [(i, k) for i in points for k in offered[i]])
        def covers_piece(i: int, k: int) -> Expr:
            """The level is at least each piece"""
            return moved_piece(i, k) <= block.level[i]


def _rises(block: Any, movement: Movement | None, term: Term, pieces: list[int], price: Expr) -> dict[int, Expr]:
    """δ ‖aₖ‖_* + λ ψ*(‖aₖ‖_* / λ) for each of the pieces that has a slope."""
    if movement is None:
        return {}
    sloped = [k for k in pieces if term.factors[k]]
    directions = {int(number): term.directions[number].tolist() for number in term.direction_of[sloped]}
    norms = dual_norm(block, directions, movement.units[term.columns], movement.norm)
    gains = {k: abs(float(term.factors[k])) * norms[int(term.direction_of[k])] for k in sloped}
    if movement.penalty is None:
        return {k: movement.delta * gain for k, gain in gains.items()}

    cones = ConeWriter(block, "penalty", sloped, doc="λ ψ*(‖aₖ‖_* / λ)")
    conjugates = {k: movement.penalty.conjugate_epigraph(cones.at(k), gain, price) for k, gain in gains.items()}
    return {k: movement.delta * gain + conjugates[k] for k, gain in gains.items()}
