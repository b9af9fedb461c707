"""How a transport cost grows beside a loss, which decides how far a best move can go."""

import math
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import Transport
from dromodels.convex.penalties import PowerPenalty

# Every order of magnitude that a distance can have, with its square still a float.
_DISTANCES = 2.0 ** np.arange(-300, 300.5, 0.5)
# A cost that outgrows a square by a smaller share allows moves so long that their gains are only rounding.
LEAST_NET_CURVATURE = 1e-9
# At this distance only a penalty's leading term counts.
_FAR = 1e30
# Doubling the distance multiplies a quadratic cost by 4, but for rounding.
_QUADRATIC_DOUBLING = 4 * (1 - 1e-9)


class Quadratic(NamedTuple):
    """Going t beyond δ costs curvature · t² + slope · t."""

    curvature: float
    slope: float


def as_quadratic(transport: Transport) -> Quadratic | None:
    penalty = transport.penalty
    # A subclass may be another function.
    if type(penalty) is PowerPenalty and penalty.power == 2:
        return Quadratic(penalty.scale / transport.length, penalty.slope)
    return None


def is_subquadratic(transport: Transport) -> bool:
    """Whether a square outgrows the cost, so that ever less mass sent ever farther raises its mean without limit."""
    penalty = transport.penalty
    if type(penalty) is PowerPenalty:
        return penalty.power < 2
    with np.errstate(over="ignore"):
        far, farther = penalty.value(np.array([_FAR, 2 * _FAR]))
    return bool(farther < _QUADRATIC_DOUBLING * far)


def longest_paying_move(transport: Transport, price: float, slope: float, curvature: float = 0.0) -> float:
    """A distance beyond which no move pays, if a move of length t gains at most slope · t + curvature · t²."""
    delta = transport.delta
    if transport.is_hard or not (slope or curvature):
        return delta
    quadratic = as_quadratic(transport)
    if quadratic is not None:
        net_curvature = price * quadratic.curvature - curvature
        is_stopped = net_curvature > LEAST_NET_CURVATURE * curvature
        return delta + (slope + 2 * curvature * delta) / net_curvature if is_stopped else math.inf
    # Between two distances beyond δ, the gain is at most that of the longer and the cost at least that of the shorter.
    with np.errstate(over="ignore", invalid="ignore"):
        beyond = transport.length * _DISTANCES
        gains = (slope + curvature * (2 * delta + beyond[1:])) * beyond[1:]
        may_pay = ~(price * transport.length * transport.penalty.value(_DISTANCES[:-1]) > gains)
    if may_pay[-1]:
        return math.inf
    return delta + float(beyond[1:][may_pay].max(initial=beyond[0]))
