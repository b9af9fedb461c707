"""The worst case of any fixed loss, with one vectorised pass for each price λ of the budget.

At a price, the c-transform gives each sample's best move, and the reweighting stage its best mass. The search
only proposes multipliers and a plan. The certificate computes the bounds from them.
"""

import math
from typing import NamedTuple

import numpy as np

from dromodels.ambiguity.reweighting_stages import Prices, Reweighting
from dromodels.ambiguity.transport import TINY
from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransform, CTransformValue
from dromodels.losses.loss import SampledLoss
from dromodels.solvers.structured.price_search import PriceSearch, Probe

# The search closes its gap four digits beyond the certificate's need, so a size this much too large does no harm.
_HARMLESS_FACTOR = 100
# At this many times its typical price, moving adds next to nothing to the loss.
_PROHIBITIVE_FACTOR = 1e3
# If the loss is flat, any price is too high. The search starts at this share of the loss's size.
_NEGLIGIBLE_PRICE = 1e-12


class _Response(NamedTuple):
    """What each stage does best at one price."""

    c_transform: CTransformValue
    reweighting: Reweighting


class MultiplierSearch:
    """Finds the best `prices` for one of a loss's c-transforms, and on request the worst-case `plan`."""

    def __init__(
        self, sampled_loss: SampledLoss, transform: CTransform, start: float | None = None, deadline: Deadline = NEVER
    ) -> None:
        self.sampled_loss = sampled_loss
        self.transform = transform
        self.ambiguity_set = sampled_loss.ambiguity_set
        start = max(start or self._first_price(), TINY) if self.ambiguity_set.is_priced else 0.0
        self.found = PriceSearch(self._probe, self.ambiguity_set.budget, start, transform.lowest_price, deadline)
        best = self.found.best
        self.prices = Prices(best.price, best.details.reweighting.shift)
        self.c_transform_value: CTransformValue = best.details.c_transform

    def _first_price(self) -> float:
        """The higher of the prices at which each stage alone would spend the budget."""
        price = self.transform.typical_price()
        stage = self.ambiguity_set.reweighting_stage
        if stage.draws_on_budget:
            unmoved = self.transform.at(_PROHIBITIVE_FACTOR * price).values
            price = max(price, stage.typical_price(unmoved, self.ambiguity_set.budget))
        return price or _NEGLIGIBLE_PRICE * self.sampled_loss.size

    # At a price that is far too low, moves and their costs overflow. Infinity is the right answer.
    @np.errstate(over="ignore", invalid="ignore")
    def _probe(self, price: float) -> Probe:
        stage = self.ambiguity_set.reweighting_stage
        moved = self.transform.at(price)
        if not moved.values.max() < math.inf:
            return Probe(price, math.inf, math.inf, _Response(moved, Reweighting(stage.positive_weights)))
        reweighting = stage.best(moved.values, price)
        transport_cost = 0.0 if moved.costs is None else float(reweighting.mass @ moved.costs)
        if math.isnan(transport_cost):
            transport_cost = math.inf
        expected_loss = float(reweighting.mass @ moved.values) + price * transport_cost
        size = self._size(expected_loss, reweighting.mass, moved.values)
        return Probe(price, reweighting.cost + transport_cost, expected_loss, _Response(moved, reweighting), size)

    def _size(self, expected_loss: float, mass: Array, values: Array) -> float:
        """The size of the loss. A wild sample does not count if the response takes its mass away."""
        size = self.sampled_loss.size
        if size <= _HARMLESS_FACTOR * abs(expected_loss) or not self.ambiguity_set.shifts_mass:
            return size
        return max(min(size, float(mass @ np.abs(values))), self.sampled_loss.resolution)

    def plan(self) -> TransportPlan:
        """The worst case, within the support only if the c-transform is."""
        found = self.found
        probe = found.within or found.best
        if found.over is not None and found.share_over:
            return self.transform.plan(self._mixture(probe.details, found.over.details, found.share_over))
        atoms = self._atoms(probe.details)
        unspent = self.ambiguity_set.budget - probe.spent
        if unspent > 0 and 0 < probe.price == self.transform.lowest_price:
            return self.transform.plan_at_lowest_price(atoms, unspent)
        return self.transform.plan(atoms)

    def _atoms(self, response: _Response) -> Atoms:
        return Atoms.one_each(response.reweighting.mass, response.c_transform, self.transform)

    def _mixture(self, within: _Response, over: _Response, share_over: float) -> Atoms:
        """Both responses, in the shares that spend the budget exactly."""
        near = self._atoms(within)
        near_mass = (1 - share_over) * near.mass
        far_mass = share_over * over.reweighting.mass
        far_steps = self.transform.steps(over.c_transform)
        is_split = self.transform.differ(within.c_transform, over.c_transform)

        # The cost is convex, so one averaged move is no dearer than two of the same kind.
        mass = np.where(is_split, near_mass, near_mass + far_mass)
        far_shares = np.where(is_split, 0, far_mass / np.maximum(mass, TINY))
        steps = near.steps + (far_steps - near.steps) * far_shares
        split = np.flatnonzero(is_split)
        if not len(split):
            return Atoms(near.samples, mass, near.choices, steps)

        # Each of the other samples gets a second atom, right after its first.
        far_choices = np.array([choice[split] for choice in over.c_transform.choices]).reshape(-1, len(split))
        return Atoms(
            np.insert(near.samples, split + 1, split),
            np.insert(mass, split + 1, far_mass[split]),
            np.insert(near.choices, split + 1, far_choices, axis=1),
            np.insert(steps, split + 1, far_steps[:, split], axis=1),
        )
