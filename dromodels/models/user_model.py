"""A user's Pyomo model, checked and compiled: its own constraints as a program, and each block as numbers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import Array, Expr, InputError
from dromodels.models.compiling import bounds_of
from dromodels.models.components import require_supported
from dromodels.models.explicit_model import ExplicitModel
from dromodels.models.expressions import value_or_nan
from dromodels.models.layout import without_collection
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.monotonicity import Definition, Monotonicity
from dromodels.models.risk import Numbers, RiskData, risk_blocks
from dromodels.models.suffixes import dual_suffixes
from dromodels.models.used_variables import checked_variables, is_in_dual
from dromodels.models.without_duals import CompiledWithoutDuals
from dromodels.results.solution import FrozenDict
from dromodels.solvers.blocks.risk_term import RiskTerm

# Users fix variables at what another solver returned, which can be this far off.
_FIXED_VALUE_ERROR = 1e-5


@dataclass(frozen=True, eq=False)
class CompiledBlock:
    """A block on the program's columns, with the definitions that follow from its bound.

    `nonlinear_losses` are those of its scenarios, by the column that stands for each.
    """

    block: RiskData
    term: RiskTerm
    nonlinear_losses: dict[int, Expr]
    definitions: Sequence[Definition] = ()

    @property
    def column(self) -> int:
        return self.term.bound

    def put_nonlinear_losses(self, x: Array) -> None:
        """Set their columns in x to their values in the model."""
        for column, loss in self.nonlinear_losses.items():
            x[column] = value_or_nan(loss)


@contextmanager
def user_model(model: Any) -> Iterator["UserModel"]:
    """The model as it stands now."""
    with duals_unseen():
        require_supported(model)
    with ExitStack() as stack:
        yield UserModel(model, stack)


class UserModel:
    """`blocks` are in an order in which no loss holds the bound of a later block."""

    @without_collection()
    def __init__(self, model: Any, stack: ExitStack) -> None:
        self.model = model
        self._stack = stack
        numbers = {block: block.current_numbers() for block in risk_blocks(model)}
        readings = {block: each.reading for block, each in numbers.items()}
        self.used_variables = checked_variables(model, readings)
        self._used = set(map(id, self.used_variables))
        self.compiled = CompiledWithoutDuals(model, readings)
        self.program = self.compiled.program
        blocks = [self._compiled_block(block, each) for block, each in numbers.items()]
        self.in_nonlinear_losses = self.program.in_own_constraints
        self.in_losses = self.in_nonlinear_losses.copy()
        for each in blocks:
            self.in_losses[each.term.entries.columns] = True
        self.blocks = self._in_order(blocks)
        self.is_auxiliary = np.array([variable is None for variable in self.compiled.variables], bool)
        self.is_decision = ~self.program.own_columns & ~self.is_auxiliary

    @property
    def is_discrete(self) -> bool:
        return bool(self.program.integer.any() or self.compiled.special_sets)

    @property
    def has_explicit_duals(self) -> bool:
        """A recourse has none, since its pieces are too many."""
        return all(each.term.numbered_loss.has_epigraph for each in self.blocks)

    @cached_property
    def dual_suffixes(self) -> list[Any]:
        return dual_suffixes(self.model)

    @property
    def needs_prices(self) -> bool:
        """Whether the user asks for shadow prices, and the model has them."""
        return bool(self.dual_suffixes) and not self.is_discrete

    @cached_property
    def explicit(self) -> ExplicitModel:
        """The model with its duals, which stay stated for their current radii while the model is open."""
        self.compiled.load(self.program.start)
        duals = [self._stack.enter_context(each.block.stated_exactly()).block for each in self.blocks]
        own_variables = [variable for each in self.blocks for variable in each.block.own_variables]
        return ExplicitModel(self.model, duals, own_variables, self.compiled)

    def decision(self) -> dict[str, Any]:
        """The user's variables by name. One that the model does not use keeps the value that it had."""
        with duals_unseen():
            declared = list(self.model.component_objects(pyo.Var, active=True))
        solved = (self.compiled.variables[column].parent_component() for column in np.flatnonzero(self.is_decision))
        components = {id(variable): variable for variable in (*declared, *solved)}
        own_ids = {id(variable) for each in self.blocks for variable in each.block.own_variables}
        decision = {}
        for variable in components.values():
            if id(variable) not in own_ids and not is_in_dual(variable):
                values = {index: math.nan if each.value is None else each.value for index, each in variable.items()}
                decision[variable.name] = FrozenDict(values) if variable.is_indexed() else values[None]
        return decision

    def saved_values(self) -> list[tuple[Any, float | None]]:
        """Each variable that a solve may set, with its value now."""
        variables = (*self.used_variables, *self.compiled.variables)
        return [(variable, variable.value) for variable in variables if variable is not None]

    def fill_cancelled_variables(self) -> None:
        """A variable that cancels out of the model still needs a value, for the expressions that mention it."""
        for variable in self.used_variables:
            if variable.value is None and self.compiled.columns.find(variable) is None:
                variable.set_value(float(np.clip(0, *bounds_of(variable))), skip_validation=True)

    def contradiction(self) -> str | None:
        """In words, a variable or a constraint that nothing can satisfy by itself, if there is one."""
        program = self.program
        for column in np.flatnonzero(program.lower > program.upper):
            variable = self.compiled.variables[column]
            return f"{variable} can take no value between its bounds {variable.bounds}. Correct them."
        for row in np.flatnonzero(program.row_lower > program.row_upper):
            return f"The lower limit of {self.compiled.owners[row]} is above its upper limit. Correct them."
        for variable in self.used_variables:
            if variable.fixed and not _admits_value(variable):
                return f"{variable} is fixed at {variable.value:g}, outside its bounds or its domain. Correct either."
        return None

    def _compiled_block(self, block: RiskData, numbers: Numbers) -> CompiledBlock:
        entries = numbers.entries
        if not np.isfinite(entries.constants.sum() + entries.coefficients.sum()):
            raise InputError(
                f"The loss of {block.name} has a coefficient that is missing or infinite. Give its parameters values."
            )
        columns = self.compiled.argument_columns[block]
        threshold = None if block.threshold is None else self._own_column(block.threshold)
        entries = replace(entries, columns=columns[entries.columns])
        bound = self._own_column(block.bound)
        is_free = threshold is None or self._is_left_alone(block.threshold)
        term = RiskTerm(numbers.numbered_loss, entries, numbers.ambiguity_set, bound, threshold, block.level, is_free)
        nonlinear = numbers.reading.nonlinear_losses
        nonlinear_columns = columns[len(columns) - len(nonlinear) :].tolist()
        return CompiledBlock(block, term, dict(zip(nonlinear_columns, nonlinear, strict=True)))

    def _is_left_alone(self, variable: Any) -> bool:
        return id(variable) not in self._used and variable.bounds == (None, None)

    def _own_column(self, variable: Any) -> int:
        column = self.compiled.columns.find(variable)
        if variable is variable.parent_block().threshold:
            if column is None:
                raise InputError(f"{variable.name} is fixed, but the CVaR is the least value over it. Unfix it.")
        elif column is None or variable.has_lb() or not variable.is_continuous():
            raise InputError(f"{variable.name} is fixed or bounded below. Constrain it only from above.")
        return column

    def _in_order(self, blocks: list[CompiledBlock]) -> list[CompiledBlock]:
        """The blocks with their definitions. A model that pushes a bound up is refused."""
        numbers = {id(each.block): number for number, each in enumerate(blocks)}
        block_of_row = np.array([numbers.get(id(owner), -1) for owner in self.compiled.owners], int)
        monotonicity = Monotonicity(self.compiled, [each.term for each in blocks], block_of_row, self.in_losses)
        dependents = [monotonicity.dependents(number) for number in range(len(blocks))]
        try:
            order = list(TopologicalSorter({n: each.blocks for n, each in enumerate(dependents)}).static_order())
        except CycleError as cycle:
            names = " and ".join(blocks[number].block.name for number in cycle.args[1][1:])
            raise InputError(f"The losses of {names} hold each other's bounds. Break that circle.") from None
        return [replace(blocks[number], definitions=dependents[number].definitions) for number in reversed(order)]


def _admits_value(variable: Any) -> bool:
    value = variable.value
    low, high = bounds_of(variable)
    slack = _FIXED_VALUE_ERROR * max(abs(value), 1)
    return low - slack <= value <= high + slack and (variable.is_continuous() or abs(value - round(value)) <= slack)
