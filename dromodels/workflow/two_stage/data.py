"""A two-stage problem's arguments, checked and in the order of its uncertain Params."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dromodels.ambiguity.ambiguity_set import AmbiguitySet
from dromodels.ambiguity.balls import Ball
from dromodels.ambiguity.supports import Polyhedron, Support
from dromodels.inputs import Array, InputError
from dromodels.losses.pieces import is_nonzero
from dromodels.models.block_inputs import BlockInputs
from dromodels.models.two_stage.reading import NotLinear, RecourseReading, read_recourse
from dromodels.models.two_stage.stages import Stages
from dromodels.solvers.recourse.moves import InBox

_KEEP_TO_SAMPLES = (
    "or use a ball that keeps to the given outcomes: a DivergenceBall, or a TransportBall with a MatrixCost"
)


@dataclass(frozen=True, eq=False)
class TwoStageData:
    """It holds for one call. `inputs` has no loss. If it `is_decided`, the first stage is fixed."""

    model: Any
    variables: Sequence[Any]
    inputs: BlockInputs
    cvar_level: float | None
    is_decided: bool = False

    @property
    def params(self) -> Sequence[Any]:
        assert self.inputs.params is not None
        return self.inputs.params

    @cached_property
    def stages(self) -> Stages:
        return Stages(self.model, self.params, self.variables)

    @cached_property
    def ambiguity_set(self) -> AmbiguitySet:
        return self.inputs.ambiguity_set(self.inputs.ball.evaluated())

    @property
    def ambiguity(self) -> Ball:
        return self.ambiguity_set.ball

    @property
    def support(self) -> Support | None:
        return self.inputs.support

    def require_solvable(self) -> None:
        """Run every check that needs no solver."""
        _ = self.stages
        if self.ambiguity_set.transport is not None:
            self.reading_for_moves()

    def linear_reading(self) -> RecourseReading | None:
        """The second stage as a linear program with a certain matrix, if it is one."""
        try:
            return read_recourse(self.stages)
        except NotLinear:
            return None

    def reading_for_moves(self) -> RecourseReading:
        try:
            reading = read_recourse(self.stages)
        except NotLinear as cause:
            raise InputError(
                "This ball moves the samples, which needs a second stage that is a linear program with a certain "
                f"matrix. But {cause}. Restate that, {_KEEP_TO_SAMPLES}."
            ) from None
        self._require_bounded_products(reading)
        return reading

    def _require_bounded_products(self, reading: RecourseReading) -> None:
        """Where both a cost and a right-hand side are uncertain, the recourse grows as their product."""
        ambiguity_set = self.ambiguity_set
        can_move = ambiguity_set.units > 0
        in_costs = (abs(reading.cost_slopes).sum(axis=0) > 0) & can_move
        in_sides = is_nonzero(reading.rhs[:-1, :-1]).any(axis=0) & can_move
        if not (in_costs.any() and in_sides.any()):
            return
        for column in np.flatnonzero(in_costs & in_sides).tolist():
            raise InputError(
                f"{self._with_its_row(column)}, and also in the cost of a second-stage variable. Give it only one of "
                f"those roles, {_KEEP_TO_SAMPLES}."
            )
        lowest, highest = InBox.of(ambiguity_set, np.arange(len(can_move))).reach
        is_free = isinstance(ambiguity_set.support, Polyhedron) | np.isinf(highest - lowest)
        for column in np.flatnonzero(in_sides & is_free).tolist():
            raise InputError(
                f"{self._with_its_row(column)}, while the second stage has uncertain costs too. It must then lie in a "
                f"dm.Box that bounds it on both sides. Give that support, {_KEEP_TO_SAMPLES}."
            )

    def _with_its_row(self, column: int) -> str:
        param = self.params[column]
        return f"{param.name} stands in {self.stages.first_row_with(param).name}"

    def with_inputs(self, *, ball: Ball | None = None, **changes: Array | Support | None) -> "TwoStageData":
        """The changes must be in order already."""
        inputs = replace(self.inputs, ball=ball or self.inputs.ball, _by_radius={}, **changes)  # type: ignore[arg-type]
        return replace(self, inputs=inputs)
