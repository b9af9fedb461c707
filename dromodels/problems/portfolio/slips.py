"""Notes on data that is valid, and yet is probably not what was meant."""

from collections.abc import Iterator

import numpy as np

from dromodels.inputs import Array

# Fewer independent rows can look like a path by chance.
_LEAST_ROWS = 20
# The steps between independent rows have twice the variance of the rows, and those of prices a small share of it.
_STEP_VARIANCE_OF_PRICES = 0.5
# Even borrowed money does not take the shares' sum this far. Percentages and amounts of money do.
_LARGEST_SUM_OF_SHARES = 5.0


def likely_slips(returns: Array, previous: Array | None) -> Iterator[str]:
    if _look_like_prices(returns):
        yield (
            "The returns look like prices: all are positive, and each row is near the one before. "
            "If so, pass prices.pct_change().dropna()."
        )
    if previous is not None and previous.sum() > _LARGEST_SUM_OF_SHARES:
        yield f"previous sums to {previous.sum():g}, but shares are fractions of 1. Divide it by the portfolio's value."


def _look_like_prices(returns: Array) -> bool:
    if len(returns) < _LEAST_ROWS or returns.min() <= 0:
        return False
    is_path = np.diff(returns, axis=0).var(axis=0) < _STEP_VARIANCE_OF_PRICES * returns.var(axis=0)
    return bool(is_path.mean() > 0.5)
