"""The worst case of a fixed loss, with one vectorised pass for each price of the budget."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.transport_plan import VANISHING, TransportPlan
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array
from dromodels.losses.c_transform import CTransform, CTransformValue, best_slots
from dromodels.losses.sampled_loss import shifts_mass
from dromodels.solvers.structured.price_search import PriceSearch, Probe

# The search closes its gap four digits beyond the certificate's need, so a size this much too large does no harm.
_SIMILAR = 100


class Prices(NamedTuple):
    """The multipliers λ of the budget and ρ = max s + λ · shift of the total mass."""

    budget: float
    shift: float = 0.0


class _Answer(NamedTuple):
    reply: CTransformValue
    mass: Array
    shift: float = 0.0


class MultiplierSearch:
    """Finds the best prices for a c-transform, and on request the distribution."""

    def __init__(self, transform: CTransform, start: float | None = None, deadline: Deadline = NEVER) -> None:
        self.transform, ambiguity_set = transform, transform.ambiguity_set
        start = max(start or self._first_price(), 1e-300) if ambiguity_set.is_priced else 0.0
        self.found = PriceSearch(self._probe, ambiguity_set.budget, start, transform.lowest_price, deadline)
        self.prices = Prices(self.found.best.price, self.found.best.details.shift)

    def _first_price(self) -> float:
        ambiguity_set, price = self.transform.ambiguity_set, self.transform.transport_price()
        if ambiguity_set.divergence is not None:
            weights = ambiguity_set.weights[ambiguity_set.active]
            levels = self.transform.reply(1e3 * price).levels
            # To second order, the divergence is f''(1) / 2 times the variance of the ratios.
            curvature = ambiguity_set.divergence.value(np.array([0.9, 1.1])).sum() / 0.01
            variance = weights @ (levels - weights @ levels) ** 2
            price = max(price, math.sqrt(variance / (2 * curvature * ambiguity_set.budget)))
        return price or 1e-12 * self.transform.sampled_loss.size

    # At a price that is far too low, moves and their costs overflow. Infinity is the right answer.
    @np.errstate(over="ignore", invalid="ignore")
    def _probe(self, price: float) -> Probe:
        ambiguity_set, reply = self.transform.ambiguity_set, self.transform.reply(price)
        mass, shift, spent = ambiguity_set.weights[ambiguity_set.active], 0.0, 0.0
        top = reply.levels.max()
        if not top < math.inf:
            return Probe(price, math.inf, math.inf, _Answer(reply, mass))
        if ambiguity_set.divergence is not None:
            ratios, shift = ambiguity_set.divergence.worst_case_ratios(
                np.maximum((reply.levels - top) / price, -1e300), mass
            )
            spent, mass = float(mass @ ambiguity_set.divergence.value(ratios)), mass * ratios
        moving = 0.0 if reply.costs is None else float(mass @ reply.costs)
        moving = math.inf if math.isnan(moving) else moving
        gain = float(mass @ reply.levels) + price * moving
        return Probe(price, spent + moving, gain, _Answer(reply, mass, shift), self._size(gain, mass, reply))

    def _size(self, gain: float, mass: Array, reply: CTransformValue) -> float:
        """The size of the loss. A wild sample does not count if the reply takes its mass away."""
        sampled_loss = self.transform.sampled_loss
        if sampled_loss.size <= _SIMILAR * abs(gain) or not shifts_mass(sampled_loss.ambiguity_set):
            return sampled_loss.size
        return max(min(sampled_loss.size, float(mass @ np.abs(reply.levels))), sampled_loss.resolution)

    def plan(self) -> TransportPlan:
        """The worst case, within the support only if the c-transform is."""
        transform, probe, over = self.transform, self.found.within or self.found.best, self.found.over
        reply, mass, _ = probe.details
        samples, steps = np.arange(len(mass)), transform.steps(reply)
        choices = np.array(reply.choices, dtype=np.intp).reshape(-1, len(mass))
        if over is not None and (share := self.found.share_over):
            far, stays, leaves = over.details.reply, (1 - share) * mass, share * over.details.mass
            far_steps, split = transform.steps(far), transform.differ(reply, far)
            mass = np.where(split, stays, stays + leaves)
            # The cost is convex, so one averaged move is no dearer than two on the same piece.
            steps = steps + (far_steps - steps) * np.where(split, 0, leaves / np.maximum(mass, 1e-300))
            if len(extra := np.flatnonzero(split)):
                samples, mass = np.insert(samples, extra + 1, extra), np.insert(mass, extra + 1, leaves[extra])
                choices = np.insert(choices, extra + 1, [chosen[extra] for chosen in far.choices], axis=1)
                steps = np.insert(steps, extra + 1, far_steps[:, extra], axis=1)
        elif 0 < transform.lowest_price == probe.price and probe.spent < transform.ambiguity_set.budget:
            return self._with_ray(probe, mass, choices, steps)
        return transform.plan(samples, mass, choices, steps)

    def _with_ray(self, probe: Probe, mass: Array, choices: Array, steps: Array) -> TransportPlan:
        """Under a linear cost, spend the rest of the budget along the steepest pieces (Proposition 1)."""
        transform, samples, size = self.transform, np.arange(len(mass)), self.transform.sampled_loss.size
        steepest = transform.steepest
        travel = (transform.ambiguity_set.budget - probe.spent) * probe.price / steepest * (1 - 1e-14)
        # Reweighting can have emptied every sample with a steepest piece. A trace of mass then returns.
        mass = np.maximum(mass, 1e-100)
        candidates = (self._steepest_pieces(probe.price, term) for term in range(len(choices)))
        term, (slots, shortfall) = min(enumerate(candidates), key=lambda each: each[1][1].min())
        # A solver leaves interpolated rows a rounding error away from the kink. They count as on it.
        atoms = np.flatnonzero((shortfall <= 1e-9 * size) & (not transform.sampled_loss.loss[term].smooth))
        if not (attained := len(atoms) > 0):
            sample = int(shortfall.argmin())
            share = VANISHING * min(mass[sample], max(size, steepest * travel) / max(shortfall[sample], 1e-300))
            samples, atoms = np.insert(samples, sample + 1, sample), np.array([sample + 1])
            mass, choices, steps = mass[samples], choices[:, samples], steps[:, samples]
            mass[sample], mass[sample + 1] = mass[sample] - share, share
        choices[term, atoms] = slots[samples[atoms]]
        steps[:, atoms] = transform.steps_on_ray(
            probe.price, term, choices[:, atoms], samples[atoms], travel / mass[atoms].sum()
        )
        return replace(transform.plan(samples, mass, choices, steps), attained=attained)

    def _steepest_pieces(self, price: float, term: int) -> tuple[Array, Array]:
        """For each sample, the slot of a term's highest piece among the steepest, and how far it is below the top."""
        n_samples = len(self.transform.ambiguity_set.rows)
        slots = np.empty(n_samples, np.intp)
        shortfall = np.empty(n_samples)
        for block in self.transform.blocks(term):
            levels, gains = self.transform.rays(price, term, block)
            is_steepest = gains >= self.transform.steepest * (1 - 1e-12)
            highest, slots[block] = best_slots(levels, np.where(is_steepest, 0.0, -np.inf))
            shortfall[block] = levels.max(axis=0) - highest
        return slots, shortfall
