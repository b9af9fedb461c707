"""A user's Pyomo model, checked and compiled, with our blocks' rows and columns told apart from the user's."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pyomo.environ as pyo

from dromodels.inputs import Array, InputError
from dromodels.models.compiling import Compiled, bounds_of
from dromodels.models.components import require_supported
from dromodels.models.expressions import nodes_of
from dromodels.models.monotonicity import Definition, Monotonicity
from dromodels.models.risk import RiskData, Statement
from dromodels.results.solution import FrozenDict

# Users fix variables at what another solver returned, which can be this far off.
_FIXED_VALUE_ERROR = 1e-5


@dataclass(frozen=True, eq=False)
class CompiledBlock:
    """A block with the column of its bound, the rows of its dual, and the definitions that follow from its bound."""

    block: RiskData
    statement: Statement
    column: int
    rows: Array
    definitions: list[Definition]

    @property
    def has_support(self) -> bool:
        return self.statement.dual.layouts[0].ambiguity_set.support is not None


@contextmanager
def user_model(model: Any) -> Iterator["UserModel"]:
    """The model as it stands now. Inside the context its blocks are stated for their current radii."""
    require_supported(model)
    blocks = [block for block in model.block_data_objects(active=True) if isinstance(block, RiskData)]
    with ExitStack() as stack:
        yield UserModel(model, {block: stack.enter_context(block.stated_exactly()) for block in blocks})


class UserModel:
    """`blocks` are in an order in which no loss holds the bound of a later block."""

    def __init__(self, model: Any, statements: dict[RiskData, Statement]) -> None:
        self.model = model
        duals = [statement.dual.block for statement in statements.values()]
        own_variables = [variable for block in statements for variable in block.own_variables]
        self._block_numbers = {id(inner): n for n, dual in enumerate(duals) for inner in dual.block_data_objects()}
        self._own_ids = set(map(id, own_variables))
        self.used_variables = self._checked_variables(list(statements))
        self.compiled = Compiled(model, duals, own_variables)
        self.program = self.compiled.program
        self.blocks = self._compiled_blocks(statements)
        self.is_auxiliary = np.array([variable is None for variable in self.compiled.variables], bool)
        self.is_decision = ~self.program.own_columns & ~self.is_auxiliary

    def decision(self) -> dict[str, Any]:
        """The user's variables by name. One that the model does not use keeps the value that it had."""
        declared = self.model.component_objects(pyo.Var, active=True)
        solved = (self.compiled.variables[column].parent_component() for column in np.flatnonzero(self.is_decision))
        components = {id(variable): variable for variable in (*declared, *solved)}
        decision = {}
        for variable in components.values():
            if id(variable) not in self._own_ids and id(variable.parent_block()) not in self._block_numbers:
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

    def _certain_parts(self, blocks: list[RiskData]) -> Iterator[tuple[str, Any, list[Any]]]:
        """Every expression that the solve takes at face value, with its kind and its component."""
        for constraint in self.model.component_objects(pyo.Constraint, active=True):
            if id(constraint.parent_block()) not in self._block_numbers:
                yield from (("the constraint", each, [each.expr]) for each in constraint.values() if each.active)
        for objective in self.model.component_data_objects(pyo.Objective, active=True):
            yield "the objective", objective, [objective.expr]
        for block in blocks:
            yield "the loss or the radius of", block, [*block.loss_entries, block.inputs.ball.radius]

    def _checked_variables(self, blocks: list[RiskData]) -> list[Any]:
        """Refuse an uncertain Param that would keep its nominal value. Returns the variables in use."""
        declarer = {id(param): block for block in blocks for param in block.inputs.params or ()}
        variables = {}
        for kind, owner, expressions in self._certain_parts(blocks):
            for node in nodes_of(expressions):
                if node.is_variable_type():
                    variables[id(node)] = node
                elif id(node) in declarer:
                    raise _nominal_value_error(node, declarer[id(node)], f"{kind} {owner.name}")
        for variable in variables.values():
            for node in nodes_of([variable.lower, variable.upper]):
                if id(node) in declarer:
                    raise _nominal_value_error(node, declarer[id(node)], f"a bound of {variable.name}")
            parent = variable.parent_block()
            if isinstance(parent, RiskData) and variable is parent.bound and parent not in blocks:
                raise InputError(
                    f"The model uses {variable.name}, but {parent.name} is deactivated, deleted or replaced, so "
                    "nothing defines that bound. Activate the block, or restate what uses the bound."
                )
            if variable.model() is not self.model.model():
                raise InputError(
                    f"The model uses the variable {variable.name}, which belongs to a deleted block or to another "
                    "model. Restate the objective or the constraint that holds it."
                )
            if variable.fixed and variable.value is None:
                raise InputError(f"{variable.name} is fixed, but has no value. Give it one, or unfix it.")
        return list(variables.values())

    def _compiled_blocks(self, statements: dict[RiskData, Statement]) -> list[CompiledBlock]:
        compiled = self.compiled
        columns = [self._bound_column(block) for block in statements]
        block_of_row = np.array([self._block_numbers.get(id(row.parent_block()), -1) for row in compiled.owners], int)
        monotonicity = Monotonicity(compiled, columns, block_of_row)
        dependents = [monotonicity.dependents(number) for number in range(len(columns))]
        blocks = [
            CompiledBlock(block, statement, columns[number], block_of_row == number, dependents[number].definitions)
            for number, (block, statement) in enumerate(statements.items())
        ]
        try:
            readers_first = TopologicalSorter({n: each.blocks for n, each in enumerate(dependents)}).static_order()
            return [blocks[number] for number in reversed(list(readers_first))]
        except CycleError as cycle:
            names = " and ".join(blocks[number].block.name for number in cycle.args[1][1:])
            raise InputError(f"The losses of {names} hold each other's bounds. Break that circle.") from None

    def _bound_column(self, block: RiskData) -> int:
        column = self.compiled.columns.find(block.bound)
        if column is None or block.bound.has_lb() or not block.bound.is_continuous():
            raise InputError(f"{block.bound.name} is fixed or bounded below. Constrain it only from above.")
        return column


def _nominal_value_error(param: Any, block: RiskData, place: str) -> InputError:
    return InputError(
        f"{param.name} is uncertain in {block.name}, but also stands in {place}, where it would keep its nominal "
        "value. If that must hold for most outcomes, state it as a dm.ChanceConstraint. If a cost depends on it, move "
        "the cost into a block's loss and list the Param in uncertain_params. If variables adapt to the outcome, give "
        "each scenario its own and use a dm.ScenarioLoss. If the nominal value is meant, write "
        f"pyo.value({param.name})."
    )


def _admits_value(variable: Any) -> bool:
    value = variable.value
    low, high = bounds_of(variable)
    slack = _FIXED_VALUE_ERROR * max(abs(value), 1)
    return low - slack <= value <= high + slack and (variable.is_continuous() or abs(value - round(value)) <= slack)
