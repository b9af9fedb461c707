"""The rows and cones of a proof under way, which reach the caller only if it succeeds."""

import math
from collections import deque
from collections.abc import Callable

from dromodels.models.cones import EXPONENTIAL, POWER, SECOND_ORDER
from dromodels.models.convexity.affine import Affine
from dromodels.models.convexity.form import Cone, ConicForm, NotProved
from dromodels.models.convexity.terms import Sum, Term, Variable


class Draft:
    """Numbers the user's variables from 0, and the auxiliary columns after them.

    An estimate puts a column in place of each nonlinear term. The term bounds that column later, in `complete`, and
    asks there for estimates of its own arguments. So nothing recurses, however deep the expression.
    `rewrite` restates a sum so that its terms can be bounded one by one.
    """

    def __init__(self, variables: list[Variable], rewrite: Callable[[Sum], Sum]) -> None:
        self._variables = variables
        self._rewrite = rewrite
        self._variable_columns: dict[Term, int] = {variable: column for column, variable in enumerate(variables)}
        self._term_columns: dict[tuple[Term, bool], int] = {}
        self._lower_bounds: list[float] = []
        self._rows: list[Affine] = []
        self._cones: list[Cone] = []
        self._estimates: dict[Sum, Affine] = {}
        self._waiting: deque[tuple[Term, bool, Sum | None]] = deque()
        self._outermost: Sum | None = None

    def upper(self, expression: Sum) -> Affine:
        """An affine function whose least value over the auxiliary columns is the expression."""
        if expression.is_affine:
            return self._in_columns(expression)
        if expression not in self._estimates:
            self._estimates[expression] = self._in_columns(self._rewrite(expression))
        return self._estimates[expression]

    def lower(self, expression: Sum) -> Affine:
        """An affine function whose greatest value over the auxiliary columns is the expression."""
        return -self.upper(-expression)

    def magnitude(self, expression: Sum) -> Affine:
        """A non-negative column whose least value is |expression|."""
        column = self.nonnegative_column()
        self.at_most(self.upper(expression), column)
        if not expression.range.is_nonnegative:
            self.at_most(self.upper(-expression), column)
        return column

    def nonnegative_column(self) -> Affine:
        return Affine({self._new_column(0.0): 1.0})

    def at_most(self, smaller: Affine, larger: Affine | float) -> None:
        self._rows.append(smaller - larger)

    def second_order(self, t: Affine, entries: list[Affine]) -> None:
        """‖entries‖₂ ≤ t."""
        self._cones.append(Cone(SECOND_ORDER, 0.0, (t, *entries)))

    def power(self, x: Affine, y: Affine, z: Affine, exponent: float) -> None:
        """z ≤ xᵃ y¹⁻ᵃ with x, y ≥ 0. Solvers disagree about z < 0, so the caller must have ruled it out."""
        if not 0 < exponent < 1:
            raise NotProved("its exponents differ too much in size")
        self._cones.append(Cone(POWER, exponent, (x, y, z)))

    def exponential(self, x: Affine, y: Affine, z: Affine) -> None:
        """y exp(x/y) ≤ z with y ≥ 0."""
        self._cones.append(Cone(EXPONENTIAL, 0.0, (x, y, z)))

    def complete(self) -> None:
        """Have every term that has a column bound it."""
        while self._waiting:
            term, above, outer = self._waiting.popleft()
            self._outermost = outer or Sum({term: 1.0 if above else -1.0})
            column = Affine({self._term_columns[term, above]: 1.0})
            bound = term.bound_above if above else term.bound_below
            try:
                bound(column, self)
            except NotProved as reason:
                if outer is None and str(reason).startswith(str(self._outermost)):
                    raise
                raise NotProved(f"{self._outermost} is not proved convex: {reason}") from None
        self._outermost = None

    def commit(self, form: ConicForm, estimate: Affine) -> Affine:
        """Add the completed draft to the form, and return the estimate in the form's columns."""
        arguments = [argument for cone in self._cones for argument in cone.arguments]
        if not all(affine.is_finite for affine in [estimate, *self._rows, *arguments]):
            raise NotProved("a coefficient is missing or infinite")
        columns = [form.column_of(variable.data) for variable in self._variables]
        columns += [form.new_column(lower, math.inf) for lower in self._lower_bounds]

        def renumbered(affine: Affine) -> Affine:
            return Affine({columns[column]: value for column, value in affine.coefficients.items()}, affine.constant)

        form.rows.extend(map(renumbered, self._rows))
        form.cones.extend(cone._replace(arguments=tuple(map(renumbered, cone.arguments))) for cone in self._cones)
        return renumbered(estimate)

    def _in_columns(self, expression: Sum) -> Affine:
        coefficients = {self._column(term, weight > 0): weight for term, weight in expression.coefficients.items()}
        return Affine(coefficients, expression.constant)

    def _column(self, term: Term, above: bool) -> int:
        """A variable's column, or one that stays above or below a nonlinear term."""
        if isinstance(term, Variable):
            return self._variable_columns[term]
        if (term, above) not in self._term_columns:
            self._term_columns[term, above] = self._new_column(0.0 if term.range.is_nonnegative else -math.inf)
            self._waiting.append((term, above, self._outermost))
        return self._term_columns[term, above]

    def _new_column(self, lower: float) -> int:
        self._lower_bounds.append(lower)
        return len(self._variables) + len(self._lower_bounds) - 1
