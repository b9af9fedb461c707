"""Which parts of a model wait for the outcome: whatever holds an uncertain Param or a second-stage variable."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.core.expr.numeric_expr import (
    DivisionExpression,
    MaxExpression,
    MinExpression,
    NegationExpression,
    ProductExpression,
    SumExpression,
)
from pyomo.core.expr.relational_expr import EqualityExpression
from pyomo.core.expr.visitor import polynomial_degree

from dromodels.inputs import Expr, InputError, is_symbolic
from dromodels.models.compiling import only_objective
from dromodels.models.components import require_supported
from dromodels.models.expressions import nodes_of, value_or_nan
from dromodels.models.lazy_dual import duals_unseen
from dromodels.models.risk import risk_blocks
from dromodels.models.uncertain import entries_of
from dromodels.models.used_variables import is_in_dual


class Row(NamedTuple):
    """excess ≤ 0, or excess = 0. It comes from a constraint, or from a variable's bound."""

    owner: Any
    excess: Expr
    is_equality: bool = False

    @property
    def name(self) -> str:
        return self.owner.name if self.owner.ctype is not pyo.Var else f"a bound of {self.owner.name}"


def listed_variables(model: Any, given: Any) -> list[Any]:
    """The entries of Vars, of Blocks, and of any nesting of those in lists."""
    if isinstance(given, BlockData):
        variables = list(given.component_data_objects(pyo.Var))
    elif getattr(given, "ctype", None) is pyo.Var and hasattr(given, "is_indexed"):
        variables = list(given.values()) if given.is_indexed() else [given]
    elif getattr(given, "ctype", None) is pyo.Block and hasattr(given, "values"):
        variables = listed_variables(model, list(given.values()))
    elif isinstance(given, Iterable) and not isinstance(given, str | dict) and not hasattr(type(given), "ctype"):
        variables = [variable for item in given for variable in listed_variables(model, item)]
    else:
        raise InputError(
            f"second_stage_variables holds {given!s:.60}, which is no Var. List the variables themselves and not "
            "their names, such as [model.ship, model.rush], or pass [] if none waits for the outcome."
        )
    require_in_model(model, variables, "second_stage_variables")
    return list({id(variable): variable for variable in variables}.values())


def require_in_model(model: Any, components: Sequence[Any], argument: str) -> None:
    for component in {id(each.parent_component()): each for each in components}.values():
        if component.model() is not model.model():
            raise InputError(
                f"{argument} holds {component.name}, which belongs to another model. If that is the abstract one, or "
                "the original of a clone, take the component from the model that you pass."
            )


def _require_numbers_in_params(model: Any) -> None:
    """A Param can be assigned an expression, but hides it from whoever reads a constraint."""
    for param in model.component_objects(pyo.Param):
        for entry in param.sparse_values() if param.mutable else ():
            if is_symbolic(entry(exception=False)):
                raise InputError(f"The Param {entry.name} holds an expression. Declare it as a pyo.Expression instead.")


class Stages:
    """The model as it stands now. The minimised objective is `first_cost` + `second_cost`.

    `rows` are all that the outcome or the second stage enters: the `constraints`, and the bounds of `bounded`.
    """

    @duals_unseen()
    def __init__(self, model: Any, params: Sequence[Any], variables: Sequence[Any]) -> None:
        require_supported(model)
        self.model = model
        self.params = params
        self.variables = [variable for variable in variables if not variable.fixed]
        self.declared_variables = variables
        self._uncertain = set(map(id, params))
        self._waiting = self._uncertain | set(map(id, self.variables))
        _require_numbers_in_params(model)
        self.objective = only_objective(model)
        self.sign = 1 if self.objective.sense == pyo.minimize else -1
        summands = [(self.waits(summand), summand) for summand in self._summands(self.objective.expr)]
        self.first_cost = self.sign * pyo.quicksum(summand for waits, summand in summands if not waits)
        self.second_cost = self.sign * pyo.quicksum(summand for waits, summand in summands if waits)
        constraints = model.component_data_objects(pyo.Constraint, active=True)
        self.constraints = [each for each in constraints if self.waits(each.expr) and not is_in_dual(each)]
        self.rows = [row for constraint in self.constraints for row in _rows_of(constraint)]
        self.bounded = [each for each in model.component_data_objects(pyo.Var) if self._has_uncertain_bound(each)]
        self.rows += [row for variable in self.bounded for row in self._bound_rows(variable)]
        self._require_nothing_else_waits()

    @property
    def has_linear_first_stage(self) -> bool:
        """Cuts need a first stage that is proved convex, and this is the quick way to know."""
        waiting = set(map(id, self.constraints))
        with duals_unseen():
            constraints = list(self.model.component_data_objects(pyo.Constraint, active=True))
            has_special_sets = any(True for _ in self.model.component_data_objects(pyo.SOSConstraint, active=True))
        bodies = [self.first_cost, *(each.body for each in constraints if id(each) not in waiting)]
        return not has_special_sets and all(polynomial_degree(body) in (0, 1) for body in bodies)

    @property
    def frozen_total(self) -> Row | None:
        """If the objective waits for nothing: an equality that sets one of its variables by the second stage."""
        if is_symbolic(self.second_cost):
            return None
        in_objective = {id(node) for node in nodes_of([self.first_cost]) if node.is_variable_type()}
        equalities = (row for row in self.rows if row.is_equality)
        return next((row for row in equalities if not in_objective.isdisjoint(map(id, row.owner.expr.args))), None)

    def waits(self, expression: Expr) -> bool:
        return any(id(node) in self._waiting for node in nodes_of([expression]))

    def is_uncertain(self, expression: Expr) -> bool:
        return any(id(node) in self._uncertain for node in nodes_of([expression]))

    def first_row_with(self, leaf: Any) -> Row:
        """It is the objective's, if no constraint holds that variable or Param."""
        rows = (row for row in self.rows if any(node is leaf for node in nodes_of([row.excess])))
        return next(rows, Row(self.objective, self.second_cost))

    def certain_bounds(self, variable: Any) -> tuple[float, float]:
        """Those of its bounds that hold no uncertain Param."""
        lower, upper = (
            [value_or_nan(each) for each in side if not self.is_uncertain(each)] for side in _limits(variable)
        )
        if any(map(math.isnan, lower + upper)):
            raise InputError(f"The bounds of {variable.name} cannot be evaluated. Give their parameters values.")
        return max(lower, default=-math.inf), min(upper, default=math.inf)

    def _has_uncertain_bound(self, variable: Any) -> bool:
        return self.is_uncertain(variable.lower) or self.is_uncertain(variable.upper)

    def _bound_rows(self, variable: Any) -> list[Row]:
        lower, upper = (filter(self.is_uncertain, side) for side in _limits(variable))
        return [
            *(Row(variable, limit - variable) for limit in lower),
            *(Row(variable, variable - limit) for limit in upper),
        ]

    def _summands(self, expression: Expr) -> Iterator[Expr]:
        """The terms of a sum, however it is nested, named or scaled."""
        if not (is_symbolic(expression) and expression.is_expression_type()):
            yield expression
        elif isinstance(expression, SumExpression) or expression.is_named_expression_type():
            yield from (summand for argument in expression.args for summand in self._summands(argument))
        elif isinstance(expression, NegationExpression):
            yield from (-summand for summand in self._summands(expression.args[0]))
        elif isinstance(expression, DivisionExpression) and self._is_known(expression.args[1]):
            yield from (summand / expression.args[1] for summand in self._summands(expression.args[0]))
        elif type(expression) is ProductExpression and any(map(self._is_known, expression.args)):
            rest, factor = sorted(expression.args, key=self._is_known)
            yield from (factor * summand for summand in self._summands(rest))
        else:
            yield expression

    def _is_known(self, expression: Expr) -> bool:
        return not is_symbolic(expression) or (expression.is_fixed() and not self.is_uncertain(expression))

    def _require_nothing_else_waits(self) -> None:
        second_stage = self._waiting - self._uncertain
        for special_set in self.model.component_data_objects(pyo.SOSConstraint, active=True):
            if not second_stage.isdisjoint(map(id, special_set.get_variables())):
                raise InputError(f"{special_set.name} holds second-stage variables. State it with binary variables.")
        for block in risk_blocks(self.model):
            if not second_stage.isdisjoint(map(id, nodes_of(entries_of(block.inputs.loss)))):
                raise InputError(
                    f"The loss of {block.name} holds second-stage variables. A block may hold only the first."
                )
        if not any(map(self.is_uncertain, (self.second_cost, *(row.excess for row in self.rows)))):
            raise InputError(
                f"No active constraint, bound or objective holds {self.params[0].parent_component().name}, so nothing "
                "in the model is uncertain. Write the Param itself where it belongs, and not its value."
            )


def _rows_of(constraint: Any) -> Iterator[Row]:
    for smaller, larger in pairwise(constraint.expr.args):
        if not (_is_absent(smaller, -math.inf) or _is_absent(larger, math.inf)):
            yield Row(constraint, smaller - larger, isinstance(constraint.expr, EqualityExpression))


def _is_absent(limit: Expr, infinity: float) -> bool:
    return limit is None or (
        not (is_symbolic(limit) and limit.is_potentially_variable()) and value_or_nan(limit) == infinity
    )


def _limits(variable: Any) -> list[list[Expr]]:
    """The lower limits and the upper ones. Pyomo joins a bound with that of the domain by a maximum or a minimum."""
    sides = (variable.lower, MaxExpression), (variable.upper, MinExpression)
    return [[] if side is None else list(side.args) if isinstance(side, kind) else [side] for side, kind in sides]
