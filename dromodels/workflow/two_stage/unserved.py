"""Why no decision has a recourse everywhere: the fewest outcomes that cannot all be served."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.deadline import Deadline
from dromodels.inputs import Array
from dromodels.interfaces import Request
from dromodels.models.two_stage.restating import state_outcomes
from dromodels.results.labelled import FrozenDict
from dromodels.results.printing import listed
from dromodels.results.solution import Solution, Status
from dromodels.solvers.recourse.loss import RecourseLoss
from dromodels.workflow.two_stage.data import TwoStageData
from dromodels.workflow.user_models.solving import kept_values, solve_model

# An outcome is sought this many spreads along a direction in which the recourse fails.
_DISTANCES = (4.0, 32.0, 1e3, 1e6)
_MOST_SHOWN = 3
_MOST_COORDINATES = 12
_REMEDY = "Add a recourse such as a shortage at a penalty, list any variable that may wait in second_stage_variables"


@dataclass(frozen=True, eq=False, repr=False)
class Unserved(Solution):
    """The result of an infeasible two-stage problem. No decision serves all of `unserved`, which go by column."""

    unserved: tuple[Mapping[str, float], ...] = ()


def explained(solution: Solution, data: TwoStageData, added: Any, deadline: Deadline) -> Solution:
    """`added` holds the block that made the model infeasible. It is replaced by the outcomes that are tried."""
    solution = Solution(solution.status, solver=solution.solver, notes=solution.notes)
    points, origins, directions = _suspects(data, added)

    def attempt(outcomes: Sequence[Array]) -> Solution:
        for component in list(added.component_map().values()):
            added.del_component(component)
        state_outcomes(added, data.stages, dict(enumerate(outcomes)))
        added.objective = pyo.Objective(expr=0)
        with kept_values(data.model):
            return solve_model(data.model, Request(deadline=deadline))

    def fails(outcomes: Sequence[Array]) -> bool:
        return attempt(outcomes).status == Status.INFEASIBLE

    if (alone := attempt([])).status == Status.INFEASIBLE:
        return Unserved(**vars(alone))
    for outcomes in _sets_to_try(data, points, origins, directions):
        if fails(outcomes):
            fewest = _fewest(outcomes, [], fails)
            return _shown(solution, data, fewest, _none_serves(data, fewest, attempt(fewest), added))
    if not len(directions) or deadline.passed:
        return Unserved(**vars(solution))
    return _shown(solution, data, [origins[-1] + _DISTANCES[2] * directions[-1]], _runs_away(data, directions[-1]))


def _suspects(data: TwoStageData, added: Any) -> tuple[Array, Array, Array]:
    """The outcomes that cut off decisions; and the directions that did so, with the samples that they start from."""
    ambiguity_set = data.ambiguity_set
    loss = added.cost.current_numbers().numbered_loss
    if not isinstance(loss, RecourseLoss):
        return (ambiguity_set.samples[:0],) * 3
    width = ambiguity_set.samples.shape[1]
    found = np.unique(np.concatenate([np.zeros((0, 2 * width)), *loss.findings.unserved]), axis=0)
    points, directions = np.split(found, 2, axis=1)
    is_direction = directions.any(axis=1)
    lengths = np.abs(directions[is_direction] / loss.conditions.mover.spreads).max(axis=1, keepdims=True, initial=0.0)
    return points[~is_direction], points[is_direction], directions[is_direction] / lengths


def _sets_to_try(data: TwoStageData, points: Array, origins: Array, directions: Array) -> Iterator[list[Array]]:
    """Ever farther along the directions; and last with the samples, which a master's own copies may have ruled out."""
    outcomes = list(points)
    for distance in _DISTANCES if len(directions) else (0.0,):
        outcomes = [*points, *(origins + distance * directions)]
        yield outcomes
    yield [*data.ambiguity_set.samples[data.ambiguity_set.destinations], *outcomes]


def _fewest(outcomes: list[Array], kept: list[Array], fails: Callable[[Sequence[Array]], bool]) -> list[Array]:
    """Those of the outcomes that are needed to fail along with `kept`, by halving (Junker's QuickXplain)."""
    if len(outcomes) <= 1:
        return outcomes
    first, second = outcomes[: len(outcomes) // 2], outcomes[len(outcomes) // 2 :]
    for half in (first, second):
        if fails(kept + half):
            return _fewest(half, kept, fails)
    needed = _fewest(second, kept + first, fails)
    return _fewest(first, kept + needed, fails) + needed


def _shown(solution: Solution, data: TwoStageData, outcomes: Sequence[Array], note: str) -> Unserved:
    assert data.inputs.columns is not None
    unserved = (FrozenDict(zip(data.inputs.columns, outcome.tolist(), strict=True)) for outcome in outcomes)
    return Unserved(Status.INFEASIBLE, solver=solution.solver, notes=(note,), unserved=tuple(unserved))


def _none_serves(data: TwoStageData, outcomes: Sequence[Array], proof: Solution, added: Any) -> str:
    shown = "; ".join(_in_words(data, outcome) for outcome in outcomes[:_MOST_SHOWN])
    what = "the outcome" if len(outcomes) == 1 else f"all of {len(outcomes)} outcomes, such as"
    cause = f" It fails at {listed(names)}." if (names := names_in_proof(proof, added)) else ""
    who = "The decision cannot" if data.is_decided else "No decision can"
    return f"{who} serve {what} {shown}.{cause} {_REMEDY}{_narrower(data)}."


def names_in_proof(proof: Solution, added: Any) -> list[str]:
    """The user's constraints whose copies an infeasible solution's note names."""
    copy = rf"{re.escape(added.name)}\.outcome\[\d+]\.holds"
    return re.findall(rf"{copy}\['?(.*?)(?: \(upper\))?'?](?=, |\. | and )", " ".join(proof.notes))


def _runs_away(data: TwoStageData, direction: Array) -> str:
    changes = [
        f"{param.name} {'rises' if step > 0 else 'falls'}"
        for param, step in zip(data.params, direction, strict=True)
        if step
    ]
    who = "The" if data.is_decided else "Every"
    return (
        f"{who} decision fails once {listed(changes)} far enough, and this ball lets a little mass go any distance. "
        f"{_REMEDY}, or bound the support."
    )


def _narrower(data: TwoStageData) -> str:
    transport = data.ambiguity_set.transport
    if transport is None:
        return ", or drop the sample"
    if not transport.is_hard and data.inputs.support is None:
        return ", or give a support such as dm.Box(lower=0), since this ball reaches every point"
    return ", or shrink the radius" if transport.is_hard else ", or narrow the support, all of which this ball reaches"


def _in_words(data: TwoStageData, outcome: Array) -> str:
    entries = [f"{param.name} = {value:.6g}" for param, value in zip(data.params, outcome, strict=True)]
    return ", ".join(entries[:_MOST_COORDINATES] + ["..."] * (len(entries) > _MOST_COORDINATES))
