"""Where the chords of a logistic loss meet it. Each sample has a column of knots, in its margin."""

import numpy as np

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.inputs import Array
from dromodels.losses.logistic import by_sample
from dromodels.losses.sampled_loss import SampledLoss


def coarse_knots(n_samples: int) -> Array:
    return np.tile([-20.0, -6, -3, -1.5, 0, 1.5, 3, 6, 20], (n_samples, 1)).T


def margins_at(sampled_loss: SampledLoss, plan: TransportPlan) -> Array:
    return sampled_loss.levels_at(plan)[0][1]


def knots_around(sampled_loss: SampledLoss, plan: TransportPlan, finest: float) -> Array:
    """Knots that crowd geometrically towards each atom's margin, where the chords must be tight."""
    plan = plan.take(plan.mass > 1e-6 * plan.reweighted(sampled_loss.ambiguity_set)[plan.origins])
    gaps = finest * 4.0 ** np.arange(np.ceil(np.log(10 / finest) / np.log(4)) + 1)
    margins = margins_at(sampled_loss, plan)[:, None] + np.r_[-gaps, 0, gaps]
    return by_sample(np.repeat(plan.destinations, margins.shape[1]), margins.ravel(), len(sampled_loss.losses))


def refined(knots: Array, destinations: Array, chords: Array, margins: Array, errors: Array) -> Array:
    """Split the chords that cause the most error, around the margins that atoms reached on them."""
    used = errors > 0.1 * errors.sum() / max(np.count_nonzero(errors > 1e-3 * errors.max()), 1)
    # A solver spreads a light sample over all its chords, and splitting them all would only harden the program.
    order = np.lexsort((-errors, destinations))
    used[order] &= np.arange(len(order)) - np.searchsorted(destinations[order], destinations[order]) < 2
    destinations, ends = destinations[used], np.vstack([knots[:1] - 10, knots, knots[-1:] + 10])
    left, right = ends[chords[used], destinations], ends[chords[used] + 1, destinations]
    # A padded column repeats its last knot, and the last line starts there.
    right = np.where(right > left, right, left + 10)
    added = np.clip(margins[used], left, right)[:, None] + (right - left)[:, None] * np.array(
        [-0.31, -0.07, 0.07, 0.31]
    )
    added = np.where((added > left[:, None]) & (added < right[:, None]), added, (left + right)[:, None] / 2)
    every = np.r_[np.tile(np.arange(knots.shape[1]), len(knots)), np.repeat(destinations, added.shape[1])]
    return by_sample(every, np.r_[knots.ravel(), added.ravel()], knots.shape[1])
