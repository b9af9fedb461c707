"""Finite limits on the slopes of the pieces, where the dual is unbounded.

Sales between 0 and the demand fail at a negative demand, so the dual has a ray and no steepest slope. But wherever a
recourse exists, a vertex is optimal. And a vertex is 0 in some entry of each ray, or else it could move both ways along
it. So the vertices are bounded by the programs that each drop one of the limits that the ray combines.
"""

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.solvers.recourse.copies import Copies
from dromodels.solvers.recourse.program import RecourseProgram
from dromodels.solvers.recourse.stage import Stage

_MOST_DROPPED = 4
_MOST_PROGRAMS_A_COORDINATE = 60
# A program without one of its limits may be unbounded. So that limit only moves this far, which stays valid.
_FARTHEST = 1e4
_ROUNDING = 1e-9


def vertex_slopes(stage: Stage) -> tuple[Array, Array]:
    """The least and the greatest slope of any vertex. A limit stays infinite if it would take too many programs."""
    lower, upper, _ = stage.slope_range
    if stage.term.cost_slopes is not None or np.isfinite([lower, upper]).all():
        return lower, upper
    return stage.remembered("vertex slopes", lambda: _vertex_slopes(stage))


def _vertex_slopes(stage: Stage) -> tuple[Array, Array]:
    lower, upper, _ = stage.slope_range
    limits = np.concatenate([-lower, upper])
    spreads = np.tile(stage.mover.spreads, 2)
    steps = np.vstack([-np.eye(len(lower)), np.eye(len(lower))]) * spreads[:, None]
    is_endless = np.isinf(limits)
    limits[is_endless] = _highest_rises(stage, steps[is_endless]) / spreads[is_endless]
    falls, rises = np.split(limits, 2)
    return np.minimum(-falls, rises), rises


def _highest_rises(stage: Stage, directions: Array) -> Array:
    program = stage.term.program
    loosened = _loosened(program.recession())
    copies = Copies(loosened, 2 * len(directions))
    elastic_copies = Copies(loosened.elastic, 2 * len(directions))
    sides = directions @ stage.rhs[:, :-1].T
    highest = np.full(len(directions), -np.inf)
    owners = np.arange(len(directions))
    is_dropped = np.zeros((len(owners), loosened.n_columns - program.n_columns), bool)
    for _ in range(_MOST_DROPPED):
        own_upper = np.tile(loosened.upper[: program.n_columns], (len(owners), 1))
        upper = np.hstack([own_upper, is_dropped * _FARTHEST * stage.size])
        found = copies.solve(sides[owners, :-1], stage.size, costs=loosened.cost[None], upper=upper)
        fails = found.breaches > _ROUNDING * stage.size
        np.maximum.at(highest, owners[~fails], found.costs[~fails])
        owners, is_dropped = owners[fails], is_dropped[fails]
        if not len(owners):
            break
        upper = np.pad(upper[fails], ((0, 0), (0, 2 * program.n_rows)), constant_values=np.inf)
        rays = elastic_copies.solve(sides[owners, :-1], stage.size, costs=loosened.elastic.cost[None], upper=upper)
        is_in_ray = _limits_in(program, rays.vertices.duals[:, :-1]) & ~is_dropped
        counts = is_in_ray.sum(axis=1)
        is_hopeless = (counts == 0) | (np.bincount(owners, counts)[owners] > _MOST_PROGRAMS_A_COORDINATE)
        highest[owners[is_hopeless]] = np.inf
        parents, limits = np.nonzero(is_in_ray & (highest[owners] < np.inf)[:, None])
        owners, is_dropped = owners[parents], is_dropped[parents]
        is_dropped[np.arange(len(limits)), limits] = True
        if not len(owners):
            break
    highest[owners] = np.inf
    return highest + sides[:, -1]


def _loosened(program: RecourseProgram) -> RecourseProgram:
    """With a variable that lifts each limit: the rows' lower and upper ones, and then the variables'."""
    rows = sparse.diags_array(program.units.rows)
    columns = program.matrix @ sparse.diags_array(program.units.columns)
    costs = program.cost * program.units.columns
    lifts = sparse.hstack([rows, -rows, -columns, columns], format="csr")
    return program.with_columns(lifts, np.concatenate([np.zeros(2 * program.n_rows), -costs, costs]))


def _limits_in(program: RecourseProgram, rays: Array) -> Array:
    """Which limits each ray combines, in the order of `_loosened`. An equality's multiplier has no sign to keep."""
    of_rows = rays * program.units.rows * (program.row_lower < program.row_upper)
    of_variables = -(rays @ program.matrix) * program.units.columns
    return np.hstack([of_rows, -of_rows, of_variables, -of_variables]) > _ROUNDING
