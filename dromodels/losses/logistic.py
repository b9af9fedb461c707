"""Two-class logistic loss log(1 + exp(m)) between tangents and chords in the margin m."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.inputs import Array
from dromodels.losses.pieces import Pieces

# Beyond this margin the loss is its asymptote, to rounding.
FAR = 40.0


def softplus(margins: Array) -> Array:
    return np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))


def sigmoid(margins: Array) -> Array:
    small = np.exp(-np.abs(margins))
    return np.where(margins > 0, 1.0, small) / (1 + small)


def entropy(shares: Array) -> Array:
    """−Σ σ log σ along the first axis. log-sum-exp(v) ≥ σ·v + entropy(σ) for all probabilities σ."""
    return -(shares * np.log(np.maximum(shares, 1e-320))).sum(axis=0)


def has_finite_program(ambiguity_set: AmbiguitySet) -> bool:
    """Whether the worst case of logistic loss is a finite conic program."""
    transport = ambiguity_set.transport
    if transport is None:
        return True
    return ambiguity_set.support is None and (transport.is_hard or transport.penalty.linear_rate is not None)


def chord_lines(knots: Array) -> tuple[Array, Array]:
    """Slopes and intercepts of lines whose maximum is at least the loss, and equal to it at the knots.

    Knots do not decrease along the first axis. The end lines have the asymptotes' slopes, 0 and 1.
    """
    left, right, heights = knots[:-1], knots[1:], softplus(knots)
    width = np.maximum(right - left, 1e-30)
    # The difference of two heights would lose the slope of a short chord.
    rise = np.where(width < 1, np.log1p(sigmoid(left) * np.expm1(np.minimum(width, 1))), np.diff(heights, axis=0))
    slopes = np.concatenate([0 * knots[:1], np.minimum(rise / width, 1), 0 * knots[:1] + 1])
    anchors = np.r_[0, np.arange(len(knots))]
    return slopes, heights[anchors] - slopes * knots[anchors]


@lru_cache(maxsize=4)
def fine_chords(count: int) -> tuple[Array, Array]:
    """Chords that lie at most (π / count)² / 4 above the loss anywhere."""
    angles = np.linspace(0, np.pi / 2, count + 1)[1:-1]
    return chord_lines(2 * np.log(np.tan(angles)))


def margin_signs(term: Pieces) -> Array:
    """±1 for each sample: its margin over the term's one score. Slot 1 holds the margin."""
    return term.factors[term.offered[1]]


def _with_lines(term: Pieces, slopes: Array, intercepts: Array) -> Pieces:
    offered = np.arange(slopes.size).reshape(slopes.shape)
    repeated = np.vstack([np.zeros(slopes.shape[1], bool), slopes[1:] == slopes[:-1]])
    offered = np.maximum.accumulate(np.where(repeated, 0, offered), axis=0)
    factors = (slopes * margin_signs(term)).ravel()
    return replace(
        term,
        score_of=np.zeros(len(factors), int),
        factors=factors,
        constants=intercepts.ravel(),
        offered=offered,
        smooth=False,
    )


def chords(term: Pieces, knots: Array) -> Pieces:
    """A piecewise-linear loss above `term`. Column i holds the knots of sample i, padded with its last."""
    slopes, intercepts = chord_lines(knots)
    # Padding gives chords of no width, which are tangents. Make them repeats of the last line.
    padding = np.pad(knots[:-1] == knots[-1], ((1, 1), (0, 0)))
    return _with_lines(term, np.where(padding, 1.0, slopes), np.where(padding, intercepts[-1], intercepts))


def tangents(term: Pieces, margins: Array) -> Pieces:
    """A piecewise-linear loss below `term`: its asymptotes, and tangents at each sample's margins."""
    slopes = np.pad(sigmoid(margins), ((1, 1), (0, 0)), constant_values=((0, 1), (0, 0)))
    return _with_lines(term, slopes, entropy(np.stack([slopes, 1 - slopes])))


def by_sample(destinations: Array, margins: Array, n_samples: int) -> Array:
    """Each sample's distinct margins in a column, in order, padded with its last. 0 if it has none."""
    absent = np.setdiff1d(np.arange(n_samples), destinations)
    pairs = np.unique(np.c_[np.r_[destinations, absent], np.r_[np.clip(margins, -FAR, FAR), 0.0 * absent]], axis=0)
    counts = np.bincount(pairs[:, 0].astype(int))
    depth = np.minimum(np.arange(counts.max())[:, None], counts - 1)
    return pairs[np.cumsum(counts) - counts + depth, 1]
