"""The global maximum of rise(x) − cost(x) over an interval, for many samples at once. Both functions are convex.

A best move is such a maximum, and it can have several local ones. On any interval the rise lies below its chord, and
a line less the cost has a known maximum. So branch and bound closes in, with an error that falls as the width squared.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.inputs import Array

# Each round cuts an interval at these shares of its width.
_CUTS = np.linspace(0, 1, 5)
# This many rounds shrink an interval to the rounding of its ends.
_MOST_ROUNDS = 26
# A nearly flat objective leaves ever more intervals open. Beyond this many for each sample, their bounds must do.
_MOST_INTERVALS = 64
# The search for the price needs values that are right to ten digits.
_GAP = 1e-12


class ConvexCost(NamedTuple):
    """`best_for(slopes)` is the x that maximises slope · x − value(x)."""

    value: Callable[[Array], Array]
    best_for: Callable[[Array], Array]


class Maxima(NamedTuple):
    """`upper` is never below the maximum, and `arguments` come nearest to it."""

    upper: Array
    arguments: Array


def global_maxima(
    rise: Callable[[Array, Array], Array], cost: ConvexCost, low: Array, high: Array, gap: float = _GAP
) -> Maxima:
    """`rise(x, samples)` takes a row of points for each of these samples, which may repeat."""
    n_samples = len(low)
    samples = np.arange(n_samples)
    upper = np.full(n_samples, -np.inf)
    best = np.full(n_samples, -np.inf)
    arguments = low.copy()
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        points = low[:, None] + (high - low)[:, None] * _CUTS
        heights = rise(points, samples)
        values = heights - cost.value(points)
        np.fmax.at(best, samples, values.max(axis=1))
        intervals, cuts = np.nonzero(values == best[samples, None])
        arguments[samples[intervals]] = points[intervals, cuts]

        bounds = _chord_bounds(points, heights, cost)
        is_open = bounds > (best[samples] + gap * np.abs(heights).min(axis=1))[:, None]
        if not rounds_left or is_open.sum() > _MOST_INTERVALS * n_samples:
            is_open[:] = False
        np.maximum.at(upper, samples, np.where(is_open, -np.inf, bounds).max(axis=1))
        intervals, parts = np.nonzero(is_open)
        if not len(intervals):
            break
        samples = samples[intervals]
        low = points[intervals, parts]
        high = points[intervals, parts + 1]
    # Overflow shows as NaN, and then nothing is known.
    return Maxima(np.where(np.isnan(upper), np.inf, np.maximum(upper, best)), arguments)


def _chord_bounds(points: Array, heights: Array, cost: ConvexCost) -> Array:
    """The maximum of the chord less the cost, between each two neighbouring points."""
    left = points[:, :-1]
    right = points[:, 1:]
    slopes = np.diff(heights, axis=1) / np.maximum(right - left, TINY)
    peaks = np.clip(cost.best_for(slopes), left, right)
    return heights[:, :-1] + slopes * (peaks - left) - cost.value(peaks)
