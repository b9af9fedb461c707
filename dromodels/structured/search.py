"""The worst case of a fixed loss, by a search over the budget's price λ.

At each price the adversary maximises E L − λ · cost in one vectorised pass. What it spends falls
as the price rises. Two replies, one over the budget and one within it, mix into a distribution
that spends the budget exactly. Each also gives an upper bound, so the search knows its own gap.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dromodels.certify.bounds import Prices
from dromodels.certify.plan import VANISHING, Plan
from dromodels.certify.transform import AlongSlopes, Reply, Transform
from dromodels.inputs import Array

_GAP = 1e-10


@dataclass(frozen=True, eq=False)
class _Probe:
    reply: Reply
    mass: Array
    prices: Prices
    spent: float
    gain: float

    @property
    def price(self) -> float:
        return self.prices.budget


# At a price that is far too low, moves and their costs overflow. Infinity is the right answer.
@np.errstate(over="ignore", invalid="ignore")
def _probe(transform: Transform, price: float) -> _Probe:
    adversary, reply = transform.adversary, transform.reply(price)
    mass, shift, spent = adversary.weights[adversary.active], 0.0, 0.0
    top = reply.levels.max()
    if not top < math.inf:
        return _Probe(reply, mass, Prices(price), math.inf, math.inf)
    if adversary.divergence is not None:
        scores = np.maximum((reply.levels - top) / price, -1e300)
        ratios, shift = adversary.divergence.tilt(scores, mass)
        spent, mass = float(mass @ adversary.divergence.value(ratios)), mass * ratios
    moving = 0.0 if reply.costs is None else float(mass @ reply.costs)
    moving = math.inf if math.isnan(moving) else moving
    return _Probe(reply, mass, Prices(price, shift), spent + moving, float(mass @ reply.levels) + price * moving)


class Search:
    """Finds the best prices for a c-transform, and on request the distribution."""

    def __init__(self, transform: Transform, start: float | None = None) -> None:
        self.transform, self.budget = transform, transform.adversary.budget
        self.within: _Probe | None = None
        self.over: _Probe | None = None
        self.prices, self.upper = Prices(0.0), math.inf
        if not transform.adversary.is_priced:
            self.within = _probe(transform, 0.0)
            return
        price = max(start or self._first_price(), transform.lowest_price, 1e-300)
        history: list[tuple[float, float]] = []
        for _ in range(400):
            probe = _probe(transform, price)
            self._keep(probe)
            if self._is_closed():
                break
            history.append((math.log(price), math.log(max(probe.spent, 1e-300) / self.budget)))
            price = self._next_price(history)
            if not 1e-300 < price < 1e300 or price in (
                self.within and self.within.price,
                self.over and self.over.price,
            ):
                break

    def _first_price(self) -> float:
        adversary, price = self.transform.adversary, self.transform.transport_price()
        if adversary.divergence is not None:
            weights = adversary.weights[adversary.active]
            levels = self.transform.reply(1e3 * price).levels
            # To second order, the divergence is f''(1) / 2 times the variance of the ratios.
            curvature = adversary.divergence.value(np.array([0.9, 1.1])).sum() / 0.01
            variance = weights @ (levels - weights @ levels) ** 2
            price = max(price, math.sqrt(variance / (2 * curvature * self.budget)))
        return price or 1e-12 * self.transform.exposure.size

    def _keep(self, probe: _Probe) -> None:
        if probe.spent <= self.budget:
            self.within = probe
        else:
            self.over = probe
        # This difference cancels badly far over the budget, where it is no use anyway.
        if probe.spent < 1e3 * self.budget:
            upper = probe.gain + probe.price * (self.budget - probe.spent)
            if upper < self.upper:
                self.prices, self.upper = probe.prices, upper

    @property
    def _share_over(self) -> float:
        if self.over is None or self.within is None:
            return 0.0
        return (self.budget - self.within.spent) / (self.over.spent - self.within.spent)

    def _is_closed(self) -> bool:
        if self.within is None:
            return False
        if self.within.price == self.transform.lowest_price:
            return True
        lower, share = self.within.gain, self._share_over
        if share and self.over:
            lower += share * (self.over.gain - lower)
        return self.upper - lower <= _GAP * max(abs(lower), self.transform.exposure.size)

    def _next_price(self, history: list[tuple[float, float]]) -> float:
        """Spending is close to a power of the price, so the secant is taken on their logarithms."""
        at, excess = history[-1]
        before, earlier = history[-2] if history[1:] else (at + 1, excess - 2)
        slope = (excess - earlier) / (at - before) if at != before else 0.0
        smooth = -math.inf < slope < 0 and abs(excess) < 600 and (not history[1:] or abs(excess) < abs(earlier) / 2)
        secant = at - excess / slope if smooth else math.nan
        if self.within is None or self.over is None:
            stride = 1.02 * abs(secant - at) + 1e-7 if smooth else max(2 * abs(at - before), 1e-3)
            return max(math.exp(at + math.copysign(min(stride, 8), excess)), self.transform.lowest_price)
        low, high = self.over.price, self.within.price
        if low < math.exp(min(secant, 700)) < high:
            return math.exp(secant)
        if len(history) % 3 and self.over.spent < 1e3 * self.budget:
            # Where spending jumps, the jump is at the price that makes both replies equally good.
            crossing = (self.over.gain - self.within.gain) / (self.over.spent - self.within.spent)
            if low < crossing < high:
                return crossing
        return math.sqrt(low) * math.sqrt(high)

    def plan(self) -> Plan:
        """The worst case if there were no support."""
        transform, first = self.transform, self.within or self.over
        assert first is not None
        n_samples = len(first.mass)
        samples, mass = np.arange(n_samples), first.mass
        choices = np.array(first.reply.choices, dtype=np.intp).reshape(-1, n_samples)
        steps = transform.steps(first.reply)
        if self.over is not None and (share := self._share_over):
            stays, leaves = (1 - share) * mass, share * self.over.mass
            far_steps, split = (
                transform.steps(self.over.reply),
                transform.differ(first.reply, self.over.reply),
            )
            mass = np.where(split, stays, stays + leaves)
            # The cost is convex, so one averaged move is no dearer than two along the same line.
            steps = steps + (far_steps - steps) * np.where(split, 0, leaves / np.maximum(mass, 1e-300))
            extra = np.flatnonzero(split)
            if len(extra):
                samples, mass = (
                    np.insert(samples, extra + 1, extra),
                    np.insert(mass, extra + 1, leaves[extra]),
                )
                far_choices = np.array([chosen[extra] for chosen in self.over.reply.choices])
                choices = np.insert(choices, extra + 1, far_choices, axis=1)
                steps = np.insert(steps, extra + 1, far_steps[:, extra], axis=1)
        elif isinstance(transform, AlongSlopes) and 0 < transform.lowest_price == first.price:
            return _with_ray(transform, first, choices, steps)
        return transform.plan(samples, mass, choices, steps)


def _with_ray(transform: AlongSlopes, probe: _Probe, choices: Array, steps: Array) -> Plan:
    """Under a linear cost, spend the rest of the budget along the steepest pieces (Proposition 1)."""
    transport, mass, samples = transform.transport, probe.mass, np.arange(len(probe.mass))
    travel = (transform.adversary.budget - probe.spent) / (transport.penalty.linear_rate or math.inf)
    shortfalls = []
    for levels, gains in zip(transform.levels, transform.gains, strict=True):
        boosted = levels + transport.delta * gains
        steep = gains >= transform.steepest * (1 - 1e-12)
        shortfalls.append(np.where(steep & (mass > 0), boosted.max(axis=0) - boosted, np.inf))
    term = int(np.argmin([shortfall.min() for shortfall in shortfalls]))
    slots, shortfall = shortfalls[term].argmin(axis=0), shortfalls[term].min(axis=0)
    # A solver leaves interpolated rows a rounding error away from the kink. They count as on it.
    size = transform.exposure.size
    on_top = (shortfall <= 1e-9 * size) & (not transform.exposure.loss[term].smooth)
    if on_top.any():
        choices[term, on_top] = slots[on_top]
        steps[term, on_top] += travel / mass[on_top].sum()
        return transform.plan(samples, mass, choices, steps)
    sample = int(shortfall.argmin())
    if shortfall[sample] == np.inf:
        # Reweighting has emptied every sample with a steepest piece. A trace of mass returns.
        return _with_ray(transform, replace(probe, mass=mass + 1e-100), choices, steps)
    size = max(size, transform.steepest * travel)
    share = VANISHING * min(mass[sample], size / max(shortfall[sample], 1e-300))
    atoms = np.insert(samples, sample + 1, sample)
    mass, choices, steps = mass[atoms], choices[:, atoms], steps[:, atoms]
    mass[sample], mass[sample + 1] = mass[sample] - share, share
    choices[term, sample + 1] = slots[sample]
    steps[term, sample + 1] += travel / share
    return replace(transform.plan(atoms, mass, choices, steps), attained=False)
