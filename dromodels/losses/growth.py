"""How a transport cost grows beside a loss, which decides how far a best move can go."""

import math
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY, Transport
from dromodels.convex.penalties import PowerPenalty
from dromodels.inputs import Array

# Every order of magnitude that a distance can have, with its square still a float.
_DISTANCES = 2.0 ** np.arange(-300, 300.5, 0.5)
# A cost that outgrows a square by a smaller share allows moves so long that their gains are only rounding.
LEAST_NET_CURVATURE = 1e-9
# At this distance only a penalty's leading term counts.
_FAR = 1e30
# Doubling the distance multiplies a quadratic cost by 4, but for rounding.
_QUADRATIC_DOUBLING = 4 * (1 - 1e-9)
# Newton's method takes about five steps. A relative error in a best distance costs only its square of the gain.
_MOST_NEWTON_STEPS = 100
_DISTANCE_ERROR = 1e-12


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


def is_power_above_2(transport: Transport) -> bool:
    return type(transport.penalty) is PowerPenalty and (transport.order or 0) > 2


def best_distances_under_power(transport: Transport, price: float, slopes: Array, curvature: float) -> Array:
    """For each slope ≥ 0, the t that maximises slope · t + curvature · t² − price · cost(t), under a power p > 2.

    At t = ℓ eᵘ, the log of the marginal gain over the marginal cost is convex in u and falls. So Newton's method rises
    to its one root, from where the slope or the curvature alone would stop the move.
    """
    penalty = transport.penalty
    assert isinstance(penalty, PowerPenalty)
    power = penalty.power
    log_rate = math.log(price) + math.log(power * penalty.scale)
    with np.errstate(divide="ignore"):
        by_slope = np.log(slopes) - log_rate
    by_curvature = math.log(max(2 * curvature * transport.length, TINY)) - log_rate
    logs = np.maximum(by_slope / (power - 1), by_curvature / (power - 2))
    for _ in range(_MOST_NEWTON_STEPS):
        log_gains = np.logaddexp(by_slope, by_curvature + logs)
        steps = (log_gains - (power - 1) * logs) / (power - 1 - np.exp(by_curvature + logs - log_gains))
        logs += steps
        if steps.max() <= _DISTANCE_ERROR:
            break
    return transport.length * np.exp(logs)
