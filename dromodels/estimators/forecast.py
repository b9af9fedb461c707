"""Robust fits at one or more quantiles, with a radius that can be chosen from the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.inputs import Array, InputError, as_choice, as_count, as_number
from dromodels.problems.scales import standard_deviations
from dromodels.results.solution import Solution
from dromodels.workflow.radius import Split, folds, validation_curve, with_targets_pulled_in, without_wild_tests
from dromodels.workflow.solving import solve

Curve = dict[str, Array]

# Each grid of radii falls, so that a fit starts from that of the radius before.
_FIRST_RADII = 10 ** -np.arange(0, 3.6, 0.5)
_FURTHER_RADII = 10 ** -np.arange(0.5, 2.1, 0.5)
_NEARBY_RADII = 10 ** (np.array([3, 2, 1, -1, -2, -3]) / 8)
_MOST_EXTENSIONS = 3
# Smaller radii are tried while each step lowers the score by this share.
_WORTHWHILE = 1e-3
# Scores this close differ only by the solver's accuracy.
_TIE = 1e-7


@dataclass(frozen=True, eq=False)
class QuantileFit:
    """One quantile's fit. `curve` is the cross-validation curve, if the radius was chosen."""

    quantile: float
    radius: float
    units: Array
    solution: Solution
    curve: Curve | None


def _each(name: str, given: Any, count: int | None = None) -> list[Any]:
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given] * (count or 1)
    if not values or len(values) != (count or len(values)):
        raise InputError(f"{name} has {len(values)} entries. Give one, or one for each quantile.")
    return values


def fit_quantiles(
    build: Any, quantile: Any, radius: Any, ball: WassersteinBall, cv: Any, seed: Any, n_jobs: int | None
) -> list[QuantileFit]:
    """`build(quantile=, ambiguity=)` makes the problem. `ball` gives the order, norm and any units."""
    quantiles = [as_number("quantile", each, 0, 1, strict=True) for each in _each("quantile", quantile)]
    if len(set(quantiles)) < len(quantiles):
        raise InputError(f"quantile lists a value twice: {quantiles}. List each once.")
    radii = [
        as_choice("radius, unless it is a number,", each, ["auto"])
        if isinstance(each, str)
        else as_number("radius", each, 0)
        for each in _each("radius", radius, len(quantiles))
    ]
    base = build(quantile=quantiles[0], ambiguity=ball)
    units = np.ones(base.samples.shape[1]) if ball.units is None else np.broadcast_to(ball.units, base.samples.shape[1])
    splits = None
    scale = 1.0
    if "auto" in radii:
        deviations = spreads(base)
        units = deviations if ball.units is None else units
        scale = float((deviations / np.where(units > 0, units, np.inf)).max()) or 1.0
        if len(base.ambiguity_set.rows) > 1 or not isinstance(cv, int):
            generator = np.random.default_rng(as_count("random_state", seed, 0))
            splits = without_wild_tests(base, folds(base, cv, False, generator))
    fits = []
    for level, given in zip(quantiles, radii, strict=True):
        problem = base.changed(quantile=level, ambiguity=WassersteinBall(1, ball.order, ball.norm, units))
        curve = None
        if given == "auto" and splits is not None:
            curve = _searched_curve(problem, scale, splits, n_jobs)
        chosen = given if isinstance(given, float) else 0.0 if curve is None else _best(curve)
        solution = solve(problem.changed(ambiguity=problem.ambiguity.with_radius(chosen)))
        fits.append(QuantileFit(level, chosen, units.copy(), solution, curve))
    return fits


def spreads(problem: Any) -> Array:
    """Each column's standard deviation without its wild values, which makes the fit follow any change of units."""
    ambiguity_set = problem.ambiguity_set
    found = standard_deviations(ambiguity_set.samples, ambiguity_set.weights)
    if problem.fit_intercept:
        # A constant feature tells nothing. If it can move, its coefficient is 0 and not arbitrary.
        constants = np.abs(ambiguity_set.samples[ambiguity_set.rows[0], :-1])
        found[:-1] = np.where(found[:-1] > 0, found[:-1], np.where(constants > 0, constants, 1.0))
    return found


def _best(curve: Curve) -> float:
    """The largest radius with the least score, so that rounding does not decide a tie."""
    return float(curve["radius"][curve["score"] <= curve["score"].min() * (1 + _TIE)].max())


def _searched_curve(problem: Any, scale: float, splits: list[Split], n_jobs: int | None) -> Curve:
    """0, and radii two to a decade from `scale` down to where they stop helping; then eight to a decade at the best."""
    problem = with_targets_pulled_in(problem)
    curve = validation_curve(problem, np.append(scale * _FIRST_RADII, 0.0), splits, n_jobs)
    curve = _in_order(curve)
    for _ in range(_MOST_EXTENSIONS):
        if not _is_still_falling(curve["score"][1:]):
            break
        curve = _in_order(curve, validation_curve(problem, curve["radius"][1] * _FURTHER_RADII, splits, n_jobs))
    best = _best(curve)
    if best == 0:
        return curve
    return _in_order(curve, validation_curve(problem, best * _NEARBY_RADII, splits, n_jobs))


def _is_still_falling(scores: Array) -> bool:
    """Whether the first score, that of the smallest radius, is the best and clearly below the next."""
    return bool(scores[0] < scores[1:].min() and scores[0] < scores[1] * (1 - _WORTHWHILE))


def _in_order(*curves: Curve) -> Curve:
    """The curves as one, by increasing radius."""
    order = np.concatenate([curve["radius"] for curve in curves]).argsort()
    return {name: np.concatenate([curve[name] for curve in curves])[order] for name in curves[0]}


def curves_as_frame(fits: list[QuantileFit]) -> Any:
    """The cross-validation curves as one data frame, or None if no radius was chosen."""
    import pandas as pd

    curves = [pd.DataFrame({"quantile": fit.quantile, **fit.curve}) for fit in fits if fit.curve]
    return pd.concat(curves, ignore_index=True) if curves else None


def uncrossed(predictions: Array, quantiles: Any) -> Array:
    """Sort each row's predictions into the order of their quantiles, which never raises the total check loss."""
    return np.sort(predictions, axis=1)[:, np.argsort(np.argsort(quantiles))]
