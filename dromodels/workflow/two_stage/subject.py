"""A two-stage problem as the subject of the workflow. Every solve is of a copy of the model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.ambiguity.costs import CandidateCost
from dromodels.inputs import Array, InputError
from dromodels.losses.tail import conditional_value_at_risk
from dromodels.problems.describe import described as described_worst_case
from dromodels.results.solution import Solution
from dromodels.workflow.radius_scale import radius_scale
from dromodels.workflow.solving import as_request
from dromodels.workflow.subject import CANNOT_SPLIT_CANDIDATES, SampleRows, Split, Subject, Trial, weights_on
from dromodels.workflow.two_stage.data import TwoStageData
from dromodels.workflow.two_stage.evaluating import decided, objective_at
from dromodels.workflow.two_stage.solving import solve_two_stage
from dromodels.workflow.user_models.copies import cloned, in_one_piece
from dromodels.workflow.user_models.describing import WorstCaseInWords, model_in_words

UNSERVED = "the share of outcomes with a recourse"


@dataclass(frozen=True, eq=False)
class TwoStageSubject(Subject):
    """`data` is of a copy of the user's model, which may be a block of `root`."""

    root: Any
    data: TwoStageData
    sign: int = 1
    has_limits: bool = True

    @classmethod
    def of(cls, data: TwoStageData) -> "TwoStageSubject":
        root, copy = copied(data)
        return cls(root, copy, data.stages.sign)

    def __reduce__(self) -> tuple[Any, ...]:
        return in_one_piece(replace(self, data=replace(self.data)))

    def path(
        self, radii: Array, solver: Any = "auto", time_limit: float | None = None, **controls: Any
    ) -> Iterator[Solution]:
        _root, data = copied(self.data)
        for radius in radii.tolist():
            yield solve_two_stage(_at_radius(data, radius), as_request(solver, time_limit, **controls))

    def radius_scale(self) -> float:
        return radius_scale(_at_radius(self.data, 1.0).ambiguity_set)

    def sample_rows(self) -> SampleRows:
        if isinstance(self.data.ambiguity.stages()[1], CandidateCost):
            raise InputError(CANNOT_SPLIT_CANDIDATES)
        return SampleRows(self.data.ambiguity_set.samples, self.data.ambiguity_set.weights)

    def usable(self, splits: list[Split]) -> list[Split]:
        weights = self.data.ambiguity_set.weights
        return [split for split in splits if all(weights[rows].any() for rows in split)] or splits

    def trials(self, radii: Array, split: Split, **controls: Any) -> list[Trial]:
        weights = self.data.ambiguity_set.weights
        fits = replace(self, data=self.data.with_inputs(weights=weights_on(weights, split.train))).path(
            radii, **controls
        )
        _root, data = copied(self.data)
        test_weights = weights_on(weights, split.test)
        return [Trial.undecided(fit) if math.isnan(fit.value) else _trial(data, fit, test_weights) for fit in fits]

    def described(self) -> list[str]:
        return described(self.data)

    def around_own_radius(self) -> tuple[Subject, float]:
        return self, self.data.ambiguity.radius


def copied(data: TwoStageData) -> tuple[Any, TwoStageData]:
    """The whole that a copy of the model belongs to, which must be kept while that is used; and the copy's problem."""
    root, model = cloned(data.model)
    components: dict[int, Any] = {}

    def in_copy(entry: Any) -> Any:
        component = entry.parent_component()
        if id(component) not in components:
            components[id(component)] = pyo.ComponentUID(component).find_component_on(root)
        return components[id(component)][entry.index()]

    inputs = replace(data.inputs, params=list(map(in_copy, data.params)), ball=data.ambiguity, copied=(), _by_radius={})
    return root, TwoStageData(model, list(map(in_copy, data.variables)), inputs, data.cvar_level)


def _at_radius(data: TwoStageData, radius: float) -> TwoStageData:
    return data.with_inputs(ball=data.inputs.ball.with_radius(radius))


def _trial(data: TwoStageData, fit: Solution, weights: Array) -> Trial:
    """The score is that of the rows which the decision can serve. The others' share breaks a limit."""
    rows = np.flatnonzero(weights)
    with decided(data, fit) as (fixed, _):
        losses = objective_at(fixed, data.ambiguity_set.samples[rows])
    is_served = losses < math.inf
    value = data.stages.sign * fit.value
    unserved = {UNSERVED: float(weights[rows] @ ~is_served)}
    if not is_served.any():
        return Trial(value, value, fit.status, unserved)
    shares = weights[rows][is_served] / weights[rows][is_served].sum()
    losses = losses[is_served]
    score = shares @ losses if data.cvar_level is None else conditional_value_at_risk(losses, shares, data.cvar_level)
    return Trial(value, float(score), fit.status, unserved)


def described(data: TwoStageData) -> list[str]:
    stages = data.stages
    uncertain = ", ".join(dict.fromkeys(param.parent_component().name for param in data.params))
    waiting = ", ".join(dict.fromkeys(variable.parent_component().name for variable in data.variables))
    measure = "mean" if data.cvar_level is None else f"CVaR, at level {data.cvar_level:g},"
    goal = (
        f"{'Minimise' if stages.sign > 0 else 'Maximise'} the worst-case {measure} of {stages.objective.name} in "
        f"{model_in_words(data.model)}. The first stage is chosen before {uncertain} is known, and "
        f"{waiting or 'nothing'} after it."
    )
    return [described_worst_case(WorstCaseInWords(goal, data.ambiguity_set, data.ambiguity, data.support))]
