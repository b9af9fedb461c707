"""Samples merged into groups, which only ever split."""

from functools import cached_property

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.losses.sampling import order_statistic, representatives, scattered

# These many samples start in groups of their own. They show the solver how large the data are, which a mean may not.
_FIRST_SINGLETONS = 8
# A coordinate has an offset if it is this many times its spread, among about this many samples.
_OFFSET = 100
_TELLING_SAMPLES = 32


class Partition:
    """`parents[g]` is the group of the previous partition that held group g. Earlier groups keep their numbers."""

    def __init__(self, samples: Array, weights: Array, group_of: Array, parents: Array | None = None) -> None:
        self.samples = samples
        self.sample_weights = weights
        self.group_of = group_of
        self.weights = np.bincount(group_of, weights)
        self.parents = parents

    @classmethod
    def of_singletons(cls, samples: Array, weights: Array) -> "Partition":
        return cls(samples, weights, np.arange(len(weights)))

    @classmethod
    def coarse(cls, samples: Array, weights: Array) -> "Partition":
        if len(weights) <= _FIRST_SINGLETONS:
            return cls.of_singletons(samples, weights)
        group_of = np.zeros(len(weights), np.intp)
        alone = np.unique(scattered(representatives(np.arange(len(weights))))[:_FIRST_SINGLETONS])
        group_of[alone] = 1 + np.arange(len(alone))
        return cls(samples, weights, group_of)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def merges_nothing(self) -> bool:
        return len(self) == len(self.group_of)

    @cached_property
    def means(self) -> Array:
        """Each group's mean sample. Updating sums as samples leave would let an outlier's rounding stay behind."""
        if self.merges_nothing:
            return self.samples[self.group_of.argsort()]
        if has_offset(self.samples):
            return self.samples[0] + self.averaging @ (self.samples - self.samples[0])
        return self.averaging @ self.samples

    @property
    def averaging(self) -> sparse.csc_array:
        """Each sample's share of each group."""
        n_samples = len(self.group_of)
        shares = self.sample_weights / self.weights[self.group_of]
        return sparse.csc_array((shares, self.group_of, np.arange(n_samples + 1)), (len(self), n_samples))

    def totals(self, values: Array) -> Array:
        return np.bincount(self.group_of, values, len(self))

    def means_of(self, values: Array) -> Array:
        return self.totals(self.sample_weights * values) / self.weights

    def minima(self, values: Array) -> Array:
        """The least of each column of the values in each group."""
        order = np.argsort(self.group_of, kind="stable")
        return np.minimum.reduceat(values[order], np.searchsorted(self.group_of[order], np.arange(len(self))))

    def split(self, labels: Array, groups: Array, alone: Array) -> "Partition":
        """Each of the masked groups divided so that its samples have one label, and each sample in `alone` set apart.

        Returns `self` if no group divides.
        """
        is_free = groups[self.group_of]
        if len(alone):
            labels = np.where(is_free, _numbered(labels) + len(alone), -1)
            labels[alone] = np.arange(len(alone))
            is_free[:] = True
        # Each group keeps its number for the label of its last sample.
        kept_labels = np.empty(len(self), labels.dtype)
        kept_labels[self.group_of] = labels
        leaving = np.flatnonzero((labels != kept_labels[self.group_of]) & is_free)
        if not len(leaving):
            return self
        label_numbers = _numbered(labels[leaving])
        n_labels = label_numbers.max() + 1
        keys = self.group_of[leaving] * n_labels + label_numbers
        new_groups = len(self) + _numbered(keys)
        group_of = self.group_of.copy()
        group_of[leaving] = new_groups
        parents = np.arange(new_groups.max() + 1)
        parents[new_groups] = keys // n_labels
        return Partition(self.samples, self.sample_weights, group_of, parents)

    def halved(self, labels: Array, values: Array) -> Array:
        """Labels that also tell apart high and low values, among the samples of a group that have the same label."""
        labels = _numbered(labels)
        cells = _numbered(self.group_of * (labels.max() + 1) + labels)
        means = np.bincount(cells, values) / np.bincount(cells)
        return 2 * labels + (values > means[cells])

    def reweighted(self, weights: Array) -> "Partition":
        return Partition(self.samples, weights, self.group_of, self.parents)


def has_offset(samples: Array) -> bool:
    """Whether some coordinate is far larger than its spread, as Unix times are."""
    some = samples[:: 1 + len(samples) // _TELLING_SAMPLES]
    typical = order_statistic(some, 0.5)
    return bool((np.abs(typical) > _OFFSET * order_statistic(np.abs(some - typical), 0.9)).any())


def _numbered(keys: Array) -> Array:
    """Each key's rank among the distinct keys. Counting small keys is much quicker than sorting them."""
    if keys.min() >= 0 and keys.max() <= 4 * len(keys):
        return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
    return np.unique(keys, return_inverse=True)[1]
