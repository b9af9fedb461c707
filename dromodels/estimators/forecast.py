"""Robust fits at one or more quantiles, and their predictions. The command line shares these with the estimators."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dromodels.deadline import Deadline
from dromodels.estimators.criteria import CheckLoss
from dromodels.estimators.fitting import Fit, Fitter, Settings, as_radius
from dromodels.inputs import Array, InputError, as_number


def fit_quantiles(
    problem: Any,
    quantiles: Sequence[float],
    radii: Sequence[float | None],
    settings: Settings,
    floor: float = -math.inf,
    seconds: float = math.inf,
) -> list[Fit]:
    """`problem` has the data and the ball. A radius of None is chosen for predictions that stop at the `floor`."""
    deadline = Deadline.after(seconds)
    fitter = Fitter(problem, settings)
    fits: list[Fit] = []
    for quantile, radius in zip(quantiles, radii, strict=True):
        share = deadline.remaining / (len(quantiles) - len(fits))
        fits.append(fitter.fit(fitter.problem.changed(quantile=quantile), radius, CheckLoss(quantile, floor), share))
    return fits


def _entries(name: str, given: Any, count: int | None = None) -> list[Any]:
    """The entries of a list, of which there must be `count`; or one value, that many times."""
    if isinstance(given, str) or not np.iterable(given):
        return [given] * (count or 1)
    entries = list(given)
    if not entries or count not in (None, len(entries)):
        raise InputError(f"{name} has {len(entries)} entries. Give one, or one for each quantile.")
    return entries


def as_quantiles(given: Any) -> list[float]:
    quantiles = [as_number("quantile", each, 0, 1, strict=True) for each in _entries("quantile", given)]
    if len(set(quantiles)) < len(quantiles):
        raise InputError(f"quantile lists a value twice: {quantiles}. List each once.")
    return quantiles


def as_radii(given: Any, count: int) -> list[float | None]:
    """One for each quantile, with None for "auto"."""
    return [as_radius(entry) for entry in _entries("radius", given, count)]


def curves_as_frame(fits: Sequence[Fit]) -> Any:
    """The cross-validation curves as one data frame, or None if no radius was chosen."""
    import pandas as pd

    curves = [pd.DataFrame({"quantile": fit.problem.quantile, **fit.curve}) for fit in fits if fit.curve]
    return pd.concat(curves, ignore_index=True) if curves else None


def forecasts(x: Any, coef: Array, intercept: Any, quantiles: Any, floor: float) -> Array:
    """One column for each quantile, as `coef` has one row for each. None lies below the floor.

    Each row is sorted into the order of the quantiles, which never raises the total check loss.
    """
    ranks = np.argsort(np.argsort(quantiles))
    return np.maximum(np.sort(x @ coef.T + intercept, axis=1)[:, ranks], floor)
