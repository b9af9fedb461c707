"""A user's nonlinear terms that are not proved convex, evaluated and differentiated by Pyomo."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pyomo.core.expr.calculus.derivatives import Modes, differentiate
from pyomo.core.expr.calculus.diff_with_pyomo import DifferentiationException
from pyomo.core.expr.visitor import identify_variables

from dromodels.inputs import Array, Expr, InputError
from dromodels.models.expressions import value_or_nan


class _Entries(NamedTuple):
    """Expressions, each with a row and then the columns that it is a derivative in."""

    places: Array
    expressions: list[Expr]


@dataclass(frozen=True, eq=False)
class _Terms:
    """Derivatives are taken on first use, since a model that its convex relaxation solves needs none."""

    values: _Entries
    column_of: Callable[[Any], int]

    @cached_property
    def slopes(self) -> _Entries:
        return self._derivatives(self.values)

    @cached_property
    def curvatures(self) -> _Entries:
        """The lower triangles of the Hessians."""
        places, expressions = self._derivatives(self.slopes)
        kept = np.flatnonzero(places[2] <= places[1])
        return _Entries(places[:, kept], [expressions[entry] for entry in kept])

    def _derivatives(self, entries: _Entries) -> _Entries:
        places = []
        derivatives: list[Expr] = []
        for place, expression in zip(entries.places.T.tolist(), entries.expressions, strict=True):
            variables = _variables(expression)
            if not variables:
                continue
            try:
                derivatives += differentiate(expression, wrt_list=variables, mode=Modes.reverse_symbolic)
            except DifferentiationException:
                raise InputError(
                    f"The term {expression!s:.80} is neither proved convex nor smooth. Restate it with extra variables "
                    "and constraints, or pass a Pyomo solver that takes it as solver=."
                ) from None
            places += [[*place, self.column_of(variable)] for variable in variables]
        return _Entries(np.array(places, int).reshape(-1, len(entries.places) + 1).T, derivatives)


@dataclass(frozen=True, eq=False)
class SmoothRows:
    """row_scales · h(column_scales · x), with its derivatives. The scales let it follow a program that is rescaled."""

    n_rows: int
    variables: dict[int, Any]
    terms: _Terms
    row_scales: Any = 1.0
    column_scales: Any = 1.0

    @classmethod
    def of(cls, terms: list[tuple[int, Expr]], column_of: Callable[[Any], int], n_rows: int) -> "SmoothRows":
        variables = {column_of(variable): variable for _, term in terms for variable in _variables(term)}
        values = _Entries(np.array([[row for row, _ in terms]]), [term for _, term in terms])
        return cls(n_rows, variables, _Terms(values, column_of))

    def scaled(self, rows: Array, columns: Array) -> "SmoothRows":
        return replace(self, row_scales=rows, column_scales=columns)

    @property
    def rows(self) -> Array:
        return self.terms.values.places[0]

    @property
    def jacobian_places(self) -> Array:
        return self.terms.slopes.places

    @property
    def hessian_places(self) -> Array:
        return self.terms.curvatures.places[1:]

    def values(self, x: Array) -> Array:
        return np.bincount(self.rows, self._evaluate(self.terms.values, x), self.n_rows)

    def jacobian(self, x: Array) -> Array:
        return self._evaluate(self.terms.slopes, x)

    def hessian(self, x: Array, multipliers: Array) -> Array:
        """The entries of Σ multipliers[i] · ∇²hᵢ."""
        return self._evaluate(self.terms.curvatures, x) * multipliers[self.terms.curvatures.places[0]]

    def _evaluate(self, entries: _Entries, x: Array) -> Array:
        """NaN outside the domain, from which a solver steps back."""
        scales = np.broadcast_to(self.column_scales, x.shape)
        before = [variable.value for variable in self.variables.values()]
        for column, variable in self.variables.items():
            variable.set_value(float(x[column] * scales[column]), skip_validation=True)
        values = np.array([value_or_nan(expression) for expression in entries.expressions], float)
        for variable, value in zip(self.variables.values(), before, strict=True):
            variable.set_value(value, skip_validation=True)
        rows, *columns = entries.places
        for column in columns:
            values *= scales[column]
        return values * np.broadcast_to(self.row_scales, self.n_rows)[rows]


def _variables(expression: Expr) -> list[Any]:
    return list(identify_variables(expression, include_fixed=False))
