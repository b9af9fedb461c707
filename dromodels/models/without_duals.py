"""Compiles a user's model without its blocks' duals, but with a column for everything that their losses hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dromodels.inputs import Array, Expr
from dromodels.models.compiling import Compiled
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.loss_reading import LossReading
from dromodels.models.risk import RiskData


class CompiledWithoutDuals(Compiled):
    """`argument_columns` has, for each block, the column of each argument of its loss.

    A scenario's nonlinear loss has an auxiliary column that is at least that loss, by rows that the block owns.
    """

    def __init__(self, model: Any, readings: Mapping[RiskData, LossReading]) -> None:
        self._readings = readings
        self.argument_columns: dict[RiskData, Array] = {}
        duals = [block.stated_dual for block in readings if block.stated_dual is not None]
        with duals_unseen():
            super().__init__(model, duals, [variable for block in readings for variable in block.own_variables])

    def _is_own(self, component: Any) -> bool:
        return isinstance(component, RiskData) or super()._is_own(component)

    def _add_constraints(self, model: Any) -> None:
        for component in self.constraints_of(model):
            if not self._is_own(component):
                self._add_component(component)
        for block, reading in self._readings.items():
            for variable in block.own_variables:
                if not variable.fixed:
                    self.columns.of(variable)
            columns = list(map(self.columns.of, reading.copied.free_variables))
            columns += [self._column_above(loss, block) for loss in reading.nonlinear_losses]
            self.argument_columns[block] = np.array(columns, np.intp)

    def _column_above(self, loss: Expr, block: RiskData) -> int:
        with self._owned_by(block):
            form = self._form_above(loss, self.columns.read(loss, block), block)
            column = self.columns.add_auxiliary()
        self._add_row(form._replace(columns=[*form.columns, column], values=[*form.values, -1.0]), -np.inf, 0.0, block)
        return column
