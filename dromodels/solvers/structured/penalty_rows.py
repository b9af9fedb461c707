"""The norm penalty of an unconstrained margin problem, as rows of the design below those of the samples.

The rows' values are units · (−β, 1), on the coordinates that can move.
"""

import numpy as np

from dromodels.inputs import Array
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.mehrotra.designs import DenseDesign, Design
from dromodels.solvers.structured.mehrotra.norms import norm_term
from dromodels.solvers.structured.mehrotra.terms import PerProgram, Term
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.sparsity import is_sparse, side_by_side

# The penalty's share of the duality gap on the central path, against 2 for all the samples.
_DEGREE = 0.5


def design_with_penalty(margins: Margins, distance: float) -> Design:
    """The design that suits the table's shape. The penalty is about `distance` times the norm."""
    if is_wide(margins):
        from dromodels.solvers.structured.mehrotra.wide_design import WideDesign

        return WideDesign(margins)
    if is_sparse(margins.features):
        return _sparse_design(margins)
    preconditioner = Preconditioner(margins, distance, typical_margin=1.0)
    return dense_design(preconditioner, preconditioner.design)


def is_wide(margins: Margins) -> bool:
    return int(np.count_nonzero(margins.units[:-1])) > margins.n_samples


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

    samples = margins.features
    if margins.intercept_column is not None:
        samples = side_by_side(samples, margins.intercept_column)
    units = margins.units
    moved = np.flatnonzero(units[:-1])
    shape = np.count_nonzero(units), margins.n_parameters
    penalty = sparse.csr_array((units[moved], (np.arange(len(moved)), moved)), shape)
    return SparseDesign(sparse.vstack([samples, penalty], format="csr"))


def penalty_values(margins: Margins, theta: Array) -> Array:
    return (margins.units * margins.slopes_at(theta)).T[margins.units > 0]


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
    direction = np.zeros((len(margins.units), *subgradient.shape[1:]))
    direction[margins.units > 0] = subgradient
    return (margins.units * direction.T).T


def ridge_fit(design: Design, margins: Margins, weights: Array, distance: PerProgram) -> Array:
    """The θ with the least mean square of the margins plus distance² times the square of the penalty's rows."""
    batch = weights.shape[1:]
    n_rows = np.count_nonzero(margins.units)
    scaling = np.concatenate([weights, np.full((n_rows, *batch), distance**2)])
    residuals = np.zeros(scaling.shape)
    residuals.T[..., : margins.n_samples] = margins.targets
    v, _ = design.system(scaling)(residuals, np.zeros((design.n_coordinates, *batch)))
    return design.parameters(v)
