"""Reads a Pyomo expression that is affine in the uncertain Params, and in the variables, as numbers.

One pass gives every slope, where symbolic differentiation would build an expression for each. The numbers hold until
something that was copied changes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pyomo.core.base.var import ScalarVar, VarData
from pyomo.core.expr.numeric_expr import (
    DivisionExpression,
    MonomialTermExpression,
    NegationExpression,
    NPV_ProductExpression,
    ProductExpression,
    SumExpression,
)
from pyomo.repn import generate_standard_repn

from dromodels.inputs import Expr, is_symbolic
from dromodels.models.convexity import Affine
from dromodels.models.expressions import named_bodies, nodes_of, value_or_nan

_VARIABLES = (VarData, ScalarVar)
_NUMBERS = (float, int, np.float64)
_PRODUCTS = (MonomialTermExpression, NPV_ProductExpression)

# The coefficient of each product, by the uncertain Param's column and then by the variable's number.
Products = dict[int, dict[int, float]]
# In either place, the factor that is just 1.
ONE = -1


class NotBilinear(Exception):
    """The expression is not affine in both, or not in a form that shows it."""


@dataclass
class Copied:
    """What a reading depends on, beside the expression itself."""

    free_variables: list[Any] = field(default_factory=list)
    bodies: list[tuple[Any, Expr]] = field(default_factory=list)
    # Mutable Params and fixed variables.
    values: list[tuple[Any, float | None]] = field(default_factory=list)

    @property
    def is_edited(self) -> bool:
        return (
            any(variable.fixed for variable in self.free_variables)
            or any(named.expr is not body for named, body in self.bodies)
            or any(not leaf.is_fixed() or leaf(exception=False) != value for leaf, value in self.values)
        )


class BilinearReader:
    """Numbers the free variables in the order in which it meets them."""

    def __init__(self) -> None:
        self.copied = Copied()
        self._numbers: dict[int, int] = {}
        self._columns: dict[int, int] = {}

    def read(self, expression: Expr, uncertain_params: Sequence[Any] = ()) -> dict[int, Affine | float]:
        """The slope on each uncertain Param that occurs, by its position; and the intercept, under ONE."""
        self._columns = {id(param): column for column, param in enumerate(uncertain_params)}
        try:
            products = self._products(expression)
        except (NotBilinear, RecursionError):
            raise NotBilinear(expression) from None
        return {ONE: 0.0} | {column: _affine(terms) for column, terms in products.items()}

    def _watch(self, expression: Expr) -> None:
        """Note all that the expression depends on."""
        self.copied.bodies += named_bodies([expression])
        for node in nodes_of([expression]):
            if not node.is_expression_type() and node.is_fixed():
                self._value_of(node)

    def _products(self, node: Expr) -> Products:
        products: Products = {}
        self._add(node, 1.0, products)
        return products

    def _add(self, node: Expr, factor: float, total: Products) -> None:
        if not is_symbolic(node):
            _add_term(total, ONE, ONE, factor * node)
        elif isinstance(node, SumExpression):
            self._add_sum(node.args, factor, total)
        elif not node.is_expression_type():
            self._add_leaf(node, factor, total)
        elif isinstance(node, ProductExpression):
            self._add_product(node.args[0], node.args[1], factor, total)
        elif isinstance(node, NegationExpression):
            self._add(node.args[0], -factor, total)
        elif node.is_named_expression_type() and node.expr is not None:
            self.copied.bodies.append((node, node.expr))
            self._add(node.expr, factor, total)
        elif isinstance(node, DivisionExpression):
            self._add(node.args[0], factor / self._divisor(node.args[1]), total)
        else:
            self._add_other(node, factor, total)

    def _add_sum(self, terms: Sequence[Expr], factor: float, total: Products) -> None:
        certain = total.setdefault(ONE, {})
        for term in terms:
            # Nearly every term is a number times a free variable or an uncertain Param.
            coefficient, leaf = term.args if type(term) in _PRODUCTS else (1.0, term)
            if type(coefficient) not in _NUMBERS:
                self._add(term, factor, total)
            elif type(leaf) in _VARIABLES and not leaf.fixed:
                number = self._numbers.get(id(leaf)) or self._number_of(leaf)
                certain[number] = certain.get(number, 0.0) + factor * coefficient
            elif id(leaf) in self._columns:
                _add_term(total, self._columns[id(leaf)], ONE, factor * coefficient)
            else:
                self._add(leaf, factor * coefficient, total)

    def _add_leaf(self, leaf: Any, factor: float, total: Products) -> None:
        if id(leaf) in self._columns:
            _add_term(total, self._columns[id(leaf)], ONE, factor)
        elif leaf.is_fixed():
            _add_term(total, ONE, ONE, factor * self._value_of(leaf))
        elif isinstance(leaf, _VARIABLES):
            _add_term(total, ONE, self._number_of(leaf), factor)
        else:
            raise NotBilinear

    def _add_product(self, left: Expr, right: Expr, factor: float, total: Products) -> None:
        if not is_symbolic(left):
            self._add(right, factor * left, total)
            return
        sides = [self._products(left), self._products(right)]
        # One side may hold variables, and one side uncertain Params.
        without_variables, other = sorted(sides, key=_has_variables)
        if _has_variables(without_variables) or all(map(_is_uncertain, sides)):
            raise NotBilinear
        for other_column, terms in other.items():
            # A total of outcomes gives many columns the same multiple, which is worked out once.
            multiples: dict[float, dict[int, float]] = {}
            for column, constants in without_variables.items():
                scale = factor * constants.get(ONE, 0.0)
                if scale and scale not in multiples:
                    multiples[scale] = _scaled(terms, scale)
                if scale:
                    _add_terms(total, max(column, other_column), multiples[scale])

    def _divisor(self, node: Expr) -> float:
        products = self._products(node)
        if _has_variables(products) or _is_uncertain(products):
            raise NotBilinear
        return products.get(ONE, {}).get(ONE) or math.nan

    def _add_other(self, node: Expr, factor: float, total: Products) -> None:
        """Such as a power or a function, which Pyomo can read if it holds nothing uncertain."""
        if any(id(inner) in self._columns for inner in nodes_of([node])):
            raise NotBilinear
        self._watch(node)
        if node.is_fixed():
            _add_term(total, ONE, ONE, factor * value_or_nan(node))
            return
        try:
            form = generate_standard_repn(node, quadratic=False)
        except (ValueError, TypeError, ArithmeticError):
            raise NotBilinear from None
        if form.nonlinear_expr is not None:
            raise NotBilinear
        terms = dict(zip(map(self._number_of, form.linear_vars), form.linear_coefs, strict=True))
        _add_terms(total, ONE, _scaled(terms | {ONE: form.constant}, factor))

    def _number_of(self, variable: Any) -> int:
        number = self._numbers.get(id(variable))
        if number is None:
            number = self._numbers[id(variable)] = len(self._numbers)
            self.copied.free_variables.append(variable)
        return number

    def _value_of(self, leaf: Any) -> float:
        value = leaf(exception=False)
        self.copied.values.append((leaf, value))
        return math.nan if value is None else value


def _add_term(total: Products, column: int, number: int, coefficient: float) -> None:
    terms = total.setdefault(column, {})
    terms[number] = terms.get(number, 0.0) + coefficient


def _scaled(terms: dict[int, float], factor: float) -> dict[int, float]:
    return {number: factor * coefficient for number, coefficient in terms.items()}


def _add_terms(total: Products, column: int, terms: dict[int, float]) -> None:
    earlier = total.setdefault(column, {})
    sums = {number: earlier[number] + terms[number] for number in earlier.keys() & terms.keys()}
    earlier.update(terms)
    earlier.update(sums)


def _has_variables(products: Products) -> bool:
    return any(len(terms) > (ONE in terms) for terms in products.values())


def _is_uncertain(products: Products) -> bool:
    return len(products) > (ONE in products)


def _affine(terms: dict[int, float]) -> Affine | float:
    constant = float(terms.pop(ONE, 0.0))
    return Affine(terms, constant) if terms else constant
