"""Each column's scale, measured so that a few wild values cannot move it.

All of it follows changes of units and offsets, and treats a weight as that many repeats of its row.
"""

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.sampling import weighted_quantile

# Values are clipped at this many upper quartiles of the deviations: 4.6 standard deviations of normal data.
_CLIPPED_BEYOND = 4
# A value is wild beyond this many times the deviations' 0.95-quantile: 20 standard deviations of normal data.
_WILD_BEYOND = 10
# The most distant value never sets a column's scale, unless it holds more than this share of the weight.
_COMMON = 0.25
# Sums of weights, and deviations, that differ by less than this are equal but for rounding.
_TIE = 1e-9


def clipped(samples: Array, weights: Array) -> Array:
    """The samples with each column's far values brought in. Rows of weight 0 have no say."""
    medians, deviations = _medians_and_deviations(samples, weights, 0.75)
    return np.clip(samples, medians - _CLIPPED_BEYOND * deviations, medians + _CLIPPED_BEYOND * deviations)


def standard_deviations(samples: Array, weights: Array) -> Array:
    """That of each clipped column. It is exactly 0 for a constant one."""
    deviations = clipped(samples, weights)
    deviations -= deviations[weights.argmax()].copy()
    deviations -= weights @ deviations
    return np.sqrt(np.einsum("i,ij,ij->j", weights, deviations, deviations))


def wild_rows(samples: Array, weights: Array) -> Array:
    """Which rows hold a value far beyond nearly all the others in its column."""
    medians, deviations = _medians_and_deviations(samples, weights, 0.95)
    return (np.abs(samples - medians) > _WILD_BEYOND * deviations).any(axis=1) & (weights > 0)


def _medians_and_deviations(samples: Array, weights: Array, level: float) -> tuple[Array, Array]:
    rows = np.flatnonzero(weights)
    medians = np.empty(samples.shape[1])
    deviations = np.empty(samples.shape[1])
    for column in range(samples.shape[1]):
        values = samples[rows, column]
        medians[column] = _median(values, weights[rows])
        deviations[column] = _usual_deviation(np.abs(values - medians[column]), weights[rows], level)
    return medians, deviations


def _median(values: Array, weights: Array) -> float:
    """The middle of the medians, so that a change of sign changes nothing."""
    return (weighted_quantile(values, weights, 0.5 - _TIE) + weighted_quantile(values, weights, 0.5 + _TIE)) / 2


def _usual_deviation(deviations: Array, weights: Array, level: float) -> float:
    """A quantile of the deviations other than 0, so that a dummy or a count with many zeros has one too."""
    differs = deviations > 0
    if not differs.any():
        return 0.0
    usual = weighted_quantile(deviations[differs], weights[differs], level - _TIE)
    is_furthest = deviations >= deviations.max() * (1 - _TIE)
    others = deviations[differs & ~is_furthest]
    if len(others) and weights[is_furthest].sum() <= (_COMMON + _TIE) * weights.sum():
        return min(usual, float(others.max()))
    return usual
