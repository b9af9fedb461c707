"""The best point of each path of `box_paths.py` against a square, under a cost that is linear or quadratic beyond δ.

A move that raises the score by V adds rate · V + V² to the term. On a leg, V = G + F x and D = √(C² + x²). If going t
beyond δ costs κ t² + s t, the net gain has the derivative

    α + β x − μ x / D,     α = F (rate + 2 G),   β = 2 (F² − λ κ),   μ = λ (s − 2 κ δ).

That is convex or concave in x, so it falls through 0 at most once on a leg. Newton's method never overshoots that root
if it starts at the leg's start for μ ≥ 0, and otherwise at its end.
"""

import math

import numpy as np

from dromodels.ambiguity.transport import Transport
from dromodels.inputs import Array
from dromodels.losses.box_paths import Ends, PlaneLegs
from dromodels.losses.growth import Quadratic, as_quadratic, longest_paying_move

# A point that is right to this share of its distance gives a net gain that is right to rounding.
_LAST_STEP = 1e-10
# It takes about four. Far from the root, each step still lengthens the move by half.
_MOST_STEPS = 200


def has_plain_legs(transport: Transport) -> bool:
    """Whether the formulas above hold for this norm and cost."""
    return transport.norm.order in (1, 2, math.inf) and _polynomial(transport) is not None


def _polynomial(transport: Transport) -> Quadratic | None:
    rate = transport.penalty.linear_rate
    return as_quadratic(transport) if rate is None else Quadratic(0.0, rate)


class SquareOnLegs:
    """`rates` has an entry for each path. What no price changes is found once."""

    # An endless leg gives ∞ / ∞, and a leg that starts for free gives x / 0.
    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def __init__(self, transport: Transport, legs: PlaneLegs, rates: Array) -> None:
        cost = _polynomial(transport)
        assert cost is not None
        self.transport = transport
        self.cost = cost
        self.rates = rates
        if transport.delta:
            # Up to δ moves are free, and the square is convex. So none that ends sooner is the only best one.
            at_delta = np.sqrt(np.maximum(transport.delta**2 - legs.stopped_lengths**2, 0))
            legs = legs._replace(starts=np.clip(at_delta, legs.starts, legs.ends))
        self.legs = legs
        self.endless_gain = float(legs.free_gains.max(where=np.isinf(legs.ends), initial=0))

        by_path = rates[:, None]
        self.first_rises = _rises(legs, by_path, legs.starts)
        self.first_costs = transport.cost(legs.distances(legs.starts))
        # The square and the cost both get steeper along a leg, so only between these prices can it have a peak.
        self.least_prices = _slopes(legs, by_path, legs.starts) / self._marginal_costs(legs, legs.ends)
        self.most_prices = _slopes(legs, by_path, legs.ends) / self._marginal_costs(legs, legs.starts)
        self.most_prices[legs.starts >= legs.ends] = 0.0

    def ends(self, price: float) -> Ends | None:
        """None if some move gains without limit."""
        if self.endless_gain and longest_paying_move(self.transport, price, 0.0, self.endless_gain**2) == math.inf:
            return None
        net_gains = self.first_rises - price * self.first_costs
        points = self.legs.starts.copy()

        may_peak = np.nonzero(~((price <= self.least_prices) | (price >= self.most_prices)))
        legs = self.legs.take(may_peak)
        rates = self.rates[may_peak[0]]
        peaks = self._peaks(legs, rates, price)
        at_peaks = _rises(legs, rates, peaks) - price * self.transport.cost(legs.distances(peaks))
        points[may_peak] = np.where(at_peaks > net_gains[may_peak], peaks, legs.starts)
        net_gains[may_peak] = np.maximum(at_peaks, net_gains[may_peak])

        best = np.arange(len(points)), net_gains.argmax(axis=1)
        legs = self.legs.take(best)
        return Ends(legs.free_gains, points[best], legs.distances(points[best]), net_gains[best])

    def _marginal_costs(self, legs: PlaneLegs, points: Array) -> Array:
        """The derivative of the cost in x."""
        distances = legs.distances(points)
        cosines = np.where(legs.stopped_lengths > 0, points / distances, 1.0)
        return (self.cost.slope + 2 * self.cost.curvature * np.maximum(distances - self.transport.delta, 0)) * cosines

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _peaks(self, legs: PlaneLegs, rates: Array, price: float) -> Array:
        """Each leg's local maximum, or any of its points if it has none."""
        beta = 2 * (legs.free_gains**2 - price * self.cost.curvature)
        mu = price * (self.cost.slope - 2 * self.cost.curvature * self.transport.delta)
        points = legs.starts.copy()
        if mu < 0:
            # From here on the derivative is negative, which gives an endless leg an end to start from.
            falling = np.where(beta < 0, (mu - _slopes(legs, rates, 0.0)) / beta, np.inf)
            points = np.clip(falling, legs.starts, legs.ends)

        running = np.arange(len(points))
        for _ in range(_MOST_STEPS):
            leg = legs.take(running)
            x = points[running]
            distances = leg.distances(x)
            slopes = _slopes(leg, rates[running], x) - price * self._marginal_costs(leg, x)
            bends = np.where(leg.stopped_lengths > 0, (leg.stopped_lengths / distances) ** 2 / distances, 0.0)
            curvatures = beta[running] - mu * bends
            points[running] = np.clip(np.where(curvatures < 0, x - slopes / curvatures, x), leg.starts, leg.ends)
            running = running[np.abs(points[running] - x) > _LAST_STEP * distances]
            if not len(running):
                break
        return points


def _rises(legs: PlaneLegs, rates: Array, points: Array) -> Array:
    """What the moves to these points add to the term."""
    changes = legs.gains(points)
    return changes * (rates + changes)


def _slopes(legs: PlaneLegs, rates: Array, points: Array | float) -> Array:
    """The derivative of that in x."""
    return legs.free_gains * (rates + 2 * legs.gains(points))
