"""The atom Π aᵢ^pᵢ: powers, reciprocals, geometric means and squares over linear terms."""

import math
from functools import reduce
from typing import NamedTuple

from dromodels.models.convexity.affine import Affine
from dromodels.models.convexity.atoms import UNIT
from dromodels.models.convexity.draft import Draft
from dromodels.models.convexity.form import NotProved
from dromodels.models.convexity.intervals import Interval
from dromodels.models.convexity.terms import ROUNDING, Sum, Term, abridged


class Factor(NamedTuple):
    """base**exponent. Whoever makes a fractional exponent puts base ≥ 0 into the graph's domain."""

    base: Sum
    exponent: float

    @property
    def is_even(self) -> bool:
        return self.exponent % 2 == 0

    @property
    def is_fractional(self) -> bool:
        return self.exponent % 1 != 0

    @property
    def has_nonnegative_base(self) -> bool:
        return self.is_fractional or self.base.range.is_nonnegative

    def text(self, levels: int) -> str:
        term = self.base.only_term
        is_plain = term is not None and self.base.coefficients[term] == 1 and not isinstance(term, Monomial)
        base = self.base.text(levels) if is_plain else f"({self.base.text(levels)})"
        return base if self.exponent == 1 else f"{base}**{self.exponent:g}"


class Monomial(Term):
    """Π aᵢ^pᵢ. For aᵢ ≥ 0 there are three cases, each an inequality z ≤ Π xᵢ^wᵢ with weights that sum to 1.

    Concave if all pᵢ > 0 and Σ pᵢ ≤ 1:    t ≤ Π aᵢ^pᵢ.
    Convex if all pᵢ < 0:                  1 ≤ t Π aᵢ^|pᵢ|.
    Convex if only p₀ > 0 and Σ pᵢ ≥ 1:    |a₀|^p₀ ≤ t Π aᵢ^|pᵢ|. If p₀ is even, a₀ may have either sign.
    """

    def __init__(self, *factors: Factor) -> None:
        self.factors = factors
        self.arguments = tuple(factor.base for factor in factors)
        self.range = reduce(Interval.times, (base.range.power(exponent) for base, exponent in factors))
        self.degree = snapped(math.fsum(factor.exponent for factor in factors))
        self.numerator = [factor for factor in factors if factor.exponent > 0]
        self.denominator = [factor for factor in factors if factor.exponent < 0]
        self.is_quadratic = (
            self.degree == 2
            and all(factor.exponent in (1, 2) for factor in factors)
            and all(base.is_affine for base in self.arguments)
        )

    @property
    def has_convex_exponents(self) -> bool:
        return not self.numerator or (len(self.numerator) == 1 and self.degree >= 1)

    @property
    def has_concave_exponents(self) -> bool:
        return not self.denominator and self.degree <= 1

    def bound_above(self, t: Affine, draft: Draft) -> None:
        self._check(1.0, self.has_convex_exponents)
        means = [(t, 1.0), *((draft.lower(base), -exponent) for base, exponent in self.denominator)]
        if not self.numerator:
            _at_most_geometric_mean(UNIT, means, draft)
            return
        if self.degree > 1:
            means.append((UNIT, self.degree - 1))
        _at_most_geometric_mean(draft.magnitude(self.numerator[0].base), means, draft)

    def bound_below(self, t: Affine, draft: Draft) -> None:
        self._check(-1.0, self.has_concave_exponents)
        means = [(draft.lower(base), exponent) for base, exponent in self.factors]
        if self.degree < 1:
            means.append((UNIT, 1 - self.degree))
        # The range of a product of fractional powers starts at 0 or above, and so does the column t.
        _at_most_geometric_mean(t, means, draft)

    def _check(self, sign: float, exponents_fit: bool) -> None:
        """Refuse sign · self unless the exponents and the signs of the bases make it convex."""
        signed = Sum({self: sign})
        if not (self.has_convex_exponents or self.has_concave_exponents):
            raise NotProved(f"{signed} is a product that no rule shows to be convex")
        for factor in self.factors:
            if not (factor.has_nonnegative_base or (factor.is_even and factor.exponent > 0)):
                raise NotProved(f"{signed} is not convex where {factor.base} can have either sign")
        if exponents_fit:
            return
        if sign > 0 and len(self.factors) == 1 and not self.arguments[0].is_affine:
            raise NotProved(f"{signed} is a root, and not of a sum of squares or of other powers that make it a norm")
        raise NotProved(self.concavity(sign))

    def text(self, levels: int) -> str:
        above = [factor.text(levels - 1) for factor in self.numerator]
        below = [Factor(base, -exponent).text(levels - 1) for base, exponent in self.denominator]
        return abridged([abridged(above, "*") or "1", *below], "/")


def snapped(exponent: float) -> float:
    """The integer that a computed exponent misses only by rounding, as 49 · (1/49) misses 1; else the exponent."""
    nearest = round(exponent, 0)
    return nearest if math.isclose(exponent, nearest, rel_tol=ROUNDING) else exponent


def _at_most_geometric_mean(z: Affine, means: list[tuple[Affine, float]], draft: Draft) -> None:
    """z ≤ (Π xᵢ^wᵢ)^(1/Σwᵢ) for two or more pairs (xᵢ, wᵢ) and z ≥ 0, as a balanced tree of power cones."""
    if len(means) == 1:
        draft.at_most(z, means[0][0])
        return
    middle = len(means) // 2
    sides = []
    weights = []
    for half in (means[:middle], means[middle:]):
        weights.append(sum(weight for _, weight in half))
        if len(half) == 1:
            sides.append(half[0][0])
        else:
            sides.append(draft.nonnegative_column())
            _at_most_geometric_mean(sides[-1], half, draft)
    draft.power(sides[0], sides[1], z, weights[0] / sum(weights))
