"""Finds the norm of which a sum is a power."""

from dromodels.models.convexity import quadratics
from dromodels.models.convexity.atoms import Norm
from dromodels.models.convexity.functions import absolute
from dromodels.models.convexity.graph import Graph
from dromodels.models.convexity.monomial import Factor, Monomial
from dromodels.models.convexity.terms import Sum


def as_power_of_norm(graph: Graph, expression: Sum) -> Factor | None:
    """‖a‖ₚ and p with expression = ‖a‖ₚᵖ and p > 1, if there are such.

    The expression may hold powers wᵢ|aᵢ|ᵖ and a constant, none negative. For p = 2 it may also hold a quadratic that
    is nowhere negative.
    """
    powers = {
        term: term.factors[0] for term in expression.coefficients if isinstance(term, Monomial) and _is_power(term)
    }
    rest = Sum({term: w for term, w in expression.coefficients.items() if term not in powers}, expression.constant)
    orders = {factor.exponent for factor in powers.values()}
    if not rest.is_constant:
        orders.add(2.0)
    if len(orders) != 1 or any(expression.coefficients[term] < 0 for term in powers):
        return None
    order = orders.pop()
    entries = _entries_of_rest(rest, order)
    if entries is None:
        return None
    entries += [expression.coefficients[term] ** (1 / order) * factor.base for term, factor in powers.items()]
    if len(entries) > 1:
        return Factor(graph.term(Norm, order, *entries), order)
    return Factor(absolute(graph, entries[0]) if entries else Sum(), order)


def _is_power(term: Monomial) -> bool:
    """Whether the term is |a|ᵖ with p > 1, and no part of a quadratic."""
    factor = term.factors[0]
    if len(term.factors) > 1 or term.is_quadratic:
        return False
    return factor.exponent > 1 and (factor.is_even or factor.has_nonnegative_base)


def _entries_of_rest(rest: Sum, order: float) -> list[Sum] | None:
    if not rest.is_constant:
        return quadratics.as_squares_alone(rest)
    if rest.constant < 0:
        return None
    return [Sum(constant=rest.constant ** (1 / order))] if rest.constant > 0 else []
