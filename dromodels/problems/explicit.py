"""A ready problem's explicit primal and dual, for users to read, export and verify."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.ambiguity.transport_stages import NormTransport
from dromodels.certificate.bounds import CLOSED
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array, InputError
from dromodels.interfaces import Decision, Request, SampledProblem
from dromodels.losses.loss import Approximation, SampledLoss
from dromodels.losses.max_affine import MaxAffineLoss
from dromodels.models.compiling import Compiled
from dromodels.models.dual import state_dual
from dromodels.models.primal import TANGENTS_NOTE, state_primal
from dromodels.problems.fixed import Fixed
from dromodels.routes.driver import solve_problem
from dromodels.routes.stated_dual import MOST_REFINEMENTS, StatedDual, first_approximation, rising_duals
from dromodels.solvers.conic.backends import outcomes


def tightened_dual(
    problem: SampledProblem,
    decision: Decision | None = None,
    plan: TransportPlan | None = None,
    deadline: Deadline = NEVER,
) -> StatedDual:
    """The dual. An approximation of the loss is refined until it is tight for `decision`, by default the optimal one.

    `plan` is that decision's worst case, if it is known.
    """
    problem = problem.densified()
    approximation = first_approximation(problem)
    if approximation is None:
        return StatedDual.of(problem)
    if decision is None:
        decision, plan = _optimum(problem)
    sampled_loss, plan = _worst_case_at(problem, decision, plan)
    if approximation.is_below:
        value = float(plan.mass @ sampled_loss.losses_at(plan)) - CLOSED * sampled_loss.size
        approximation = approximation.near(sampled_loss, plan, is_final=True)
        for solved, candidate in rising_duals(problem, approximation, Request(deadline=deadline)):
            approximation = candidate.approximation
            if pyo.value(solved.dual.objective) >= value:
                break
        return StatedDual.of(problem, approximation)
    return StatedDual.of(problem, _made_tight(approximation, sampled_loss, plan, deadline))


def _made_tight(
    approximation: Approximation, sampled_loss: SampledLoss, worst_case: TransportPlan, deadline: Deadline
) -> Approximation:
    """An approximation whose worst case is that of the loss."""
    ambiguity_set = sampled_loss.ambiguity_set
    true_value = worst_case.mass @ sampled_loss.losses_at(worst_case)
    allowed_error = CLOSED * sampled_loss.size
    approximation = approximation.near(sampled_loss, worst_case, is_final=True)
    for _ in range(MOST_REFINEMENTS):
        approximate = approximation.of(sampled_loss.loss)
        found = solve_problem(Fixed(approximate, ambiguity_set), Request(deadline=deadline))
        if found.distribution is None or found.lower - true_value <= allowed_error:
            break
        plan = approximate.on(ambiguity_set).with_tangent_cuts(found.distribution.plan)
        errors = plan.mass * (found.distribution.losses - sampled_loss.losses_at(plan))
        if errors.sum() <= allowed_error:
            break
        approximation = approximation.refined(sampled_loss, plan, errors)
    return approximation


def dual_model(problem: SampledProblem) -> Any:
    return tightened_dual(problem).model


def _optimum(problem: SampledProblem) -> tuple[Decision, TransportPlan | None]:
    solution = solve_problem(problem, Request())
    if not solution.decision and problem.axes:
        raise InputError(f"No solver found a decision. {' '.join(solution.notes)}")
    decision = {name: np.asarray(part)[()] for name, part in solution.decision.items()}
    return decision, None if solution.distribution is None else solution.distribution.plan


def _worst_case_at(
    problem: SampledProblem, decision: Decision, plan: TransportPlan | None
) -> tuple[SampledLoss, TransportPlan]:
    if plan is None:
        distribution = solve_problem(Fixed(problem.loss_of(decision), problem.ambiguity_set), Request()).distribution
        if distribution is None:
            raise InputError("No worst case was found for this decision, so it has no tangents. Rescale the data.")
        plan = distribution.plan
    return problem.loss_of(decision).on(problem.ambiguity_set), plan


def primal_model(problem: SampledProblem, decision: Decision | None, plan: TransportPlan | None = None) -> Any:
    """The worst case of a decision, by default the optimal one. `plan` is that worst case, if it is known."""
    problem = problem.densified()
    if decision is None:
        decision, plan = _optimum(problem) if problem.axes else ({}, plan)
    ambiguity_set = problem.ambiguity_set
    loss = problem.loss_of(decision)
    approximation = loss.approximation(ambiguity_set)
    model = pyo.ConcreteModel("primal", doc=None if approximation is None else approximation.note)
    if isinstance(ambiguity_set.transport_stage, NormTransport) and not isinstance(loss, MaxAffineLoss):
        sampled_loss, plan = _worst_case_at(problem, decision, plan)
        loss = sampled_loss.linearised(plan)
        model.doc = model.doc or TANGENTS_NOTE
    state_primal(model, loss.on(ambiguity_set), problem.naming)
    return model


def c_transform_within_support(problem: SampledProblem, price: float) -> Array:
    """The dual's levels s at a fixed price λ."""
    # With a weight of 1 on each, the solver finds the levels of light samples as accurately as the others.
    weights = np.where(problem.ambiguity_set.weights > 0, 1.0, 0.0)
    ambiguity_set = replace(problem.ambiguity_set, divergence=None, weights=weights)
    model = pyo.ConcreteModel()
    dual = state_dual(model, problem.loss_of({}), ambiguity_set)
    model.total = pyo.Objective(expr=dual.objective)
    if ambiguity_set.is_priced:
        model.price.fix(price)
    compiled = Compiled(model, [model])
    for outcome in outcomes(compiled.program, "auto", NEVER):
        if outcome.x is not None:
            compiled.load(outcome.x)
            return np.sum([[level.value for level in block.level.values()] for block in dual.term_blocks], axis=0)
    return np.full(len(ambiguity_set.rows), np.inf)
