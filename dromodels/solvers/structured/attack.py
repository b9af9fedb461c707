"""A distribution in the ball with a high loss, for a loss that has gradients but no exact c-transform.

Each sample has a few candidate moves. Among those the worst case is exact: the usual search finds the price λ and the
reweighting. Gradient ascent at that price then finds better moves, and so on until it finds none.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.c_transform import Atoms, CTransform, CTransformValue
from dromodels.losses.loss import SampledLoss
from dromodels.solvers.structured.ascent import Ascent, Points
from dromodels.solvers.structured.multiplier_search import MultiplierSearch

# The attack ends when a round could add less than this share of the loss's size.
_NEGLIGIBLE_GAIN = 1e-8
# Among a few moves the best price can be far off, or 0. So from round to round it changes by at most this factor.
_MOST_PRICE_CHANGE = 4.0
# A price that has fallen by this factor from the first stands for 0.
_LEAST_PRICE = 1e-9


class _AmongMoves(CTransform):
    """The c-transform if each sample may make only these moves. The choice is the number of the best."""

    def __init__(self, ambiguity_set: AmbiguitySet, candidates: Sequence[Points]) -> None:
        super().__init__(ambiguity_set)
        self.candidates = candidates
        self.losses = np.array([each.losses for each in candidates])
        self.costs = np.array([each.costs for each in candidates])
        self.samples = np.arange(self.losses.shape[1])

    def at(self, price: float) -> CTransformValue:
        net_losses = self.losses - price * self.costs
        best = net_losses.argmax(axis=0)
        return CTransformValue(price, net_losses[best, self.samples], self.costs[best, self.samples], [best])

    def chosen(self, choices: Array, samples: Array) -> Points:
        points = Points(*(array[samples] for array in self.candidates[0]))
        for number in np.unique(choices[choices > 0]):
            is_chosen = choices == number
            for array, candidate in zip(points, self.candidates[number], strict=True):
                array[is_chosen] = candidate[samples[is_chosen]]
        return points

    def plan(self, atoms: Atoms) -> TransportPlan:
        rows = self.ambiguity_set.rows[atoms.samples]
        vectors = self.chosen(atoms.choices[0], atoms.samples).vectors
        return TransportPlan(rows, rows, atoms.mass, np.zeros_like(atoms.choices), Moves.dense(vectors))


def worst_plan(sampled_loss: SampledLoss, deadline: Deadline) -> TransportPlan:
    """The worst case within the ball and the support, for a loss with gradients. It is exact if the c-transform is."""
    ambiguity_set = sampled_loss.ambiguity_set
    stage = ambiguity_set.transport_stage
    plan = MultiplierSearch(sampled_loss, sampled_loss.c_transform(), None, deadline).plan()
    if isinstance(stage, NormTransport) and not stage.allows(plan):
        exact = sampled_loss.c_transform_within_support()
        if exact is None:
            plan = attack(sampled_loss, stage, deadline)
        else:
            plan = MultiplierSearch(sampled_loss, exact, None, deadline).plan()
    return ambiguity_set.repaired(plan)


def attack(sampled_loss: SampledLoss, stage: NormTransport, deadline: Deadline) -> TransportPlan:
    """The plan may lie outside the ball by rounding."""
    ambiguity_set = sampled_loss.ambiguity_set
    effort = sampled_loss.attack_effort
    ascent = Ascent(sampled_loss, stage)
    at_samples = ascent.at_samples()
    climbers = [at_samples, *map(ascent.far_along, _start_slopes(sampled_loss, at_samples, effort.n_starts - 1))]
    kept = list(climbers)
    first_price = price = _first_price(ambiguity_set, stage, at_samples)
    value = -math.inf
    for _ in range(effort.n_rounds):
        climbers = [ascent.climbed(each, price, effort.n_steps) for each in climbers]
        moves = _AmongMoves(ambiguity_set, [*kept, *climbers])
        search = MultiplierSearch(sampled_loss, moves, price or None, deadline)
        # If the last round's price is still as good as that round's value, no move was worth adding.
        is_settled = _dual_value(moves, price) - value <= _NEGLIGIBLE_GAIN * max(abs(value), sampled_loss.size)
        if (is_settled and value > -math.inf) or deadline.passed:
            break
        value = search.found.attained
        responses = [probe.details.c_transform for probe in (search.found.within, search.found.over) if probe]
        kept = [at_samples, *(moves.chosen(each.choices[0], moves.samples) for each in responses)]
        price = float(np.clip(search.prices.of_budget, price / _MOST_PRICE_CHANGE, price * _MOST_PRICE_CHANGE))
        price = max(price, _LEAST_PRICE * first_price)
    plan = search.plan()
    return replace(plan, attained=not stage.escaping_atoms(plan).any())


def _dual_value(moves: _AmongMoves, price: float) -> float:
    ambiguity_set = moves.ambiguity_set
    values = moves.at(price).values
    reweighting = ambiguity_set.reweighting_stage.best(values, price)
    return float(reweighting.mass @ values) + price * (ambiguity_set.budget - reweighting.cost)


def _start_slopes(sampled_loss: SampledLoss, at_samples: Points, count: int) -> Iterator[Array]:
    """Far from a sample there may be a higher maximum. We look where the loss suggests, and then at random."""
    if not count:
        return
    # A fixed seed makes a solve repeatable.
    generator = np.random.default_rng(0)
    gradients = at_samples.gradients
    is_flat = ~gradients.any(axis=1, keepdims=True)
    suggested = sampled_loss.attack_slopes(np.where(is_flat, generator.normal(size=gradients.shape), gradients))
    for _ in range(count):
        slopes = next(suggested, None)
        yield generator.normal(size=gradients.shape) if slopes is None else slopes


def _first_price(ambiguity_set: AmbiguitySet, stage: NormTransport, at_samples: Points) -> float:
    """The higher of the prices at which each stage alone would spend the budget on the loss's tangents."""
    if not ambiguity_set.is_priced:
        return 0.0
    reweighting = ambiguity_set.reweighting_stage
    budget = ambiguity_set.budget
    gain = math.sqrt(reweighting.positive_weights @ stage.transport.norm.dual(at_samples.gradients) ** 2)
    price = max(gain / stage.transport.marginal_cost(budget), reweighting.typical_price(at_samples.losses, budget))
    return price or (float(np.abs(at_samples.losses).max()) or 1.0) / budget
