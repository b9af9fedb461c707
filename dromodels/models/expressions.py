"""Small questions about Pyomo expressions."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from pyomo.core.expr.numeric_expr import DivisionExpression, NegationExpression, ProductExpression, SumExpression

from dromodels.inputs import Expr, is_symbolic


def value_or_nan(expression: Expr) -> float:
    """The expression at its variables' values. It is NaN outside its domain."""
    try:
        value = expression() if is_symbolic(expression) else expression
    except (ValueError, TypeError, ArithmeticError):
        return math.nan
    return math.nan if value is None or isinstance(value, complex) else value


def terms_size(expression: Expr) -> float:
    """The sum of the magnitudes of the terms that the expression adds up, constants aside."""
    if not is_symbolic(expression) or expression.is_fixed():
        return 0.0
    if expression.is_named_expression_type() or isinstance(expression, SumExpression | NegationExpression):
        return sum(map(terms_size, expression.args))
    if isinstance(expression, ProductExpression | DivisionExpression):
        left, right = expression.args
        if _is_constant(right):
            factor = abs(value_or_nan(right))
            return terms_size(left) * (1 / factor if isinstance(expression, DivisionExpression) else factor)
        if _is_constant(left) and isinstance(expression, ProductExpression):
            return abs(value_or_nan(left)) * terms_size(right)
    return abs(value_or_nan(expression))


def _is_constant(expression: Expr) -> bool:
    return not is_symbolic(expression) or expression.is_fixed()


def nodes_of(expressions: Iterable[Expr]) -> Iterator[Any]:
    """Each Pyomo object in the expressions. A named Expression is entered only once."""
    entered: set[int] = set()
    stack = list(expressions)
    while stack:
        node = stack.pop()
        if not is_symbolic(node) or id(node) in entered:
            continue
        yield node
        if node.is_named_expression_type():
            entered.add(id(node))
        if node.is_expression_type():
            stack += node.args


def named_bodies(expressions: Iterable[Expr]) -> list[tuple[Any, Expr]]:
    """Each named Expression in the expressions, with the body that it has now."""
    return [(node, node.expr) for node in nodes_of(expressions) if node.is_named_expression_type()]
