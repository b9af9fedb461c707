"""Multiplies out products of affine factors, and loses as few digits as it can.

With factors Ax + b and weights M, the quadratic is (Ax + b)ᵀM(Ax + b). About a centre c, with y = x − c and
r = Ac + b, that is yᵀ(AᵀMA)y + 2rᵀMAy + rᵀMr.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dromodels.inputs import Array
from dromodels.models.convexity.factoring import LARGEST_DENSE, too_large
from dromodels.models.convexity.terms import ONE, ROUNDING, Sum, Term

# A product this much smaller than those that it is added to keeps only half of its digits.
BLURRED = 1e-8
# Factors that are nearly parallel meet far away. A centre out there would cost more digits than it saves.
WORST_CONDITION = 1e3


class Product(NamedTuple):
    """weight · left · right, with affine factors."""

    weight: float
    left: Sum
    right: Sum


class Expansion(NamedTuple):
    """Products whose factors are single variables, less their centres, and an affine remainder.

    `sizes` holds each factor's diagonal entry as it would be if nothing had cancelled.
    `is_blurred` says that some product was nearly lost, as y² is in 10¹⁶(x + y)² − y².
    """

    products: list[Product]
    remainder: Sum
    sizes: dict[Sum, float]
    is_blurred: bool


def multiply_out(products: list[Product], with_remainder: bool) -> Expansion | None:
    """None if the sum is plainly not convex. Without a remainder, the number 1 is a factor like the variables."""
    if len(products) == 1 and products[0].left.divided_by(products[0].right) is None:
        return None  # A product of two factors that are not parallel is a saddle, however flat.
    factors = list(dict.fromkeys(factor for product in products for factor in (product.left, product.right)))
    variables = list(dict.fromkeys(term for factor in factors for term in factor.coefficients))
    if not variables or len(_squared_variables(products)) < len(variables):
        return None
    n_entries = sum(len(product.left.coefficients) * len(product.right.coefficients) for product in products)
    if min(n_entries, len(variables) ** 2) > LARGEST_DENSE**2:
        raise too_large(len(variables))
    weights = _weight_matrix(products, factors)
    slopes = _slope_matrix(factors, variables)
    centre, offsets = _centre(weights, slopes, np.array([factor.constant for factor in factors]))
    shifted = [Sum({variable: 1.0}, -value) for variable, value in zip(variables, centre.tolist(), strict=True)]
    if with_remainder:
        gradient = 2 * slopes.T @ (weights @ offsets)
        remainder = Sum.total(zip(gradient.tolist(), shifted, strict=True)) + float(offsets @ (weights @ offsets))
        return _expansion(weights, slopes, shifted, remainder)
    slopes = sparse.hstack([slopes, sparse.csr_array(offsets[:, None])], format="csr")
    return _expansion(weights, slopes, [*shifted, ONE], Sum())


def _squared_variables(products: list[Product]) -> set[Term]:
    """The variables whose square has a positive weight in some product. In a convex quadratic, all have."""
    return {
        term
        for weight, left, right in products
        for term in left.terms & right.terms
        if weight * left.coefficients[term] * right.coefficients[term] > 0
    }


def _weight_matrix(products: list[Product], factors: list[Sum]) -> Any:
    places = {factor: place for place, factor in enumerate(factors)}
    rows = [places[product.left] for product in products]
    columns = [places[product.right] for product in products]
    halves = [product.weight / 2 for product in products]
    half = sparse.csr_array((halves, (rows, columns)), shape=(len(factors), len(factors)))
    return half + half.T


def _slope_matrix(factors: list[Sum], variables: list[Term]) -> Any:
    places = {variable: place for place, variable in enumerate(variables)}
    values = [value for factor in factors for value in factor.coefficients.values()]
    columns = [places[term] for factor in factors for term in factor.coefficients]
    starts = np.cumsum([0, *(len(factor.coefficients) for factor in factors)])
    return sparse.csr_array((values, columns, starts), shape=(len(factors), len(variables)))


def _diagonal_sizes(weights: Any, slopes: Any) -> Array:
    return ((abs(weights) @ abs(slopes)) * abs(slopes)).sum(axis=0)


def _inverse_scales(sizes: Array) -> Array:
    return np.where(sizes > 0, sizes**-0.5, 0.0)


def _centre(weights: Any, slopes: Any, constants: Array) -> tuple[Array, Array]:
    """A point at which the factors are small, and their values there. Any point would give the same quadratic."""
    if not constants.any():
        return np.zeros(slopes.shape[1]), constants
    units = _inverse_scales(_diagonal_sizes(weights, slopes))
    lengths = abs(slopes) @ units
    # Each factor counts by the size of the products that it is in, however their weights are split between factors.
    importance = np.sqrt(np.where(lengths > 0, abs(weights) @ lengths / lengths, 0.0))
    system = sparse.diags_array(importance) @ slopes @ sparse.diags_array(units)
    solution = sparse.linalg.lsqr(system, -importance * constants, atol=ROUNDING, btol=ROUNDING, conlim=WORST_CONDITION)
    centre = units * solution[0]
    offsets = slopes @ centre + constants
    # Where all factors vanish together, what rounding leaves of them would look like a small constant term.
    offsets[np.abs(offsets) <= ROUNDING * (abs(slopes) @ np.abs(centre) + np.abs(constants))] = 0.0
    return centre, offsets


def _expansion(weights: Any, slopes: Any, factors: list[Sum], remainder: Sum) -> Expansion:
    matrix = sparse.triu(slopes.T @ weights @ slopes, format="coo")
    entries = zip(matrix.data.tolist(), matrix.row.tolist(), matrix.col.tolist(), strict=True)
    products = [
        Product(value if i == j else 2 * value, factors[i], factors[j]) for value, i, j in entries if value != 0
    ]
    sizes = _diagonal_sizes(weights, slopes)
    lengths = abs(slopes) @ _inverse_scales(sizes)
    written = weights.tocoo()
    shares = np.abs(written.data) * lengths[written.row] * lengths[written.col]
    is_blurred = bool(((shares > 0) & (shares < BLURRED)).any())
    return Expansion(products, remainder, dict(zip(factors, sizes.tolist(), strict=True)), is_blurred)
