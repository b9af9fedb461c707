"""A model at its variables' current values, with other numbers tried in place of its blocks' bounds."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import Expr
from dromodels.models.current_values import require_values
from dromodels.models.expressions import terms_size, value_or_nan
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.risk import RiskData
from dromodels.models.used_variables import is_in_dual
from dromodels.models.user_model import UserModel, user_model
from dromodels.results.solution import TOLERANCE

# A number for each block.
ByBlock = Mapping[RiskData, float]


@contextmanager
def trial_point(model: Any, values: Iterable[tuple[Any, float | None]] = ()) -> Iterator["TrialPoint"]:
    """The model with these values given to its variables. On leaving, every variable has the value that it had."""
    saved = []
    try:
        # A fixed variable is compiled as a number, so the values come first.
        for variable, value in values:
            saved.append((variable, variable.value))
            variable.set_value(value, skip_validation=True)
        with user_model(model) as opened:
            saved += opened.saved_values()
            yield TrialPoint(opened)
    finally:
        for variable, value in reversed(saved):
            variable.set_value(value, skip_validation=True)


class Limit(NamedTuple):
    """`owner` is the constraint or the variable that sets it."""

    name: str
    owner: Any
    body: Expr
    lower: float | None
    upper: float | None

    @classmethod
    def of(cls, constraint: Any) -> "Limit":
        return cls(constraint.name, constraint, constraint.body, constraint.lb, constraint.ub)

    def excess(self) -> float:
        value = _value(self.body)
        above = -math.inf if self.upper is None else value - self.upper
        below = -math.inf if self.lower is None else self.lower - value
        return max(above, below) - TOLERANCE * terms_size(self.body)


class TrialPoint:
    """A variable that an equality defines from a bound, such as `total == fixed + risk.bound`, follows that bound.

    `blocks` are in an order in which no loss holds the bound of a later block.
    """

    def __init__(self, model: UserModel) -> None:
        self.model = model
        self.blocks = [each.block for each in model.blocks]
        self._definitions = {each.block: each.definitions for each in model.blocks}
        # How each derived column moves as the bounds rise. Only the sign matters.
        self._rates = np.zeros(model.program.n_columns)
        for each in model.blocks:
            self._rates[each.column] = 1
            for row, column in each.definitions:
                self._rates[column] = self._rate_of(row, column)

    def _rate_of(self, row: int, column: int) -> float:
        coefficients = self.model.program.matrix[[row]].toarray()[0]
        others = coefficients @ self._rates - coefficients[column] * self._rates[column]
        return -others / coefficients[column]

    @cached_property
    def decisions(self) -> list[Any]:
        """The variables in use, fixed ones too, but for the blocks' own and those that follow a bound."""
        compiled = self.model.compiled
        derived = [compiled.variables[column] for column in np.flatnonzero(self._rates)]
        own = [variable for block in self.blocks for variable in block.own_variables]
        others = set(map(id, (*derived, *own, None)))
        in_use = {id(variable): variable for variable in (*self.model.used_variables, *compiled.variables)}
        return [variable for variable in in_use.values() if id(variable) not in others]

    @property
    def plain_constraints(self) -> list[Any]:
        """The user's constraints that neither limit a bound nor define a variable from one."""
        owners = self.model.compiled.owners
        definitions = [owners[step.row] for steps in self._definitions.values() for step in steps]
        others = set(map(id, (*definitions, *self.limit_owners)))
        with duals_unseen():
            components = list(self.model.model.component_objects(pyo.Constraint, active=True))
        constraints = (each for component in components if not is_in_dual(component) for each in component.values())
        return [each for each in constraints if each.active and id(each) not in others]

    @property
    def limit_owners(self) -> list[Any]:
        return [limit.owner for limit in self._limits]

    def clear_bounds(self) -> None:
        """Start from 0 for all that is derived, which has no value before the first solve."""
        for column in np.flatnonzero(self._rates):
            self.model.compiled.variables[column].set_value(0.0, skip_validation=True)

    def set_bound(self, block: RiskData, value: float) -> None:
        block.bound.set_value(float(value), skip_validation=True)
        compiled = self.model.compiled
        for row, column in self._definitions[block]:
            variable = compiled.variables[column]
            definition = compiled.owners[row]
            variable.set_value(0.0, skip_validation=True)
            missing = definition.ub - _value(definition.body)
            variable.set_value(float(missing / self.model.program.matrix[row, column]), skip_validation=True)

    def set_bounds(self, values: ByBlock) -> None:
        for block in self.blocks:
            self.set_bound(block, values[block])

    def objective(self, bounds: ByBlock) -> float:
        """The objective with these bounds, in the user's sense."""
        self.set_bounds(bounds)
        return _value(self.model.compiled.objective.expr)

    @property
    def has_limits(self) -> bool:
        """Whether the model limits any bound, besides minimising it."""
        return bool(self._limits)

    def excesses(self, bounds: ByBlock) -> dict[str, float]:
        """With these bounds, how far each limit is exceeded beyond the tolerance, by name. At most 0 holds."""
        self.set_bounds(bounds)
        return {limit.name: limit.excess() for limit in self._limits}

    @cached_property
    def _limits(self) -> list[Limit]:
        """The constraints on derived variables, and those variables' own bounds on the side that they rise towards."""
        limits = list(map(Limit.of, self._constraints_on_derived()))
        for column in np.flatnonzero(self._rates):
            variable = self.model.compiled.variables[column]
            if self._rates[column] > 0 and variable.has_ub():
                limits.append(Limit(f"the upper bound of {variable.name}", variable, variable, None, variable.ub))
            elif self._rates[column] < 0 and variable.has_lb():
                limits.append(Limit(f"the lower bound of {variable.name}", variable, variable, variable.lb, None))
        return limits

    def _constraints_on_derived(self) -> list[Any]:
        """The user's constraints that hold a bound, or a variable defined from one, and do not define it."""
        compiled = self.model.compiled
        program = self.model.program
        is_limit = (abs(program.matrix) @ np.abs(self._rates) > 0) & ~program.own_rows
        is_limit[[step.row for steps in self._definitions.values() for step in steps]] = False
        owners = {id(compiled.owners[row]): compiled.owners[row] for row in np.flatnonzero(is_limit)}
        return [owner for owner in owners.values() if owner is not compiled.objective]


def _value(expression: Expr) -> float:
    require_values([expression])
    return float(value_or_nan(expression))
