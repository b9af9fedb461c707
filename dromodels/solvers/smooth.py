"""A user's own nonlinear terms, evaluated and differentiated by Pyomo."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyomo.core.expr.calculus.derivatives import Modes, differentiate
from pyomo.core.expr.calculus.diff_with_pyomo import DifferentiationException
from pyomo.core.expr.visitor import identify_variables

from dromodels.inputs import Array, Expr, InputError, is_symbolic


def _variables(expression: Expr) -> list[Any]:
    return list(identify_variables(expression, include_fixed=False))


def _gradient(expression: Expr) -> list[tuple[Any, Expr]]:
    variables = _variables(expression)
    try:
        slopes = differentiate(expression, wrt_list=variables, mode=Modes.reverse_symbolic) if variables else []
    except DifferentiationException:
        raise InputError(
            f"The term {expression!s:.80} is not smooth. Restate it with extra variables and constraints."
        ) from None
    return list(zip(variables, slopes, strict=True))


@dataclass(frozen=True, eq=False)
class SmoothRows:
    """h(x), with its Jacobian and the lower triangle of its Hessians as lists of entries.

    It computes row_scale · h(column_scale · x), so that it can follow a program that is rescaled.
    """

    n_rows: int
    variables: dict[int, Any]
    terms: list[tuple[int, Expr]]
    slopes: list[tuple[int, int, Expr]]
    curvatures: list[tuple[int, int, int, Expr]]
    row_scale: Any = 1.0
    column_scale: Any = 1.0

    @classmethod
    def of(cls, terms: list[tuple[int, Expr]], column: Callable[[Any], int], n_rows: int) -> "SmoothRows":
        variables = {column(variable): variable for _, term in terms for variable in _variables(term)}
        slopes = [(row, column(variable), slope) for row, term in terms for variable, slope in _gradient(term)]
        curvatures = [
            (row, first, column(variable), curvature)
            for row, first, slope in slopes
            for variable, curvature in _gradient(slope)
            if column(variable) <= first
        ]
        return cls(n_rows, variables, terms, slopes, curvatures)

    def scaled(self, rows: Array, columns: Array) -> "SmoothRows":
        return replace(self, row_scale=rows, column_scale=columns)

    def indices(self, entries: list[Any], width: int) -> Array:
        return np.array([entry[:-1] for entry in entries], int).reshape(-1, width).T

    def _evaluate(self, entries: list[Any], width: int, x: Array) -> Array:
        unscaled, scales = x * self.column_scale, np.broadcast_to(self.column_scale, x.shape)
        before = [variable.value for variable in self.variables.values()]
        for column, variable in self.variables.items():
            variable.set_value(float(unscaled[column]), skip_validation=True)
        values = np.array([_value(entry[-1]) for entry in entries], float)
        for variable, value in zip(self.variables.values(), before, strict=True):
            variable.set_value(value, skip_validation=True)
        rows, *columns = self.indices(entries, width)
        for column in columns:
            values *= scales[column]
        return values * np.broadcast_to(self.row_scale, self.n_rows)[rows]

    def values(self, x: Array) -> Array:
        return np.bincount(self.indices(self.terms, 1)[0], self._evaluate(self.terms, 1, x), self.n_rows)

    def jacobian(self, x: Array) -> Array:
        return self._evaluate(self.slopes, 2, x)

    def hessian(self, x: Array, multipliers: Array) -> Array:
        return self._evaluate(self.curvatures, 3, x) * multipliers[self.indices(self.curvatures, 3)[0]]

    def nonconvex_row(self, program: Any, x: Array) -> int | None:
        """A row that is seen to bend the wrong way near `x`. Finding none does not prove convexity."""
        sides = np.isfinite([program.row_upper, program.row_lower])
        generator = np.random.default_rng(0)
        for width in np.geomspace(1e-2, 30, 60):
            offsets = width * (np.abs(x) + 1) * generator.uniform(-1, 1, (2, len(x)))
            ends = np.clip(x + offsets, program.lower, program.upper)
            values = np.array([self.values(point) for point in (*ends, ends.mean(axis=0))])
            sag, rounding = values[:2].mean(axis=0) - values[2], 1e-9 * np.abs(values).sum(axis=0)
            wrong = (sides[0] & (sag < -rounding)) | (sides[1] & (sag > rounding))
            if wrong.any():
                return int(wrong.argmax())
        return None

    def start(self, n_columns: int) -> Array:
        """The values that the user gave these variables; NaN for the others."""
        x = np.full(n_columns, np.nan)
        for column, variable in self.variables.items():
            x[column] = np.nan if variable.value is None else variable.value
        return x / self.column_scale


def _value(expression: Expr) -> float:
    """NaN outside the domain, from which a solver steps back."""
    try:
        value = expression() if is_symbolic(expression) else expression
    except (ValueError, ArithmeticError):
        return np.nan
    return np.nan if isinstance(value, complex) else value
