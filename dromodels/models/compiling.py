"""Turns a Pyomo model into a `Program`, and loads a solution back into it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyomo.environ as pyo
from scipy import sparse

from dromodels.inputs import Array, Expr, InputError
from dromodels.models.cones import ConeConstraint
from dromodels.models.convexity import Affine, Cone, ConicForm, NotProved, RestatedLimit, constrain, upper_estimate
from dromodels.models.layout import without_collection
from dromodels.models.linear_forms import Columns, LinearForm, SparseRows
from dromodels.models.smooth import SmoothRows
from dromodels.models.special_sets import special_sets_of
from dromodels.solvers.conic.program import ConeFamily, Outcome, Program


class Compiled:
    """A model's program, with the variable behind each column and the constraint or objective behind each row.

    A maximised objective is negated. A nonlinear term that is proved convex becomes rows and cones on auxiliary
    columns. The others stay as they are, in `program.smooth`, and `unproved` says why for each.
    `own_blocks` hold a primal or a dual that we stated; `own_variables` are ours too.
    """

    @without_collection()
    def __init__(self, model: Any, own_blocks: Iterable[Any] = (), own_variables: Iterable[Any] = ()) -> None:
        self.columns = Columns()
        self.owners: list[Any] = []
        self.nonlinear_constraints: list[Any] = []
        self.unproved: list[tuple[Any, str]] = []
        # For shadow prices: each restated constraint's limit among the program's rows, and each convex side's among
        # the rows that the relaxation adds.
        self.restated_limits: list[tuple[Any, RestatedLimit]] = []
        self.convex_side_limits: list[tuple[Any, RestatedLimit]] = []
        self._own_blocks = {id(inner) for block in own_blocks for inner in block.block_data_objects()}
        self._own_auxiliaries: list[int] = []
        self._rows = _LimitedRows()
        self._cones = _ConeRows()
        self._smooth: list[tuple[int, Expr]] = []
        self._rows_of: dict[int, slice] = {}
        # The convex sides of constraints that are not convex as a whole.
        self._convex_sides = ConicForm(self.columns.of, self.columns.add_auxiliary)

        self.objective = only_objective(model)
        self.sign = 1 if self.objective.sense == pyo.minimize else -1
        self._add_constraints(model)
        self.objective_form = self.columns.read(self.objective.expr, self.objective)
        self.special_sets = special_sets_of(model, self.columns)
        self.program = self._assembled(self._cost(self.objective_form), own_variables)
        self._require_finite_data()

    @property
    def variables(self) -> list[Any]:
        return self.columns.variables

    @cached_property
    def relaxation(self) -> Program:
        """A convex program whose feasible set holds the model's. It is the model's own if nothing is unproved."""
        program = self.program
        if program.smooth is None:
            return program
        program = program.without_smooth_terms()
        rows = _LimitedRows()
        cones = _ConeRows(first_row=len(program.cone_offset))
        rows.add_nonpositive(self._convex_sides.rows)
        cones.add_restated(self._convex_sides.cones, is_own=False)
        return replace(
            program.with_rows(rows.coefficients.matrix(program.n_columns), upper=np.array(rows.upper)),
            cone_matrix=sparse.vstack([program.cone_matrix, cones.coefficients.matrix(program.n_columns)], "csr"),
            cone_offset=np.r_[program.cone_offset, cones.offsets],
            cones=program.cones + cones.families,
        )

    def values(self) -> Array:
        """The point that the model holds, with NaN where it holds no value."""
        return np.array([None if variable is None else variable.value for variable in self.variables], float)

    def load(self, x: Array) -> None:
        """Give the variables these values. NaN takes a value away."""
        for variable, value in zip(self.variables, (x + 0.0).tolist(), strict=True):
            if variable is not None:
                variable.set_value(None if math.isnan(value) else value, skip_validation=True)

    def multipliers(self, outcome: Outcome, component: Any) -> Array:
        """The multipliers of a linear constraint component. Those of inequalities are positive."""
        assert outcome.row_duals is not None
        rows = self._rows_of[id(component)]
        duals = outcome.row_duals[rows]
        return np.where(self.program.row_lower[rows] == self.program.row_upper[rows], duals, np.abs(duals))

    def _is_own(self, component: Any) -> bool:
        return id(component.parent_block()) in self._own_blocks

    @staticmethod
    def constraints_of(model: Any) -> Iterator[Any]:
        return model.component_objects(pyo.Constraint, active=True)

    def _add_constraints(self, model: Any) -> None:
        for component in self.constraints_of(model):
            self._add_component(component)

    def _add_component(self, component: Any) -> None:
        if isinstance(component, ConeConstraint):
            cones = [component.arguments[index] for index, constraint in component.items() if constraint.active]
            forms = [[self.columns.read(argument, component) for argument in cone] for cone in cones]
            self._cones.add_family(component.kind, component.exponent, forms, True, component.mixes_units)
            return
        first = len(self.owners)
        for constraint in component.values():
            if constraint.active:
                self._add_constraint(constraint)
        self._rows_of[id(component)] = slice(first, len(self.owners))

    def _add_constraint(self, constraint: Any) -> None:
        try:
            low, body, high = constraint.to_bounded_expression(True)
        except (ValueError, ArithmeticError) as error:
            raise InputError(f"{constraint} cannot be evaluated ({error}). Correct its limits.") from None
        low = -math.inf if low is None else low
        high = math.inf if high is None else high
        form = self.columns.read(body, constraint)
        if form.nonlinear is None:
            self._add_row(form, low, high, constraint)
            return
        if not self._is_own(constraint):
            self.nonlinear_constraints.append(constraint)
        n_rows = len(self.owners)
        with self._owned_by(constraint):
            try:
                limit = self._add_restated(constraint, partial(constrain, body, low, high))
                self.restated_limits.append((constraint, limit.after(n_rows)))
            except NotProved as reason:
                self._add_unproved(constraint, form, low, high, reason)
                if math.isfinite(low) and math.isfinite(high):
                    self._add_convex_sides(constraint, body, low, high)

    def _add_row(self, form: LinearForm, low: float, high: float, owner: Any) -> None:
        self._rows.add(form, low, high)
        self.owners.append(owner)

    @contextmanager
    def _owned_by(self, owner: Any) -> Iterator[None]:
        """The auxiliary columns that are added meanwhile are ours if the owner is."""
        n_known = len(self.columns)
        yield
        if self._is_own(owner):
            self._own_auxiliaries += [j for j in range(n_known, len(self.columns)) if self.variables[j] is None]

    def _add_restated(self, owner: Any, restate: Any) -> Any:
        """Add the rows and cones that `restate` puts into a conic form, and return what it returns."""
        conic = ConicForm(self.columns.of, self.columns.add_auxiliary)
        result = restate(conic)
        self._rows.add_nonpositive(conic.rows)
        self.owners += [owner] * len(conic.rows)
        self._cones.add_restated(conic.cones, is_own=owner is not self.objective and self._is_own(owner))
        return result

    def _add_unproved(self, owner: Any, form: LinearForm, low: float, high: float, reason: NotProved) -> None:
        self.unproved.append((owner, str(reason)))
        self._smooth.append((len(self.owners), form.nonlinear))
        self._add_row(form, low, high, owner)

    def _add_convex_sides(self, constraint: Any, body: Expr, low: float, high: float) -> None:
        """`t == x**2` implies `t >= x**2`, which is as good wherever t is pushed down."""
        for side in ((low, math.inf), (-math.inf, high)):
            try:
                self.convex_side_limits.append((constraint, constrain(body, *side, self._convex_sides)))
            except NotProved:
                continue

    def _cost(self, form: LinearForm) -> LinearForm:
        """The minimised objective as a linear form."""
        nonlinear = None if form.nonlinear is None else self.sign * form.nonlinear
        signed = LinearForm(
            form.columns, [self.sign * value for value in form.values], self.sign * form.constant, nonlinear
        )
        return (
            signed if nonlinear is None else self._form_above(self.sign * self.objective.expr, signed, self.objective)
        )

    def _form_above(self, expression: Expr, form: LinearForm, owner: Any) -> LinearForm:
        """A linear form whose least value is the expression, read as `form`. Auxiliary columns make it linear."""
        if form.nonlinear is None:
            return form
        try:
            return _as_form(self._add_restated(owner, partial(upper_estimate, expression)))
        except NotProved as reason:
            epigraph = self.columns.add_auxiliary()
            self._add_unproved(owner, LinearForm([epigraph], [-1.0], 0.0, form.nonlinear), -math.inf, 0.0, reason)
            return LinearForm([*form.columns, epigraph], [*form.values, 1.0], form.constant)

    def _assembled(self, cost: LinearForm, own_variables: Iterable[Any]) -> Program:
        smooth = SmoothRows.of(self._smooth, self.columns.of, len(self.owners)) if self._smooth else None
        n_columns = len(self.columns)
        own_ids = set(map(id, own_variables))
        bounds = np.empty((n_columns, 2))
        integer = np.zeros(n_columns, bool)
        own_columns = np.isin(np.arange(n_columns), self._own_auxiliaries)
        groups = np.arange(n_columns)
        first_column: dict[int, int] = {}
        for column, variable in enumerate(self.variables):
            if variable is None:
                bounds[column] = self.columns.auxiliary_bounds[column]
                continue
            bounds[column] = bounds_of(variable)
            if id(variable) in own_ids or self._is_own(variable):
                own_columns[column] = True
                groups[column] = first_column.setdefault(id(variable.parent_component()), column)
            integer[column] = _is_integer(variable)
        bounds[integer] = _whole_bounds(bounds[integer])
        return Program(
            cost=dense_coefficients(cost, n_columns),
            constant=cost.constant,
            matrix=self._rows.coefficients.matrix(n_columns),
            row_lower=np.array(self._rows.lower, float),
            row_upper=np.array(self._rows.upper, float),
            lower=bounds[:, 0],
            upper=bounds[:, 1],
            integer=integer,
            cone_matrix=self._cones.coefficients.matrix(n_columns),
            cone_offset=np.array(self._cones.offsets, float),
            cones=self._cones.families,
            own_rows=np.array([owner is not self.objective and self._is_own(owner) for owner in self.owners], bool),
            own_columns=own_columns,
            groups=groups,
            start=self.values(),
            smooth=smooth,
        )

    def _require_finite_data(self) -> None:
        program = self.program
        faulty = ~(program.row_lower < np.inf) | ~(program.row_upper > -np.inf)
        faulty |= ~np.isfinite(abs(program.matrix).sum(axis=1))
        if faulty.any() or not np.isfinite(program.cost.sum() + program.constant):
            owner = self.owners[faulty.argmax()] if faulty.any() else self.objective
            raise InputError(f"{owner} has a coefficient that is missing or infinite. Correct its data.")


def dense_coefficients(form: LinearForm, n_columns: int) -> Array:
    return np.bincount(np.array(form.columns, int), form.values, n_columns).astype(float)


class _LimitedRows:
    def __init__(self) -> None:
        self.coefficients = SparseRows()
        self.lower: list[float] = []
        self.upper: list[float] = []

    def add(self, form: LinearForm, low: float, high: float) -> None:
        self.coefficients.add(form.columns, form.values)
        self.lower.append(low - form.constant)
        self.upper.append(high - form.constant)

    def add_nonpositive(self, rows: Iterable[Affine]) -> None:
        for row in rows:
            self.add(_as_form(row), -math.inf, 0.0)


class _ConeRows:
    def __init__(self, first_row: int = 0) -> None:
        self.first_row = first_row
        self.coefficients = SparseRows()
        self.offsets: list[float] = []
        self.families: list[ConeFamily] = []

    def add_family(
        self, kind: str, exponent: float, cones: list[list[LinearForm]], is_own: bool, mixes_units: bool = False
    ) -> None:
        if cones:
            start = self.first_row + len(self.offsets)
            self.families.append(ConeFamily(kind, exponent, len(cones[0]), start, len(cones), is_own, mixes_units))
        for arguments in cones:
            for argument in arguments:
                self.coefficients.add(argument.columns, argument.values)
                self.offsets.append(argument.constant)

    def add_restated(self, cones: Iterable[Cone], is_own: bool) -> None:
        alike = defaultdict(list)
        for cone in cones:
            alike[cone.kind, cone.exponent, len(cone.arguments)].append(list(map(_as_form, cone.arguments)))
        for (kind, exponent, _), members in alike.items():
            self.add_family(kind, exponent, members, is_own)


def _as_form(affine: Affine) -> LinearForm:
    return LinearForm(list(affine.coefficients), list(affine.coefficients.values()), affine.constant)


def bounds_of(variable: Any) -> tuple[float, float]:
    try:
        low, high = variable.bounds
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"The bounds of {variable} cannot be evaluated ({error}). Correct them.") from None
    return -math.inf if low is None else low, math.inf if high is None else high


def _whole_bounds(bounds: Array) -> Array:
    """The bounds of integers, moved inwards. One such as 0.1 * 30 is a whole number but for rounding."""
    bounds = np.where(np.isclose(bounds, np.round(bounds), rtol=1e-12, atol=1e-9), np.round(bounds), bounds)
    return np.c_[np.ceil(bounds[:, 0]), np.floor(bounds[:, 1])]


def _is_integer(variable: Any) -> bool:
    if variable.is_continuous():
        return False
    if not variable.is_integer():
        raise InputError(f"The domain of {variable} is neither real nor integer. Model it with binary variables.")
    return True


def only_objective(model: Any) -> Any:
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        raise InputError(f"The model has {len(objectives)} active objectives. Give it exactly one.")
    return objectives[0]
