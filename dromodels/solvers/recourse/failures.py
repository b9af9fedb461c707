"""Outcomes within the ball's reach at which a decision has no recourse, or breaks a condition.

By how much a recourse fails is itself a recourse, whose vertices are the rays of the first. So its worst outcome is
found and proved like any other, with moves that cost nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.recourse.branching import Branching
from dromodels.solvers.recourse.cells import Cells
from dromodels.solvers.recourse.listing import listing
from dromodels.solvers.recourse.loss import Conditions, RecourseLoss, SampledRecourse
from dromodels.solvers.recourse.minorants import Minorant, minorant_of
from dromodels.solvers.recourse.moves import Mover
from dromodels.solvers.recourse.program import Vertices
from dromodels.solvers.recourse.searching import search
from dromodels.solvers.recourse.stage import Stage

# A round takes the cuts of at most this many broken conditions, the worst first.
_MOST_CONDITIONS = 400
# If the cost does not split, a proof that needs more cells than this is given up.
_CELLS_A_SAMPLE = 2000


class Failures(NamedTuple):
    """Each ray is positive at its outcome, whose last entry is 1; or 0, for a direction.

    They belong to the term with this number, or else to the conditions. `origins` are the samples that reach them.
    """

    term: int | None
    rays: Vertices
    outcomes: Array
    origins: Array

    def in_full(self, loss: RecourseLoss, ambiguity_set: AmbiguitySet) -> Array:
        """The outcomes as `Findings.unserved` has them. Other terms' coordinates stay at the origin's values."""
        points = ambiguity_set.samples[ambiguity_set.rows[self.origins]]
        columns = np.arange(points.shape[1]) if self.term is None else loss.terms[self.term].columns
        is_point = self.outcomes[:, -1:] > 0
        directions = np.zeros(points.shape)
        directions[:, columns] = np.where(is_point, 0.0, self.outcomes[:, :-1])
        points[:, columns] = np.where(is_point, self.outcomes[:, :-1], points[:, columns])
        return np.hstack([points, directions])


def known_failures(sampled: SampledRecourse, strictness: float = 1.0) -> Iterator[Failures]:
    """Those of the conditions, and of the rays found so far. `strictness` divides what is tolerated."""
    found = [_of_conditions(sampled.loss.conditions, strictness)]
    for number, stage in enumerate(sampled.stages):
        if stage.has_met_failures:
            found.append(_of_rays(number, stage, stage.memory.of_breaches.offered, strictness))
    return (failures for failures in found if failures.rays.size)


def search_for_failures(stage: Stage, failing_points: Array) -> None:
    """Learn the rays of these points, and of the worst outcomes that turns of moving and solving find."""
    if not (len(failing_points) or stage.may_fail_by_moves):
        return
    breach = Stage(stage.term.breach)
    if len(failing_points):
        breach.memory.keep(breach.solve(failing_points, breach.memory.at_moved_samples).vertices)
    if stage.may_fail_by_moves:
        breach.memory.keep(breach.endless_moves[0])
        best = search(breach, 0.0)[0]
        breach.memory.keep(best.vertices.take(best.losses > 0))


def prove_no_other_failures(stage: Stage, deadline: Deadline) -> bool:
    """Learn the rays of the worst outcomes. Returns whether no failure can then be missing among the known ones.

    The samples themselves must have a recourse.
    """
    if not stage.may_fail_by_moves:
        return True
    breach = Stage(stage.term.breach)
    if breach.mover.is_separable:
        return _prove_by_coordinate(breach, stage.largest_breach, deadline)
    found = listing(stage, deadline)
    if found is not None:
        breach.memory.keep(found.rays)
    return found is not None or _prove_on_faces(stage, breach, deadline)


def _prove_by_coordinate(breach: Stage, tolerated: float, deadline: Deadline) -> bool:
    if breach.endless_moves[0].size:
        breach.memory.keep(breach.endless_moves[0])
        return True
    branching = Branching(breach, Minorant(breach.mover.in_box, 0.0))
    is_decided = _decides(branching, tolerated, deadline, math.inf)
    breach.memory.keep(branching.found)
    return is_decided


def _prove_on_faces(stage: Stage, breach: Stage, deadline: Deadline) -> bool:
    """For a hard ball that does not split.

    Where a decision only just serves an outcome, each multiple of its ray has the value 0, and no finite number of
    tangents shows that. But a ray that is positive stays so as it grows, until a slope meets the end of its range.
    So only those faces are searched, among rays of any length.
    """
    minorant = minorant_of(breach, 0.0)
    if minorant is None or stage.memory.has_too_many_cells:
        return False
    rays = Stage(replace(breach.term, memory=stage.memory.of_rays))
    n_samples = len(breach.mover.starts)
    branching = Branching(rays, minorant, first_cells=Cells.faces(n_samples, *breach.slope_range[:2]))
    is_decided = _decides(branching, stage.largest_breach, deadline, _CELLS_A_SAMPLE * n_samples)
    stage.memory.has_too_many_cells |= not is_decided
    breach.memory.keep(stage.term.program.as_breaches(branching.found))
    return is_decided


def _decides(branching: Branching, tolerated: float, deadline: Deadline, most_cells: float) -> bool:
    """Whether it finds a failure, or rules one out."""
    upper = branching.upper_bounds(np.zeros(len(branching.mover.starts)), tolerated / 100, deadline, most_cells)
    return bool(upper.max() <= tolerated or branching.levels.max() > tolerated)


def _of_conditions(conditions: Conditions, strictness: float) -> Failures:
    rhs = conditions.rhs
    outcomes, origins = _worst_outcomes(conditions.mover, rhs[:, :-1], rhs[:, -1])
    allowed = conditions.allowances(outcomes) / strictness
    excess = np.einsum("kj,kj->k", rhs, outcomes)
    broken = np.flatnonzero(excess > allowed * outcomes[:, -1])
    broken = broken[np.argsort(allowed[broken] / excess[broken])[:_MOST_CONDITIONS]]
    duals = 1.0 * (broken[:, None] == np.arange(len(rhs)))
    return Failures(None, Vertices(duals, np.zeros(len(broken))), outcomes[broken], origins[broken])


def _of_rays(number: int, stage: Stage, vertices: Vertices, strictness: float) -> Failures:
    breach = Stage(stage.term.breach)
    slopes = breach.slopes(vertices)
    intercepts = breach.intercepts(vertices)
    outcomes, origins = _worst_outcomes(breach.mover, slopes, intercepts)
    excess = np.einsum("kj,kj->k", np.column_stack([slopes, intercepts]), outcomes)
    is_broken = excess > stage.largest_breach / strictness * outcomes[:, -1]
    rays = vertices.take(is_broken)
    rays.duals[:, -1] = 0
    return Failures(number, rays, outcomes[is_broken], origins[is_broken])


def _worst_outcomes(mover: Mover, slopes: Array, intercepts: Array) -> tuple[Array, Array]:
    """For each affine function, the outcome in reach at which it is highest; or a direction in which it never stops."""
    outcomes = np.ones((len(slopes), slopes.shape[1] + 1))
    origins = np.zeros(len(slopes), np.intp)
    is_endless = np.zeros(len(slopes), bool)
    if mover.has_endless_moves and len(slopes):
        rays = mover.rays(slopes)
        is_endless = rays.gains > 0
        outcomes[is_endless] = np.pad(rays.directions[is_endless], ((0, 0), (0, 1)))
    bounded = np.flatnonzero(~is_endless)
    if not len(bounded):
        return outcomes, origins
    highest = np.full(len(bounded), -np.inf)
    for block, levels in mover.levels(slopes[bounded], intercepts[bounded], 0.0, np.zeros(len(mover.starts))):
        is_higher = levels.max(axis=1) > highest
        origins[bounded[is_higher]] = block.start + levels.argmax(axis=1)[is_higher]
        highest = np.maximum(highest, levels.max(axis=1))
    outcomes[bounded, :-1] = mover.starts[origins[bounded]] + mover.best(slopes[bounded], origins[bounded], 0.0).vectors
    return outcomes, mover.numbers[origins]
