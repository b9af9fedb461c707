"""Completes a solver's point where the objective leaves it free: in the scenarios that the worst case ignores."""

from scipy import sparse

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.losses.scenario import ListedLoss
from dromodels.models.special_sets import zero_members
from dromodels.models.user_model import UserModel
from dromodels.solvers.conic.backends import best_outcome
from dromodels.solvers.conic.program import Outcome


def with_best_recourse(model: UserModel, x: Array, deadline: Deadline) -> Outcome | None:
    """A point that lowers the scenarios' losses, and makes nothing worse."""
    program = model.program
    held = program.own_columns | ((program.cost != 0) & ~model.is_auxiliary)
    held |= model.in_nonlinear_losses | zero_members(model.compiled.special_sets, x)
    parts = []
    for each in model.blocks:
        if isinstance(each.term.numbered_loss, ListedLoss) and not each.nonlinear_losses:
            parts.append(each.term.entries.matrix(program.n_columns))
        else:
            held[each.term.entries.columns] = True
    if not parts or program.smooth is not None or deadline.passed:
        return None
    losses = sparse.vstack(parts, format="csr")
    if not losses.nnz:
        return None
    no_worse = program.part(own=False).fixing(held, x).with_rows(losses, upper=losses @ x)
    no_worse = no_worse.with_cost_at_most(float(program.cost @ x)).admitting(x)
    return best_outcome(no_worse.minimising(losses.sum(axis=0)).starting_at(x), deadline)
