"""A problem with its far targets pulled in, as far as that leaves the adversary the same choices."""

from dataclasses import dataclass

import numpy as np

from dromodels.ambiguity.supports import Box, Support
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, SampledProblem
from dromodels.problems.presolve.outliers import Outliers
from dromodels.problems.presolve.targets import FAR
from dromodels.problems.presolve.variants import with_ambiguity_set
from dromodels.sparsity import with_rows_replaced

# A residual below this share of a pulled target's distance is on the kink, to a solver's accuracy.
_ON_KINK = 1e-3
# An interior-point solver leaves less than this share of a sample's mass where it does not belong.
_NEGLIGIBLE_SHARE = 1e-6
# Pulling a bound in with its sample changes their distance by this share of their sizes.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Pulled:
    """In `problem`, the targets of the outliers' rows lie no further from their centres than about `limits`.

    `sides` is ±1 for those that were moved and 0 for the others. `heights` is the loss that each sample lost.
    """

    outliers: Outliers
    problem: SampledProblem
    limits: Array
    sides: Array
    heights: Array

    @property
    def original(self) -> SampledProblem:
        return self.outliers.targets.problem

    @classmethod
    def of(cls, outliers: Outliers, limits: Array | None = None) -> "Pulled | None":
        """None if no target is beyond its limit, or if the support is in the way."""
        targets = outliers.targets
        ambiguity_set = targets.problem.ambiguity_set
        points = ambiguity_set.samples[outliers.rows]
        values = targets.values(points)
        deviations = values - targets.centres
        if limits is None:
            limits = np.broadcast_to(FAR * targets.spreads, values.shape)
        sides = np.where(np.abs(deviations) > limits, np.sign(deviations), 0.0)
        if not sides.any():
            return None
        beyond = np.maximum(np.abs(deviations) - limits, 0)
        kept = _kept_near_a_bound(outliers, sides, limits)
        if ambiguity_set.shifts_mass:
            kept = kept + _kept_for_the_ranking(outliers, sides * beyond, limits)
        distances = limits + np.minimum(kept, beyond)
        pulled_values = np.where(sides != 0, targets.centres + sides * distances, values)
        is_moved = sides.any(axis=1)
        moved_points = targets.with_values(points[is_moved], pulled_values[is_moved])
        samples = with_rows_replaced(ambiguity_set.samples, outliers.rows[is_moved], moved_points)
        support = ambiguity_set.support
        if isinstance(support, Box):
            support = _pulled_box(support, points, samples[outliers.rows], limits)
        elif support is not None and not _leaves_room(support, outliers, [values, pulled_values], sides * limits / 2):
            return None
        heights = np.zeros(samples.shape[0])
        heights[outliers.rows] = targets.losses(values - pulled_values).sum(axis=1)
        return cls(
            outliers, with_ambiguity_set(targets.problem, samples=samples, support=support), limits, sides, heights
        )

    def reached(self, candidate: Candidate) -> Array:
        """Which pulled targets are no longer clearly on their side of the fit, before or after the adversary's move."""
        rows = self.outliers.rows
        samples = self.problem.ambiguity_set.samples
        is_reached = self._is_across(np.arange(len(rows)), samples[rows], candidate)
        plan = candidate.plan
        if plan is not None and plan.moves is not None:
            atoms = _heavy_atoms(plan)
            atoms = atoms.take(np.isin(atoms.destinations, rows))
            positions = np.searchsorted(rows, atoms.destinations)
            np.logical_or.at(is_reached, positions, self._is_across(positions, atoms.points(samples), candidate))
        return is_reached

    def has_the_same_room(self, plan: TransportPlan) -> bool:
        """Whether every facet that stops a move, from the pulled sample or the true one, is equally far from both."""
        true = self.original.ambiguity_set
        pulled = self.problem.ambiguity_set
        if true.support is None or pulled.support is None:
            return True
        atoms = _heavy_atoms(plan)
        columns = np.arange(true.samples.shape[1])
        normals, true_bounds = true.support.facets(columns)
        _, pulled_bounds = pulled.support.facets(columns)
        starts = pulled.samples[atoms.destinations]
        true_slacks = true_bounds - true.samples[atoms.destinations] @ normals.T
        pulled_slacks = pulled_bounds - starts @ normals.T
        rounding = _ROUNDING * (np.abs(pulled_bounds) + np.abs(starts) @ np.abs(normals).T)
        is_equally_far = np.abs(true_slacks - pulled_slacks) <= rounding

        # A sample that starts on a facet is stopped without moving at all, so the clearance has a floor.
        advances = (atoms.points(pulled.samples) - starts) @ normals.T
        clearances = _ON_KINK * (np.abs(advances) + self.outliers.targets.spreads.min() * np.abs(normals).max(axis=1))
        stays_clear = advances + clearances < np.minimum(true_slacks, pulled_slacks)
        return bool((is_equally_far | stays_clear).all())

    def _is_across(self, positions: Array, points: Array, candidate: Candidate) -> Array:
        targets = self.outliers.targets
        residuals = targets.values(points) - targets.fitted(points, candidate.decision)
        sides = self.sides[positions]
        return (sides != 0) & (sides * residuals < _ON_KINK * self.limits[positions])

    def let_out(self, is_reached: Array) -> "Pulled | None":
        """The same with these targets further out. Their distance in spreads is squared, so that rounds are few."""
        further = self.limits**2 / self.outliers.targets.spreads
        return Pulled.of(self.outliers, np.where(is_reached, further, self.limits))


def _heavy_atoms(plan: TransportPlan) -> TransportPlan:
    return plan.take(plan.mass > _NEGLIGIBLE_SHARE * np.bincount(plan.destinations, plan.mass)[plan.destinations])


def _kept_for_the_ranking(outliers: Outliers, beyond: Array, limits: Array) -> Array:
    """How much of its distance beyond the limit each target keeps, so that the highest loss stays the highest.

    Samples that nearly tie for it keep their differences, since the decision can change their order.
    """
    targets = outliers.targets
    heights = targets.losses(beyond).sum(axis=1)
    lead = 2 * float((np.abs(targets.slopes).max(axis=0) * limits).sum(axis=1).max())
    kept_heights = np.clip(heights - heights.max() + lead, 0, np.maximum(heights, 0))
    return np.abs(beyond) * (kept_heights / np.where(heights > 0, heights, 1.0))[:, None]


def _kept_near_a_bound(outliers: Outliers, sides: Array, limits: Array) -> Array:
    """The same for a target near the box's bound. That bound is pulled in with it, and must leave the others room."""
    targets = outliers.targets
    ambiguity_set = targets.problem.ambiguity_set
    if not isinstance(ambiguity_set.support, Box):
        return np.zeros(sides.shape)
    points = ambiguity_set.samples[outliers.rows]
    nearer = targets.with_values(points, np.where(sides != 0, targets.centres, targets.values(points)))
    rooms = _outward_rooms(ambiguity_set.support, points, nearer)
    if rooms.shape != sides.shape:
        rooms = rooms.min(axis=1, keepdims=True)
    return np.maximum(limits - rooms, 0)


def _outward_rooms(box: Box, points: Array, pulled: Array) -> Array:
    """How far each coordinate is from the bound that it was pulled away from; infinite if it was not pulled."""
    rooms = np.where(points > pulled, box.upper - points, points - box.lower)
    return np.where(points != pulled, rooms, np.inf)


def _pulled_box(box: Box, points: Array, pulled: Array, limits: Array) -> Box:
    """The box in which a pulled point that was near a bound is as near as before."""
    rooms = _outward_rooms(box, points, pulled)
    is_near = rooms < limits
    is_high = is_near & (points > pulled)
    is_low = is_near & (points < pulled)
    upper = np.where(is_high.any(axis=0), np.where(is_high, pulled + rooms, -np.inf).max(axis=0), box.upper)
    lower = np.where(is_low.any(axis=0), np.where(is_low, pulled - rooms, np.inf).min(axis=0), box.lower)
    return Box(np.minimum(lower, pulled.min(axis=0)), np.maximum(upper, pulled.max(axis=0)))


def _leaves_room(support: Support, outliers: Outliers, places: list[Array], moves: Array) -> bool:
    """Whether the targets can make these moves, both ways, from each of these places."""
    targets = outliers.targets
    points = targets.problem.ambiguity_set.samples[outliers.rows]
    ends = [targets.with_values(points, values + way * moves) for values in places for way in (-1, 1)]
    return not support.excess(np.concatenate(ends)).any()
