"""A quick estimate of a penalised margin problem's solution, by Newton's method on a Huber loss.

The hinge m₊ becomes (m + h)² / 4h in the band |m| ≤ h, and the band narrows as the steps shrink. The gradient takes
one pass over all samples. The Hessian needs only those in the band, and some of them will do.

The constants here are tuned on the benchmarks. They affect speed alone, since an exact solve follows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.sampling import weighted_quantile
from dromodels.solvers.structured.linear_algebra import Cholesky
from dromodels.solvers.structured.margin_constraints import side_constraints, trading_costs
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.mehrotra.constraints import central_constraints
from dromodels.solvers.structured.mehrotra.designs import DenseDesign
from dromodels.solvers.structured.mehrotra.method import MehrotraMethod, Program
from dromodels.solvers.structured.newton import NewtonMethod
from dromodels.solvers.structured.penalised import penalised_preconditioner, solve_cold
from dromodels.solvers.structured.penalty_rows import dense_design, penalty_terms, penalty_values
from dromodels.solvers.structured.preconditioner import Preconditioner

# A cold start comes from a pilot fit to a few samples. Its sampling error exceeds what a tighter solve would gain.
_PILOT_REDUCTION = 3e-2
# The pilot has this many samples, and this many more for each parameter.
_PILOT_SAMPLES = 100
_PILOT_SAMPLES_PER_PARAMETER = 12
# The preconditioner sees at least one sample in this many, so that it does not drop the direction of a rare dummy.
_PRECONDITIONER_STRIDE = 25
# About so many margins are enough to estimate the intercept, and the band's width.
_MARGINS_FOR_INTERCEPT = 5000
_MARGINS_FOR_WIDTH = 4000
# The share of the samples in the band: a wide band converges from afar, and a narrow one has little bias.
_WIDEST_BAND = 0.3
_NARROWEST_BAND = 0.02
# The band holds this many times the samples that may change sides, and a step narrows it by at most this factor.
_BAND_SAFETY = 3
_MOST_NARROWING = 4
# The share of the samples taken to lie on the rarer side of the kink, where no intercept forces one.
_USUAL_TAIL = 0.25
# A band narrower than this share of a typical margin holds only ties, and gives no curvature to work with.
_DEGENERATE_WIDTH = 1e-9
# The Hessian uses this many samples for each parameter, and at least one in _HESSIAN_STRIDE of all samples.
_HESSIAN_SAMPLES_PER_PARAMETER = 60
_HESSIAN_STRIDE = 40
# The band may miss a direction, so this share of the covariance of all samples is added to the Hessian.
_HESSIAN_DAMPING = 0.05
# A step under constraints solves a quadratic model, which is itself only an estimate.
_MODEL_REDUCTION = 1e-3
# The line search tries these in turn.
_STEP_LENGTHS = 0.3 ** np.arange(8)


class Fit(NamedTuple):
    """θ and the margins at it."""

    theta: Array
    values: Array


class _Direction(NamedTuple):
    """Δθ, with the half-width h of the band that it was found for, and the samples in that band."""

    theta: Array
    width: float
    band: Array


def estimate_fit(margins: Margins, penalty: float, deadline: Deadline, start: Array | None, n_kept: int) -> Fit:
    """A θ so close to the optimum that only about `n_kept` samples are on the wrong side of the kink."""
    n_pilot = _PILOT_SAMPLES + _PILOT_SAMPLES_PER_PARAMETER * margins.n_parameters
    pilot = _subsample(margins, min(n_pilot, margins.n_samples // 2))
    narrowest, widest = _band_limits(margins, n_kept)
    if start is None:
        theta = solve_cold(pilot, penalty, deadline, _PILOT_REDUCTION).theta
        fit = Fit(theta, margins.at(theta))
    else:
        fit = _with_best_intercept(margins, start)
        widest = narrowest
    if margins.n_samples >= _PRECONDITIONER_STRIDE * pilot.n_samples:
        pilot = _subsample(margins, margins.n_samples // _PRECONDITIONER_STRIDE)
    preconditioner = penalised_preconditioner(pilot, penalty)
    return _HuberMethod(margins, preconditioner, fit, deadline, n_kept=n_kept, band_limits=(narrowest, widest)).run()


def _subsample(margins: Margins, count: int) -> Margins:
    """Samples drawn in proportion to their weights, one from each of `count` equal strata."""
    positions = (np.arange(count) + np.random.default_rng(0).random(count)) / count
    rows = np.searchsorted(margins.weights.cumsum(), positions).clip(max=margins.n_samples - 1)
    return replace(margins.take(rows), weights=np.full(count, 1 / count))


def _with_best_intercept(margins: Margins, theta: Array) -> Fit:
    """The intercept that goes with given coefficients is a quantile, whatever shift θ carried from its own ball."""
    values = margins.at(theta)
    share = margins.forced_share
    if not share:
        return Fit(theta, values)
    stride = margins.n_samples // _MARGINS_FOR_INTERCEPT + 1
    shift = weighted_quantile(values[::stride], margins.weights[::stride], 1 - share)
    return Fit(np.append(theta[:-1], theta[-1] + shift), values - shift)


def _band_limits(margins: Margins, n_kept: int) -> tuple[float, float]:
    """The least and the greatest share of the samples in the band. At an extreme quantile, it fits within the tail."""
    share = margins.forced_share
    tail = min(share, 1 - share) if share else _USUAL_TAIL
    narrowest = max(_BAND_SAFETY * n_kept / margins.n_samples, _NARROWEST_BAND)
    narrowest = min(narrowest, max(tail, n_kept / margins.n_samples))
    return narrowest, max(narrowest, min(_WIDEST_BAND, 2 * tail))


class _HuberMethod(NewtonMethod[_Direction, Fit]):
    """The objective is divided by high − low, as in `penalised`. The preconditioner is that of a subsample."""

    max_iterations = 25

    def __init__(
        self,
        margins: Margins,
        preconditioner: Preconditioner,
        fit: Fit,
        deadline: Deadline,
        *,
        n_kept: int,
        band_limits: tuple[float, float],
    ) -> None:
        super().__init__(deadline)
        low, high = margins.slopes
        self.margins = margins
        self.preconditioner = preconditioner
        self.penalty_design = dense_design(preconditioner, preconditioner.design[:, :0])
        self.fit = fit
        self.n_kept = n_kept
        self.narrowest_band, self.band_share = band_limits
        self.slope_jump = high - low
        self.low_slope = low / (high - low)
        self.linear_cost = margins.linear_cost() / (high - low)

    def direction(self) -> _Direction | None:
        stride = max(self.margins.n_samples // _MARGINS_FOR_WIDTH, 1)
        sizes = np.abs(self.fit.values[::stride])
        rank = int(self.band_share * len(sizes))
        width = np.partition(sizes, rank)[rank]
        if not width > _DEGENERATE_WIDTH * sizes.mean():
            return None
        band = np.flatnonzero(np.abs(self.fit.values) <= width)
        change = self._minimise_model(self._gradient(width), self._hessian(width, band), mu=width * self.band_share)
        return _Direction(change, width, band)

    def step(self, direction: _Direction) -> bool:
        fitted_change = self.margins.fitted(direction.theta)
        before = self._objective(self.fit, direction.width)
        for length in _STEP_LENGTHS:
            trial = Fit(self.fit.theta + length * direction.theta, self.fit.values - length * fitted_change)
            if self._objective(trial, direction.width) < before:
                self.fit = trial
                # Margins are spread about evenly over the band, so this many change sides in a full step.
                n_crossing = np.abs(fitted_change[direction.band]).mean() / direction.width * len(direction.band)
                return self._narrow_band(n_crossing)
        return False

    def result(self) -> Fit:
        return self.fit

    def _narrow_band(self, n_crossing: float) -> bool:
        """Fit the band to the last step, and say whether another step is worth its time."""
        if n_crossing < self.n_kept / _BAND_SAFETY and self.band_share <= 2 * self.narrowest_band:
            return False
        wanted = max(self.band_share / _MOST_NARROWING, _BAND_SAFETY * n_crossing / self.margins.n_samples)
        self.band_share = max(self.narrowest_band, min(self.band_share, wanted))
        return True

    def _objective(self, fit: Fit, width: float) -> float:
        shifted = fit.values + width
        in_band = np.clip(shifted, 0, 2 * width)
        losses = in_band * (shifted - in_band / 2) / (2 * width) + self.low_slope * fit.values
        penalty = self.preconditioner.distance * self.margins.gain(fit.theta)
        penalty += self.margins.trading_cost(fit.theta) / self.slope_jump
        return float(self.margins.weights @ losses + self.linear_cost @ fit.theta) + penalty

    def _gradient(self, width: float) -> Array:
        """The gradient without the penalty, in the preconditioner's coordinates."""
        slopes = np.clip(self.fit.values / (2 * width), -0.5, 0.5) + (0.5 + self.low_slope)
        gradient = self.linear_cost - self.margins.weighted_sum(self.margins.weights * slopes)
        return gradient @ self.preconditioner.basis

    def _hessian(self, width: float, band: Array) -> Array:
        """An estimate of Σ wᵢxᵢxᵢᵀ / 2h over the band, in the preconditioner's coordinates."""
        margins = self.margins
        n_used = max(_HESSIAN_SAMPLES_PER_PARAMETER * margins.n_parameters, margins.n_samples // _HESSIAN_STRIDE)
        used = margins.take(band[:: max(len(band) // n_used, 1)])
        density = margins.weights[band].sum() / (2 * width)
        design = self.preconditioner.basis.T @ used.design()
        design *= np.sqrt(used.weights * (density / used.weights.sum()))
        pilot = self.preconditioner.design
        return design @ design.T + _HESSIAN_DAMPING * density * (pilot @ pilot.T) / pilot.shape[1]

    def _minimise_model(self, gradient: Array, hessian: Array, mu: float) -> Array:
        """The Δθ that minimises the loss's quadratic model plus the penalty, within the constraints."""
        margins = self.margins
        if margins.is_constrained:
            return self._minimise_within_constraints(gradient, hessian, mu)
        design = self.penalty_design
        if self._penalty_is_differentiable():
            penalty_gradient, penalty_hessian = self._penalty_derivatives()
            return design.parameters(Cholesky(hessian + penalty_hessian).solve(-gradient - penalty_gradient))
        terms = penalty_terms(margins, self.fit.theta, self.preconditioner.distance, mu)
        if not terms:
            return design.parameters(Cholesky(hessian).solve(-gradient))
        program = Program(design, terms, gradient, hessian=hessian)
        return design.parameters(MehrotraMethod(program, self.deadline, _MODEL_REDUCTION).run())

    def _minimise_within_constraints(self, gradient: Array, hessian: Array, mu: float) -> Array:
        preconditioner = self.preconditioner
        theta = self.fit.theta
        origin = self.margins.strictly_feasible(theta)
        constraints = side_constraints(preconditioner, origin, slack=mu)
        offset, *_ = np.linalg.lstsq(preconditioner.basis, origin - theta)
        cost = constraints.norm_bound_row + trading_costs(preconditioner, constraints) / self.slope_jump
        cost[: preconditioner.n_coordinates] = gradient + hessian @ offset
        no_rows = DenseDesign(preconditioner.design[:, :0], preconditioner.basis)
        program = Program(no_rows, [], cost, central_constraints(constraints, mu), hessian)
        return preconditioner.theta(origin, MehrotraMethod(program, self.deadline, _MODEL_REDUCTION).run()) - theta

    def _penalty_is_differentiable(self) -> bool:
        """The 2-norm has its kink at 0, which (β, −1) never reaches if the target can move."""
        norm = self.margins.norm
        return norm is not None and norm.order == 2 and norm.units[-1] > 0

    def _penalty_derivatives(self) -> tuple[Array, Array]:
        """The gradient and Hessian of distance · ‖units · (β, 1)‖₂."""
        columns = self.penalty_design.columns
        values = penalty_values(self.margins, self.fit.theta)
        length = np.linalg.norm(values)
        gradient = -columns @ values / length
        distance = self.preconditioner.distance
        return distance * gradient, distance / length * (columns @ columns.T - np.outer(gradient, gradient))
