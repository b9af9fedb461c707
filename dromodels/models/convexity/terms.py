"""An expression as a weighted sum of terms, each a variable or a function of other sums."""

import math
import sys
from functools import cached_property
from itertools import islice
from typing import Any

from dromodels.models.convexity import intervals
from dromodels.models.convexity.affine import Affine, Combination
from dromodels.models.convexity.form import NotProved
from dromodels.models.convexity.intervals import Interval

# Numbers this close, relative to their size, differ only by the rounding of a few operations: 0.1 + 0.2 and 0.3.
ROUNDING = 4 * sys.float_info.epsilon
# A message shows this many terms of a sum, and this many levels of nesting.
SHOWN_TERMS = 4
SHOWN_LEVELS = 3


class Term:
    """A function of `arguments`, whose values lie in `range` wherever it is defined.

    A convex function overrides `bound_above`, and a concave one `bound_below`. Equal terms are one object.
    """

    name: str
    arguments: tuple["Sum", ...] = ()
    range: Interval

    def bound_above(self, t: Affine, draft: Any) -> None:
        """Add rows and cones that say self ≤ t."""
        raise NotProved(self.concavity(1.0))

    def bound_below(self, t: Affine, draft: Any) -> None:
        """Add rows and cones that say t ≤ self."""
        raise NotProved(self.concavity(-1.0))

    def concavity(self, sign: float) -> str:
        """The reason to refuse sign · self."""
        if all(argument.is_affine for argument in self.arguments):
            return f"{Sum({self: sign})} is concave"
        return f"{Sum({self: sign})} is a concave function of nonlinear terms"

    def text(self, levels: int) -> str:
        return f"{self.name}({abridged([argument.text(levels - 1) for argument in self.arguments], ', ')})"


class Variable(Term):
    """A user's variable that is not fixed."""

    def __init__(self, data: Any) -> None:
        self.data = data
        try:
            lower, upper = data.bounds
        except (ArithmeticError, TypeError, ValueError):
            raise NotProved(f"the bounds of {data.name} cannot be evaluated") from None
        self.range = Interval(-math.inf if lower is None else float(lower), math.inf if upper is None else float(upper))

    def text(self, levels: int) -> str:
        return self.data.name


class Sum(Combination[Term]):
    """constant + Σ coefficient · term. It is never changed, so it can be a key."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((frozenset(self.coefficients.items()), self.constant))

    @cached_property
    def terms(self) -> frozenset[Term]:
        return frozenset(self.coefficients)

    @cached_property
    def is_affine(self) -> bool:
        return all(isinstance(term, Variable) for term in self.coefficients)

    @cached_property
    def range(self) -> Interval:
        ranges = [term.range.scaled(weight) for term, weight in self.coefficients.items()]
        return intervals.total([Interval(self.constant, self.constant), *ranges])

    @cached_property
    def only_term(self) -> Term | None:
        """The term of which this sum is a multiple, if there is one."""
        if len(self.coefficients) == 1 and self.constant == 0:
            return next(iter(self.coefficients))
        return None

    def divided_by(self, divisor: "Sum") -> tuple[float, float] | None:
        """The numbers k and r with self = k · divisor + r, if there are such and k is not 0."""
        if self.is_constant or self.terms != divisor.terms:
            return None
        ratios = [weight / divisor.coefficients[term] for term, weight in self.coefficients.items()]
        quotient = ratios[0]
        if not all(math.isclose(ratio, quotient, rel_tol=ROUNDING) for ratio in ratios):
            return None
        is_rounded = abs(quotient) != 1
        if is_rounded and math.isclose(self.constant, quotient * divisor.constant, rel_tol=ROUNDING):
            return quotient, 0.0
        return quotient, self.constant - quotient * divisor.constant

    def text(self, levels: int) -> str:
        if levels <= 0 and not self.is_affine:
            return "..."
        shown = islice(self.coefficients.items(), SHOWN_TERMS + 1)
        parts = [_coefficient_text(weight) + term.text(levels) for term, weight in shown]
        if self.constant != 0 or not parts:
            parts.append(f"{self.constant:g}")
        return abridged(parts, " + ").replace(" + -", " - ")

    def __str__(self) -> str:
        return self.text(SHOWN_LEVELS)


ONE = Sum(constant=1.0)


def abridged(parts: list[str], separator: str) -> str:
    if len(parts) > SHOWN_TERMS:
        parts = [*parts[:SHOWN_TERMS], "..."]
    return separator.join(parts)


def _coefficient_text(weight: float) -> str:
    return {1.0: "", -1.0: "-"}.get(weight, f"{weight:g}*")
