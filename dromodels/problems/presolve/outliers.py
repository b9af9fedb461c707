"""Targets that lie far from all the others, and the part of their loss that no sensible decision changes."""

import math
from dataclasses import dataclass

import numpy as np

from dromodels.ambiguity.transport_stages import FiniteTransport
from dromodels.certificate.bounds import WorstCaseBounds
from dromodels.inputs import Array
from dromodels.interfaces import Decision
from dromodels.problems.presolve.targets import FAR, Targets

# Bounds are right to about this share of their size, so a larger constant in them hides the rest.
_ROUNDING = 1e-12
# Outliers that multiply the loss by less than this cost a solver at most a digit.
_HARMLESS_FACTOR = 10


@dataclass(frozen=True, eq=False)
class Outliers:
    """`rows` are the samples with a far target. `dominate` if these make up most of the loss, or could."""

    targets: Targets
    rows: Array
    dominate: bool

    @classmethod
    def of(cls, targets: Targets | None) -> "Outliers | None":
        if targets is None:
            return None
        ambiguity_set = targets.problem.ambiguity_set
        limits = FAR * targets.spreads
        if (targets.extents <= limits).all():
            return None
        deviations = targets.observed - targets.centres
        is_far = np.abs(deviations) > limits
        takes_part = ambiguity_set.destinations
        rows = takes_part[is_far[takes_part].any(axis=1)]
        if not len(rows):
            return None
        weights = ambiguity_set.weights
        if isinstance(ambiguity_set.transport_stage, FiniteTransport):
            # Mass can reach points that have no weight of their own.
            weights = np.full(len(deviations), 1 / len(deviations))
        ordinary = weights @ np.abs(targets.losses(np.clip(deviations, -limits, limits))).sum(axis=1)
        heights = np.abs(targets.losses(deviations[rows])).sum(axis=1)
        # An adversary that shifts mass can give an outlier far more than its weight.
        total = heights.max() / _HARMLESS_FACTOR if ambiguity_set.shifts_mass else weights[rows] @ heights
        return cls(targets, rows, bool(total > _HARMLESS_FACTOR * ordinary))

    def excess(self, samples: Array, decision: Decision) -> Array:
        """Each sample's loss beyond `FAR` times the spread, and `FAR` times what the decision changes of it."""
        targets = self.targets
        points = samples[self.rows]
        fitted = targets.fitted(points, decision)
        residuals = targets.values(points) - fitted
        limits = FAR * (targets.spreads + np.abs(fitted - targets.centres))
        excess = np.zeros(samples.shape[0])
        excess[self.rows] = targets.losses(residuals - np.clip(residuals, -limits, limits)).sum(axis=1)
        return excess

    def gap_without_them(self, lower: float, bounds: WorstCaseBounds, decision: Decision) -> float:
        """The gap over the size that the loss has without the outliers' excess."""
        sampled_loss = bounds.sampled_loss
        excess = self.excess(sampled_loss.ambiguity_set.samples, decision)
        if not excess.any():
            return 0.0
        worst = bounds.distribution
        if worst is None or not math.isfinite(bounds.upper - lower):
            return math.inf
        mass = worst.plan.mass
        destinations = worst.plan.destinations
        size = max(mass @ np.abs(worst.atom_losses - excess[destinations]), sampled_loss.resolution)
        return float((abs(bounds.upper - lower) + _ROUNDING * (mass @ np.abs(excess[destinations]))) / size)
