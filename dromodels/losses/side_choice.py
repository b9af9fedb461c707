"""Which of two sides a sample takes in each coordinate, if one move then climbs all the chosen sides at once.

Each coordinate has a gentle and a steep side. Taking the steep one has a regret, which is negative where the sample
lies on it already. It also raises the gain of the move, and so the move's premium. Under a norm of order p, whose dual
has the order q, the best set S of steep sides maximises

    conjugate((base + Σ over S of rises)^(1 / q)) − Σ over S of regrets,

where `base` and `rises` are in q-th powers of the gains. If the cost is concave in the p-th power of the length, the
premium is convex in the rises, and the best set is a prefix in the order of regret for each unit of rise. If the cost
is convex in it, this is a knapsack problem, in which the best prefix leaves few coordinates in doubt.
"""

from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport import TINY, Transport
from dromodels.convex.penalties import PowerPenalty
from dromodels.inputs import Array
from dromodels.losses.sampling import blocks

# Every set of this many coordinates can be tried.
_MOST_IN_DOUBT = 12


class Sides(NamedTuple):
    """By sample: the steep sides that it takes, the gain up its sides, and how much more any others could be worth."""

    is_steep: Array
    gains: Array
    margin_of_error: Array | float = 0.0


def power_of(transport: Transport) -> float:
    """The power of the distance beyond δ that the cost is a multiple of, or NaN if there is none."""
    penalty = transport.penalty
    if isinstance(penalty, PowerPenalty) and not penalty.slope:
        return penalty.power
    return transport.order or np.nan


def has_concave_cost(transport: Transport) -> bool:
    """Whether the cost is concave in the p-th power of the length. Under the norm ∞, any cost is as good."""
    if transport.norm.order == np.inf:
        return not (transport.is_linear and transport.delta)
    return not transport.delta and power_of(transport) < transport.norm.order


def has_convex_cost(transport: Transport) -> bool:
    """Whether the cost is convex in the p-th power of the length, and grows faster than the length."""
    return not transport.is_linear and power_of(transport) >= transport.norm.order


def best_sides(transport: Transport, gentle: Array, steep: Array, regrets: Array, price: float) -> Sides:
    """The gains `gentle` and `steep` are by coordinate, and `regrets` by sample and coordinate.

    The cost must be concave or convex as above, and the price must stop every move.
    """
    power = transport.norm.dual_order
    if power == np.inf:
        return _along_one_coordinate(transport, gentle, steep, regrets, price)
    unit = steep.max() or 1.0
    # A high power can underflow, which must not lower a gain.
    base = ((gentle / unit) ** power).sum() + TINY
    rises = (steep / unit) ** power - (gentle / unit) ** power
    is_steep = regrets <= 0
    errors = np.zeros(len(regrets))
    # Under a linear cost, no move has a premium.
    if not transport.is_linear:
        knapsack = _Knapsack(transport, price, unit, base, rises)
        is_tempting = ~is_steep & (regrets < knapsack.most_added())
        tempted = np.flatnonzero(is_tempting.any(axis=1))
        hopeless = np.where(is_steep[tempted] | is_tempting[tempted], 0.0, np.inf)
        is_steep[tempted], errors[tempted] = knapsack.solve(regrets[tempted] + hopeless)
    return Sides(is_steep, unit * (base + is_steep @ rises) ** (1 / power), errors)


def _along_one_coordinate(transport: Transport, gentle: Array, steep: Array, regrets: Array, price: float) -> Sides:
    """Under the 1-norm, a move follows the steepest side alone. So at most one regret is worth having."""
    samples = np.arange(len(regrets))
    net_premiums = transport.conjugate(steep, price) - np.maximum(regrets, 0)
    best = net_premiums.argmax(axis=1)
    pays = net_premiums[samples, best] >= transport.conjugate(gentle.max(), price)
    is_steep = regrets <= 0
    is_steep[samples, best] |= pays
    return Sides(is_steep, np.where(is_steep, steep, gentle).max(axis=1))


class _Knapsack(NamedTuple):
    """A set of coordinates is worth the premium of its gain, less its regrets. The powers are of gains over `unit`."""

    transport: Transport
    price: float
    unit: float
    base: float
    rises: Array

    def gain_at(self, risen: Array | float) -> Array:
        return self.unit * np.power(self.base + risen, 1 / self.transport.norm.dual_order)

    def premium_at(self, risen: Array | float) -> Array:
        return self.transport.conjugate(self.gain_at(risen), self.price)

    def slope_at(self, risen: Array) -> Array:
        """The premium's derivative."""
        gains = self.gain_at(risen)
        return self.transport.step(gains, self.price) * gains / (self.transport.norm.dual_order * (self.base + risen))

    def most_added(self) -> Array:
        """Each coordinate adds most to the premium if it is taken either first or last."""
        total = self.rises.sum()
        first = self.premium_at(self.rises) - self.premium_at(0.0)
        return np.maximum(first, self.premium_at(total) - self.premium_at(total - self.rises))

    def solve(self, regrets: Array) -> tuple[Array, Array]:
        """The best set for each row, and how much more than that a set that was not tried could be worth."""
        is_taken = self._best_prefix(regrets)
        # Among equal rises, the least regrets are the best under any cost.
        if has_concave_cost(self.transport) or not np.ptp(self.rises):
            return is_taken, np.zeros(len(regrets))
        # The premium lies below its tangent at the prefix, along which each coordinate counts by itself.
        slopes = self.slope_at(is_taken @ self.rises)
        gains_of_change = np.where(is_taken, -1, 1) * (np.outer(slopes, self.rises) - regrets)
        most_gained = np.maximum(gains_of_change, 0).sum(axis=1)
        is_in_doubt = (gains_of_change > -most_gained[:, None]) & (self.rises > 0)
        counts = is_in_doubt.sum(axis=1)
        for count in np.unique(counts[(counts > 0) & (counts <= _MOST_IN_DOUBT)]):
            alike = np.flatnonzero(counts == count)
            for rows in (alike[block] for block in blocks(len(alike), 2**count)):
                is_taken[rows] = self._best_of_all(regrets[rows], is_taken[rows], is_in_doubt[rows])
        return is_taken, np.where(counts > _MOST_IN_DOUBT, most_gained, 0.0)

    def _best_prefix(self, regrets: Array) -> Array:
        with np.errstate(over="ignore"):
            order = np.argsort(regrets / np.maximum(self.rises, TINY), axis=1)
        # The negative regrets are left out, since every prefix that matters has them all.
        paid = np.take_along_axis(np.maximum(regrets, 0), order, axis=1).cumsum(axis=1)
        worth = self.premium_at(self.rises[order].cumsum(axis=1)) - paid
        lengths = np.column_stack([np.full(len(worth), self.premium_at(0.0)), worth]).argmax(axis=1)
        is_taken = np.empty(regrets.shape, bool)
        np.put_along_axis(is_taken, order, np.arange(len(self.rises)) < lengths[:, None], axis=1)
        return is_taken | (regrets <= 0)

    def _best_of_all(self, regrets: Array, is_taken: Array, is_in_doubt: Array) -> Array:
        """Each row has the same number of coordinates in doubt."""
        shape = len(regrets), -1
        rises = np.broadcast_to(self.rises, regrets.shape)[is_in_doubt].reshape(shape)
        count = rises.shape[1]
        subsets = np.indices((2,) * count).reshape(count, -1)
        is_best = is_taken & ~is_in_doubt
        risen = (is_best @ self.rises)[:, None] + rises @ subsets
        worth = self.premium_at(risen) - regrets[is_in_doubt].reshape(shape) @ subsets
        is_best[is_in_doubt] = subsets.T[worth.argmax(axis=1)].ravel()
        return is_best
