"""What a given first stage costs: in its worst case, on held-out rows, or in one outcome."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball, WassersteinBall
from dromodels.inputs import Array, InputError
from dromodels.interfaces import Request
from dromodels.labels import Table, checked_vector
from dromodels.models.block_inputs import aligned_inputs
from dromodels.models.expressions import nodes_of, terms_size, value_or_nan
from dromodels.models.external.editing import deactivated
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.risk import RiskData, risk_blocks
from dromodels.models.two_stage.restating import first_stage_only, state_outcomes
from dromodels.models.two_stage.stages import Stages
from dromodels.models.uncertain import entries_of
from dromodels.models.used_variables import is_in_dual
from dromodels.results.labelled import FrozenDict
from dromodels.results.printing import listed
from dromodels.results.solution import TOLERANCE, Solution, Status
from dromodels.workflow.two_stage.data import TwoStageData
from dromodels.workflow.two_stage.solving import solve_two_stage
from dromodels.workflow.two_stage.unserved import names_in_proof
from dromodels.workflow.user_models.arguments import variable_values
from dromodels.workflow.user_models.solving import kept_values, solve_model

_NO_BALL = WassersteinBall(0.0)


def evaluate_two_stage(
    data: TwoStageData, decision: Any, ambiguity: Ball | None, held_out: Any, request: Request
) -> Solution:
    with decided(_on_data(data, ambiguity, held_out), decision) as (fixed, broken):
        solution = solve_two_stage(fixed, request)
    if not broken:
        return solution
    note = f"This decision breaks {listed(broken)}, so this is not the value of a feasible plan."
    return replace(solution, notes=(note, *solution.notes))


def _on_data(data: TwoStageData, ambiguity: Ball | None, held_out: Any) -> TwoStageData:
    """Held-out rows count as they are, unless a ball is given too."""
    inputs = data.inputs
    if held_out is not None:
        given = (held_out, ambiguity or _NO_BALL, None, None if ambiguity is None else inputs.support)
    elif ambiguity is not None:
        given = (
            Table(data.ambiguity_set.samples, inputs.rows, inputs.column_axis),
            ambiguity,
            inputs.weights,
            inputs.support,
        )
    else:
        return data
    return replace(data, inputs=aligned_inputs(None, data.params, *given, known_columns=inputs.column_axis))


@contextmanager
def decided(data: TwoStageData, decision: Any) -> Iterator[tuple[TwoStageData, list[str]]]:
    """The problem with its first stage fixed and free of its own constraints; and the names of those that it breaks.

    Whatever the decision leaves out keeps its present value.
    """
    stages = data.stages
    second_stage = set(map(id, data.variables))
    with kept_values(data.model):
        for variable, value in variable_values(data.model, decision):
            if id(variable) not in second_stage:
                variable.set_value(value, skip_validation=True)
        outside = []
        for variable in _first_stage_variables(stages, second_stage):
            if variable.value is None:
                raise InputError(f"{variable.name} has no value. Give a decision that has one, such as a solution.")
            if not variable.fixed and _is_outside_domain(variable, stages):
                outside.append(f"the domain of {variable.name}")
            variable.fix(variable.value, skip_validation=True)
        own_constraints = _first_stage_constraints(stages)
        broken = outside + [constraint.name for constraint in own_constraints if _is_broken(constraint)]
        with deactivated([*own_constraints, *_blocks_that_only_limit(stages)]):
            yield replace(data, is_decided=True), broken


def _first_stage_variables(stages: Stages, second_stage: set[int]) -> Iterator[Any]:
    """Those that the objective and the second stage hold. The bound of another block follows from them."""
    in_blocks = [entry for block in risk_blocks(stages.model) for entry in entries_of(block.inputs.loss)]
    for node in nodes_of([stages.objective.expr, *(row.excess for row in stages.rows), *in_blocks]):
        if node.is_variable_type() and id(node) not in second_stage and not isinstance(node.parent_block(), RiskData):
            yield node


@duals_unseen()
def _first_stage_constraints(stages: Stages) -> list[Any]:
    waiting = set(map(id, stages.constraints))
    constraints = stages.model.component_data_objects(pyo.Constraint, active=True)
    return [each for each in constraints if id(each) not in waiting and not is_in_dual(each)]


def _blocks_that_only_limit(stages: Stages) -> list[RiskData]:
    used = set(map(id, nodes_of([stages.objective.expr, *(row.excess for row in stages.rows)])))
    blocks = risk_blocks(stages.model)
    return [] if any(id(block.bound) in used for block in blocks) else blocks


def _is_outside_domain(variable: Any, stages: Stages) -> bool:
    nearest = np.clip(
        round(variable.value) if variable.is_integer() else variable.value, *stages.certain_bounds(variable)
    )
    return abs(variable.value - nearest) > TOLERANCE * max(abs(variable.value), 1)


def _is_broken(constraint: Any) -> bool:
    if any(
        isinstance(node.parent_block(), RiskData) for node in nodes_of([constraint.body]) if node.is_variable_type()
    ):
        return False
    value = value_or_nan(constraint.body)
    lower = -math.inf if constraint.lb is None else constraint.lb
    upper = math.inf if constraint.ub is None else constraint.ub
    return max(lower - value, value - upper) > TOLERANCE * max(terms_size(constraint.body), abs(value), TOLERANCE)


def best_recourse(data: TwoStageData, decision: Any, outcome: Any) -> Solution:
    point = checked_vector("outcome", outcome).along("outcome", data.inputs.column_axis).cells
    if point.shape != (len(data.params),):
        raise InputError(
            f"outcome needs one number for each of the {len(data.params)} uncertain Params, but has {point.size}."
        )
    with decided(data, decision) as (fixed, _):
        return _recourse_in(fixed, point)


def _recourse_in(data: TwoStageData, point: Array) -> Solution:
    """By a copy of the user's own constraints."""
    stages = data.stages
    with first_stage_only(stages) as added:
        cost = state_outcomes(added, stages, {0: point})[0]
        added.objective = pyo.Objective(expr=stages.sign * (stages.first_cost + cost), sense=stages.objective.sense)
        solution = solve_model(data.model, Request())
        if solution.status == Status.INFEASIBLE:
            cause = f" It fails at {listed(names)}." if (names := names_in_proof(solution, added)) else ""
            return replace(solution, notes=(f"After this decision, no second stage serves this outcome.{cause}",))
        if math.isnan(solution.value):
            return solution
        values = {
            id(each): copy.value
            for each, copy in zip(stages.variables, added.outcome[0].recourse.values(), strict=True)
        }
    return replace(solution, decision=_by_name(data, values), distribution=None)


def _by_name(data: TwoStageData, values: dict[int, float | None]) -> dict[str, Any]:
    """A variable that nothing holds is as near to 0 as it may be."""
    by_name: dict[str, dict[Any, float]] = {}
    for variable in data.variables:
        value = values.get(id(variable), variable.value)
        unused = float(np.clip(0.0, *data.stages.certain_bounds(variable)))
        by_name.setdefault(variable.parent_component().name, {})[variable.index()] = unused if value is None else value
    return {name: entries[None] if None in entries else FrozenDict(entries) for name, entries in by_name.items()}


def objective_at(data: TwoStageData, points: Array) -> Array:
    """The minimised objective in each outcome, infinite where there is no recourse. The first stage must be fixed."""
    reading = data.linear_reading()
    if reading is None or reading.copied.free_variables:
        return objective_by_copies(data, points)
    at_points = AmbiguitySet.around(points, _NO_BALL)
    loss = reading.standard_form(at_points).evaluated(lambda entries: entries.astype(float))
    return value_or_nan(data.stages.first_cost) + loss.on(at_points).losses


def objective_by_copies(data: TwoStageData, points: Array) -> Array:
    """The same from the user's own constraints, with no reading of ours. It is NaN where no optimum is found."""
    solutions = (_recourse_in(data, point) for point in points)
    return np.array(
        [math.inf if each.status == Status.INFEASIBLE else data.stages.sign * each.value for each in solutions]
    )
