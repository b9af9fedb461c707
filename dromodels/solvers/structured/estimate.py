"""A quick estimate of a penalised margin problem's solution, which tells the samples that are near the kink.

A cold start comes from least squares on a pilot subsample, which `huber` refines: first there, then on all samples.
The constants here are tuned on the benchmarks. They affect speed alone, since an exact solve follows.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.sampling import weighted_quantile
from dromodels.solvers.structured.huber import BAND_SAFETY, HuberMethod, width_of
from dromodels.solvers.structured.linear_algebra import TINY, dot
from dromodels.solvers.structured.margins import Margins
from dromodels.solvers.structured.penalised import penalised_preconditioner
from dromodels.solvers.structured.quadratic_model import QuadraticModel

# The pilot subsample has this many samples, and this many more for each parameter.
_PILOT_SAMPLES = 500
_PILOT_SAMPLES_PER_PARAMETER = 30
# It has at least one sample in this many, so that few steps on all samples are left.
_PILOT_STRIDE = 24
# A column is rare if fewer than this many of the kept samples would have it. Its samples are then this many times as
# likely to be drawn for the pilot, and to be kept.
_RARE_KEPT = 6
_RARE_FAVOUR = 8


class Fit(NamedTuple):
    """θ, and about the margins at it. `clearances` are their sizes, or less where a margin is uncertain."""

    theta: Array
    values: Array
    clearances: Array


def estimate_fit(margins: Margins, penalty: float, deadline: Deadline, start: Array | None, n_kept: int) -> Fit:
    """A θ so close to the optimum that only about `n_kept` samples are on the wrong side of the kink."""
    n_pilot = _PILOT_SAMPLES + _PILOT_SAMPLES_PER_PARAMETER * margins.n_parameters
    n_pilot = max(n_pilot, margins.n_samples // _PILOT_STRIDE)
    rare_rows = _rows_of_rare_columns(margins, n_kept)
    pilot = _subsample(margins, n_pilot, rare_rows) if 2 * n_pilot < margins.n_samples else margins
    model = QuadraticModel(penalised_preconditioner(pilot, penalty), deadline)
    if start is not None:
        method = HuberMethod(margins, model, _with_best_intercept(pilot, start), n_kept, first_band=0.0)
    elif pilot is margins:
        method = HuberMethod(margins, model, model.preconditioner.starting_point(), n_kept)
    else:
        # Sampling leaves about this share of the samples on the wrong side, however well the pilot is fitted.
        error = math.sqrt(margins.n_parameters / n_pilot)
        theta = HuberMethod(pilot, model, model.preconditioner.starting_point(), int(error * n_pilot)).run()
        method = HuberMethod(margins, model, theta, n_kept, first_band=error)
    theta = method.run()
    values = method.all_values()
    clearances = _clearances(margins, values, method.whitening(), n_kept)
    clearances[rare_rows] /= _RARE_FAVOUR
    return Fit(theta, values, clearances)


def _rows_of_rare_columns(margins: Margins, n_kept: int) -> Array:
    """The samples that have a dummy which so few have that its coefficient stays uncertain."""
    some = margins.features[:: max(margins.n_samples // (2 * n_kept), 1)]
    is_rare = np.count_nonzero(some, axis=0) * n_kept < _RARE_KEPT * len(some)
    return np.flatnonzero(margins.features @ is_rare.astype(float)) if is_rare.any() else np.arange(0)


def _subsample(margins: Margins, count: int, rare_rows: Array) -> Margins:
    """One sample from each of `count` equal strata of the weight. Rare ones are drawn more often, and weigh less."""
    chances = margins.weights.copy()
    chances[rare_rows] *= _RARE_FAVOUR
    reached = chances.cumsum()
    rows = reached[:-1].searchsorted(reached[-1] * (np.arange(count) + np.random.default_rng(0).random(count)) / count)
    weights = margins.weights[rows] / chances[rows]
    return replace(margins.take(rows), weights=weights / weights.sum())


def _with_best_intercept(margins: Margins, theta: Array) -> Array:
    """The intercept that goes with given coefficients is a quantile, whatever shift θ carried from its own ball."""
    share = margins.forced_share
    if not share:
        return theta
    return np.append(theta[:-1], theta[-1] + weighted_quantile(margins.at(theta), margins.weights, 1 - share))


def _clearances(margins: Margins, values: Array, whitening: Array, n_kept: int) -> Array:
    """Near the kink, each size is divided by its sample's leverage."""
    clearances = np.abs(values)
    rows = np.flatnonzero(clearances <= width_of(values, BAND_SAFETY * n_kept / len(values)))
    whitened = whitening.T @ margins.take(rows).design()
    leverages = np.sqrt(dot(whitened, whitened)) + TINY
    clearances[rows] *= leverages.mean() / leverages
    return clearances
