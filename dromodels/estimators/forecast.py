"""Robust fits at one or more quantiles, with a radius that can be chosen from the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dromodels.ambiguity.balls import WassersteinBall
from dromodels.estimators.radius_fit import RadiusFitter, as_radius
from dromodels.inputs import Array, InputError, as_number
from dromodels.results.solution import Solution
from dromodels.workflow.validation import Curve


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
    fitter = RadiusFitter.of(base, None in radii, cv, seed, n_jobs)
    fits = []
    for level, given in zip(quantiles, radii, strict=True):
        fit = fitter.fit(base.changed(quantile=level), given)
        fits.append(QuantileFit(level, fit.radius, fitter.units.copy(), fit.solution, fit.curve))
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
    return [as_radius(entry) for entry in _entries("radius", given, count)]


def curves_as_frame(fits: list[QuantileFit]) -> Any:
    """The cross-validation curves as one data frame, or None if no radius was chosen."""
    import pandas as pd

    curves = [pd.DataFrame({"quantile": fit.quantile, **fit.curve}) for fit in fits if fit.curve]
    return pd.concat(curves, ignore_index=True) if curves else None


def uncrossed(predictions: Array, quantiles: Any) -> Array:
    """Sort each row's predictions into the order of their quantiles, which never raises the total check loss."""
    ranks = np.argsort(np.argsort(quantiles))
    return np.sort(predictions, axis=1)[:, ranks]
