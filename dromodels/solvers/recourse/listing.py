"""Lists all the pieces of a recourse at one decision, if they are few. Any cost and any support can then be heeded.

This is Benson's outer approximation. The known pieces lie below the loss, and divide the outcomes into regions. If the
loss equals them at every corner of those regions, then by convexity it does so everywhere. If not, that corner gives a
new piece. Only the combinations u of the coordinates that the right-hand sides read count. Where u is unbounded, the
corners are those of a cone in (t u, t), so that t = 0 stands for a direction.
"""

from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.recourse.copies import Copies
from dromodels.solvers.recourse.program import Vertices
from dromodels.solvers.recourse.stage import Stage, Values

# The number of corners grows with the pieces to the power of half the dimension.
_MOST_DIMENSIONS = 7
_MOST_PIECES = 1000
_MOST_CORNERS = 20_000
_CORNERS_AT_ONCE = 200
# In units in which the outcomes and the loss vary by about 1.
_ROUNDING = 1e-9
_LEAST_WIDTH = 1e-6


class Listing(NamedTuple):
    """The pieces, and the rays that bound the outcomes which have a recourse."""

    pieces: Vertices
    rays: Vertices


def listing(stage: Stage, deadline: Deadline) -> Listing | None:
    """None if there are too many. The stage must have been searched."""
    memory = stage.memory
    if memory.every_vertex is not None:
        return Listing(memory.every_vertex, memory.shared.take(slice(0)))
    if memory.has_too_many_pieces or stage.term.cost_slopes is not None:
        return None
    if not stage.was_listed:
        stage.listing = _Regions(stage).listing(deadline)
        stage.was_listed = True
    return stage.listing


class _Regions:
    """A point is centre + basis @ u. A corner is (t u, t), where t is 1 if u is bounded."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.breach = Stage(stage.term.breach)
        self.centre = stage.mover.starts.mean(axis=0)
        lowest, highest = stage.mover.in_box.reach
        spreads = np.where(lowest < highest, np.fmin(stage.mover.spreads, highest - lowest), 0.0)
        combinations = _read_combinations(stage.rhs[:-1, :-1] * spreads / stage.term.program.units.rows[:, None])
        self.basis = spreads[:, None] * combinations.T
        with np.errstate(invalid="ignore"):
            ends = [
                (end - self.centre) / np.where(spreads > 0, spreads, 1.0) * combinations for end in (lowest, highest)
            ]
        ends = [np.where(combinations == 0, 0.0, end) for end in ends]
        self.lower = np.minimum(*ends).sum(axis=1)
        self.upper = np.maximum(*ends).sum(axis=1)
        self.is_bounded = bool(np.isfinite([self.lower, self.upper]).all())

    def listing(self, deadline: Deadline) -> Listing | None:
        """Too many at one decision are too many at the next. But rounding may spoil only this one."""
        stage = self.stage
        found = Listing(stage.memory.offered, self.breach.memory.offered)
        if not len(self.lower):
            return found
        if len(self.lower) + (not self.is_bounded) > _MOST_DIMENSIONS:
            stage.memory.has_too_many_pieces = True
            return None
        copies = Copies(stage.term.program, _CORNERS_AT_ONCE)
        while not deadline.passed:
            pieces = self._on_corners(stage, found.pieces)
            corners = self._corners(pieces, self._on_corners(self.breach, found.rays))
            if corners is None:
                return None
            if len(corners) > _MOST_CORNERS or found.pieces.size + found.rays.size > _MOST_PIECES:
                stage.memory.has_too_many_pieces = True
                return None
            more = self._missing(corners, pieces, copies)
            if not (more.pieces.size or more.rays.size):
                return found
            grown = Listing(
                *(Vertices.joined(both).commonest(_MOST_PIECES + 1) for both in zip(found, more, strict=True))
            )
            if all(new.size <= old.commonest(old.size).size for new, old in zip(grown, found, strict=True)):
                return None
            found = grown
        return None

    def _on_corners(self, stage: Stage, vertices: Vertices) -> Array:
        """The pieces as linear functions of a corner, without the part of the cost that needs no recourse."""
        recourse = vertices.duals[:, :-1] @ stage.rhs[:-1]
        at_centre = vertices.intercepts + recourse @ np.append(self.centre, 1)
        return np.column_stack([recourse[:, :-1] @ self.basis, at_centre])

    def _corners(self, pieces: Array, rays: Array) -> Array | None:
        """Those of the polytope above the pieces, projected. None if it is flat, or Qhull fails on it."""
        from scipy.spatial import HalfspaceIntersection, QhullError

        pieces = pieces - pieces[pieces[:, -1].argmax()]
        pieces /= np.abs(pieces[:, :-1]).max() or 1.0
        walls = np.concatenate([rays[rays[:, :-1].any(axis=1)], self._limits()])
        # Each row is (t u, t, height, 1), and at most 0.
        halfspaces = np.concatenate(
            [np.pad(pieces, ((0, 0), (0, 2))), np.pad(walls, ((0, 0), (0, 2))), self._lid(pieces)]
        )
        halfspaces[: len(pieces), -2] = -1
        if self.is_bounded:
            halfspaces[:, -1] += halfspaces[:, -3]
            halfspaces = np.delete(halfspaces, -3, axis=1)
        halfspaces /= np.linalg.norm(halfspaces[:, :-1], axis=1, keepdims=True)
        inside = _deepest_point(halfspaces)
        if inside is None:
            return None
        try:
            corners = HalfspaceIntersection(halfspaces, inside, qhull_options="Qx Q12").intersections[:, :-1]
        except QhullError:
            return None
        corners = corners[np.unique(corners.round(9), axis=0, return_index=True)[1]]
        return np.column_stack([corners, np.ones(len(corners))]) if self.is_bounded else corners

    def _limits(self) -> Array:
        """lower ≤ u ≤ upper, as linear functions of a corner."""
        steps = np.eye(len(self.lower))
        limits = np.concatenate([np.column_stack([steps, -self.upper]), np.column_stack([-steps, self.lower])])
        return limits[np.isfinite(limits[:, -1])]

    def _lid(self, pieces: Array) -> Array:
        """What makes the polytope bounded: a greatest height; and for a cone, a cube."""
        n_entries = pieces.shape[1]
        extent = np.append(np.maximum(-self.lower, self.upper), 0) if self.is_bounded else np.ones(n_entries)
        lid = np.append(np.zeros(n_entries), [1, -1 - 2 * (np.abs(pieces[:, :-1]) @ extent[:-1]).max()])
        if self.is_bounded:
            return lid[None]
        cube = np.concatenate([np.eye(n_entries, n_entries + 2), -np.eye(n_entries, n_entries + 2)])
        cube[:-1, -1] = -1
        return np.vstack([lid, cube])

    def _missing(self, corners: Array, pieces: Array, copies: Copies) -> Listing:
        """The vertices of the corners at which the loss is above the pieces, and the rays where it is infinite."""
        stage = self.stage
        is_point = corners[:, -1] > _ROUNDING
        finite = corners[is_point] / corners[is_point, -1:]
        # The cone's tip is no direction.
        is_direction = ~is_point & (np.abs(corners).max(axis=1) > _ROUNDING)
        directions = np.pad(corners[is_direction, :-1], ((0, 0), (0, 1)))
        points = self.centre + finite[:, :-1] @ self.basis.T
        at_points = stage.solve(points, copies)
        is_failing = at_points.breaches > stage.largest_breach / 10
        recourse = at_points.costs - stage.right_hand_sides(points)[:, -1]
        parts = [_above(at_points, recourse, finite, pieces, is_failing)]
        rays = [self.breach.memory.shared.take(slice(0))]
        if is_failing.any():
            rays.append(self.breach.solve(points[is_failing], self.breach.memory.at_samples).vertices)
        if len(directions):
            far = stage.along(directions[:, :-1] @ self.basis.T)
            is_failing = np.isinf(far.costs)
            parts.append(_above(far, far.costs - far.points @ stage.rhs[-1, :-1], directions, pieces, is_failing))
            if is_failing.any():
                rays.append(self.breach.along(far.points[is_failing]).vertices)
        return Listing(Vertices.joined(parts), Vertices.joined(rays))


def _above(values: Values, recourse: Array, corners: Array, pieces: Array, is_failing: Array) -> Vertices:
    rounding = _ROUNDING * (np.abs(corners) @ np.abs(pieces).max(axis=0) + np.abs(pieces[:, :-1]).max())
    return values.vertices.take(~is_failing & ~(recourse <= (corners @ pieces.T).max(axis=1) + rounding))


def _read_combinations(slopes: Array) -> Array:
    """Orthonormal rows that span those of `slopes`. They are coordinates if those will do."""
    is_read = np.abs(slopes).sum(axis=0) > 0
    if not is_read.any():
        return np.zeros((0, len(is_read)))
    read = slopes[slopes.any(axis=1)][:, is_read]
    _, singular_values, rows = np.linalg.svd(read / np.abs(read).max(axis=1, keepdims=True), full_matrices=False)
    rows = rows[singular_values > _ROUNDING**1.5 * singular_values[0]]
    coordinates = np.eye(len(is_read))[is_read]
    return coordinates if len(rows) == len(coordinates) else rows @ coordinates


def _deepest_point(halfspaces: Array) -> Array | None:
    """The centre of the largest ball in the polytope, whose normals have length 1."""
    from scipy.optimize import linprog

    normals = np.column_stack([halfspaces[:, :-1], np.ones(len(halfspaces))])
    found = linprog(-np.eye(normals.shape[1])[-1], normals, -halfspaces[:, -1], bounds=(None, None))
    return found.x[:-1] if found.success and found.x[-1] > _LEAST_WIDTH else None
