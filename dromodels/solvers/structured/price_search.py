"""The search for the budget's price λ.

At each price the adversary maximises its gain less λ times what it spends, and what it spends falls as
the price rises. Two replies, one over the budget and one within it, mix into one that spends the budget
exactly. Each reply also gives an upper bound, so the search knows its own gap.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from dromodels.deadline import Deadline

_GAP = 1e-10
_PRICED_GAP = 1e-7
_ROUNDING = 2e-15
# A search also bounds the decision at which a time limit stopped a solver, so it gets this long even then.
_GRACE_SECONDS = 1.0


class Probe(NamedTuple):
    """The adversary's best reply at one price. `details` are the caller's. `size` is that of its loss."""

    price: float
    spent: float
    gain: float
    details: Any
    size: float = 0.0


class PriceSearch:
    """`best` has the least upper bound. Prices below `lowest` give no finite bound."""

    def __init__(
        self,
        probe_at: Callable[[float], Probe],
        budget: float,
        start: float,
        lowest: float,
        deadline: Deadline,
    ) -> None:
        grace = Deadline.after(_GRACE_SECONDS)
        self.budget = budget
        self.lowest = lowest
        self.within: Probe | None = None
        self.over: Probe | None = None
        self.best, self.upper = probe_at(max(start, lowest)), math.inf
        probe, history = self.best, []
        for _ in range(400):
            self._keep(probe)
            if self._is_closed() or (self.within and deadline.passed and grace.passed):
                break
            history.append((math.log(probe.price), math.log(max(probe.spent, 1e-300) / budget)))
            price = self._next_price(history)
            if not 1e-300 < price < 1e300 or any(end and end.price == price for end in (self.within, self.over)):
                break
            probe = probe_at(price)

    def _keep(self, probe: Probe) -> None:
        if probe.spent <= self.budget:
            self.within = probe
        else:
            self.over = probe
        upper = probe.gain + probe.price * (self.budget - probe.spent)
        # That difference cancels badly far over the budget, where it is no use anyway.
        if upper < self.upper and (
            probe.spent <= self.budget or probe.price * probe.spent < 1e4 * max(abs(upper), probe.size)
        ):
            self.best, self.upper = probe, upper

    @property
    def share_over(self) -> float:
        """The part of the reply over the budget in the mixture that meets it."""
        if self.over is None or self.within is None:
            return 0.0
        return (self.budget - self.within.spent) / (self.over.spent - self.within.spent)

    def _is_closed(self) -> bool:
        if self.within is None:
            return False
        if self.within.price == self.lowest:
            return True
        lower, share = self.within.gain, self.share_over
        if share and self.over:
            lower += share * (self.over.gain - lower)
        # An outlier or a constant can make the loss dwarf the part that the price affects.
        priced = max(_PRICED_GAP * self.within.price * self.budget, _ROUNDING * abs(lower))
        return self.upper - lower <= min(_GAP * max(abs(lower), self.within.size), priced or math.inf)

    def _next_price(self, history: list[tuple[float, float]]) -> float:
        """Spending is close to a power of the price, so the secant is taken on their logarithms."""
        at, excess = history[-1]
        before, earlier = history[-2] if history[1:] else (at + 1, excess - 2)
        slope = (excess - earlier) / (at - before) if at != before else 0.0
        smooth = -math.inf < slope < 0 and abs(excess) < 600 and (not history[1:] or abs(excess) < 0.7 * abs(earlier))
        secant = at - excess / slope if smooth else math.nan
        if self.within is None or self.over is None:
            stride = 1.02 * abs(secant - at) + 1e-7 if smooth else max(2 * abs(at - before), 1e-3)
            return max(math.exp(at + math.copysign(min(stride, 8), excess)), self.lowest)
        low, high = self.over.price, self.within.price
        if low < math.exp(min(secant, 700)) < high:
            return math.exp(secant)
        if len(history) % 3 and (self.over.spent < 1e3 * self.budget or high < 1.01 * low):
            # Where spending jumps, the jump is at the price that makes both replies equally good.
            crossing = (self.over.gain - self.within.gain) / (self.over.spent - self.within.spent)
            if low < crossing < high:
                return crossing
        return math.sqrt(low) * math.sqrt(high)
