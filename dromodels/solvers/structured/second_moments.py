"""The mean square of the margins, from a triangular factor of the samples' second moments."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.linalg import lapack

from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import TINY
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.penalty_rows import design_with_penalty
from dromodels.sparsity import is_sparse, with_rows_scaled

# This many samples stay in the processor's cache.
_BLOCK_SIZE = 1024
# Second moments square the condition number. With a smaller pivot than this, the factor comes from the samples.
_SMALLEST_PIVOT = 3e-3


def least_squares(margins: Margins) -> Array:
    """The θ with the least mean square. Where that is not unique, it is the shortest in the columns' own sizes."""
    few = compressed(margins)
    design = design_with_penalty(replace(few, norm=None), 0.0)
    theta = np.zeros(margins.n_parameters)
    # The second pass removes the error of the normal equations.
    for _ in range(2):
        theta += design.parameters(design.fit(few.at(theta), few.weights))
    return theta


def is_compressible(margins: Margins) -> bool:
    return not is_sparse(margins.features) and margins.n_samples > margins.n_parameters


def compressed(margins: Margins) -> Margins:
    """Rows of weight 1, whose sum of squares is the mean square of the margins at every θ. They are few if possible."""
    if not is_compressible(margins):
        roots = np.sqrt(margins.weights)
        return replace(
            margins,
            features=with_rows_scaled(margins.features, roots),
            intercept_column=None if margins.intercept_column is None else margins.intercept_column * roots,
            targets=margins.targets * roots,
            weights=np.ones(len(roots)),
        )
    gram = _second_moments(margins)
    sizes = np.sqrt(np.maximum(np.diagonal(gram), TINY))
    triangle, failed = lapack.dpotrf(gram / sizes / sizes[:, None])
    if failed or triangle.diagonal().min() < _SMALLEST_PIVOT:
        triangle = np.zeros((0, len(sizes)))
        for block in _weighted_blocks(margins):
            triangle = np.linalg.qr(np.vstack([triangle, block / sizes]), mode="r")
    rows = triangle * sizes
    return replace(
        margins,
        features=rows[:, : margins.n_features],
        intercept_column=rows[:, -2] if margins.has_intercept else None,
        targets=rows[:, -1],
        weights=np.ones(len(rows)),
    )


def _second_moments(margins: Margins) -> Array:
    weights = margins.weights
    if weights.min() < weights.max():
        return reduce(np.add, (block.T @ block for block in _weighted_blocks(margins)))
    # Equal weights spare a copy of the features.
    n_features = margins.n_features
    others = np.array(
        [margins.targets] if margins.intercept_column is None else [margins.intercept_column, margins.targets]
    )
    moments = np.empty((margins.n_parameters + 1,) * 2)
    moments[:n_features, :n_features] = margins.features.T @ margins.features
    moments[n_features:, :n_features] = others @ margins.features
    moments[:n_features, n_features:] = moments[n_features:, :n_features].T
    moments[n_features:, n_features:] = others @ others.T
    return weights[0] * moments


def _weighted_blocks(margins: Margins) -> Iterator[Array]:
    """The rows (features, intercept, target), times the roots of their weights."""
    roots = np.sqrt(margins.weights)
    size = max(_BLOCK_SIZE, margins.n_parameters)
    for start in range(0, margins.n_samples, size):
        rows = slice(start, start + size)
        block = np.empty((len(roots[rows]), margins.n_parameters + 1))
        np.multiply(margins.features[rows], roots[rows, None], out=block[:, : margins.n_features])
        if margins.intercept_column is not None:
            block[:, -2] = margins.intercept_column[rows] * roots[rows]
        block[:, -1] = margins.targets[rows] * roots[rows]
        yield block
