"""Where the chords of a logistic loss meet it. Each sample has a column of knots, in its margin."""

import numpy as np

from dromodels.certify.exposure import Exposure
from dromodels.certify.plan import Plan
from dromodels.inputs import Array
from dromodels.losses.logistic import by_sample


def coarse_knots(n_samples: int) -> Array:
    return np.tile([-20.0, -6, -3, -1.5, 0, 1.5, 3, 6, 20], (n_samples, 1)).T


def margins_at(exposure: Exposure, plan: Plan) -> Array:
    return exposure.levels_at(plan)[0][1]


def knots_around(exposure: Exposure, plan: Plan, finest: float) -> Array:
    """Knots that crowd geometrically towards each atom's margin, where the chords must be tight."""
    plan = plan.take(plan.mass > 1e-6 * plan.reweighted(exposure.adversary)[plan.origins])
    gaps = finest * 4.0 ** np.arange(np.ceil(np.log(10 / finest) / np.log(4)) + 1)
    margins = margins_at(exposure, plan)[:, None] + np.r_[-gaps, 0, gaps]
    return by_sample(np.repeat(plan.sites, margins.shape[1]), margins.ravel(), len(exposure.losses))


def refined(knots: Array, sites: Array, chords: Array, margins: Array, errors: Array) -> Array:
    """Split the chords that cause the most error, around the margins that atoms reached on them."""
    used = errors > 0.1 * errors.sum() / max(np.count_nonzero(errors > 1e-3 * errors.max()), 1)
    # A solver spreads a light sample over all its chords, and splitting them all would only harden the program.
    order = np.lexsort((-errors, sites))
    used[order] &= np.arange(len(order)) - np.searchsorted(sites[order], sites[order]) < 2
    sites, ends = sites[used], np.vstack([knots[:1] - 10, knots, knots[-1:] + 10])
    left, right = ends[chords[used], sites], ends[chords[used] + 1, sites]
    # A padded column repeats its last knot, and the last line starts there.
    right = np.where(right > left, right, left + 10)
    added = np.clip(margins[used], left, right)[:, None] + (right - left)[:, None] * np.array(
        [-0.31, -0.07, 0.07, 0.31]
    )
    added = np.where((added > left[:, None]) & (added < right[:, None]), added, (left + right)[:, None] / 2)
    every = np.r_[np.tile(np.arange(knots.shape[1]), len(knots)), np.repeat(sites, added.shape[1])]
    return by_sample(every, np.r_[knots.ravel(), added.ravel()], knots.shape[1])
