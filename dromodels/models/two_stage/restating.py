"""Sets a model's second stage aside for a while, and lets a block stand for it. The model ends as it began."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyomo.environ as pyo
from pyomo.common.modeling import unique_component_name
from pyomo.core.expr.visitor import ExpressionReplacementVisitor

from dromodels.inputs import Array, Expr, is_symbolic
from dromodels.models.external.editing import deactivated
from dromodels.models.layout import without_collection
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.suffixes import dual_suffixes
from dromodels.models.two_stage.stages import Stages


@contextmanager
def first_stage_only(stages: Stages) -> Iterator[Any]:
    """The model without its objective and all that waits for the outcome. Yields an empty block within it."""
    model = stages.model
    with ExitStack() as undo:
        undo.enter_context(deactivated([stages.objective, *stages.constraints]))
        for variable in stages.bounded:
            undo.callback(setattr, variable, "bounds", (variable.lower, variable.upper))
            variable.bounds = stages.certain_bounds(variable)
        block = pyo.Block(concrete=True)
        model.add_component(unique_component_name(model, "second_stage"), block)
        undo.callback(_remove, block)
        yield block


@duals_unseen()
def _remove(block: Any) -> None:
    model = block.parent_block()
    model.del_component(block)
    for suffix in dual_suffixes(model):
        for constraint in [each for each in suffix if each.model() is not model.model()]:
            suffix.clear_value(constraint)


@without_collection()
def state_outcomes(block: Any, stages: Stages, outcomes: dict[int, Array]) -> dict[int, Expr]:
    """Give each outcome a copy of the second stage, as the user wrote it. Returns the cost of each."""
    block.outcome = pyo.Block(list(outcomes), doc="the second stage of one outcome")
    # Pyomo refuses a constraint that holds only numbers.
    block.zero = pyo.Param(initialize=0, mutable=True)
    bounds = list(map(stages.certain_bounds, stages.variables))
    substitutes: dict[int, Any] = {}
    replacer = ExpressionReplacementVisitor(substitutes, remove_named_expressions=True)
    replacer.substitute = substitutes

    def copied(expression: Expr) -> Expr:
        return replacer.walk_expression(expression) if is_symbolic(expression) else expression

    variable_names = [variable.name for variable in stages.variables]
    row_names = _distinct([row.name for row in stages.rows])
    costs = {}
    for number, outcome in outcomes.items():
        copy = block.outcome[number]
        copy.recourse = pyo.Var(variable_names, dense=True)
        for original, variable, limits in zip(stages.variables, copy.recourse.values(), bounds, strict=True):
            variable.domain = original.domain
            variable.bounds = limits
            substitutes[id(original)] = variable
        substitutes.update(zip(map(id, stages.params), outcome.tolist(), strict=True))
        copy.holds = pyo.Constraint(row_names)
        for name, row in zip(row_names, stages.rows, strict=True):
            excess = copied(row.excess)
            copy.holds[name] = (
                0 if row.is_equality else None,
                excess if is_symbolic(excess) else block.zero + excess,
                0,
            )
        costs[number] = copied(stages.second_cost)
    return costs


def _distinct(names: list[str]) -> list[str]:
    """A constraint with two limits gives two rows, one after the other."""
    return [f"{name} (upper)" if name == before else name for name, before in zip(names, ["", *names], strict=False)]
