"""The dual of a margin problem, stated for the barrier method.

This serves every ball without a support whose divergence has curvature, and whose norm is 1, 2 or ∞.
"""

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.deadline import Deadline
from dromodels.solvers.structured.barrier import BarrierMethod
from dromodels.solvers.structured.barrier_function import BarrierFunction, reweighting_price, with_price
from dromodels.solvers.structured.logistic_levels import LogisticLevelFunction
from dromodels.solvers.structured.margin_constraints import side_constraints, transport_direction
from dromodels.solvers.structured.margin_levels import MarginLevelFunction
from dromodels.solvers.structured.margins import LogisticLink, Margins, Saddle
from dromodels.solvers.structured.preconditioner import Preconditioner
from dromodels.solvers.structured.two_piece_levels import TwoPieceLevelFunction

# A start that fits exactly still needs a scale. This is its least value, relative to the margins before any fit.
_SMALLEST_SCALE = 1e-5
# The bound on the norm starts this share of a typical margin above the norm, well inside its constraint.
_INITIAL_SLACK = 0.3


def solve_dual(margins: Margins, ambiguity_set: AmbiguitySet, deadline: Deadline) -> Saddle:
    transport = ambiguity_set.transport
    distance = 1.0 if transport is None else ambiguity_set.common_distance
    preconditioner = Preconditioner(margins, distance, margins.typical_margin(margins.centre()))
    origin = preconditioner.starting_point()
    moved_margin = margins.typical_margin(origin) + distance * margins.gain(origin)
    moved_margin = max(moved_margin, _SMALLEST_SCALE * preconditioner.typical_margin)
    steepest = margins.link.steepest_slope
    scale = steepest * moved_margin

    constraints = side_constraints(preconditioner, origin, slack=_INITIAL_SLACK * moved_margin)
    price = _initial_price(ambiguity_set, scale, loss_slope=steepest * constraints.norm_bound / distance)
    # Under a linear cost, the levels are finite only if steepest · gain ≤ rate · λ.
    rate = None if transport is None else transport.penalty.linear_rate
    constraints = with_price(constraints, price, rate * distance / steepest if rate else None)

    level_type = LogisticLevelFunction if isinstance(margins.link, LogisticLink) else TwoPieceLevelFunction
    level_function: MarginLevelFunction = level_type(preconditioner, origin, constraints, transport, price)
    method = BarrierMethod(BarrierFunction(level_function, constraints, ambiguity_set, scale), deadline)
    point = method.run()

    duals = method.side_duals()
    price_dual = duals[constraints.n_linear - 1]
    return Saddle(
        theta=preconditioner.theta(origin, point.v),
        mass=point.mass,
        shares=point.levels.shares,
        direction=transport_direction(preconditioner, constraints, duals),
        steps=point.levels.steps,
        ray=price_dual * distance / steepest if rate else 0.0,
        price=point.price,
        second_moves=point.levels.second_moves,
    )


def _initial_price(ambiguity_set: AmbiguitySet, scale: float, loss_slope: float) -> float:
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
