"""Reads a problem's ball, units, support and weights a second time, from what the user gave.

Nothing here may call the code that builds `problem.ambiguity_set`, or read anything of it but the table of samples.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from dromodels.ambiguity.balls import DivergenceBall, RegularizedBall, TransportBall, WassersteinBall
from dromodels.ambiguity.costs import CandidateCost, MatrixCost, SoftBallCost
from dromodels.ambiguity.supports import Box, Polyhedron
from dromodels.convex.penalties import HardPenalty, PowerPenalty
from dromodels.inputs import Array
from dromodels.interfaces import Decision
from dromodels.losses.logistic_loss import LogSumExpEpigraph
from dromodels.losses.pieces import Pieces
from dromodels.losses.square import Square
from dromodels.losses.squared import SquaredLoss
from dromodels.models.statement import Arc, Facets, Movement, Statement, Term
from dromodels.problems.base import ReadyProblem
from dromodels.problems.classification import Classification
from dromodels.problems.quantile import FixedDesign
from dromodels.problems.regression import PerturbedRegression


def statement_of(problem: ReadyProblem, decision: Decision) -> Statement:
    """The worst-case problem of a decision, which holds numbers or a model's variables."""
    problem = problem.densified()
    ball = problem.ambiguity
    points = problem.ambiguity_set.samples
    cost = ball.cost if isinstance(ball, TransportBall | RegularizedBall) else None
    divergence = ball.divergence if isinstance(ball, DivergenceBall | RegularizedBall) else None
    n_samples = cost.origins.max() + 1 if isinstance(cost, CandidateCost) else len(points)
    weights = np.ones(n_samples) if problem.weights is None else np.asarray(problem.weights, float)

    budget = ball.radius
    movement = None
    arcs = None
    if isinstance(ball, WassersteinBall):
        # Measured in radii, the ball is E‖Δ‖ᵖ ≤ 1.
        budget = 1.0
        movement = _movement_in_radii(problem, ball)
    elif isinstance(cost, SoftBallCost):
        movement = _movement(problem, cost)
    elif cost is not None:
        arcs = _arcs(problem, cost, weights)
    return Statement(
        terms=_terms(problem, decision),
        points=points,
        weights=weights / weights.sum(),
        budget=budget,
        divergence=divergence if ball.radius > 0 else None,
        movement=movement,
        facets=None if movement is None else _facets(problem),
        arcs=arcs,
    )


def _terms(problem: ReadyProblem, decision: Decision) -> list[Term]:
    """The loss. This is the one place where the checks read the solver's form of it."""
    n_points = len(problem.ambiguity_set.samples)
    loss = problem.loss_of(decision)
    if isinstance(loss, SquaredLoss):
        return [_squared_term(square, n_points) for square in loss.squares]
    epigraph = loss.epigraph()
    return [term_of(pieces, n_points, isinstance(epigraph, LogSumExpEpigraph)) for pieces in epigraph.terms]


def term_of(pieces: Pieces, n_points: int, is_smooth: bool = False) -> Term:
    return Term(
        columns=pieces.columns,
        directions=pieces.directions,
        direction_of=pieces.score_of,
        factors=pieces.factors,
        intercepts=pieces.intercepts(),
        offered=np.broadcast_to(pieces.offered, (len(pieces.offered), n_points)),
        is_smooth=is_smooth,
    )


def _squared_term(square: Square, n_points: int) -> Term:
    columns = np.union1d(square.score.columns, square.affine.columns)
    both = (square.score, square.affine)
    slopes = np.vstack([piece.slopes_on(columns) for piece in both])
    pieces = Pieces.affine(slopes, np.concatenate([piece.intercepts() for piece in both]), columns)
    return term_of(pieces, n_points)._replace(is_squared=True)


def units_of(problem: ReadyProblem, given: Any) -> Array:
    """The unit of each coordinate. It is 0 for those that the problem holds still."""
    units = np.ones(len(problem.columns)) if given is None else np.array(given, float)
    if isinstance(problem, FixedDesign):
        units[:-1] = 0
    if isinstance(problem, PerturbedRegression) and problem.perturb == "features":
        units[-1] = 0
    return units


def _movement_in_radii(problem: ReadyProblem, ball: WassersteinBall) -> Movement | None:
    units = ball.radius * units_of(problem, ball.units)
    if not units.any():
        return None
    if ball.order == math.inf:
        return Movement(units, ball.norm, delta=1.0, penalty=None)
    return Movement(units, ball.norm, delta=0.0, penalty=PowerPenalty(power=ball.order))


def _movement(problem: ReadyProblem, cost: SoftBallCost) -> Movement | None:
    units = units_of(problem, cost.units)
    can_pay = problem.ambiguity.radius > 0 and not isinstance(cost.penalty, HardPenalty)
    if not units.any() or not (can_pay or cost.delta > 0):
        return None
    return Movement(units, cost.norm, cost.delta, cost.penalty if can_pay else None)


def _facets(problem: ReadyProblem) -> Facets | None:
    """The support covers the first columns, which leaves out a response."""
    support = problem.support
    n_covered = len(problem.dims)
    covered = sparse.eye_array(n_covered, len(problem.columns), format="csr")
    if isinstance(support, Polyhedron):
        normals = sparse.csr_array(support.matrix) @ covered
        bounds = support.bound
    elif isinstance(support, Box):
        upper = np.broadcast_to(math.inf if support.upper is None else support.upper, n_covered)
        lower = np.broadcast_to(-math.inf if support.lower is None else support.lower, n_covered)
        normals = sparse.csr_array(sparse.vstack([covered, -covered]))
        bounds = np.concatenate([upper, -lower])
    else:
        return None
    finite = np.flatnonzero(np.isfinite(bounds))
    return Facets(normals[finite], bounds[finite]) if len(finite) else None


def _arcs(problem: ReadyProblem, cost: MatrixCost | CandidateCost, weights: Array) -> list[Arc]:
    if isinstance(cost, MatrixCost):
        samples, points = np.nonzero(np.isfinite(cost.matrix))
        costs = cost.matrix[samples, points]
    else:
        samples = cost.origins
        points = np.arange(len(samples))
        costs = cost.costs
    is_allowed = np.isfinite(costs) & (weights[samples] > 0)
    if problem.ambiguity.radius == 0:
        is_allowed &= costs == 0
    if isinstance(problem, Classification):
        is_allowed &= problem.y[_own_points(cost)[samples]] == problem.y[points]
    return list(map(Arc, samples[is_allowed].tolist(), points[is_allowed].tolist(), costs[is_allowed].tolist()))


def _own_points(cost: MatrixCost | CandidateCost) -> Array:
    """The point that each sample is. Among candidates, that is its first of cost 0."""
    if isinstance(cost, MatrixCost):
        return np.arange(len(cost.matrix))
    free = np.flatnonzero(cost.costs == 0)
    _, first = np.unique(cost.origins[free], return_index=True)
    return free[first]
