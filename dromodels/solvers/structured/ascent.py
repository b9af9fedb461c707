"""Projected gradient ascent on L(zᵢ + Δ) − λ cost(‖Δ‖), for all samples at once: their c-transforms from below.

At each step the gradient says which distance pays. The move goes up the gradient, in the ball's own norm, and is then
projected onto the moves of that length and onto the support. A full step is exact for an affine loss. A step that does
not raise a sample's objective is undone, and that sample's next one is half as long.
"""

import math
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.inputs import Array
from dromodels.losses.linear_moves import LinearMoves
from dromodels.losses.loss import SampledLoss

# The longest move is that on which this share of the mass would spend the whole budget.
_LEAST_MASS = 1e-7
# A step makes a move at most this many times as long, so that a loss that levels off is not overshot by far.
_MOST_GROWTH = 8.0
# A sample rests once a step promises less than this share of the loss's size.
_NEGLIGIBLE_RISE = 1e-11
# After a step that succeeds, the next is this many times as long, up to a full one.
_LENGTHENING = 1.25


class Points(NamedTuple):
    """One move for each sample of positive weight, with its cost, and the loss and its gradient where it ends."""

    vectors: Array
    costs: Array
    losses: Array
    gradients: Array


class Ascent:
    """Every move that it returns ends inside the support."""

    def __init__(self, sampled_loss: SampledLoss, stage: NormTransport) -> None:
        ambiguity_set = sampled_loss.ambiguity_set
        self.sampled_loss = sampled_loss
        self.transport = stage.transport
        self.norm = stage.transport.norm
        self.support = stage.support
        self.linear_moves = LinearMoves.within_box(ambiguity_set, stage.transport)
        self.origins = ambiguity_set.rows
        self.starts = ambiguity_set.samples[ambiguity_set.active]
        self.common_distance = ambiguity_set.common_distance
        self.longest = stage.transport.delta + stage.transport.reach(ambiguity_set.budget / _LEAST_MASS)

    def at_samples(self) -> Points:
        return self._evaluated(np.zeros(self.starts.shape), slice(None))

    def far_along(self, slopes: Array) -> Points:
        """As far up these slopes as any mass can go."""
        vectors = self.longest * self.norm.steepest(slopes)
        return self._evaluated(self._projected(vectors, slice(None), self.longest), slice(None))

    def climbed(self, start: Points, price: float, n_steps: int) -> Points:
        """Points that are at least as good at this price."""
        points = Points(*(array.copy() for array in start))
        negligible = _NEGLIGIBLE_RISE * self.sampled_loss.size
        samples = np.flatnonzero(np.isfinite(points.losses))
        step_sizes = np.ones(len(self.starts))
        for _ in range(n_steps):
            here = Points(*(array[samples] for array in points))
            targets = self._targets(here, samples, price)
            rises = np.einsum("ij,ij->i", here.gradients, targets - here.vectors)
            promises = rises - price * (self._costs(targets) - here.costs)
            goes_on = step_sizes[samples] * promises > negligible
            samples = samples[goes_on]
            if not len(samples):
                break
            vectors = self._stepped(here.vectors[goes_on], targets[goes_on], samples, step_sizes[samples])
            trial = self._evaluated(vectors, samples)
            is_better = trial.losses - price * trial.costs > (here.losses - price * here.costs)[goes_on]
            for array, new in zip(points, trial, strict=True):
                array[samples[is_better]] = new[is_better]
            step_sizes[samples] = np.minimum(step_sizes[samples] * np.where(is_better, _LENGTHENING, 0.5), 1)
        return points

    def _targets(self, here: Points, samples: Array, price: float) -> Array:
        """The best moves if the loss were affine."""
        longest = np.minimum(_MOST_GROWTH * (self.norm.value(here.vectors) + self.common_distance), self.longest)
        return self.linear_moves.vectors(self.starts[samples], here.gradients, max(price, TINY), longest)

    def _stepped(self, vectors: Array, targets: Array, samples: Array, step_sizes: Array) -> Array:
        lengths = self.norm.value(vectors)
        radii = lengths + step_sizes * (self.norm.value(targets) - lengths)
        shares = step_sizes[:, None]
        if self.norm.order == math.inf:
            # As in the usual attack, each coordinate goes on by the same amount, so that most end on a face.
            moved = (
                vectors
                + np.sign(targets - vectors) * 2 * shares * np.maximum(radii, lengths)[:, None] * self.norm.units
            )
            moved = np.clip(moved, np.minimum(vectors, targets), np.maximum(vectors, targets))
            return self._projected(moved, samples, radii)
        moved = vectors + shares * (targets - vectors)
        return self._projected(moved * (radii / np.maximum(self.norm.value(moved), TINY))[:, None], samples, radii)

    def _projected(self, vectors: Array, samples: Array | slice, radii: Array | float) -> Array:
        """Near these moves, within the support, and no longer than `radii`. Shortening never leaves the support."""
        if self.transport.is_hard:
            radii = np.minimum(radii, self.transport.delta)
        if self.norm.order == math.inf:
            limits = np.reshape(radii, (-1, 1)) * self.norm.units
            vectors = np.clip(vectors, -limits, limits)
        if self.support is not None:
            vectors = self.support.confine(self.starts[samples], vectors, self.norm.units)
        return vectors * np.minimum(1, radii / np.maximum(self.norm.value(vectors), TINY))[:, None]

    def _costs(self, vectors: Array) -> Array:
        if self.transport.is_hard:
            return np.zeros(len(vectors))
        return self.transport.cost(self.norm.value(vectors))

    def _evaluated(self, vectors: Array, samples: Array | slice) -> Points:
        """A point at which the loss or its gradient has no value is never chosen."""
        losses, gradients = self.sampled_loss.with_gradients(self.starts[samples] + vectors, self.origins[samples])
        has_value = np.isfinite(losses) & np.isfinite(gradients).all(axis=1)
        if not has_value.all():
            losses = np.where(has_value, losses, -np.inf)
            gradients = np.where(has_value[:, None], gradients, 0.0)
        return Points(vectors, self._costs(vectors), losses, gradients)
