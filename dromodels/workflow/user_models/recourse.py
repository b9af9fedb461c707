"""Completes a plan for a model with two stages: whatever the plan leaves out is optimised."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyomo.environ as pyo

from dromodels.ambiguity.balls import Ball
from dromodels.interfaces import Request
from dromodels.losses.public import ScenarioLoss
from dromodels.models.expressions import nodes_of
from dromodels.models.risk import RiskData, risk_blocks
from dromodels.models.uncertain import entries_of
from dromodels.results.printing import listed
from dromodels.results.solution import Solution, Status
from dromodels.workflow.solving import solve
from dromodels.workflow.user_models.arguments import Values, variable_values
from dromodels.workflow.user_models.copies import cloned
from dromodels.workflow.user_models.trial_point import TrialPoint, trial_point


def has_recourse(block: RiskData) -> bool:
    """Whether its scenarios' losses differ in their variables."""
    if not isinstance(block.inputs.loss, ScenarioLoss):
        return False
    return len({frozenset(map(id, _variables_in(loss))) for loss in entries_of(block.inputs.loss)}) > 1


def best_recourse(model: Any, decision: Any, balls: Mapping[RiskData, Ball], request: Request) -> Solution | None:
    """The solution of a copy in which the decision is fixed. None if there is no recourse, or nothing is left out."""
    blocks = risk_blocks(model)
    plan = variable_values(model, decision)
    if not (plan and any(map(has_recourse, blocks))):
        return None
    with trial_point(model, plan) as point:
        left_out = _left_out(point, plan)
    if not left_out:
        return None

    _root, copy = cloned(model)
    for block, twin in zip(blocks, risk_blocks(copy), strict=True):
        if block in balls and has_recourse(block):
            twin.update(ambiguity=balls[block])
    solution = _solved_around(copy, variable_values(copy, decision), request)
    if solution.status == Status.INFEASIBLE:
        note = f"With the given values, no choice of {left_out} meets the constraints."
    else:
        note = f"What the decision leaves out is optimised for it: {left_out}."
    return replace(solution, notes=(note, *solution.notes))


def _left_out(point: TrialPoint, plan: Values) -> str:
    """The names of the variables that have to be chosen, without their indices."""
    given = {id(variable) for variable, value in plan if value is not None}
    free = [variable for variable in point.decisions if not variable.fixed and id(variable) not in given]
    return listed(variable.parent_component().local_name for variable in free)


def _solved_around(copy: Any, plan: Values, request: Request) -> Solution:
    """The plan is scored even where it breaks a constraint, so only those that the recourse can meet are kept."""
    with trial_point(copy, plan) as point:
        decisions = set(map(id, point.decisions))
        constraints = point.plain_constraints
        limits = point.limit_owners
    for variable, value in plan:
        if id(variable) in decisions and value is not None:
            _lift(variable)
            variable.fix(value)

    def is_settled(owner: Any) -> bool:
        return all(variable.fixed or id(variable) not in decisions for variable in _variables_of(owner))

    for constraint in filter(is_settled, constraints):
        _lift(constraint)
    solver = "auto" if request.solver == "structured" else request.solver
    solution = solve(copy, solver, request.deadline.remaining)
    if solution.status != Status.INFEASIBLE or not limits:
        return solution
    # No recourse may meet a limit on a worst case. That limit is then reported as broken.
    for limit in filter(is_settled, limits):
        _lift(limit)
    return solve(copy, solver, request.deadline.remaining)


def _lift(owner: Any) -> None:
    """Drop a constraint, or a variable's bounds and domain."""
    if owner.ctype is pyo.Var:
        owner.domain = pyo.Reals
        owner.bounds = (None, None)
    else:
        owner.deactivate()


def _variables_of(owner: Any) -> list[Any]:
    return _variables_in(owner if owner.ctype is pyo.Var else owner.expr)


def _variables_in(expression: Any) -> list[Any]:
    return [node for node in nodes_of([expression]) if node.is_variable_type()]
