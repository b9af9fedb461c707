"""The c-transform of a sum of maxima that each have two pieces in a coordinate of their own, as a newsvendor's do.

It takes any power of any norm, with a box or no support. The pieces are never multiplied out.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.supports import Box
from dromodels.ambiguity.transport_plan import VANISHING, Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.box_transform import rooms_along
from dromodels.losses.c_transform import Atoms, CTransform, CTransformValue
from dromodels.losses.piece_transform import start_ray
from dromodels.losses.pieces import Pieces
from dromodels.losses.piecewise import SampledPieces
from dromodels.losses.sampling import blocks
from dromodels.losses.side_box import Climbs, SidesInBox, regretted
from dromodels.losses.side_branching import branched_sides
from dromodels.losses.side_choice import best_sides, has_concave_cost, has_convex_cost
from dromodels.losses.side_scan import LOWEST_NORM, scanned_sides

# At the lowest price a move in a box may be endless, so that price is raised past the rounding of a path's gains.
_ENDLESS_ROUNDING = 1e-12


def has_sides(terms: Sequence[Pieces], ambiguity_set: AmbiguitySet) -> bool:
    """Whether `AlongSides` takes these terms and this cost."""
    transport = ambiguity_set.transport
    if transport is None or not (has_concave_cost(transport) or has_convex_cost(transport)):
        return False
    if any(term.offered.shape != (2, 1) for term in terms):
        return False
    columns = [term.trimmed().columns for term in terms]
    return all(len(each) == 1 for each in columns) and len(np.unique(columns)) == len(terms)


def has_sides_in_box(ambiguity_set: AmbiguitySet) -> bool:
    """Whether `AlongSidesInBox` takes this support, for terms and a cost that `has_sides`."""
    transport = ambiguity_set.transport
    if transport is None or not isinstance(ambiguity_set.support, Box):
        return False
    return has_convex_cost(transport) or transport.norm.order >= LOWEST_NORM


class AlongSides(CTransform):
    """The choices are each term's slot, and the step is the length of the one move. The support is ignored.

    `slopes` are by slot and term, `piece_values` by slot, sample and term, and `columns` are the terms' coordinates.
    """

    def __init__(self, ambiguity_set: AmbiguitySet, slopes: Array, piece_values: Array, columns: Array) -> None:
        super().__init__(ambiguity_set)
        assert ambiguity_set.transport is not None
        self.transport = ambiguity_set.transport
        self.norm = self.transport.norm.on(columns)
        self.slopes = slopes
        self.columns = columns
        self.gentle, self.steep = np.sort(np.abs(slopes), axis=0) * self.norm.units
        self.steep_slots = np.abs(slopes[1]) >= np.abs(slopes[0])
        self.regrets = (piece_values[0] - piece_values[1]) * np.where(self.steep_slots, 1.0, -1.0)
        self.losses = np.maximum(*piece_values) @ np.ones(len(columns))
        self.steepest_gain = float(self.norm.dual(np.abs(slopes).max(axis=0)))
        # By side (gentle, steep), sample and term: how far a move can go.
        is_sloped = np.array([self.gentle, self.steep])[:, None] > 0
        self.rooms = np.broadcast_to(np.where(is_sloped, np.inf, 0.0), (2, *self.regrets.shape))
        # The steepest way on which a move can go on for ever.
        self.endless_slopes = np.where(self.steep_slots, slopes[1], slopes[0])
        self.lowest_price = self.transport.lowest_price(self.steepest_gain)

    @classmethod
    def of(cls, sampled_loss: SampledPieces) -> Self:
        ambiguity_set = sampled_loss.ambiguity_set
        terms = [term.trimmed() for term in sampled_loss.loss.terms]
        slopes = np.hstack([term.slopes_on(term.columns)[term.offered[:, 0]] for term in terms])
        piece_values = np.stack(sampled_loss.piece_values, axis=-1)[:, ambiguity_set.active]
        return cls(ambiguity_set, slopes, piece_values, np.concatenate([term.columns for term in terms]))

    def at(self, price: float) -> CTransformValue:
        found, margins_of_error = self.best_found(price)
        return replace(found, values=found.values + margins_of_error)

    # Rooms and gains of 0 and ∞ are common, and their quotients come out as they should.
    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def best_found(self, price: float) -> tuple[CTransformValue, Array]:
        """The best moves found, and how much more others could be worth where a knapsack problem was cut short."""
        climbs, ceilings = self._free_climbs(price)
        box = self._box(price)
        unsettled = np.flatnonzero(self._is_stopped(box, climbs) | (ceilings > climbs.premiums))
        for block in blocks(len(unsettled), len(self.columns)):
            samples = unsettled[block]
            if has_concave_cost(self.transport):
                best = scanned_sides(box, samples)
                ceilings[samples] = best.premiums
            else:
                best, bounds = branched_sides(box, samples, climbs.is_steep[samples])
                ceilings[samples] = np.fmin(ceilings[samples], bounds)
            climbs.put(samples, best)
        slots = list((climbs.is_steep == self.steep_slots).T)
        found = CTransformValue(price, self.losses + climbs.premiums, self.transport.cost(climbs.distances), slots)
        return found, np.fmax(ceilings - climbs.premiums, 0)

    def _free_climbs(self, price: float) -> tuple[Climbs, Array]:
        """Those without a support, and a bound on each sample's premium."""
        transport = self.transport
        if not np.isfinite(transport.conjugate(np.array(self.steepest_gain), price)):
            distances, premiums, ceilings = np.full((3, len(self.losses)), np.inf)
            return Climbs(self.regrets <= 0, distances, premiums), ceilings
        sides = best_sides(transport, self.gentle, self.steep, self.regrets, price)
        premiums = transport.conjugate(sides.gains, price) - regretted(self.regrets, sides.is_steep)
        return Climbs(sides.is_steep, transport.step(sides.gains, price), premiums), premiums + sides.margin_of_error

    def _box(self, price: float) -> SidesInBox:
        gains = np.array([self.gentle, self.steep])
        return SidesInBox(self.transport, price, self.steepest_gain, gains, self.rooms, self.regrets)

    def _is_stopped(self, box: SidesInBox, climbs: Climbs) -> Array:
        """Whether the support stops each sample's move. One that it does not stop is still the best."""
        return np.zeros(len(self.losses), bool)

    def _slopes_in(self, slots: Array) -> Array:
        """A row for each column of slots."""
        return np.where(slots.T, self.slopes[1], self.slopes[0])

    def typical_price(self) -> float:
        return self.steepest_gain / self.transport.marginal_cost(self.ambiguity_set.budget)

    def steps(self, value: CTransformValue) -> Array:
        gains = self.norm.dual(self._slopes_in(np.array(value.choices)))
        return self.transport.step(gains, value.price)[None, :]

    def plan(self, atoms: Atoms) -> TransportPlan:
        rows = self.ambiguity_set.rows[atoms.samples]
        return TransportPlan(rows, rows, atoms.mass, atoms.choices, self._moves(atoms))

    def _moves(self, atoms: Atoms) -> Moves:
        directions = self._in_all_columns(self.norm.steepest(self._slopes_in(atoms.choices)))
        return Moves(atoms.steps[0], np.arange(len(directions)), directions)

    def _in_all_columns(self, moves: Array) -> Array:
        widened = np.zeros((*moves.shape[:-1], self.ambiguity_set.samples.shape[1]))
        widened[..., self.columns] = moves
        return widened

    def with_ray(self, plan: TransportPlan, unspent: float) -> TransportPlan:
        """A vanishing mass spends this much of a linear cost's budget, on the steepest endless move."""
        heaviest = int(plan.mass.argmax())
        plan = plan.with_copies_of(heaviest)
        plan.mass[-1] *= VANISHING
        plan.mass[heaviest] -= plan.mass[-1]
        is_climbed = self.endless_slopes != 0
        plan.slots[is_climbed, -1] = (self.endless_slopes == self.slopes[1])[is_climbed]
        assert plan.moves is not None and self.transport.penalty.linear_rate
        length = unspent / self.transport.penalty.linear_rate / plan.mass[-1]
        direction = self._in_all_columns(self.norm.steepest(self.endless_slopes))
        return replace(plan, moves=plan.moves.take(slice(-1)).with_one_more(length, direction), attained=False)

    def plan_at_lowest_price(self, atoms: Atoms, unspent: float) -> TransportPlan:
        is_steeper = self.steep > self.gentle
        shortfalls = np.maximum(self.regrets, 0) @ is_steeper
        premium = self.lowest_price * unspent
        ray = start_ray(atoms, shortfalls == 0, shortfalls, max(atoms.mass @ np.abs(self.losses), premium))
        ray.atoms.choices[np.ix_(is_steeper, ray.travellers)] = self.steep_slots[is_steeper, None]
        ray.atoms.steps[:, ray.travellers] = ray.length(premium / self.steepest_gain)
        return replace(self.plan(ray.atoms), attained=ray.is_attained)


class AlongSidesInBox(AlongSides):
    """The steps are the moves in each coordinate, in units."""

    def __init__(self, ambiguity_set: AmbiguitySet, slopes: Array, piece_values: Array, columns: Array) -> None:
        super().__init__(ambiguity_set, slopes, piece_values, columns)
        by_side = np.where(self.steep_slots, slopes, slopes[::-1])
        points = ambiguity_set.samples[ambiguity_set.active][:, columns]
        self.rooms = np.array([rooms_along(ambiguity_set, side, points, columns) for side in by_side])
        gentle_slopes, steep_slopes = np.where(np.isinf(self.rooms[:, 0]), by_side, 0.0)
        self.endless_slopes = np.where(steep_slopes != 0, steep_slopes, gentle_slopes)
        endless_gain = float(self.norm.dual(self.endless_slopes))
        self.lowest_price = self.transport.lowest_price(endless_gain * (1 + _ENDLESS_ROUNDING))

    def _is_stopped(self, box: SidesInBox, climbs: Climbs) -> Array:
        if box.price < self.lowest_price:
            return super()._is_stopped(box, climbs)
        return np.isinf(climbs.distances) | (climbs.distances > box.paths(slice(None), climbs.is_steep).first_lengths)

    def steps(self, value: CTransformValue) -> Array:
        slots = np.array(value.choices)
        paths = self._box(value.price).paths(slice(None), self.steep_slots == slots.T)
        return (np.sign(self._slopes_in(slots)) * paths.moves(paths.ends(value.price))).T

    def _moves(self, atoms: Atoms) -> Moves:
        return Moves.dense(self._in_all_columns(atoms.steps.T * self.norm.units))

    def plan_at_lowest_price(self, atoms: Atoms, unspent: float) -> TransportPlan:
        return self.with_ray(self.plan(atoms), unspent)
