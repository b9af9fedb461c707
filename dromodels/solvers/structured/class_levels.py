"""The levels of a linear classifier with more than two classes, for the barrier method.

A link supplies each sample's level in its scores, its gains and λ. The gains are the rounded dual norms of the
differences between two classes' coefficients, so they need no variables of their own, under any norm. The chain rule
to the decision is here. Coefficients are written in orthonormal contrasts of the classes, which sum to 0.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import null_space

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Array
from dromodels.losses.sampling import blocks
from dromodels.solvers.structured.barrier_function import LevelFunction, Levels
from dromodels.solvers.structured.class_hessians import LocalHessians
from dromodels.solvers.structured.class_links import ClassLink, LocalLevels, local_gradients
from dromodels.solvers.structured.class_pairs import Grams, Pairs, symmetric
from dromodels.solvers.structured.class_premium import Premium, PremiumOfEntries, PremiumOfNorms
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.rounding import Maximum, Norms, rounded_norm

# The products of each two coordinates halve the work of a Hessian. They are kept if they take up to 160 MB.
_MOST_PRODUCTS = 20_000_000


@dataclass(eq=False)
class ClassLevels(Levels):
    """`gains` and `gradients` are by local coordinate and sample. `norms` are the pairs' gains times the distance."""

    local: LocalLevels
    gains: Array
    gradients: Array
    norms: Norms | None
    premium: Maximum | None


class ClassLevelFunction(LevelFunction[ClassLevels]):
    """The state is the scores, each pair's difference in the coordinates that move, and λ.

    v is each contrast's coordinates, and then λ. The samples are in the order of their `classes`.
    """

    def __init__(
        self, preconditioner: Preconditioner, classes: Array, link: ClassLink, ambiguity_set: AmbiguitySet, price: float
    ) -> None:
        self.design = preconditioner.design
        self.distance = preconditioner.distance
        self.classes = classes
        self.link = link
        self.pairs = Pairs(len(link.is_own_class))
        self.pair_of = self.pairs.numbers[:, classes]
        self.contrasts = null_space(np.ones((1, self.pairs.n_classes)))
        self.pair_contrasts = self.pairs.incidence @ self.contrasts
        self.cost = np.zeros(self.contrasts.shape[1] * len(self.design) + 1)
        self.coordinates = sparse.eye_array(len(self.cost))

        units = preconditioner.units[:-1]
        self.movable = np.flatnonzero(units)
        self.in_units = (units[:, None] * preconditioner.basis[: len(units)])[self.movable]
        transport = ambiguity_set.transport
        self.norm = None if transport is None else rounded_norm(transport.norm.dual_order)
        self.premium = None if transport is None else self._premium(transport, ambiguity_set.budget)
        n_differences = len(self.pairs) * len(self.movable)
        self.initial_state = np.append(np.zeros(link.is_own_class.size + n_differences), price)

        keeps_products = self.design.size * len(self.design) <= 2 * _MOST_PRODUCTS
        self.blocks = [(own, rows, Grams(self.design[:, rows], keeps_products)) for own, rows in self._blocks()]
        self.norm_grams = Grams(self.in_units.T, keeps_products and self.in_units.size <= self.design.size)

    def _premium(self, transport: Transport, budget: float) -> Premium | None:
        rate = transport.penalty.linear_rate
        if rate is None:
            return None
        # No sample can gain from a pair of classes that have none.
        is_observed = np.abs(self.pairs.incidence) @ self.link.is_own_class.any(axis=1) > 0
        kind = PremiumOfEntries if transport.norm.order == 1 else PremiumOfNorms
        return kind(budget, budget / (self.distance * rate), is_observed)

    def _blocks(self) -> list[tuple[int, slice]]:
        """Runs of samples whose local Hessians fit in the cache, with their class. It matters only if they move."""
        n_local = self.pairs.n_classes
        if self.link.transport is None:
            return [(0, rows) for rows in blocks(len(self.classes), n_local**2)]
        edges = np.searchsorted(self.classes, np.arange(n_local + 1))
        return [
            (own, slice(edges[own] + rows.start, min(edges[own] + rows.stop, edges[own + 1])))
            for own in range(n_local)
            for rows in blocks(edges[own + 1] - edges[own], (2 * n_local + 1) ** 2)
        ]

    def by_class(self, v: Array) -> Array:
        return self.contrasts @ v[:-1].reshape(self.contrasts.shape[1], -1)

    def state_change(self, step: Array) -> Array:
        by_class = self.by_class(step)
        differences = self.pairs.incidence @ (by_class @ self.in_units.T)
        return np.concatenate([(by_class @ self.design).ravel(), differences.ravel(), step[-1:]])

    def _parts(self, state: Array) -> tuple[Array, Array, float]:
        shape = self.link.is_own_class.shape
        scores, differences = np.split(state[:-1], [self.link.is_own_class.size])
        return scores.reshape(shape), differences.reshape(len(self.pairs), len(self.movable)), state[-1]

    def _by_sample(self, norms: Array) -> Array:
        return np.append(norms / self.distance, 0.0)[self.pair_of]

    def levels(self, state: Array, mu: float) -> ClassLevels:
        scores, differences, price = self._parts(state)
        norms = None if self.norm is None else self.norm.at(differences, mu)
        gains = np.zeros(scores.shape) if norms is None else self._by_sample(norms.values)
        leads = scores - scores[self.classes, np.arange(len(self.classes))]
        local = self.link.levels(leads, gains, price, mu)
        gradients = local_gradients(local.branches)
        gradients[: len(scores)] -= self.link.is_own_class
        premium = None
        if norms is not None and self.premium is not None:
            premium = self.premium.at(differences, norms, price, mu)
        return ClassLevels(local.values, local, gains, gradients, norms, premium)

    def update_duals(self, levels: ClassLevels, state_change: Array) -> None:
        scores, differences, price = self._parts(state_change)
        changes = np.zeros(len(self.pairs))
        if self.norm is not None and levels.norms is not None:
            changes = (levels.norms.gradients * differences).sum(axis=1)
            self.norm.update(levels.norms, differences)
        if self.premium is not None and levels.premium is not None:
            self.premium.update(levels.premium, differences, changes, price)
        self.link.update_duals(
            levels.local, np.vstack([scores, self._by_sample(changes), np.full(scores.shape[1], price)])
        )

    def may_jump(self, levels: ClassLevels) -> bool:
        return len(levels.local.branches) > 1

    def with_estimated_duals(self, levels: ClassLevels) -> ClassLevels:
        """At a tiny μ, rounding blurs the shares of a maximum. Those of the last Newton step balance the gradient."""
        norms = levels.norms
        if self.norm is not None and norms is not None:
            norms = self.norm.with_estimates(norms)
        premium = levels.premium
        if self.premium is not None and premium is not None:
            premium = self.premium.estimates.applied_to(premium)
        return replace(levels, local=self.link.with_estimates(levels.local), norms=norms, premium=premium)

    # Derivatives

    def _norm_weights(self, levels: ClassLevels, weights: Array) -> Array:
        """The derivative of Σᵢ weightᵢ sᵢ in each pair's norm."""
        in_gains = levels.gradients[self.pairs.n_classes : -1] * weights
        return np.bincount(self.pair_of.ravel(), in_gains.ravel(), len(self.pairs) + 1)[:-1] / self.distance

    def _by_pair_in_v(self, rows: Array) -> Array:
        """Each pair's gradient in v, from that in its difference."""
        gradients = np.zeros((len(rows), len(self.cost)))
        gradients[:, :-1] = (self.pair_contrasts[:, :, None] * (rows @ self.in_units)[:, None, :]).reshape(
            len(rows), -1
        )
        return gradients

    def _in_v(self, rows: Array) -> Array:
        """The sum of those."""
        return np.append(self.pair_contrasts.T @ rows @ self.in_units, 0.0)

    def gradient(self, levels: ClassLevels, weights: Array) -> Array:
        by_class = (levels.gradients[: self.pairs.n_classes] * weights) @ self.design.T
        gradient = np.append(self.contrasts.T @ by_class, levels.gradients[-1] @ weights)
        if levels.norms is not None:
            gradient += self._in_v(self._norm_weights(levels, weights)[:, None] * levels.norms.gradients)
        return gradient

    def premium_gradient(self, levels: ClassLevels) -> Array | float:
        if self.premium is None or levels.premium is None or levels.norms is None:
            return 0.0
        in_differences, in_price = self.premium.gradient(levels.premium.shares, levels.norms)
        return np.append(self._in_v(in_differences)[:-1], in_price)

    def hessian(self, levels: ClassLevels, state: Array, mass: Array, outer_weights: Array | None) -> Array:
        """It includes the premium's. What is a sum over pairs of classes is collected in upper `triangles`."""
        size = len(self.design)
        triangles = np.zeros((len(self.pairs), size * (size + 1) // 2))
        hessian = np.zeros((len(self.cost),) * 2)
        branches = self.link.branches_for_hessian(levels.local)
        local = LocalHessians(levels.local, branches, levels.gains / state[-1], mass, outer_weights, levels.gradients)
        self._add_samples(hessian, triangles, levels, local)
        if levels.norms is not None:
            self._add_norms(hessian, triangles, levels, mass)
        hessian[:-1, :-1] += self.pairs.laplacian(symmetric(triangles, size), self.contrasts)
        return hessian

    def _add_samples(self, hessian: Array, triangles: Array, levels: ClassLevels, local: LocalHessians) -> None:
        pairs = self.pairs
        if self.link.transport is None or levels.norms is None:
            for _, rows, grams in self.blocks:
                triangles += grams(local.pair_weights(rows, pairs))
            return
        # The gradient in v of each pair's gain, of a class's gain over itself, and of λ.
        jacobian = np.pad(self._by_pair_in_v(levels.norms.gradients / self.distance), ((0, 2), (0, 0)))
        jacobian[-1, -1] = 1
        # All that passes through gains and λ is halvesᵀ jacobian, plus its transpose.
        halves = np.zeros(jacobian.shape)
        scores = slice(pairs.n_classes)
        others = slice(pairs.n_classes, None)
        for own, rows, grams in self.blocks:
            matrices = local.matrices(rows)
            triangles -= grams(matrices[:, pairs.first, pairs.second].T)
            numbers = np.append(pairs.numbers[own], len(pairs) + 1)
            halves[numbers] += matrices[:, others, others].sum(axis=0) @ jacobian[numbers] / 2
            crossed = (matrices[:, others, scores] @ self.contrasts).reshape(len(matrices), -1)
            halves[numbers, :-1] += (crossed.T @ self.design[:, rows].T).reshape(len(numbers), -1)
        half = halves.T @ jacobian
        hessian += half
        hessian += half.T

    def _add_norms(self, hessian: Array, triangles: Array, levels: ClassLevels, mass: Array) -> None:
        assert self.norm is not None and levels.norms is not None
        weights = self._norm_weights(levels, mass)
        if self.premium is not None and levels.premium is not None:
            weights = weights + self.premium.norm_weights(levels.premium)
        diagonals, vectors = self.norm.curvatures(levels.norms)
        diagonals = weights[:, None] * diagonals
        subtracted = self._by_pair_in_v(np.sqrt(weights)[:, None] * vectors)
        added = subtracted[:0]
        if self.premium is not None and levels.premium is not None:
            curvature = self.premium.curvature(levels.premium, levels.norms)
            mean = self._in_v(curvature.mean)
            diagonals += curvature.diagonals
            added = self._by_pair_in_v(curvature.rows)
            subtracted = np.vstack([subtracted, mean])
            hessian[-1] += curvature.crossed * mean
            hessian[:, -1] += curvature.crossed * mean
            hessian[-1, -1] += curvature.in_price
        triangles += self.norm_grams(diagonals)
        hessian += np.vstack([added, -subtracted]).T @ np.vstack([added, subtracted])
