"""Plain quantile regression by the simplex method of Barrodale and Roberts (1973), from a smoothed solution.

At a vertex, the fit passes through as many samples as it has coordinates: the basis. From afar, reaching the best one
takes a few pivots for each coordinate. But a few Newton steps on the loss with √(m² + μ²) for |m| come so close that
only a few pivots are left. Together they take a third of the NumPy calls of the interior-point method.

That method is still needed where ties put further samples on the kink, since pivots would stall there.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.linear_algebra import Cholesky, weighted_gram
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.sparsity import is_sparse

# Each Newton step multiplies μ by this. A quicker fall overshoots.
_SHRINKAGE = 0.5
_MOST_SMOOTHINGS = 20
# The steps end once only a basis and this many other samples have margins within the second number times μ.
_SPARE_SAMPLES = 3
_NEAR = 10
# With more pivots than this, and one more for each coordinate, the interior-point method is quicker.
_MOST_PIVOTS = 10
# A margin below this share of μ is a tie, and a share this near to 0 or 1 is on that bound.
_TOLERANCE = 1e-9


class _Edge(NamedTuple):
    """A unit step changes the coordinates by `direction`. The samples `crossing` reach the kink in turn, at `steps`."""

    direction: Array
    crossing: Array
    steps: Array
    # How much the loss's slope along the edge has risen after each of them.
    rises: Array


def has_vertices(margins: Margins) -> bool:
    """Whether it is one fit without a penalty, on a tall table, whose loss rises on both sides of the kink."""
    is_plain = margins.is_free and margins.weights.ndim == 1 and not margins.can_move.any()
    is_tall = 0 < 2 * margins.n_parameters < margins.n_samples and not is_sparse(margins.features)
    return is_plain and is_tall and margins.slopes.low < 0 < margins.slopes.high


def solve_by_simplex(
    preconditioner: Preconditioner, start: Array, mu: float, deadline: Deadline, *, must_be_unique: bool
) -> Saddle | None:
    """None if the method gives up. At `start`, the margins that may yet change sign have about the size `mu`."""
    margins = preconditioner.margins
    design = preconditioner.design
    if not (mu > 0 and len(design)):
        return None
    values = margins.at(start)
    basis = _independent_samples(design, _smoothed_sizes(margins, design, values, mu, deadline))
    for _ in range(_MOST_PIVOTS + len(design)):
        vertex = _Vertex(margins, design, values, basis)
        if deadline.passed or not vertex.is_regular(_TOLERANCE * mu):
            break
        if vertex.violations.max() > _TOLERANCE:
            basis = vertex.better_basis()
            continue
        flat = np.flatnonzero(vertex.violations > -_TOLERANCE)
        if must_be_unique and len(flat):
            break
        return Saddle(preconditioner.theta(start, vertex.amid(flat)), margins.weights, vertex.shares())
    return None


def _smoothed_sizes(margins: Margins, design: Array, values: Array, mu: float, deadline: Deadline) -> Array:
    """Each √(m² + μ²) after the primal-dual Newton steps of Chan, Golub and Mulet (1999).

    The slope z = m / √(m² + μ²) is a variable of its own, so that a full step is safe even where m changes sign.
    """
    tilt = margins.slopes.tilt
    sizes = np.sqrt(values**2 + mu**2)
    duals = values / sizes
    for _ in range(_MOST_SMOOTHINGS):
        slopes = values / sizes
        curvatures = (1 - duals * slopes) / sizes
        hessian = weighted_gram(design, margins.weights * curvatures)
        fitted_change = Cholesky(hessian).solve(design @ (margins.weights * (slopes + tilt))) @ design
        values = values - fitted_change
        duals = np.minimum(np.maximum(slopes - curvatures * fitted_change, -1), 1)
        mu *= _SHRINKAGE
        sizes = np.sqrt(values**2 + mu**2)
        if np.count_nonzero(sizes < _NEAR * mu) <= len(design) + _SPARE_SAMPLES or deadline.passed:
            break
    return sizes


def _independent_samples(design: Array, sizes: Array) -> Array:
    """A basis with small `sizes`. Gaussian elimination picks the largest rows, so each is divided by its size."""
    _, swaps, _ = lapack.dgetrf((design / sizes).T, overwrite_a=True)
    order = lapack.dlaswp(np.arange(len(sizes), dtype=float)[:, None], swaps)
    return order[: len(design), 0].astype(np.intp)


class _Vertex:
    """The fit through the `basis`. It is optimal if the shares that leave it no gradient lie between 0 and 1."""

    def __init__(self, margins: Margins, design: Array, values: Array, basis: Array) -> None:
        self.design = design
        self.weights = margins.weights
        self.basis = basis
        self._factor, self._swaps, _ = lapack.dgetrf(design[:, basis])
        self.v = self._fit_through(values[basis])
        self.values = values - self.v @ design
        self.values[basis] = 0
        slopes = self.weights * ((self.values > 0) + margins.slopes.low / margins.slopes.jump)
        missing, _ = lapack.dgetrs(self._factor, self._swaps, design @ slopes)
        self.basic_shares = -missing / self.weights[basis]
        self.violations = np.abs(self.basic_shares - 0.5) - 0.5

    def _fit_through(self, values: Array) -> Array:
        return lapack.dgetrs(self._factor, self._swaps, values, trans=1)[0]

    def is_regular(self, tie: float) -> bool:
        """Whether the basis determines it, and no other sample is on the kink."""
        n_off_kink = np.count_nonzero(np.abs(self.values) > tie)
        return n_off_kink + len(self.basis) == len(self.values) and bool(np.isfinite(self.violations).all())

    def better_basis(self) -> Array:
        """The worst sample leaves. The one that enters is where the loss along that edge stops falling."""
        leaving = int(self.violations.argmax())
        edge = self._edge(leaving)
        fall = self.violations[leaving] * self.weights[self.basis[leaving]]
        basis = self.basis.copy()
        basis[leaving] = edge.crossing[edge.rises[:-1].searchsorted(fall)]
        return basis

    def amid(self, flat: Array) -> Array:
        """The coordinates amid the edges on which the loss is constant, as the median is amid two samples."""
        halves = [edge.steps[0] / 2 * edge.direction for edge in map(self._edge, flat)]
        return self.v + np.mean(halves, axis=0) if halves else self.v

    def shares(self) -> Array:
        shares = (self.values > 0).astype(float)
        shares[self.basis] = self.basic_shares.clip(0, 1)
        return shares

    def _edge(self, leaving: int) -> _Edge:
        """That on which this place's sample leaves the kink, to the side that its share is nearer to."""
        changes = np.zeros(len(self.basis))
        changes[leaving] = -1.0 if self.basic_shares[leaving] > 0.5 else 1.0
        direction = self._fit_through(changes)
        fitted_change = direction @ self.design
        nearing = np.flatnonzero(fitted_change * self.values > 0)
        steps = self.values[nearing] / fitted_change[nearing]
        order = steps.argsort()
        crossing = nearing[order]
        rises = (self.weights * np.abs(fitted_change))[crossing].cumsum()
        return _Edge(direction, crossing, steps[order], rises)
