"""Reads Pyomo expressions as coefficients on numbered columns."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from pyomo.core.base.var import ScalarVar, VarData
from pyomo.core.expr.numeric_expr import (
    LinearExpression,
    MaxExpression,
    MinExpression,
    MonomialTermExpression,
    NegationExpression,
    ProductExpression,
    SumExpression,
)
from pyomo.core.expr.visitor import identify_variables
from pyomo.repn import generate_standard_repn
from scipy import sparse

from dromodels.inputs import Expr, InputError
from dromodels.models.expressions import nodes_of

_VARIABLES = (VarData, ScalarVar)
_NUMBERS = (float, int)


class LinearForm(NamedTuple):
    """Σ values[k] · column columns[k] + constant + nonlinear. A column may occur twice."""

    columns: list[int]
    values: list[float]
    constant: float
    nonlinear: Expr | None = None


class Columns:
    """Gives each free variable a column when it is first met. Auxiliary columns have None as their variable."""

    def __init__(self) -> None:
        self.variables: list[Any] = []
        self.auxiliary_bounds: dict[int, tuple[float, float]] = {}
        self._numbers: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.variables)

    def of(self, variable: Any) -> int:
        if id(variable) not in self._numbers:
            self._numbers[id(variable)] = len(self.variables)
            self.variables.append(variable)
        return self._numbers[id(variable)]

    def find(self, variable: Any) -> int | None:
        return self._numbers.get(id(variable))

    def add_auxiliary(self, lower: float = -math.inf, upper: float = math.inf) -> int:
        self.auxiliary_bounds[len(self.variables)] = (lower, upper)
        self.variables.append(None)
        return len(self.variables) - 1

    def read(self, expression: Expr, owner: Any) -> LinearForm:
        """The expression with its Params and fixed variables at their values. Errors name `owner`."""
        columns: list[int] = []
        values: list[float] = []
        constant = self._collect(expression, 1.0, columns, values)
        if constant is not None:
            return LinearForm(columns, values, constant)
        try:
            form = generate_standard_repn(expression, quadratic=False)
        except (ValueError, TypeError, ArithmeticError) as error:
            if _is_beyond_pyomos_walker(expression):
                return self._as_nonlinear(expression)
            raise InputError(f"{owner} cannot be evaluated ({error}). Give its parameters values.") from None
        columns = [self.of(variable) for variable in form.linear_vars]
        for variable in form.nonlinear_vars:
            self.of(variable)
        return LinearForm(columns, list(form.linear_coefs), form.constant, form.nonlinear_expr)

    def _as_nonlinear(self, expression: Expr) -> LinearForm:
        for variable in identify_variables(expression, include_fixed=False):
            self.of(variable)
        return LinearForm([], [], 0.0, expression)

    def _collect(self, expression: Expr, factor: float, columns: list[int], values: list[float]) -> float | None:
        """Add the terms of a plain sum, and return its constant; None for anything else.

        Nearly every row is such a sum, and this is three times as fast as Pyomo's general walker.
        """
        kind = type(expression)
        if kind is NegationExpression:
            return self._collect(expression.args[0], -factor, columns, values)
        if kind is ProductExpression and type(expression.args[0]) is float:
            return self._collect(expression.args[1], factor * expression.args[0], columns, values)
        constant = 0.0
        for term in expression.args if kind is LinearExpression or kind is SumExpression else (expression,):
            coefficient, variable = term.args if type(term) is MonomialTermExpression else (1.0, term)
            if type(variable) in _VARIABLES and type(coefficient) in _NUMBERS and not variable.fixed:
                column = self._numbers.get(id(variable))
                columns.append(self.of(variable) if column is None else column)
                values.append(factor * coefficient)
            elif type(term) in _NUMBERS:
                constant += factor * term
            else:
                inner = None if term is expression else self._collect(term, factor, columns, values)
                if inner is None:
                    return None
                constant += inner
        return constant


def _is_beyond_pyomos_walker(expression: Expr) -> bool:
    """Whether the expression has all its data, but holds a maximum or a minimum."""
    nodes = list(nodes_of([expression]))
    data = [node for node in nodes if not node.is_expression_type() and node.is_fixed()]
    if any(node(exception=False) is None for node in data):
        return False
    return any(isinstance(node, MaxExpression | MinExpression) for node in nodes)


class SparseRows:
    """A sparse matrix under construction."""

    def __init__(self) -> None:
        self._starts = [0]
        self._columns: list[int] = []
        self._values: list[float] = []

    def __len__(self) -> int:
        return len(self._starts) - 1

    def add(self, columns: Iterable[int], values: Iterable[float]) -> None:
        self._columns += columns
        self._values += values
        self._starts.append(len(self._columns))

    def matrix(self, n_columns: int) -> sparse.csr_array:
        parts = np.array(self._values, float), np.array(self._columns, np.int32), np.array(self._starts, np.int32)
        matrix = sparse.csr_array(parts, shape=(len(self), n_columns))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix
