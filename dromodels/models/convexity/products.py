"""Products and powers of sums, gathered into one monomial with as few factors as possible."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress

from dromodels.models.convexity.atoms import Absolute, Exponential
from dromodels.models.convexity.form import NotProved
from dromodels.models.convexity.functions import absolute, as_one_maximum, exponential
from dromodels.models.convexity.graph import Graph
from dromodels.models.convexity.monomial import Factor, Monomial, snapped
from dromodels.models.convexity.norms import as_power_of_norm
from dromodels.models.convexity.terms import Sum, Term


def power(graph: Graph, base: Sum, exponent: float) -> Sum:
    """base**exponent. The conditions under which it is defined go into the graph's domain."""
    if base.is_constant:
        return Sum(constant=_number_power(base.constant, exponent))
    if exponent == 1:
        return base
    return multiply(graph, _factors_of_power(graph, Factor(base, exponent)))


def multiply(graph: Graph, factors: Iterable[Factor]) -> Sum:
    """The product of factors whose conditions are already in the graph's domain."""
    scale = 1.0
    kept = []
    for factor in _merged(_with_one_exponential(graph, _unpacked(factors))):
        if factor.base.is_constant:
            scale *= _number_power(factor.base.constant, factor.exponent)
        elif factor.exponent != 0:
            weight, factor = _normalised(factor)
            scale *= weight
            kept.append(factor)
    if not kept:
        return Sum(constant=scale)
    if len(kept) == 1 and kept[0].exponent == 1:
        return scale * kept[0].base
    return scale * graph.unordered_term(Monomial, *kept)


def multiply_variables(graph: Graph, left: Sum, right: Sum) -> Sum:
    """A shortcut for the many products of a double sum, few of which leave anything to simplify."""
    if left is right or left.range.is_nonpositive or right.range.is_nonpositive:
        return multiply(graph, [Factor(left, 1.0), Factor(right, 1.0)])
    return graph.unordered_term(Monomial, Factor(left, 1.0), Factor(right, 1.0))


def _factors_of_power(graph: Graph, whole: Factor) -> list[Factor]:
    term = whole.base.only_term
    if isinstance(term, Monomial) and _distributes(whole, term):
        factors = [_raised(graph, factor, whole.exponent) for factor in term.factors]
        return [_number(whole.base.coefficients[term], whole.exponent), *factors]
    if isinstance(term, Exponential) and whole.base.coefficients[term] > 0:
        return [whole]
    base = as_one_maximum(graph, whole.base)
    # A norm makes a root convex, and shows the sign of a quadratic where its range does not.
    if whole.exponent > 0 and not base.is_affine and (whole.exponent < 1 or not base.range.is_nonnegative):
        norm = as_power_of_norm(graph, base)
        if norm is not None:
            return [Factor(norm.base, snapped(norm.exponent * whole.exponent))]
    return [_raised(graph, Factor(base, 1.0), whole.exponent)]


def _distributes(whole: Factor, term: Monomial) -> bool:
    """Whether (c Π aᵢ^pᵢ)^q is c^q Π (aᵢ^pᵢ)^q, and is defined at the same points."""
    if not whole.is_fractional:
        return True
    if whole.base.coefficients[term] < 0:
        return False
    return len(term.factors) == 1 or all(factor.is_even or factor.has_nonnegative_base for factor in term.factors)


def _raised(graph: Graph, factor: Factor, exponent: float) -> Factor:
    """(a^p)^q as one factor, with the condition that it puts on a."""
    base = factor.base
    is_root = exponent % 1 != 0
    if is_root and factor.is_even:
        base = absolute(graph, base)
    if exponent < 0:
        _require_nonzero(graph, base, is_nonnegative=is_root or factor.is_fractional)
    elif is_root:
        graph.require_nonnegative(base)
    return Factor(base, snapped(factor.exponent * exponent))


def _require_nonzero(graph: Graph, divisor: Sum, is_nonnegative: bool) -> None:
    if is_nonnegative or divisor.range.is_nonnegative:
        graph.require_positive(divisor)
    elif divisor.range.is_nonpositive:
        graph.require_positive(-divisor)
    else:
        raise NotProved(f"the divisor {divisor} can have either sign within the variables' bounds")


def _unpacked(factors: Iterable[Factor]) -> Iterator[Factor]:
    for factor in factors:
        term = factor.base.only_term
        if isinstance(term, Monomial) and factor.exponent == 1:
            yield _number(factor.base.coefficients[term], 1.0)
            yield from term.factors
        else:
            yield factor


def _with_one_exponential(graph: Graph, factors: Iterable[Factor]) -> Iterator[Factor]:
    """Π exp(aᵢ)^pᵢ = exp(Σ pᵢaᵢ)."""
    arguments = []
    for factor in factors:
        term = factor.base.only_term
        if isinstance(term, Exponential):
            arguments.append((factor.exponent, term.arguments[0]))
            yield _number(factor.base.coefficients[term], factor.exponent)
        else:
            yield factor
    if arguments:
        yield Factor(exponential(graph, Sum.total(arguments)), 1.0)


def _merged(factors: Iterable[Factor]) -> Iterator[Factor]:
    """aᵖ (ka)^q = k^q a^(p + q). The highest power keeps its base, so that x (x/1000)⁴ keeps its moderate size."""
    by_terms: dict[frozenset[Term], list[Factor]] = {}
    for factor in sorted(factors, key=lambda factor: -abs(factor.exponent)):
        if factor.base.is_constant:
            yield factor
            continue
        similar = by_terms.setdefault(factor.base.terms, [])
        for place, earlier in enumerate(similar):
            ratio, remainder = factor.base.divided_by(earlier.base) or (0.0, math.inf)
            if remainder == 0 and (ratio > 0 or not factor.is_fractional):
                similar[place] = Factor(earlier.base, snapped(earlier.exponent + factor.exponent))
                yield _number(ratio, factor.exponent)
                break
        else:
            similar.append(factor)
    for similar in by_terms.values():
        yield from similar


def _normalised(factor: Factor) -> tuple[float, Factor]:
    """A number and a factor with the same product, whose base is plain, and is not negative if its sign is known."""
    base, exponent = factor
    weight = 1.0
    term = base.only_term
    if isinstance(term, Absolute) and factor.is_even:
        base = base.coefficients[term] * term.arguments[0]
    elif term is not None and exponent == 1 and base.coefficients[term] != 1:
        weight = base.coefficients[term]
        base = Sum({term: 1.0})
    if not factor.is_fractional and base.range.is_nonpositive and not base.range.is_nonnegative:
        weight *= (-1.0) ** exponent
        base = -base
    return weight, Factor(base, exponent)


def _number(value: float, exponent: float) -> Factor:
    return Factor(Sum(constant=value), exponent)


def _number_power(base: float, exponent: float) -> float:
    with suppress(OverflowError, ValueError):
        result = math.pow(base, exponent)
        # As a coefficient, a power that underflows would erase its term.
        if result != 0 or base == 0:
            return result
    raise NotProved(f"({base:g})**{exponent:g} cannot be evaluated")
