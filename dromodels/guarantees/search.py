"""The least positive number at which a condition holds, by bisection on its logarithm.

The conditions compare quantities that jump, or are infinite at one end, so faster root finders do not apply.
Each result errs on the side where its condition holds, which keeps a guarantee valid.
"""

import math
import sys
from collections.abc import Callable

import numpy as np
from scipy.optimize import bisect, elementwise

from dromodels.inputs import Array

# Fine enough to tell apart neighbouring counts of samples up to a trillion.
_ACCURACY = 1e-13
# The least relative tolerance that SciPy takes.
_LOG_ROUNDING = 4 * sys.float_info.epsilon


def least(holds: Callable[[float], bool], low: float, high: float, accuracy: float = _ACCURACY) -> float:
    """Where the condition starts to hold, to this relative `accuracy`; infinity if it fails at `high`."""

    def sign(logarithm: float) -> int:
        return 1 if holds(math.exp(logarithm)) else -1

    if sign(math.log(high)) < 0:
        return math.inf
    if sign(math.log(low)) > 0:
        return low
    root = bisect(sign, math.log(low), math.log(high), xtol=accuracy, rtol=_LOG_ROUNDING)
    return math.exp(root + accuracy + _LOG_ROUNDING * abs(root))


def least_for_each(holds: Callable[[Array, Array], Array], cases: Array, low: float, high: float) -> Array:
    """Where `holds(number, case)` starts to hold, for all cases at once; `high` where it never does."""

    def signs(logarithms: Array, cases: Array) -> Array:
        return np.where(holds(np.exp(logarithms), cases), 1.0, -1.0)

    found = elementwise.find_root(signs, np.log([low, high]), args=(cases,), tolerances={"xatol": _LOG_ROUNDING})
    lower, upper = found.bracket
    holds_throughout = found.f_bracket[0] > 0
    return np.exp(np.where(holds_throughout, lower, upper))
