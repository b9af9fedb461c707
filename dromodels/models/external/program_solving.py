"""Hands a matrix program to a solver, as a Pyomo model of its own."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr.numeric_expr import LinearExpression
from scipy import sparse

from dromodels.convex.cones import POWER, SECOND_ORDER
from dromodels.inputs import Array, Expr
from dromodels.models.cones import ConeConstraint
from dromodels.models.external.dialects import name_of
from dromodels.models.external.options import Controls
from dromodels.models.external.running import run
from dromodels.models.layout import without_collection
from dromodels.models.special_sets import SpecialSet, rounded_to_sets, state_special_sets
from dromodels.results.solution import Status
from dromodels.solvers.conic.program import ConeFamily, Outcome, Program

# Solvers' tolerances on the objective are absolute. Beside a largest cost of this size they are negligible.
_LARGEST_COST = 1e3


def program_outcome(
    program: Program, solver: Any, request: Controls, special_sets: Sequence[SpecialSet] = ()
) -> Outcome:
    """What the solver finds for a program whose columns are scaled to about 1, and whose cones it `takes`.

    The bound rests on its word, less its tolerances. It is infinite if the solver finds the program infeasible.
    A linear program without integers or sets also gets its `row_duals`.
    """
    assert program.smooth is None
    name = name_of(solver)
    if _breaks_a_limit(program):
        return Outcome(name, Status.INFEASIBLE, bound=math.inf, message="no point meets a limit")
    factor = _LARGEST_COST / (np.abs(program.cost).max(initial=0) or _LARGEST_COST)
    model = _model_of(program, factor * program.cost, special_sets)
    is_discrete = bool(program.integer.any() or special_sets)
    found = run(model, solver, request, is_discrete=is_discrete, with_duals=program.is_linear and not is_discrete)
    if found.status == Status.INFEASIBLE:
        return Outcome(name, found.status, bound=math.inf, message=found.message)

    x = None
    if found.has_point:
        values = np.array([variable.value or 0.0 for variable in model.x.values()])
        x = rounded_to_sets(special_sets, program, np.clip(values, program.lower, program.upper))
    row_duals = None
    if found.duals is not None:
        row_duals = np.zeros(program.n_rows)
        row_duals[list(model.rows)] = [found.duals.get(row, 0.0) / factor for row in model.rows.values()]
    reach = 1.0 if x is None else np.abs(x).max(initial=1.0)
    bound = program.constant + found.bound(reach) / factor
    return Outcome(name, found.status, x, row_duals, bound=bound, message=found.message)


def _breaks_a_limit(program: Program) -> bool:
    """Pyomo refuses crossed limits, and rows without variables."""
    lower, upper = program.limits
    is_empty = abs(program.matrix).sum(axis=1) == 0
    return bool((lower > upper).any() or (is_empty & ((program.row_lower > 0) | (program.row_upper < 0))).any())


@without_collection()
def _model_of(program: Program, cost: Array, special_sets: Sequence[SpecialSet]) -> Any:
    model = pyo.ConcreteModel("program")
    model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    model.x = pyo.Var(range(program.n_columns))
    variables = list(model.x.values())
    for variable, low, high, is_integer in zip(
        variables, program.lower.tolist(), program.upper.tolist(), program.integer, strict=True
    ):
        variable.domain = pyo.Integers if is_integer else pyo.Reals
        variable.bounds = (low, high)
    model.cost = pyo.Objective(expr=_products(sparse.csr_array([cost]), variables)[0])

    is_limited = np.isfinite(program.row_lower) | np.isfinite(program.row_upper)
    rows = np.flatnonzero(is_limited & (abs(program.matrix).sum(axis=1) > 0))
    model.rows = pyo.Constraint(rows.tolist())
    for row, body in zip(rows.tolist(), _products(program.matrix[rows], variables), strict=True):
        low = float(program.row_lower[row])
        high = float(program.row_upper[row])
        model.rows[row] = body == low if low == high else (low, body, high)

    model.cones = pyo.Block(range(len(program.cones)))
    for block, family in zip(model.cones.values(), program.cones, strict=True):
        _state_cones(block, family, program, variables)
    if special_sets:
        model.special_sets = pyo.Block()
        state_special_sets(model.special_sets, special_sets, program, variables)
    return model


def _state_cones(block: Any, family: ConeFamily, program: Program, variables: list[Any]) -> None:
    """Solvers recognise a cone only if each argument is a variable of its own, with its sign in its bounds."""
    block.arguments = pyo.VarList()
    block.definitions = pyo.ConstraintList()
    block.cone = ConeConstraint(range(family.n_cones), kind=family.kind, exponent=family.exponent)
    products = _products(program.cone_matrix[family.rows], variables)
    offsets = program.cone_offset[family.rows].tolist()
    signed = {SECOND_ORDER: range(1, family.size), POWER: ()}.get(family.kind, (0,))
    for cone in range(family.n_cones):
        arguments = [block.arguments.add() for _ in range(family.size)]
        for position, argument in enumerate(arguments):
            row = cone * family.size + position
            affine = products[row] + offsets[row]
            argument.setlb(None if position in signed else 0)
            argument.set_value(1)
            # The z of a power cone may be negative, and the cone then holds whatever z is.
            is_floor = family.kind == POWER and position == 2
            block.definitions.add(argument >= affine if is_floor else argument == affine)
        block.cone.state(cone, *arguments)


def _products(matrix: Any, variables: list[Any]) -> list[Expr]:
    """Each row of the matrix times the variables."""
    matrix = sparse.csr_array(matrix)
    pairs = zip(matrix.data.tolist(), matrix.indices.tolist(), strict=True)
    terms = [coefficient * variables[column] for coefficient, column in pairs]
    return [LinearExpression(terms[start:stop]) for start, stop in pairwise(matrix.indptr.tolist())]
