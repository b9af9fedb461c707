"""A portfolio with limits, solved as a Pyomo model with blocks.

This serves what the structured solvers do not settle: any ball and support, a number of assets, unbounded positions,
and limits that leave no interior. The model's judge proves the lower bound, or that there is no optimum.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.certificate.optimality import Certificate, NoOptimum
from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Candidate, Request, Search
from dromodels.losses.loss import Loss
from dromodels.losses.pieces import Pieces
from dromodels.losses.public import MaxAffine, Squared, Summand
from dromodels.losses.squared import SquaredLoss
from dromodels.models.blocks import WorstCaseExpectation
from dromodels.problems.fixed import Fixed
from dromodels.problems.portfolio.mandate import Mandate
from dromodels.problems.portfolio.mean_return import has_formula
from dromodels.problems.portfolio.risks import mean_loss
from dromodels.problems.portfolio.stating import state_allocation
from dromodels.problems.pyomo_model import model_problem
from dromodels.results.solution import TOLERANCE, Solution, Status
from dromodels.routes.driver import solve_problem
from dromodels.routes.stated_dual import values_of
from dromodels.solvers.structured.allocation_search import centre_of


def solve_as_model(problem: Any, driver: Search, is_feasible: bool) -> Certificate | NoOptimum | None:
    """None if no solver found a decision. `is_feasible` says that some allocation is known to meet the limits."""
    mandate = problem.mandate
    deadline = driver.request.deadline
    # HiGHS refutes a number of assets at once, where branching with the objective's cones takes a minute.
    linear_limits = replace(mandate, min_return=None)
    if (
        mandate.counts_assets
        and not is_feasible
        and (proof := refutation(linear_limits, problem.ambiguity_set, deadline))
    ):
        return proof
    is_in_doubt = not is_feasible and _may_be_infeasible(problem, deadline)
    if is_in_doubt and (proof := refutation(mandate, problem.ambiguity_set, deadline)):
        return proof
    model, allocation, trading_cost = _limited_model(mandate, problem.ambiguity_set)
    risk = problem.risk_measure
    variables = {"allocation": allocation, risk.part: risk.declare(model)}
    model.risk = _worst_case_block(risk.loss(*variables.values()), problem.ambiguity_set)
    model.value = pyo.Objective(expr=model.risk.bound + trading_cost)
    with model_problem(model) as opened:
        opened.only_counts = True
        judge = driver.search(opened, from_start=False)
        if judge.verdict is not None:
            return NoOptimum(judge.verdict.status, judge.verdict.solver)
        if judge.best is None:
            return None
        judge.model.compiled.load(judge.best.x)
        decision = problem.feasible(values_of(variables))
        candidate = Candidate(decision, judge.best.solver, bound=judge.standing.lower)
    return certified(problem, candidate, driver)


def _limited_model(mandate: Mandate, ambiguity_set: AmbiguitySet) -> tuple[Any, Array, Any]:
    """A model with all the limits and no objective, its allocation, and its trading cost."""
    model = pyo.ConcreteModel("portfolio")
    allocation, trading_cost = state_allocation(model, mandate)
    if mandate.min_return is not None:
        model.worst_mean = _worst_case_block(mean_loss(allocation), ambiguity_set)
        model.min_return = pyo.Constraint(expr=model.worst_mean.bound <= -mandate.min_return)
    return model, allocation, trading_cost


def highest_mean(mandate: Mandate, ambiguity_set: AmbiguitySet, deadline: Deadline) -> Solution:
    """The highest worst-case mean return under the limits other than `min_return`."""
    model, allocation, _ = _limited_model(replace(mandate, min_return=None), ambiguity_set)
    model.worst_mean = _worst_case_block(mean_loss(allocation), ambiguity_set)
    model.highest = pyo.Objective(expr=-model.worst_mean.bound, sense=pyo.maximize)
    return _solved_quietly(model, deadline)


def refutation(mandate: Mandate, ambiguity_set: AmbiguitySet, deadline: Deadline) -> NoOptimum | None:
    """A proof that the limits cannot be met, if one is found. It is far easier without the objective's cones."""
    floor = mandate.min_return
    if floor is None:
        model, _, _ = _limited_model(mandate, ambiguity_set)
        model.nothing = pyo.Objective(expr=0)
        solution = _solved_quietly(model, deadline)
    else:
        solution = highest_mean(mandate, ambiguity_set, deadline)
    is_out_of_reach = floor is not None and solution.upper < floor - TOLERANCE * abs(floor)
    is_refuted = is_out_of_reach or solution.status == Status.INFEASIBLE
    return NoOptimum(Status.INFEASIBLE, solution.solver) if is_refuted else None


def _may_be_infeasible(problem: Any, deadline: Deadline) -> bool:
    """Whether no point is known to meet the convex limits, and the whole model might fail to prove that none does."""
    if problem.mandate.min_return is not None and not has_formula(problem.ambiguity_set):
        return True
    allocations = problem.allocations()
    has_simple_dual = problem.ambiguity_set.support is None and not problem.ambiguity_set.shifts_mass
    return not has_simple_dual and allocations.has_near_bounds and centre_of(allocations, deadline) is None


def _solved_quietly(model: Any, deadline: Deadline) -> Solution:
    """For a side question, to which the user's solver, options and log do not apply."""
    with model_problem(model) as problem:
        return solve_problem(problem, Request(deadline=deadline))


def _worst_case_block(loss: Loss, ambiguity_set: AmbiguitySet) -> WorstCaseExpectation:
    columns = np.arange(ambiguity_set.samples.shape[1])

    def maximum_of(pieces: Pieces) -> MaxAffine:
        return MaxAffine(pieces.slopes_on(columns), pieces.intercepts())

    parts: list[Summand]
    if isinstance(loss, SquaredLoss):
        parts = [Squared(maximum_of(square.score)) + maximum_of(square.affine) for square in loss.squares]
    else:
        parts = [maximum_of(term) for term in loss.epigraph().terms]
    return WorstCaseExpectation(
        loss=sum(parts),
        samples=ambiguity_set.samples,
        weights=ambiguity_set.weights,
        ambiguity=ambiguity_set.ball,
        support=ambiguity_set.support,
    )


def certified(problem: Any, candidate: Candidate, driver: Search) -> Certificate | None:
    """The decision was tidied after the model's judge saw it, so its limits and its worst case are checked anew."""
    if not problem.admits(candidate.decision):
        return None
    fixed = Fixed(problem.loss_of(candidate.decision), problem.ambiguity_set, problem.columns)
    worst_case = driver.search(fixed, from_start=False)
    if worst_case is None:
        return None
    bounds = worst_case.bounds
    size = partial(problem.gap_size, bounds)
    return Certificate(
        replace(worst_case.candidate, decision=candidate.decision, solver=candidate.solver, plan=None),
        bounds,
        lower=candidate.bound,
        gap=bounds.gap_from(candidate.bound, size),
        worst_case_gap=bounds.gap_from(bounds.lower, size),
    )
