"""The walk over a Pyomo expression, which turns it into a `Sum` with its parameters' present values."""

import math
from collections.abc import Callable, Generator
from typing import Any

from pyomo.common.numeric_types import native_types, value
from pyomo.core.base.var import VarData
from pyomo.core.expr.numeric_expr import (
    DivisionExpression,
    Expr_ifExpression,
    MaxExpression,
    MinExpression,
    MonomialTermExpression,
    NegationExpression,
    PowExpression,
    ProductExpression,
    SumExpression,
    UnaryFunctionExpression,
)
from pyomo.core.expr.relational_expr import InequalityExpression

from dromodels.inputs import Expr
from dromodels.models.convexity import functions
from dromodels.models.convexity.form import NotProved
from dromodels.models.convexity.graph import Graph
from dromodels.models.convexity.monomial import Factor
from dromodels.models.convexity.products import multiply, multiply_variables, power
from dromodels.models.convexity.terms import ONE, Sum

# A step yields each subexpression that it needs, and is sent that subexpression's sum.
Step = Generator[Expr, Sum, Sum]

_FUNCTIONS: dict[str, Callable[..., Sum]] = {
    "abs": functions.absolute,
    "cosh": functions.hyperbolic_cosine,
    "exp": functions.exponential,
    "log": functions.logarithm,
    "log10": functions.decimal_logarithm,
    "max": functions.maximum,
    "min": functions.minimum,
    "sqrt": lambda graph, argument: power(graph, argument, 0.5),
}


def read(graph: Graph, expression: Expr) -> Sum:
    """Runs the steps on a stack of its own, since an expression can be deeper than Python's."""
    reader = _Reader(graph)
    known: dict[int, Sum] = {}
    stack = [(expression, reader.linear(expression))]
    answer: Any = None
    while stack:
        node, step = stack[-1]
        try:
            needed = step.send(answer)
        except StopIteration as finished:
            answer = _finite(finished.value)
            known[id(node)] = answer
            stack.pop()
            continue
        answer = known.get(id(needed)) or reader.leaf(needed)
        if answer is None:
            stack.append((needed, reader.step(needed)))
    return answer


class _Reader:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._named_before: set[int] = set()

    def leaf(self, node: Expr) -> Sum | None:
        if _is_number(node):
            return Sum(constant=_number(node))
        return self.graph.variable(node) if node.is_variable_type() else None

    def step(self, node: Expr) -> Step:
        if node.is_named_expression_type() or _linear_parts(node) is not None:
            return self.linear(node)
        if isinstance(node, ProductExpression | DivisionExpression):
            return self._product(node)
        if isinstance(node, PowExpression):
            return self._power(node)
        if isinstance(node, Expr_ifExpression):
            return self._choice(node)
        return self._function(node)

    def linear(self, root: Expr) -> Step:
        """Carries the weights down through sums and multiples, so that nested sums are not copied at each level."""
        parts = []
        waiting = [(1.0, root)]
        while waiting:
            weight, node = waiting.pop()
            pair = _variable_pair(node)
            if pair is not None:
                coefficient, left, right = pair
                product = multiply_variables(self.graph, self.graph.variable(left), self.graph.variable(right))
                parts.append((weight * coefficient, product))
                continue
            inner = None if _is_number(node) else self._parts(node, is_root=node is root)
            if inner is None:
                parts.append((weight, (yield node)))
            else:
                waiting += [(weight * factor, part) for factor, part in reversed(inner)]
        return Sum.total(parts)

    def _parts(self, node: Expr, is_root: bool) -> list[tuple[float, Expr]] | None:
        """A named expression that comes again gets a step of its own, whose sum is remembered."""
        if not node.is_named_expression_type():
            return _linear_parts(node)
        if node.expr is None:
            raise NotProved(f"{node.name} has no expression")
        if id(node) in self._named_before and not is_root:
            return None
        self._named_before.add(id(node))
        return [(1.0, node.expr)]

    def _product(self, root: Expr) -> Step:
        factors = []
        waiting = [root]
        while waiting:
            node = waiting.pop()
            if isinstance(node, ProductExpression):
                waiting += reversed(node.args)
            elif isinstance(node, DivisionExpression):
                divisor = yield node.args[1]
                factors.append(Factor(power(self.graph, divisor, -1.0), 1.0))
                waiting.append(node.args[0])
            else:
                factors.append(Factor((yield node), 1.0))
        return multiply(self.graph, factors)

    def _power(self, node: Expr) -> Step:
        base = yield node.args[0]
        exponent = yield node.args[1]
        if exponent.is_constant:
            return power(self.graph, base, exponent.constant)
        if not base.is_constant or base.constant <= 0:
            raise NotProved(f"({base})**({exponent}) has a variable exponent, and its base is not a positive number")
        return ONE if base.constant == 1 else functions.exponential(self.graph, math.log(base.constant) * exponent)

    def _choice(self, node: Expr) -> Step:
        """Expr_if with a fixed condition, or one that picks the larger or the smaller of two affine branches."""
        condition, chosen, otherwise = node.args
        if type(condition) in native_types or condition.is_fixed():
            return (yield chosen if _number(condition) else otherwise)
        first = yield chosen
        second = yield otherwise
        if isinstance(condition, InequalityExpression) and first.is_affine and second.is_affine:
            smaller = yield condition.args[0]
            larger = yield condition.args[1]
            division = (first - second).divided_by(larger - smaller)
            if division is not None and division[1] == 0:
                extreme = functions.maximum if division[0] > 0 else functions.minimum
                return extreme(self.graph, first, second)
        raise NotProved(f"an Expr_if between {first} and {second} is not the larger or the smaller of two linear terms")

    def _function(self, node: Expr) -> Step:
        if not isinstance(node, UnaryFunctionExpression | MaxExpression | MinExpression):
            if node.is_fixed():
                return Sum(constant=_number(node))
            raise NotProved(f"{node.getname()} is not a function that is known to be convex or concave")
        arguments = []
        for argument in node.args:
            arguments.append((yield argument))
        if all(argument.is_constant for argument in arguments):
            numbers = tuple(argument.constant for argument in arguments)
            return Sum(constant=_number(node.create_node_with_local_data(numbers)))
        if node.getname() not in _FUNCTIONS:
            raise NotProved(f"{node.getname()}({arguments[0]}) is not known to be convex or concave")
        return _FUNCTIONS[node.getname()](self.graph, *arguments)


def _linear_parts(node: Expr) -> list[tuple[float, Expr]] | None:
    """The weighted parts of a sum, a negation, or a product or quotient with a number. None for other nodes."""
    if isinstance(node, SumExpression):
        return [(1.0, argument) for argument in node.args]
    if isinstance(node, NegationExpression):
        return [(-1.0, node.args[0])]
    if isinstance(node, ProductExpression):
        left, right = node.args
        if _is_number(left):
            return [(_number(left), right)]
        if _is_number(right):
            return [(_number(right), left)]
    if isinstance(node, DivisionExpression) and _is_number(node.args[1]):
        divisor = _number(node.args[1])
        if divisor != 0:
            return [(1 / divisor, node.args[0])]
    return None


def _variable_pair(node: Expr) -> tuple[float, Expr, Expr] | None:
    """The c, x and y of c*x*y, which is nearly every term of a covariance sum."""
    if type(node) is not ProductExpression:
        return None
    coefficient = 1.0
    variables = []
    for argument in node.args:
        if type(argument) is MonomialTermExpression:
            coefficient *= _number(argument.args[0])
            argument = argument.args[1]
        if not isinstance(argument, VarData) or argument.fixed:
            return None
        variables.append(argument)
    return coefficient, variables[0], variables[1]


def _is_number(node: Expr) -> bool:
    if type(node) in native_types or not hasattr(node, "is_potentially_variable"):
        return True
    return not node.is_potentially_variable() or (node.is_variable_type() and node.fixed)


def _number(node: Expr) -> float:
    try:
        number = float(node if type(node) in native_types else value(node, exception=False))
    except (ArithmeticError, TypeError, ValueError):
        raise NotProved(f"{node} cannot be evaluated") from None
    if not math.isfinite(number):
        raise NotProved(f"a coefficient is {number}")
    return number


def _finite(expression: Sum) -> Sum:
    if not expression.is_finite:
        raise NotProved(f"{expression} has a coefficient that is too large")
    return expression
