"""Worst cases that have a formula. `verify` prints them beside the primal and the dual."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dromodels.convex.divergences import KL
from dromodels.convex.two_piece import TwoPiece
from dromodels.inputs import Array
from dromodels.losses.c_transform import c_transform_of
from dromodels.losses.sampled_loss import SampledLoss


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    """The minimum of a function with one valley, by golden section. Kinks do it no harm."""
    shrink = (math.sqrt(5) - 1) / 2
    ends = min(function(low), function(high))
    for _ in range(110):
        left, right = high - shrink * (high - low), low + shrink * (high - low)
        low, high = (low, right) if function(left) <= function(right) else (left, high)
    return min(function(low), function(high), ends)


def check_loss_worst_case(residuals: Array, weights: Array, theorem: TwoPiece, radius: float) -> float:
    """The Wasserstein worst case of the check loss at any residuals, not only at the best intercept.

    It is the maximum over π of α E[Z; top π] − (1 − α) E[Z; rest] + radius · (E |slope|ᵠ)^(1/q).
    """
    order = np.argsort(-residuals)
    shares, tops = np.append(0, weights[order].cumsum()), np.append(0, (weights * residuals)[order].cumsum())

    def loss(share: float) -> float:
        top = np.interp(share, shares, tops)
        return theorem.high * top + theorem.low * (tops[-1] - top) + radius * replace(theorem, share=share).constant

    return -_least(lambda share: -loss(share), 0.0, 1.0)


def general_closed_form(sampled_loss: SampledLoss) -> float | None:
    """The hard-ball form (59) and the KL form (10) of Birrell and Shen, and the form for a linear cost."""
    ambiguity_set = sampled_loss.ambiguity_set
    if ambiguity_set.support is not None:
        return None
    transform, weights = c_transform_of(sampled_loss), ambiguity_set.weights[ambiguity_set.active]
    if not ambiguity_set.is_priced or (ambiguity_set.divergence is None and transform.lowest_price > 0):
        # A linear cost buys the loss's steepest slope with all of the budget.
        price = transform.lowest_price
        return price * ambiguity_set.budget + float(weights @ transform.reply(price).levels)
    if not isinstance(ambiguity_set.divergence, KL):
        return None

    def log_sum_exp(log_price: float) -> float:
        price = max(math.exp(log_price), transform.lowest_price)
        levels = transform.reply(price).levels
        if (top := levels.max()) == math.inf:
            # Still falling: a higher price is better.
            return 1e300 / (1 + max(log_price - centre + 50, 0))
        return price * ambiguity_set.budget + top + price * math.log(weights @ np.exp((levels - top) / price))

    centre = math.log(max(sampled_loss.size, transform.transport_price(), 1e-200))
    floor = math.log(transform.lowest_price) if transform.lowest_price else centre - 40
    return _least(log_sum_exp, floor, centre + 5 + max(-math.log(ambiguity_set.budget), 0) / 2)
