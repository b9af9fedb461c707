"""The few constraints that do not belong to a sample, and their logarithmic barrier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured import second_order_cone as soc

# The side constraints together weigh this much in a barrier, against 1 for all the samples. With one weight each
# they would count for nothing beside many samples, and the iterates would run into them.
SIDE_WEIGHT = 0.5


class Block(NamedTuple):
    """The affine function slack + matrix @ v."""

    matrix: Array
    slack: Array


@dataclass(frozen=True, eq=False)
class SideConstraints:
    """s = slack + matrix @ v is non-negative in its first `n_linear` entries, and lies in a second-order cone in
    each slice of `cones`. All of this holds strictly at v = 0.

    If a norm has an epigraph among them, its upper bound is norm_bound + norm_bound_row @ v. If that epigraph is
    the first cone, `raise_norm_bound` is the change of v that raises the bound by 1 and tightens no constraint.
    """

    matrix: Array
    slack: Array
    n_linear: int
    cones: list[slice]
    norm_bound: float
    norm_bound_row: Array
    raise_norm_bound: Array | None = None

    @classmethod
    def from_blocks(cls, n_variables: int, linear: Sequence[Block], cones: Sequence[Block]) -> "SideConstraints":
        """These constraints, with no bound on a norm."""
        blocks = [Block(np.zeros((0, n_variables)), np.zeros(0)), *linear, *cones]
        n_linear = sum(len(block.slack) for block in linear)
        slices = []
        start = n_linear
        for cone in cones:
            slices.append(slice(start, start + len(cone.slack)))
            start += len(cone.slack)
        matrix = np.concatenate([block.matrix for block in blocks])
        slack = np.concatenate([block.slack for block in blocks])
        return cls(matrix, slack, n_linear, slices, norm_bound=0.0, norm_bound_row=np.zeros(n_variables))

    @property
    def count(self) -> int:
        """The degree of the barrier: a cone counts once."""
        return self.n_linear + len(self.cones)

    def barrier(self, slack: Array) -> float:
        """−Σ log s over the linear constraints, and −½ log det s for each cone."""
        linear = np.log(slack[: self.n_linear]).sum()
        cones = sum(np.log(soc.determinant(slack[cone])) / 2 for cone in self.cones)
        return -(linear + cones)

    def inverse(self, slack: Array) -> Array:
        """s⁻¹, which is minus the barrier's gradient in s."""
        cones = [soc.inverse(slack[cone]) for cone in self.cones]
        return np.concatenate([1 / slack[: self.n_linear], *cones])

    def barrier_hessian(self, slack: Array, weights: Array) -> Array:
        """The Hessian in v of the barrier, with one weight for each constraint."""
        n_linear = self.n_linear
        gradients = self.matrix[:n_linear] / slack[:n_linear, None]
        hessian = gradients.T @ (weights[:n_linear, None] * gradients)
        for cone, weight in zip(self.cones, weights[n_linear:], strict=True):
            # In s, the Hessian is 2 s⁻¹ s⁻ᵀ − J / det s.
            matrix = self.matrix[cone]
            gradient = soc.inverse(slack[cone]) @ matrix
            reflected = matrix.T @ soc.reflection(matrix) / soc.determinant(slack[cone])
            hessian += weight * (2 * np.outer(gradient, gradient) - reflected)
        return hessian

    def relative_changes(self, slack: Array, change: Array) -> Array:
        """Δs / s for each linear constraint, and to first order Δ det s / det s for each cone."""
        cones = [2 * soc.inverse(slack[cone]) @ change[cone] for cone in self.cones]
        return np.append(change[: self.n_linear] / slack[: self.n_linear], cones)
