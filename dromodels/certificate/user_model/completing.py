"""Completes a solver's point where the objective leaves it free: in ignored scenarios, and inside slack blocks."""

import numpy as np

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.models.special_sets import zero_members
from dromodels.models.user_model import UserModel
from dromodels.solvers.conic.backends import best_outcome
from dromodels.solvers.conic.program import Outcome


def with_best_recourse(model: UserModel, x: Array, deadline: Deadline) -> Outcome | None:
    """A point that lowers the losses of the scenarios that the worst case ignores, and makes nothing worse."""
    program = model.program
    losses = model.compiled.linear_rows(loss for each in model.blocks for loss in each.block.scenario_losses)
    if not losses.nnz or program.smooth is not None or deadline.passed:
        return None
    magnitudes = abs(program.matrix).T
    is_recourse = abs(losses).sum(axis=0) > 0
    held = program.own_columns | ((program.cost != 0) & ~model.is_auxiliary)
    held |= (magnitudes @ program.own_rows > 0) & ~is_recourse
    for each in model.blocks:
        is_all_linear = model.compiled.linear_rows(each.block.scenario_losses).shape[0] == len(each.block.loss_entries)
        if not is_all_linear:
            held |= magnitudes @ each.rows > 0
    held |= zero_members(model.compiled.special_sets, x)
    no_worse = program.part(own=False).fixing(held, x).with_rows(losses, upper=losses @ x)
    no_worse = no_worse.with_cost_at_most(float(program.cost @ x)).admitting(x)
    return best_outcome(no_worse.minimising(losses.sum(axis=0)).starting_at(x), deadline)


def with_least_bounds(model: UserModel, x: Array, sizes: Array | float, deadline: Deadline) -> Outcome | None:
    """The same decision, with every block's own variables at their best for it."""
    program = model.program
    if program.smooth is not None and program.own_rows[program.smooth.rows].any():
        return None
    cost = np.zeros(program.n_columns)
    cost[[each.column for each in model.blocks]] = 1
    duals = program.without_smooth_terms().part(own=True).fixing(~program.own_columns, x)
    return best_outcome(duals.minimising(cost / sizes), deadline)
