"""Turns a Pyomo model into a `Program`, and loads a solution back into it."""

import math
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.var import ScalarVar, VarData
from pyomo.core.expr.numeric_expr import (
    LinearExpression,
    MonomialTermExpression,
    NegationExpression,
    ProductExpression,
    SumExpression,
)
from pyomo.repn import StandardRepn, generate_standard_repn
from scipy import sparse

from dromodels.inputs import Array, Expr, InputError
from dromodels.models.cones import SECOND_ORDER, ConeConstraint
from dromodels.models.layout import without_collection
from dromodels.solvers.program import ConeFamily, Outcome, Program
from dromodels.solvers.smooth import SmoothRows

_UNSUPPORTED = (
    "SOSConstraint",
    "LogicalConstraint",
    "Disjunction",
    "Disjunct",
    "Complementarity",
    "ContinuousSet",
)

_VARIABLES, _NUMBERS = (VarData, ScalarVar), (float, int)
_LINEAR = StandardRepn()


class _Rows:
    """A sparse matrix under construction."""

    def __init__(self) -> None:
        self.starts: list[int] = [0]
        self.columns: list[int] = []
        self.values: list[float] = []

    def __len__(self) -> int:
        return len(self.starts) - 1

    def add(self, columns: Any, values: Any) -> None:
        self.columns += columns
        self.values += values
        self.starts.append(len(self.columns))

    def matrix(self, n_columns: int) -> Any:
        parts = (
            np.array(self.values, float),
            np.array(self.columns, np.int32),
            np.array(self.starts, np.int32),
        )
        matrix = sparse.csr_array(parts, shape=(len(self), n_columns))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


class Compiled:
    """A model's program, with the variable behind each column and the constraint behind each row.

    A maximised objective is negated. A convex quadratic becomes a cone through an extra column.
    `own_blocks` are blocks that we wrote, in which each variable's entries have about one size.
    """

    @without_collection()
    def __init__(self, model: Any, own_blocks: Any = ()) -> None:
        _refuse_unsupported(model)
        self.variables: list[Any] = []
        self.constraints: list[Any] = []
        self._column: dict[int, int] = {}
        self._rows, self._cone_rows = _Rows(), _Rows()
        self._row_bounds: list[tuple[float, float]] = []
        self._cone_offset: list[float] = []
        self._cones: list[ConeFamily] = []
        self._smooth: list[tuple[int, Expr]] = []
        self._span: dict[int, slice] = {}
        self._defined: dict[int, tuple[Expr, float]] = {}
        self.objective = _only_objective(model)
        self.sign = 1 if self.objective.sense == pyo.minimize else -1
        for component in model.component_objects(pyo.Constraint, active=True):
            start = len(self._rows)
            if isinstance(component, ConeConstraint):
                self._add_cones(component)
                continue
            for constraint in component.values():
                if constraint.active:
                    self._add_constraint(constraint)
            self._span[id(component)] = slice(start, len(self._rows))
        self.program = self._finish({id(block) for own in own_blocks for block in own.block_data_objects()})

    def column(self, variable: Any) -> int:
        """The column of a variable, which is added if it has none. None adds an auxiliary one."""
        if variable is not None and id(variable) in self._column:
            return self._column[id(variable)]
        self.variables.append(variable)
        self._column[id(variable)] = len(self.variables) - 1
        return len(self.variables) - 1

    def existing_column(self, variable: Any) -> int | None:
        return self._column.get(id(variable))

    def _collect(self, expression: Expr, factor: float, columns: list[int], values: list[float]) -> float | None:
        """Add the terms of a plain sum, and return its constant; None for anything else.

        Nearly every row is such a sum, and this is three times as fast as Pyomo's general walker.
        """
        kind, constant = type(expression), 0.0
        if kind is NegationExpression:
            return self._collect(expression.args[0], -factor, columns, values)
        if kind is ProductExpression and type(expression.args[0]) is float:
            return self._collect(expression.args[1], factor * expression.args[0], columns, values)
        for term in expression.args if kind is LinearExpression or kind is SumExpression else (expression,):
            scale, variable = term.args if type(term) is MonomialTermExpression else (1.0, term)
            if type(variable) in _VARIABLES and type(scale) in _NUMBERS and not variable.fixed:
                column = self._column.get(id(variable))
                columns.append(self.column(variable) if column is None else column)
                values.append(factor * scale)
            elif type(term) in _NUMBERS:
                constant += factor * term
            elif term is expression or (inner := self._collect(term, factor, columns, values)) is None:
                return None
            else:
                constant += inner
        return constant

    def linear_part(self, expression: Expr, owner: Any = None) -> tuple[list[int], list[float], float, Any]:
        """The columns, coefficients and constant of an expression, and Pyomo's account of the rest."""
        columns, values = list[int](), list[float]()
        if (constant := self._collect(expression, 1.0, columns, values)) is not None:
            return columns, values, constant, _LINEAR
        try:
            form = generate_standard_repn(expression, quadratic=True)
        except (ValueError, TypeError, ZeroDivisionError) as error:
            raise InputError(f"{owner} cannot be evaluated ({error}). Give its parameters values.") from None
        return list(map(self.column, form.linear_vars)), list(form.linear_coefs), form.constant, form

    def _add_constraint(self, constraint: Any) -> None:
        low, body, high = constraint.to_bounded_expression(True)
        self._add_row(constraint, body, -math.inf if low is None else low, math.inf if high is None else high)

    def _add_row(self, owner: Any, body: Expr, low: float, high: float, extra: int | None = None) -> None:
        columns, values, constant, form = self.linear_part(body, owner)
        if extra is not None:
            columns, values = [*columns, extra], [*values, -1.0]
        if form.nonlinear_expr is not None or form.quadratic_vars:
            side = 1 if low == -math.inf else -1 if high == math.inf else 0
            bound = self._add_quadratic(form, side) if side and form.nonlinear_expr is None else None
            products = zip(form.quadratic_coefs, form.quadratic_vars, strict=True)
            rest = sum(factor * left * right for factor, (left, right) in products)
            if bound is None:
                rest = rest if form.nonlinear_expr is None else rest + form.nonlinear_expr
                self._smooth.append((len(self._rows), rest))
            else:
                columns, values = [*columns, bound[0]], [*values, side * bound[1]]
                self._defined[bound[0]] = rest, side * bound[1]
        self._rows.add(columns, values)
        self._row_bounds.append((low - constant, high - constant))
        self.constraints.append(owner)

    def _add_quadratic(self, form: Any, side: int) -> tuple[int, float] | None:
        """A column t and a size c with side · quadratic ≤ ct, if that is convex."""
        pairs = np.array([list(map(self.column, pair)) for pair in form.quadratic_vars])
        columns, places = np.unique(pairs, return_inverse=True)
        matrix = np.zeros((len(columns), len(columns)))
        np.add.at(matrix, tuple(places.reshape(pairs.shape).T), side * np.array(form.quadratic_coefs) / 2)
        matrix += matrix.T
        if matrix.diagonal().min() <= 0:
            return None
        scales = np.sqrt(matrix.diagonal())
        eigenvalues, vectors = np.linalg.eigh(matrix / np.outer(scales, scales))
        if eigenvalues[0] < -1e-12 * eigenvalues[-1]:
            return None
        size, kept, bound = float(scales.mean() ** 2), eigenvalues > 0, self.column(None)
        factor = (vectors[:, kept] * np.sqrt(eigenvalues[kept] / size)).T * scales
        # ‖Fx‖² ≤ t is ‖(t − 1, 2Fx)‖ ≤ t + 1.
        self._cones.append(ConeFamily(SECOND_ORDER, 0.0, len(factor) + 2, len(self._cone_rows), 1))
        self._cone_offset += [1.0, -1.0] + [0.0] * len(factor)
        for _ in range(2):
            self._cone_rows.add([bound], [1.0])
        for row in factor:
            self._cone_rows.add(columns[row != 0].tolist(), (2 * row[row != 0]).tolist())
        return bound, size

    def _add_cones(self, component: ConeConstraint) -> None:
        cones = [component.arguments[index] for index, constraint in component.items() if constraint.active]
        if cones:
            family = ConeFamily(component.kind, component.exponent, len(cones[0]), len(self._cone_rows), len(cones))
            self._cones.append(family)
        for arguments in cones:
            for argument in arguments:
                if type(argument) is float:
                    columns, values, constant = [], [], argument
                elif argument.is_variable_type() and not argument.fixed:
                    columns, values, constant = [self.column(argument)], [1.0], 0.0
                else:
                    columns, values, constant, _ = self.linear_part(argument, component)
                self._cone_rows.add(columns, values)
                self._cone_offset.append(constant)

    def _finish(self, own_blocks: set[int]) -> Program:
        columns, values, constant, form = self.linear_part(self.objective.expr, self.objective)
        if form.nonlinear_expr is not None or form.quadratic_vars:
            # Bound the nonlinear part by a new column, so that the cost stays linear.
            linear = sum(value * variable for value, variable in zip(values, form.linear_vars, strict=True))
            columns, values = [*columns, self.column(None)], [*values, float(self.sign)]
            rest = self.objective.expr - linear - constant
            self._add_row(self.objective, self.sign * rest, -math.inf, 0, columns[-1])
            self._defined[columns[-1]] = rest, self.sign
        smooth = SmoothRows.of(self._smooth, self.column, len(self._rows)) if self._smooth else None
        n_columns = len(self.variables)
        bounds, integer = np.tile([-np.inf, np.inf], (n_columns, 1)), np.zeros(n_columns, bool)
        groups, first_of = np.arange(n_columns), dict[int, int]()
        for column, variable in enumerate(self.variables):
            if variable is not None:
                low, high = variable.bounds
                bounds[column] = -math.inf if low is None else low, math.inf if high is None else high
                if id(variable.parent_block()) in own_blocks:
                    groups[column] = first_of.setdefault(id(variable.parent_component()), column)
                elif not variable.is_continuous():
                    integer[column] = _require_integer(variable)
        row_lower, row_upper = np.array(self._row_bounds, float).reshape(-1, 2).T
        program = Program(
            np.bincount(columns, self.sign * np.array(values, float), n_columns) if columns else np.zeros(n_columns),
            self.sign * constant,
            self._rows.matrix(n_columns),
            row_lower,
            row_upper,
            bounds[:, 0],
            bounds[:, 1],
            integer,
            self._cone_rows.matrix(n_columns),
            np.array(self._cone_offset, float),
            self._cones,
            groups,
            smooth,
        )
        faulty = np.isnan(row_lower) | np.isnan(row_upper) | ~np.isfinite(abs(program.matrix).sum(axis=1))
        if faulty.any() or not np.isfinite(program.cost.sum() + program.constant):
            owner = self.constraints[faulty.argmax()] if faulty.any() else self.objective
            raise InputError(f"{owner} has a coefficient that is missing or infinite. Correct its data.")
        return program

    def linear_rows(self, expressions: Any) -> Any:
        """The coefficients of expressions on the program's columns, or None if any is nonlinear."""
        rows = _Rows()
        for expression in expressions:
            form = generate_standard_repn(expression, quadratic=False)
            if not form.is_linear():
                return None
            terms = [(self.existing_column(v), c) for v, c in zip(form.linear_vars, form.linear_coefs, strict=True)]
            rows.add(*([term[side] for term in terms if term[0] is not None] for side in (0, 1)))
        return rows.matrix(len(self.variables))

    def rows_in(self, block: Any) -> Array:
        """Which rows belong to the constraints of a block."""
        rows = np.zeros(len(self.constraints), bool)
        for component in block.component_objects(pyo.Constraint):
            rows[self._span.get(id(component), slice(0))] = True
        return rows

    def values(self) -> Array:
        """The point that the model holds, with each auxiliary column at its least."""
        x = np.array([(variable is not None and variable.value) or 0.0 for variable in self.variables], float)
        for column, (expression, size) in self._defined.items():
            x[column] = pyo.value(expression) / size
        return x

    def load(self, x: Array) -> None:
        for variable, value in zip(self.variables, x.tolist(), strict=True):
            if variable is not None:
                variable.set_value(value + 0.0, skip_validation=True)

    def multipliers(self, outcome: Outcome, component: Any) -> Array:
        """The multipliers of a constraint component. Those of inequalities are positive."""
        assert outcome.row_duals is not None
        rows = self._span[id(component)]
        duals = outcome.row_duals[rows]
        return np.where(self.program.row_lower[rows] == self.program.row_upper[rows], duals, np.abs(duals))


def _require_integer(variable: Any) -> bool:
    if not variable.is_integer():
        raise InputError(f"The domain of {variable} is neither real nor integer. Model it with binary variables.")
    return True


def _only_objective(model: Any) -> Any:
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        raise InputError(f"The model has {len(objectives)} active objectives. Give it exactly one.")
    return objectives[0]


def _refuse_unsupported(model: Any) -> None:
    for kind in model.collect_ctypes(active=True):
        if kind.__name__ in _UNSUPPORTED:
            for component in model.component_objects(kind, active=True):
                if kind.__name__ != "ContinuousSet" or not component.get_discretization_info():
                    raise InputError(
                        f"{component.name} is a {kind.__name__}, which dm.solve cannot take. Transform it into "
                        "ordinary constraints first, or give the model to a Pyomo solver that supports it."
                    )
