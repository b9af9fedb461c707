"""Robust fits at one or more quantiles, with a radius that can be chosen from the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.certify.solution import Solution
from dromodels.inputs import Array, InputError, as_choice, as_count, as_number
from dromodels.problems.radius import folds, validation_curve
from dromodels.problems.solving import solve


@dataclass(frozen=True, eq=False)
class QuantileFit:
    """One quantile's fit. `curve` is the cross-validation curve, if the radius was chosen."""

    quantile: float
    radius: float
    units: Array
    solution: Solution
    curve: dict[str, Array] | None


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
    if ball.units is None and "auto" in radii:
        units = spreads(base)
    splits = None
    if "auto" in radii and (len(base.adversary.rows) > 1 or not isinstance(cv, int)):
        splits = folds(base, cv, False, np.random.default_rng(as_count("random_state", seed, 0)))
    fits = []
    for level, given in zip(quantiles, radii, strict=True):
        problem, curve = (
            base.changed(quantile=level, ambiguity=WassersteinBall(1, ball.order, ball.norm, units)),
            None,
        )
        if given == "auto" and splits is not None:
            curve = _searched_curve(problem, splits, n_jobs)
        chosen = given if isinstance(given, float) else 0.0 if curve is None else _best(curve)
        solution = solve(problem.changed(ambiguity=problem.ambiguity.with_radius(chosen)))
        fits.append(QuantileFit(level, chosen, units.copy(), solution, curve))
    return fits


def spreads(problem: Any) -> Array:
    """Each column's standard deviation, which makes the fit follow any change of units."""
    samples, weights = (
        problem.samples[problem.adversary.active],
        problem.adversary.weights[problem.adversary.active],
    )
    deviations = samples - samples[0]
    deviations -= weights @ deviations
    found = np.sqrt(np.einsum("i,ij,ij->j", weights, deviations, deviations))
    if problem.fit_intercept:
        # A constant feature tells nothing. If it can move, its coefficient is 0 and not arbitrary.
        found[:-1] = np.where(found[:-1] > 0, found[:-1], np.abs(samples[0, :-1]) + (samples[0, :-1] == 0))
    return found


def _best(curve: dict[str, Array]) -> float:
    """The largest radius with the least score, so that rounding does not decide a tie."""
    return float(curve["radius"][curve["score"] <= curve["score"].min() * (1 + 1e-7)].max())


def _searched_curve(problem: Any, splits: Any, n_jobs: int | None) -> dict[str, Array]:
    """Radii two to a decade, down to where they stop helping, then eight to a decade around the best."""
    ratios = spreads(problem) / np.where(np.array(problem.ambiguity.units) > 0, problem.ambiguity.units, np.inf)
    scale = float(ratios.max()) or 1.0

    def scored(radii: Array) -> dict[str, Array]:
        return validation_curve(problem, radii, splits, n_jobs)

    parts = [scored(scale * 10 ** -np.arange(0, 3.6, 0.5))]
    while len(parts) < 4 and parts[-1]["score"][-1] < min(
        parts[-1]["score"][-2] * (1 - 1e-3), *parts[-1]["score"][:-1]
    ):
        parts.append(scored(parts[-1]["radius"][-1] * 10 ** -np.arange(0.5, 2.1, 0.5)))

    def joined() -> dict[str, Array]:
        order = np.concatenate([part["radius"] for part in parts]).argsort()
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    parts.append(scored(_best(joined()) * 10 ** (np.array([3, 2, 1, -1, -2, -3]) / 8)))
    return joined()


def uncrossed(predictions: Array, quantiles: Any) -> Array:
    """Sort each row's predictions into the order of their quantiles, which never raises the total check loss."""
    return np.sort(predictions, axis=1)[:, np.argsort(np.argsort(quantiles))]
