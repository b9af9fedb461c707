"""A convex model whose nonlinear terms the named solver cannot take. It branches, and our routes do the rest."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dromodels.controls import SOLVER_GAP, BranchAndBound, current_controls
from dromodels.convex.cones import EXPONENTIAL
from dromodels.deadline import Deadline
from dromodels.interfaces import Request
from dromodels.models import external
from dromodels.models.user_model import UserModel
from dromodels.solvers.conic.program import Outcome, Program

# We lower a solver's bound by what its tolerances can amount to, which is 1e-7 of the objective for GLPK.
_BOUND_ERROR = 2e-7


def needs_our_routes(model: UserModel, solver: Any) -> bool:
    """Our routes take neither special ordered sets nor terms that are not proved convex."""
    if not model.has_explicit_duals:
        return True
    if model.compiled.unproved or model.compiled.special_sets or not external.lacks(solver, EXPONENTIAL):
        return False
    cones = model.explicit.compiled.program.cones
    return any(external.lacks(solver, external.cone_kind(family)) for family in cones) or not _is_quadratic(model)


def _is_quadratic(model: UserModel) -> bool:
    """Whether the user's terms are at most quadratic as written. A solver may take cones, but not `abs`."""
    compiled = model.compiled
    terms = [compiled.objective.expr, *(constraint.body for constraint in compiled.nonlinear_constraints)]
    terms += [loss for each in model.blocks for loss in each.nonlinear_losses.values()]
    return all(term.polynomial_degree() in (0, 1, 2) for term in terms)


def branch_and_bound(request: Request) -> BranchAndBound:
    def solve(master: Program, deadline: Deadline, cautious: bool) -> Outcome:
        gap = 0.0 if cautious else max(SOLVER_GAP, current_controls().early_stop.gap)
        linear = replace(master, cones=[], cone_matrix=master.cone_matrix[:0], cone_offset=master.cone_offset[:0])
        return external.program_outcome(linear, request.solver, replace(request, deadline=deadline, gap=gap))

    return BranchAndBound(solve, _BOUND_ERROR)


def credited(outcomes: Iterator[Outcome], model: UserModel, solver: Any) -> Iterator[Outcome]:
    """Our routes' outcomes, saying what part the named solver had in them."""
    name = external.name_of(solver)
    if not model.is_discrete:
        obstacle = (
            "this model's nonlinear terms" if model.has_explicit_duals else "a loss whose pieces are found on demand"
        )
        current_controls().notes.append(
            f"{name} cannot take {obstacle}, and there are no integers for it to choose. "
            "So solver='auto' stood in, without your solver's options."
        )
        return outcomes
    # The last part of a name such as highs+clarabel is the solver of the continuous variables.
    return (replace(outcome, solver=f"{name}+{outcome.solver.split('+')[-1]}") for outcome in outcomes)
