"""Restates a sum whose products are not convex one by one, but may be once they are split up or gathered.

This waits until the sum is to be estimated. Before that, a product may yet become part of a larger one.
"""

from dromodels.models.convexity.atoms import SumOfSquares
from dromodels.models.convexity.entropies import as_entropies, split_logarithm
from dromodels.models.convexity.form import NotProved
from dromodels.models.convexity.graph import Graph
from dromodels.models.convexity.monomial import Factor, Monomial, snapped
from dromodels.models.convexity.norms import as_power_of_norm
from dromodels.models.convexity.products import multiply
from dromodels.models.convexity.quadratics import as_squares
from dromodels.models.convexity.terms import ONE, Sum


def rewrite(graph: Graph, expression: Sum) -> Sum:
    """The same function, with its quadratic part as one sum of squares and its entropies as atoms."""
    expression = _with_products_split(graph, expression)
    monomials = {term: weight for term, weight in expression.coefficients.items() if isinstance(term, Monomial)}
    quadratic = {term: weight for term, weight in monomials.items() if term.is_quadratic}
    entropic = {term: weight for term, weight in monomials.items() if split_logarithm(term) is not None}
    if not quadratic and not entropic:
        return expression
    gathered = quadratic | entropic
    rest = Sum({term: w for term, w in expression.coefficients.items() if term not in gathered}, expression.constant)
    return rest + _as_sum_of_squares(graph, quadratic) + as_entropies(graph, entropic)


def _as_sum_of_squares(graph: Graph, quadratic: dict[Monomial, float]) -> Sum:
    squares = as_squares(quadratic)
    if squares is None:
        raise NotProved(_why_not_convex(quadratic))
    if not squares.entries:
        return squares.remainder
    return graph.term(SumOfSquares, *squares.entries) + squares.remainder


def _why_not_convex(quadratic: dict[Monomial, float]) -> str:
    """Names the negative squares, or else the products of factors that have no square, or else the whole."""
    squares = {term: weight for term, weight in quadratic.items() if len(term.factors) == 1}
    negative = Sum({term: weight for term, weight in squares.items() if weight < 0})
    if not negative.is_constant:
        return f"{negative} is concave"
    squared = {term.arguments[0] for term in squares}
    bilinear = Sum({term: weight for term, weight in quadratic.items() if not squared.issuperset(term.arguments)})
    if not bilinear.is_constant:
        return f"{bilinear} is not convex"
    return f"{Sum(dict(quadratic.items()))} is not convex: its matrix has a negative eigenvalue"


def _with_products_split(graph: Graph, expression: Sum) -> Sum:
    finished = []
    waiting = [expression]
    while waiting:
        current = waiting.pop()
        kept = {}
        for term, weight in current.coefficients.items():
            pieces = _split(graph, term) if isinstance(term, Monomial) else None
            if pieces is None:
                kept[term] = weight
            else:
                waiting.append(weight * pieces)
        finished.append((1.0, Sum(kept, current.constant)))
    return Sum.total(finished)


def _split(graph: Graph, term: Monomial) -> Sum | None:
    """Another form of a product that is no atom as it stands, or None."""
    if term.is_quadratic:
        return _with_one_base(graph, term)
    if term.has_convex_exponents or term.has_concave_exponents or split_logarithm(term) is not None:
        return None
    return _with_one_base(graph, term) or _with_norm_above(graph, term) or _distributed(graph, term)


def _with_one_base(graph: Graph, term: Monomial) -> Sum | None:
    """(kb + r) bᵖ = k bᵖ⁺¹ + r bᵖ. So x/(c + x) = 1 − c/(c + x), and x (a − x) = ax − x²."""
    if len(term.factors) != 2:
        return None
    for power, linear in (term.factors, term.factors[::-1]):
        division = linear.base.divided_by(power.base) if linear.exponent == 1 else None
        if division is not None:
            quotient, remainder = division
            higher = Factor(power.base, snapped(power.exponent + 1))
            return quotient * multiply(graph, [higher]) + remainder * multiply(graph, [power])
    return None


def _with_norm_above(graph: Graph, term: Monomial) -> Sum | None:
    """(x² + y²)/z = ‖(x, y)‖²/z."""
    if len(term.numerator) != 1 or term.numerator[0].base.is_affine:
        return None
    base, exponent = term.numerator[0]
    norm = as_power_of_norm(graph, base)
    if norm is None:
        return None
    return multiply(graph, [Factor(norm.base, snapped(norm.exponent * exponent)), *term.denominator])


def _distributed(graph: Graph, term: Monomial) -> Sum | None:
    """a (b + c) = ab + ac, as in x (log x − 1) and (c + x + x²)/x.

    Longer products, and affine factors in several variables, would multiply into very many terms, and none convex.
    """
    if len(term.factors) != 2:
        return None
    orders = [term.factors, term.factors[::-1]]
    for (base, exponent), other in sorted(orders, key=lambda order: order[0].base.is_affine):
        if exponent != 1 or base.only_term is not None or (base.is_affine and len(base.coefficients) > 1):
            continue
        parts = [(base.constant, ONE), *((weight, Sum({part: 1.0})) for part, weight in base.coefficients.items())]
        return Sum.total((weight, multiply(graph, [Factor(part, 1.0), other])) for weight, part in parts)
    return None
