"""A ready problem's explicit primal and dual, for users to read, export and verify."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.transport_plan import TransportPlan
from dromodels.deadline import NEVER, Deadline
from dromodels.inputs import Array, InputError
from dromodels.interfaces import Decision, Request, SampledProblem
from dromodels.losses import logistic
from dromodels.losses.logistic_chords import knots_around, margins_at, refined
from dromodels.losses.pieces import Pieces
from dromodels.losses.sampled_loss import SampledLoss
from dromodels.models.compiling import Compiled
from dromodels.models.dual import state_dual
from dromodels.models.primal import state_primal
from dromodels.problems.fixed import Fixed
from dromodels.results.solution import TOLERANCE
from dromodels.routes.driver import solve_problem
from dromodels.routes.stated_dual import CHORDS_NOTE, MOST_CHORD_ROUNDS, Stated, needs_chords
from dromodels.solvers.conic.backends import outcomes


def stated_dual(
    problem: SampledProblem,
    decision: Decision | None = None,
    plan: TransportPlan | None = None,
    deadline: Deadline = NEVER,
) -> Stated:
    """The dual. Chords are refined until they are tight for `decision`, by default the optimal one.

    `plan` is that decision's worst case, if it is known.
    """
    if not needs_chords(problem):
        return Stated.of(problem)
    sampled_loss, plan = _worst_case_at(problem, *_optimum(problem) if decision is None else (decision, plan))
    knots, worst = knots_around(sampled_loss, plan, 1e-3), plan.mass @ sampled_loss.losses_at(plan)
    for _ in range(MOST_CHORD_ROUNDS):
        above = SampledLoss((logistic.chords(sampled_loss.loss[0], knots),), sampled_loss.ambiguity_set)
        found = solve_problem(Fixed(above.loss, above.ambiguity_set), Request(deadline=deadline))
        if found.distribution is None or found.lower - worst <= TOLERANCE / 10 * sampled_loss.size:
            break
        plan, levels = found.distribution.plan, above.levels_at(found.distribution.plan)[0]
        errors = plan.mass * (levels.max(axis=0) - sampled_loss.losses_at(plan))
        if errors.sum() <= TOLERANCE / 10 * sampled_loss.size:
            break
        knots = refined(knots, plan.destinations, levels.argmax(axis=0), margins_at(sampled_loss, plan), errors)
    return Stated.of(problem, knots)


def dual_model(problem: SampledProblem) -> Any:
    return stated_dual(problem).model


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
    return SampledLoss(problem.loss_of(decision), problem.ambiguity_set), plan


def primal_model(problem: SampledProblem, decision: Decision | None, plan: TransportPlan | None = None) -> Any:
    """The worst case of a decision, by default the optimal one. `plan` is that worst case, if it is known."""
    if decision is None:
        decision, plan = _optimum(problem) if problem.axes else ({}, plan)
    ambiguity_set = problem.ambiguity_set
    loss = problem.loss_of(decision)
    model = pyo.ConcreteModel("primal", doc=CHORDS_NOTE if needs_chords(problem) else None)
    if loss[0].smooth and ambiguity_set.transport is not None:
        loss = (_linearised(*_worst_case_at(problem, decision, plan)),)
    state_primal(model, SampledLoss(loss, ambiguity_set), problem.naming)
    return model


def _linearised(sampled_loss: SampledLoss, plan: TransportPlan) -> Pieces:
    """A piecewise-linear loss with the same worst case as this decision's logistic loss."""
    term, n_samples = sampled_loss.loss[0], len(sampled_loss.losses)
    if len(term.offered) == 2:
        return logistic.tangents(term, logistic.by_sample(plan.destinations, margins_at(sampled_loss, plan), n_samples))
    # Under a linear cost, mass either stays where it is or runs off along an asymptote.
    own = np.arange(n_samples)
    return replace(
        term,
        score_of=np.r_[term.score_of, 0 * own],
        factors=np.r_[term.factors, 0 * own],
        constants=np.r_[term.constants, sampled_loss.losses],
        offered=np.vstack([term.offered, len(term.factors) + own]),
        smooth=False,
    )


def c_transform_within_support(problem: SampledProblem, price: float) -> Array:
    """The dual's levels s at a fixed price λ."""
    ambiguity_set = replace(problem.ambiguity_set, divergence=None, weights=(problem.ambiguity_set.weights > 0) / 1.0)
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
