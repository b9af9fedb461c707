"""Robust fits at one or more quantiles, with a radius that can be chosen from the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.inputs import Array, InputError, as_choice, as_count, as_number
from dromodels.problems.scales import standard_deviations
from dromodels.results.solution import Solution
from dromodels.workflow.solving import solve
from dromodels.workflow.splits import Split, folds, without_wild_tests
from dromodels.workflow.validation import Curve, Validation, best_radii


@dataclass(frozen=True, eq=False)
class QuantileFit:
    """One quantile's fit. `curve` is the cross-validation curve, if the radius was chosen."""

    quantile: float
    radius: float
    units: Array
    solution: Solution
    curve: Curve | None


def fit_quantiles(
    build: Callable[..., Any], quantile: Any, radius: Any, ball: WassersteinBall, cv: Any, seed: Any, n_jobs: int | None
) -> list[QuantileFit]:
    """`build(quantile=, ambiguity=)` makes the problem. `ball` gives the order, norm and any units."""
    quantiles = _as_quantiles(quantile)
    radii = _as_radii(radius, len(quantiles))
    base = build(quantile=quantiles[0], ambiguity=ball)
    units = np.broadcast_to(1.0 if ball.units is None else ball.units, base.samples.shape[1])
    scale = 1.0
    splits = []
    if None in radii:
        deviations = spreads(base)
        if ball.units is None:
            units = deviations
        scale = _largest_in_units(deviations, units)
        splits = _splits(base, cv, seed)

    fits = []
    for level, given in zip(quantiles, radii, strict=True):
        problem = base.changed(quantile=level, ambiguity=WassersteinBall(1, ball.order, ball.norm, units))
        curve = None
        chosen = given or 0.0
        if given is None and splits:
            curve = Validation(problem, splits, n_jobs).search(scale)
            # Among equally good radii, the largest leaves no coefficient arbitrary.
            chosen = float(best_radii(curve).max())
        fits.append(QuantileFit(level, chosen, units.copy(), solve(problem.at_radius(chosen)), curve))
    return fits


def _entries(name: str, given: Any, count: int | None = None) -> list[Any]:
    """The entries of a list, of which there must be `count`; or one value, that many times."""
    if isinstance(given, str) or not np.iterable(given):
        return [given] * (count or 1)
    entries = list(given)
    if not entries or count not in (None, len(entries)):
        raise InputError(f"{name} has {len(entries)} entries. Give one, or one for each quantile.")
    return entries


def _as_quantiles(given: Any) -> list[float]:
    quantiles = [as_number("quantile", each, 0, 1, strict=True) for each in _entries("quantile", given)]
    if len(set(quantiles)) < len(quantiles):
        raise InputError(f"quantile lists a value twice: {quantiles}. List each once.")
    return quantiles


def _as_radii(given: Any, count: int) -> list[float | None]:
    """One for each quantile, with None for "auto"."""
    radii: list[float | None] = []
    for entry in _entries("radius", given, count):
        if isinstance(entry, str):
            as_choice("radius, unless it is a number,", entry, ["auto"])
            radii.append(None)
        else:
            radii.append(as_number("radius", entry, 0))
    return radii


def _largest_in_units(deviations: Array, units: Array) -> float:
    """The largest deviation of a column that can move, in that column's unit; 1 if there is none."""
    can_move = units > 0
    return float(np.max(deviations[can_move] / units[can_move], initial=0)) or 1.0


def _splits(problem: Any, cv: Any, seed: Any) -> list[Split]:
    """The folds. A single sample has none, and is fitted at radius 0."""
    if len(problem.ambiguity_set.rows) == 1 and isinstance(cv, int):
        return []
    generator = np.random.default_rng(as_count("random_state", seed, 0))
    return without_wild_tests(problem, folds(problem, cv, time_ordered=False, generator=generator))


def spreads(problem: Any) -> Array:
    """Each column's standard deviation without its wild values, which makes the fit follow any change of units."""
    ambiguity_set = problem.ambiguity_set
    found = standard_deviations(ambiguity_set.samples, ambiguity_set.weights)
    if problem.fit_intercept:
        # A constant feature tells nothing. If it can move, its coefficient is 0 and not arbitrary.
        constants = np.abs(ambiguity_set.samples[ambiguity_set.rows[0], :-1])
        found[:-1] = np.where(found[:-1] > 0, found[:-1], np.where(constants > 0, constants, 1.0))
    return found


def curves_as_frame(fits: list[QuantileFit]) -> Any:
    """The cross-validation curves as one data frame, or None if no radius was chosen."""
    import pandas as pd

    curves = [pd.DataFrame({"quantile": fit.quantile, **fit.curve}) for fit in fits if fit.curve]
    return pd.concat(curves, ignore_index=True) if curves else None


def uncrossed(predictions: Array, quantiles: Any) -> Array:
    """Sort each row's predictions into the order of their quantiles, which never raises the total check loss."""
    ranks = np.argsort(np.argsort(quantiles))
    return np.sort(predictions, axis=1)[:, ranks]
