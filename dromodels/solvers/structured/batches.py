"""Many penalised fits to one table. On a few hundred rows, a batch of them takes no more NumPy calls than one does.

A path has one sampling of the rows and many penalties. Folds and resamples are many samplings.
"""

import math
from collections.abc import Iterator

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.admm import solve_by_admm, suits_admm
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.penalised import solve_by_active_sets, solve_cold, solve_free
from dromodels.solvers.structured.penalty_rows import design_with_penalty, has_kernel, is_wide, system_size
from dromodels.solvers.structured.reduced_path import solve_reduced_path
from dromodels.solvers.structured.sample_reduction import is_reducible
from dromodels.sparsity import is_sparse

# The arrays of a batch with this many samples in all stay in the processor's cache.
_MOST_SAMPLES = 15_000
# The factors of a batch's Newton systems take at most 16 MB.
_MOST_FACTOR_CELLS = 2_000_000
# A wide table has many best fits without a penalty. This share of the least other one picks the fit that they tend to.
_TIE_BREAKING = 1e-3
# With this many penalties, it pays to see first how many of them have one and the same exact fit.
_LONG_PATH = 5


def solve_path(margins: Margins, penalties: Array, deadline: Deadline, reduction: float) -> Iterator[Saddle]:
    """The solution for each of these positive penalties, in their order. The coefficients must be free."""
    found = solve_by_active_sets(margins, penalties, deadline)
    others = _by_interior_points(margins, penalties[~np.isin(penalties, list(found))], deadline, reduction)
    for penalty in penalties.tolist():
        yield found.get(penalty) or next(others)


def _by_interior_points(margins: Margins, penalties: Array, deadline: Deadline, reduction: float) -> Iterator[Saddle]:
    if is_reducible(margins):
        yield from solve_reduced_path(margins, penalties, deadline, reduction)
        return
    design = design_with_penalty(margins, penalties / margins.slopes.jump)
    for stretch in np.array_split(penalties, _n_batches(margins, len(penalties))):
        yield from solve_free(design, margins, stretch, deadline, reduction).one_by_one()


def solve_samplings(
    margins: Margins, weights: Array, units: Array, penalties: Array, deadline: Deadline, reduction: float
) -> Array:
    """θ by sampling and then by penalty, or NaN where the method did not converge.

    Each sampling has a row of `weights` and one of `units`. The same coordinates must move in all.
    With many columns, the fits are only as exact as `admm` makes them.
    """
    if not (penalties.any() and suits_admm(margins)):
        return _solve_exactly(margins, weights, units, penalties, deadline, reduction)
    thetas = np.full((len(weights), len(penalties), margins.n_parameters), np.nan)
    for found, its_weights, its_units in zip(thetas, weights, units, strict=True):
        if deadline.passed:
            break
        sampled = margins.sampled(its_weights, its_units).take(np.flatnonzero(its_weights))
        if suits_admm(sampled):
            found[:] = solve_by_admm(sampled, penalties, deadline)
        is_left = np.isnan(found[:, 0])
        if is_left.any():
            sampling = its_weights[None, :], its_units[None, :]
            (found[is_left],) = _solve_exactly(margins, *sampling, penalties[is_left], deadline, reduction)
    return thetas


def _solve_exactly(
    margins: Margins, weights: Array, units: Array, penalties: Array, deadline: Deadline, reduction: float
) -> Array:
    thetas = np.full((len(weights), len(penalties), margins.n_parameters), np.nan)
    shares_design = not (is_sparse(margins.features) or is_wide(margins) or is_reducible(margins))
    solve = _together if shares_design else _one_sampling_at_a_time
    if is_wide(margins) and penalties.any():
        penalties = np.where(penalties > 0, penalties, _TIE_BREAKING * penalties[penalties > 0].min())
    # Without a penalty, the design has fewer rows and perhaps a lower rank.
    for is_taken, its_units in [(penalties > 0, units), (penalties == 0, None)]:
        if is_taken.any():
            found = solve(margins, weights, its_units, penalties[is_taken], deadline, reduction)
            solved = [np.where(saddle.has_converged, saddle.theta, np.nan) for saddle in found]
            solved += [np.full(margins.n_parameters, np.nan)] * (len(weights) * is_taken.sum() - len(solved))
            thetas[:, is_taken] = np.reshape(solved, (len(weights), -1, margins.n_parameters))
    return thetas


def _together(
    margins: Margins, weights: Array, units: Array | None, penalties: Array, deadline: Deadline, reduction: float
) -> Iterator[Saddle]:
    """A sampling's other rows take part with the weight 0."""
    n_fits = len(weights) * len(penalties)
    for fits in np.array_split(np.arange(n_fits), _n_batches(margins, n_fits)):
        if deadline.passed:
            return
        samplings, places = np.divmod(fits, len(penalties))
        batch = margins.sampled(weights[samplings].T, None if units is None else units[samplings])
        yield from solve_cold(batch, penalties[places], deadline, reduction).one_by_one()


def _one_sampling_at_a_time(
    margins: Margins, weights: Array, units: Array | None, penalties: Array, deadline: Deadline, reduction: float
) -> Iterator[Saddle]:
    for number, its_weights in enumerate(weights):
        if deadline.passed:
            return
        sampled = margins.sampled(its_weights, None if units is None else units[number])
        sampled = sampled.take(np.flatnonzero(its_weights))
        shares_exact_fit = is_wide(sampled) and len(penalties) >= _LONG_PATH and not has_kernel(sampled)
        solve = _wide_path if shares_exact_fit else solve_path
        yield from solve(sampled, penalties, deadline, reduction)


def _wide_path(margins: Margins, penalties: Array, deadline: Deadline, reduction: float) -> Iterator[Saddle]:
    """An exact fit stays optimal as the penalty grows, for as long as its duals can grow along. Only its θ is valid."""
    least = solve_cold(margins, penalties.min(), deadline, reduction)
    low, high = margins.slopes
    slopes = low + (high - low) * least.shares
    growth = penalties / penalties.min()
    is_same = (growth * slopes.min() >= low) & (growth * slopes.max() <= high) | (growth == 1)
    others = solve_path(margins, penalties[~is_same], deadline, reduction)
    for its_fit_is_same in is_same:
        yield least if its_fit_is_same else next(others)


def _n_batches(margins: Margins, n_fits: int) -> int:
    largest = min(_MOST_SAMPLES // margins.n_samples, _MOST_FACTOR_CELLS // (1 + system_size(margins)) ** 2)
    return math.ceil(n_fits / max(largest, 1))
