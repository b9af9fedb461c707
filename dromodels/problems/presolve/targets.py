"""The numbers in a sample that a decision tries to match: a response, each item's demand, or a return.

These problems' loss is Σⱼ max(lowⱼ rⱼ, highⱼ rⱼ) for the residuals r = target − fitted, plus terms in the decision
alone. So moving a target further from the fit adds the same amount to the loss of every decision on that side of it.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from dromodels.inputs import Array
from dromodels.interfaces import Decision
from dromodels.losses.sampling import representatives, scattered, weighted_quantile

# A target is far beyond this many spreads, which for normal data is about 18 standard deviations.
FAR = 100
# The spread is this quantile of the distances between targets, so that it holds even if most of them are wild.
_SPREAD_LEVEL = 0.1
# Less than this share of the targets is a few, which may all be wild.
_RARE = 0.2
# Targets that are nearly all equal have no spread, and then one length is as good as another.
_ANY_SPREAD = 1.0


class Targets(ABC):
    """Arrays have one row a sample and one column a target. `slopes` holds low and then high.

    `shares` is the part of the samples that a good fit leaves below it.
    """

    def __init__(self, problem: Any, slopes: Any, shares: Any) -> None:
        self.problem = problem
        self.slopes: Array = np.reshape(slopes, (2, -1))
        self.shares: Array = np.atleast_1d(shares)

    @abstractmethod
    def values(self, points: Array) -> Array:
        """The targets of these points."""

    @abstractmethod
    def fitted(self, points: Array, decision: Decision) -> Array:
        """What the decision sets against each target."""

    @abstractmethod
    def with_values(self, points: Array, values: Array) -> Array:
        """The points with other targets, and all else the same."""

    def losses(self, residuals: Array) -> Array:
        """What each residual adds to the loss."""
        return np.where(residuals > 0, self.slopes[1], self.slopes[0]) * residuals

    @cached_property
    def observed(self) -> Array:
        """The targets of the problem's own samples."""
        return self.values(self.problem.ambiguity_set.samples)

    @cached_property
    def centres(self) -> Array:
        """About the best constant fit; but the median if that fit lies among a few outliers, which it then follows."""
        rows = self.problem.ambiguity_set.observed_rows
        weights = self.problem.ambiguity_set.point_weights[rows]
        centres = []
        for values, share, spread in zip(self.observed[rows].T, self.shares, self.spreads, strict=True):
            centre = weighted_quantile(values, weights, share)
            n_near = np.count_nonzero(np.abs(values - centre) <= FAR * spread)
            centres.append(centre if n_near > _RARE * len(values) else weighted_quantile(values, weights, 0.5))
        return np.array(centres)

    @property
    def extents(self) -> Array:
        """A bound on how far any target is from its centre."""
        return np.ptp(self.observed, axis=0)

    @cached_property
    def spreads(self) -> Array:
        """A small, positive distance between targets that no wild one affects."""
        return spreads_of(pair_distances(self.observed, self.problem.ambiguity_set.observed_rows))


def pair_distances(table: Array, rows: Array) -> Array:
    """The distances, column by column, within pairs of these rows."""
    some = table[scattered(representatives(rows))]
    return np.abs(some[1:] - some[:-1]) if len(some) > 1 else np.zeros(some.shape)


def spreads_of(distances: Array) -> Array:
    """A low quantile of each column's distances other than 0."""
    n_pairs, n_columns = distances.shape
    n_ties = (distances == 0).sum(axis=0)
    positions = np.minimum(n_ties + (_SPREAD_LEVEL * (n_pairs - n_ties)).astype(np.intp), n_pairs - 1)
    spreads = np.sort(distances, axis=0)[positions, np.arange(n_columns)]
    is_varied = n_pairs - n_ties > max(_RARE * n_pairs, 2)
    if is_varied.all():
        return spreads
    # A few targets that differ from all the others may all be wild.
    usual = spreads[is_varied].max(initial=0) or _ANY_SPREAD
    return np.where(is_varied | ((spreads > 0) & (spreads < usual)), spreads, usual)
