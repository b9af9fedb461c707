"""Solves a two-stage problem as a model with one block, whose loss is the cost of the second stage."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyomo.environ as pyo
from scipy import sparse

from dromodels.ambiguity.balls import DivergenceBall
from dromodels.convex.divergences import KL
from dromodels.inputs import InputError
from dromodels.interfaces import Request
from dromodels.losses.public import ScenarioLoss
from dromodels.models.blocks import WorstCaseCVaR, WorstCaseExpectation
from dromodels.models.expressions import value_or_nan
from dromodels.models.two_stage.reading import RecourseReading
from dromodels.models.two_stage.restating import first_stage_only, state_outcomes
from dromodels.results.balls_in_use import BallInUse
from dromodels.results.distribution import Distribution
from dromodels.results.labelled import FrozenDict
from dromodels.results.solution import Solution, Status
from dromodels.solvers.recourse.copies import UnboundedRecourse
from dromodels.workflow.two_stage.data import TwoStageData
from dromodels.workflow.two_stage.unserved import explained
from dromodels.workflow.user_models.solving import solve_model

# Cuts take more rounds, the more first-stage variables there are. With more of those than samples, and more than this,
# copies of the second stage are quicker.
_FEW_VARIABLES = 100


def solve_two_stage(data: TwoStageData, request: Request) -> Solution:
    with with_block(data, request.solver) as block:
        return solved(data, block, request)


@contextmanager
def with_block(data: TwoStageData, solver: Any = "auto") -> Iterator[Any]:
    """Restate the model for a while. Yields the part that is added to it, whose block is `cost`."""
    reading = _reading(data, solver)
    with first_stage_only(data.stages) as added:
        if reading is None:
            state_block(added, data, _scenario_loss(added, data))
        else:
            state_block(added, data, reading)
        yield added


def state_block(added: Any, data: TwoStageData, loss: Any) -> None:
    inputs = data.inputs
    arguments = {"loss": loss, "samples": inputs.samples, "weights": inputs.weights, "ambiguity": data.ambiguity}
    if not isinstance(loss, ScenarioLoss):
        arguments["support"] = inputs.support
    elif data.ambiguity_set.arcs is None:
        arguments["ambiguity"] = _without_moves(data)
    if data.cvar_level is None:
        added.cost = WorstCaseExpectation(**arguments)
    else:
        added.cost = WorstCaseCVaR(cvar_level=data.cvar_level, **arguments)
    stages = data.stages
    added.objective = pyo.Objective(
        expr=stages.sign * (stages.first_cost + added.cost.bound), sense=stages.objective.sense
    )


def _without_moves(data: TwoStageData) -> DivergenceBall:
    """The ball's own form may name moves that its radius or its units rule out."""
    divergence = data.ambiguity_set.divergence
    return DivergenceBall(0.0, KL()) if divergence is None else DivergenceBall(data.ambiguity.radius, divergence)


def solved(data: TwoStageData, added: Any, request: Request, solve: Callable[..., Solution] = solve_model) -> Solution:
    """The solution of the restated model, in terms of the user's."""
    solution = _in_users_terms(data, added, request, solve)
    others = [each for each in solution.balls if each.block not in (None, added.cost.name)]
    return replace(solution, balls=(BallInUse.of(data.ambiguity_set, data.inputs.columns), *others))


def _in_users_terms(data: TwoStageData, added: Any, request: Request, solve: Callable[..., Solution]) -> Solution:
    try:
        solution = solve(data.model, request)
    except UnboundedRecourse:
        return _if_second_stage_is_unbounded(data, added, request)
    except InputError as error:
        message = str(error).replace(added.objective.name, data.stages.objective.name)
        raise (error if message == str(error) else InputError(message)) from None
    if solution.status == Status.INFEASIBLE:
        return explained(solution, data, added, request.deadline)
    if math.isnan(solution.value):
        return solution
    decision = first_stage_of(solution.decision, data, added)
    distribution = _with_whole_losses(added.cost.distribution, data)
    return replace(solution, decision=decision, distribution=distribution, notes=(*solution.notes, *_doubts(data)))


def _doubts(data: TwoStageData) -> Iterator[str]:
    if not data.is_decided and (row := data.stages.frozen_total) is not None:
        yield (
            f"{row.name} sets a variable of the objective that is in the first stage, so it must be the same in every "
            "outcome. If it only adds up the result, list it in second_stage_variables."
        )


def _reading(data: TwoStageData, solver: Any) -> RecourseReading | None:
    """The second stage as a linear program, or None if each outcome is to get a copy of it."""
    ambiguity_set = data.ambiguity_set
    if ambiguity_set.transport is not None:
        return data.reading_for_moves()
    if ambiguity_set.arcs is not None or solver not in ("auto", "structured"):
        return None
    reading = data.linear_reading()
    return reading if reading is not None and _suits_cuts(data, reading) else None


def _suits_cuts(data: TwoStageData, reading: RecourseReading) -> bool:
    is_narrow = len(reading.copied.free_variables) <= max(len(data.ambiguity_set.rows), _FEW_VARIABLES)
    return is_narrow and data.stages.has_linear_first_stage


def _scenario_loss(added: Any, data: TwoStageData) -> ScenarioLoss:
    """A point that no mass can reach needs no recourse."""
    samples = data.ambiguity_set.samples
    outcomes = {point: samples[point] for point in data.ambiguity_set.destinations.tolist()}
    costs = state_outcomes(added, data.stages, outcomes)
    return ScenarioLoss([costs.get(point, 0.0) for point in range(len(samples))])


def _if_second_stage_is_unbounded(data: TwoStageData, added: Any, request: Request) -> Solution:
    """Then any decision that has a recourse everywhere is as good as can be."""
    reading = added.cost.inputs.loss
    if reading.cost_slopes.nnz and data.ambiguity_set.transport is not None:
        raise InputError(
            "At the costs of some outcome, the second stage improves the objective without end. Add the missing limit "
            "on its variables."
        )
    for name in ("cost", "objective"):
        added.del_component(name)
    free = replace(reading.program, cost=0 * reading.program.cost)
    state_block(added, data, replace(reading, program=free, cost_slopes=sparse.csr_array(reading.cost_slopes.shape)))
    added.objective.expr = 0
    found = solved(data, added, request)
    if math.isnan(found.value):
        return found
    note = "The second stage improves the objective without end. Add the missing limit on its variables."
    return Solution(Status.UNBOUNDED, solver=found.solver, notes=(note,))


def first_stage_of(decision: Mapping[str, Any], data: TwoStageData, added: Any) -> dict[str, Any]:
    """A model's decision without the second stage, and without what we added."""
    waiting: dict[str, set[Any]] = {}
    for variable in data.variables:
        waiting.setdefault(variable.parent_component().name, set()).add(variable.index())
    kept = {}
    for name, values in decision.items():
        if name not in waiting and not name.startswith(f"{added.name}."):
            kept[name] = values
        elif name in waiting and isinstance(values, Mapping) and values.keys() - waiting[name]:
            kept[name] = FrozenDict({index: value for index, value in values.items() if index not in waiting[name]})
    return kept


def _with_whole_losses(distribution: Distribution | None, data: TwoStageData) -> Distribution | None:
    """The block knows only the second stage's cost, and not what the user calls the columns."""
    if distribution is None:
        return None
    first_cost = value_or_nan(data.stages.first_cost)
    return replace(
        distribution,
        ambiguity_set=data.ambiguity_set,
        atom_losses=distribution.atom_losses + first_cost,
        sample_losses=distribution.sample_losses + first_cost,
        columns=data.inputs.columns,
    )
