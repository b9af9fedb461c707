"""abs, max, exp and log of sums, each in the form that leaves most to be proved."""

import math

from dromodels.models.convexity.atoms import Absolute, Exponential, Logarithm, LogSumExp, Maximum
from dromodels.models.convexity.graph import Graph
from dromodels.models.convexity.monomial import Monomial
from dromodels.models.convexity.terms import Sum, Variable


def absolute(graph: Graph, argument: Sum) -> Sum:
    if argument.range.is_nonnegative:
        return argument
    if argument.range.is_nonpositive:
        return -argument
    return graph.term(Absolute, argument)


def maximum(graph: Graph, *pieces: Sum) -> Sum:
    highest = max(pieces, key=lambda piece: piece.range.lower)
    if all(piece is highest or piece.range.upper <= highest.range.lower for piece in pieces):
        return highest
    return graph.term(Maximum, *pieces)


def minimum(graph: Graph, *pieces: Sum) -> Sum:
    return -maximum(graph, *(-piece for piece in pieces))


def as_one_maximum(graph: Graph, argument: Sum) -> Sum:
    """a + max(b, c) as max(a + b, a + c), whose range is tighter. It shows that (x + abs(x))/2 is not negative."""
    nonlinear = [term for term in argument.coefficients if not isinstance(term, Variable)]
    if len(nonlinear) != 1 or not isinstance(nonlinear[0], Maximum):
        return argument
    weight = argument.coefficients[nonlinear[0]]
    rest = argument - Sum({nonlinear[0]: weight})
    if rest.is_constant:
        return argument
    extreme = maximum if weight > 0 else minimum
    return extreme(graph, *(rest + weight * piece for piece in nonlinear[0].arguments))


def exponential(graph: Graph, argument: Sum) -> Sum:
    return graph.term(Exponential, argument)


def hyperbolic_cosine(graph: Graph, argument: Sum) -> Sum:
    return 0.5 * (exponential(graph, argument) + exponential(graph, -argument))


def logarithm(graph: Graph, argument: Sum) -> Sum:
    """log(c Π aᵢ^pᵢ) = log c + Σ pᵢ log aᵢ, if the product is positive only where every aᵢ is."""
    term = argument.only_term
    if not isinstance(term, Monomial) or argument.coefficients[term] < 0:
        return _logarithm_of_sum(graph, argument)
    signed = [factor for factor in term.factors if not factor.has_nonnegative_base]
    if len(signed) > 1 or any(factor.is_even for factor in signed):
        return _logarithm_of_sum(graph, argument)
    logarithms = Sum.total((exponent, _logarithm_of_sum(graph, base)) for base, exponent in term.factors)
    return logarithms + math.log(argument.coefficients[term])


def decimal_logarithm(graph: Graph, argument: Sum) -> Sum:
    return logarithm(graph, argument) * (1 / math.log(10))


def _logarithm_of_sum(graph: Graph, argument: Sum) -> Sum:
    """log(c + Σ wᵢ exp(aᵢ)) with c ≥ 0 and wᵢ > 0 is a log-sum-exp. Anything else is a plain logarithm."""
    parts = argument.coefficients.items()
    if argument.constant < 0 or not all(isinstance(term, Exponential) and weight > 0 for term, weight in parts):
        graph.require_positive(argument)
        return graph.term(Logarithm, argument)
    exponents = [term.arguments[0] + math.log(weight) for term, weight in parts]
    if argument.constant > 0:
        exponents.append(Sum(constant=math.log(argument.constant)))
    return exponents[0] if len(exponents) == 1 else graph.term(LogSumExp, *exponents)
