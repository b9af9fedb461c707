"""Kinked margin problems with a norm penalty: min E link(m) + penalty · ‖(β, −1)‖_*.

Most rows of a tall problem lie clearly on one side of the kink. We estimate the sides from a
smoothed problem, merge the clear rows into two, solve the rest exactly, and check the merged rows
(after Portnoy and Koenker, 1997).
"""

import math
from dataclasses import replace

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.sampling import weighted_quantile
from dromodels.solvers.structured.interior import minimise
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.preconditioner import Preconditioner, cholesky

_GAP = 3e-11


def solve_penalised(margins: Margins, penalty: float, deadline: Deadline, start: Array | None = None) -> Saddle:
    """`start` is a solution of a nearby problem, such as the last radius or quantile."""
    n_rows, size = len(margins.targets), margins.n_parameters
    n_kept = int(6 * size + 0.6 * math.sqrt(n_rows * size)) + 50
    if n_rows < 5 * n_kept:
        return _solve_all(margins, penalty, deadline)
    theta, values = _smoothed(margins, penalty, deadline, start, n_kept)
    kept = _nearest(values, n_kept)
    while 2 * kept.sum() < n_rows:
        rows, high = np.flatnonzero(kept), values > 0
        saddle = _solve_all(_merged(margins, rows, high), penalty, deadline, theta, np.abs(values[rows]).mean())
        found = margins.at(saddle.theta)
        misplaced = np.where(high, -found, found)
        wrong = (misplaced > 1e-12 * np.abs(values[rows]).max()) & ~kept
        n_wrong = np.count_nonzero(wrong)
        if not n_wrong or deadline.passed:
            shares = high.astype(float)
            shares[rows] = saddle.shares[: len(rows)]
            return saddle._replace(mass=margins.weights, shares=shares)
        if n_wrong > len(rows):
            # The reduced problem ran away. The rows that it crossed first would have stopped it.
            n_kept = 3 * n_kept // 2
            crossing = np.where(wrong, np.abs(values) / np.maximum(np.abs(values - found), 1e-300), np.inf)
            wrong = _nearest(crossing, len(rows) // 2) | _nearest(values, min(n_kept, n_rows - 1))
        kept |= wrong
    return _solve_all(margins, penalty, deadline)


def _nearest(values: Array, count: int) -> Array:
    sizes = np.abs(values)
    return sizes <= np.partition(sizes, count)[count]


def _merged(margins: Margins, rows: Array, high: Array) -> Margins:
    """These rows, and one row each for the sums of the others above and below the kink.

    The loss is homogeneous, so a sum can have any weight. A small one keeps it from steering the barrier.
    """
    loads = np.empty((2, len(high)))
    np.multiply(margins.weights, high, out=loads[0])
    np.subtract(margins.weights, loads[0], out=loads[1])
    loads[:, rows] = 0
    sides, kept = loads.any(axis=1), margins.take(rows)
    weight = 0.02 * kept.weights.sum()
    sums = margins.pulled(loads)[sides] / weight
    return replace(
        kept,
        features=np.concatenate([kept.features, sums[:, : margins.n_features]]),
        targets=np.concatenate([kept.targets, (loads @ margins.targets)[sides] / weight]),
        levers=None if kept.levers is None else np.concatenate([kept.levers, sums[:, -1]]),
        weights=np.concatenate([kept.weights, np.full(len(sums), weight)]),
    )


def neutral_start(margins: Margins) -> Array:
    """A decision in the middle of the constraints."""
    theta = np.zeros(margins.n_parameters)
    if margins.on_simplex:
        theta[: margins.n_features] = 1 / margins.n_features
    return theta


def spread_of(margins: Margins, theta: Array) -> float:
    """A positive, typical size of the margins at θ."""
    return float(margins.weights @ np.abs(margins.at(theta))) or 1.0


def rough_fit(frame: Preconditioner) -> Array:
    """Ridge regression where the coefficients are free, with the intercept at the right quantile."""
    margins, theta = frame.margins, neutral_start(frame.margins)
    if not (margins.on_simplex or margins.coef_bound or margins.slopes is None):
        theta = frame.theta(theta, frame.design @ (margins.weights * margins.targets))
    if (share := margins.forced_share) is not None:
        theta[-1] += weighted_quantile(margins.at(theta), margins.weights, 1 - share)
    return theta


def _inside(margins: Margins, theta: Array) -> Array:
    """θ drawn a little towards the middle, if constraints could be tight at it."""
    if not (margins.on_simplex or margins.coef_bound):
        return theta
    inside, d = theta.copy(), margins.n_features
    inside[:d] += 0.002 * (neutral_start(margins)[:d] - theta[:d])
    return inside


def _solve_all(
    margins: Margins,
    penalty: float,
    deadline: Deadline,
    start: Array | None = None,
    band: float = 0.0,
    gap: float = _GAP,
) -> Saddle:
    """With `start`, the margins near the kink have about the size `band`."""
    assert margins.slopes is not None
    low, high = margins.slopes
    spread = spread_of(margins, neutral_start(margins))
    frame = Preconditioner(margins, penalty / (high - low), spread)
    origin = rough_fit(frame) if start is None else _inside(margins, start)
    values = margins.at(origin)
    if start is None:
        share = margins.forced_share or 0.5
        band = float(margins.weights @ np.maximum(share * -values, (1 - share) * values))
        band += frame.length * (margins.gain(origin) - margins.gain(0 * origin))
    barrier = max(band, 1e-7 * spread)
    limits = frame.limits(origin, barrier)
    cost = limits.gain_row.copy()
    cost[: frame.size] = (margins.linear_cost() @ frame.basis - low * frame.design @ margins.weights) / (high - low)
    found = minimise(frame.design, values, margins.weights, cost, limits, barrier=barrier, gap=gap, deadline=deadline)
    return Saddle(frame.theta(origin, found.v), margins.weights, found.shares, frame.direction(limits, found.duals))


def _subsample(margins: Margins, count: int) -> Margins:
    """Rows drawn in proportion to their weights, one from each of `count` equal slices."""
    positions = (np.arange(count) + np.random.default_rng(0).random(count)) / count
    rows = np.searchsorted(margins.weights.cumsum(), positions).clip(max=len(margins.weights) - 1)
    return replace(margins.take(rows), weights=np.full(count, 1 / count))


def _smoothed(
    margins: Margins, penalty: float, deadline: Deadline, start: Array | None, n_kept: int
) -> tuple[Array, Array]:
    """θ and its margins, close enough to the optimum that about `n_kept` rows can change sides.

    Newton's method runs on the loss with its kink rounded over a band. Only the gradient needs all rows.
    """
    assert margins.slopes is not None
    (low, high), weights, size = margins.slopes, margins.weights, margins.n_parameters
    sample = _subsample(margins, min(12 * size + 100, len(weights) // 2))
    theta = _solve_all(sample, penalty, deadline, gap=3e-2).theta if start is None else start
    # A larger sample also sees rare dummies, whose directions the steps must not leave out.
    sample = sample if len(weights) < 25 * len(sample.weights) else _subsample(margins, len(weights) // 25)
    frame = Preconditioner(sample, penalty / (high - low), spread_of(sample, neutral_start(sample)))
    values, linear = margins.at(theta), margins.linear_cost() / (high - low)
    if start is not None and (share := margins.forced_share):
        # The intercept that goes with these coefficients is a quantile, whatever shift the start carried.
        level = weighted_quantile(values[:: len(values) // 5000 + 1], weights[:: len(values) // 5000 + 1], 1 - share)
        theta, values = np.append(theta[:-1], theta[-1] + level), values - level
    base, stride = low / (high - low), max(len(weights) // 4000, 1)
    rarer = min(share, 1 - share) if (share := margins.forced_share) else 0.25
    narrowest = min(max(3 * n_kept / len(weights), 0.02), max(rarer, n_kept / len(weights)))
    fraction = max(narrowest, min(0.3, 2 * rarer)) if start is None else narrowest

    def objective(theta: Array, values: Array, width: float) -> float:
        rounded = np.clip(values + width, 0, 2 * width)
        losses = rounded * (values + width - rounded / 2) / (2 * width) + base * values
        return float(weights @ losses + linear @ theta) + frame.length * margins.gain(theta)

    for _ in range(25):
        sizes = np.abs(values[::stride])
        width = np.partition(sizes, int(fraction * len(sizes)))[int(fraction * len(sizes))]
        if not width > 1e-9 * sizes.mean() or deadline.passed:
            break
        band = np.flatnonzero(np.abs(values) <= width)
        used = band[:: max(len(band) // max(60 * size, len(weights) // 40), 1)]
        rows = frame.basis.T @ margins.take(used).design()
        density = weights[band].sum() / (2 * width)
        rows *= np.sqrt(weights[used] * (density / weights[used].sum()))
        curvature = rows @ rows.T + 0.05 * density * (frame.design @ frame.design.T) / len(sample.weights)
        loads = weights * (np.clip(values / (2 * width), -0.5, 0.5) + (0.5 + base))
        gradient = (linear - margins.pulled(loads)) @ frame.basis
        step = _newton_step(frame, theta, gradient, curvature, width * fraction, deadline)
        change, before = margins.fitted(step), objective(theta, values, width)
        for length in 0.3 ** np.arange(8):
            if objective(theta + length * step, values - length * change, width) < before:
                break
        else:
            break
        theta, values = theta + length * step, values - length * change
        crossed = np.abs(change[band]).mean() / width * len(band)
        if crossed < n_kept / 3 and fraction <= 2 * narrowest:
            break
        fraction = max(narrowest, min(fraction, max(fraction / 4, 3 * crossed / len(weights))))
    return theta, values


def _newton_step(
    frame: Preconditioner, theta: Array, gradient: Array, curvature: Array, scale: float, deadline: Deadline
) -> Array:
    """The step that minimises a quadratic model of the loss plus the penalty, within the constraints."""
    margins, d = frame.margins, frame.margins.n_features
    if margins.norm is not None and margins.norm.order == 2 and frame.units[-1] > 0 and not margins.coef_bound:
        # The target moves too, so the 2-norm is smooth.
        rates, size = frame.units[:d, None] * frame.basis[:d], frame.length * margins.gain(theta)
        pull = frame.units[:d] * theta[:d] @ rates / size
        return frame.basis @ cholesky(curvature + (rates.T @ rates - np.outer(pull, pull)) / size)(-gradient - pull)
    origin = _inside(frame.margins, theta)
    limits = frame.limits(origin, scale)
    if not limits.count:
        return frame.basis @ cholesky(curvature)(-gradient)
    cost = limits.gain_row.copy()
    cost[: frame.size] = gradient
    if origin is not theta:
        cost[: frame.size] += curvature @ np.linalg.lstsq(frame.basis, origin - theta)[0]
    none = np.zeros(0)
    found = minimise(
        frame.design[:, :0],
        none,
        none,
        cost,
        limits,
        barrier=scale,
        gap=1e-3,
        deadline=deadline,
        curvature=curvature,
    )
    return frame.theta(origin, found.v) - theta
