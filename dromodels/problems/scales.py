"""Each column's scale, measured so that a few wild values cannot move it.

All of it follows changes of units and offsets, and treats a weight as that many repeats of its row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.sampling import blocks, weighted_quantile
from dromodels.sparsity import Matrix, is_sparse, less_offsets, rows_of_entries, with_entries

# Values are clipped at this many upper quartiles of the deviations: 4.6 standard deviations of normal data.
_CLIPPED_BEYOND = 4
# A value is wild beyond this many times the deviations' 0.95-quantile: 20 standard deviations of normal data.
_WILD_BEYOND = 10
# The most distant value never sets a column's scale, unless it holds more than this share of the weight.
_COMMON = 0.25
# Sums of weights, and deviations, that differ by less than this are equal but for rounding.
_TIE = 1e-9


class _Columns(NamedTuple):
    """Some columns' values, each with its weight. Rows of the table need not line up."""

    numbers: Array | slice
    values: Array
    weights: Array


def clipped(samples: Matrix, weights: Array) -> Matrix:
    """The samples with each column's far values brought in. Rows of weight 0 have no say."""
    medians, deviations = _medians_and_deviations(samples, weights, 0.75)
    limits = _CLIPPED_BEYOND * deviations
    if not is_sparse(samples):
        return np.clip(samples, medians - limits, medians + limits)
    centred = less_offsets(samples, medians)
    limits = limits[centred.indices]
    return less_offsets(with_entries(centred, np.clip(centred.data, -limits, limits)), -medians)


def standard_deviations(samples: Matrix, weights: Array) -> Array:
    """That of each clipped column. It is exactly 0 for a constant one."""
    found = np.empty(samples.shape[1])
    for numbers, values, shares in _by_columns(samples, weights):
        deviations = values - _medians(values, shares)
        limits = _CLIPPED_BEYOND * _usual_deviations(np.abs(deviations), shares, 0.75)
        deviations = np.clip(deviations, -limits, limits)
        deviations -= (shares * deviations).sum(axis=0)
        found[numbers] = np.sqrt((shares * deviations**2).sum(axis=0))
    return found


def wild_rows(samples: Matrix, weights: Array) -> Array:
    """Which rows hold a value far beyond nearly all the others in its column."""
    medians, deviations = _medians_and_deviations(samples, weights, 0.95)
    limits = _WILD_BEYOND * deviations
    distances = abs(less_offsets(samples, medians))
    if is_sparse(samples):
        is_wild = np.zeros(len(weights), bool)
        is_wild[rows_of_entries(distances)[distances.data > limits[distances.indices]]] = True
    else:
        is_wild = (distances > limits).any(axis=1)
    return is_wild & (weights > 0)


def _medians_and_deviations(samples: Matrix, weights: Array, level: float) -> tuple[Array, Array]:
    medians = np.empty(samples.shape[1])
    deviations = np.empty(samples.shape[1])
    for numbers, values, shares in _by_columns(samples, weights):
        medians[numbers] = _medians(values, shares)
        deviations[numbers] = _usual_deviations(np.abs(values - medians[numbers]), shares, level)
    return medians, deviations


def _by_columns(samples: Matrix, weights: Array) -> Iterator[_Columns]:
    """The rows of positive weight, a block of columns at a time."""
    rows = np.flatnonzero(weights)
    if is_sparse(samples):
        yield from _by_sparse_columns(samples[rows].tocsc(), weights[rows])
        return
    for block in blocks(samples.shape[1], len(rows)):
        values = np.asfortranarray(samples[rows, block])
        yield _Columns(block, values, np.broadcast_to(weights[rows, None], values.shape))


def _by_sparse_columns(samples: Matrix, weights: Array) -> Iterator[_Columns]:
    """Columns of about equal length go together. After its entries, each has a 0 with the weight of all its zeros."""
    counts = np.diff(samples.indptr)
    # Places beyond a column's entries point to this last one.
    values = np.append(samples.data, 0.0)
    entry_weights = np.append(weights[samples.indices], 0.0)
    _, magnitudes = np.frexp(counts)
    for magnitude in np.unique(magnitudes):
        numbers = np.flatnonzero(magnitudes == magnitude)
        places = np.arange(counts[numbers].max() + 1)[:, None]
        entries = np.where(places < counts[numbers], samples.indptr[numbers] + places, -1)
        shares = entry_weights[entries]
        shares[-1] = np.where(counts[numbers] < len(weights), np.maximum(weights.sum() - shares.sum(axis=0), 0), 0)
        yield _Columns(numbers, values[entries], shares)


def _medians(values: Array, weights: Array) -> Array:
    """The middle of each column's medians, so that a change of sign changes nothing."""
    return weighted_quantile(values, weights, np.array([0.5 - _TIE, 0.5 + _TIE])[:, None, None]).mean(axis=0)


def _usual_deviations(deviations: Array, weights: Array, level: float) -> Array:
    """A quantile of each column's deviations other than 0, so that a dummy or a count with many zeros has one too."""
    deviations = np.where(weights > 0, deviations, 0.0)
    usual = weighted_quantile(deviations, np.where(deviations > 0, weights, 0.0), level - _TIE)
    is_furthest = deviations >= deviations.max(axis=0) * (1 - _TIE)
    next_furthest = np.where(is_furthest, 0.0, deviations).max(axis=0)
    is_rare = (weights * is_furthest).sum(axis=0) <= (_COMMON + _TIE) * weights.sum(axis=0)
    return np.where(is_rare & (next_furthest > 0), np.minimum(usual, next_furthest), usual)
