"""Coordinates in which the Newton systems of a margin problem are well conditioned."""

from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from dromodels.inputs import Array
from dromodels.losses.sampling import weighted_quantile
from dromodels.solvers.structured.linear_algebra import whitening
from dromodels.solvers.structured.margins import LogisticLink, Margins


class Preconditioner:
    """θ = origin + basis @ v[:n_coordinates]. Later entries of v serve the side constraints.

    The basis keeps a portfolio's equalities, and whitens the samples together with the penalty and the constraints.
    `distance` is a typical distance that mass moves, so that distance · gain is in the units of the margins.
    """

    def __init__(self, margins: Margins, distance: float, typical_margin: float) -> None:
        self.margins = margins
        self.distance = distance
        self.typical_margin = typical_margin
        # distance · gain is the plain dual norm of units · (β, 1).
        self.units = np.zeros(margins.n_features + 1) if margins.norm is None else distance * margins.norm.units
        self.basis = self._whitening_basis()
        self.n_coordinates = self.basis.shape[1]

    @cached_property
    def design(self) -> Array:
        """That of the samples, in these coordinates."""
        return self.basis.T @ self.margins.design()

    def _whitening_basis(self) -> Array:
        margins = self.margins
        rows = margins.design()
        rows *= np.sqrt(margins.weights)
        ridge = self._ridge()
        if ridge.any():
            rows = np.concatenate([rows, np.eye(margins.n_parameters, margins.n_features) * ridge], axis=1)
        if margins.allocations is None:
            return whitening(rows)
        n_intercepts = margins.n_parameters - margins.n_features
        tangent = null_space(np.pad(margins.allocations.equalities.matrix, ((0, 0), (0, n_intercepts))))
        return tangent @ whitening(tangent.T @ rows)

    def _ridge(self) -> Array:
        """How much a unit of each coefficient matters to the penalty and the constraints, in units of the margins."""
        ridge = self.units[:-1]
        if self.margins.allocations is not None:
            return ridge + self.typical_margin
        if self.margins.coef_bound:
            return ridge + self.typical_margin / self.margins.coef_bound
        return ridge

    def theta(self, origin: Array, v: Array) -> Array:
        return origin + self.basis @ v[: self.n_coordinates]

    def starting_point(self) -> Array:
        """Ridge regression where the coefficients are free, with the intercept at the optimal quantile."""
        margins = self.margins
        theta = margins.centre()
        if not isinstance(margins.link, LogisticLink) and not margins.is_constrained:
            # In these coordinates, the normal equations of ridge regression have the identity as their matrix.
            theta = self.theta(theta, margins.weighted_sum(margins.weights * margins.targets) @ self.basis)
        share = margins.forced_share
        if share is not None:
            theta[-1] += weighted_quantile(margins.at(theta), margins.weights, 1 - share)
        return theta
