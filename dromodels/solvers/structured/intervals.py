"""A margin problem with two linear pieces, in which each number of a sample may lie anywhere in an interval.

With the margin c at the intervals' centres, the margin ranges over c ± w for w = Σⱼ half-widthⱼ · |(β, −1)ⱼ|. So

    worst loss = max(low · (c − w), high · (c + w)) = link(c + tilt · w) − low · (1 + tilt) · w,

for tilt = (high + low) / (high − low). That rises with w, which is linear in the bounds of the 1-norm's epigraph.
"""

from dataclasses import replace

import numpy as np

from dromodels.convex.norms import Norm
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.solvers.structured.margin_constraints import side_constraints, transport_direction
from dromodels.solvers.structured.margins import Margins, Saddle
from dromodels.solvers.structured.mehrotra.constraints import central_constraints, side_duals
from dromodels.solvers.structured.mehrotra.designs import DenseDesign
from dromodels.solvers.structured.mehrotra.hinges import Hinges
from dromodels.solvers.structured.mehrotra.method import MehrotraMethod, Program
from dromodels.solvers.structured.penalised import FULL_REDUCTION
from dromodels.solvers.structured.preconditioner import Preconditioner

# In half-widths. The classes of a constant column must move to one point, so that it stays a multiple of the
# intercept's. If rounding told them apart, no masses could cancel the gradient in its coefficient.
NEGLIGIBLE_MOVE = 1e-9


def solve_in_intervals(centres: Margins, half_widths: Array, deadline: Deadline) -> Saddle:
    """`half_widths` has a row for each sample, which covers the features and then the target. Not all are 0.

    The saddle point's direction is in half-widths.
    """
    units = centres.weights @ half_widths
    can_move = units > 0
    margins = replace(centres, norm=Norm(np.inf, units))
    preconditioner = Preconditioner(margins, 1.0, margins.typical_margin(margins.centre()))
    origin = preconditioner.starting_point()
    mu = margins.typical_margin(origin) + margins.gain(origin)
    constraints = side_constraints(preconditioner, origin, slack=mu)

    # The first rows of the epigraph are t − u, and the next t + u.
    n_bounds = np.count_nonzero(can_move)
    bounds = constraints.slack[: 2 * n_bounds].reshape(2, -1).mean(axis=0)
    widths_per_bound = half_widths[:, can_move] / units[can_move]
    low = margins.slopes.low / margins.slopes.jump
    tilt = 1 + 2 * low
    hinges = Hinges(margins.at(origin) + tilt * widths_per_bound @ bounds, margins.weights, low, mu)
    design = DenseDesign(np.vstack([preconditioner.design, -tilt * widths_per_bound.T]), preconditioner.basis)
    cost = -low * (1 + tilt) * constraints.norm_bound_row

    parts = central_constraints(constraints, mu)
    v = MehrotraMethod(Program(design, [hinges], cost, parts), deadline, FULL_REDUCTION).run()
    direction = transport_direction(preconditioner, constraints, side_duals(parts))
    assert direction is not None
    direction[can_move] /= units[can_move]
    direction[np.abs(direction) < NEGLIGIBLE_MOVE] = 0.0
    return Saddle(preconditioner.theta(origin, v), margins.weights, hinges.shares, direction, steps=np.ones(2))
