"""Newton's method on a Huber loss, which comes close to the solution of a penalised margin problem in a few steps.

The hinge m₊ becomes (m + h)² / 4h in the band |m| ≤ h, and the band narrows as the steps shrink. The gradient takes
one pass over the samples. The Hessian needs only those in the band, and some of them will do.

The constants here are tuned on the benchmarks. They affect speed alone, since an exact solve follows.
"""

from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array
from dromodels.losses.sampling import order_statistic
from dromodels.solvers.structured.linear_algebra import Cholesky, weighted_gram
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.newton import NewtonMethod
from dromodels.solvers.structured.quadratic_model import QuadraticModel

# About so many margins are enough to estimate the band's width.
_MARGINS_FOR_WIDTH = 2500
# The share of the samples in the band: a wide band converges from afar, and a narrow one has little bias.
_WIDEST_BAND = 0.3
_NARROWEST_BAND = 0.015
# Within this factor of the narrowest, a band leaves too little bias to be worth another step.
_NARROW_ENOUGH = 1.4
# The band holds this many times the samples that may change sides, and a step narrows it by at most this factor.
BAND_SAFETY = 3
_MOST_NARROWING = 4
# The share of the samples taken to lie on the rarer side of the kink, where no intercept forces one.
_USUAL_TAIL = 0.25
# A band narrower than this share of a typical margin holds only ties, and gives no curvature to work with.
_DEGENERATE_WIDTH = 1e-9
# The Hessian uses this many samples for each parameter, and at least one in _HESSIAN_STRIDE of all samples.
_HESSIAN_SAMPLES_PER_PARAMETER = 30
_HESSIAN_STRIDE = 150
# The band may miss a direction, so this share of the covariance of all samples is added to the Hessian.
_HESSIAN_DAMPING = 0.05
# The line search tries these in turn.
_STEP_LENGTHS = (0.3 ** np.arange(8)).tolist()
# A sample is settled if it is further from the band than this many times its last change. Settled samples are set
# aside if the table has many cells, and they are at least this share of it.
_SETTLED = 2
_MANY_CELLS = 300_000
_LEAST_SET_ASIDE = 0.65


class _Direction(NamedTuple):
    """Δθ; and before the step the band's half-width h, its samples, all weighted slopes, the loss and its gradient."""

    theta: Array
    width: float
    band: Array
    slopes: Array
    loss: float
    gradient: Array


def width_of(values: Array, share: float) -> float:
    """About the size that this share of the values stay within."""
    return float(order_statistic(np.abs(values[:: len(values) // _MARGINS_FOR_WIDTH + 1]), min(share, 1.0)))


def _band_limits(margins: Margins, n_kept: int) -> tuple[float, float]:
    """The least and the greatest share of the samples in the band. At an extreme quantile, it fits within the tail."""
    share = margins.forced_share
    tail = min(share, 1 - share) if share else _USUAL_TAIL
    narrowest = max(BAND_SAFETY * n_kept / margins.n_samples, _NARROWEST_BAND)
    narrowest = min(narrowest, max(tail, n_kept / margins.n_samples))
    return narrowest, max(narrowest, min(_WIDEST_BAND, 2 * tail))


class HuberMethod(NewtonMethod[_Direction, Array]):
    """The objective is divided by high − low, as in `penalised`.

    `margins` are the samples that are still in play, and `linear_cost` includes the loss of the others.
    """

    max_iterations = 25

    def __init__(
        self, margins: Margins, model: QuadraticModel, theta: Array, n_kept: int, first_band: float = 1.0
    ) -> None:
        super().__init__(model.deadline)
        self.margins = margins
        self.model = model
        self.basis = model.preconditioner.basis
        self.n_kept = n_kept
        self.n_samples = margins.n_samples
        self.narrowest_band, widest = _band_limits(margins, n_kept)
        self.band_share = min(max(first_band, self.narrowest_band), widest)
        self.linear_cost = margins.linear_cost() / margins.slopes.jump

        self.theta = theta
        self.values = margins.at(theta)
        self.hessian = np.eye(self.basis.shape[1])
        # Which samples are in play, and the last margins of all.
        self._rows: Array | slice = slice(None)
        self._all_values = self.values

    def direction(self) -> _Direction | None:
        width = width_of(self.values, self.band_share * self.n_samples / len(self.values))
        if not width > _DEGENERATE_WIDTH * self.model.preconditioner.typical_margin:
            return None
        clipped = self.values.clip(-width, width)
        loss = self._loss(self.values, clipped, width)
        band = np.flatnonzero(clipped == self.values)
        slopes = self._slopes(clipped, width)
        gradient = self.linear_cost - self.margins.weighted_sum(slopes)
        self.hessian = self._hessian(width, band)
        change = self.model.step(self.theta, gradient @ self.basis, self.hessian, mu=width * self.band_share)
        return _Direction(change, width, band, slopes, loss, gradient)

    def step(self, direction: _Direction) -> bool:
        fitted_change = self.margins.fitted(direction.theta)
        objective = direction.loss + self._other_costs(self.theta)
        for length in _STEP_LENGTHS:
            theta = self.theta + length * direction.theta
            values = self.values - length * fitted_change
            loss = self._loss(values, values.clip(-direction.width, direction.width), direction.width)
            if loss + self._other_costs(theta) < objective:
                self.theta = theta
                self.values = values
                # Margins are spread about evenly over the band, so this many change sides in a full step.
                n_crossing = np.abs(fitted_change[direction.band]).sum() / direction.width
                goes_on = self._narrow_band(n_crossing)
                if goes_on and self.margins.features.size > _MANY_CELLS:
                    self._set_settled_aside(direction, fitted_change)
                return goes_on
        return False

    def result(self) -> Array:
        return self.theta

    def all_values(self) -> Array:
        """The margins of all samples. Those that were set aside are as they were then."""
        self._all_values[self._rows] = self.values
        return self._all_values

    def whitening(self) -> Array:
        """A basis in which the last Hessian is the identity."""
        return self.basis @ Cholesky(self.hessian).whitening()

    def _narrow_band(self, n_crossing: float) -> bool:
        """Fit the band to the last step, and say whether another step is worth its time."""
        if n_crossing < self.n_kept / BAND_SAFETY and self.band_share <= _NARROW_ENOUGH * self.narrowest_band:
            return False
        wanted = max(self.band_share / _MOST_NARROWING, BAND_SAFETY * n_crossing / self.n_samples)
        self.band_share = max(self.narrowest_band, min(self.band_share, wanted))
        return True

    def _set_settled_aside(self, direction: _Direction, fitted_change: Array) -> None:
        """They were outside the band before the step too, so their part of that gradient still holds."""
        rows = np.flatnonzero(np.abs(self.values) - _SETTLED * np.abs(fitted_change) <= direction.width)
        if len(rows) > (1 - _LEAST_SET_ASIDE) * len(self.values):
            return
        self._all_values[self._rows] = self.values
        self._rows = rows if isinstance(self._rows, slice) else self._rows[rows]
        self.margins = self.margins.take(rows)
        self.values = self.values[rows]
        self.linear_cost = direction.gradient + self.margins.weighted_sum(direction.slopes[rows])

    def _loss(self, values: Array, clipped: Array, width: float) -> float:
        """That of the samples in play, but for a constant. `clipped` are the values, cut off at the band."""
        weighted = self.margins.weights * clipped
        even_part = (weighted @ values - weighted @ clipped / 2) / width
        return float(even_part + self.margins.slopes.tilt * (self.margins.weights @ values)) / 2

    def _slopes(self, clipped: Array, width: float) -> Array:
        """Each sample's slope times its weight. They overwrite `clipped`, since a new array would cost as much."""
        clipped /= 2 * width
        clipped += self.margins.slopes.tilt / 2
        clipped *= self.margins.weights
        return clipped

    def _other_costs(self, theta: Array) -> float:
        return float(self.linear_cost @ theta) + self.model.penalty(theta)

    def _hessian(self, width: float, band: Array) -> Array:
        """An estimate of Σ wᵢxᵢxᵢᵀ / 2h over the band, in the preconditioner's coordinates."""
        margins = self.margins
        n_used = max(_HESSIAN_SAMPLES_PER_PARAMETER * margins.n_parameters, self.n_samples // _HESSIAN_STRIDE)
        used = margins.take(band[:: max(len(band) // n_used, 1)])
        density = margins.weights[band].sum() / (2 * width)
        hessian = weighted_gram(self.basis.T @ used.design(), used.weights * (density / used.weights.sum()))
        # In these coordinates, the covariance is about the identity.
        hessian.flat[:: len(hessian) + 1] += _HESSIAN_DAMPING * density
        return hessian
