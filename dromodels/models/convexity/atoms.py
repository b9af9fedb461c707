"""The convex and concave functions that rows and cones can state, but for products of powers.

Composition follows from monotonicity. A convex function takes an upper estimate of an argument in which it increases,
and a lower estimate of one in which it decreases; a concave function takes the opposite. An estimate that does not
exist raises `NotProved`.
"""

import math

from dromodels.models.convexity.affine import Affine
from dromodels.models.convexity.draft import Draft
from dromodels.models.convexity.intervals import NONNEGATIVE, Interval
from dromodels.models.convexity.terms import Sum, Term

UNIT = Affine(constant=1.0)


class Maximum(Term):
    """max(a₁, …, aₙ) ≤ t  ⇔  aᵢ ≤ t for each i."""

    name = "max"

    def __init__(self, *pieces: Sum) -> None:
        self.arguments = pieces
        self.range = Interval(max(piece.range.lower for piece in pieces), max(piece.range.upper for piece in pieces))

    def bound_above(self, t: Affine, draft: Draft) -> None:
        for piece in self.arguments:
            draft.at_most(draft.upper(piece), t)


class Absolute(Maximum):
    """|a| = max(a, −a)."""

    def __init__(self, argument: Sum) -> None:
        self.arguments = (argument, -argument)
        self.range = argument.range.absolute()

    def text(self, levels: int) -> str:
        return f"abs({self.arguments[0].text(levels - 1)})"


class Exponential(Term):
    """exp(a) ≤ t  ⇔  (a, 1, t) lies in the exponential cone."""

    name = "exp"

    def __init__(self, argument: Sum) -> None:
        self.arguments = (argument,)
        self.range = argument.range.exp()

    def bound_above(self, t: Affine, draft: Draft) -> None:
        draft.exponential(draft.upper(self.arguments[0]), UNIT, t)


class Logarithm(Term):
    """t ≤ log(a)  ⇔  exp(t) ≤ a."""

    name = "log"

    def __init__(self, argument: Sum) -> None:
        self.arguments = (argument,)
        self.range = argument.range.log()

    def bound_below(self, t: Affine, draft: Draft) -> None:
        draft.exponential(t, UNIT, draft.lower(self.arguments[0]))


class LogSumExp(Term):
    """log Σ exp(aᵢ) ≤ t  ⇔  exp(aᵢ − t) ≤ sᵢ and Σ sᵢ ≤ 1."""

    name = "log_sum_exp"

    def __init__(self, *exponents: Sum) -> None:
        self.arguments = exponents
        largest = Maximum(*exponents).range
        self.range = Interval(largest.lower, largest.upper + math.log(len(exponents)))

    def bound_above(self, t: Affine, draft: Draft) -> None:
        shares = [draft.nonnegative_column() for _ in self.arguments]
        for exponent, share in zip(self.arguments, shares, strict=True):
            draft.exponential(draft.upper(exponent) - t, UNIT, share)
        draft.at_most(Affine.total((1.0, share) for share in shares), 1.0)


class RelativeEntropy(Term):
    """a log(a/b) ≤ t  ⇔  a exp(−t/a) ≤ b, for an affine a ≥ 0."""

    name = "relative_entropy"

    def __init__(self, mass: Sum, reference: Sum) -> None:
        self.arguments = (mass, reference)
        self.range = Interval()

    def bound_above(self, t: Affine, draft: Draft) -> None:
        mass, reference = self.arguments
        draft.exponential(-t, draft.upper(mass), draft.lower(reference))


class Norm(Term):
    """‖a‖ₚ ≤ t for p > 1. For p = 2 it is the second-order cone.

    Otherwise it is |aᵢ| ≤ sᵢ^(1/p) t^(1 − 1/p) with Σ sᵢ ≤ t.
    """

    name = "norm"

    def __init__(self, order: float, *entries: Sum) -> None:
        self.order = order
        self.arguments = entries
        self.range = Interval(max(entry.range.absolute().lower for entry in entries), math.inf)

    def bound_above(self, t: Affine, draft: Draft) -> None:
        if self.order == 2:
            entries = [draft.upper(entry) if entry.is_affine else draft.magnitude(entry) for entry in self.arguments]
            draft.second_order(t, entries)
            return
        shares = [draft.nonnegative_column() for _ in self.arguments]
        for entry, share in zip(self.arguments, shares, strict=True):
            draft.power(share, t, draft.magnitude(entry), 1 / self.order)
        draft.at_most(Affine.total((1.0, share) for share in shares), t)


class SumOfSquares(Term):
    """Σ aᵢ² ≤ t  ⇔  ‖a‖₂ ≤ s and s ≤ √(t · 1), for affine aᵢ.

    The usual single cone, ‖(t − 1, 2a)‖₂ ≤ t + 1, loses t beside 1, or 1 beside t, unless the units happen to suit.
    """

    name = "sum_of_squares"

    def __init__(self, *entries: Sum) -> None:
        self.arguments = entries
        self.range = NONNEGATIVE

    def bound_above(self, t: Affine, draft: Draft) -> None:
        norm = draft.nonnegative_column()
        draft.second_order(norm, [draft.upper(entry) for entry in self.arguments])
        draft.power(t, UNIT, norm, 0.5)
