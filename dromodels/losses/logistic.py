"""The function log(1 + exp(m)) of a margin m, and the lines that lie below and above it."""

from functools import lru_cache

import numpy as np

from dromodels.inputs import Array

# Keeps 0 log 0 at 0.
_LEAST_SHARE = 1e-320
# A chord between equal knots gets this width, which makes it the tangent.
_LEAST_WIDTH = 1e-30


def softplus(margins: Array) -> Array:
    return np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))


def sigmoid(margins: Array) -> Array:
    small = np.exp(-np.abs(margins))
    return np.where(margins > 0, 1.0, small) / (1 + small)


def log_sum_exp(values: Array) -> Array:
    """Along the first axis."""
    top = values.max(axis=0)
    is_below = values < top
    n_other_tops = len(values) - 1 - is_below.sum(axis=0)
    # Leaving out the top value's own 1 keeps small results accurate.
    return top + np.log1p(np.where(is_below, np.exp(values - top), 0.0).sum(axis=0) + n_other_tops)


def entropy(shares: Array) -> Array:
    """−Σ σ log σ along the first axis. log-sum-exp(v) ≥ σ·v + entropy(σ) for all probabilities σ."""
    return -(shares * np.log(np.maximum(shares, _LEAST_SHARE))).sum(axis=0)


def tangent_lines(margins: Array) -> tuple[Array, Array]:
    """Slopes and intercepts of the tangents at margins along the first axis, between the two asymptotes."""
    end = np.ones_like(margins[:1])
    slopes = np.concatenate([np.zeros_like(end), sigmoid(margins), end])
    return slopes, entropy(np.stack([slopes, 1 - slopes]))


def chord_lines(knots: Array) -> tuple[Array, Array]:
    """Slopes and intercepts of lines whose maximum is at least the function, and equal to it at the knots.

    Knots do not decrease along the first axis. The end lines have the asymptotes' slopes, 0 and 1.
    """
    heights = softplus(knots)
    widths = np.maximum(np.diff(knots, axis=0), _LEAST_WIDTH)
    # The difference of two heights would lose the slope of a short chord.
    short_rises = np.log1p(sigmoid(knots[:-1]) * np.expm1(np.minimum(widths, 1)))
    rises = np.where(widths < 1, short_rises, np.diff(heights, axis=0))
    end = np.ones_like(knots[:1])
    slopes = np.concatenate([np.zeros_like(end), np.minimum(rises / widths, 1), end])
    knot_on_line = np.append(0, np.arange(len(knots)))
    return slopes, heights[knot_on_line] - slopes * knots[knot_on_line]


@lru_cache(maxsize=4)
def fine_chords(count: int) -> tuple[Array, Array]:
    """Chords that lie at most (π / count)² / 4 above the function anywhere."""
    angles = np.linspace(0, np.pi / 2, count + 1)[1:-1]
    return chord_lines(2 * np.log(np.tan(angles)))
