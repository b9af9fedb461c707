"""The c-transform of two-class logistic loss, by branch and bound.

The loss of a margin m is the maximum over σ in [0, 1] of σ m + entropy(σ). So the c-transform is that of

    σ m + entropy(σ) + Φ(σ),

where Φ(σ) is the net gain of the best move up σ times the margin. Φ is convex, so there can be several local maxima.
Below a chord of Φ the maximum has a closed form, which gives a branch and bound over σ, for all samples at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY, Transport
from dromodels.inputs import Array
from dromodels.losses.c_transform import CTransformValue, CurvedTransform
from dromodels.losses.logistic import entropy, sigmoid
from dromodels.losses.logistic_chords import MARGIN_SLOT
from dromodels.losses.piecewise import SampledPieces
from dromodels.losses.slope_transform import AlongSlopes

# An interval is left once it cannot raise its sample's value by this share of it, or by more than rounding.
_GAP = 1e-9
_ROUNDING = 1e-15
# Each split takes at least this share off an interval.
_LEAST_CUT = 0.02
# Stopping after this many splits, or at this many open intervals, only makes the bound less tight.
_MOST_SPLITS = 100
_MOST_INTERVALS_A_SAMPLE = 16

# Φ and the cost of its move, for these samples at these σ and this price.
NetGains = Callable[[Array, Array, float], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class ValueWithShares(CTransformValue):
    """`shares` are each sample's best σ."""

    shares: Array = field(kw_only=True)


class _Intervals(NamedTuple):
    """Each belongs to a sample, and has Φ at both of its ends."""

    samples: Array
    low: Array
    high: Array
    at_low: Array
    at_high: Array

    def take(self, numbers: Array) -> "_Intervals":
        return _Intervals(*(part[numbers] for part in self))

    def bounds(self, margins: Array) -> tuple[Array, Array]:
        """The maximum with the chord in place of Φ, and the σ that has it."""
        slopes = (self.at_high - self.at_low) / np.maximum(self.high - self.low, TINY)
        shares = np.clip(sigmoid(margins[self.samples] + slopes), self.low, self.high)
        return _tangents(shares, margins[self.samples]) + self.at_low + slopes * (shares - self.low), shares

    def split(self, shares: Array, net_gains: Array) -> "_Intervals":
        halves = self._replace(high=shares, at_high=net_gains), self._replace(low=shares, at_low=net_gains)
        return _Intervals(*map(np.concatenate, zip(*halves, strict=True)))


def _tangents(shares: Array, margins: Array) -> Array:
    return shares * margins + entropy(np.array([shares, 1 - shares]))


def search_shares(margins: Array, moves: NetGains, price: float) -> ValueWithShares:
    every_sample = np.arange(len(margins))
    zeros = np.zeros(len(margins))
    best_shares = zeros + 1
    net_gains, best_costs = moves(every_sample, best_shares, price)
    attained = margins + net_gains
    upper = attained.copy()
    intervals = _Intervals(every_sample, zeros, zeros + 1, zeros, net_gains)
    for n_splits in range(_MOST_SPLITS + 1):
        bounds, shares = intervals.bounds(margins)
        is_open = bounds * (1 - _GAP) - _ROUNDING > attained[intervals.samples]
        is_open &= n_splits < _MOST_SPLITS and is_open.sum() <= _MOST_INTERVALS_A_SAMPLE * len(margins)
        np.maximum.at(upper, intervals.samples[~is_open], bounds[~is_open])
        if not is_open.any():
            break
        intervals = intervals.take(is_open)
        samples = intervals.samples
        least_cut = _LEAST_CUT * (intervals.high - intervals.low) * (n_splits > 0)
        shares = np.clip(shares[is_open], intervals.low + least_cut, intervals.high - least_cut)
        net_gains, costs = moves(samples, shares, price)
        values = _tangents(shares, margins[samples]) + net_gains
        np.maximum.at(attained, samples, values)
        is_best = values == attained[samples]
        best_shares[samples[is_best]] = shares[is_best]
        best_costs[samples[is_best]] = costs[is_best]
        intervals = intervals.split(shares, net_gains)
    slots = np.full(len(margins), MARGIN_SLOT)
    return ValueWithShares(price, np.maximum(upper, attained), best_costs, [slots], shares=best_shares)


class AlongShares(CurvedTransform, AlongSlopes):
    """For a curved penalty and no support. Its time grows with the samples, where that of `AlongChords` hardly does."""

    def __init__(self, sampled_loss: SampledPieces, transport: Transport) -> None:
        super().__init__(sampled_loss, transport)
        self.margins = sampled_loss.piece_values[0][MARGIN_SLOT, self.ambiguity_set.active]

    def at(self, price: float) -> CTransformValue:
        return search_shares(self.margins, self._net_gains, price)

    def _net_gains(self, _: Array, shares: Array, price: float) -> tuple[Array, Array]:
        gains = self.steepest_gain * shares
        return self.transport.conjugate(gains, price), self.transport.cost(self.transport.step(gains, price))

    def steps(self, value: CTransformValue) -> Array:
        assert isinstance(value, ValueWithShares)
        return self.transport.step(self.steepest_gain * value.shares, value.price)[None, :]
