"""Ways to visit many samples in little memory or time: block by block, or by a few that stand for all."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dromodels.inputs import Array

# A block of this many numbers takes 2 MB, so that it stays in the cache between passes.
_BLOCK_CELLS = 2**18
# Enough rows to estimate a median or a decile, and few enough to cost nothing.
_REPRESENTATIVES = 256
_GOLDEN_RATIO = (np.sqrt(5) - 1) / 2
# Its multiples fill [0, 1) evenly, and never fall into step with periodic data.
_POSITIONS = np.sort(np.arange(_REPRESENTATIVES) * _GOLDEN_RATIO % 1)
# Its multiples by squares pass for random numbers, and spare the import of `numpy.random`.
_SCATTERED = np.arange(_REPRESENTATIVES) ** 2 * _GOLDEN_RATIO % 1


def blocks(n_samples: int, cells_per_sample: int) -> Iterator[slice]:
    """Consecutive slices that cover the samples."""
    length = max(_BLOCK_CELLS // max(cells_per_sample, 1), 1)
    for start in range(0, n_samples, length):
        yield slice(start, start + length)


def fits_one_block(n_cells: int) -> bool:
    return n_cells <= _BLOCK_CELLS


def representatives(rows: Array) -> Array:
    """All of the rows if they are few, or else a few hundred that are spread evenly over them."""
    if len(rows) <= _REPRESENTATIVES:
        return rows
    return rows[(_POSITIONS * len(rows)).astype(np.intp)]


def scattered(rows: Array) -> Array:
    """At most a few hundred rows, in a fixed order that separates neighbours."""
    return rows[_SCATTERED[: len(rows)].argsort()]


def weighted_quantile(values: Array, weights: Array, level: Any) -> Any:
    """The least value with at least this share of the weight at or below it.

    A table has one for each column. Several levels may lie along the first of three axes, and then give a row each.
    """
    if values.ndim == 1 and weights.min() == weights.max():
        # Equal weights need no sort.
        position = _first_to_reach(weights, level)
        return float(np.partition(values, position)[position])
    order = values.argsort(axis=0)
    if values.ndim == 1:
        return float(values[order[_first_to_reach(weights[order], level)]])
    columns = np.arange(values.shape[1])
    reached = (weights[order] if weights.ndim == 1 else weights[order, columns]).cumsum(axis=0)
    positions = np.count_nonzero(reached[:-1] < level * reached[-1], axis=-2)
    return values[order[positions, columns], columns]


def _first_to_reach(weights: Array, level: float) -> int:
    reached = weights.cumsum()
    return int(reached[:-1].searchsorted(level * reached[-1]))


def sums_before(terms: Array) -> Array:
    """For each entry, the sum of those before it in its row."""
    sums = np.zeros(terms.shape)
    np.cumsum(terms[:, :-1], axis=1, out=sums[:, 1:])
    return sums


def order_statistic(values: Array, level: float) -> Array:
    """The entry along the first axis with about this share below it. `np.quantile` takes ten times as long."""
    position = int(level * (len(values) - 1))
    return np.partition(values, position, axis=0)[position]


def by_sample(samples: Array, values: Array, n_samples: int) -> Array:
    """Each sample's distinct values in a column, in order, padded with its last. 0 if it has none."""
    absent = np.setdiff1d(np.arange(n_samples), samples)
    samples = np.append(samples, absent)
    values = np.append(values, np.zeros(len(absent)))
    samples, values = np.unique(np.column_stack([samples, values]), axis=0).T
    counts = np.bincount(samples.astype(int))
    firsts = np.cumsum(counts) - counts
    return values[firsts + np.minimum(np.arange(counts.max())[:, None], counts - 1)]
