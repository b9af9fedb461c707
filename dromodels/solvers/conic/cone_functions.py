"""Each cone as a convex function c(v) ≤ 0 with its derivatives, for many cones at once.

`v` has one cone a row. The functions are homogeneous of degree 1, so a gradient anywhere is also a
valid linear cut ∇c·v ≤ 0.
"""

from typing import NamedTuple

import numpy as np

from dromodels.convex.cones import EXPONENTIAL, POWER
from dromodels.inputs import Array
from dromodels.solvers.conic.program import ConeFamily

# An argument that must be positive is raised to this. The Hessians divide by its square, which does not underflow.
_SMALLEST_ARGUMENT = 1e-100


class Derivatives(NamedTuple):
    """Values, gradients, and the Hessians' entries at `hessian_pattern`."""

    values: Array
    gradients: Array
    hessians: Array


def positive_arguments(family: ConeFamily) -> list[int]:
    """The arguments that must be positive for the function to be defined."""
    if family.kind == POWER:
        return [0, 1]
    if family.kind == EXPONENTIAL:
        return [1, 2]
    return [0]


def hessian_pattern(family: ConeFamily) -> tuple[Array, Array]:
    """The rows and columns of the entries in a Hessian's lower triangle that are not always 0."""
    if family.kind in (POWER, EXPONENTIAL):
        first, second = positive_arguments(family)
        return np.array([first, second, second]), np.array([first, first, second])
    # The corner, the rest of the first column, and the rest of the diagonal.
    others = np.arange(1, family.size)
    return np.r_[0, others, others], np.r_[0, np.zeros_like(others), others]


def derivatives(family: ConeFamily, v: Array) -> Derivatives:
    positive = positive_arguments(family)
    v = v.copy()
    v[:, positive] = np.maximum(v[:, positive], _SMALLEST_ARGUMENT)
    if family.kind == POWER:
        return _power(v, family.exponent)
    if family.kind == EXPONENTIAL:
        return _exponential(v)
    return _second_order(v)


def _power(v: Array, a: float) -> Derivatives:
    """c = z − xᵃ y¹⁻ᵃ."""
    x, y, z = v.T
    mean = x**a * y ** (1 - a)
    curvature = a * (1 - a) * mean
    return Derivatives(
        values=z - mean,
        gradients=np.c_[-a * mean / x, (a - 1) * mean / y, np.ones(len(v))],
        hessians=np.c_[curvature / x**2, -curvature / (x * y), curvature / y**2],
    )


def _exponential(v: Array) -> Derivatives:
    """c = x + y log(y / z)."""
    x, y, z = v.T
    log_ratio = np.log(y / z)
    return Derivatives(
        values=x + y * log_ratio,
        gradients=np.c_[np.ones(len(v)), log_ratio + 1, -y / z],
        hessians=np.c_[1 / y, -1 / z, y / z**2],
    )


def _second_order(v: Array) -> Derivatives:
    """c = ‖u‖²/t − t, which for t > 0 is both convex, unlike ‖u‖² − t², and differentiable, unlike ‖u‖ − t."""
    t = v[:, :1]
    ratios = v[:, 1:] / t
    squared_norm = (ratios**2).sum(axis=1, keepdims=True)
    return Derivatives(
        values=(t * (squared_norm - 1))[:, 0],
        gradients=np.c_[-squared_norm - 1, 2 * ratios],
        hessians=np.c_[squared_norm, -ratios, np.ones_like(ratios)] * (2 / t),
    )
