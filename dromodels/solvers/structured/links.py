"""The c-transform of each sample as a smooth function of the decision, for Newton's method.

A link sees a sample through three numbers: its margin m, the gain g = ‖(β, −1)‖_* and the price λ.
Its level is s = max over slopes σ of σm + offset(σ) + boost(|σ| g, λ).
"""

from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.ambiguity_set import Transport
from dromodels.inputs import Array
from dromodels.losses.logistic import sigmoid, softplus
from dromodels.solvers.structured.interior import centred_split
from dromodels.solvers.structured.margins import Rivals


class Bend(NamedTuple):
    """Each of `rows` has amount · cross crossᵀ in its Hessian."""

    rows: Array | slice
    amount: Array
    cross: Array


class Levels(NamedTuple):
    """s, and its gradient in (m, g, λ) with one column a sample.

    Its Hessian is the sum of the bends, plus stiffness · (0, 1, −g/λ)(0, 1, −g/λ)ᵀ.
    Next is the adversary's answer, as in a `Saddle`. `sides` is the split of a kink into above and below.
    """

    values: Array
    gradients: Array
    bends: list[Bend]
    stiffness: Array
    shares: Array
    steps: Array
    rivals: Rivals | None = None
    sides: tuple[Array, Array] | None = None


class _Moving(NamedTuple):
    """The boost at each gain, the step that attains it, that step's cost and its derivative in the gain."""

    conjugates: Array
    steps: Array
    costs: Array
    rates: Array


def _moving(transport: Transport | None, gains: Array, price: float) -> _Moving:
    zeros = np.zeros_like(gains)
    if transport is None:
        return _Moving(zeros, zeros, zeros, zeros)
    if transport.is_hard or transport.penalty.linear_rate:
        return _Moving(transport.delta * gains, zeros + transport.delta, zeros, zeros)
    steps = transport.step(gains, price)
    # Newton's method needs only a fair Hessian, so penalties need not supply second derivatives.
    rates = (transport.step(gains * (1 + 1e-7), price) - steps) / np.maximum(1e-7 * gains, 1e-300)
    return _Moving(transport.conjugate(gains, price), steps, transport.cost(steps), rates)


def kinked_levels(
    slopes: tuple[float, float],
    transport: Transport | None,
    margins: Array,
    gain: float,
    price: float,
    barrier: float,
) -> Levels:
    """The larger of two pieces, with its kink rounded by a logarithmic barrier."""
    sizes = np.abs(slopes)
    conjugates, steps, costs, rates = _moving(transport, sizes * gain, price)
    pieces = np.array([slopes, sizes * steps, -costs])
    above, below = centred_split((slopes[1] - slopes[0]) * margins + (conjugates[1] - conjugates[0]), barrier)
    shares = barrier / below
    values = slopes[0] * margins + conjugates[0] + above - barrier * np.log(above * below / barrier**2)
    cross, stiffness = pieces[:, 1:] - pieces[:, :1], sizes**2 * rates
    bend = Bend(slice(None), barrier / (above**2 + below**2), cross)
    stiffness = stiffness[0] + (stiffness[1] - stiffness[0]) * shares
    return Levels(values, pieces[:, :1] + cross * shares, [bend], stiffness, shares, steps, sides=(above, below))


def logistic_levels(transport: Transport | None, margins: Array, gain: float, price: float, barrier: float) -> Levels:
    """log(1 + exp(m)) after the best move. Where two moves compete, the kink between them is rounded."""
    if transport is None or transport.is_hard or transport.penalty.linear_rate:
        delta = transport.delta if transport else 0.0
        shares, zeros = sigmoid(moved := margins + gain * delta), np.zeros_like(margins)
        bend = Bend(slice(None), shares * (1 - shares), np.array([[1.0], [delta], [0.0]]))
        return Levels(softplus(moved), np.array([shares, shares * delta, zeros]), [bend], zeros, shares, zeros + delta)

    # The margin u after a locally best move solves u = m + g · step(σ(u) g), which can have three roots.
    starts = _GRID - gain * transport.step(sigmoid(_GRID) * gain, price)
    rising, falling = np.maximum.accumulate(starts), np.minimum.accumulate(starts[::-1])[::-1]
    short, long = (margins + np.interp(margins, ends, _GRID - ends) for ends in (rising, falling))
    near, rows = _local_best(transport, margins, short, gain, price), np.flatnonzero(long > short + 0.2)
    if not len(rows):
        return near
    far = _local_best(transport, margins[rows], long[rows], gain, price)
    lead, cross = far.values - near.values[rows], far.gradients - near.gradients[:, rows]
    # The lead is a difference of rounded values, so a narrower kink would split the mass at random.
    barrier **= 0.7
    width = np.hypot(lead, barrier * (np.abs(cross[0]) > 1e-6) + 1e-300)
    weights = (1 + lead / width) / 2
    near.values[rows] += (lead + width) / 2
    near.gradients[:, rows] += weights * cross
    near.stiffness[rows] += weights * (far.stiffness - near.stiffness[rows])
    near.bends[0].amount[rows] *= 1 - weights
    kink = Bend(rows, 2 * weights * (1 - weights) / np.maximum(width, barrier), cross)
    bends = [*near.bends, Bend(rows, weights * far.bends[0].amount, far.bends[0].cross), kink]
    return near._replace(bends=bends, rivals=Rivals(rows, weights, far.shares, far.steps))


_GRID = np.concatenate([np.linspace(-40, -13, 28), np.linspace(-12, 12, 193), np.linspace(13, 40, 28)])


def _local_best(transport: Transport, margins: Array, moved: Array, gain: float, price: float) -> Levels:
    """The locally best move near the margins `moved`, by Newton's method."""
    for _ in range(12):
        shares = sigmoid(moved)
        steps = transport.step(shares * gain, price)
        nudged = transport.step(shares * (gain + 1e-7 * gain * (1 - shares)), price)
        change = (margins + gain * steps - moved) / np.maximum(1 - 1e7 * gain * (nudged - steps), 0.02)
        moved = moved + np.clip(change, -0.2 - np.abs(moved) / 10, 0.2 + np.abs(moved) / 10)
        if not np.abs(change).max() > 1e-7:
            break
    shares = sigmoid(moved)
    _, steps, costs, rates = _moving(transport, shares * gain, price)
    bend, pull = shares * (1 - shares), shares * gain * rates
    cross = np.array([np.ones_like(pull), steps + pull, -pull * gain / price])
    return Levels(
        softplus(margins + gain * steps) - price * costs,
        np.array([shares, shares * steps, -costs]),
        [Bend(slice(None), bend / np.maximum(1 - bend * gain**2 * rates, 1e-2), cross)],
        shares**2 * rates,
        shares,
        steps,
    )
