"""Each cone as a convex function c(v) ≤ 0 with its derivatives, for many cones at once.

`v` has one cone a row. The functions are homogeneous of degree 1, so a gradient anywhere is also a
valid linear cut ∇c·v ≤ 0.
"""

from typing import NamedTuple

import numpy as np

from dromodels.convex.cones import EXPONENTIAL, POWER
from dromodels.inputs import Array
from dromodels.solvers.conic.program import ConeFamily


class Derivatives(NamedTuple):
    """Values, gradients, and the Hessians' entries at `hessian_pattern`."""

    values: Array
    gradients: Array
    hessians: Array


def positive_arguments(family: ConeFamily) -> list[int]:
    """The arguments that must be positive for the function to be defined."""
    return {POWER: [0, 1], EXPONENTIAL: [1, 2]}.get(family.kind, [0])


def hessian_pattern(family: ConeFamily) -> tuple[Array, Array]:
    if family.kind in (POWER, EXPONENTIAL):
        first, second = positive_arguments(family)
        return np.array([first, second, second]), np.array([first, first, second])
    others = np.arange(1, family.size)
    return np.r_[0, others, others], np.r_[0, 0 * others, others]


def derivatives(family: ConeFamily, v: Array) -> Derivatives:
    v = v.copy()
    v[:, positive_arguments(family)] = np.maximum(v[:, positive_arguments(family)], 1e-100)
    if family.kind == POWER:
        (x, y, z), a = v.T, family.exponent
        mean = x**a * y ** (1 - a)
        bend = a * (1 - a) * mean
        gradients = np.c_[-a * mean / x, (a - 1) * mean / y, np.ones(len(v))]
        return Derivatives(z - mean, gradients, np.c_[bend / x**2, -bend / (x * y), bend / y**2])
    if family.kind == EXPONENTIAL:
        x, y, z = v.T
        log = np.log(y / z)
        return Derivatives(x + y * log, np.c_[np.ones(len(v)), log + 1, -y / z], np.c_[1 / y, -1 / z, y / z**2])
    # ‖u‖²/t − t is convex and smooth for t > 0, which ‖u‖² − t² and ‖u‖ − t are not.
    t, ratios = v[:, :1], v[:, 1:] / v[:, :1]
    square = (ratios**2).sum(axis=1, keepdims=True)
    hessians = np.c_[square, -ratios, np.ones_like(ratios)] * (2 / t)
    return Derivatives((t * (square - 1))[:, 0], np.c_[-square - 1, 2 * ratios], hessians)
