"""Restates an objective or a constraint with rows and cones.

The restatement is exact within the bounds that the variables have now, since signs come from those. Cones are closed,
so it includes the boundary points at which an expression has a finite limit but no value, as x log x has at 0.
"""

import math
from collections.abc import Iterable
from functools import partial

from dromodels.inputs import Expr
from dromodels.models.convexity.affine import Affine
from dromodels.models.convexity.draft import Draft
from dromodels.models.convexity.form import ConicForm, NotProved
from dromodels.models.convexity.graph import Graph
from dromodels.models.convexity.limit import RestatedLimit
from dromodels.models.convexity.monomial import Factor, Monomial
from dromodels.models.convexity.norms import as_power_of_norm
from dromodels.models.convexity.products import power
from dromodels.models.convexity.reading import read
from dromodels.models.convexity.rewriting import rewrite
from dromodels.models.convexity.terms import Sum
from dromodels.models.layout import without_collection

_NO_ROOT = Factor(Sum(constant=1.0), 1.0)


@without_collection()
def upper_estimate(expression: Expr, form: ConicForm) -> Affine:
    """An affine function whose least value over the auxiliary columns is the expression.

    Its rows and cones go into `form`. If `NotProved` is raised, the form is untouched and no column was asked for.
    """
    graph = Graph()
    objective = read(graph, expression)
    draft = _new_draft(graph)
    estimate = draft.upper(objective)
    _complete_with_domain(graph, draft)
    return draft.commit(form, estimate)


@without_collection()
def constrain(body: Expr, lower: float, upper: float, form: ConicForm) -> RestatedLimit:
    """Add rows and cones that can be met exactly where lower ≤ body ≤ upper. A nonlinear body may have one bound.

    If `NotProved` is raised, the form is untouched and no column was asked for.
    """
    graph = Graph()
    expression = read(graph, body)
    excesses = {}
    if upper != math.inf:
        excesses[1] = expression - upper
    if lower != -math.inf:
        excesses[-1] = lower - expression
    if len(excesses) == 2 and not expression.is_affine:
        raise NotProved(f"{expression} is nonlinear, and is bounded on both sides")
    try:
        draft, norm = _nonpositive(graph, excesses.values(), _NO_ROOT)
        root = _NO_ROOT
    except NotProved as reason:
        equivalent = _equivalent_excess(graph, *excesses.values()) if len(excesses) == 1 else None
        if equivalent is None:
            raise
        excess, root = equivalent
        try:
            draft, norm = _nonpositive(graph, [excess], root)
        except NotProved:
            # The first reason is in the user's own terms.
            raise reason from None
    first_row = len(form.rows)
    return RestatedLimit(first_row, tuple(excesses), draft.commit(form, norm), root.exponent)


def _new_draft(graph: Graph) -> Draft:
    return Draft(graph.variables, partial(rewrite, graph))


def _nonpositive(graph: Graph, excesses: Iterable[Sum], root: Factor) -> tuple[Draft, Affine]:
    """The draft, whose first rows are the excesses, and its estimate of the root's base."""
    draft = _new_draft(graph)
    for excess in excesses:
        draft.at_most(draft.upper(excess), 0.0)
    norm = draft.upper(root.base)
    _complete_with_domain(graph, draft)
    return draft, norm


def _complete_with_domain(graph: Graph, draft: Draft) -> None:
    draft.complete()
    for argument in dict.fromkeys(graph.domain):
        try:
            draft.at_most(draft.upper(-argument), 0.0)
            draft.complete()
        except NotProved:
            raise NotProved(f"the points at which {argument} is positive are not proved to be a convex set") from None


def _equivalent_excess(graph: Graph, excess: Sum) -> tuple[Sum, Factor] | None:
    """Another function that is ≤ 0 at the same points, and may be convex where this one is not; and ‖a‖ₚ with p.

    ‖a‖ₚᵖ ≤ Π bᵢ^qᵢ with bᵢ ≥ 0 holds where its p-th root does. That covers x² + y² ≤ t², x² ≤ tu and 1 ≤ xy.
    """
    term = _bounding_product(excess)
    if term is None:
        return None
    product = Sum({term: -excess.coefficients[term]})
    rest = excess + product
    if not rest.is_constant:
        norm = as_power_of_norm(graph, rest)
    elif rest.constant > 0:
        norm = Factor(power(graph, rest, 1 / term.degree), term.degree)
    else:
        return rest, _NO_ROOT
    return None if norm is None else (norm.base - power(graph, product, 1 / norm.exponent), norm)


def _bounding_product(excess: Sum) -> Monomial | None:
    """The one product of non-negative factors that is subtracted, and is no cross term among the squares."""
    monomials = {term: weight for term, weight in excess.coefficients.items() if isinstance(term, Monomial)}
    squared = {term.arguments[0] for term, weight in monomials.items() if weight > 0 and len(term.factors) == 1}
    candidates = [
        term
        for term, weight in monomials.items()
        if weight < 0
        and not term.denominator
        and all(factor.has_nonnegative_base for factor in term.factors)
        and not squared.issuperset(term.arguments)
    ]
    return candidates[0] if len(candidates) == 1 else None
