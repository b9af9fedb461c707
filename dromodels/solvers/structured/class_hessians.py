"""Each sample's part of a multi-class Hessian, in its local coordinates (v, g, λ). See `class_links.py`."""

from dataclasses import dataclass

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.class_links import Branch, LocalLevels
from dromodels.solvers.structured.class_pairs import Pairs
from dromodels.solvers.structured.linear_algebra import TINY


@dataclass(frozen=True, eq=False)
class LocalHessians:
    """massᵢ ∇²sᵢ + outer_weightᵢ ∇sᵢ ∇sᵢᵀ. `ratios` are the gains over λ."""

    levels: LocalLevels
    branches: list[Branch]
    ratios: Array
    mass: Array
    outer_weights: Array | None
    gradients: Array

    def pair_weights(self, rows: slice, pairs: Pairs) -> Array:
        """Where nothing moves, minus the entry of each pair of scores is all there is to know."""
        (branch,) = self.branches
        scaling = branch.scaling[:, rows]
        weights = scaling[pairs.first] * (scaling * (self.mass[rows] / scaling.sum(axis=0)))[pairs.second]
        if self.outer_weights is not None:
            gradients = self.gradients[:, rows]
            weights -= gradients[pairs.first] * gradients[pairs.second] * self.outer_weights[rows]
        return weights

    def matrices(self, rows: slice) -> Array:
        """One for each of these samples."""
        matrices = np.sum([self._of_branch(branch, rows) for branch in self.branches], axis=0)
        mass = self.mass[rows]
        terms = [(mass * curvatures[rows], vectors[:, rows].T) for curvatures, vectors in self.levels.rank_ones]
        if self.outer_weights is not None:
            terms.append((self.outer_weights[rows], self.gradients[:, rows].T))
        for curvatures, vectors in terms:
            matrices += (curvatures[:, None] * vectors)[:, :, None] * vectors[:, None, :]
        if self.levels.gain_curvatures is not None:
            curvatures = (mass * self.levels.gain_curvatures[:, rows]).T
            ratios = self.ratios[:, rows].T
            gains = len(self.ratios) + np.arange(len(self.ratios))
            matrices[:, gains, gains] += curvatures
            matrices[:, gains, -1] -= curvatures * ratios
            matrices[:, -1, gains] -= curvatures * ratios
            matrices[:, -1, -1] += (curvatures * ratios**2).sum(axis=1)
        return matrices

    def _of_branch(self, branch: Branch, rows: slice) -> Array:
        scaling = branch.scaling[:, rows].T
        n_samples, n_classes = scaling.shape
        each = np.arange(n_classes)
        factors = self.mass[rows] / np.maximum(scaling.sum(axis=1), TINY)
        in_pieces = -(factors[:, None] * scaling)[:, :, None] * scaling[:, None, :]
        # Each row sums to 0. Taking the diagonal from that avoids a difference of two huge numbers.
        in_pieces[:, each, each] = 0
        in_pieces[:, each, each] = -in_pieces.sum(axis=2)
        jacobians = np.zeros((n_samples, n_classes, 2 * n_classes + 1))
        jacobians[:, each, each] = 1
        jacobians[:, each, n_classes + each] = branch.steps[:, rows].T
        jacobians[:, :, -1] = -branch.costs[:, rows].T
        return jacobians.transpose(0, 2, 1) @ in_pieces @ jacobians
