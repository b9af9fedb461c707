"""Gathers products a · log(b) into relative entropies, since x log x − x log y is convex only as a whole."""

import math

from dromodels.models.convexity.atoms import Logarithm, RelativeEntropy
from dromodels.models.convexity.form import NotProved
from dromodels.models.convexity.graph import Graph
from dromodels.models.convexity.monomial import Monomial
from dromodels.models.convexity.terms import ONE, ROUNDING, Sum, Term


def split_logarithm(term: Monomial) -> tuple[Sum, Sum] | None:
    """The affine a and the multiple of a logarithm, if the term is their product."""
    if [factor.exponent for factor in term.factors] != [1, 1]:
        return None
    for affine, other in (term.arguments, term.arguments[::-1]):
        if affine.is_affine and isinstance(other.only_term, Logarithm):
            return affine, other
    return None


def as_entropies(graph: Graph, monomials: dict[Monomial, float]) -> Sum:
    """A weighted sum of products a · log(b) as one of relative entropies and logarithms."""
    by_multiplier: dict[Sum, list[tuple[float, Sum]]] = {}
    for term, weight in monomials.items():
        parts = split_logarithm(term)
        assert parts is not None
        by_multiplier.setdefault(parts[0], []).append((weight, parts[1]))
    return Sum.total((1.0, _entropies(graph, affine, Sum.total(parts))) for affine, parts in by_multiplier.items())


def _entropies(graph: Graph, multiplier: Sum, logarithms: Sum) -> Sum:
    """a Σ wⱼ log bⱼ, where a = km + r for one of the arguments, the mass m. The part in r is a sum of logarithms."""
    if logarithms.is_constant:
        return Sum()
    for term in logarithms.coefficients:
        division = multiplier.divided_by(term.arguments[0])
        if division is None:
            continue
        quotient, remainder = division
        entropies = _relative_entropies(graph, term, quotient * logarithms)
        if entropies is not None:
            return entropies + remainder * logarithms
    product = f"({multiplier})*({logarithms})"
    raise NotProved(f"{product} is not a positive multiple of a*log(a) or a*log(a/b), so no rule shows it convex")


def _relative_entropies(graph: Graph, own: Term, logarithms: Sum) -> Sum | None:
    """m (w log m − Σ vⱼ log bⱼ) = Σ vⱼ m log(m/bⱼ) + (w − Σ vⱼ) m log m, if none of these weights is negative."""
    mass = own.arguments[0]
    references = {term.arguments[0]: -weight for term, weight in logarithms.coefficients.items() if term is not own}
    own_weight = logarithms.coefficients.get(own, 0.0)
    other_weights = math.fsum(references.values())
    if not math.isclose(own_weight, other_weights, rel_tol=ROUNDING):
        references[ONE] = own_weight - other_weights
    if any(weight < 0 for weight in references.values()):
        return None
    return Sum.total((weight, graph.term(RelativeEntropy, mass, reference)) for reference, weight in references.items())
