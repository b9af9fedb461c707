"""Coordinates that stand in the second stage's costs. The recourse is concave in them, so their best move is convex.

By the minimax theorem,  sup over Δ of Q(z + Δ) − λ c(Δ)  is the least over recourses y of the same for y's own cost,
which is affine in Δ. So one copy of the second stage for each sample is exact.
"""

from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.recourse.moves import Mover
from dromodels.solvers.recourse.program import RecourseProgram
from dromodels.solvers.recourse.stage import Stage
from dromodels.solvers.recourse.stating import Sides, StatedCopies, minimum_of, state_net_gains

# Where a move could be endless, a search stops it this many times beyond where one sample would spend the budget.
_FARTHEST = 32.0


class CostMoves(NamedTuple):
    """`levels` are upper bounds: the cost after the best move, less the price of that move."""

    vectors: Array
    levels: Array


def best_cost_moves(
    stage: Stage,
    samples: Array,
    sides: Array,
    price: float,
    *,
    program: RecourseProgram | None = None,
    costs: Array | None = None,
    upper: Array | None = None,
    mover: Mover | None = None,
) -> CostMoves:
    """For these right-hand sides. `program` may be the stage's with more variables, each copy's at its own costs."""
    mover = mover or stage.memory.cost_mover
    program = program or stage.term.program
    assert stage.term.cost_slopes is not None
    slopes = stage.term.cost_slopes.copy()
    slopes.resize(program.n_columns, slopes.shape[1])
    starts = mover.starts[samples]
    statement = Statement(1)
    copies = StatedCopies(statement, "copy", program, Sides.of_numbers(sides), upper)
    at_starts = copies.total_costs((program.cost if costs is None else costs) + starts @ slopes.T)
    gradients = copies.cost_slopes(slopes) + np.tile(stage.rhs[-1, :-1], len(samples))
    levels = at_starts + state_net_gains(statement, "move", gradients, mover.around(starts), Forms.of(price))
    found = minimum_of(statement, levels, "move")
    if found is None:
        return CostMoves(np.zeros(starts.shape), np.full(len(samples), np.inf))
    return CostMoves(mover.confined(starts, found.moves), levels.at(found.x))


def with_moved_costs(stage: Stage, samples: Array, points: Array, price: float) -> Array:
    """The points with their costs where they do most harm, given their other coordinates."""
    mover = stage.memory.cost_mover
    unmoved = np.where(mover.units > 0, mover.starts[samples], points)
    if mover.has_endless_moves:
        mover = _stopped(mover, _FARTHEST * stage.memory.farthest_move)
    return unmoved + best_cost_moves(stage, samples, stage.right_hand_sides(unmoved), price, mover=mover).vectors


def _stopped(mover: Mover, distance: float) -> Mover:
    lower = np.maximum(mover.lower, mover.starts.min(axis=0) - distance * mover.units)
    upper = np.minimum(mover.upper, mover.starts.max(axis=0) + distance * mover.units)
    return mover.within(lower, upper)
