"""A margin problem with two linear pieces and a norm penalty, stated for Mehrotra's method.

    min  E max(low · m, high · m) + intercept_cost · b + penalty · ‖(β, −1)‖_*

The link is low · m + (high − low) m₊, so dividing by high − low leaves one unit hinge for each sample.
"""

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.margin_constraints import side_constraints, trading_costs, transport_direction
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.mehrotra import HingeProgram, MehrotraMethod
from dromodels.solvers.structured.preconditioner import Preconditioner

# The duality gap falls by this factor: far enough that the shares show which piece each sample is on.
_FULL_REDUCTION = 3e-11
# A start that fits exactly still needs a positive μ. This is its least value, relative to a typical margin.
_SMALLEST_INITIAL_MU = 1e-7


def penalised_preconditioner(margins: Margins, penalty: float) -> Preconditioner:
    """Its `distance` is the penalty after division by high − low."""
    low, high = margins.slopes
    return Preconditioner(margins, penalty / (high - low), margins.typical_margin(margins.centre()))


def solve_cold(margins: Margins, penalty: float, deadline: Deadline, reduction: float = _FULL_REDUCTION) -> Saddle:
    """Solve from a least-squares fit, until the duality gap has fallen by `reduction`."""
    preconditioner = penalised_preconditioner(margins, penalty)
    origin = preconditioner.starting_point()
    values = margins.at(origin)
    # The part of the objective that θ could remove stands in for the duality gap.
    share = margins.forced_share or 0.5
    check_loss = float(margins.weights @ np.maximum(-share * values, (1 - share) * values))
    added_gain = margins.gain(origin) - margins.gain(np.zeros_like(origin))
    mu = check_loss + preconditioner.distance * added_gain
    return _solve_from(preconditioner, origin, values, deadline, mu=mu, reduction=reduction)


def solve_warm(margins: Margins, penalty: float, deadline: Deadline, start: Array, mu: float) -> Saddle:
    """Solve from a nearby θ, at which the margins that may yet change sign have about the size `mu`."""
    preconditioner = penalised_preconditioner(margins, penalty)
    origin = margins.strictly_feasible(start)
    return _solve_from(preconditioner, origin, margins.at(origin), deadline, mu=mu, reduction=_FULL_REDUCTION)


def _solve_from(
    preconditioner: Preconditioner, origin: Array, values: Array, deadline: Deadline, *, mu: float, reduction: float
) -> Saddle:
    """`values` are the margins at `origin`."""
    margins = preconditioner.margins
    low, high = margins.slopes
    mu = max(mu, _SMALLEST_INITIAL_MU * preconditioner.typical_margin)
    constraints = side_constraints(preconditioner, origin, slack=mu)
    linear_cost = margins.linear_cost() @ preconditioner.basis - low * preconditioner.design @ margins.weights
    cost = constraints.norm_bound_row + trading_costs(preconditioner, constraints) / (high - low)
    cost[: preconditioner.n_coordinates] = linear_cost / (high - low)
    program = HingeProgram(preconditioner.design, values, margins.weights, cost, constraints)
    solution = MehrotraMethod(program, deadline, mu=mu, reduction=reduction).run()
    direction = transport_direction(preconditioner, constraints, solution.side_duals)
    return Saddle(preconditioner.theta(origin, solution.v), margins.weights, solution.shares, direction)
