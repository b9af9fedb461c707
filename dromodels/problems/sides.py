"""Which side of a fit each row lies on. A quantile fit passes through some rows, up to the solver's error."""

import numpy as np

from dromodels.inputs import Array
from dromodels.problems.scales import standard_deviations

# That error grows with the usual residual, with the spread of y, and through rounding with the size of y.
# These are the shares of each.
_SHARE_OF_RESIDUAL = 1e-7
_SHARE_OF_SPREAD = 1e-9
_SHARE_OF_SIZE = 1e-14


def sides_of_fits(y: Array, predictions: Array) -> Array:
    """−1 for a row below its prediction, 0 on it, and 1 above it. Each column of `predictions` is a fit."""
    residuals = y[:, None] - predictions
    # A wild y must not widen the tolerance of the other rows.
    spread = standard_deviations(y[:, None], np.full(len(y), 1 / len(y)))[0]
    usual = np.median(np.abs(residuals), axis=0)
    tolerance = _SHARE_OF_RESIDUAL * usual + _SHARE_OF_SPREAD * spread + _SHARE_OF_SIZE * np.abs(y[:, None])
    return np.where(np.abs(residuals) <= tolerance, 0, np.sign(residuals))
