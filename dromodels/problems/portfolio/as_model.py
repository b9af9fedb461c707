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


def solve_as_model(problem: Any, driver: Search) -> Certificate | NoOptimum | None:
    """None if no solver found a decision."""
    mandate = problem.mandate
    if mandate.min_return is not None and not has_formula(problem.ambiguity_set):
        # A bound on the highest mean is far easier to prove than that a program with such cones has no point.
        highest = highest_mean(mandate, problem.ambiguity_set, driver.request.deadline)
        if is_out_of_reach(mandate.min_return, highest):
            return NoOptimum(Status.INFEASIBLE, highest.solver)
    model, allocation, trading_cost = limited_model(mandate, problem.ambiguity_set)
    risk = problem.risk_measure
    variables = {"allocation": allocation, risk.part: risk.declare(model)}
    model.risk = _worst_case_block(risk.loss(*variables.values()), problem.ambiguity_set)
    model.value = pyo.Objective(expr=model.risk.bound + trading_cost)
    with model_problem(model) as opened:
        judge = driver.search(opened, from_start=False)
        if judge.verdict is not None:
            return NoOptimum(judge.verdict.status, judge.verdict.solver)
        if judge.best is None:
            return None
        judge.model.compiled.load(judge.best.x)
        decision = problem.feasible(values_of(variables))
        candidate = Candidate(decision, judge.best.solver, bound=judge.standing.lower)
    return _certified(problem, candidate, driver)


def limited_model(mandate: Mandate, ambiguity_set: AmbiguitySet) -> tuple[Any, Array, Any]:
    """A model with all the limits and no objective, its allocation, and its trading cost."""
    model = pyo.ConcreteModel("portfolio")
    allocation, trading_cost = state_allocation(model, mandate)
    if mandate.min_return is not None:
        model.worst_mean = _worst_case_block(mean_loss(allocation), ambiguity_set)
        model.min_return = pyo.Constraint(expr=model.worst_mean.bound <= -mandate.min_return)
    return model, allocation, trading_cost


def highest_mean(mandate: Mandate, ambiguity_set: AmbiguitySet, deadline: Deadline) -> Solution:
    """The highest worst-case mean return under the limits other than `min_return`."""
    model, allocation, _ = limited_model(replace(mandate, min_return=None), ambiguity_set)
    model.worst_mean = _worst_case_block(mean_loss(allocation), ambiguity_set)
    model.highest = pyo.Objective(expr=-model.worst_mean.bound, sense=pyo.maximize)
    return solved_quietly(model, deadline)


def is_out_of_reach(min_return: float, highest: Solution) -> bool:
    return highest.status == Status.INFEASIBLE or highest.upper < min_return - TOLERANCE * abs(min_return)


def solved_quietly(model: Any, deadline: Deadline) -> Solution:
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


def _certified(problem: Any, candidate: Candidate, driver: Search) -> Certificate | None:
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
