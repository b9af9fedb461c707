"""The explicit programs of a two-stage problem, and one more check: the worst case in the user's own constraints."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import pyomo.environ as pyo

from dromodels.inputs import InputError
from dromodels.interfaces import Request
from dromodels.models.expressions import value_or_nan
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.vector_primal import vector_primal
from dromodels.results.solution import Solution, relative_gap
from dromodels.solvers.blocks.tail_search import tail_values
from dromodels.workflow.two_stage.data import TwoStageData
from dromodels.workflow.two_stage.evaluating import decided, objective_by_copies
from dromodels.workflow.two_stage.solving import solve_two_stage, solved, with_block
from dromodels.workflow.two_stage.subject import copied
from dromodels.workflow.user_models.copies import cloned
from dromodels.workflow.user_models.solving import kept_values
from dromodels.workflow.verifying.found_pieces import FoundPieces, keep_pieces, needs_found_pieces
from dromodels.workflow.verifying.running import unchecked
from dromodels.workflow.verifying.tail import cvar_primal
from dromodels.workflow.verifying.user_model import verify_model
from dromodels.workflow.verifying.verification import Check, Verification

# Each atom takes a solve of its own.
_MOST_ATOMS = 300
_MISREAD = "The model's own constraints give the worst case another cost. Report this."


def verify_two_stage(data: TwoStageData, request: Request) -> Verification:
    with with_block(data) as added:
        name = added.cost.name
        has_copies = not needs_found_pieces(added.cost)
        result = solved(data, added, request, verify_model)
        if not isinstance(result, Verification):
            return unchecked(Solution(**{field.name: getattr(result, field.name) for field in fields(Solution)}))
        threshold = None if data.cvar_level is None else value_or_nan(added.cost.threshold + data.stages.first_cost)
    blocks = dict(result.blocks)
    own = blocks.pop(name, None)
    result = replace(result, blocks=blocks, components={**(own.components if own else {}), **result.components})
    worst = result.distribution
    if has_copies or worst is None or not worst.attained or len(worst.origins) > _MOST_ATOMS or request.deadline.passed:
        return result
    return _with_own_constraints(result, data, threshold)


def _with_own_constraints(result: Verification, data: TwoStageData, threshold: float | None) -> Verification:
    """The other programs share our reading of the second stage. This one copies the user's constraints instead."""
    worst = result.distribution
    assert worst is not None
    with decided(data, result) as (fixed, _):
        losses = objective_by_copies(fixed, worst.points)
    if threshold is not None and data.cvar_level is not None:
        losses = tail_values(losses, threshold, data.cvar_level)
    check = Check("recourse", "highs", data.stages.sign * float(worst.probabilities @ losses))
    result = replace(result, checks=(*result.checks, check))
    size = float(worst.probabilities @ abs(losses))
    if not result.verified or not check.has_value:
        return result
    spread = abs(relative_gap(check.value, result.value, size))
    notes = (*result.notes, _MISREAD) if spread > result.tolerance else result.notes
    return replace(result, spread=max(result.spread, spread), notes=notes)


@contextmanager
def _after_solve(data: TwoStageData) -> Iterator[tuple[Any, FoundPieces | None]]:
    """What is added to the model, and the pieces found, unless each outcome has a copy of the second stage."""
    with kept_values(data.model), with_block(data) as added:
        has_pieces = needs_found_pieces(added.cost)
        if has_pieces:
            keep_pieces(added.cost)
        solution = solved(data, added, Request())
        if math.isnan(solution.value):
            raise InputError(f"The problem is {solution.status}, so it has no such program. See what dm.solve says.")
        yield added, FoundPieces(added.cost, is_discrete=True) if has_pieces else None


def dual_model(data: TwoStageData) -> Any:
    _root, data = copied(data)
    with _after_solve(data) as (added, found):
        if found is not None:
            added.bound = pyo.Var(doc="at least the worst case of the second stage's cost")
            added.threshold = pyo.Var(range(data.cvar_level is not None), doc="τ, the value at risk")
            added.dual = pyo.Block(concrete=True, doc="the dual over the pieces found")
            found.state(added.dual, added.bound, next(added.threshold.values(), None))
            added.objective.expr = data.stages.sign * (data.stages.first_cost + added.bound)
            with duals_unseen():
                added.del_component("cost")
        return cloned(data.model)[1]


def primal_model(data: TwoStageData, decision: Any) -> Any:
    if decision is None:
        with kept_values(data.model):
            decision = solve_two_stage(data, Request())
    with decided(data, decision) as (fixed, _), _after_solve(fixed) as (added, found):
        if found is None:
            primal = added.cost.primal_model()
        else:
            level = data.cvar_level
            primal = vector_primal(found.statement()) if level is None else cvar_primal(found.statement(), level)
        objective = next(primal.component_data_objects(pyo.Objective, active=True))
        objective.expr = objective.expr + value_or_nan(data.stages.first_cost)
    return primal
