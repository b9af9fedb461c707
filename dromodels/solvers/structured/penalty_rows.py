"""The norm penalty of an unconstrained margin problem, as rows of the design below those of the samples.

The rows' values are units · (−β, 1), on the coordinates that can move.
"""

from dataclasses import replace

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.mehrotra.designs import DenseDesign, Design, RescaledDesign
from dromodels.solvers.structured.mehrotra.norms import norm_term
from dromodels.solvers.structured.mehrotra.terms import PerProgram, Term
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.sparsity import is_sparse

# The penalty's share of the duality gap on the central path, against 2 for all the samples.
_DEGREE = 0.5


def design_with_penalty(margins: Margins, distance: PerProgram) -> Design:
    """The design that suits the table's shape. The penalty is `distance` times the norm."""
    if margins.weights.ndim > 1:
        return _shared_design(margins, distance)
    if is_wide(margins):
        from dromodels.solvers.structured.mehrotra.wide_design import WideDesign

        return WideDesign(margins)
    if is_sparse(margins.features):
        return _sparse_design(margins)
    return _tall_design(margins, distance)


def is_wide(margins: Margins) -> bool:
    """Whether the Newton systems are smaller on the samples' side. Without a penalty, whitening sees to that."""
    if margins.n_features <= margins.n_samples:
        return False
    if not is_sparse(margins.features):
        return bool(margins.can_move[:-1].any())
    return _least_coupled(margins) > margins.n_samples or _n_coupled(margins) > margins.n_samples


def has_kernel(margins: Margins) -> bool:
    """Whether the table is wide, and the penalty sees it only through the inner products of its rows."""
    return margins.norm is not None and margins.norm.order == 2 and margins.is_free and is_wide(margins)


def system_size(margins: Margins) -> int:
    """The size of the dense matrix that the design factors."""
    return min(margins.n_samples, _n_coupled(margins) if is_sparse(margins.features) else margins.n_features)


def _n_coupled(margins: Margins) -> int:
    from dromodels.solvers.structured.mehrotra.sparse_design import blocks_of

    return blocks_of(margins.features).n_coupled


def _least_coupled(margins: Margins) -> int:
    """A quick bound on that. Columns that share no sample have at most one entry for each sample between them."""
    lengths = np.sort(np.bincount(margins.features.indices))
    return int(np.count_nonzero(lengths.cumsum() > margins.n_samples))


def _tall_design(margins: Margins, distance: PerProgram) -> DenseDesign:
    middle = np.sqrt(distance.min() * distance.max()) if np.ndim(distance) else distance
    preconditioner = Preconditioner(margins, middle, typical_margin=1.0)
    return dense_design(preconditioner, preconditioner.design)


def _shared_design(batch: Margins, distances: Array) -> Design:
    """The design of the mean problem, whose penalty's rows each problem rescales to its own units."""
    mean = replace(batch, weights=batch.weights.mean(axis=1))
    if batch.norm is None:
        return _tall_design(mean, distances)
    mean = replace(mean, norm=replace(batch.norm, units=batch.units.mean(axis=0)))
    ratios = batch.units[:, batch.can_move] / mean.units[batch.can_move]
    return RescaledDesign(_tall_design(mean, distances), np.hstack([np.ones(batch.weights.T.shape), ratios]).T)


def dense_design(preconditioner: Preconditioner, samples: Array) -> DenseDesign:
    """`samples` are the first columns of the transposed design."""
    units = preconditioner.margins.units
    basis = preconditioner.basis
    if not units.any():
        return DenseDesign(samples, basis)
    slopes = np.vstack([basis[: len(units) - 1], np.zeros(basis.shape[1])])
    return DenseDesign(np.hstack([samples, (slopes.T * units)[:, units > 0]]), basis)


def _sparse_design(margins: Margins) -> Design:
    from scipy import sparse

    from dromodels.solvers.structured.mehrotra.sparse_design import SparseDesign

    units = margins.units
    moved = np.flatnonzero(units[:-1])
    shape = np.count_nonzero(units), margins.n_parameters
    penalty = sparse.csr_array((units[moved], (np.arange(len(moved)), moved)), shape)
    return SparseDesign(sparse.vstack([margins.with_intercept(margins.features), penalty], format="csr"))


def penalty_values(margins: Margins, theta: Array) -> Array:
    return (margins.units * margins.slopes_at(theta)).compress(margins.can_move, axis=-1).T


def penalty_terms(margins: Margins, theta: Array, distance: PerProgram, mu: PerProgram) -> list[Term]:
    """The term distance · ‖(β, −1)‖_* at θ, unless nothing moves."""
    if margins.norm is None or not margins.units.any():
        return []
    degree = _DEGREE
    if margins.norm.is_polyhedral:
        # Each coefficient then has kinks of its own, which should count about as much as a sample's.
        degree = max(degree, margins.n_features / margins.n_samples)
    return [norm_term(margins.norm.dual_order, penalty_values(margins, theta), distance, mu, degree)]


def penalty_direction(margins: Margins, terms: list[Term]) -> Array | None:
    """The move of length at most 1 that raises the margin most: the subgradient of the penalty's term."""
    if not terms:
        return None
    subgradient = terms[0].subgradient
    direction = np.zeros((len(margins.can_move), *subgradient.shape[1:]))
    direction[margins.can_move] = subgradient
    return (margins.units * direction.T).T


def ridge_fit(design: Design, margins: Margins, distance: PerProgram) -> Array:
    """The θ with the least mean square of the margins plus distance² times the square of the penalty's rows."""
    scaling = np.empty((margins.n_samples + np.count_nonzero(margins.can_move), *np.shape(distance)), order="F")
    scaling[: margins.n_samples] = margins.weights
    scaling[margins.n_samples :] = distance**2
    values = np.zeros_like(scaling)
    values.T[..., : margins.n_samples] = margins.targets
    return design.parameters(design.fit(values, scaling))
