"""Coordinates in which the Newton systems of a margin problem are well conditioned."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, null_space

from dromodels.inputs import Array
from dromodels.solvers.structured.margins import Margins

_BLOCK = 2048


def whitening(rows: Array) -> Array:
    """A basis B with Bᵀ rows orthonormal. It leaves out the directions in which `rows` is 0."""
    gram = rows @ rows.T
    scales = np.sqrt(gram.diagonal())
    if len(rows) and scales.all():
        factor, failed = lapack.dpotrf(gram / scales / scales[:, None])
        if not failed and factor.diagonal().min() > 1e-5:
            return lapack.dtrtri(factor)[0] / scales[:, None]
    scales = np.where(scales > 0, scales, 1.0)
    triangle = np.linalg.qr(rows.T / scales, mode="r")
    _, values, vectors = np.linalg.svd(triangle, full_matrices=False)
    kept = values > 1e-12 * values.max(initial=0)
    return vectors[kept].T / values[kept] / scales[:, None]


def weighted_gram(design: Array, weights: Array) -> Array:
    """Σᵢ weightᵢ xᵢxᵢᵀ over the columns xᵢ, in blocks that stay in the cache. Weights are not negative."""
    gram, roots = np.zeros((len(design), len(design))), np.sqrt(weights)
    for start in range(0, len(roots), _BLOCK):
        scaled = design[:, start : start + _BLOCK] * roots[start : start + _BLOCK]
        gram += scaled @ scaled.T
    return gram


def cholesky(matrix: Array) -> "Factor":
    """The Cholesky factor of a Newton matrix. If rounding left it indefinite, its diagonal grows."""
    factor, failed = lapack.dpotrf(matrix, clean=False)
    nudge = 1e-14
    while failed and nudge < 1:
        diagonal = np.abs(matrix.diagonal())
        factor, failed = lapack.dpotrf(matrix + np.diag(nudge * (diagonal + 1e-8 * diagonal.mean()) + 1e-300))
        nudge *= 100
    return Factor(factor)


@dataclass(frozen=True, eq=False)
class Factor:
    upper: Array

    def __call__(self, vector: Array) -> Array:
        return lapack.dpotrs(self.upper, vector)[0] if len(vector) else vector


@dataclass(frozen=True, eq=False)
class Limits:
    """Side constraints on v: `slack + matrix @ v` is non-negative, and then in second-order cones.

    They hold strictly at v = 0. `gain + gain_row @ v` is at least length · ‖(β, −1)‖_*.
    If that is the first cone, `raising` is the change of v that raises this bound by 1.
    """

    matrix: Array
    slack: Array
    n_linear: int
    cones: list[slice]
    gain: float
    gain_row: Array
    raising: Array | None = None

    @property
    def count(self) -> int:
        return self.n_linear + len(self.cones)


class Preconditioner:
    """θ = origin + basis @ v[:size]. Later entries of v help to bound the norm.

    The basis keeps a simplex's sum at 1, and whitens the data together with the constraints.
    `length` is a typical distance moved, and `spread` a typical margin.
    """

    def __init__(self, margins: Margins, length: float, spread: float) -> None:
        self.margins, self.length = margins, length
        d, design = margins.n_features, margins.design()
        units = np.zeros(d + 1) if margins.norm is None else length * margins.norm.units
        self.movable, self.units = np.flatnonzero(units), units
        stiffness = units[:d] + (spread if margins.on_simplex else spread / (margins.coef_bound or math.inf))
        rows = design * np.sqrt(margins.weights)
        if stiffness.any():
            rows = np.concatenate([rows, np.eye(len(rows), d) * stiffness], axis=1)
        if margins.on_simplex:
            within = null_space((np.arange(len(rows)) < d)[None, :] * 1.0)
            self.basis = within @ whitening(within.T @ rows)
        else:
            self.basis = whitening(rows)
        self.size = self.basis.shape[1]
        self.design = self.basis.T @ design

    def theta(self, origin: Array, v: Array) -> Array:
        return origin + self.basis @ v[: self.size]

    def limits(self, origin: Array, room: float) -> Limits:
        """The constraints around `origin`, with the bound on the norm about `room` above it."""
        margins, d = self.margins, self.margins.n_features
        linear: list[tuple[Array, Array]] = []
        cones: list[tuple[Array, Array]] = []
        slopes = (self.units * np.append(origin[:d], 1.0))[self.movable]
        rates = (self.units[:, None] * np.concatenate([self.basis[:d], np.zeros((1, self.size))]))[self.movable]
        order = margins.norm.dual_order if margins.norm is not None and len(slopes) else None
        n_extra = 0 if order is None else len(slopes) if order == 1 else 1
        if order is None:
            tops = np.zeros(0)
        elif order == 2:
            tops = np.array([np.linalg.norm(slopes) + room])
            matrix = np.zeros((len(slopes) + 1, self.size + 1))
            matrix[0, -1], matrix[1:, :-1] = 1, rates
            cones.append((matrix, np.concatenate([tops, slopes])))
        else:
            tops = np.abs(slopes) + room / n_extra if order == 1 else np.abs(slopes).max(keepdims=True) + room
            extra = np.eye(n_extra) if order == 1 else np.ones((len(slopes), 1))
            linear += [(np.concatenate([side * rates, extra], axis=1), tops + side * slopes) for side in (-1, 1)]
        if margins.on_simplex or margins.coef_bound:
            coefficients = np.concatenate([self.basis[:d], np.zeros((d, n_extra))], axis=1)
            if margins.coef_bound:
                cones.append((np.pad(coefficients, ((1, 0), (0, 0))), np.append(margins.coef_bound, origin[:d])))
            else:
                linear.append((coefficients, origin[:d]))
        n_linear = sum(len(slack) for _, slack in linear)
        ends = np.cumsum([n_linear, *(len(slack) for _, slack in cones)]).tolist()
        return Limits(
            np.concatenate([np.zeros((0, self.size + n_extra)), *(matrix for matrix, _ in linear + cones)]),
            np.concatenate([np.zeros(0), *(slack for _, slack in linear + cones)]),
            n_linear,
            list(map(slice, ends, ends[1:])),
            float(tops.sum()),
            gain_row := np.concatenate([np.zeros(self.size), np.ones(n_extra)]),
            gain_row if order == 2 else None,
        )

    def direction(self, limits: Limits, duals: Array) -> Array | None:
        """The move of length at most 1 that the multipliers of the norm's constraints describe."""
        norm, count = self.margins.norm, len(self.movable)
        if norm is None or not count:
            return None
        if norm.dual_order == 2:
            cone = duals[limits.cones[0]]
            pulls = -cone[1:] / cone[0]
        else:
            up, down = duals[:count], duals[count : 2 * count]
            pulls = (up - down) / (up + down if norm.dual_order == 1 else (up + down).sum())
        direction = np.zeros(len(self.units))
        direction[self.movable] = pulls
        # The margin falls with x and rises with the target.
        direction[:-1] *= -1
        return direction * norm.units
