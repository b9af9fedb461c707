"""The terms of one expression, and the conditions under which it is defined."""

from collections.abc import Callable, Hashable
from typing import Any

from dromodels.models.convexity.form import NotProved
from dromodels.models.convexity.terms import Sum, Term, Variable


class Graph:
    """Makes each term once, so that equal terms add up and share their cones.

    `domain` lists the sums that must not be negative for Pyomo to evaluate the expression. A proof states each as a
    constraint, so no later simplification, such as sqrt(x)**2 to x, can add points.
    """

    def __init__(self) -> None:
        self.variables: list[Variable] = []
        self.domain: list[Sum] = []
        self._terms: dict[Hashable, Sum] = {}

    def variable(self, data: Any) -> Sum:
        if id(data) not in self._terms:
            self.variables.append(Variable(data))
            self._terms[id(data)] = Sum({self.variables[-1]: 1.0})
        return self._terms[id(data)]

    def term(self, kind: Callable[..., Term], *arguments: Hashable) -> Sum:
        """The sum that consists of kind(*arguments)."""
        return self._shared((kind, *arguments), kind, arguments)

    def unordered_term(self, kind: Callable[..., Term], *arguments: Hashable) -> Sum:
        """The same for distinct arguments whose order does not matter, so that x*y and y*x are one term."""
        return self._shared((kind, frozenset(arguments)), kind, arguments)

    def require_nonnegative(self, argument: Sum) -> None:
        if not argument.range.is_nonnegative:
            self.domain.append(argument)

    def require_positive(self, argument: Sum) -> None:
        """Rows and cones describe closed sets, so the most that they can say is argument ≥ 0.

        For a concave argument that adds only a boundary. So one that can be 0 has to pass as concave, even if it is
        never negative: max(x, 0) is 0 on a whole half-line.
        """
        if argument.range.is_nonpositive:
            raise NotProved(f"{argument} must be positive, and the variables' bounds do not let it be")
        if argument.is_affine:
            self.require_nonnegative(argument)
        elif argument.range.lower <= 0:
            self.domain.append(argument)

    def _shared(self, key: Hashable, kind: Callable[..., Term], arguments: tuple[Hashable, ...]) -> Sum:
        found = self._terms.get(key)
        if found is None:
            found = Sum({kind(*arguments): 1.0})
            self._terms[key] = found
        return found
