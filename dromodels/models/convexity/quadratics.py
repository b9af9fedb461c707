"""Writes a convex quadratic as a sum of squares, keeping as much as possible as the user wrote it.

A quadratic is a sum of products of two affine factors. Most are convex in the factors themselves, as (t − 1.7e9)² and
Σ Qᵢⱼ (xᵢ − bᵢ)(xⱼ − bⱼ) are. Only the others are multiplied out, since that loses digits.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from dromodels.models.convexity.expanding import Product, multiply_out
from dromodels.models.convexity.factoring import square_root
from dromodels.models.convexity.monomial import Monomial
from dromodels.models.convexity.terms import ONE, Sum

Item = TypeVar("Item")

# Eigenvalues this far above 0, in the scaled matrix, outweigh any product that multiplying out has blurred.
SAFE_MARGIN = 1e-8


class Squares(NamedTuple):
    """Σ entry² + remainder, with all of them affine."""

    entries: list[Sum]
    remainder: Sum


class _Block(NamedTuple):
    """Products that share factors, and their entries if they are convex in those factors."""

    products: list[Product]
    entries: list[Sum] | None


def as_squares(monomials: dict[Monomial, float]) -> Squares | None:
    """A weighted sum of quadratic monomials as squares and an affine remainder, or None if it is not convex."""
    return _squares(_products(monomials), with_remainder=True)


def as_squares_alone(expression: Sum) -> list[Sum] | None:
    """Affine entries whose squares sum to the expression, or None unless it is a quadratic that is nowhere negative.

    The affine part counts as a product with the factor 1, so the same test of convexity completes the squares.
    """
    parts = expression.coefficients.items()
    monomials = {term: weight for term, weight in parts if isinstance(term, Monomial) and term.is_quadratic}
    rest = Sum({term: weight for term, weight in parts if term not in monomials}, expression.constant)
    if not rest.is_affine:
        return None
    products = _products(monomials)
    if not rest.is_constant:
        products.append(Product(1.0, rest, ONE))
    elif rest.constant != 0:
        products.append(Product(rest.constant, ONE, ONE))
    squares = _squares(products, with_remainder=False)
    return None if squares is None else squares.entries


def _products(monomials: dict[Monomial, float]) -> list[Product]:
    return [Product(weight, term.arguments[0], term.arguments[-1]) for term, weight in monomials.items()]


# Overflow ends in entries that are not finite, and those are refused.
@np.errstate(all="ignore")
def _squares(products: list[Product], with_remainder: bool) -> Squares | None:
    blocks = [_Block(block, _entries(block, _diagonal(block))) for block in _sharing_factors(products)]
    if all(block.entries is not None for block in blocks):
        return Squares([entry for block in blocks for entry in block.entries or ()], Sum())
    failed = [block for block in blocks if block.entries is None]
    squares = _after_multiplying_out(failed, blocks, with_remainder)
    if squares is not None:
        return squares
    # The squares beside them may make up for what those blocks lack, as in (x + y)² − xy.
    groups = _connected(blocks, lambda block: _variables(block.products, with_constant=not with_remainder))
    linked = [block for group in groups if any(block.entries is None for block in group) for block in group]
    return _after_multiplying_out(linked, blocks, with_remainder) if len(linked) > len(failed) else None


def _after_multiplying_out(chosen: list[_Block], blocks: list[_Block], with_remainder: bool) -> Squares | None:
    """The squares of all the blocks, with the chosen ones multiplied out."""
    expansion = multiply_out([product for block in chosen for product in block.products], with_remainder)
    if expansion is None:
        return None
    if expansion.is_blurred:
        margins = [Product(-SAFE_MARGIN * size, factor, factor) for factor, size in expansion.sizes.items()]
        if _entries_by_block(expansion.products + margins, expansion.sizes) is None:
            return None
    entries = _entries_by_block(expansion.products, expansion.sizes)
    if entries is None:
        return None
    replaced = set(map(id, chosen))
    kept = [entry for block in blocks if id(block) not in replaced for entry in block.entries or ()]
    return Squares(kept + entries, expansion.remainder)


def _entries_by_block(products: list[Product], sizes: dict[Sum, float]) -> list[Sum] | None:
    entries = []
    for block in _sharing_factors(products):
        found = _entries(block, sizes)
        if found is None:
            return None
        entries += found
    return entries


def _entries(block: list[Product], sizes: dict[Sum, float]) -> list[Sum] | None:
    """Combinations of the factors whose squares sum to the block, or None if it is not convex in the factors."""
    places: dict[Sum, int] = {}
    left = [places.setdefault(product.left, len(places)) for product in block]
    right = [places.setdefault(product.right, len(places)) for product in block]
    factors = list(places)
    if not all(sizes.get(factor, 0.0) > 0 for factor in factors):
        return None
    if len(block) == 1 and len(factors) == 1 and block[0].weight > 0:
        return [math.sqrt(block[0].weight) * factors[0]]
    rows = square_root(left, right, [product.weight for product in block], [sizes[factor] for factor in factors])
    if rows is None:
        return None
    return [Sum.total((weight, factors[place]) for place, weight in row.items()) for row in rows]


def _diagonal(products: list[Product]) -> dict[Sum, float]:
    return {product.left: product.weight for product in products if product.left is product.right}


def _variables(products: list[Product], with_constant: bool) -> set[Hashable]:
    factors = {factor for product in products for factor in (product.left, product.right)}
    variables: set[Hashable] = {term for factor in factors for term in factor.coefficients}
    if with_constant and any(factor.constant != 0 for factor in factors):
        variables.add(ONE)
    return variables


def _sharing_factors(products: list[Product]) -> list[list[Product]]:
    return _connected(products, lambda product: (product.left, product.right))


def _connected(items: list[Item], keys_of: Callable[[Item], Iterable[Hashable]]) -> list[list[Item]]:
    """The items in groups, with any two that share a key in the same group."""
    leaders = list(range(len(items)))

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    first_with: dict[Hashable, int] = {}
    for place, item in enumerate(items):
        for key in keys_of(item):
            leaders[leader(place)] = leader(first_with.setdefault(key, place))
    groups: dict[int, list[Item]] = {}
    for place, item in enumerate(items):
        groups.setdefault(leader(place), []).append(item)
    return list(groups.values())
