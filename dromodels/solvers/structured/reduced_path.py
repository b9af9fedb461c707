"""A path of penalties on many samples. Penalties whose fits are close form a stretch, and share one reduced problem.

The constants are tuned on the benchmarks, and affect only speed.
"""

from collections.abc import Iterator

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.estimate import Fit, estimate_fit
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.sample_reduction import Reduction, nearest_zero, number_to_keep

# The margins of all samples along a stretch take at most 16 MB.
_MOST_MARGINS = 2_000_000
# Along a stretch, at most this many times the number to keep cross the kink. One that is too long is cut to the second.
_MOST_CROSSING = 1.5
_AIMED_CROSSING = 0.7


def solve_reduced_path(margins: Margins, penalties: Array, deadline: Deadline, reduction: float) -> Iterator[Saddle]:
    """The solution for each penalty, in their order."""
    n_kept = number_to_keep(margins)
    first_penalty = penalties[0]
    first = estimate_fit(margins, first_penalty, deadline, None, n_kept)
    while len(penalties):
        stretch, last = _stretch(margins, penalties, first_penalty, first, deadline)
        is_kept = nearest_zero(last.clearances, n_kept)
        starts = np.tile(last.theta, (len(stretch), 1))
        if len(stretch) > 1 and stretch[-1] != first_penalty:
            is_kept |= nearest_zero(first.clearances, n_kept) | _is_crossing(first, last)
            # Along a stretch, θ is about linear in the penalty.
            starts += np.outer((stretch[-1] - stretch) / (stretch[-1] - first_penalty), first.theta - last.theta)
        yield from Reduction(margins, last.values, is_kept, deadline, reduction).solve_batch(stretch, starts.T)
        penalties = penalties[len(stretch) :]
        first_penalty = stretch[-1]
        first = last


def _stretch(
    margins: Margins, penalties: Array, first_penalty: float, first: Fit, deadline: Deadline
) -> tuple[Array, Fit]:
    """The next penalties, up to which few samples cross the kink from the `first` fit; and the last one's fit."""
    n_kept = number_to_keep(margins)
    distances = np.abs(penalties[: max(_MOST_MARGINS // margins.n_samples, 1)] - first_penalty)
    # The last of a stretch must be the furthest.
    count = np.logical_and.accumulate(np.diff(distances, prepend=0) >= 0).sum()
    while True:
        last = estimate_fit(margins, penalties[count - 1], deadline, first.theta, n_kept)
        n_crossing = np.count_nonzero(_is_crossing(first, last))
        if count == 1 or n_crossing <= _MOST_CROSSING * n_kept:
            return penalties[:count], last
        reach = distances[count - 1] * _AIMED_CROSSING * n_kept / n_crossing
        count = max(np.count_nonzero(distances[: count - 1] <= reach), 1)


def _is_crossing(first: Fit, last: Fit) -> Array:
    return (first.values > 0) != (last.values > 0)
