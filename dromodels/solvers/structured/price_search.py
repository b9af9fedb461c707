"""The search for the budget's price λ.

At each price, a best response maximises its gain less λ times what it spends, and what it spends falls as the
price rises. Two responses, one over the budget and one within it, mix into one that spends the budget exactly.
Each response also gives an upper bound, so the search knows its own gap.

SciPy's root finders do not serve: spending can jump, both sides of the jump are needed, and it is the gap that
says when to stop.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from dromodels.ambiguity.transport import TINY
from dromodels.deadline import Deadline

# The gap at which the search stops, beside the size of the loss: four digits beyond the certificate's need.
_GAP = 1e-10
# An outlier or a constant can make the loss dwarf the part that the price affects. The gap beside that part.
_PRICED_GAP = 1e-7
# No gap beside the loss can be smaller.
_ROUNDING = 2e-15
# Far over the budget, gain − price · spent cancels. It is used only if it loses less than this factor.
_MOST_CANCELLATION = 1e4
# Enough to cross all floating-point prices, and then to bisect to rounding.
_MOST_PROBES = 400
# A search also bounds the decision at which a time limit stopped a solver, so it gets this long even then.
_GRACE_SECONDS = 1.0

# The rest are in logarithms of the price and of the spending.
# Before there are two probes: spending falls as the square of the price, under a quadratic cost or a divergence.
_USUAL_SLOPE = -2.0
# The secant is trusted while each probe cuts the excess to this share, and the excess is not an overflow.
_PROGRESS = 0.7
_LARGEST_EXCESS = 600
_LARGEST_EXPONENT = 700
# To get a probe on the other side of the budget, a step goes this factor and this amount beyond the secant's root.
_OVERSHOOT = 1.02
_LEAST_OVERSHOOT = 1e-7
# Without a secant, steps double from the least to the greatest.
_LEAST_STEP = 1e-3
_GREATEST_STEP = 8

# The price at which two responses are equally good is tried if the one over the budget spends at most this many
# budgets, or if their prices are within this factor. Every third probe bisects, to be sure of progress.
_MODERATE_SPENDING = 1e3
_NARROW_BRACKET = 1.01
_BISECT_EVERY = 3


class Probe(NamedTuple):
    """The best response at one price. `details` are the caller's. `size` is that of its loss."""

    price: float
    spent: float
    gain: float
    details: Any
    size: float = 0.0


class _LogProbe(NamedTuple):
    """log(price) and log(spent / budget). Spending is close to a power of the price, so these are close to a line."""

    price: float
    excess: float


class PriceSearch:
    """`best` has the least upper bound. `within` and `over` are the last probes on each side of the budget.

    Prices below `lowest` give no finite bound.
    """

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
        self.upper = math.inf
        self._history: list[_LogProbe] = []
        probe = probe_at(max(start, lowest))
        self.best = probe
        for _ in range(_MOST_PROBES):
            self._keep(probe)
            is_late = self.within is not None and deadline.passed and grace.passed
            if is_late or self._is_closed():
                break
            self._history.append(_LogProbe(math.log(probe.price), math.log(max(probe.spent, TINY) / budget)))
            price = self._next_price()
            if not self._is_new(price):
                break
            probe = probe_at(price)

    @property
    def share_over(self) -> float:
        """The part of the response over the budget in the mixture that meets it."""
        if self.over is None or self.within is None:
            return 0.0
        return (self.budget - self.within.spent) / (self.over.spent - self.within.spent)

    @property
    def attained(self) -> float:
        """What responses within the budget gain. At the lowest price, the rest of the budget gains that price."""
        if self.within is None:
            return -math.inf
        gain = self.within.gain
        if self.over is not None and self.share_over:
            return gain + self.share_over * (self.over.gain - gain)
        return gain + self.lowest * (self.budget - self.within.spent) if self.within.price == self.lowest else gain

    def _keep(self, probe: Probe) -> None:
        upper = probe.gain + probe.price * (self.budget - probe.spent)
        if probe.spent <= self.budget:
            self.within = probe
            is_accurate = True
        else:
            self.over = probe
            is_accurate = probe.price * probe.spent < _MOST_CANCELLATION * max(abs(upper), probe.size)
        if is_accurate and upper < self.upper:
            self.best = probe
            self.upper = upper

    def _is_closed(self) -> bool:
        if self.within is None:
            return False
        if self.within.price == self.lowest:
            return True
        lower = self.attained
        allowed = _GAP * max(abs(lower), self.within.size)
        allowed_for_price = max(_PRICED_GAP * self.within.price * self.budget, _ROUNDING * abs(lower))
        return self.upper - lower <= min(allowed, allowed_for_price or math.inf)

    def _is_new(self, price: float) -> bool:
        tried = [probe.price for probe in (self.within, self.over) if probe is not None]
        return TINY < price < 1 / TINY and price not in tried

    def _next_price(self) -> float:
        if self.within is None or self.over is None:
            return self._towards_other_side()
        return self._between(self.over, self.within)

    def _last_two(self) -> tuple[_LogProbe, _LogProbe]:
        last = self._history[-1]
        if len(self._history) == 1:
            return _LogProbe(last.price + 1, last.excess + _USUAL_SLOPE), last
        return self._history[-2], last

    def _secant_root(self) -> float | None:
        """The logarithm of the price at which the secant meets the budget, if spending has behaved like a line."""
        previous, last = self._last_two()
        if last.price == previous.price:
            return None
        slope = (last.excess - previous.excess) / (last.price - previous.price)
        is_progressing = len(self._history) == 1 or abs(last.excess) < _PROGRESS * abs(previous.excess)
        if is_progressing and -math.inf < slope < 0 and abs(last.excess) < _LARGEST_EXCESS:
            return last.price - last.excess / slope
        return None

    def _towards_other_side(self) -> float:
        previous, last = self._last_two()
        root = self._secant_root()
        if root is None:
            step = max(2 * abs(last.price - previous.price), _LEAST_STEP)
        else:
            step = _OVERSHOOT * abs(root - last.price) + _LEAST_OVERSHOOT
        return max(math.exp(last.price + math.copysign(min(step, _GREATEST_STEP), last.excess)), self.lowest)

    def _between(self, over: Probe, within: Probe) -> float:
        root = self._secant_root()
        if root is not None and over.price < math.exp(min(root, _LARGEST_EXPONENT)) < within.price:
            return math.exp(root)
        is_near = over.spent < _MODERATE_SPENDING * self.budget or within.price < _NARROW_BRACKET * over.price
        if is_near and len(self._history) % _BISECT_EVERY:
            # Where spending jumps, the jump is at the price that makes both responses equally good.
            indifferent = (over.gain - within.gain) / (over.spent - within.spent)
            if over.price < indifferent < within.price:
                return indifferent
        return math.sqrt(over.price) * math.sqrt(within.price)
