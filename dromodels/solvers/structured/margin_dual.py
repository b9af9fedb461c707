"""The dual of a margin problem, stated for the barrier method.

This serves every ball without a support whose norm is 1, 2 or ∞, if its divergence has curvature or is total variation.
"""

from dataclasses import replace

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.transport import Transport
from dromodels.convex.divergences import TotalVariation
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.growth import longest_paying_move
from dromodels.solvers.structured.barrier import BarrierMethod
from dromodels.solvers.structured.barrier_function import BarrierFunction, reweighting_price, with_price
from dromodels.solvers.structured.logistic_levels import LogisticLevelFunction
from dromodels.solvers.structured.margin_constraints import side_constraints, transport_direction
from dromodels.solvers.structured.margin_levels import MarginLevelFunction
from dromodels.solvers.structured.margins import LogisticLink, Margins, Saddle, SquaredLink, TwoPieceLink
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.squared_levels import SquaredLevelFunction
from dromodels.solvers.structured.total_variation import VariationFunction, VariationMethod
from dromodels.solvers.structured.two_piece_levels import TwoPieceLevelFunction

# A start that fits exactly still needs a scale. This is its least value, relative to the margins before any fit.
_SMALLEST_SCALE = 1e-5
# The bound on the norm starts this share of a typical margin above the norm, well inside its constraint.
_INITIAL_SLACK = 0.3
# The first price lets no sample go more than this many typical distances, once it has been doubled often enough.
_LONGEST_FIRST_MOVE = 30.0
_MOST_DOUBLINGS = 100

_LEVEL_FUNCTIONS: dict[type, type[MarginLevelFunction]] = {
    TwoPieceLink: TwoPieceLevelFunction,
    LogisticLink: LogisticLevelFunction,
    SquaredLink: SquaredLevelFunction,
}


def solve_dual(margins: Margins, ambiguity_set: AmbiguitySet, deadline: Deadline) -> Saddle:
    transport = ambiguity_set.transport
    distance = 1.0 if transport is None else ambiguity_set.common_distance
    preconditioner = Preconditioner(margins, distance, margins.typical_margin(margins.centre()))
    origin = preconditioner.starting_point()
    moved_margin = margins.typical_margin(origin) + distance * margins.gain(origin)
    moved_margin = max(moved_margin, _SMALLEST_SCALE * preconditioner.typical_margin)
    link = margins.link
    if isinstance(link, SquaredLink):
        # The method's constants are for a loss in the units of the margins, so the link gets a slope of about 1.
        factor = link.steepest_within(moved_margin)
        allocations = margins.allocations
        margins = replace(
            margins,
            link=SquaredLink(link.curvature / factor, link.slope / factor),
            intercept_cost=margins.intercept_cost / factor,
            allocations=None if allocations is None else replace(allocations, costs=allocations.costs / factor),
        )
        preconditioner.margins = margins
        saddle = _solve_from(preconditioner, origin, moved_margin, 1.0, ambiguity_set, deadline)
        return saddle._replace(price=factor * (saddle.price or 0.0))
    return _solve_from(preconditioner, origin, moved_margin, link.steepest_slope, ambiguity_set, deadline)


def _solve_from(
    preconditioner: Preconditioner,
    origin: Array,
    moved_margin: float,
    steepest: float,
    ambiguity_set: AmbiguitySet,
    deadline: Deadline,
) -> Saddle:
    """`moved_margin` is a typical margin after a move, and `steepest` the link's greatest slope up to there."""
    margins = preconditioner.margins
    distance = preconditioner.distance
    transport = ambiguity_set.transport
    scale = steepest * moved_margin

    constraints = side_constraints(preconditioner, origin, slack=_INITIAL_SLACK * moved_margin)
    price = initial_price(ambiguity_set, scale, loss_slope=steepest * constraints.norm_bound / distance)
    if isinstance(margins.link, SquaredLink) and transport is not None:
        price = _price_of_short_moves(margins, origin, transport, constraints.norm_bound / distance, price, distance)
    # Under a linear cost, the levels are finite only if steepest · gain ≤ rate · λ.
    rate = None if transport is None else transport.penalty.linear_rate
    constraints = with_price(constraints, price, rate * distance / steepest if rate else None)

    level_type = _LEVEL_FUNCTIONS[type(margins.link)]
    level_function: MarginLevelFunction = level_type(preconditioner, origin, constraints, transport, price)
    parts = level_function, constraints, ambiguity_set, scale
    method: BarrierMethod
    if isinstance(ambiguity_set.divergence, TotalVariation):
        method = VariationMethod(VariationFunction(*parts), deadline)
    else:
        method = BarrierMethod(BarrierFunction(*parts), deadline)
    point = method.run()

    duals = method.side_duals()
    price_dual = duals[constraints.n_linear - 1]
    return Saddle(
        theta=preconditioner.theta(origin, point.v),
        mass=point.mass,
        shares=point.levels.shares,
        direction=transport_direction(preconditioner, constraints, duals),
        steps=point.levels.steps,
        ray=price_dual * distance / steepest if rate else point.levels.ray,
        price=point.price,
        second_moves=point.levels.second_moves,
    )


def initial_price(ambiguity_set: AmbiguitySet, scale: float, loss_slope: float) -> float:
    """A λ at which neither stage spends much more than the budget. `loss_slope` is per unit of distance."""
    price = reweighting_price(ambiguity_set, scale)
    transport = ambiguity_set.transport
    if transport is not None:
        transport_price = loss_slope / transport.marginal_cost(ambiguity_set.budget)
        if transport.penalty.linear_rate:
            # That price is on the boundary of its constraint.
            transport_price *= 2
        price = max(price, transport_price)
    return price or 1.0


def _price_of_short_moves(
    margins: Margins, origin: Array, transport: Transport, gain: float, price: float, distance: float
) -> float:
    """A price from this one upwards at which the levels of a square are finite, and moves moderate."""
    link = margins.link
    assert isinstance(link, SquaredLink)
    slope = gain * link.steepest_within(float(np.abs(margins.at(origin)).max()))
    for _ in range(_MOST_DOUBLINGS):
        if longest_paying_move(transport, price, slope, link.curvature * gain**2) <= _LONGEST_FIRST_MOVE * distance:
            break
        price *= 2
    return price
