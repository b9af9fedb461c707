"""The pairs of classes, through which all curvature of a multi-class problem passes.

Adding one vector to every class's coefficients changes nothing. So the Hessian in the coefficients is a Laplacian:
each pair (k, l) has a block B = Σᵢ wᵢ xᵢxᵢᵀ, which is added at (k, k) and (l, l) and subtracted at (k, l) and (l, k).
"""

from functools import cached_property

import numpy as np

from dromodels.inputs import Array


class Pairs:
    """Pair p is (first[p], second[p]). Its difference is the second's coefficients less the first's."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self.first, self.second = np.triu_indices(n_classes, 1)
        axes = np.eye(n_classes)
        self.incidence = axes[self.second] - axes[self.first]
        # The pair of any two classes. A class with itself gets the number after the last.
        self.numbers = np.full((n_classes, n_classes), len(self.first))
        self.numbers[self.first, self.second] = self.numbers[self.second, self.first] = np.arange(len(self.first))

    def __len__(self) -> int:
        return len(self.first)

    def laplacian(self, blocks: Array, contrasts: Array) -> Array:
        """Σₚ cₚcₚᵀ ⊗ blocks[p], where cₚ is the pair's difference in these contrasts of the classes."""
        size = blocks.shape[1]
        by_class = np.zeros((self.n_classes, self.n_classes, size, size))
        by_class[self.first, self.second] = by_class[self.second, self.first] = -blocks
        each = np.arange(self.n_classes)
        by_class[each, each] = -by_class.sum(axis=1)
        n_contrasts = contrasts.shape[1]
        halfway = (contrasts.T @ by_class.reshape(self.n_classes, -1)).reshape(n_contrasts, self.n_classes, -1)
        both = (contrasts.T @ halfway).reshape(n_contrasts, n_contrasts, size, size)
        return both.transpose(0, 2, 1, 3).reshape(n_contrasts * size, -1)


class Grams:
    """Σᵢ wᵢ xᵢxᵢᵀ over the columns xᵢ of a design, for many rows of weights at once. Results are upper triangles."""

    def __init__(self, design: Array, keeps_products: bool) -> None:
        self.design = design
        self.keeps_products = keeps_products

    @cached_property
    def _products(self) -> Array:
        return np.vstack([row * self.design[number:] for number, row in enumerate(self.design)])

    def __call__(self, weights: Array) -> Array:
        if self.keeps_products:
            return weights @ self._products.T
        upper = np.triu_indices(len(self.design))
        return np.array([((self.design * row) @ self.design.T)[upper] for row in weights])


def symmetric(triangles: Array, size: int) -> Array:
    """The matrices that have these upper triangles."""
    places = np.empty((size, size), np.intp)
    rows, columns = np.triu_indices(size)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return triangles[:, places]
