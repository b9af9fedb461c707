"""Maxima and norms whose kinks are rounded over a width, for the barrier method.

Each has running estimates of its duals, which give the curvature of a primal-dual method. See `barrier.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from dromodels.convex.norms import lengths
from dromodels.inputs import Array
from dromodels.solvers.structured.barrier import LEAST_DUAL_SHARE

# Newton's method converges quadratically from below, so shares whose sum is this near to 1 need only be rescaled.
_SUM_TOLERANCE = 1e-13
_MOST_STEPS = 30


class Maximum(NamedTuple):
    """min over s of s − μ Σₖ log((s − aₖ) / μ), along the first axis. `shares` is its gradient, μ / `slacks`."""

    values: Array
    shares: Array
    slacks: Array


def rounded_maximum(alternatives: Array, mu: float) -> Maximum:
    top = alternatives.max(axis=0)
    gaps = (top - alternatives) / mu
    lead = np.ones(top.shape)
    for _ in range(_MOST_STEPS):
        shares = 1 / (gaps + lead)
        total = shares.sum(axis=0)
        if not total.max() > 1 + _SUM_TOLERANCE:
            break
        # This is Newton's step for 1 / total = 1, which is nearly linear.
        lead += total * (total - 1) / (shares**2).sum(axis=0)
    return Maximum(top + mu * (lead + np.log(shares).sum(axis=0)), shares / total, mu / shares)


class ShareEstimates:
    """With the scaling D, the Hessian of a rounded maximum is diag(D) − D Dᵀ / ΣD."""

    def __init__(self) -> None:
        self.shares: Array | None = None

    def scaling(self, maximum: Maximum) -> Array:
        return self.applied_to(maximum).shares / maximum.slacks

    def applied_to(self, maximum: Maximum) -> Maximum:
        return maximum if self.shares is None else maximum._replace(shares=self.shares)

    def update(self, maximum: Maximum, changes: Array) -> None:
        """`changes` are those of the alternatives in a full Newton step."""
        scaling = self.scaling(maximum)
        mean_change = (scaling * changes).sum(axis=0) / scaling.sum(axis=0)
        old = self.applied_to(maximum).shares
        shares = np.maximum(maximum.shares + scaling * (changes - mean_change), LEAST_DUAL_SHARE * old)
        self.shares = shares / shares.sum(axis=0)


class Norms(NamedTuple):
    """The rounded norm of each row, and its gradient. The rest is what its Hessian needs."""

    values: Array
    gradients: Array
    sizes: Array
    signs: Array
    maximum: Maximum | None = None


class NormCurvatures(NamedTuple):
    """A row's Hessian is diag(diagonal) − vector vectorᵀ."""

    diagonals: Array
    vectors: Array


class RoundedNorm:
    """The norm of √(u² + width²), for a finite order."""

    def __init__(self, order: float) -> None:
        self.order = order
        self.estimated_signs: Array | None = None

    def at(self, rows: Array, width: float) -> Norms:
        sizes = np.hypot(rows, width / rows.shape[1] ** (1 / self.order))
        signs = rows / sizes
        values = lengths(sizes, self.order)
        return Norms(values, signs * (sizes / values[:, None]) ** (self.order - 1), sizes, signs)

    def _sign_derivatives(self, norms: Norms) -> Array:
        signs = norms.signs if self.estimated_signs is None else self.estimated_signs
        return (1 - signs * norms.signs) / norms.sizes

    def curvatures(self, norms: Norms) -> NormCurvatures:
        excess = self.order - 1
        slopes = (norms.sizes / norms.values[:, None]) ** excess
        diagonals = slopes * (self._sign_derivatives(norms) + excess * norms.signs**2 / norms.sizes)
        return NormCurvatures(diagonals, norms.gradients * np.sqrt(excess / norms.values)[:, None])

    def update(self, norms: Norms, changes: Array) -> None:
        """Only the 1-norm has a kink wherever one entry is 0."""
        if self.order > 1:
            return
        old = norms.signs if self.estimated_signs is None else self.estimated_signs
        new = norms.signs + self._sign_derivatives(norms) * changes
        self.estimated_signs = np.clip(new, LEAST_DUAL_SHARE * (1 + old) - 1, 1 - LEAST_DUAL_SHARE * (1 - old))

    def with_estimates(self, norms: Norms) -> Norms:
        return norms if self.estimated_signs is None else norms._replace(gradients=self.estimated_signs)


class RoundedMaximumNorm:
    """The rounded maximum of the entries and their negatives."""

    def __init__(self) -> None:
        self.estimates = ShareEstimates()

    def at(self, rows: Array, width: float) -> Norms:
        maximum = rounded_maximum(np.vstack([rows.T, -rows.T]), width / rows.shape[1])
        upwards, downwards = np.split(maximum.shares.T, 2, axis=1)
        return Norms(maximum.values, upwards - downwards, np.abs(rows), np.sign(rows), maximum)

    def curvatures(self, norms: Norms) -> NormCurvatures:
        assert norms.maximum is not None
        upwards, downwards = np.split(self.estimates.scaling(norms.maximum).T, 2, axis=1)
        diagonals = upwards + downwards
        return NormCurvatures(diagonals, (upwards - downwards) / np.sqrt(diagonals.sum(axis=1, keepdims=True)))

    def update(self, norms: Norms, changes: Array) -> None:
        assert norms.maximum is not None
        self.estimates.update(norms.maximum, np.vstack([changes.T, -changes.T]))

    def with_estimates(self, norms: Norms) -> Norms:
        assert norms.maximum is not None
        upwards, downwards = np.split(self.estimates.applied_to(norms.maximum).shares.T, 2, axis=1)
        return norms._replace(gradients=upwards - downwards)


def rounded_norm(order: float) -> RoundedNorm | RoundedMaximumNorm:
    return RoundedMaximumNorm() if order == math.inf else RoundedNorm(order)
