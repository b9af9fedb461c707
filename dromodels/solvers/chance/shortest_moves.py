"""The shortest move that raises an affine piece by a given amount, and ends inside the support."""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.supports import Box, Support
from dromodels.convex.norms import Norm
from dromodels.deadline import NEVER
from dromodels.inputs import Array
from dromodels.losses.sampling import sums_before
from dromodels.solvers.blocks.forms import Forms
from dromodels.solvers.blocks.master import Master, least_bound
from dromodels.solvers.blocks.statement import Statement
from dromodels.solvers.blocks.steps import confined_steps
from dromodels.solvers.conic.backends import best_outcome

# Under a norm near 1, the speeds of the coordinates with small gains would underflow.
_LEAST_SPEED = 1e-150
# A solver must find room for this multiple of the rise. Less is within its tolerance of a piece that only touches 0.
_CLEAR_RISE = 1 + 1e-9


def shortest_moves(support: Support, norm: Norm, slopes: Array, starts: Array, rises: Array) -> Array:
    """One move for each start, with its own slopes and rise. It is NaN where the support has no higher point."""
    if isinstance(support, Box):
        return _within_box(support, norm, slopes, starts, rises)
    return _within_polyhedron(support, norm, slopes, starts, rises)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _within_box(box: Box, norm: Norm, slopes: Array, starts: Array, rises: Array) -> Array:
    """Each coordinate goes up its slope until it has no more room. See `losses/box_paths.py`."""
    gains = np.abs(slopes) * norm.units
    rooms = np.maximum(np.where(slopes > 0, box.upper - starts, starts - box.lower), 0)
    rooms = np.where(gains > 0, rooms / norm.units, 0.0)
    if norm.order == 1:
        steps = _one_after_another(gains, rooms, rises)
    else:
        speeds = (gains / gains.max(axis=1, keepdims=True)) ** (norm.dual_order - 1)
        steps = _all_at_once(gains, rooms, rises, np.maximum(speeds, _LEAST_SPEED))
    is_reachable = (gains * rooms).sum(axis=1) > rises
    return np.where(is_reachable[:, None], np.sign(slopes) * steps * norm.units, np.nan)


def _one_after_another(gains: Array, rooms: Array, rises: Array) -> Array:
    """The steepest coordinate moves first."""
    order = np.argsort(-gains, axis=1)
    gained_before = np.empty(gains.shape)
    np.put_along_axis(gained_before, order, sums_before(np.take_along_axis(gains * rooms, order, axis=1)), axis=1)
    return np.fmin(np.fmax((rises[:, None] - gained_before) / gains, 0), rooms)


def _all_at_once(gains: Array, rooms: Array, rises: Array, speeds: Array) -> Array:
    """The rise is concave in the time, so the time that it takes is the longest that any of its legs would."""
    order = np.argsort(rooms / speeds, axis=1)
    free_rates = np.take_along_axis(gains * speeds, order, axis=1)[:, ::-1].cumsum(axis=1)[:, ::-1]
    gained_before = sums_before(np.take_along_axis(gains * rooms, order, axis=1))
    times = np.fmax.reduce((rises[:, None] - gained_before) / free_rates, axis=1)
    return np.minimum(times[:, None] * speeds, rooms)


def _within_polyhedron(support: Support, norm: Norm, slopes: Array, starts: Array, rises: Array) -> Array:
    """One program finds which starts have a higher point, and a second one their moves.

    Each move is measured in the length that it would have without the support. If a solver fails, that move stands.
    """
    free_lengths = rises / norm.dual(slopes)
    normals, limits = support.facets(np.flatnonzero(norm.units))
    sizes = norm.dual(normals)
    slacks = np.maximum(limits - starts @ normals.T, 0) / sizes / free_lengths[:, None]
    normals = normals * norm.units / sizes[:, None]
    directions = slopes * norm.units / norm.dual(slopes)[:, None]

    moves = norm.steepest(slopes)
    is_reachable = _highest_rises(directions, normals, slacks) > _CLEAR_RISE
    moves[~is_reachable] = np.nan
    if is_reachable.any():
        steps = _shortest_steps(directions[is_reachable], normals, slacks[is_reachable], norm.order)
        if steps is not None:
            moves[is_reachable] = steps * norm.units
    return moves * free_lengths[:, None]


def _highest_rises(directions: Array, normals: Array, slacks: Array) -> Array:
    """Up to 2, which is as good as any more."""
    statement, _, rises = confined_steps(directions, normals, slacks)
    shortfalls = statement.variables("shortfall", len(directions))
    statement.at_most("rise", 2 - shortfalls, rises)
    x = _minimiser(statement, shortfalls)
    return np.full(len(directions), 2.0) if x is None else rises.at(x)


def _shortest_steps(directions: Array, normals: Array, slacks: Array, order: float) -> Array | None:
    statement, steps, rises = confined_steps(directions, normals, slacks)
    lengths = statement.variables("length", len(directions))
    statement.at_most("rise", Forms.of(np.ones(len(directions))), rises)
    statement.norms_at_most("norm", steps, lengths, order)
    x = _minimiser(statement, lengths)
    if x is None:
        return None
    # What the solver's tolerance leaves of the rise would make the outcome safe again.
    return steps.at(x).reshape(directions.shape) / np.minimum(rises.at(x), 1)[:, None]


def _minimiser(statement: Statement, summands: Forms) -> Array | None:
    statement.at_most("total", summands.sums(1), Forms.of_columns(np.array([0])))
    program = replace(Master(least_bound(1), [statement]).program, needs_bound=False)
    outcome = best_outcome(program, NEVER)
    return None if outcome is None else outcome.x
