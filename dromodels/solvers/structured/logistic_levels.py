"""The levels of the logistic link log(1 + exp(m)), whose slope is the sigmoid σ.

The level maximises link(m + g t) − λ cost(t), which is not concave in t. At a stationary point, the margin u after
the move solves

    u = m + g · step(σ(u) g),

where step(a) is the best move at the constant slope a. This has up to three roots, of which the outer two are local
maxima. A table brackets them, Newton's method refines them, and the kink where they tie is rounded.
"""

import numpy as np

from dromodels.ambiguity.ambiguity_set import Transport
from dromodels.inputs import Array
from dromodels.losses.logistic import sigmoid, softplus
from dromodels.solvers.structured.margin_levels import (
    ALL_SAMPLES,
    DIFFERENCE_STEP,
    KINK_WIDTH_EXPONENT,
    MarginLevelFunction,
    MarginLevels,
    RankOneTerm,
    best_moves,
    has_fixed_step,
    take_rounded_maximum,
)

# The values of u in the table: dense where σ changes, and ending where it is 0 or 1 to within rounding.
_GRID = np.concatenate([np.linspace(-40, -13, 28), np.linspace(-12, 12, 193), np.linspace(13, 40, 28)])
# Estimates of the outer roots that are closer than this, which is under two steps of the table, are one root.
_DISTINCT_ROOTS = 0.2
# Newton's method converges quadratically from the table, so a last change this small leaves only rounding.
_ROOT_TOLERANCE = 1e-7
_MOST_ROOT_STEPS = 12
# The table is coarser far from 0, so a Newton step may be longer there by this share of |u|.
_LONGEST_RELATIVE_STEP = 0.1
# The equation's derivative vanishes where two roots merge. These floors bound a Newton step and the curvature there.
_LEAST_DERIVATIVE_IN_STEP = 0.02
_LEAST_DERIVATIVE_IN_HESSIAN = 0.01


class LogisticLevelFunction(MarginLevelFunction[MarginLevels]):
    def levels(self, state: Array, mu: float) -> MarginLevels:
        gain, price = state[-2:]
        return logistic_levels(self.transport, state[:-2], gain, price, mu)

    def may_jump(self, levels: MarginLevels) -> bool:
        """The rounding of a kink starts abruptly, where the second local maximum first appears."""
        return levels.second_moves is not None


def logistic_levels(transport: Transport | None, margins: Array, gain: float, price: float, mu: float) -> MarginLevels:
    if transport is None:
        return _after_fixed_step(margins, gain, 0.0)
    if has_fixed_step(transport):
        return _after_fixed_step(margins, gain, transport.delta)
    lowest, highest = _outer_roots(transport, margins, gain, price)
    short = _at_local_maximum(transport, margins, lowest, gain, price)
    rows = np.flatnonzero(highest > lowest + _DISTINCT_ROOTS)
    if len(rows):
        long = _at_local_maximum(transport, margins[rows], highest[rows], gain, price)
        take_rounded_maximum(short, long, rows, mu**KINK_WIDTH_EXPONENT)
    return short


def _after_fixed_step(margins: Array, gain: float, step: float) -> MarginLevels:
    moved = margins + gain * step
    shares = sigmoid(moved)
    zeros = np.zeros_like(margins)
    return MarginLevels(
        values=softplus(moved),
        gradients=np.array([shares, shares * step, zeros]),
        terms=[RankOneTerm(ALL_SAMPLES, shares * (1 - shares), np.array([[1.0], [step], [0.0]]))],
        gain_curvatures=zeros,
        shares=shares,
        steps=zeros + step,
        second_moves=None,
    )


def _outer_roots(transport: Transport, margins: Array, gain: float, price: float) -> tuple[Array, Array]:
    """Estimates of the lowest and highest root u, from a table of the m at which each u is a root."""
    table = _GRID - gain * transport.step(sigmoid(_GRID) * gain, price)
    # Running extremes make the table monotone, and so pick its first and its last crossing of each margin.
    first = np.maximum.accumulate(table)
    last = np.minimum.accumulate(table[::-1])[::-1]
    return margins + np.interp(margins, first, _GRID - first), margins + np.interp(margins, last, _GRID - last)


def _refined_root(transport: Transport, margins: Array, moved: Array, gain: float, price: float) -> Array:
    """Newton's method for u from `moved`, on all samples at once. SciPy's has no bound on the step."""
    for _ in range(_MOST_ROOT_STEPS):
        shares = sigmoid(moved)
        steps = transport.step(shares * gain, price)
        # Since σ′ = σ (1 − σ), these are the steps at u + DIFFERENCE_STEP.
        next_steps = transport.step(shares * (gain + DIFFERENCE_STEP * gain * (1 - shares)), price)
        derivative = 1 - gain * (next_steps - steps) / DIFFERENCE_STEP
        change = (margins + gain * steps - moved) / np.maximum(derivative, _LEAST_DERIVATIVE_IN_STEP)
        # A longer step could cross to another root.
        longest = _DISTINCT_ROOTS + np.abs(moved) * _LONGEST_RELATIVE_STEP
        moved = moved + np.clip(change, -longest, longest)
        if not np.abs(change).max() > _ROOT_TOLERANCE:
            break
    return moved


def _at_local_maximum(transport: Transport, margins: Array, estimate: Array, gain: float, price: float) -> MarginLevels:
    """The levels at the root near `estimate`. Their Hessians follow from the implicit function theorem."""
    shares = sigmoid(_refined_root(transport, margins, estimate, gain, price))
    moves = best_moves(transport, shares * gain, price)
    link_curvatures = shares * (1 - shares)
    # The derivatives of m + g · step(σ(u) g) in (m, g, λ), and of u less that in u.
    step_response = shares * gain * moves.step_derivatives
    partials = np.array([np.ones_like(shares), moves.steps + step_response, -step_response * gain / price])
    derivative = np.maximum(1 - link_curvatures * gain**2 * moves.step_derivatives, _LEAST_DERIVATIVE_IN_HESSIAN)
    return MarginLevels(
        values=softplus(margins + gain * moves.steps) - price * moves.costs,
        gradients=np.array([shares, shares * moves.steps, -moves.costs]),
        terms=[RankOneTerm(ALL_SAMPLES, link_curvatures / derivative, partials)],
        gain_curvatures=shares**2 * moves.step_derivatives,
        shares=shares,
        steps=moves.steps,
        second_moves=None,
    )
