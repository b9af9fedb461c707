"""The least positive number at which a condition holds, by bisection on its logarithm.

The conditions compare quantities that jump, or are infinite at one end, so faster root finders do not apply.
Each result errs on the side where its condition holds, which keeps a guarantee valid.
"""

import math
import sys
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import bisect, elementwise

from dromodels.inputs import Array

# Fine enough to tell apart neighbouring counts of samples up to a trillion.
_ACCURACY = 1e-13
# Logarithms closer than this give the same number but for rounding.
_LOG_ROUNDING = 4 * sys.float_info.epsilon


def least(holds: Callable[[float], bool], low: float, high: float, accuracy: float = _ACCURACY) -> float:
    """Where the condition starts to hold, to this relative `accuracy`; infinity if it fails at `high`."""

    # The numbers tried so far at which it holds. SciPy's root may lie on either side.
    found = []

    @cache
    def sign(logarithm: float) -> int:
        number = math.exp(logarithm)
        if not holds(number):
            return -1
        found.append(number)
        return 1

    if sign(math.log(high)) > 0 and sign(math.log(low)) < 0:
        bisect(sign, math.log(low), math.log(high), xtol=accuracy)
    return min(found, default=math.inf)


def least_for_each(holds: Callable[[Array, Array], Array], cases: Array, low: float, high: float) -> Array:
    """Where `holds(number, case)` starts to hold, for all cases at once; `high` where it never does."""

    def signs(logarithms: Array, cases: Array) -> Array:
        return np.where(holds(np.exp(logarithms), cases), 1.0, -1.0)

    found = elementwise.find_root(signs, np.log([low, high]), args=(cases,), tolerances={"xatol": _LOG_ROUNDING})
    lower, upper = found.bracket
    holds_throughout = found.f_bracket[0] > 0
    return np.exp(np.where(holds_throughout, lower, upper))
