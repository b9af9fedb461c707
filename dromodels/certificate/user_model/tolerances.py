"""The sizes against which a user's constraints and the gap are judged. They come from the returned point alone.

A variable counts by how far it is from the origin: the point nearest to 0 within the bounds that the model implies.
So neither a loose bound, nor a big-M, nor a constant that the decision cannot change has any part in a verdict.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dromodels.inputs import Array
from dromodels.models.compiling import dense_coefficients
from dromodels.models.expressions import terms_size, value_or_nan
from dromodels.models.user_model import UserModel
from dromodels.results.solution import LEAST_SCALE, ROUNDING, TOLERANCE
from dromodels.solvers.conic.implied_bounds import implied_bounds
from dromodels.solvers.conic.residuals import row_violations
from dromodels.solvers.conic.sparse_rows import maxima_by, row_of_entry

# A variable that is this many times the other terms of the row that defines it consists mostly of a constant.
_MOSTLY_CONSTANT = 10.0
# Definitions are followed this deep.
_MOST_SWEEPS = 4
# Where the objective's terms cancel, the gap is measured against at least this share of them.
_CANCELLING_SHARE = 1e-2
# An objective that is 0 and flat at its optimum is measured by its curvature over this relative step.
_CURVATURE_STEP = 1e-2
# Unless the decision changes the objective by no more than this many roundings, a large constant may hide only its last
# few bits: this share of the rounding of a long sum.
_FLAT_ROUNDINGS = 1e3
_SHARE_OF_ROUNDING = 0.15


class Tolerances:
    def __init__(self, model: UserModel) -> None:
        self.model = model
        program = model.program
        self.origin = np.clip(0.0, *implied_bounds(program))
        self.linear_part = program.without_smooth_terms()
        nonlinear = {id(owner) for owner in (*model.compiled.nonlinear_constraints, model.compiled.objective)}
        is_linear = np.array([id(owner) not in nonlinear for owner in model.compiled.owners], bool)
        self.is_linear_row = is_linear & ~program.own_rows
        self.is_derived = np.zeros(program.n_columns, bool)
        for each in model.blocks:
            self.is_derived[[each.column, *(step.column for step in each.definitions)]] = True
        self.holds_derived = abs(program.matrix) @ self.is_derived > 0

    def changeable_sizes(self, x: Array, block_scales: Mapping[int, float]) -> Array:
        """How much of each variable's value a decision can change. `block_scales` has that for the blocks' bounds."""
        program = self.model.program
        sizes = np.abs(x - self.origin)
        sizes[list(block_scales)] = list(block_scales.values())

        # `total == 1e9 + risk.bound` makes `total` no more changeable than the bound.
        is_slack = ~np.isclose(program.matrix @ x, program.row_lower, TOLERANCE, 0)
        is_slack &= ~np.isclose(program.matrix @ x, program.row_upper, TOLERANCE, 0)
        active = np.flatnonzero(self.is_linear_row & ~is_slack)
        matrix = abs(program.matrix[active])
        rows = row_of_entry(matrix)
        columns = matrix.indices
        n_appearances = np.bincount(columns, minlength=program.n_columns)
        may_define = self.holds_derived[active][rows] | ((n_appearances == 1) & (program.cost != 0))[columns]
        may_define &= ~self.model.in_losses[columns] & ~program.integer[columns]
        for _ in range(_MOST_SWEEPS):
            others = (matrix @ sizes)[rows] / matrix.data - sizes[columns]
            defines = may_define & (others > ROUNDING * sizes[columns]) & (_MOSTLY_CONSTANT * others < sizes[columns])
            sizes = np.minimum(sizes, -maxima_by(columns[defines], -others[defines], program.n_columns, -np.inf))

        # What is defined from a bound is no more exact than that bound.
        for row, column in (step for each in self.model.blocks for step in each.definitions):
            terms = abs(program.matrix[[row]]).toarray()[0]
            inherited = np.where(self.is_derived & (np.arange(len(x)) != column), terms * sizes, 0).max()
            sizes[column] = max(sizes[column], inherited / terms[column])
        return sizes

    def broken_constraint(self, x: Array, sizes: Array, *, with_bounds: bool = True) -> str | None:
        """The name of a constraint that the point breaks, if any. The model must hold that point.

        Without `with_bounds`, only constraints that do not depend on a block's bound are checked.
        """
        compiled = self.model.compiled
        program = self.model.program
        is_checked = self.is_linear_row & (with_bounds | ~self.holds_derived)
        violations = np.where(is_checked, row_violations(self.linear_part, x, floors=sizes, origin=x), 0)
        if not violations.max(initial=0) <= TOLERANCE:
            return compiled.owners[violations.argmax()].name
        beyond = np.maximum(x - program.upper, program.lower - x) > TOLERANCE * sizes + ROUNDING * np.abs(x)
        for column in np.flatnonzero(beyond & ~self.model.is_auxiliary & (with_bounds | ~self.is_derived)):
            return f"the bounds of {compiled.variables[column].name}"
        for special_set in compiled.special_sets:
            if len(special_set.excess_columns(program, x)):
                return special_set.name
        if math.isnan(value_or_nan(compiled.objective)):
            return f"the domain of {compiled.objective.name}"
        return next((constraint.name for constraint in self.broken_nonlinear_constraints(x, sizes)), None)

    def broken_nonlinear_constraints(self, x: Array, sizes: Array) -> list[Any]:
        """Each is evaluated as the user wrote it. Like a linear row, it may be off by what a tiny step changes."""
        constraints = self.model.compiled.nonlinear_constraints
        if not constraints:
            return []
        bodies = [constraint.body for constraint in constraints]
        values = np.array([value_or_nan(body) for body in bodies])
        lower = np.array([-math.inf if each.lb is None else each.lb for each in constraints])
        upper = np.array([math.inf if each.ub is None else each.ub for each in constraints])
        step = TOLERANCE * sizes + ROUNDING * np.abs(x)
        signs = np.random.default_rng(0).choice([-1, 1], len(x))
        moved = [self._values_at(bodies, x, direction * step) for direction in (1, signs)]
        allowance = np.nan_to_num(np.abs(moved - values)).max(axis=0)
        allowance += TOLERANCE * np.array([terms_size(body) for body in bodies])
        is_met = np.maximum(lower - values, values - upper) <= allowance
        return [constraints[position] for position in np.flatnonzero(~is_met)]

    def gap_scale(self, x: Array, sizes: Array) -> float:
        """The part of the objective that the decision can change, unless rounding hides even that."""
        form = self.model.compiled.objective_form
        cost = dense_coefficients(form, len(x))
        nonlinear = 0.0 if form.nonlinear is None else form.nonlinear
        changeable = np.abs(cost) @ sizes + terms_size(nonlinear)
        whole = np.abs(cost) @ np.abs(x) + terms_size(nonlinear)
        net = abs(cost @ (x - self.origin) + value_or_nan(nonlinear))
        risks = np.abs(cost) @ (sizes * self.is_derived)
        scale = np.clip(max(net, risks), _CANCELLING_SHARE * changeable, changeable) or whole
        # Where nothing is done, the objective has no terms. A whole number's least step still has a size.
        step_costs = np.abs(cost[self.model.program.integer & (cost != 0)])
        if scale < LEAST_SCALE and len(step_costs):
            scale = _CANCELLING_SHARE * step_costs.min()
        scale = max(scale, self._curvature(nonlinear, x, sizes))
        rounding = ROUNDING * (whole + abs(form.constant))
        is_flat = scale <= _FLAT_ROUNDINGS * rounding
        return float(max(scale, rounding * (1.0 if is_flat else _SHARE_OF_ROUNDING) / TOLERANCE))

    def _curvature(self, expression: object, x: Array, sizes: Array) -> float:
        if isinstance(expression, float):
            return 0.0
        step = _CURVATURE_STEP * sizes * np.random.default_rng(0).uniform(0.5, 1, len(x))
        ahead, behind = (self._values_at([expression], x, direction * step)[0] for direction in (1, -1))
        second_difference = abs(ahead + behind - 2 * value_or_nan(expression))
        return second_difference if math.isfinite(second_difference) else 0.0

    def _values_at(self, expressions: list[object], x: Array, step: Array) -> Array:
        compiled = self.model.compiled
        compiled.load(x + np.where(self.model.program.integer, 0, step))
        values = np.array([value_or_nan(expression) for expression in expressions])
        compiled.load(x)
        return values
