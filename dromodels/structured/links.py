"""The c-transform of each sample as a smooth function of the decision, for Newton's method.

A link sees a sample through three numbers: its margin m, the gain g = ‖(β, −1)‖_* and the price λ.
Its level is s = max over slopes σ of σm + offset(σ) + boost(|σ| g, λ).
"""

from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.adversary import Transport
from dromodels.inputs import Array
from dromodels.losses.logistic import sigmoid, softplus
from dromodels.structured.interior import centred_split


class Levels(NamedTuple):
    """s, and its gradient in (m, g, λ) with one column a sample.

    Its Hessian is bend · cross crossᵀ, plus stiffness · (0, 1, −g/λ)(0, 1, −g/λ)ᵀ.
    """

    values: Array
    gradients: Array
    bend: Array
    cross: Array
    stiffness: Array
    shares: Array
    steps: Array


class _Moving(NamedTuple):
    """The boost at each gain, the step that attains it, that step's cost and its derivative in the gain."""

    boosts: Array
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
    return _Moving(transport.boost(gains, price), steps, transport.cost(steps), rates)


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
    boosts, steps, costs, rates = _moving(transport, sizes * gain, price)
    pieces = np.array([slopes, sizes * steps, -costs])
    above, below = centred_split((slopes[1] - slopes[0]) * margins + (boosts[1] - boosts[0]), barrier)
    shares = barrier / below
    values = slopes[0] * margins + boosts[0] + above - barrier * np.log(above * below / barrier**2)
    cross, stiffness = pieces[:, 1:] - pieces[:, :1], sizes**2 * rates
    return Levels(
        values,
        pieces[:, :1] + cross * shares,
        barrier / (above**2 + below**2),
        cross,
        stiffness[0] + (stiffness[1] - stiffness[0]) * shares,
        shares,
        steps,
    )


def logistic_levels(transport: Transport | None, margins: Array, gain: float, price: float) -> Levels:
    """log(1 + exp(m)) after the best move."""
    is_curved = transport is not None and not (transport.is_hard or transport.penalty.linear_rate)
    if transport and is_curved:
        moved = _best_margins(transport, margins, gain, price)
    else:
        moved = margins + gain * (transport.delta if transport else 0.0)
    shares = sigmoid(moved)
    _, steps, costs, rates = _moving(transport, shares * gain, price)
    bend = shares * (1 - shares)
    if not is_curved:
        gradients = np.array([shares, shares * steps, costs])
        return Levels(
            softplus(moved), gradients, bend, np.array([[1.0], [steps[0]], [0.0]]), rates, shares, steps
        )
    pull = shares * gain * rates
    return Levels(
        softplus(margins + gain * steps) - price * costs,
        np.array([shares, shares * steps, -costs]),
        bend / np.maximum(1 - bend * gain**2 * rates, 1e-2),
        np.array([np.ones_like(pull), steps + pull, -pull * gain / price]),
        shares**2 * rates,
        shares,
        steps,
    )


_GRID = np.concatenate([[-40.0, -20.0], np.linspace(-12, 12, 193), [20.0, 40.0]])


def _best_margins(transport: Transport, margins: Array, gain: float, price: float) -> Array:
    """The margin u after the best move, which solves u = m + g · step(σ(u) g).

    That can have three roots. A coarse grid picks the best, and Newton's method polishes it.
    """
    from scipy.optimize import isotonic_regression

    slopes = sigmoid(_GRID)
    starts = _GRID - gain * transport.step(slopes * gain, price)
    if not np.isfinite(starts[-1]):
        return margins + np.inf
    # Pooling the stretch where the starts fall leaves the margin at which the best root jumps.
    starts = isotonic_regression(starts, weights=np.gradient(slopes) + 1e-300).x
    moved = margins + np.interp(margins, starts, _GRID - starts)
    for _ in range(20):
        shares = sigmoid(moved)
        steps = transport.step(shares * gain, price)
        nudged = transport.step(shares * (gain + 1e-7 * gain * (1 - shares)), price)
        change = (margins + gain * steps - moved) / np.maximum(1 - 1e7 * gain * (nudged - steps), 0.05)
        moved += np.clip(change, -1 - np.abs(moved) / 2, 1 + np.abs(moved) / 2)
        if not np.abs(change).max() > 1e-7:
            break
    return moved
