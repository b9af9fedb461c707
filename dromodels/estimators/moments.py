"""Ridge regressions of a table's last column on the others, for the pilot fit of the automatic units."""

from abc import ABC, abstractmethod

import numpy as np

from dromodels.inputs import Array
from dromodels.sparsity import Matrix, is_sparse, with_entries

# With more columns than this, and than rows, factoring the covariance takes longer than conjugate gradients.
_MANY_COLUMNS = 200
# The pilot only ranks the features, so its equations need hold only to this share of their right side.
_TOLERANCE = 1e-3


class Moments(ABC):
    """The covariance of the columns."""

    n_features: int

    @abstractmethod
    def times(self, vector: Array) -> Array:
        """The covariance times a vector."""

    @abstractmethod
    def ridge(self, penalties: Array) -> Array:
        """The coefficients with the least mean square of the residuals, plus penalties · coef²."""

    def mean_square(self, coef: Array) -> float:
        residual = np.append(-coef, 1.0)
        return float(residual @ self.times(residual))


def moments_of(samples: Matrix, weights: Array) -> Moments:
    n_rows, n_columns = samples.shape
    if is_sparse(samples) or n_columns > max(n_rows, _MANY_COLUMNS):
        return _ImplicitMoments(samples, weights)
    return _StoredMoments(samples, weights)


class _StoredMoments(Moments):
    def __init__(self, samples: Array, weights: Array) -> None:
        centred = (samples - weights @ samples) * np.sqrt(weights)[:, None]
        self.covariance = centred.T @ centred
        self.n_features = samples.shape[1] - 1

    def times(self, vector: Array) -> Array:
        return self.covariance @ vector

    def ridge(self, penalties: Array) -> Array:
        return np.linalg.solve(self.covariance[:-1, :-1] + np.diag(penalties), self.covariance[:-1, -1])


class _ImplicitMoments(Moments):
    """Each ridge fit starts from the one before."""

    def __init__(self, samples: Matrix, weights: Array) -> None:
        self.samples = samples
        self.transposed = samples.T
        self.weights = weights
        self.n_features = samples.shape[1] - 1
        squares = with_entries(samples, samples.data**2) if is_sparse(samples) else samples**2
        self.variances = np.maximum(weights @ squares - (weights @ samples) ** 2, 0)[:-1]
        self.with_target = self.times(np.append(np.zeros(self.n_features), 1.0))[:-1]
        self.coef = np.zeros(self.n_features)

    def times(self, vector: Array) -> Array:
        values = self.samples @ vector
        return self.transposed @ (self.weights * (values - self.weights @ values))

    def ridge(self, penalties: Array) -> Array:
        from scipy.sparse.linalg import LinearOperator, cg

        shape = self.n_features, self.n_features
        matrix = LinearOperator(
            shape, lambda coef: self.times(np.append(coef, 0.0))[:-1] + penalties * coef, dtype=float
        )
        diagonal = self.variances + penalties
        preconditioner = LinearOperator(shape, lambda residual: residual / diagonal, dtype=float)
        self.coef, _ = cg(matrix, self.with_target, self.coef, rtol=_TOLERANCE, M=preconditioner)
        return self.coef
