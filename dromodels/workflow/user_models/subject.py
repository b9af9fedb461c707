"""A user's Pyomo model as the subject of the workflow. Every solve is of a copy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dromodels.inputs import Array, InputError
from dromodels.models.risk import RiskData, risk_blocks
from dromodels.results.solution import Solution
from dromodels.workflow.radius_scale import radius_scale
from dromodels.workflow.solving import solve
from dromodels.workflow.subject import SampleRows, Split, Subject, Trial, weights_on
from dromodels.workflow.user_models.copies import cloned, in_one_piece
from dromodels.workflow.user_models.describing import described_model
from dromodels.workflow.user_models.held_out import held_out_trial, shared_weights
from dromodels.workflow.user_models.radii import RadiusSetter
from dromodels.workflow.user_models.trial_point import trial_point


@dataclass(frozen=True, eq=False)
class ModelSubject(Subject):
    """`model` is a copy of the user's. It may be a block of `root`, whose other parts it can refer to."""

    root: Any
    model: Any
    setter: RadiusSetter
    is_proved_convex: bool
    sign: int = 1
    has_limits: bool = False

    @classmethod
    def of(cls, model: Any, blocks: Any = None) -> "ModelSubject":
        with trial_point(model) as point:
            compiled = point.model.compiled
            has_limits = point.has_limits
        setter = RadiusSetter.of(risk_blocks(model), blocks)
        return cls(*cloned(model), setter, not compiled.unproved, compiled.sign, has_limits)

    def __reduce__(self) -> tuple[Any, ...]:
        return in_one_piece(self)

    def path(
        self, radii: Array, solver: Any = "auto", time_limit: float | None = None, **controls: Any
    ) -> Iterator[Solution]:
        return self._copy()._solve_in_place(radii, solver, time_limit, **controls)

    def radius_scale(self) -> float:
        every_inputs = [block.inputs for block in self._chosen_blocks]
        return max(radius_scale(inputs.ambiguity_set(inputs.ball.with_radius(1.0))) for inputs in every_inputs)

    def sample_rows(self) -> SampleRows:
        by_block = np.array(list(self._split_weights.values()))
        # Where blocks give weight to different rows, each must find some of its own in every fold.
        _, strata = np.unique(by_block > 0, axis=1, return_inverse=True)
        samples = self._chosen_blocks[0].current_ambiguity_set().samples
        return SampleRows(samples, by_block.mean(axis=0), strata=strata.ravel())

    def usable(self, splits: list[Split]) -> list[Split]:
        every_block = self._split_weights.values()
        kept = [split for split in splits if all(weights[rows].any() for weights in every_block for rows in split)]
        if not kept:
            raise InputError("No fold gives every block rows of positive weight both to fit and to test. Use others.")
        return kept

    def trials(self, radii: Array, split: Split, **controls: Any) -> list[Trial]:
        copy = self._copy()
        test_weights = {}
        for position, weights in self._split_weights.items():
            block = copy._blocks[position]
            block.update(weights=weights_on(weights, split.train))
            test_weights[block] = weights_on(weights, split.test)
        return [
            Trial.undecided(fit) if math.isnan(fit.value) else held_out_trial(copy.model, fit, test_weights)
            for fit in copy._solve_in_place(radii, **controls)
        ]

    def described(self) -> list[str]:
        return described_model(self.model)

    def around_own_radius(self) -> tuple[Subject, float]:
        """The radii keep their proportions, and the largest stands for them all."""
        radii = {position: self._blocks[position].inputs.ball.evaluated().radius for position in self.setter.shares}
        largest = max(radii.values(), default=0.0)
        if largest == 0:
            return self, 0.0
        shares = {position: radius / largest for position, radius in radii.items()}
        return replace(self, setter=replace(self.setter, shares=shares)), largest

    @property
    def radius_in_words(self) -> str:
        if self.setter.is_param:
            return f"The radius is the Param {self._chosen_blocks[0].inputs.ball.radius.name}."
        if set(self.setter.shares.values()) != {1.0}:
            return "The blocks' radii grow in proportion. The picture shows the largest."
        return ""

    @cached_property
    def _blocks(self) -> list[RiskData]:
        return risk_blocks(self.model)

    @property
    def _chosen_blocks(self) -> list[RiskData]:
        if not self.setter.shares:
            raise InputError("The model has no active block, so it has no radius. Add a dm.WorstCaseExpectation.")
        return [self._blocks[position] for position in self.setter.shares]

    @cached_property
    def _split_weights(self) -> dict[int, Array]:
        return shared_weights(self._blocks, self._chosen_blocks, self.is_proved_convex)

    def _copy(self) -> "ModelSubject":
        root, model = cloned(self.model)
        return replace(self, root=root, model=model)

    def _solve_in_place(
        self, radii: Array, solver: Any = "auto", time_limit: float | None = None, **controls: Any
    ) -> Iterator[Solution]:
        for radius in radii.tolist():
            self.setter.apply(self._chosen_blocks, radius)
            yield solve(self.model, solver, time_limit, **controls)
